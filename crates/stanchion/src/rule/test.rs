//! `stanchion rule test`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use stanchion_model::{Finding, Verdict};
use stanchion_rules::{Compiled, Exceptions, Manifests, Rule, RuleSet, Value, Values, example_objects};
use stanchion_scanner::{self as scanner, ObjectRules, SystemTarget};
use stanchion_scap::Request;

use crate::terminal::{self, Plain};

const EXAMPLES: &str = "\
Examples:
  stanchion rule test my-rules/
  stanchion rule test custom-rule.yaml --pass good.yaml --fail bad.yaml

Exit status: 0 if every example gave its verdict, 2 if one did not, 1 if a rule is faulty or has no example.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Rule files or folders, or `builtin`. The rules' own examples are run
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Manifests on which each rule should pass; can be repeated
    #[arg(long, value_name = "PATH")]
    pass: Vec<PathBuf>,
    /// Manifests on which each rule should fail; can be repeated
    #[arg(long, value_name = "PATH")]
    fail: Vec<PathBuf>,
    /// Test only this rule; can be repeated
    #[arg(long = "rule", value_name = "ID")]
    rules: Vec<String>,
    /// A variable's value; can be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = crate::scan::variable)]
    values: Vec<(String, String)>,
}

/// What an example is called, the verdict that it should get, and what it got unless it needs root.
type Trial = (String, Verdict, Option<Finding>);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (set, values) = (RuleSet::open(&args.paths)?, args.values.iter().cloned().collect());
    let (mut lines, mut counts) = (Vec::new(), [0; 3]);
    for rule in set.choose(None, &args.rules, &[])? {
        let trials = match rule.node {
            Some(_) => node_trials(rule, &set),
            None => object_trials(rule, &values, &args),
        };
        let trials = trials.with_context(|| format!("the rule {}", rule.id))?;
        ensure!(
            !trials.is_empty(),
            "the rule {} has no examples; add some, or give --pass and --fail",
            rule.id
        );
        for (name, wanted, finding) in trials {
            let outcome = finding.as_ref().map_or(2, |finding| usize::from(finding.result != wanted));
            counts[outcome] += 1;
            if let Some(Finding { result, reason, evidence, objects, .. }) = finding.filter(|_| outcome == 1)
            {
                lines.push(format!("{}, {name}: expected {wanted}, got {result}", rule.id));
                let details =
                    evidence.iter().map(ToString::to_string).chain(objects.iter().map(ToString::to_string));
                lines.extend(reason.into_iter().chain(details).map(|detail| format!("  {detail}")));
            }
        }
    }
    let [right, wrong, left_out] = counts;
    let left_out =
        if left_out > 0 { format!(", {left_out} left out because they need root") } else { String::new() };
    lines.push(format!("Examples: {right} as expected, {wrong} not{left_out}"));
    terminal::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", Plain(line))))?;
    Ok(ExitCode::from(if wrong > 0 { 2 } else { 0 }))
}

fn examples(rule: &Rule) -> impl Iterator<Item = (String, Verdict, &Value)> {
    [(Verdict::Pass, &rule.examples.pass), (Verdict::Fail, &rule.examples.fail)].into_iter().flat_map(
        |(verdict, all)| {
            all.iter()
                .enumerate()
                .map(move |(index, example)| (format!("examples.{verdict}[{index}]"), verdict, example))
        },
    )
}

fn object_trials(rule: &Rule, values: &Values, args: &Args) -> anyhow::Result<Vec<Trial>> {
    Compiled::new(rule, values).map_err(anyhow::Error::msg)?;
    let selected =
        ObjectRules { rules: vec![rule], values, exceptions: &Exceptions::default(), max_listed: 10 };
    let judge = |mut objects: Manifests| {
        scanner::scan_objects(&selected, &mut objects, scanner::manifests_target(&[])).report.findings.pop()
    };
    let mut trials = Vec::new();
    for (name, wanted, example) in examples(rule) {
        let objects = example_objects(rule, example).map_err(|problem| anyhow!("{name}: {problem}"))?;
        trials.push((name, wanted, judge(Manifests::of(objects).into_whole_cluster())));
    }
    for (wanted, paths) in [(Verdict::Pass, &args.pass), (Verdict::Fail, &args.fail)] {
        for path in paths {
            let manifests = Manifests::read(std::slice::from_ref(path));
            ensure!(manifests.broken.is_empty(), manifests.broken.join("\n"));
            trials.push((path.display().to_string(), wanted, judge(manifests.into_whole_cluster())));
        }
    }
    Ok(trials)
}

/// Each failing example is also tried with the rule's fix, which should make it pass.
fn node_trials(rule: &Rule, set: &RuleSet) -> anyhow::Result<Vec<Trial>> {
    let content = scanner::node_content(&rule.id, &[rule], set)?;
    let plan = scanner::plan(&content, Request::default())?;
    let judge = |root: &Path| {
        let scanned = scanner::scan_system(&plan, SystemTarget::local(Some(root))?)?;
        anyhow::Ok(scanned.scan.findings().next().cloned())
    };
    let mut trials = Vec::new();
    for (name, wanted, example) in examples(rule) {
        let root = tempfile::tempdir()?;
        if rule.node.as_ref().is_some_and(|check| check.reads_owners()) && root.path().metadata()?.uid() != 0
        {
            trials.push((name, wanted, None));
            continue;
        }
        for (path, file) in example.entries() {
            let path = path.as_str().unwrap_or_default();
            write(root.path(), path, file).with_context(|| format!("{name}: cannot make {path}"))?;
        }
        trials.push((name.clone(), wanted, judge(root.path())?));
        if let Some(fix) =
            rule.node.iter().flat_map(|check| &check.fix).next().filter(|_| wanted == Verdict::Fail)
        {
            write(root.path(), &fix.path, &fix.contents.as_str().into())?;
            trials.push((format!("{name} with the fix"), Verdict::Pass, judge(root.path())?));
        }
    }
    Ok(trials)
}

/// `file` is its text, or has `text`, `mode` and `owner`. A path that ends in `/` is a folder.
fn write(root: &Path, path: &str, file: &Value) -> anyhow::Result<()> {
    let inside = Path::new(path.trim_start_matches('/'));
    ensure!(inside.components().all(|part| matches!(part, Component::Normal(_))), "it must not have ..");
    let number = |key| match *file.at(&[key]) {
        Value::Null => Ok(None),
        Value::Int(number) => Ok(Some(u32::try_from(number)?)),
        _ => bail!("its {key} must be a number, such as 0644"),
    };
    ensure!(
        matches!(file, Value::Text(_) | Value::Map(_)),
        "give its text in quotes, or its text, mode and owner"
    );
    let (whole, is_folder) = (root.join(inside), path.ends_with('/'));
    for folder in whole.ancestors().skip(usize::from(!is_folder)).take_while(|folder| *folder != root) {
        fs::create_dir_all(folder)
            .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)))?;
    }
    if !is_folder {
        fs::write(&whole, format!("{}\n", file.as_str().unwrap_or(file.text_at(&["text"]))))?;
    }
    chown(&whole, number("owner")?, None)?;
    let usual = if is_folder { 0o755 } else { 0o644 };
    Ok(fs::set_permissions(&whole, Permissions::from_mode(number("mode")?.unwrap_or(usual)))?)
}
