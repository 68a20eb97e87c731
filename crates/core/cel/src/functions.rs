//! The CEL functions that this crate implements itself: those called too often to convert their arguments
//! for `kube-cel`, and those that it lacks or gets wrong.

use std::sync::LazyLock;

use kube_cel::cel::Value as LibraryValue;
use regex::Regex;
use stanchion_yaml::Limits;

use crate::Value::{self, *};
use crate::url::{self, Url};
use crate::{Budget, EvalError, EvalResult, library, operators, pattern};

/// A parsed document takes about this many times the bytes of its text.
const PARSED_SIZE: usize = 8;
/// The nodes that aliases may add to a document, beyond one for each of its bytes.
const ALIASED_SIZE: usize = 2000;
/// The functions that `kube-cel` does not have.
const LOCAL_FUNCTIONS: [&str; 5] = ["bool", "dyn", "type", "parseJSON", "parseYAML"];

pub(crate) struct Function {
    name: Box<str>,
    is_method: bool,
}

impl Function {
    pub fn named(name: &str, is_method: bool) -> Option<Self> {
        (LOCAL_FUNCTIONS.contains(&name) || library::has(name)).then(|| Self { name: name.into(), is_method })
    }

    /// Returns how many arguments the function takes at most, counting a method's target. The library would
    /// silently ignore further ones, such as a time zone.
    pub fn max_arguments(&self) -> usize {
        match &*self.name {
            "math.greatest" | "math.least" | "max" | "min" => usize::MAX,
            "replace" => 4,
            "findAll" | "indexOf" | "lastIndexOf" | "slice" | "split" | "substring" => 3,
            "add" | "charAt" | "compareTo" | "contains" | "containsCIDR" | "containsIP" | "endsWith"
            | "find" | "flatten" | "format" | "isGreaterThan" | "isLessThan" | "isSemver" | "join"
            | "matches" | "or" | "orValue" | "semver" | "startsWith" | "sub" | "validate" => 2,
            name if name.starts_with("sets.") || (name.starts_with("math.bit") && name != "math.bitNot") => 2,
            _ => 1,
        }
    }

    /// Whether this is `or` or `orValue`, whose second argument is evaluated only if the first has no value.
    pub fn is_fallback(&self) -> bool {
        matches!(&*self.name, "or" | "orValue")
    }

    /// Whether the result can nest an argument one level deeper, as `optional.of` does.
    pub fn wraps(&self) -> bool {
        self.name.starts_with("optional.")
    }

    /// Calls the function. For a method, the first argument is its target.
    pub fn call(&self, arguments: &[Value], budget: &mut Budget) -> EvalResult {
        let failed = || EvalError::failed(&self.name);
        budget.read(arguments.iter().map(Value::bytes).sum())?;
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
            ("or", [some @ Optional(Some(_)), ..]) => some.clone(),
            ("optional.of", [value]) => Value::optional(Some(value.clone())),
            ("dyn", [value]) | ("bool", [value @ Bool(_)]) | ("string", [value @ Text(_)]) => value.clone(),
            ("int", [Int(number)]) => Int(*number),
            ("string", [Bool(value)]) => (*value.to_string()).into(),
            ("string", [Int(value)]) => (*value.to_string()).into(),
            ("bool", [Text(text)]) => match &**text {
                "1" | "t" | "T" | "true" | "TRUE" | "True" => Bool(true),
                "0" | "f" | "F" | "false" | "FALSE" | "False" => Bool(false),
                _ => return Err(failed()),
            },
            ("type", [value]) => type_value(value.type_name()),
            ("parseJSON", [Text(text)]) => {
                budget.allocate(text.len() * PARSED_SIZE)?;
                serde_json::from_str(text).map_err(|_| failed())?
            }
            ("parseYAML", [Text(text)]) => {
                let size = text.len() + if text.contains('*') { ALIASED_SIZE } else { 100 };
                budget.allocate(size * PARSED_SIZE).and_then(|()| budget.spend(size))?;
                parse_yaml(text, size * PARSED_SIZE).ok_or_else(failed)?
            }
            (name @ ("matches" | "find" | "findAll"), [Text(text), Text(regex)]) => {
                pattern::call(name, text, regex, -1, budget)?
            }
            ("findAll", [Text(text), Text(regex), Int(limit)]) => {
                pattern::call("findAll", text, regex, *limit, budget)?
            }
            ("isURL", [Text(text)]) if url::is_malformed(text) => Bool(false),
            ("url", [Text(text)]) if url::is_malformed(text) => return Err(failed()),
            ("url", [Text(text)]) => url::parse(text, budget)?,
            (name, [target]) if let Some(url) = Url::from_value(target) => url.call(name, budget)?,
            ("quantity", [Text(text)]) => quantity(text, budget)?,

            ("replace" | "split", [rest @ .., Int(limit)]) if *limit < 0 => self.call(rest, budget)?,
            ("split", [Text(text), Text(separator)]) if separator.is_empty() => {
                budget.allocate(text.len() * 2 * size_of::<Value>())?;
                text.split_inclusive(|_| true).map(Value::from).collect()
            }

            ("sum", [List(items)]) if items.iter().all(|item| matches!(item, Int(_))) => {
                budget.spend(items.len())?;
                let add =
                    |sum: i64, item: &Value| if let Int(item) = item { sum.checked_add(*item) } else { None };
                Int(items.iter().try_fold(0, add).ok_or_else(failed)?)
            }
            ("string", [Foreign(value)]) if let Some(text) = foreign_to_string(value) => {
                text.ok_or_else(failed)?.as_str().into()
            }
            ("isInteger", [_]) => {
                library::call("isInteger", true, arguments, budget)?;
                match library::call("asInteger", true, arguments, budget) {
                    Err(EvalError::OverBudget) => return Err(EvalError::OverBudget),
                    converted => Bool(converted.is_ok()),
                }
            }
            (name, _) if has_invalid_arguments(name, arguments) => return Err(failed()),
            // The library would answer false.
            ("contains", [Text(_) | Null | Bool(_) | Int(_) | Uint(_) | Double(_) | Optional(_), ..]) => {
                return Err(EvalError::mismatch("contains()", &Vec::from_iter(arguments)));
            }
            (name, _) => return library::call(name, self.is_method, arguments, budget),
        })
    }
}

