//! Expands a rule's example into the objects that it stands for.

use itertools::Itertools;
use stanchion_cel::Value;

use crate::Rule;

#[derive(Debug, thiserror::Error)]
#[error("it needs an apiVersion and a kind, or one of pod, container, flags and kubelet")]
pub struct NotAnExample;

/// Expands an example, which is an object, a list of examples, or a short form: a workload's `pod` spec and
/// `container`, a control-plane pod's `flags`, or a `kubelet` configuration.
pub fn example_objects(rule: &Rule, example: &Value) -> Result<Vec<Value>, NotAnExample> {
    if let Value::List(examples) = example {
        return examples.iter().map(|example| example_objects(rule, example)).flatten_ok().collect();
    }
    let part = |key| example.at(&[key]);
    let named = |name: &str| map_of([("name", name.into())]);
    let pod = |metadata, spec| {
        map_of([("apiVersion", "v1".into()), ("kind", "Pod".into()), ("metadata", metadata), ("spec", spec)])
    };
    Ok(vec![if example.get("kind").is_some() && example.get("apiVersion").is_some() {
        example.clone()
    } else if example.get("kubelet").is_some() {
        let (version, kind) = ("kubelet.config.k8s.io/v1beta1".into(), "KubeletConfiguration".into());
        let defaults = [("apiVersion", version), ("kind", kind), ("metadata", named("example"))];
        with_defaults(part("kubelet"), defaults)
    } else if example.get("flags").is_some() {
        let component =
            rule.for_each.iter().flat_map(|each| &each.resources).next().map_or("", String::as_str);
        let labels = map_of([("component", component.into())]);
        let container = with_defaults(&named(component), [("command", part("flags").clone())]);
        pod(
            with_defaults(&named(component), [("namespace", "kube-system".into()), ("labels", labels)]),
            map_of([("containers", [container].into_iter().collect())]),
        )
    } else if example.get("pod").or(example.get("container")).is_some() {
        let defaults = [("name", "app".into()), ("image", "example.org/app:1.0".into())];
        let container = with_defaults(part("container"), defaults);
        let spec = with_defaults(part("pod"), [("containers", [container].into_iter().collect())]);
        pod(with_defaults(part("metadata"), [("name", "example".into())]), spec)
    } else {
        return Err(NotAnExample);
    }])
}

fn with_defaults<const N: usize>(map: &Value, defaults: [(&str, Value); N]) -> Value {
    Value::map(defaults.into_iter().map(|(key, value)| (key.into(), value)).chain(map.entries().to_vec()))
}

fn map_of<const N: usize>(members: [(&str, Value); N]) -> Value {
    with_defaults(&Value::Null, members)
}
