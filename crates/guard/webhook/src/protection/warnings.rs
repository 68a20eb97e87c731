//! Tells whoever sets the label when it will not do what they expect.

use serde_json::Value;

use super::Protector;
use super::label::{LABEL, Protection, is_container, is_copy, spec_replicas};
use crate::cluster::Reader;
use crate::object::Meta;
use crate::review::Request;
use crate::verdict::Verdict;

impl Protector {
    /// Never refuses: the label is stored whatever it says.
    pub async fn judge_label(&self, reader: Reader<'_>, request: &Request<Value>) -> Verdict {
        let Some(object) = &request.object else { return Verdict::Allow };
        let meta = Meta::of(object);
        let before = request.old_object.as_ref().and_then(|old| Meta::of(old).labels.protection);
        let value = match &meta.labels.protection {
            Some(value) if before.as_ref() != Some(value) && !is_copy(&meta) => value,
            _ => return Verdict::Allow,
        };

        let (resource, kind) = (request.resource.qualified(), &request.kind.kind);
        let mut warnings = Vec::new();
        match Protection::named(value) {
            None => warnings.push(format!(
                "{LABEL}={value} protects nothing: the values are Always and Cascading, in that letter case"
            )),
            Some(Protection::Cascading) if !can_cascade(reader, request, object).await => {
                warnings.push(format!(
                    "{LABEL}=Cascading protects nothing on kind {kind}, which has no replicas: use Always"
                ));
            }
            Some(_) if !self.kinds.names(&resource) => warnings.push(format!(
                "{LABEL} will not stop the deletion of this object's namespace, CRD or owner: \
                 the guard does not search {resource} (see its --kinds)"
            )),
            Some(_) => {}
        }
        if object["spec"]["template"]["metadata"]["labels"][LABEL] == "Always" {
            warnings.push(format!(
                "{LABEL}=Always in the pod template protects each pod, which stops rollouts and drains"
            ));
        }
        if warnings.is_empty() { Verdict::Allow } else { Verdict::Warn(warnings) }
    }
}

async fn can_cascade(reader: Reader<'_>, request: &Request<Value>, object: &Value) -> bool {
    let (resource, version) = (request.resource.qualified(), &request.resource.version);
    if is_container(&resource) || spec_replicas(object).is_some() {
        return true;
    }
    match reader.definition(&resource).await {
        Ok(Some(definition)) => {
            let spec = definition.schema(version).and_then(|schema| schema.properties.get("spec"));
            definition.replicas_pointer(version).is_some()
                || spec.is_some_and(|spec| spec.properties.contains_key("replicas"))
        }
        Ok(None) => false,
        // No warning is better than a wrong one.
        Err(_) => true,
    }
}
