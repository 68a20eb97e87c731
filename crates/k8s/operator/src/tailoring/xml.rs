//! Writes an XCCDF tailoring.

use std::collections::BTreeMap;
use std::fmt::Write;

use kube::ResourceExt;
use stanchion_crds::TailoredProfile;

pub struct Document<'a> {
    pub profile: &'a TailoredProfile,
    pub profile_id: &'a str,
    pub content_file: &'a str,

    pub extends: Option<&'a str>,
    /// Ids of groups and rules, and whether each is selected.
    pub selections: Vec<(&'a str, bool)>,
    pub values: BTreeMap<&'a str, &'a str>,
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
            escape(&self.profile.name_any()),
            escape(self.content_file),
            self.profile.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            escape(self.profile_id),
            escape(&self.profile.spec.title),
            escape(&self.profile.spec.description),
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

pub fn is_xml_char(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

fn escape(text: &str) -> String {
    let text = text.replace(|character| !is_xml_char(character), "\u{fffd}");
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\r', "&#13;")
}
