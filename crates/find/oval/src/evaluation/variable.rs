//! Computes the values of variables, including OVAL's functions.

use std::sync::Arc;

use stanchion_xml::Element;

use crate::EvalError::{Compare, Content};
use crate::bindings::Values;
use crate::budget::MemoryBudget;
use crate::compare::{Cast, Operation};
use crate::item::without_duplicates;
use crate::logic::Quantifier;
use crate::matcher::Condition;
use crate::schema::{self, entities};
use crate::{Bindings, Datatype, EvalError, Evaluation, Flag, Matcher, Outcome, Pattern, Value, dates, glob};

/// Functions multiply their arguments' values and lengths, so a few lines could ask for terabytes.
const MAX_VALUES: usize = 1_000_000;
const MAX_BYTES: usize = 64 << 20;
const TOO_LARGE: EvalError = EvalError::VariableLimit { values: MAX_VALUES, mebibytes: MAX_BYTES >> 20 };

type Computed = Result<Vec<Value<'static>>, EvalError>;

/// Computes one variable from the parts that were evaluated before it.
pub(super) struct VariableEvaluator<'a, 'd> {
    pub evaluation: &'a Evaluation<'d>,
    pub bindings: &'a Bindings,
    /// Whether the content is prepared for this variable to be negative.
    pub is_sign_tested: &'a dyn Fn() -> bool,
    pub budget: MemoryBudget,
}

impl VariableEvaluator<'_, '_> {
    pub fn evaluate(&self, id: &str, variable: Element) -> Result<(Datatype, Values), EvalError> {
        let datatype = variable.choice("datatype", Datatype::words())?.unwrap_or(Datatype::String);
        let values: Vec<Value> = match variable.name() {
            "constant_variable" => variable.named("value").map(|value| value.text().into()).collect(),
            "external_variable" => self.external_values(id, variable, datatype)?,
            _ if self.has_input(variable) => self.sole_argument(variable)?,
            _ => self.sole_argument(variable).map(|_| Vec::new())?,
        };
        self.evaluation.budget.reserve(values.iter().map(Value::memory_size).sum())?;
        Ok((datatype, values.into()))
    }

    /// Whether any input of a variable exists. A variable without input has no value, not even a count of
    /// zero, because content would treat `0 = 0` as a pass.
    fn has_input(&self, variable: Element) -> bool {
        variable.descendants().any(|leaf| match (leaf.attribute("object_ref"), leaf.attribute("var_ref")) {
            (Some(id), _) => self.evaluation.objects.get(id).is_some_and(|found| !found.items.is_empty()),
            (_, Some(id)) => self.evaluation.variables.get(id).is_ok_and(|(_, values)| !values.is_empty()),
            _ => leaf.name() == "literal_component",
        })
    }

    /// Returns the values given for an external variable, after checking its restrictions.
    fn external_values(&self, id: &str, variable: Element, datatype: Datatype) -> Computed {
        let unbound = || Content(format!("the external variable {id} was given no value"));
        let given = self.bindings.get(id).ok_or_else(unbound)?;
        let satisfies = |value: &Value, limit: Element| {
            let operation =
                limit.choice("operation", Operation::words()).ok().flatten().unwrap_or(Operation::Equals);
            let (quantifier, values) = (Quantifier::All, Arc::from([limit.text().into()]));
            let condition = Condition { operation, datatype, quantifier, values };
            Outcome::from(Matcher::new(condition).accepts(value) == Ok(true))
        };
        let allows = |value: &Value, choice: Element| match choice.name() {
            "possible_value" => satisfies(value, choice),
            _ => {
                let operator = choice.choice("operator", Quantifier::OPERATORS).ok().flatten();
                let limits = choice.named("restriction").map(|limit| satisfies(value, limit));
                operator.unwrap_or(Quantifier::All).of(limits)
            }
        };
        let checked = |text: &String| {
            let value = Value::from(text.as_str());
            match Quantifier::Any.of(entities(variable).map(|choice| allows(&value, choice))) {
                Outcome::False => Err(Content(format!("{value:?} is not an allowed value of {id}"))),
                _ => Ok(value),
            }
        };
        given.iter().map(checked).collect()
    }

    fn sole_argument(&self, function: Element) -> Computed {
        let empty = || content_error(function, "has nothing to compute from");
        self.component(entities(function).next().ok_or_else(empty)?)
    }

