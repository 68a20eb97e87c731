//! Compiles a rule, and reports any mistake in how it is written.

use std::collections::BTreeMap;

use itertools::Itertools;
use stanchion_cel::{Program, Value};

use super::control_plane::COMPONENTS;
use super::field::Field;
use super::inputs::Usage;
use crate::rule::{Check, ForEach, Rule};
use crate::{Resource, ResourceError};

/// Variables' values, by the names that expressions use.
pub type Values = BTreeMap<String, String>;

/// The variables of a `forEach`, which come before the inputs. `when` has only the first two.
pub(super) const BUILT_IN_VARIABLES: [&str; 6] = ["object", "pod", "container", "item", "key", "value"];

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("the resource {:?} must be like v1/services or apps/v1/deployments, or one of workloads, kubelets, {}", .0, COMPONENTS.join(", "))]
    UnknownSubjects(String),
    #[error(transparent)]
    Resource(#[from] ResourceError),
    #[error("the name of the input {0:?} is taken")]
    InputNameTaken(String),
    #[error("it may have an expression or forEach, but not both")]
    BothForms,
    #[error("forEach needs resources and checks")]
    EmptyForEach,
    #[error("a rule that reads Secrets cannot have a messageExpression; use message")]
    MessageCouldLeak,
    #[error("the field {0:?} must be made of .name, [\"any key\"] and [*]")]
    Field(String),
    #[error("{0} is missing")]
    MissingExpression(String),
    #[error("{0}: {1}")]
    Expression(String, stanchion_cel::CompileError),
}

/// The objects that a `forEach` checks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subjects {
    Workloads,
    Kubelets,
    Component(&'static str),
    All(Resource),
}

impl Subjects {
    fn parse(text: &str) -> Result<Self, CompileError> {
        let text = text.trim().to_lowercase();
        if let Some(component) = COMPONENTS.into_iter().find(|known| *known == text) {
            return Ok(Self::Component(component));
        }
        match text.split('/').collect::<Vec<_>>()[..] {
            ["workloads"] => Ok(Self::Workloads),
            ["kubelets"] => Ok(Self::Kubelets),
            [version @ "v1", plural] => Ok(Self::All(Resource::all("", version, plural).validated()?)),
            [group, version, plural] => Ok(Self::All(Resource::all(group, version, plural).validated()?)),
            _ => Err(CompileError::UnknownSubjects(text)),
        }
    }

    /// Returns the list that these objects come from, if there is a single one.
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
    /// The values of the rule's variables, which expressions take after the inputs.
    pub(super) variables: Vec<Value>,
    pub(super) form: Form,
}

pub(super) enum Form {
    /// The rule has no expression, so a person must check it.
    Manual,
    /// One expression over all the inputs.
    Whole(Program),
    /// Checks of each object.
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

impl Compiled {
    pub fn new(rule: &Rule, values: &Values) -> Result<Self, CompileError> {
        let mut names = if rule.for_each.is_some() { BUILT_IN_VARIABLES.to_vec() } else { Vec::new() };
        for input in &rule.inputs {
            if names.contains(&input.name.as_str()) {
                return Err(CompileError::InputNameTaken(input.name.clone()));
            }
            names.push(&input.name);
        }
        let used = rule.variable_names();
        let variables: Vec<_> = used.iter().filter_map(|name| values.get_key_value(name)).collect();
        names.extend(variables.iter().map(|(name, _)| name.as_str()));
        let form = match (&rule.for_each, compile_condition("expression", &rule.expression, &names)?) {
            (Some(_), Some(_)) => return Err(CompileError::BothForms),
            (Some(each), None) => Form::Each(Box::new(Each::new(each, rule, &names)?)),
            (None, Some(program)) => Form::Whole(program),
            (None, None) => Form::Manual,
        };
        let inputs = rule.inputs.iter().map(|input| input.kubernetes_input_spec.validated()).try_collect()?;
        let variables = variables.iter().map(|(_, value)| value.as_str().into()).collect();
        Ok(Self { inputs, variables, form })
    }
}

impl Form {
    /// Returns the parts of the input at this index that the expressions can read.
    pub fn usage(&self, input: usize) -> Usage {
        let Self::Each(each) = self else { return Usage::of([Vec::new()]) };
        let of_checks =
            each.checks.iter().flat_map(|check| check.message_expression.iter().chain([&check.holds]));
        let programs = each.when.iter().chain(&each.manual_when).chain(of_checks);
        Usage::of(programs.flat_map(|program| program.selections(BUILT_IN_VARIABLES.len() + input)))
    }
}

/// Compiles an expression that must give a boolean, unless it is blank. `what` names it in an error.
fn compile_condition(what: &str, source: &str, names: &[&str]) -> Result<Option<Program>, CompileError> {
    let compiled = (!source.trim().is_empty()).then(|| Program::condition(source, names));
    compiled.transpose().map_err(|error| CompileError::Expression(what.to_owned(), error))
}

impl Each {
    /// Compiles a `forEach`, whose expressions may use the variables in `names`.
    fn new(written: &ForEach, rule: &Rule, names: &[&str]) -> Result<Self, CompileError> {
        let mut subjects: Vec<_> =
            written.resources.iter().map(|text| Subjects::parse(text)).try_collect()?;
        subjects.sort();
        subjects.dedup();
        if subjects.is_empty() || written.checks.is_empty() {
            return Err(CompileError::EmptyForEach);
        }
        let lists = subjects.iter().filter_map(Subjects::list);
        let mut read = lists.chain(rule.inputs.iter().map(|input| input.kubernetes_input_spec.clone()));
        if read.any(|list| list.resource.to_lowercase().starts_with("secret") && list.group.is_empty())
            && written.checks.iter().any(|check| !check.message_expression.is_empty())
        {
            return Err(CompileError::MessageCouldLeak);
        }
        let check = |(index, check): (usize, &Check)| {
            let at = |part: &str| format!("forEach.checks[{index}].{part}");
            let holds = compile_condition(&at("expression"), &check.expression, names)?;
            let source = Some(&check.message_expression).filter(|source| !source.is_empty());
            let message_expression = source.map(|source| Program::compile(source, names)).transpose();
            let message =
                [&check.message, &rule.failure_reason, &rule.title].into_iter().find(|text| !text.is_empty());
            Ok(FieldCheck {
                field: Field::parse(&check.field).ok_or_else(|| CompileError::Field(check.field.clone()))?,
                holds: holds.ok_or_else(|| CompileError::MissingExpression(at("expression")))?,
                message: message.map_or("it fails", |text| text.trim()).into(),
                message_expression: message_expression
                    .map_err(|error| CompileError::Expression(at("messageExpression"), error))?,
            })
        };
        // Blank out the variables that only a check has, so that `when` cannot use them.
        let mut outer = names.to_vec();
        outer[2..BUILT_IN_VARIABLES.len()].fill("");
        Ok(Self {
            subjects,
            when: compile_condition("forEach.when", &written.when, &outer)?,
            manual_when: compile_condition("forEach.manualWhen", &written.manual_when, &outer)?,
            checks: written.checks.iter().enumerate().map(check).collect::<Result<_, CompileError>>()?,
        })
    }
}
