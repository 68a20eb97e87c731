//! Rules and profiles from files, and the choice among them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use stanchion_model::Severity;

use crate::exception::matches_id;
use crate::yaml::Located;
use crate::{Profile, Rule, builtin, files};

#[derive(Default)]
pub struct RuleSet {
    pub version: String,
    /// The SHA-256 of the files' texts, one after another.
    pub digest: String,
    pub rules: Vec<Rule>,
    pub profiles: Vec<Profile>,
    pub files: Vec<PathBuf>,
}

/// Ids are compared in any letter case, with `-` for `_`, and without XCCDF's prefix.
pub(crate) fn relaxed(id: &str) -> String {
    let short =
        id.strip_prefix("xccdf_").and_then(|id| id.split_once("_rule_").or(id.split_once("_profile_")));
    short.map_or(id, |(_, short)| short).trim().to_lowercase().replace('_', "-")
}

pub fn same_id(a: &str, b: &str) -> bool {
    relaxed(a) == relaxed(b)
}

/// The id that is most like `typed`, however far away it is.
pub(crate) fn nearest_id<'i>(typed: &str, ids: impl IntoIterator<Item = &'i str>) -> Option<&'i str> {
    let typed = relaxed(typed);
    ids.into_iter().max_by_key(|id| (strsim::jaro_winkler(&typed, &relaxed(id)) * 1e6) as u32)
}

