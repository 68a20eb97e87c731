//! Recognises containers, pod settings and policies in a custom kind by their fields.

use stanchion_cel::Value;

use crate::schema;
use crate::spelling::resembles;

pub(super) const POD_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
pub(super) const HOST_NAMESPACES: [&str; 3] = ["hostNetwork", "hostPID", "hostIPC"];
const OTHER_LISTS: [&str; 2] = ["steps", "sidecars"];
/// The fields of a container's security context that a pod's does not have.
const CONTAINER_ONLY: [&str; 5] =
    ["privileged", "capabilities", "allowPrivilegeEscalation", "readOnlyRootFilesystem", "procMount"];

/// The values under these keys describe, select or record pods, or are a chart's input. They create no pods.
const DESCRIPTIONS: [&str; 12] = [
    "anyPattern",
    "assert",
    "exclude",
    "match",
    "metadata",
    "openAPIV3Schema",
    "parameters",
    "pattern",
    "schema",
    "status",
    "values",
    "valuesObject",
];
/// The API groups of policies, and of the requests that they are tested on.
const POLICY_ENGINES: [&str; 4] = ["kyverno.io", "gatekeeper.sh", "kubewarden.io", "admission.k8s.io"];

/// Whether a member only talks about pods and creates none, so that it must not be searched.
pub(super) fn is_description(key: &str, value: &Value) -> bool {
    DESCRIPTIONS.contains(&key) || value.text_at(&["complianceType"]).eq_ignore_ascii_case("mustnothave")
}

/// Whether an object belongs to an admission policy engine, whose objects never create pods.
pub(super) fn is_of_policy_engine(object: &Value) -> bool {
    let group = schema::group_of(object.text_at(&["apiVersion"]));
    POLICY_ENGINES.iter().any(|engine| group.ends_with(engine))
}

/// Whether an object's kind is named like a policy.
pub(super) fn is_policy(object: &Value) -> bool {
    ["Policy", "Constraints"].iter().any(|ending| object.text_at(&["kind"]).ends_with(ending))
}

/// Whether a map has one of the `known` keys, or a misspelling of one.
pub(super) fn has_key_like(map: &Value, known: &[&str]) -> bool {
    let mut keys = map.entries().iter().filter_map(|(key, _)| key.as_str());
    keys.any(|key| known.iter().any(|name| resembles(key, name)))
}

pub(super) fn has_image(map: &Value) -> bool {
    map.at(&["image"]).as_str().is_some()
}

/// Returns the container list that a key is a misspelling of, if it is one.
pub(super) fn misspelt_list(key: &str) -> Option<&'static str> {
    let meant = POD_LISTS.into_iter().find(|name| resembles(key, name));
    meant.or(OTHER_LISTS.into_iter().find(|name| name.eq_ignore_ascii_case(key))).filter(|name| *name != key)
}

/// Whether a key usually holds a list of containers.
pub(super) fn names_containers(key: &str) -> bool {
    key.ends_with("Containers")
        || key == "containers"
        || OTHER_LISTS.contains(&key)
        || misspelt_list(key).is_some()
}

/// Whether a key usually holds a single container.
pub(super) fn names_one_container(key: &str) -> bool {
    key.ends_with("Container") || ["container", "script", "sidecar", "stepTemplate"].contains(&key)
}

/// Whether the name or image has a wildcard, so that the map matches containers and defines none.
fn is_pattern(map: &Value) -> bool {
    ["name", "image"].into_iter().any(|key| map.text_at(&[key]).contains('*'))
}

/// Whether a map under a key for containers is a container, or an amendment to one that a controller makes.
pub(super) fn is_named_container(map: &Value) -> bool {
    let has_list = |key| !map.at(&[key]).items().is_empty();
    !is_pattern(map)
        && (has_image(map) || has_list("env") || has_list("ports") || has_key_like(map, &["securityContext"]))
}

/// Whether a map's `securityContext` has a field that only a container's can have.
pub(super) fn has_container_context(map: &Value) -> bool {
    has_key_like(map.at(&["securityContext"]), &CONTAINER_ONLY)
}

/// Whether a map under any other key is a container. An image alone is not enough, since many kinds only
/// refer to images.
pub(super) fn is_container(map: &Value) -> bool {
    let signs = ["command", "args", "script", "env", "resources", "securityContext", "volumeMounts"];
    !is_pattern(map)
        && (has_container_context(map)
            || !map.at(&["containerSecurityContext"]).entries().is_empty()
            || has_image(map) && signs.into_iter().any(|key| map.get(key).is_some()))
}

/// Whether a map has an image and a command or script, and so defines a whole container.
pub(super) fn has_program(map: &Value) -> bool {
    has_image(map) && (!map.at(&["command"]).items().is_empty() || map.at(&["script"]).as_str().is_some())
}

/// Whether a map sets a host namespace, a security context or a host path volume.
pub(super) fn has_pod_settings(map: &Value) -> bool {
    let is_scalar = |key| matches!(map.at(&[key]), Value::Bool(_) | Value::Text(_));
    let has_members = |key| !map.at(&[key]).entries().is_empty();
    HOST_NAMESPACES.into_iter().any(is_scalar)
        || ["securityContext", "podSecurityContext"].into_iter().any(has_members)
        || map.at(&["volumes"]).items().iter().any(|volume| volume.get("hostPath").is_some())
}
