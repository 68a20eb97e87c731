//! The RawResultRequest resource, which authorizes a download of raw results.

kind! {
    /// Leave to download one scan's raw results for an hour. `stanchion fetch-raw` creates and deletes
    /// these, so RBAC on this kind decides who may download, and the audit log shows who did.
    RawResultRequest in "rawresultrequests" of crate::OWN_GROUP, crate::OwnApiVersion {
        /// What may be downloaded, and by whom.
        spec: RawRequestSpec [required],
    }
}

object! {
    RawRequestSpec {
        /// The ComplianceScan's name.
        scan: String [required],
        /// The SHA-256, in hexadecimal, of a secret that the downloader presents.
        secret_digest: String [required],
    }
}
