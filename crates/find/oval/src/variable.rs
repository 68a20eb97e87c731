//! Variables and their functions.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use stanchion_xml::Element;

use crate::compare::{Cast, Operation};
use crate::definitions::entities;
use crate::logic::Quantifier;
use crate::matcher::Stated;
use crate::query::distinct;
use crate::room::Room;
use crate::{
    Bindings, Collection, Datatype, Flag, Matcher, Outcome, Pattern, Problem, Value, dates, glob, schema,
};

/// Functions multiply their arguments' values and lengths, so a few lines could ask for terabytes.
const MAX_VALUES: usize = 1_000_000;
const MAX_BYTES: usize = 64 << 20;

pub(crate) type Values = Arc<[Value<'static>]>;
type Computed = Result<Vec<Value<'static>>, Problem>;

#[derive(Default)]
pub(crate) struct Variables<'d>(HashMap<&'d str, Result<(Datatype, Values), Problem>>);

impl<'d> Variables<'d> {
    pub fn get(&self, id: &str) -> Result<(Datatype, Values), Problem> {
        self.0.get(id).cloned().unwrap_or_else(|| Err(format!("there is no variable {id}")))
    }

    pub fn insert(&mut self, id: &'d str, values: Result<(Datatype, Values), Problem>) {
        self.0.insert(id, values);
    }
}

/// What a variable can be computed from.
pub(crate) struct Sources<'a, 'd> {
    pub variables: &'a Variables<'d>,
    pub objects: &'a HashMap<&'d str, Collection>,
    pub elements: &'a HashMap<&'d str, Element<'d>>,
    pub bindings: &'a Bindings,
    pub now: Timestamp,
    /// Whether the content is prepared for this variable to be negative.
    pub is_sign_tested: &'a dyn Fn() -> bool,
    pub room: Room,
}

impl Sources<'_, '_> {
    pub fn variable(&self, id: &str, variable: Element) -> Result<(Datatype, Values), Problem> {
        let datatype = variable.choice("datatype", Datatype::WORDS).map_err(|error| error.to_string())?;
        let datatype = datatype.unwrap_or(Datatype::String);
        let values = match variable.name() {
            "constant_variable" => variable.named("value").map(|value| value.text().into()).collect(),
            "external_variable" => self.external(id, variable, datatype)?,
            _ => Some(self.only_argument(variable)?)
                .filter(|_| self.has_a_source(variable))
                .unwrap_or_default(),
        };
        Ok((datatype, values.into()))
    }

    /// Whether anything that a variable is computed from exists. If not it has no value, not even a
    /// count of zero: content would take `0 = 0` for a pass.
    fn has_a_source(&self, variable: Element) -> bool {
        variable.descendants().any(|leaf| match (leaf.attribute("object_ref"), leaf.attribute("var_ref")) {
            (Some(id), _) => self.objects.get(id).is_some_and(|found| !found.items.is_empty()),
            (_, Some(id)) => self.variables.get(id).is_ok_and(|(_, values)| !values.is_empty()),
            _ => leaf.name() == "literal_component",
        })
    }