impl RuleSet {
    /// Each rule's id and name, by either of which an exception can refer to it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().flat_map(|rule| [rule.id.as_str(), rule.name.as_str()])
    }

    /// From files and folders, among which [`builtin::NAME`] may stand.
    pub fn open(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (built_in, own): (Vec<_>, _) =
            paths.iter().cloned().partition(|it| it.as_os_str() == builtin::NAME);
        let (embedded, files) =
            (if built_in.is_empty() { &[] } else { builtin::FILES }, files::read_all(&own)?);
        let texts = files.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let set = Self::from_texts(embedded.iter().copied().chain(texts))?;
        let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        ensure!(!set.rules.is_empty(), "there is no rule in {}", names.join(", "));
        Ok(Self { files: files.into_iter().map(|(name, _)| name.into()).collect(), ..set })
    }

    /// From files' names and texts.
    pub fn from_texts<'a>(texts: impl IntoIterator<Item = (&'a str, &'a str)>) -> anyhow::Result<Self> {
        let (mut set, mut digest) = (Self::default(), ring::digest::Context::new(&ring::digest::SHA256));
        for (name, text) in texts {
            digest.update(text.as_bytes());
            files::documents(name, text)?.iter().try_for_each(|document| set.add(name, document))?;
        }
        set.digest = hex::encode(digest.finish());
        let mut ids = BTreeSet::new();
        for rule in &set.rules {
            ensure!(ids.insert(relaxed(&rule.id)), "there are two rules with the id {}", rule.id);
        }
        for Profile { name, rules, .. } in &set.profiles {
            let is_known = |listed: &&String| set.rules.iter().any(|rule| matches_id(listed, &rule.name));
            if let Some(unknown) = rules.iter().find(|listed| !is_known(listed)) {
                bail!("the profile {name} lists {unknown}, which is no rule's name");
            }
        }
        Ok(set)
    }

    /// A document is a rule, a Rule or CustomRule resource, or holds `rules` and `profiles`.
    fn add(&mut self, file: &str, document: &Located) -> anyhow::Result<()> {
        let at = |part: &Located| format!("{file}:{}", part.place.line);
        let value = &document.value;
        let (kind, name) = (value.text_at(&["kind"]).to_lowercase(), value.text_at(&["metadata", "name"]));
        let lists = ["rules", "profiles"].map(|key| document.get(key));
        let rules = match kind.as_str() {
            "customrule" => vec![document.get("spec").unwrap_or_else(|| document.clone())],
            "rule" => vec![document.clone()],
            "" if lists.iter().all(Option::is_none) => vec![document.clone()],
            "" => {
                let mut keys = value.entries().iter().filter_map(|(key, _)| key.as_str());
                if let Some(key) = keys.find(|key| !["version", "rules", "profiles"].contains(key)) {
                    bail!(
                        "{}: unknown field `{key}`, expected `version`, `rules` or `profiles`",
                        at(document)
                    );
                }
                self.version.extend(value.at(&["version"]).as_str().filter(|_| self.version.is_empty()));
                for profile in lists[1].iter().cloned().flat_map(files::unlisted) {
                    let mut read: Profile = profile.read().with_context(|| at(&profile))?;
                    name_and_id(&mut read.name, &mut read.id, "").with_context(|| at(&profile))?;
                    self.profiles.push(read);
                }
                lists[0].iter().cloned().flat_map(files::unlisted).collect()
            }
            // Rules are often kept together with the TailoredProfile and binding that use them.
            _ => Vec::new(),
        };
        for written in rules {
            self.rules.push(rule(&written, name).with_context(|| at(&written))?);
        }
        Ok(())
    }

    /// The rules that are named in `only`, or else those of the profile, or else all.
    pub fn choose(
        &self,
        profile: Option<&str>,
        only: &[String],
        skipped: &[String],
    ) -> anyhow::Result<Vec<&Rule>> {
        let profile = profile.map(|typed| self.profile(typed)).transpose()?;
        let means =
            |typed: &String, rule: &Rule| matches_id(typed, &rule.id) || matches_id(typed, &rule.name);
        if let Some(typed) =
            only.iter().chain(skipped).find(|it| !self.rules.iter().any(|rule| means(it, rule)))
        {
            let nearest = nearest_id(typed, self.rules.iter().map(|rule| rule.id.as_str())).unwrap_or("none");
            bail!("there is no rule \"{typed}\"; the nearest is {nearest}");
        }
        let is_chosen = |rule: &&Rule| match only {
            [] => profile.is_none_or(|profile| profile.has(rule)),
            _ => only.iter().any(|typed| means(typed, rule)),
        };
        let mut chosen: Vec<_> = self.rules.iter().filter(is_chosen).collect();
        chosen.retain(|rule| !skipped.iter().any(|typed| means(typed, rule)));
        ensure!(!chosen.is_empty(), "every rule is skipped, so there is nothing to check");
        Ok(chosen)
    }

    /// As [`Self::choose`], keeping the rules for nodes or those for objects.
    pub fn select(
        &self,
        for_nodes: bool,
        profile: Option<&str>,
        only: &[String],
        skipped: &[String],
    ) -> anyhow::Result<Vec<&Rule>> {
        let mut chosen = self.choose(profile, only, skipped)?;
        chosen.retain(|rule| rule.node.is_some() == for_nodes);
        match (chosen.is_empty(), for_nodes) {
            (true, true) => bail!("these rules are about Kubernetes objects; add --cluster or --manifests"),
            (true, false) => bail!("these rules are about nodes; scan a host or a --root with them"),
            _ => Ok(chosen),
        }
    }

    fn profile(&self, typed: &str) -> anyhow::Result<&Profile> {
        self.profiles.iter().find(|it| same_id(&it.name, typed) || same_id(&it.id, typed)).with_context(
            || {
                let names: Vec<_> = self.profiles.iter().map(|profile| profile.name.as_str()).collect();
                let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                format!("there is no profile \"{typed}\"; these rules have: {names}")
            },
        )
    }
}

fn rule(written: &Located, resource_name: &str) -> anyhow::Result<Rule> {
    let mut fields: serde_json::Map<_, _> = written.read().context("this is not a rule")?;
    fields.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    let mut rule: Rule = serde_json::from_value(fields.into())?;
    name_and_id(&mut rule.name, &mut rule.id, resource_name)?;
    ensure!(
        rule.severity() != Severity::Unknown || ["", "unknown"].contains(&&*rule.severity.to_lowercase()),
        "the severity of {} must be info, low, medium or high",
        rule.id
    );
    let forms = [!rule.expression.is_empty(), rule.for_each.is_some(), rule.node.is_some()];
    ensure!(
        forms.iter().filter(|it| **it).count() <= 1,
        "{} may have only one of expression, forEach and node",
        rule.id
    );
    Ok(rule)
}

fn name_and_id(name: &mut String, id: &mut String, fallback: &str) -> anyhow::Result<()> {
    if name.is_empty() {
        *name = if fallback.is_empty() { id.clone() } else { fallback.to_owned() };
    }
    ensure!(!name.is_empty(), "it has no id");
    if id.is_empty() {
        id.clone_from(name);
    }
    Ok(())
}
