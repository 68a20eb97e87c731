//! Migrates evidence that version 1 stored only as lines of text, in an ARF's messages or a check result.

use stanchion_model::{Evidence, Finding};

/// Adds stored lines to a finding. A line that version 1 wrote for a test becomes evidence again, and any
/// other goes into the reason.
pub fn add_explanation(finding: &mut Finding, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut others = Vec::new();
    for line in lines {
        match parse_evidence(line.as_ref()) {
            Some(evidence) => finding.evidence.push(evidence),
            None => others.push(line.as_ref().trim().to_owned()),
        }
    }
    finding.reason = Some(others.join("\n")).filter(|reason| !reason.is_empty());
}

fn parse_evidence(line: &str) -> Option<Evidence> {
    let (subject, rest) = line.split_once(": expected ")?;
    let (expected, seen) = rest.split_once(", saw ")?;
    Some(Evidence {
        subject: subject.into(),
        expected: expected.into(),
        seen: Vec::from_iter((seen != "nothing").then(|| seen.to_owned())),
        ..Evidence::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reads_back_as_it_was_written() {
        for seen in [vec![], vec!["/a: b, saw c".to_owned(), "d".into()]] {
            let written =
                Evidence { subject: "/a".into(), expected: "none".into(), seen, ..Evidence::default() };
            assert_eq!(parse_evidence(&written.to_string()).unwrap().to_string(), written.to_string());
        }
        assert_eq!(parse_evidence("/a: cannot read it"), None);
    }
}