    fn external(&self, id: &str, variable: Element, datatype: Datatype) -> Computed {
        let given =
            self.bindings.get(id).ok_or_else(|| format!("the external variable {id} was given no value"))?;
        let satisfies = |value: &Value, limit: Element| {
            let operation =
                limit.choice("operation", Operation::WORDS).ok().flatten().unwrap_or(Operation::Equals);
            let values = Arc::from([limit.text().into()]);
            let matcher = Matcher::new(Stated { operation, datatype, quantifier: Quantifier::All, values });
            Outcome::from(matcher.accepts(value) == Ok(true))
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
                Outcome::False => Err(format!("{value:?} is not an allowed value of {id}")),
                _ => Ok(value),
            }
        };
        given.iter().map(checked).collect()
    }

    fn only_argument(&self, function: Element) -> Computed {
        let argument =
            entities(function).next().ok_or_else(|| fault(function, "has nothing to compute from"))?;
        self.component(argument)
    }

    fn arguments(&self, function: Element) -> Result<Vec<Vec<Value<'static>>>, Problem> {
        entities(function).map(|argument| self.component(argument)).collect()
    }

    fn component(&self, component: Element) -> Computed {
        let values = self.values_of(component)?;
        self.room.take(values.iter().map(Value::weight).sum()).map(|()| values)
    }

    fn values_of(&self, component: Element) -> Computed {
        let attribute = |name| component.required(name).map_err(|error| error.to_string());
        let number =
            |name| attribute(name)?.trim().parse::<i64>().map_err(|_| fault(component, "needs a number"));
        match component.name() {
            "literal_component" => Ok(vec![component.text().into()]),
            "variable_component" => Ok(self.variables.get(attribute("var_ref")?)?.1.to_vec()),
            "object_component" => {
                self.of_object(component, attribute("object_ref")?, attribute("item_field")?)
            }
            "count" => Ok(vec![Value::Int(self.arguments(component)?.iter().map(|v| v.len() as i64).sum())]),
            "unique" => {
                let as_text = |value: Value| derived(&[&value], value.text().into_owned());
                Ok(distinct(self.arguments(component)?.into_iter().flatten().map(as_text).collect()))
            }
            "concat" => {
                combine(&self.arguments(component)?, |parts| Ok(parts.iter().map(|p| p.text()).collect()))
            }
            "arithmetic" => {
                let multiply = match attribute("arithmetic_operation")?.trim() {
                    "add" => false,
                    "multiply" => true,
                    _ => return Err(fault(component, "can only add or multiply")),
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
                    parts.take(MAX_VALUES + 1).map(|part| derived(&[value], part.to_owned())).collect()
                };
                bounded(self.only_argument(component)?.iter().flat_map(split).map(Ok))
            }
            "begin" => {
                let start = attribute("character")?;
                self.each(component, |text| {
                    Ok(format!("{}{text}", if text.starts_with(start) { "" } else { start }))
                })
            }
            "end" => {
                let end = attribute("character")?;
                self.each(component, |text| {
                    Ok(format!("{text}{}", if text.ends_with(end) { "" } else { end }))
                })
            }
            "substring" => {
                let skipped = usize::try_from(number("substring_start")?.max(1) - 1).unwrap_or(usize::MAX);
                let length = usize::try_from(number("substring_length")?).unwrap_or(usize::MAX);
                self.each(component, |text| match text.chars().nth(skipped) {
                    Some(_) => Ok(text.chars().skip(skipped).take(length).collect()),
                    None => Err(fault(component, "starts past the end of its text")),
                })
            }
            "regex_capture" => {
                let pattern = Pattern::new(attribute("pattern")?)?;
                self.each(component, |text| {
                    let group = pattern.matches(text, 1)?.first().and_then(|groups| groups.get(1)?.clone());
                    Ok(group.map(|at| text[at].to_owned()).unwrap_or_default())
                })
            }
            "escape_regex" => self.each(component, |text| Ok(glob::escape_regex(text))),
            "glob_to_regex" => {
                let escapes =
                    component.flag("glob_noescape").map_err(|error| error.to_string())? != Some(true);
                let unclosed = || fault(component, "was given a glob with an open bracket");
                self.each(component, |text| glob::glob_to_regex(text, escapes).ok_or_else(unclosed))
            }
            _ => Err(fault(component, "is not an OVAL 5.11 function")),
        }
    }

    fn each(&self, function: Element, apply: impl Fn(&str) -> Result<String, Problem>) -> Computed {
        combine(&[self.only_argument(function)?], |one| apply(&one[0].text()))
    }

    /// An object with no items gives no values. The specification calls that an error, but content
    /// expects what is built on it to not exist either.
    fn of_object(&self, component: Element, id: &str, entity: &str) -> Computed {
        let found = self.objects.get(id).zip(self.elements.get(id));
        let (collection, object) = found.ok_or_else(|| format!("there is no object {id}"))?;
        schema::check_entities(*object, [entity].into_iter())?;
        if !matches!(collection.flag, Flag::Complete | Flag::DoesNotExist | Flag::NotApplicable) {
            return Err(collection.problem.clone().unwrap_or_else(|| format!("{id} could not be collected")));
        }
        let values = collection.items.iter().flat_map(|item| item.values(entity));
        let Some(wanted) = component.attribute("record_field") else {
            return Ok(values.cloned().collect());
        };
        let mut found = Vec::new();
        for value in values {
            let Value::Record(fields) = value.revealed() else {
                return Err(format!("{entity} of {id} is not a record"));
            };
            found.extend(fields.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value.clone()));
        }
        Ok(found)
    }

    fn time_difference(&self, function: Element) -> Computed {
        let format = |name| function.attribute(name).unwrap_or("year_month_day");
        let seconds = |value: &Value, format| {
            dates::seconds(&value.text(), format)
                .ok_or_else(|| format!("{value:?} is not a date in {format} form"))
        };
        combine(&self.arguments(function)?, |times| {
            let (later, earlier) = match times {
                [only] => (self.now.as_second(), seconds(only, format("format_2"))?),
                [later, earlier] => {
                    (seconds(later, format("format_1"))?, seconds(earlier, format("format_2"))?)
                }
                _ => return Err(fault(function, "takes one or two components")),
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

fn fault(element: Element, problem: &str) -> Problem {
    element.error(format!("<{}> {problem}", element.name())).to_string()
}

/// What is computed from a secret is secret.
fn derived(from: &[&Value], text: String) -> Value<'static> {
    if from.iter().any(|value| value.is_secret()) { Value::from(text).concealed() } else { text.into() }
}

/// Applies `function` to every way of taking one value from each argument.
fn combine(arguments: &[Vec<Value>], function: impl Fn(&[&Value]) -> Result<String, Problem>) -> Computed {
    let ways = arguments.iter().fold(1, |ways: usize, values| ways.saturating_mul(values.len()));
    if ways > MAX_VALUES || ways * arguments.len() > MAX_BYTES {
        return Err(too_large());
    }
    bounded((0..ways).map(|way| {
        let mut stride = ways;
        let choose = arguments.iter().map(|values| {
            stride /= values.len();
            &values[way / stride % values.len()]
        });
        let chosen: Vec<_> = choose.collect();
        if chosen.iter().map(|value| value.text().len()).sum::<usize>() > MAX_BYTES {
            return Err(too_large());
        }
        Ok(derived(&chosen, function(&chosen)?))
    }))
}

fn bounded(values: impl Iterator<Item = Result<Value<'static>, Problem>>) -> Computed {
    let mut bytes = 0;
    let within_limits = |(count, value): (usize, Result<Value<'static>, Problem>)| {
        let value = value?;
        bytes += value.text().len();
        if count >= MAX_VALUES || bytes > MAX_BYTES { Err(too_large()) } else { Ok(value) }
    };
    values.enumerate().map(within_limits).collect()
}

fn too_large() -> Problem {
    format!("a variable grew past the limit of {MAX_VALUES} values or {} MiB", MAX_BYTES >> 20)
}

fn arithmetic(operands: &[&Value], multiply: bool) -> Result<String, Problem> {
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
