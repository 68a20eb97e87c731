//! The ScanSettingBinding resource.

use crate::Conditions;

kind! {
    /// Joins profiles to a ScanSetting. The operator keeps a ComplianceSuite of the same name.
    ScanSettingBinding in "scansettingbindings" with BindingStatus {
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

object! { Empty {} }

object! {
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

string_enum! {
    BindingPhase { Pending = "PENDING", Ready = "READY", Invalid = "INVALID", Suspended = "SUSPENDED", } else Pending
}
