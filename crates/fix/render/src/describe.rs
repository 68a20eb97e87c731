//! What a report says about each rule.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use stanchion_model::{Finding, FixInfo, FixPart, RuleInfo, Verdict};
use stanchion_scap::{Benchmark, Content, Element, Item, Piece, short_id};

use crate::template::Values;
use crate::texts::RuleTexts;
use crate::{fix, readable, standards};

const SHELL: &str = "urn:xccdf:fix:script:sh";

/// Describes the findings' rules, by id. Only a rule that needs action gets its fixes and instructions, which are
/// most of the time and size.
pub fn describe(
    content: &Content,
    benchmark: &Benchmark,
    values: &Values,
    findings: &[Finding],
) -> BTreeMap<String, RuleInfo> {
    let needs_action = |finding: &&Finding| !matches!(finding.result, Verdict::Pass | Verdict::NotApplicable);
    let open: BTreeSet<_> = findings.iter().filter(needs_action).map(|finding| &finding.id).collect();
    let described = |id: &String| {
        Some((id.clone(), describe_rule(benchmark.item(id)?, content, open.contains(id), values)))
    };
    findings.iter().map(|finding| &finding.id).unique().filter_map(described).collect()
}

fn describe_rule(rule: Item, content: &Content, needs_action: bool, values: &Values) -> RuleInfo {
    let question = if needs_action { rule.manual_question(content) } else { None };
    let texts = RuleTexts::with_question(rule, question, values);
    RuleInfo {
        description: texts.description,
        rationale: texts.rationale,
        remedy: rule.prose("fixtext"),
        instructions: texts.instructions,
        warnings: texts.warnings,
        identifiers: rule.identifiers().into_iter().map(|identifier| identifier.text).collect(),
        controls: standards::controls(rule.references()),
        fixes: if needs_action { describe_fixes(rule, values) } else { Vec::new() },
    }
}

fn describe_fixes(rule: Item, values: &Values) -> Vec<FixInfo> {
    let mut fixes = Vec::new();
    if let Some(source) = rule.object_fixes().next() {
        let id = source.id.unwrap_or(rule.id());
        match fix::render(id, &substitute_values(source.element, values), values, &BTreeSet::new()) {
            Ok(rendered) => fixes.extend(rendered.iter().map(|fix| readable(&fix.id, &fix.object))),
            Err(error) => fixes.push(FixInfo {
                name: id.into(),
                kind: "Kubernetes object".into(),
                problem: Some(error.to_string()),
                ..FixInfo::default()
            }),
        }
    }
    if let Some(script) = rule.fixes().into_iter().find(|fix| fix.system == SHELL) {
        let name = script.id.unwrap_or(rule.id()).into();
        let text = substitute_values(script.element, values).trim().into();
        let parts = vec![FixPart { title: String::new(), text }];
        fixes.push(FixInfo { name, kind: "Shell script".into(), parts, ..FixInfo::default() });
    }
    fixes
}

fn substitute_values(fix: Element, values: &Values) -> String {
    let piece = |piece| match piece {
        Piece::Text(text) => text.into_owned(),
        Piece::Element(sub) => {
            let value = sub.attribute("idref").and_then(|id| values.get(short_id(id)));
            value.cloned().unwrap_or_else(|| sub.text().into_owned())
        }
    };
    fix.content().map(piece).collect()
}
