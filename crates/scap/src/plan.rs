//! A profile worked out against a benchmark.

use std::collections::{BTreeMap, HashSet};

use stanchion_findings::Verdict;
use stanchion_oval::Bindings;
use stanchion_xml::{Element, Error};

use crate::benchmark::expect_xccdf;
use crate::check::{Check, CheckReader};
use crate::library::Library;
use crate::platform::{PlatformReader, Platforms};
use crate::profile::{Role, Settings};
use crate::{Benchmark, Content, Item, ItemKind, Profile, names};

/// What to scan for. Ids may be short.
#[derive(Clone, Default)]
pub struct Request<'c> {
    /// `None` takes the benchmark's own selection, and `(all)` every rule.
    pub profile: Option<String>,
    /// [`crate::Tailoring::element`], or a component of the content.
    pub tailoring: Option<Element<'c>>,
    /// Only these rules, whether or not the profile selects them.
    pub rules: Vec<String>,
    pub skipped: Vec<String>,
    /// Only rules with this reference, written `NAME:ID` with a name that the benchmark gives.
    pub reference: Option<String>,
}

pub struct Plan<'c> {
    pub(crate) content: &'c Content,
    pub(crate) tailoring: Option<Element<'c>>,
    pub(crate) benchmark: Option<Benchmark<'c>>,
    pub(crate) profile: Option<Profile<'c>>,
    /// One for each item of the benchmark.
    pub(crate) settings: Vec<Settings<'c>>,
    pub(crate) steps: Vec<Step<'c>>,
    pub(crate) platforms: Platforms<'c>,
    pub(crate) library: Library<'c>,
    oval: Vec<Element<'c>>,
    warnings: Vec<String>,
}

/// A selected rule or, in a lone OVAL file, a definition.
pub(crate) struct Step<'c> {
    pub id: &'c str,
    /// The rule's index among the benchmark's items.
    pub item: Option<usize>,
    /// The benchmark's, each group's and the rule's own. One of each list must hold.
    pub platforms: Vec<Vec<&'c str>>,
    pub check: Check<'c>,
}

impl<'c> Plan<'c> {
    pub fn new(content: &'c Content, request: &Request<'c>) -> Result<Self, Error> {
        let mut plan = Self {
            content,
            tailoring: request.tailoring,
            benchmark: None,
            profile: None,
            settings: Vec::new(),
            steps: Vec::new(),
            platforms: Platforms::default(),
            library: Library::default(),
            oval: Vec::new(),
            warnings: Vec::new(),
        };
        match content.benchmark()? {
            Some(benchmark) => {
                plan.apply_profile(&benchmark, request)?;
                plan.select(&benchmark, request)?;
                plan.add_rules(&benchmark)?;
                plan.benchmark = Some(benchmark);
            }
            None => plan.add_definitions(request)?,
        }
        let mut questions = plan.platforms.questions();
        plan.steps.iter().for_each(|step| step.check.gather(&mut questions));
        plan.oval = plan.library.needed_by(&questions)?;
        Ok(plan)
    }

