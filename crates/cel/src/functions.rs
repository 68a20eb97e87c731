//! The functions that are common enough to be worth not converting their arguments, and those that
//! the libraries lack.

use regex::{Regex, RegexBuilder};

use crate::Value::{self, *};
use crate::{Budget, Fault, Outcome, library, operators};

const MAX_PATTERN_BYTES: usize = 1 << 20;
/// A parsed document takes about this many times the bytes of its text.
const PARSED_SIZE: usize = 8;
const ONLY_HERE: [&str; 5] = ["bool", "dyn", "type", "parseJSON", "parseYAML"];

pub(crate) struct Function {
    name: Box<str>,
    is_method: bool,
}

impl Function {
    pub fn named(name: &str, is_method: bool) -> Option<Self> {
        (ONLY_HERE.contains(&name) || library::has(name)).then(|| Self { name: name.into(), is_method })
    }

    /// A method's target is the first argument.
    pub fn call(&self, arguments: &[Value], budget: &mut Budget) -> Outcome {
        let failed = || Fault::failed(&self.name);
        budget.read(arguments.iter().filter_map(Value::as_str).map(str::len).sum())?;
        Ok(match (&*self.name, arguments) {
            ("size", [Text(text)]) => Int(text.chars().count() as i64),
            ("size", [List(items)]) => Int(items.len() as i64),
            ("size", [Map(entries)]) => Int(entries.len() as i64),
            ("startsWith", [Text(text), Text(part)]) => Bool(text.starts_with(&**part)),
            ("endsWith", [Text(text), Text(part)]) => Bool(text.ends_with(&**part)),
            ("contains", [Text(text), Text(part)]) => Bool(text.contains(&**part)),
            ("contains", [List(items), item]) => Bool(operators::contains(items, item, budget)?),
            ("sets.intersects", [List(these), List(those)]) => {
                let mut found = those.iter().map(|item| operators::contains(these, item, budget));
                Bool(found.find(|found| *found != Ok(false)).unwrap_or(Ok(false))?)
            }
            ("hasValue", [Optional(value)]) => Bool(value.is_some()),
            ("value" | "orValue", [Optional(Some(value)), ..]) => (**value).clone(),
            ("orValue" | "or", [Optional(None), other]) => other.clone(),
            ("or", [some @ Optional(_), _]) => some.clone(),
            ("optional.of", [value]) => Value::optional(Some(value.clone())),
            ("dyn", [value]) | ("bool", [value @ Bool(_)]) | ("string", [value @ Text(_)]) => value.clone(),
            ("int", [value @ Int(_)]) => value.clone(),
            ("string", [Bool(value)]) => (*value.to_string()).into(),
            ("string", [Int(value)]) => (*value.to_string()).into(),
            ("bool", [Text(text)]) => match &**text {
                "1" | "t" | "T" | "true" | "TRUE" | "True" => Bool(true),
                "0" | "f" | "F" | "false" | "FALSE" | "False" => Bool(false),
                _ => return Err(failed()),
            },
            ("type", [value]) => type_value(value.type_name()),
            ("parseJSON", [Text(text)]) => {
                budget.make(text.len() * PARSED_SIZE)?;
                serde_json::from_str(text).map_err(|_| failed())?
            }
            ("parseYAML", [Text(text)]) => {
                budget.make(text.len() * PARSED_SIZE).and_then(|()| budget.spend(100 + text.len()))?;
                serde_saphyr::from_str(text).map_err(|_| failed())?
            }
            // The library would answer false.
            ("contains", [Text(_) | Null | Bool(_) | Int(_) | Uint(_) | Double(_) | Optional(_), ..]) => {
                return Err(Fault::mismatch("contains()", &Vec::from_iter(arguments)));
            }
            (name, _) => return library::call(name, self.is_method, arguments, budget),
        })
    }
}

pub(crate) fn type_value(name: &str) -> Value {
    (*format!("type({name})")).into()
}

pub(crate) fn pattern(text: &str) -> Result<Regex, String> {
    RegexBuilder::new(text).size_limit(MAX_PATTERN_BYTES).build().map_err(|error| {
        format!("the pattern is not usable ({})", error.to_string().lines().last().unwrap_or_default())
    })
}
