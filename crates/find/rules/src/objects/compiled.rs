//! A rule made ready to run. Whatever is wrong with how it is written shows here.

use std::collections::BTreeMap;

use stanchion_cel::{Program, Value};

use super::Resource;
use super::control_plane::COMPONENTS;
use super::field::Field;
use super::inputs::Usage;
use crate::Rule;
use crate::rule::{Check, ForEach};

/// Variables' values, by the names that expressions use.
pub type Values = BTreeMap<String, String>;

/// What the expressions of a `forEach` see before the inputs. `when` sees the first two.
pub(super) const SEEN: [&str; 6] = ["object", "pod", "container", "item", "key", "value"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subjects {
    Workloads,
    Kubelets,
    Component(&'static str),
    All(Resource),
}

impl Subjects {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if let Some(component) = COMPONENTS.into_iter().find(|known| *known == text) {
            return Ok(Self::Component(component));
        }
        match text.split('/').collect::<Vec<_>>()[..] {
            ["workloads"] => Ok(Self::Workloads),
            ["kubelets"] => Ok(Self::Kubelets),
            [version @ "v1", plural] => Resource::all("", version, plural).checked().map(Self::All),
            [group, version, plural] => Resource::all(group, version, plural).checked().map(Self::All),
            _ => Err(format!(
                "the resource {text:?} must be like v1/services or apps/v1/deployments, or one of workloads, kubelets, {}",
                COMPONENTS.join(", ")
            )),
        }
    }

    /// The one list that they come from.
    pub fn list(&self) -> Option<Resource> {
        match self {
            Self::Component(_) => Some(Resource::all("", "v1", "pods")),
            Self::All(resource) => Some(resource.clone()),
            Self::Workloads | Self::Kubelets => None,
        }
    }
}

pub struct Compiled {
    pub(super) inputs: Vec<Resource>,
    /// These follow the inputs.
    pub(super) variables: Vec<Value>,
    pub(super) form: Form,
}

pub(super) enum Form {
    Manual,
    Whole(Program),
    Each(Box<Each>),
}

pub(super) struct Each {
    pub subjects: Vec<Subjects>,
    pub when: Option<Program>,
    pub manual_when: Option<Program>,
    pub checks: Vec<FieldCheck>,
}

pub(super) struct FieldCheck {
    pub field: Field,
    pub holds: Program,
    pub message: String,
    pub message_expression: Option<Program>,
}

impl Rule {
    /// The variables that it lists, and those that its expressions name by their usual `var_`.
    pub fn variable_names(&self) -> Vec<String> {
        let each = self.for_each.iter();
        let checks =
            each.clone().flat_map(|it| &it.checks).flat_map(|it| [&it.expression, &it.message_expression]);
        let sources = each.flat_map(|it| [&it.when, &it.manual_when]).chain(checks).chain([&self.expression]);
        let outside_quotes = sources.flat_map(|source| source.split(['"', '\'']).step_by(2));
        let words =
            outside_quotes.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.'));
        let named = words.filter(|it| it.starts_with("var_")).filter_map(|it| it.split('.').next());
        let listed = self.variables.iter().map(|it| it.find("var-").map_or(&**it, |at| &it[at..]));
        let mut names: Vec<_> = listed.chain(named).map(|name| name.replace('-', "_")).collect();
        names.sort();
        names.dedup();
        names
    }
}

impl Compiled {
    pub fn new(rule: &Rule, values: &Values) -> Result<Self, String> {
        let mut names = if rule.for_each.is_some() { SEEN.to_vec() } else { Vec::new() };
        for input in &rule.inputs {
            if names.contains(&input.name.as_str()) {
                return Err(format!("the name of the input {:?} is taken", input.name));
            }
            names.push(&input.name);
        }
        let used = rule.variable_names();
        let variables: Vec<_> = used.iter().filter_map(|name| values.get_key_value(name)).collect();
        names.extend(variables.iter().map(|(name, _)| name.as_str()));
        let form = match (&rule.for_each, condition("expression", &rule.expression, &names)?) {
            (Some(_), Some(_)) => return Err("it may have an expression or forEach, but not both".to_owned()),
            (Some(each), None) => Form::Each(Box::new(Each::new(each, rule, &names)?)),
            (None, Some(program)) => Form::Whole(program),
            (None, None) => Form::Manual,
        };
        let inputs =
            rule.inputs.iter().map(|it| it.kubernetes_input_spec.checked()).collect::<Result<_, _>>()?;
        Ok(Self {
            inputs,
            variables: variables.iter().map(|(_, value)| value.as_str().into()).collect(),
            form,
        })
    }
}

impl Form {
    /// What its expressions can read of the input at this index.
    pub fn usage(&self, input: usize) -> Usage {
        let Self::Each(each) = self else { return Usage::of([Vec::new()]) };
        let of_checks =
            each.checks.iter().flat_map(|check| check.message_expression.iter().chain([&check.holds]));
        let programs = each.when.iter().chain(&each.manual_when).chain(of_checks);
        Usage::of(programs.flat_map(|program| program.selections(SEEN.len() + input)))
    }
}

fn condition(what: &str, source: &str, names: &[&str]) -> Result<Option<Program>, String> {
    let compiled = (!source.trim().is_empty()).then(|| Program::condition(source, names));
    compiled.transpose().map_err(|problem| format!("{what}: {problem}"))
}

impl Each {
    fn new(written: &ForEach, rule: &Rule, names: &[&str]) -> Result<Self, String> {
        let mut subjects =
            written.resources.iter().map(|it| Subjects::parse(it)).collect::<Result<Vec<_>, _>>()?;
        subjects.sort();
        subjects.dedup();
        if subjects.is_empty() || written.checks.is_empty() {
            return Err("forEach needs resources and checks".to_owned());
        }
        let lists = subjects.iter().filter_map(Subjects::list);
        let mut read = lists.chain(rule.inputs.iter().map(|input| input.kubernetes_input_spec.clone()));
        if read.any(|list| list.resource.to_lowercase().starts_with("secret") && list.group.is_empty())
            && written.checks.iter().any(|check| !check.message_expression.is_empty())
        {
            return Err("a rule that reads Secrets cannot have a messageExpression; use message".to_owned());
        }
        let check = |(index, check): (usize, &Check)| {
            let at = |part: &str| format!("forEach.checks[{index}].{part}");
            let holds = condition(&at("expression"), &check.expression, names)?;
            let source = Some(&check.message_expression).filter(|source| !source.is_empty());
            let worded = source.map(|source| Program::compile(source, names)).transpose();
            let messages = [&check.message, &rule.failure_reason, &rule.title];
            Ok(FieldCheck {
                field: Field::parse(&check.field)?,
                holds: holds.ok_or_else(|| format!("{} is missing", at("expression")))?,
                message: messages
                    .into_iter()
                    .find(|it| !it.is_empty())
                    .map_or("it fails", |it| it.trim())
                    .into(),
                message_expression: worded
                    .map_err(|problem| format!("{}: {problem}", at("messageExpression")))?,
            })
        };
        // With no name, what only a check can see cannot be named.
        let mut outer = names.to_vec();
        outer[2..SEEN.len()].fill("");
        Ok(Self {
            subjects,
            when: condition("forEach.when", &written.when, &outer)?,
            manual_when: condition("forEach.manualWhen", &written.manual_when, &outer)?,
            checks: written.checks.iter().enumerate().map(check).collect::<Result<_, String>>()?,
        })
    }
}
