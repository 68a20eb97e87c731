use crate::Conditions;

kind! {
    /// Joins profiles to a ScanSetting. The operator keeps a ComplianceSuite of the same name.
    ScanSettingBinding in "scansettingbindings" {
        /// The Profiles and TailoredProfiles to scan with.
        profiles: Vec<Reference>,
        /// The ScanSetting to use.
        settings_ref: Reference [= "default_setting"],
        /// Unused; accepted because some tools add an empty one.
        spec: Option<Empty>,
        /// Whether the suite could be made.
        status: BindingStatus,
    }
}
with_status!(ScanSettingBinding, BindingStatus);

object! { Empty {} }

object! {
    #[derive(Default)]
    Reference {
        /// The object's name, in this namespace.
        name: String,
        /// Its kind.
        kind: String,
        /// `compliance.openshift.io/v1alpha1`.
        api_group: String,
    }
}

fn default_setting() -> Reference {
    Reference { name: "default".into(), kind: "ScanSetting".into(), api_group: crate::API_VERSION.into() }
}

object! {
    #[derive(Default)]
    BindingStatus {
        /// PENDING, READY, INVALID or SUSPENDED.
        phase: Option<BindingPhase>,
        /// The Ready condition, whose message says what is wrong or awaited.
        conditions: Conditions,
        /// The suite.
        output_ref: Option<SuiteReference>,
    }
}

object! {
    SuiteReference {
        /// `compliance.openshift.io`.
        api_group: String,
        /// ComplianceSuite.
        kind: String [required],
        /// The suite's name.
        name: String [required],
    }
}

words! {
    BindingPhase { Pending = "PENDING", Ready = "READY", Invalid = "INVALID", Suspended = "SUSPENDED", } else Pending
}