    pub fn content(&self) -> &'c Content {
        self.content
    }

    /// `None` for a lone OVAL file.
    pub fn benchmark(&self) -> Option<&Benchmark<'c>> {
        self.benchmark.as_ref()
    }

    pub fn profile(&self) -> Option<Profile<'c>> {
        self.profile
    }

    pub fn tailoring(&self) -> Option<Element<'c>> {
        self.tailoring
    }

    /// Whether there is nothing to check.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The selected rules, in the benchmark's order.
    pub fn rules(&self) -> impl Iterator<Item = Item<'_, 'c>> {
        self.steps.iter().filter_map(|step| self.rule_of(step))
    }

    pub(crate) fn rule_of(&self, step: &Step) -> Option<Item<'_, 'c>> {
        Some(self.benchmark()?.at(step.item?))
    }

    /// What a value comes to under the profile. A complex value has several texts.
    pub fn value(&self, value: Item) -> Vec<String> {
        value_under(&self.settings, value)
    }

    /// Every value in force, by its short id.
    pub fn values(&self) -> BTreeMap<&'c str, String> {
        let values = self.benchmark.iter().flat_map(|benchmark| benchmark.items(ItemKind::Value));
        values.map(|value| (value.short_id(), self.value(value).join(","))).collect()
    }

    /// The text of a fix or description, with the values in force filled in for `<sub>`.
    pub fn text(&self, element: Element) -> String {
        self.benchmark()
            .map(|benchmark| benchmark.substituted(element, &|value| self.value(value)))
            .unwrap_or_default()
    }

    /// The paths, and pieces of paths, that the checks and platforms in use spell out.
    pub fn stated_paths(&self) -> HashSet<String> {
        let elements = self.oval.iter().flat_map(|part| part.descendants());
        let stated =
            elements.filter(|element| matches!(element.name(), "filepath" | "literal_component" | "value"));
        stated.map(Element::text).filter(|text| text.starts_with('/')).map(Into::into).collect()
    }

    /// What was odd in the profile or the content, without being fatal.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn refusal(&self, problem: String) -> Error {
        Error::new(self.content.root().document().name(), problem)
    }

    fn apply_profile(&mut self, benchmark: &Benchmark<'c>, request: &Request<'c>) -> Result<(), Error> {
        request.tailoring.map(|tailoring| expect_xccdf(tailoring, "Tailoring")).transpose()?;
        let tailored: Vec<_> = request.tailoring.into_iter().flat_map(Profile::all_in).collect();
        let all: Vec<_> = tailored.iter().copied().chain(benchmark.profiles()).collect();
        if let Some(typed) = request.profile.as_deref().filter(|typed| *typed != "(all)") {
            let own = tailored.iter().find(|profile| profile.short_id() == typed).copied();
            self.profile =
                Some(own.map_or_else(|| Profile::find(&all, typed), Ok).map_err(|p| self.refusal(p))?);
        }
        if request.tailoring.is_some()
            && !tailored.iter().any(|own| self.profile.is_some_and(|p| p.element == own.element))
        {
            let ids: Vec<_> = tailored.iter().map(|profile| profile.short_id()).collect();
            self.warnings.push(format!(
                "the tailoring has no effect unless its profile is chosen: {}",
                ids.join(", ")
            ));
        }
        let chain = self.profile.map(|profile| profile.chain(benchmark)).transpose()?;
        self.settings = Settings::of(benchmark, &chain.unwrap_or_default(), &mut self.warnings)?;
        Ok(())
    }

    /// Settles which rules are selected, in XCCDF's single pass through the document.
    fn select(&mut self, benchmark: &Benchmark<'c>, request: &Request) -> Result<(), Error> {
        let rules: Vec<_> = benchmark.items(ItemKind::Rule).collect();
        let ids: Vec<_> = rules.iter().map(|rule| rule.id()).collect();
        let (only, skipped) =
            (self.named("rule", &request.rules, &ids)?, self.named("rule", &request.skipped, &ids)?);
        let reference =
            request.reference.as_deref().map(|typed| self.reference(benchmark, typed)).transpose()?;
        for item in benchmark.all() {
            let is_selected =
                |id: &str| benchmark.item(id).is_some_and(|other| self.settings[other.index].selected);
            let related =
                |name| item.properties(name).into_iter().filter_map(|element| element.attribute("idref"));
            self.settings[item.index].selected = request.profile.as_deref() == Some("(all)")
                || (self.settings[item.index].selected
                    && item.group().is_none_or(|group| self.settings[group.index].selected)
                    && related("requires").all(|any| any.split_whitespace().any(is_selected))
                    && !related("conflicts").any(is_selected));
        }
        for rule in rules {
            let has_reference = |(system, id): (&str, &str)| {
                rule.references().iter().any(|r| r.system == system && r.text == id)
            };
            let selected = &mut self.settings[rule.index].selected;
            *selected = if only.is_empty() { *selected } else { only.contains(rule.id()) }
                && !skipped.contains(rule.id())
                && reference.is_none_or(has_reference);
        }
        Ok(())
    }

    fn named(&self, kind: &str, typed: &[String], ids: &[&'c str]) -> Result<HashSet<&'c str>, Error> {
        typed
            .iter()
            .map(|typed| names::find(kind, typed, ids).map(|at| ids[at]).map_err(|p| self.refusal(p)))
            .collect()
    }

    fn reference<'t>(&self, benchmark: &Benchmark<'c>, typed: &'t str) -> Result<(&'c str, &'t str), Error> {
        let known: Vec<_> = benchmark.element().named("reference").collect();
        let texts: Vec<_> = known.iter().map(|reference| reference.text()).collect();
        let (name, id) =
            typed.split_once(':').ok_or_else(|| self.refusal(format!("\"{typed}\" is not NAME:ID")))?;
        let index = names::find("reference", name, &texts.iter().map(|text| text.trim()).collect::<Vec<_>>());
        Ok((known[index.map_err(|problem| self.refusal(problem))?].required("href")?, id))
    }

    fn add_rules(&mut self, benchmark: &Benchmark<'c>) -> Result<(), Error> {
        let (content, settings) = (self.content, &self.settings);
        let sources =
            benchmark.element().named("platform-specification").chain(content.dictionaries()).collect();
        let mut reader = PlatformReader { content, library: &mut self.library, sources };
        let everywhere =
            self.platforms.add(&mut reader, &benchmark.element().named("platform").collect::<Vec<_>>())?;
        let value_of = |id: &str| benchmark.item(id).map(|value| value_under(settings, value));
        for rule in benchmark.items(ItemKind::Rule).filter(|rule| settings[rule.index].selected) {
            let mut platforms = vec![everywhere.clone()];
            for item in std::iter::successors(Some(rule), |item| item.group()) {
                platforms.insert(1, self.platforms.add(&mut reader, &item.properties("platform"))?);
            }
            platforms.retain(|list| !list.is_empty());
            let check = match &settings[rule.index] {
                Settings { role: Role::Unchecked, .. } => {
                    Check::Settled(Verdict::NotChecked, "the rule's role is \"unchecked\"".into())
                }
                Settings { selector, .. } => {
                    CheckReader { content, library: reader.library, value_of: &value_of }
                        .of_rule(rule, selector)?
                }
            };
            self.steps.push(Step { id: rule.id(), item: Some(rule.index), platforms, check });
        }
        Ok(())
    }

    fn add_definitions(&mut self, request: &Request) -> Result<(), Error> {
        if request.profile.is_some() || request.tailoring.is_some() {
            return Err(
                self.refusal("an OVAL file has no profiles; leave out the profile and tailoring".into())
            );
        }
        let questions = self.library.questions(self.content.root(), None, &Bindings::new())?;
        let ids: Vec<_> = questions.iter().map(|question| question.definition.id).collect();
        let (only, skipped) = (
            self.named("definition", &request.rules, &ids)?,
            self.named("definition", &request.skipped, &ids)?,
        );
        for question in questions {
            let id = question.definition.id;
            if (only.is_empty() || only.contains(id)) && !skipped.contains(id) {
                let check = Check::Oval { element: None, href: "", question, negate: false };
                self.steps.push(Step { id, item: None, platforms: Vec::new(), check });
            }
        }
        Ok(())
    }
}

fn value_under(settings: &[Settings], value: Item) -> Vec<String> {
    let settings = &settings[value.index];
    settings.set_value.clone().unwrap_or_else(|| value.choice(settings.selector))
}
