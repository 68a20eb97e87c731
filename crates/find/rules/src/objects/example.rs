//! A rule's example, as the objects that it stands for.

use stanchion_cel::Value;

use crate::Rule;

/// An example is an object, a list of them, or short for one: a workload by its `pod` spec and
/// `container`, a control plane's pod by its `flags`, or a `kubelet`'s configuration.
pub fn example_objects(rule: &Rule, example: &Value) -> Result<Vec<Value>, String> {
    if let Value::List(examples) = example {
        let each = examples.iter().map(|example| example_objects(rule, example));
        return each.collect::<Result<Vec<_>, _>>().map(|lists| lists.concat());
    }
    let part = |key| example.at(&[key]);
    let named = |name: &str| with(&Value::Null, [("name", name.into())]);
    let pod = |metadata, spec| {
        with(
            &Value::Null,
            [("apiVersion", "v1".into()), ("kind", "Pod".into()), ("metadata", metadata), ("spec", spec)],
        )
    };
    Ok(vec![if example.get("kind").is_some() && example.get("apiVersion").is_some() {
        example.clone()
    } else if example.get("kubelet").is_some() {
        let (version, kind) = ("kubelet.config.k8s.io/v1beta1".into(), "KubeletConfiguration".into());
        with(part("kubelet"), [("apiVersion", version), ("kind", kind), ("metadata", named("example"))])
    } else if example.get("flags").is_some() {
        let component =
            rule.for_each.iter().flat_map(|each| &each.resources).next().map_or("", String::as_str);
        let labels = with(&Value::Null, [("component", component.into())]);
        let container = with(&named(component), [("command", part("flags").clone())]);
        pod(
            with(&named(component), [("namespace", "kube-system".into()), ("labels", labels)]),
            with(&Value::Null, [("containers", [container].into_iter().collect())]),
        )
    } else if example.get("pod").or(example.get("container")).is_some() {
        let container =
            with(part("container"), [("name", "app".into()), ("image", "example.org/app:1.0".into())]);
        let spec = with(part("pod"), [("containers", [container].into_iter().collect())]);
        pod(with(part("metadata"), [("name", "example".into())]), spec)
    } else {
        return Err(
            "it needs an apiVersion and a kind, or one of pod, container, flags and kubelet".to_owned()
        );
    }])
}

/// `map`, and whichever of `defaults` it lacks.
fn with<const N: usize>(map: &Value, defaults: [(&str, Value); N]) -> Value {
    Value::map(defaults.into_iter().map(|(key, value)| (key.into(), value)).chain(map.entries().to_vec()))
}