    fn arguments(&self, function: Element) -> Result<Vec<Vec<Value<'static>>>, EvalError> {
        entities(function).map(|argument| self.component(argument)).collect()
    }

    /// Evaluates a component or function, and charges its values to the memory budget.
    fn component(&self, component: Element) -> Computed {
        let values = self.values_of(component)?;
        self.budget.reserve(values.iter().map(Value::memory_size).sum()).map(|()| values)
    }

    /// Evaluates a component or function according to its element name.
    fn values_of(&self, component: Element) -> Computed {
        let attribute = |name| component.required(name);
        let not_a_number = |_| content_error(component, "needs a number");
        let number = |name| attribute(name)?.trim().parse::<i64>().map_err(not_a_number);
        match component.name() {
            "literal_component" => Ok(vec![component.text().into()]),
            "variable_component" => Ok(self.evaluation.variables.get(attribute("var_ref")?)?.1.to_vec()),
            "object_component" => self.object_values(component),
            "count" => Ok(vec![Value::Int(self.arguments(component)?.iter().flatten().count() as i64)]),
            "unique" => {
                let as_text = |value: Value| derived_value(&[&value], value.text().into_owned());
                let values = self.arguments(component)?.into_iter().flatten();
                Ok(without_duplicates(values.map(as_text).collect()))
            }
            "concat" => combine(&self.arguments(component)?, |parts| {
                Ok(parts.iter().map(|part| part.text()).collect())
            }),
            "arithmetic" => {
                let multiply = match attribute("arithmetic_operation")?.trim() {
                    "add" => false,
                    "multiply" => true,
                    _ => return Err(content_error(component, "can only add or multiply")),
                };
                combine(&self.arguments(component)?, |operands| arithmetic(operands, multiply))
            }
            "time_difference" => self.time_difference(component),
            "split" => {
                let delimiter = attribute("delimiter")?;
                let split = |value: &Value| -> Vec<_> {
                    let text = value.text();
                    let parts =
                        text.split(delimiter).filter(|part| !(delimiter.is_empty() && part.is_empty()));
                    parts.take(MAX_VALUES + 1).map(|part| derived_value(&[value], part.to_owned())).collect()
                };
                collect_within_limits(self.sole_argument(component)?.iter().flat_map(split).map(Ok))
            }
            "begin" => {
                let start = attribute("character")?;
                let prefix = |text: &str| if text.starts_with(start) { "" } else { start };
                self.map_values(component, |text| Ok([prefix(text), text].concat()))
            }
            "end" => {
                let end = attribute("character")?;
                let suffix = |text: &str| if text.ends_with(end) { "" } else { end };
                self.map_values(component, |text| Ok([text, suffix(text)].concat()))
            }
            "substring" => {
                let skipped = usize::try_from(number("substring_start")?.max(1) - 1).unwrap_or(usize::MAX);
                let length = usize::try_from(number("substring_length")?).unwrap_or(usize::MAX);
                self.map_values(component, |text| match text.chars().nth(skipped) {
                    Some(_) => Ok(text.chars().skip(skipped).take(length).collect()),
                    None => Err(content_error(component, "starts past the end of its text")),
                })
            }
            "regex_capture" => {
                let pattern = Pattern::new(attribute("pattern")?)?;
                self.map_values(component, |text| {
                    let group = pattern.matches(text, 1)?.first().and_then(|groups| groups.get(1)?.clone());
                    Ok(group.map(|at| text[at].to_owned()).unwrap_or_default())
                })
            }
            "escape_regex" => self.map_values(component, |text| Ok(glob::escape_regex(text))),
            "glob_to_regex" => {
                let escapes = component.flag("glob_noescape")? != Some(true);
                let unclosed = || content_error(component, "was given a glob with an open bracket");
                self.map_values(component, |text| glob::glob_to_regex(text, escapes).ok_or_else(unclosed))
            }
            _ => Err(content_error(component, "is not an OVAL 5.11 function")),
        }
    }

    fn map_values(&self, function: Element, apply: impl Fn(&str) -> Result<String, EvalError>) -> Computed {
        combine(&[self.sole_argument(function)?], |one| apply(&one[0].text()))
    }

    /// Evaluates an `object_component`. An object without items gives no values: the specification calls that
    /// an error, but content expects whatever depends on it not to exist.
    fn object_values(&self, component: Element) -> Computed {
        let (id, entity) = (component.required("object_ref")?, component.required("item_field")?);
        let found = self.evaluation.objects.get(id).zip(self.evaluation.elements.get(id));
        let (collection, object) = found.ok_or_else(|| Content(format!("there is no object {id}")))?;
        schema::check_entities(*object, [entity].into_iter())?;
        if !matches!(collection.flag, Flag::Complete | Flag::DoesNotExist | Flag::NotApplicable) {
            let unexplained = || format!("{id} could not be collected");
            return Err(EvalError::Collect(collection.problem.clone().unwrap_or_else(unexplained)));
        }
        let values = collection.items.iter().flat_map(|item| item.values(entity));
        let Some(wanted) = component.attribute("record_field") else {
            return Ok(values.cloned().collect());
        };
        let mut found = Vec::new();
        for value in values {
            let Value::Record(fields) = value.revealed() else {
                return Err(Content(format!("{entity} of {id} is not a record")));
            };
            found.extend(fields.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value.clone()));
        }
        Ok(found)
    }

    fn time_difference(&self, function: Element) -> Computed {
        let format = |name| function.attribute(name).unwrap_or("year_month_day");
        let seconds = |value: &Value, format| {
            dates::seconds(&value.text(), format)
                .ok_or_else(|| Compare(format!("{value:?} is not a date in {format} form")))
        };
        combine(&self.arguments(function)?, |times| {
            let (later, earlier) = match times {
                [only] => (self.evaluation.now.as_second(), seconds(only, format("format_2"))?),
                [later, earlier] => {
                    (seconds(later, format("format_1"))?, seconds(earlier, format("format_2"))?)
                }
                _ => return Err(content_error(function, "takes one or two components")),
            };
            // OpenSCAP subtracts unsigned numbers, so content written for it finds a date in the future
            // by the huge difference that results. Content that tests the sign gets the true one.
            Ok(if later < earlier && !(self.is_sign_tested)() {
                later.wrapping_sub(earlier).cast_unsigned().to_string()
            } else {
                (i128::from(later) - i128::from(earlier)).to_string()
            })
        })
    }
}

