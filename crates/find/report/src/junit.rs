//! Writes JUnit XML, with a suite for each target of each scan and a case for each finding.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use stanchion_model::{Finding, Report, short_id};
use stanchion_xml::Escaped;

use crate::grid::count;
use crate::{Assessment, Scan, Status, words};

pub fn write(assessment: &Assessment, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let incomplete = || assessment.scans.iter().filter(|scan| scan.is_incomplete());
    let cases = assessment.scans.iter().flat_map(Scan::findings).map(element);
    let totals = totals(cases.chain(incomplete().map(|_| Some("error"))));
    writeln!(out, r#"<testsuites name="{}" {totals}>"#, Escaped(&assessment.title))?;
    assessment.reports().try_for_each(|(scan, report)| suite(scan, report, out))?;
    incomplete().try_for_each(|scan| incomplete_suite(scan, out))?;
    writeln!(out, "</testsuites>")
}

/// Returns the name of the element that marks a finding's test case, or `None` if it passed.
fn element(finding: &Finding) -> Option<&'static str> {
    match Status::of(finding) {
        Status::Pass => None,
        Status::Fail => Some("failure"),
        Status::Undecided => Some("error"),
        _ => Some("skipped"),
    }
}

/// Formats the attributes that count tests, failures, errors and skipped cases.
fn totals(elements: impl IntoIterator<Item = Option<&'static str>>) -> String {
    let counts: BTreeMap<_, _> = count(elements);
    let [failures, errors, skipped] =
        ["failure", "error", "skipped"].map(|name| counts.get(&Some(name)).unwrap_or(&0));
    let tests: usize = counts.values().sum();
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}""#)
}

fn suite(scan: &Scan, report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let name = Escaped(format!("{} on {}", scan.name, report.target.label()));
    let seconds = report.finished.duration_since(report.started).as_secs_f64().max(0.0);
    let (totals, started) = (totals(report.findings.iter().map(element)), report.started.strftime("%FT%T"));
    writeln!(out, r#"  <testsuite name="{name}" {totals} time="{seconds:.3}" timestamp="{started}">"#)?;
    for finding in &report.findings {
        let part = finding.check.as_ref().map(|check| format!(" ({check})")).unwrap_or_default();
        let case = Escaped(format!("{}{part}", short_id(&finding.id)));
        write!(out, r#"    <testcase classname="{name}" name="{case}" time="0""#)?;
        let Some(element) = element(finding) else {
            writeln!(out, "/>")?;
            continue;
        };
        let message = match (&finding.exception, element) {
            (Some(exception), _) => words::excepted(exception),
            (None, "skipped") => finding.result.to_string(),
            (None, _) => format!("{} ({} severity)", finding.title, finding.severity),
        };
        let text = Escaped(words::explanation(finding).join("\n"));
        writeln!(out, r#"><{element} message="{}">{text}</{element}></testcase>"#, Escaped(message))?;
    }
    let warnings = [&scan.warnings[..], &report.warnings].concat();
    if !warnings.is_empty() {
        writeln!(out, "    <system-err>{}</system-err>", Escaped(warnings.join("\n")))?;
    }
    writeln!(out, "  </testsuite>")
}

/// Writes a suite with one error for a scan that has no results. If it were left out, the scan would look as
/// if it had passed.
fn incomplete_suite(scan: &Scan, out: &mut dyn Write) -> io::Result<()> {
    let (name, totals) = (Escaped(&scan.name), totals([Some("error")]));
    let text = Escaped(
        scan.warnings.iter().chain(scan.reports.iter().flat_map(|report| &report.warnings)).join("\n"),
    );
    let message = if scan.reports.is_empty() { "The scan has no results" } else { "The scan is incomplete" };
    writeln!(out, r#"  <testsuite name="{name}" {totals} time="0">"#)?;
    write!(out, r#"    <testcase classname="{name}" name="scan" time="0">"#)?;
    writeln!(out, r#"<error message="{message}">{text}</error></testcase>"#)?;
    writeln!(out, "  </testsuite>")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::written_beside_a_broken_scan;

    #[test]
    fn a_scan_without_results_is_an_error() {
        let xml = written_beside_a_broken_scan(write);
        assert!(xml.contains(r#"<testsuites name="t" tests="2" failures="0" errors="1""#), "{xml}");
        assert!(xml.contains(r#"<testsuite name="broken" tests="1" failures="0" errors="1""#), "{xml}");
        assert!(xml.contains(">no content</error>"), "{xml}");
    }
}
