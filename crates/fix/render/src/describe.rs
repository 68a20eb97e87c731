//! What a report says about each rule.

use std::collections::{BTreeMap, BTreeSet};

use stanchion_model::{Finding, FixInfo, FixPart, RuleInfo, Verdict};
use stanchion_scap::{Benchmark, Content, Element, Item, Piece, short_id};

use crate::template::Values;
use crate::texts::RuleTexts;
use crate::{fix, readable, standards};

const SHELL: &str = "urn:xccdf:fix:script:sh";

/// By rule id. Only a rule that someone must act on gets its fixes and instructions, which are most of the
/// time and size. `values` are those in force, by short id.
pub fn describe(
    content: &Content,
    benchmark: &Benchmark,
    values: &Values,
    findings: &[Finding],
) -> BTreeMap<String, RuleInfo> {
    let mut is_open: BTreeMap<&str, bool> = BTreeMap::new();
    for finding in findings {
        *is_open.entry(&finding.id).or_default() |=
            !matches!(finding.result, Verdict::Pass | Verdict::NotApplicable);
    }
    let described = |(id, is_open): (&str, bool)| {
        Some((id.to_owned(), describe_rule(benchmark.item(id)?, is_open.then_some(content), values)))
    };
    is_open.into_iter().filter_map(described).collect()
}

fn describe_rule(rule: Item, open_in: Option<&Content>, values: &Values) -> RuleInfo {
    let texts =
        RuleTexts::with_question(rule, open_in.and_then(|content| rule.manual_question(content)), values);
    RuleInfo {
        description: texts.description,
        rationale: texts.rationale,
        remedy: rule.prose("fixtext"),
        instructions: texts.instructions,
        warnings: texts.warnings,
        identifiers: rule.identifiers().into_iter().map(|identifier| identifier.text).collect(),
        controls: standards::controls(rule.references()),
        fixes: if open_in.is_some() { fixes(rule, values) } else { Vec::new() },
    }
}

fn fixes(rule: Item, values: &Values) -> Vec<FixInfo> {
    let mut fixes = Vec::new();
    if let Some(source) = rule.object_fixes().next() {
        let id = source.id.unwrap_or(rule.id());
        match fix::render(id, &substituted(source.element, values), values, &BTreeSet::new()) {
            Ok(rendered) => fixes.extend(rendered.iter().map(|fix| readable(&fix.id, &fix.object))),
            Err(error) => fixes.push(FixInfo {
                name: id.into(),
                kind: "Kubernetes object".into(),
                problem: Some(format!("{error:#}")),
                ..FixInfo::default()
            }),
        }
    }
    fixes.extend(rule.fixes().into_iter().find(|fix| fix.system == SHELL).map(|script| FixInfo {
        name: script.id.unwrap_or(rule.id()).into(),
        kind: "Shell script".into(),
        parts: vec![FixPart {
            title: String::new(),
            text: substituted(script.element, values).trim().into(),
        }],
        ..FixInfo::default()
    }));
    fixes
}

fn substituted(fix: Element, values: &Values) -> String {
    let piece = |piece| match piece {
        Piece::Text(text) => text.into_owned(),
        Piece::Element(sub) => {
            let value = sub.attribute("idref").and_then(|id| values.get(short_id(id)));
            value.cloned().unwrap_or_else(|| sub.text().into_owned())
        }
    };
    fix.content().map(piece).collect()
}