fn content_error(element: Element, problem: &str) -> EvalError {
    element.error(format!("<{}> {problem}", element.name())).into()
}

/// Wraps a computed text, and keeps it secret if any value that it came `from` is secret.
fn derived_value(from: &[&Value], text: String) -> Value<'static> {
    if from.iter().any(|value| value.is_secret()) { Value::from(text).concealed() } else { text.into() }
}

/// Applies `function` to every way of taking one value from each argument.
fn combine(arguments: &[Vec<Value>], function: impl Fn(&[&Value]) -> Result<String, EvalError>) -> Computed {
    let combinations = arguments.iter().map(Vec::len).fold(1, usize::saturating_mul);
    if combinations > MAX_VALUES || combinations * arguments.len() > MAX_BYTES {
        return Err(TOO_LARGE);
    }
    collect_within_limits((0..combinations).map(|index| {
        let mut stride = combinations;
        let choose = arguments.iter().map(|values| {
            stride /= values.len();
            &values[index / stride % values.len()]
        });
        let chosen: Vec<_> = choose.collect();
        if chosen.iter().map(|value| value.text().len()).sum::<usize>() > MAX_BYTES {
            return Err(TOO_LARGE);
        }
        Ok(derived_value(&chosen, function(&chosen)?))
    }))
}

fn collect_within_limits(values: impl Iterator<Item = Result<Value<'static>, EvalError>>) -> Computed {
    let mut bytes = 0;
    let within_limits = |(count, value): (usize, Result<Value<'static>, EvalError>)| {
        let value = value?;
        bytes += value.text().len();
        if count >= MAX_VALUES || bytes > MAX_BYTES { Err(TOO_LARGE) } else { Ok(value) }
    };
    values.enumerate().map(within_limits).collect()
}

/// Adds or multiplies the operands, as integers if they all are and as floats otherwise.
fn arithmetic(operands: &[&Value], multiply: bool) -> Result<String, EvalError> {
    let (mut whole, mut real) = (Some(i128::from(multiply)), f64::from(u8::from(multiply)));
    for operand in operands {
        // Content adds up the digits that `regex_capture` finds, and OpenSCAP takes a missing one for zero.
        let operand = if operand.text().is_empty() { &Value::Int(0) } else { *operand };
        if let Cast::Float(number) = Cast::new(operand, Datatype::Float)? {
            real = if multiply { real * number } else { real + number };
        }
        whole = match (whole, Cast::new(operand, Datatype::Int)) {
            (Some(so_far), Ok(Cast::Int(number))) if multiply => so_far.checked_mul(number),
            (Some(so_far), Ok(Cast::Int(number))) => so_far.checked_add(number),
            _ => None,
        };
    }
    Ok(whole.map_or_else(|| format!("{real:?}"), |whole| whole.to_string()))
}
