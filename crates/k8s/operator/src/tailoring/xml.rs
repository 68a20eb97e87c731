//! Writes an XCCDF tailoring.

use std::fmt::Write;

pub struct Document<'a> {
    pub name: &'a str,
    pub profile_id: &'a str,
    pub content_file: &'a str,
    pub time: String,
    pub title: &'a str,
    pub description: &'a str,
    pub extends: Option<&'a str>,
    /// Ids of groups and rules, and whether each is selected.
    pub selections: Vec<(&'a str, bool)>,
    pub values: Vec<(&'a str, &'a str)>,
}

impl Document<'_> {
    pub fn write(&self) -> String {
        let extends = self.extends.map(|id| format!(" extends=\"{}\"", escape(id))).unwrap_or_default();
        let mut xml = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<xccdf-1.2:Tailoring xmlns:xccdf-1.2="http://checklists.nist.gov/xccdf/1.2" id="xccdf_compliance.openshift.io_tailoring_{}">
  <xccdf-1.2:benchmark href="/content/{}"/>
  <xccdf-1.2:version time="{}">1</xccdf-1.2:version>
  <xccdf-1.2:Profile id="{}"{extends}>
    <xccdf-1.2:title override="true">{}</xccdf-1.2:title>
    <xccdf-1.2:description override="true">{}</xccdf-1.2:description>
"#,
            escape(self.name),
            escape(self.content_file),
            self.time,
            escape(self.profile_id),
            escape(self.title),
            escape(self.description),
        );
        for (id, selected) in &self.selections {
            let _ = writeln!(xml, r#"    <xccdf-1.2:select idref="{}" selected="{selected}"/>"#, escape(id));
        }
        for (id, value) in &self.values {
            let (id, value) = (escape(id), escape(value));
            let _ = writeln!(xml, r#"    <xccdf-1.2:set-value idref="{id}">{value}</xccdf-1.2:set-value>"#);
        }
        xml + "  </xccdf-1.2:Profile>\n</xccdf-1.2:Tailoring>\n"
    }
}

pub fn can_hold(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

fn escape(text: &str) -> String {
    let text = text.replace(|character| !can_hold(character), "\u{fffd}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\r', "&#13;")
}
