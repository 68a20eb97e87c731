//! Scans with rule files, or with the built-in benchmark.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use jiff::Timestamp;
use stanchion_model::{ContentSource, Finding, Report, RuleInfo, Target, TargetKind, Verdict};
use stanchion_rules::{Compiled, Exceptions, Manifests, Rule, RuleSet, Source, Values, builtin};
use stanchion_scap::{Content, ItemKind, Plan, short_id};

use super::{Args, Spinner, why_nothing_applies};
use crate::terminal;

/// Whether `--content` names rule files rather than SCAP.
pub fn are_rules(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    path.as_os_str() == builtin::NAME
        || path.is_dir()
        || ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

pub struct Rules<'a> {
    args: &'a Args,
    set: RuleSet,
}

impl<'a> Rules<'a> {
    pub fn open(args: &'a Args) -> anyhow::Result<Self> {
        Ok(Self { args, set: RuleSet::open(&args.content)? })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.set.files.iter().map(PathBuf::as_path)
    }

    /// Of every rule, chosen or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.set.names()
    }

    /// The chosen node rules. A tailoring chooses for itself, among them all.
    pub fn node_content(&self) -> anyhow::Result<Content> {
        let (set, job) = (&self.set, &self.args.job);
        let rules = match job.tailoring_file {
            Some(_) => set.select(true, None, &[], &[])?,
            None => job.select(set, true)?,
        };
        let xml = stanchion_rules::data_stream(&rules, &set.rules, &set.profiles, &set.version)?;
        Ok(Content::from_bytes(&listed(&self.args.content), xml.into())?)
    }

    /// Says in a report where its rules came from, and what they are about.
    pub fn describe(&self, report: &mut Report) {
        let content = &mut report.content;
        content.file = listed(&self.args.content);
        content.version = Some(self.set.version.clone()).filter(|version| !version.is_empty());
        content.profile = content.profile.take().or_else(|| self.args.job.profile.clone());
        content.title = self.set.files.is_empty().then(|| builtin::TITLE.to_owned());
        content.digest = Some(self.set.digest.clone());
        let by_id: HashMap<_, _> = self.set.rules.iter().map(|rule| (rule.id.as_str(), rule)).collect();
        for finding in &report.findings {
            let Some(rule) = by_id.get(finding.id.as_str()).or(by_id.get(short_id(&finding.id))) else {
                continue;
            };
            let known = report.rules.entry(finding.id.clone()).or_default();
            *known = RuleInfo {
                description: rule.description.clone(),
                rationale: rule.rationale.clone(),
                remedy: rule.remedy.clone(),
                instructions: rule.instructions.clone(),
                warnings: Vec::from_iter(Some(rule.warning.clone()).filter(|warning| !warning.is_empty())),
                controls: rule.controls.clone(),
                ..std::mem::take(known)
            };
        }
    }

    /// Also says whether every manifest could be read.
    pub fn scan_objects(&self, exceptions: &Exceptions) -> anyhow::Result<(Report, bool)> {
        let (args, started) = (self.args, Timestamp::now());
        args.job.refuse_scap_flags()?;
        let (rules, values) = (args.job.select(&self.set, false)?, args.values.iter().cloned().collect());
        check_all(&rules, &values)?;
        let scan = |source: &mut dyn Source| -> Vec<Finding> {
            let checked = stanchion_rules::scan(&rules, &values, source, exceptions, usize::MAX);
            checked.into_iter().map(|checked| checked.finding).collect()
        };
        let (target, findings, mut warnings, is_whole) = if args.cluster {
            let _spinner = Spinner::start();
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let (cluster, client) = runtime.block_on(super::connect(args))?;
            let _inside = runtime.enter();
            let findings = scan(&mut stanchion_sources::Objects::new(client));
            (cluster, findings, Vec::new(), true)
        } else {
            let mut manifests = read_manifests(args)?;
            let findings = scan(&mut manifests);
            let skipped = format!("files that hold no Kubernetes object were skipped: {}", manifests.skipped);
            let unread = manifests.broken.iter().map(|broken| format!("not checked: {broken}"));
            let warnings = unread.chain((manifests.skipped > 0).then_some(skipped)).collect();
            let target = manifests_target(&args.manifests, started);
            (target, findings, warnings, manifests.broken.is_empty())
        };
        warnings.extend(why_nothing_applies(&findings));
        warnings.extend(exceptions.for_unknown_rules(self.names()));
        let count =
            |counts: fn(Verdict) -> bool| findings.iter().filter(|it| counts(it.result)).count() as f64;
        let (passed, problems) = (count(|verdict| verdict == Verdict::Pass), count(Verdict::is_problem));
        let mut report = Report {
            schema_version: Report::SCHEMA_VERSION,
            scanner_version: env!("CARGO_PKG_VERSION").to_owned(),
            target: args.job.named(target),
            content: ContentSource::default(),
            started,
            finished: Timestamp::now(),
            score: (passed + problems > 0.0).then(|| 100.0 * passed / (passed + problems)),
            summary: Report::summarize(&findings),
            warnings,
            findings,
            rules: Default::default(),
        };
        self.describe(&mut report);
        Ok((report, is_whole))
    }
}

/// Files are known by where they are. Nothing says whose standard input it was, so each run's is its own.
fn manifests_target(paths: &[PathBuf], started: Timestamp) -> Target {
    let place = |path: &PathBuf| match path.canonicalize() {
        Ok(real) if path.as_os_str() != "-" => real.display().to_string(),
        _ => started.to_string(),
    };
    let digest = stanchion_crds::names::sha256(paths.iter().map(place).collect::<String>().as_bytes());
    Target::new(TargetKind::Manifests, listed(paths), Some(format!("files:{}", &digest[..32])))
}

/// Warns of the exceptions for rules that a SCAP scan's content does not have. `rules` are those that the
/// content was made from, if it was.
pub fn unknown_exceptions(
    exceptions: &Exceptions,
    plan: &Plan,
    rules: Option<&Rules>,
    report: &Report,
) -> Vec<String> {
    let mut known: Vec<&str> = report.findings.iter().map(|finding| finding.id.as_str()).collect();
    for rule in plan.benchmark().into_iter().flat_map(|benchmark| benchmark.items(ItemKind::Rule)) {
        known.push(rule.id());
    }
    known.extend(rules.into_iter().flat_map(|rules| rules.names()));
    exceptions.for_unknown_rules(known)
}

fn listed(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

/// A mistake in a rule is its author's to mend, so it stops the command before anything is read.
fn check_all(rules: &[&Rule], values: &Values) -> anyhow::Result<()> {
    for rule in rules {
        if let Some(unset) = rule.variable_names().iter().find(|name| !values.contains_key(*name)) {
            bail!("the rule {} needs a value; give it as --set {unset}=VALUE", rule.id);
        }
        Compiled::new(rule, values).map_err(|problem| anyhow::anyhow!("the rule {}: {problem}", rule.id))?;
    }
    Ok(())
}

/// No objects at all is more likely a failed `helm template` than a clean chart.
fn read_manifests(args: &Args) -> anyhow::Result<Manifests> {
    let manifests = Manifests::read(&args.manifests);
    args.keep_safe(manifests.files.iter().map(PathBuf::as_path))?;
    if manifests.count() == 0 {
        manifests.broken.iter().for_each(terminal::complain);
    }
    ensure!(manifests.count() > 0, "there is no Kubernetes object to check in {}", listed(&args.manifests));
    Ok(manifests)
}
