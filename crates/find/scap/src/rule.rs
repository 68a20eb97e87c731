//! Reads a rule's severity, references, fixes and manual instructions.

use stanchion_model::Severity;
use stanchion_xml::Element;

use crate::benchmark::prose;
use crate::{Content, Item};

const OBJECT_FIX_SYSTEMS: [&str; 2] = ["urn:xccdf:fix:script:kubernetes", "urn:xccdf:fix:script:ignition"];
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
    /// The fix's language, such as `urn:xccdf:fix:script:kubernetes`.
    pub system: &'c str,
    /// The element, which has the other attributes and can be passed to [`crate::Plan::text`].
    pub element: Element<'c>,
}

impl<'c> Item<'_, 'c> {
    /// Returns the severity that the benchmark gives the rule. A profile can override it.
    pub fn severity(self) -> Severity {
        self.attribute("severity").and_then(Severity::named).unwrap_or_default()
    }

    pub fn references(self) -> Vec<Reference<'c>> {
        self.read_references("reference", "href")
    }

    /// Returns the rule's identifiers in other lists, such as CCE and CVE numbers.
    pub fn identifiers(self) -> Vec<Reference<'c>> {
        self.read_references("ident", "system")
    }

    /// Reads the properties called `name` as references, whose system is in the attribute `system`.
    fn read_references(self, name: &str, system: &str) -> Vec<Reference<'c>> {
        let reference = |element: Element<'c>| Reference {
            system: element.attribute(system).unwrap_or(""),
            text: prose::line(Some(element)),
        };
        self.properties(name).into_iter().map(reference).collect()
    }

    /// Whether the rule is about the Kubernetes API, and so belongs in a platform scan and not a node scan.
    pub fn reads_the_api(self) -> bool {
        self.marked("ocp-api-endpoint").chain(self.marked("ocp-api-endpoint-kubeletconfig")).next().is_some()
    }

    /// Whether the rule exists only to have a resource fetched, and is not to be reported.
    pub fn is_hidden(self) -> bool {
        self.marked("ocp-hide-rule").next().is_some()
    }

    /// Returns the parts of the rule's warnings that have this class. Content instructs a scanner through them.
    pub fn marked(self, class: &'static str) -> impl Iterator<Item = Element<'c>> + use<'c> {
        let inside = self.properties("warning").into_iter().flat_map(Element::descendants);
        inside.filter(move |element| element.attribute("class") == Some(class))
    }

    pub fn object_fixes(self) -> impl Iterator<Item = Fix<'c>> + use<'c> {
        self.fixes().into_iter().filter(|fix| OBJECT_FIX_SYSTEMS.contains(&fix.system))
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

    /// Returns the OCIL question that tells a person how to check the rule.
    pub fn manual_question(self, content: &'c Content) -> Option<String> {
        let check =
            self.properties("check").into_iter().find(|check| check.attribute("system") == Some(OCIL))?;
        let reference = check.child("check-content-ref")?;
        let ocil = content.resolve(reference, reference.attribute("href")?).ok()?;
        let find =
            |list, id: &str| ocil.child(list)?.children().find(|member| member.attribute("id") == Some(id));
        let questionnaire = find("questionnaires", reference.attribute("name")?)?;
        let action = find("test_actions", questionnaire.child("actions")?.children().next()?.text().trim())?;
        let question = find("questions", action.attribute("question_ref")?)?;
        Some(question.child("question_text")?.text().into_owned())
    }
}
