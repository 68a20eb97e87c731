//! Profiles and tailoring: from a chain of profiles to the settings of each item.

use std::collections::HashMap;
use std::path::Path;

use stanchion_findings::Severity;
use stanchion_xml::{Document, Element, Error};

use crate::benchmark::{MAX_EXTENDS, expect_xccdf, texts};
use crate::{Benchmark, Item, ItemKind, names, prose, source};

#[derive(Clone, Copy)]
pub struct Profile<'c> {
    pub id: &'c str,
    pub element: Element<'c>,
}

impl<'c> Profile<'c> {
    /// The profiles of a benchmark or tailoring that can be selected.
    pub fn all_in(owner: Element<'c>) -> impl Iterator<Item = Self> {
        Self::declared_in(owner).filter(|profile| profile.element.flag("abstract") != Ok(Some(true)))
    }

    fn declared_in(owner: Element<'c>) -> impl Iterator<Item = Self> {
        owner.named("Profile").filter_map(|element| Some(Self { id: element.attribute("id")?, element }))
    }

    /// The profile that a person means by `typed`. The error lists the nearest ids.
    pub fn find(candidates: &[Self], typed: &str) -> Result<Self, String> {
        let ids: Vec<_> = candidates.iter().map(|profile| profile.id).collect();
        names::find("profile", typed, &ids).map(|index| candidates[index])
    }

    pub fn short_id(self) -> &'c str {
        crate::short_id(self.id)
    }

    pub fn title(self) -> String {
        prose::line(self.element.child("title"))
    }

    /// The profiles that it extends, the most basic first, and then itself.
    pub(crate) fn chain(self, benchmark: &Benchmark<'c>) -> Result<Vec<Self>, Error> {
        let (mut chain, mut last) = (vec![self], self);
        while let Some(id) = last.element.attribute("extends") {
            // A tailoring may give its profile the id of the one that it extends.
            let siblings =
                last.element.parent().into_iter().flat_map(Self::declared_in).filter(|p| p.id != last.id);
            let base =
                siblings.chain(Self::declared_in(benchmark.element())).find(|profile| profile.id == id);
            let missing =
                || last.element.error(format!("{} extends {id}, which the content does not have", last.id));
            last = base.ok_or_else(missing)?;
            chain.insert(0, last);
            if chain.len() > MAX_EXTENDS {
                return Err(last.element.error(format!("cyclic reference: {} extends itself", last.id)));
            }
        }
        Ok(chain)
    }
}

/// A tailoring file, or a data stream that holds one.
pub struct Tailoring(Document);

impl Tailoring {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(source::read_document(path)?)
    }

    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::new(source::document(name, bytes)?)
    }

    fn new(document: Document) -> Result<Self, Error> {
        let tailoring = Self(document);
        expect_xccdf(tailoring.element(), "Tailoring")?;
        Ok(tailoring)
    }

    pub fn element(&self) -> Element<'_> {
        let root = self.0.root();
        root.children().find_map(|component| component.child("Tailoring")).unwrap_or(root)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Full,
    Unscored,
    Unchecked,
}

impl Role {
    pub const WORDS: [(&str, Self); 3] =
        [("full", Self::Full), ("unscored", Self::Unscored), ("unchecked", Self::Unchecked)];
}

/// What the benchmark and the profile together say about one item.
pub(crate) struct Settings<'c> {
    pub selected: bool,
    pub severity: Severity,
    pub role: Role,
    pub weight: f64,
    /// Picks one of a rule's checks, or of a value's choices.
    pub selector: &'c str,
    /// Holds over any selector, whichever profile in the chain set it, as in OpenSCAP.
    pub set_value: Option<Vec<String>>,
}

impl<'c> Settings<'c> {
    /// One for each item of the benchmark.
    pub fn of(
        benchmark: &Benchmark<'c>,
        chain: &[Profile<'c>],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Self>, Error> {
        let mut all = benchmark.all().map(Self::stated).collect::<Result<Vec<_>, _>>()?;
        let mut clusters: HashMap<&str, Vec<Item>> = HashMap::new();
        for item in benchmark.all() {
            item.element()
                .attribute("cluster-id")
                .into_iter()
                .for_each(|id| clusters.entry(id).or_default().push(item));
        }
        for setting in chain.iter().flat_map(|profile| profile.element.children()) {
            let kinds: &[ItemKind] = match setting.name() {
                "select" | "refine-rule" => &[ItemKind::Rule, ItemKind::Group],
                "set-value" | "set-complex-value" | "refine-value" => &[ItemKind::Value],
                "status" | "dc-status" | "version" | "title" | "description" | "reference" | "platform"
                | "metadata" | "signature" => continue,
                other => return Err(setting.error(format!("<{other}> does not belong in a profile"))),
            };
            let id = setting.required("idref")?.trim();
            let named = benchmark.item(id).into_iter().chain(clusters.get(id).into_iter().flatten().copied());
            let items: Vec<_> = named.filter(|item| kinds.contains(&item.kind())).collect();
            if items.is_empty() {
                warnings.push(
                    setting
                        .error(format!("<{}> is ignored: the content has no {id}", setting.name()))
                        .to_string(),
                );
            }
            for item in items {
                all[item.index].apply(setting)?;
                let offered = |wanted| item.choices().iter().any(|(selector, _)| *selector == wanted);
                if let Some(wanted) =
                    setting.attribute("selector").filter(|s| item.kind() == ItemKind::Value && !offered(*s))
                {
                    warnings.push(
                        setting
                            .error(format!("{id} has no choice \"{wanted}\"; its default is used"))
                            .to_string(),
                    );
                }
            }
        }
        Ok(all)
    }

    fn stated(item: Item) -> Result<Self, Error> {
        Ok(Self {
            selected: item.holder_of("selected").flag("selected")?.unwrap_or(true),
            severity: item.severity(),
            role: item.holder_of("role").choice("role", &Role::WORDS)?.unwrap_or(Role::Full),
            weight: weight(item.holder_of("weight"))?.unwrap_or(1.0),
            selector: "",
            set_value: None,
        })
    }

    fn apply(&mut self, setting: Element<'c>) -> Result<(), Error> {
        match setting.name() {
            "select" => {
                self.selected = setting
                    .flag("selected")?
                    .ok_or_else(|| setting.error("<select> has no selected attribute"))?
            }
            "set-value" | "set-complex-value" => self.set_value = Some(texts(setting)),
            _ => {
                let severities = Severity::ALL.map(|severity| (severity.as_str(), severity));
                self.selector = setting.attribute("selector").unwrap_or(self.selector);
                self.severity = setting.choice("severity", &severities)?.unwrap_or(self.severity);
                self.role = setting.choice("role", &Role::WORDS)?.unwrap_or(self.role);
                self.weight = weight(setting)?.unwrap_or(self.weight);
            }
        }
        Ok(())
    }
}

fn weight(element: Element) -> Result<Option<f64>, Error> {
    let parse =
        |text: &str| text.trim().parse().ok().filter(|weight: &f64| weight.is_finite() && *weight >= 0.0);
    let invalid = |text| element.error(format!("weight=\"{text}\" is not a number of zero or more"));
    element.attribute("weight").map(|text| parse(text).ok_or_else(|| invalid(text))).transpose()
}
