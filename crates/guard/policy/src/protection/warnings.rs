//! Tells whoever sets the label when it will not do what they expect.

use serde_json::Value;

use super::SearchedKinds;
use super::label::{LABEL, Protection, has_copied_labels};
use crate::{Meta, Request, Verdict};

/// The value of the protection label, if this request sets or changes it.
pub fn newly_set_label(request: &Request<Value>) -> Option<String> {
    let meta = Some(Meta::of(request.object.as_ref()?)).filter(|meta| !has_copied_labels(meta))?;
    let before = request.old_object.as_ref().and_then(|old| Meta::of(old).labels.protection);
    meta.labels.protection.filter(|value| before.as_ref() != Some(value))
}

/// Warns if setting the label to `value` will protect less, or more, than the user expects.
pub fn label_warnings(
    request: &Request<Value>,
    value: &str,
    can_cascade: bool,
    kinds: &SearchedKinds,
) -> Verdict {
    let (resource, kind) = (request.resource.qualified(), &request.kind.kind);
    let mut warnings = Vec::new();
    match value.parse().ok() {
        None => warnings.push(format!(
            "{LABEL}={value} protects nothing: the values are Always and Cascading, in that letter case"
        )),
        Some(Protection::Cascading) if !can_cascade => {
            warnings.push(format!(
                "{LABEL}=Cascading protects nothing on kind {kind}, which has no replicas: use Always"
            ));
        }
        Some(_) if !kinds.includes_resource(&resource) => warnings.push(format!(
            "{LABEL} will not stop the deletion of this object's namespace, CRD or owner: \
             the guard does not search {resource} (see its --kinds)"
        )),
        Some(_) => {}
    }
    let template = request.object.as_ref().map(|object| &object["spec"]["template"]);
    if template.is_some_and(|template| template["metadata"]["labels"][LABEL] == "Always") {
        warnings.push(format!(
            "{LABEL}=Always in the pod template protects each pod, which stops rollouts and drains"
        ));
    }
    if warnings.is_empty() { Verdict::Allow } else { Verdict::Warn(warnings) }
}
