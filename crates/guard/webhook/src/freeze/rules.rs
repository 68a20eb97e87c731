//! A compiled policy, and which changes break it.

use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};
use serde_json_borrow::Value as Borrowed;

use super::path::{Path, spell};
use super::resource::Spec;
use super::selector;
use crate::compare::{Shape, compare};
use crate::expression::Condition;
use crate::protection::{LABEL, Protection};
use crate::schema::Place;

const MAX_LINES: usize = 20;
const MAX_VALUE_LENGTH: usize = 80;

pub struct Rules {
    pub spec: Spec,
    pub objects: Selector,
    immutable: Vec<Path>,
    phases: Vec<Phase>,
}

struct Phase {
    when: Condition,
    mutable: Vec<Path>,
}

/// One rule that a change breaks.
pub struct Breach {
    /// Holds no value from the object.
    pub rule: String,
    pub lines: Vec<String>,
}

/// Puts the place in the policy before an error.
fn at<T>(place: String, result: Result<T, String>) -> Result<T, String> {
    result.map_err(|error| format!("{place}: {error}"))
}

impl Rules {
    pub fn compile(spec: Spec) -> Result<Self, String> {
        if spec.immutable.is_empty() && spec.phases.is_empty() {
            return Err("spec: it freezes nothing; give it immutable fields or phases".to_owned());
        }
        let immutable =
            spec.immutable.iter().map(|text| at(format!("spec.immutable: {text}"), immutable_path(text)));
        let immutable: Vec<_> = immutable.collect::<Result<_, _>>()?;
        if spec.target.is_secret()
            && immutable.iter().any(|path| path.leading_fields().next() == Some("stringData"))
        {
            return Err("spec.immutable: a Secret's stringData is stored as data; freeze that".to_owned());
        }
        let mut phases = Vec::new();
        for phase in &spec.phases {
            let when = at(format!("phase {}: when", phase.name), Condition::compile(&phase.when))?;
            let mutable = phase
                .mutable
                .iter()
                .map(|text| at(format!("phase {}: {text}", phase.name), mutable_path(text)));
            phases.push(Phase { when, mutable: mutable.collect::<Result<_, _>>()? });
        }
        at("spec.target.namespaceSelector".to_owned(), selector::compile(&spec.target.namespace_selector))?;
        let objects =
            at("spec.target.objectSelector".to_owned(), selector::compile(&spec.target.object_selector))?;
        Ok(Self { spec, objects, immutable, phases })
    }

    /// Whether the kind has every field that the policy names.
    pub fn check_fields(&self, root: Place<'_>) -> Result<(), String> {
        for (path, text) in self.immutable.iter().zip(&self.spec.immutable) {
            at(format!("spec.immutable: {text}"), path.check(root))?;
        }
        for (phase, written) in self.phases.iter().zip(&self.spec.phases) {
            at(format!("phase {}: a phase freezes spec", written.name), root.field("spec"))?;
            at(format!("phase {}: when", written.name), phase.when.check(root))?;
            for (path, text) in phase.mutable.iter().zip(&written.mutable) {
                at(format!("phase {}: {text}", written.name), path.check(root))?;
            }
        }
        Ok(())
    }

    /// Fields outside which no change can break a rule.
    pub fn watched(&self) -> impl Iterator<Item = Vec<&str>> {
        let spec = (!self.phases.is_empty()).then(|| vec!["spec"]);
        self.immutable.iter().map(|path| path.leading_fields().collect()).chain(spec)
    }

    /// Whether the change would break a rule in some phase.
    pub fn could_refuse(&self, old: &Value, new: &Value) -> bool {
        !self.immutable_lines(old, new).is_empty()
            || self.phases.iter().any(|phase| !self.phase_lines(phase, old, new).is_empty())
    }

    /// Phases are those of the stored object, so one update cannot both leave a phase and use the freedom.
    pub fn breaches(&self, old: &Value, new: &Value) -> Vec<Breach> {
        let mut breaches = vec![Breach {
            rule: "these fields never change".to_owned(),
            lines: self.immutable_lines(old, new),
        }];
        for (phase, written) in self.phases.iter().zip(&self.spec.phases) {
            let lines = self.phase_lines(phase, old, new);
            let except = if written.mutable.is_empty() { "" } else { ", except for " };
            let frozen =
                format!("spec is frozen in phase {}{except}{}", written.name, written.mutable.join(", "));
            let rule = match if lines.is_empty() { Ok(false) } else { phase.when.holds(old) } {
                Ok(false) => continue,
                Ok(true) => frozen,
                Err(error) => format!("{frozen}, and its condition cannot be evaluated: {error}"),
            };
            breaches.push(Breach { rule, lines });
        }
        breaches.retain(|breach| !breach.lines.is_empty());
        for Breach { lines, .. } in breaches.iter_mut().filter(|breach| breach.lines.len() > MAX_LINES) {
            lines.truncate(MAX_LINES);
            lines.push("and more".to_owned());
        }
        breaches
    }

    fn immutable_lines(&self, old: &Value, new: &Value) -> Vec<String> {
        let strengthened = with_stronger_protection(old, new);
        let old = strengthened.as_ref().unwrap_or(old);
        self.immutable.iter().flat_map(|path| self.lines(&path.keep(old), &path.keep(new))).collect()
    }

    fn phase_lines(&self, phase: &Phase, old: &Value, new: &Value) -> Vec<String> {
        let [old, new] = [old, new].map(|object| {
            let mut frozen = json!({"spec": object["spec"]});
            phase.mutable.iter().for_each(|path| path.remove(&mut frozen));
            if frozen["spec"].is_null() { json!({"spec": {}}) } else { frozen }
        });
        self.lines(&old, &new)
    }

