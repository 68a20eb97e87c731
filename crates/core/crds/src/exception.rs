//! The RuleException resource, which accepts a failure for a time.

kind! {
    /// A failure that is accepted for a time. It counts from a scan's next run, and a scan runs again
    /// when an exception that it used expires.
    RuleException in "ruleexceptions" of crate::OWN_GROUP, crate::OwnApiVersion {
        /// What is accepted, why, and until when.
        spec: ExceptionSpec [required],
    }
}

object! {
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.objects) && size(self.objects) > 0 || has(self.nodes) && size(self.nodes) > 0",
        "message": "it needs objects or nodes",
    }]))]
    ExceptionSpec {
        /// The rule's id, in which * stands for anything.
        #[schemars(length(min = 1))]
        rule: String [required],
        /// The objects that may fail it.
        objects: Vec<ObjectPattern>,
        /// The names of the nodes that may fail it, in which * stands for anything.
        nodes: Vec<String>,
        /// Why, for the auditor.
        #[schemars(length(min = 1))]
        reason: String [required],
        /// The last day, as 2030-12-31 in UTC, or a time such as 2030-12-31T12:00:00Z.
        #[schemars(pattern(r"^\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?$"))]
        expires: String [required],
    }
}

object! {
    #[schemars(extend("minProperties" = 1))]
    ObjectPattern {
        /// Their kind. In each field * stands for anything, as does leaving it out.
        kind: Option<String>,
        /// Their namespace.
        namespace: Option<String>,
        /// Their name.
        name: Option<String>,
    }
}
