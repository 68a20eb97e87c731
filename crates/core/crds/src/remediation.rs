//! Fixes, and how far each has got.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Conditions;

kind! {
    /// An object that would make a failing check pass.
    ComplianceRemediation in "complianceremediations" with RemediationStatus {
        /// The fix, and whether it is wanted.
        spec: RemediationSpec,
        /// Whether it is in force.
        // With this default a new remediation shows its state without a second write.
        #[schemars(extend("default" = {}))]
        status: RemediationStatus,
    }
}

object! {
    RemediationSpec {
        /// Whether the fix should be in force.
        apply: bool [required],
        /// Whether it changes configuration or enforces a policy.
        r#type: RemediationType [= "RemediationType::default"],
        /// The fix from the latest scan.
        current: Payload,
        /// An older fix that stays in force until this field is cleared.
        outdated: Payload,
    }
}

object! {
    Payload {
        /// The object to create or patch.
        #[schemars(schema_with = "crate::crd::embedded_object")]
        object: Option<Value>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum RemediationType {
    #[default]
    Configuration,
    Enforcement,
}

object! {
    RemediationStatus {
        /// Pending, NotApplied, Applied, Outdated, MissingDependencies, NeedsReview or Error.
        application_state: RemediationState [= "RemediationState::default"],
        /// Why the state is Error.
        error_message: String,
        /// Written, RolledOut, Verified and Conflict. A fix that was never asked for has none.
        conditions: Conditions,
        /// The generation that this status describes.
        observed_generation: i64,
        /// The objects that hold the fix, or are about to. Un-applying takes it out of these.
        objects: Vec<FixedObject>,
        /// When the fix was last found edited or deleted.
        repairs: Vec<Repair>,
    }
}

object! {
    FixedObject {
        address: Address [flatten],
        /// Whether the fix has been seen in it.
        written: bool,
    }
}

object! {
    #[derive(Eq, PartialOrd, Ord)]
    Address {
        /// The object's API version.
        api_version: String,
        /// Its kind.
        kind: String,
        /// Its namespace, if it has one.
        namespace: String,
        /// Its name.
        name: String,
    }
}

impl Address {
    /// Returns the API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether both name one object, in whichever version of its API.
    pub fn is_same_object(&self, other: &Self) -> bool {
        (self.group(), &self.kind, &self.namespace, &self.name)
            == (other.group(), &other.kind, &other.namespace, &other.name)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

object! {
    Repair {
        /// When the change was noticed.
        #[schemars(schema_with = "crate::crd::time")]
        time: Timestamp [required],
    }
}

string_enum! {
    RemediationState {
        Pending = "Pending",
        NotApplied = "NotApplied",
        Applied = "Applied",
        Outdated = "Outdated",
        MissingDependencies = "MissingDependencies",
        NeedsReview = "NeedsReview",
        Error = "Error",
    } else NotApplied
}
