//! The TailoredProfile resource.

kind! {
    /// A profile with rules added or removed and variables set, or one built from nothing.
    TailoredProfile in "tailoredprofiles" with TailoringStatus {
        /// The changes.
        spec: TailoringSpec,
        /// Whether they make a usable profile.
        status: TailoringStatus,
    }
}

object! {
    TailoringSpec {
        /// The profile's title.
        #[schemars(pattern("^.+$"))]
        title: String [required],
        /// What the profile is for.
        #[schemars(pattern("^.+$"))]
        description: String [required],
        /// The Profile to start from.
        extends: String,
        /// Rules to add.
        enable_rules: Vec<RuleChoice>,
        /// Rules to remove.
        disable_rules: Vec<RuleChoice>,
        /// Rules that a person checks. Their result is always MANUAL.
        manual_rules: Vec<RuleChoice>,
        /// Variables to set.
        set_values: Vec<ValueChoice>,
    }
}

impl TailoringSpec {
    pub fn rule_choices(&self) -> impl Iterator<Item = &RuleChoice> {
        self.enable_rules.iter().chain(&self.disable_rules).chain(&self.manual_rules)
    }
}

object! {
    RuleChoice {
        /// The rule's name.
        name: String [required],
        /// Why, for the auditor.
        rationale: String [required],
        /// Rule (as when empty) or CustomRule.
        kind: String,
    }
}

impl RuleChoice {
    pub fn is_custom(&self) -> bool {
        self.kind.eq_ignore_ascii_case("CustomRule")
    }
}

object! {
    ValueChoice {
        /// The Variable's name.
        name: String [required],
        /// Why, for the auditor.
        rationale: String [required],
        /// The value.
        value: String [required],
    }
}

object! {
    TailoringStatus {
        /// The XCCDF id of the tailored profile.
        id: String,
        /// PENDING, READY or ERROR.
        state: Option<TailoringState>,
        /// The ConfigMap that holds the XCCDF tailoring.
        output_ref: Option<ConfigMapReference>,
        /// Why the state is ERROR.
        error_message: String,
        /// What deserves a look, though the profile works.
        warnings: String,
    }
}

object! {
    ConfigMapReference {
        /// The ConfigMap's name.
        name: String [required],
        /// Its namespace.
        namespace: String [required],
    }
}

string_enum! { TailoringState { Pending = "PENDING", Ready = "READY", Error = "ERROR", } else Pending }
