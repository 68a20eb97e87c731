//! The form of a CEL rule that checks one object at a time.

object! {
    ForEach {
        /// Lists such as v1/services or apps/v1/deployments; or workloads, kubelets, kube-apiserver,
        /// kube-controller-manager, kube-scheduler or etcd.
        resources: Vec<String> [required],
        /// Whether the rule is left out when manifests are scanned.
        cluster_only: bool,
        /// An expression that is true for the objects that the rule is about.
        when: String,
        /// An expression that is true for an object that only a person can check.
        manual_when: String,
        /// Why only a person can.
        manual_reason: String,
        /// What must hold for each object.
        checks: Vec<FieldCheck> [required],
    }
}

object! {
    FieldCheck {
        /// Such as spec.ports[*].port, pod.spec.hostPID or container.image. If empty, the whole object.
        field: String,
        /// True if the field passes. It sees value, which is null for a missing field, and object, pod,
        /// container, item and key.
        expression: String [required],
        /// What to say about a field that fails.
        message: String,
        /// An expression that gives the message.
        message_expression: String,
    }
}