/// Whether Kubernetes rejects these arguments, which the library would ignore or round.
fn has_invalid_arguments(name: &str, arguments: &[Value]) -> bool {
    match (name, arguments) {
        ("indexOf" | "lastIndexOf", [_, _, Int(..0)]) => true,
        ("indexOf" | "lastIndexOf" | "substring" | "split", [_, _, last]) | ("replace", [_, _, _, last]) => {
            !matches!(last, Int(_))
        }
        ("join", [List(items), ..]) if items.iter().any(|item| item.as_str().is_none()) => true,
        ("join", [_, separator]) => separator.as_str().is_none(),
        ("duration", [Text(text)]) => !is_duration(text),
        ("int", [Double(number)]) => number.is_nan() || number.abs() >= i64::MAX as f64,
        ("uint", [Double(number)]) => number.is_nan() || *number >= u64::MAX as f64,
        _ => false,
    }
}

/// Implements `string()` for the types that the library formats differently from Kubernetes. Returns `None`
/// for other types, and `Some(None)` for a value that cannot be formatted.
fn foreign_to_string(value: &LibraryValue) -> Option<Option<String>> {
    Some(match value {
        LibraryValue::Timestamp(time) => {
            let seconds = time.format("%FT%T%.9f").to_string();
            let zone = time.offset().to_string().replace("+00:00", "Z");
            Some(format!("{}{zone}", seconds.trim_end_matches('0').trim_end_matches('.')))
        }
        LibraryValue::Duration(span) => {
            span.num_nanoseconds().map(|nanos| format!("{}s", nanos as f64 / 1e9))
        }
        LibraryValue::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok(),
        _ => return None,
    })
}

/// Returns the value that stands for a type, as `type(x)` and the name `int` give it.
pub(crate) fn type_value(name: &str) -> Value {
    (*format!("type({name})")).into()
}

/// Whether the whole text is a duration. The library would ignore whatever follows the last unit.
fn is_duration(text: &str) -> bool {
    const PATTERN: &str = r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|ms|s|m|h))+)$";
    static DURATION: LazyLock<Regex> = LazyLock::new(|| pattern::compile(PATTERN).expect("it is valid").0);
    DURATION.is_match(text)
}

/// Parses a Kubernetes quantity. Extreme sizes and precisions are rejected, because the library's arithmetic
/// overflows on them.
fn quantity(text: &str, budget: &mut Budget) -> EvalResult {
    let mut parse = |text: &str| {
        let parsed = library::call("quantity", false, &[text.into()], budget)?;
        match library::call("asApproximateFloat", true, std::slice::from_ref(&parsed), budget)? {
            Double(size) => Ok((parsed, size.abs())),
            _ => Err(EvalError::failed("quantity")),
        }
    };
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    let decimals = text[..text.len() - suffix.len()].split_once('.').map_or(0, |(_, digits)| digits.len());
    let ((parsed, size), (_, unit)) = (parse(text)?, parse(&format!("1{suffix}"))?);
    let is_in_range = size <= 1e21 && unit / 10f64.powf(decimals as f64) >= 1e-15;
    is_in_range.then_some(parsed).ok_or_else(|| EvalError::failed("quantity"))
}

/// Parses YAML into at most `bytes` of memory. Without that limit, aliases could expand a few lines into
/// megabytes.
fn parse_yaml(text: &str, bytes: usize) -> Option<Value> {
    let limits = Limits { aliased: bytes / PARSED_SIZE, bytes_per_value: PARSED_SIZE, ..Limits::SMALL };
    stanchion_yaml::from_str(text, limits).ok()
}
