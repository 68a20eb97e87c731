//! What a rule says about itself, beyond its checks.

use stanchion_findings::Severity;
use stanchion_xml::Element;

use crate::{Content, Item, prose};

const OCIL: &str = "http://scap.nist.gov/schema/ocil/2";

/// A control in some standard, or an identifier in some list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference<'c> {
    /// The address by which the standard or list is known.
    pub system: &'c str,
    pub text: String,
}

#[derive(Clone, Copy)]
pub struct Fix<'c> {
    pub id: Option<&'c str>,
    /// Such as `urn:xccdf:fix:script:kubernetes`.
    pub system: &'c str,
    /// For its other attributes, and for [`crate::Plan::text`].
    pub element: Element<'c>,
}

impl<'c> Item<'_, 'c> {
    /// As the benchmark has it. A profile can change it.
    pub fn severity(self) -> Severity {
        Severity::ALL
            .into_iter()
            .find(|level| self.attribute("severity") == Some(level.as_str()))
            .unwrap_or_default()
    }

    pub fn references(self) -> Vec<Reference<'c>> {
        self.listed("reference", "href")
    }

    /// Such as CCE and CVE numbers.
    pub fn identifiers(self) -> Vec<Reference<'c>> {
        self.listed("ident", "system")
    }

    fn listed(self, name: &str, system: &str) -> Vec<Reference<'c>> {
        let one = |e: Element<'c>| Reference {
            system: e.attribute(system).unwrap_or(""),
            text: prose::line(Some(e)),
        };
        self.properties(name).into_iter().map(one).collect()
    }

    pub fn fixes(self) -> Vec<Fix<'c>> {
        let fix = |element: Element<'c>| Fix {
            id: element.attribute("id"),
            system: element.attribute("system").unwrap_or(""),
            element,
        };
        self.properties("fix").into_iter().map(fix).collect()
    }

    pub fn has_automatic_check(self) -> bool {
        let is_oval = |check: &Element| check.attribute("system") == Some(stanchion_oval::NAMESPACE);
        self.property("complex-check").is_some() || self.properties("check").iter().any(is_oval)
    }

    /// The OCIL question that tells a person how to check the rule.
    pub fn manual_question(self, content: &'c Content) -> Option<String> {
        let check =
            self.properties("check").into_iter().find(|check| check.attribute("system") == Some(OCIL))?;
        let reference = check.child("check-content-ref")?;
        let ocil = content.resolve(reference, reference.attribute("href")?).ok()?;
        let find =
            |list, id: &str| ocil.child(list)?.children().find(|member| member.attribute("id") == Some(id));
        let questionnaire = find("questionnaires", reference.attribute("name")?)?;
        let action = find("test_actions", questionnaire.child("actions")?.children().next()?.text().trim())?;
        Some(
            find("questions", action.attribute("question_ref")?)?.child("question_text")?.text().into_owned(),
        )
    }
}
