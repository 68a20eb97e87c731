pub(crate) const OWN_GROUP: &str = "stanchion.dev";

/// The `apiVersion` member of the `stanchion.dev` kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum OwnApiVersion {
    #[default]
    #[serde(rename = "stanchion.dev/v1alpha1")]
    V1Alpha1,
}

kind! {
    /// Leave to download one scan's raw results for an hour. `stanchion fetch-raw` creates and deletes
    /// these, so RBAC on this kind decides who may download, and the audit log shows who did.
    RawResultRequest in "rawresultrequests" of OWN_GROUP, OwnApiVersion {
        /// What may be downloaded, and by whom.
        spec: RawRequestSpec [required],
    }
}

object! {
    #[derive(Default)]
    RawRequestSpec {
        /// The ComplianceScan's name.
        scan: String [required],
        /// The SHA-256, in hexadecimal, of a secret that the downloader presents.
        secret_digest: String [required],
    }
}