    fn lines(&self, old: &Value, new: &Value) -> Vec<String> {
        let show = |value: Option<&Borrowed>| match value {
            None | Some(Borrowed::Null) => "<absent>".to_owned(),
            Some(_) if self.spec.target.is_secret() => "<hidden>".to_owned(),
            Some(value) => {
                let text = Value::from(value).to_string();
                text.char_indices()
                    .nth(MAX_VALUE_LENGTH)
                    .map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
            }
        };
        let [old, new] = [old, new].map(|value| Borrowed::deserialize(value).expect("JSON is JSON"));
        compare(Shape::Any, &old, &new, MAX_LINES + 1)
            .iter()
            .map(|change| format!("{}: ({} => {})", spell(&change.path), show(change.old), show(change.new)))
            .collect()
    }
}

/// `old` with the protection label of `new`, if that protects more. The label is frozen so that nobody
/// lifts it, which is no reason to keep an object from getting it.
fn with_stronger_protection(old: &Value, new: &Value) -> Option<Value> {
    let label = |object: &Value| object["metadata"]["labels"][LABEL].clone();
    let protection = |object| label(object).as_str().and_then(Protection::named);
    if protection(new) <= protection(old) {
        return None;
    }
    let mut strengthened = old.clone();
    let metadata = strengthened.get_mut("metadata")?.as_object_mut()?;
    let labels = metadata.entry("labels").or_insert_with(|| json!({}));
    labels.as_object_mut()?.insert(LABEL.to_owned(), label(new));
    Some(strengthened)
}

fn immutable_path(text: &str) -> Result<Path, String> {
    let path = text.parse::<Path>().map_err(|error| error.to_string())?;
    match path.leading_fields().collect::<Vec<_>>()[..] {
        ["metadata", "labels" | "annotations", ..] => {}
        // Freezing finalizers or owners would stop deletion and garbage collection.
        ["metadata", ..] => return Err("of metadata, only labels and annotations can be frozen".to_owned()),
        _ => {}
    }
    Ok(path)
}

fn mutable_path(text: &str) -> Result<Path, String> {
    let path = text.parse::<Path>().map_err(|error| error.to_string())?;
    let in_spec = path.leading_fields().next() == Some("spec");
    in_spec
        .then_some(path)
        .ok_or_else(|| "a phase freezes only spec, so a mutable path starts with spec".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(policy: Value, old: Value, new: Value) -> Vec<String> {
        let rules = Rules::compile(serde_json::from_value(policy).unwrap()).unwrap();
        rules.breaches(&old, &new).into_iter().flat_map(|breach| breach.lines).collect()
    }

    #[test]
    fn mutable_paths_reach_into_lists_and_absent_parents() {
        let policy =
            || json!({"phases": [{"when": "true", "mutable": ["spec.backup.hour", "spec.parts[*].image"]}]});
        let old = || json!({"spec": {"parts": [{"name": "a", "image": "1"}]}});
        let allowed = json!({"spec": {"parts": [{"name": "a", "image": "2"}], "backup": {"hour": 3}}});
        assert_eq!(lines(policy(), old(), allowed), [""; 0]);
        let refused =
            json!({"spec": {"parts": [{"name": "b"}, {"image": "3"}], "backup": {"hour": 3, "to": "x"}}});
        assert_eq!(
            lines(policy(), old(), refused),
            [
                r#"spec.backup: (<absent> => {"to":"x"})"#,
                r#"spec.parts[0].name: ("a" => "b")"#,
                "spec.parts[1]: (<absent> => {})"
            ]
        );
    }

    #[test]
    fn the_phase_is_that_of_the_stored_object() {
        let policy = || json!({"phases": [{"when": "object.spec.locked", "mutable": ["spec.locked"]}]});
        let object = |locked: bool, size: u8| json!({"spec": {"locked": locked, "size": size}});
        assert_eq!(lines(policy(), object(true, 1), object(false, 2)), ["spec.size: (1 => 2)"]);
        assert_eq!(lines(policy(), object(false, 1), object(true, 2)), [""; 0]);
        assert_eq!(lines(policy(), json!({"spec": {}}), object(false, 2)), ["spec.size: (<absent> => 2)"]);
    }

    #[test]
    fn frozen_protection_can_only_grow() {
        let object = |value: &str| match value {
            "" => json!({"metadata": {}}),
            _ => json!({"metadata": {"labels": {LABEL: value}}}),
        };
        for path in [format!("metadata.labels['{LABEL}']"), "metadata.labels".to_owned()] {
            let passes = |old, new| lines(json!({"immutable": [path]}), object(old), object(new)).is_empty();
            for (weak, strong) in
                [("", "Always"), ("", "Cascading"), ("Cascading", "Always"), ("always", "Always")]
            {
                assert!(passes(weak, strong) && !passes(strong, weak), "{path}: {weak}, {strong}");
            }
            assert!(!passes("", "always"));
        }
        let with_another = json!({"metadata": {"labels": {LABEL: "Always", "tier": "gold"}}});
        assert_eq!(
            lines(json!({"immutable": ["metadata.labels"]}), object(""), with_another),
            [r#"metadata.labels.tier: (<absent> => "gold")"#]
        );
    }

    #[test]
    fn secrets_stay_out_of_the_diff() {
        let policy =
            json!({"target": {"apiVersion": "v1", "kind": "Secret"}, "immutable": ["data['tls.key']"]});
        let changed = lines(policy, json!({}), json!({"data": {"tls.key": "c2VjcmV0", "other": "eA=="}}));
        assert_eq!(changed, [r#"data["tls.key"]: (<absent> => <hidden>)"#]);
    }
}
