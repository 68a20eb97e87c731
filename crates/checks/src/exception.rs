//! Failures that their owners have accepted for a time.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;
use stanchion_findings::{self as findings, FailingObject, Finding, Verdict};

use crate::files;
use crate::set::relaxed;

const KIND: &str = "RuleException";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    rule: String,
    objects: Option<Vec<Objects>>,
    nodes: Option<Vec<String>>,
    reason: String,
    expires: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Objects {
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Exception {
    rule: String,
    objects: Vec<Objects>,
    nodes: Vec<String>,
    pub granted: findings::Exception,
}

impl Exception {
    /// From the `spec` of a RuleException.
    pub fn new(name: &str, spec: serde_json::Value) -> anyhow::Result<Self> {
        let Spec { rule, objects, nodes, reason, expires } = serde_json::from_value(spec)?;
        ensure!(!rule.trim().is_empty() && !reason.trim().is_empty(), "it needs a rule and a reason");
        let says_nothing = |it: &Objects| it.kind.is_none() && it.namespace.is_none() && it.name.is_none();
        let (objects, nodes) = (objects.unwrap_or_default(), nodes.unwrap_or_default());
        ensure!(!objects.iter().any(says_nothing), "each of its objects needs a kind, a namespace or a name");
        ensure!(
            !objects.is_empty() || !nodes.is_empty(),
            "it needs objects or nodes; for everything, write objects: [{{name: \"*\"}}] or nodes: [\"*\"]"
        );
        let end_of_day =
            || expires.parse::<Date>()?.tomorrow()?.to_zoned(TimeZone::UTC).map(|it| it.timestamp());
        let expires = if expires.len() <= "2030-12-31".len() { end_of_day() } else { expires.parse() };
        let expires = expires.ok().context("write expires as 2030-12-31 or 2030-12-31T12:00:00Z")?;
        let granted =
            findings::Exception { name: name.to_owned(), reason: reason.trim().to_owned(), expires };
        Ok(Self { rule, objects, nodes, granted })
    }

    pub fn is_for(&self, rule: &str) -> bool {
        matches_id(&self.rule, rule)
    }

    fn covers(&self, object: &FailingObject) -> bool {
        let fits = |pattern: &Option<String>, text| pattern.as_ref().is_none_or(|it| matches(it, text));
        self.objects.iter().any(|it| {
            fits(&it.name, &object.name)
                && fits(&it.namespace, &object.namespace)
                && fits(&it.kind, &object.kind)
        }) || object.kind == "Node" && self.covers_node(&object.name)
    }

    fn covers_node(&self, node: &str) -> bool {
        self.nodes.iter().any(|pattern| matches(pattern, node))
    }
}

/// Those in force, the last to expire first.
#[derive(Clone, Debug, Default)]
pub struct Exceptions {
    in_force: Vec<Exception>,
    expired: Vec<Exception>,
}

impl Exceptions {
    pub fn new(all: impl IntoIterator<Item = Exception>, now: Timestamp) -> Self {
        let (mut in_force, expired): (Vec<_>, _) = all.into_iter().partition(|it| it.granted.expires > now);
        in_force.sort_by_key(|exception| std::cmp::Reverse(exception.granted.expires));
        Self { in_force, expired }
    }

    /// From files and folders, in which objects of other kinds are passed over.
    pub fn open(paths: &[PathBuf], now: Timestamp) -> anyhow::Result<Self> {
        let (mut all, mut other) = (Vec::new(), None);
        for (file, text) in files::read_all(paths)? {
            for document in files::documents(&file, &text)? {
                let at = || format!("{file}:{}", document.place.line);
                let kind = document.value.text_at(&["kind"]);
                ensure!(!kind.is_empty(), "{}: an exception has `kind: {KIND}`, and a spec", at());
                if kind.eq_ignore_ascii_case(KIND) {
                    let name = document.value.at(&["metadata", "name"]).as_str().map_or_else(at, Into::into);
                    let spec = document.get("spec").with_context(|| format!("{}: it has no spec", at()))?;
                    all.push(Exception::new(&name, spec.read()?).with_context(at)?);
                } else {
                    other = Some(format!("{}: this is of kind {kind}", at()));
                }
            }
        }
        if let (Some(other), []) = (other, &all[..]) {
            bail!("{other}, and there is no {KIND}");
        }
        Ok(Self::new(all, now))
    }

    /// Names the expired exceptions for rules that fail, which explains why they are back.
    pub fn lapsed(&self, findings: &[Finding]) -> Vec<String> {
        let matters =
            |it: &&Exception| findings.iter().any(|finding| finding.is_problem() && it.is_for(&finding.id));
        let expired = self.expired.iter().filter(matters).map(|exception| &exception.granted);
        expired.map(|it| format!("the exception {} expired at {}", it.name, it.expires)).collect()
    }

    /// Those for the rule that goes by these names.
    pub fn of(&self, names: &[&str]) -> Self {
        let is_for_it = |exception: &&Exception| names.iter().any(|name| exception.is_for(name));
        let in_force = self.in_force.iter().filter(is_for_it).cloned().collect();
        Self { in_force, expired: Vec::new() }
    }

    pub(crate) fn for_object(&self, object: &FailingObject) -> Option<&findings::Exception> {
        self.in_force.iter().find(|exception| exception.covers(object)).map(|it| &it.granted)
    }

    pub fn for_node(&self, node: &str) -> Option<&findings::Exception> {
        self.in_force.iter().find(|exception| exception.covers_node(node)).map(|it| &it.granted)
    }

    /// For a failure that names no objects, which only an exception for every object covers.
    pub fn for_cluster(&self) -> Option<&findings::Exception> {
        let is_all =
            |it: &Objects| [&it.kind, &it.namespace, &it.name].into_iter().flatten().all(|it| it == "*");
        self.in_force.iter().find(|exception| exception.objects.iter().any(is_all)).map(|it| &it.granted)
    }

    /// Marks a failure of `node`, or else of a whole cluster. What could not be checked is never excepted.
    pub fn mark(&self, finding: &mut Finding, node: Option<&str>) {
        if finding.result == Verdict::Fail {
            let own = self.of(&[&finding.id]);
            finding.exception = node.map_or_else(|| own.for_cluster(), |node| own.for_node(node)).cloned();
        }
    }
}

pub(crate) fn matches_id(pattern: &str, id: &str) -> bool {
    matches(&relaxed(pattern), &relaxed(id))
}

/// In any letter case, with `*` for anything.
fn matches(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern.eq_ignore_ascii_case(text);
    }
    let (pattern, text) = (pattern.to_ascii_lowercase(), text.to_ascii_lowercase());
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn patterns() {
        let verdicts =
            ["web", "WEB", "w*", "*b", "w*e*b", "*", "we", "we*eb", "*x*", ""].map(|it| matches(it, "web"));
        assert_eq!(verdicts, [true, true, true, true, true, true, false, false, false, false]);
        assert!(matches_id("no-empty-*", "xccdf_org.ssgproject.content_rule_no_empty_passwords"));
    }

    #[test]
    fn a_date_lasts_to_its_end_and_a_narrow_exception_stays_narrow() {
        let spec =
            json!({"rule": "r", "objects": [{"namespace": "a"}], "reason": "why", "expires": "2030-12-31"});
        let at =
            |time: &str| Exceptions::new([Exception::new("e", spec.clone()).unwrap()], time.parse().unwrap());
        let object = |namespace: &str| FailingObject { namespace: namespace.into(), ..Default::default() };
        let exceptions = at("2030-12-31T23:59:59Z").of(&["r"]);
        assert!(exceptions.for_object(&object("a")).is_some());
        assert!(
            exceptions.for_object(&object("b")).is_none() && exceptions.for_object(&object("")).is_none()
        );
        assert!(exceptions.for_node("a").is_none() && exceptions.for_cluster().is_none());
        assert!(at("2031-01-01T00:00:00Z").of(&["r"]).for_object(&object("a")).is_none());
    }
}
