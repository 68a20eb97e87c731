//! A report for a terminal: the failures by severity, what could not be decided, and a summary.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use stanchion_findings::{Evidence, Finding, Report, Severity, Verdict};
use stanchion_scap::short_id;

use crate::terminal::Plain;

/// JSON and the ARF have the rest.
const TESTS_SHOWN: usize = 2;
const SEEN_SHOWN: usize = 3;
const RULES_SHOWN: usize = 6;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let failures = |severity| {
        report.findings.iter().filter(move |f| f.result == Verdict::Fail && f.severity == severity)
    };
    let mut counts = Vec::new();
    for severity in Severity::ALL.into_iter().rev().filter(|&severity| failures(severity).next().is_some()) {
        let (count, style) = (failures(severity).count(), style_of(severity));
        writeln!(out, "{style}Failed, {severity} severity ({count}){style:#}\n")?;
        failures(severity).try_for_each(|finding| failure(finding, out))?;
        counts.push(format!("{count} {severity}"));
    }
    undecided(&report.findings, out)?;
    summary(report, &counts, out)
}

fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::High => AnsiColor::Red.on_default().bold(),
        Severity::Medium => AnsiColor::Yellow.on_default().bold(),
        _ => BOLD,
    }
}

fn failure(finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {BOLD}{}{BOLD:#}  {}", Plain(short_id(&finding.id)), Plain(&finding.title))?;
    finding.evidence.iter().take(TESTS_SHOWN).try_for_each(|evidence| test(evidence, out))?;
    if finding.evidence.len() > TESTS_SHOWN {
        writeln!(
            out,
            "    {DIM}further tests: {}, shown by -o json{DIM:#}",
            finding.evidence.len() - TESTS_SHOWN
        )?;
    }
    writeln!(out)
}

fn test(evidence: &Evidence, out: &mut dyn Write) -> io::Result<()> {
    let mut line = |label: &str, text: &str| writeln!(out, "    {DIM}{label:<9}{DIM:#}{}", Plain(text));
    line("checked", &evidence.subject)?;
    line("expected", &evidence.expected)?;
    line("seen", evidence.seen.first().map_or("nothing", String::as_str))?;
    evidence.seen.iter().take(SEEN_SHOWN).skip(1).try_for_each(|seen| line("", seen))?;
    match evidence.seen.len().saturating_sub(SEEN_SHOWN) + evidence.more {
        0 => Ok(()),
        more => line("", &format!("and {more} more")),
    }
}

/// By cause, since one unreadable file or missing permission is behind many rules.
fn undecided(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for finding in
        findings.iter().filter(|finding| matches!(finding.result, Verdict::Error | Verdict::Unknown))
    {
        let problem = finding.evidence.iter().find_map(|evidence| evidence.problem.as_deref());
        let cause = problem.or(finding.reason.as_deref()).unwrap_or("the content has no way to decide");
        by_cause.entry((finding.result, cause)).or_default().push(short_id(&finding.id));
    }
    if !by_cause.is_empty() {
        writeln!(
            out,
            "{BOLD}Could not be decided ({}){BOLD:#}\n",
            by_cause.values().map(Vec::len).sum::<usize>()
        )?;
    }
    for ((verdict, cause), rules) in by_cause {
        writeln!(out, "  {BOLD}{verdict}{BOLD:#}  {}", Plain(cause))?;
        rules.iter().take(RULES_SHOWN).try_for_each(|rule| writeln!(out, "    {}", Plain(rule)))?;
        if rules.len() > RULES_SHOWN {
            writeln!(out, "    {DIM}{} more with -o json{DIM:#}", rules.len() - RULES_SHOWN)?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn summary(report: &Report, failures: &[String], out: &mut dyn Write) -> io::Result<()> {
    let mut line = |label: &str, text: &str| writeln!(out, "{BOLD}{label:<9}{BOLD:#}{}", Plain(text));
    let content = &report.content;
    line("Target", &report.target.name)?;
    line("Content", format!("{} {}", content.file, content.version.as_deref().unwrap_or("")).trim_end())?;
    content.profile.iter().try_for_each(|profile| line("Profile", short_id(profile)))?;
    let count = |(verdict, count): (&Verdict, &usize)| match verdict {
        Verdict::Fail => format!("{count} fail ({})", failures.join(", ")),
        _ => format!("{count} {verdict}"),
    };
    line("Rules", &report.summary.iter().map(count).collect::<Vec<_>>().join(", "))?;
    match report.score {
        Some(score) => line("Score", &format!("{score:.1} of 100")),
        None => line("Score", "none: no rule applies"),
    }
}
