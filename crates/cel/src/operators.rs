//! What the operators do to values.

use std::cmp::Ordering;

use crate::Value::{self, *};
use crate::{Budget, Fault, Outcome, library};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// Each with how tightly it binds, in the order of [`Binary`].
const WRITTEN: [(Binary, &str, u8); 12] = [
    (Binary::Equal, "==", 0),
    (Binary::Unequal, "!=", 0),
    (Binary::Less, "<", 0),
    (Binary::AtMost, "<=", 0),
    (Binary::Greater, ">", 0),
    (Binary::AtLeast, ">=", 0),
    (Binary::In, "in", 0),
    (Binary::Add, "+", 1),
    (Binary::Subtract, "-", 1),
    (Binary::Multiply, "*", 2),
    (Binary::Divide, "/", 2),
    (Binary::Remainder, "%", 2),
];

impl Binary {
    pub fn written(word: &str) -> Option<Self> {
        WRITTEN.iter().find(|(_, symbol, _)| *symbol == word).map(|(operator, ..)| *operator)
    }

    pub fn strength(self) -> u8 {
        WRITTEN[self as usize].2
    }

    pub fn apply(self, left: &Value, right: &Value, budget: &mut Budget) -> Outcome {
        let symbol = WRITTEN[self as usize].1;
        let mismatch = || Fault::mismatch(symbol, &[left, right]);
        let is = |wanted: fn(Ordering) -> bool| order(left, right).map(wanted).map(Bool).ok_or_else(mismatch);
        let unfit = |_| Fault::Other(format!("the result of {symbol} does not fit its type"));
        if matches!(self, Self::Less | Self::AtMost | Self::Greater | Self::AtLeast) {
            budget.read(left.bytes().min(right.bytes()))?;
        }
        match (self, left, right) {
            (Self::Equal, ..) => equal(left, right, budget).map(Bool),
            (Self::Unequal, ..) => equal(left, right, budget).map(|equal| Bool(!equal)),
            (Self::In, _, List(items)) => contains(items, left, budget).map(Bool),
            (Self::In, _, Map(entries)) => {
                budget.read(left.bytes()).map(|()| Bool(look_up(entries, left).is_some()))
            }
            (Self::In, ..) => Err(mismatch()),
            (_, Foreign(_), _) => library::operate(symbol, left, right, budget),
            (Self::Less, ..) => is(Ordering::is_lt),
            (Self::AtMost, ..) => is(Ordering::is_le),
            (Self::Greater, ..) => is(Ordering::is_gt),
            (Self::AtLeast, ..) => is(Ordering::is_ge),
            (_, Int(a), Int(b)) => self.whole((*a).into(), (*b).into())?.try_into().map(Int).map_err(unfit),
            (_, Uint(a), Uint(b)) => {
                self.whole((*a).into(), (*b).into())?.try_into().map(Uint).map_err(unfit)
            }
            (Self::Add, Double(a), Double(b)) => Ok(Double(a + b)),
            (Self::Subtract, Double(a), Double(b)) => Ok(Double(a - b)),
            (Self::Multiply, Double(a), Double(b)) => Ok(Double(a * b)),
            (Self::Divide, Double(a), Double(b)) => Ok(Double(a / b)),
            (Self::Add, Text(a), Text(b)) => {
                budget.make(a.len() + b.len()).map(|()| Text([&**a, &**b].concat().into()))
            }
            (Self::Add, List(a), List(b)) => {
                budget.make((a.len() + b.len()) * size_of::<Value>())?;
                Ok(a.iter().chain(b.iter()).cloned().collect())
            }
            _ => Err(mismatch()),
        }
    }

    fn whole(self, a: i128, b: i128) -> Outcome<i128> {
        let result = match self {
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => Some(a.saturating_mul(b)),
            Self::Divide => a.checked_div(b),
            _ => a.checked_rem(b),
        };
        result.ok_or_else(|| Fault::Other("it divides by zero".to_owned()))
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let real = |number: &Value| match *number {
        Int(number) => Some(number as f64),
        Uint(number) => Some(number as f64),
        Double(number) => Some(number),
        _ => None,
    };
    match (left, right) {
        (Int(_) | Uint(_), Int(_) | Uint(_)) | (Text(_), Text(_)) | (Bool(_), Bool(_)) => {
            Some(left.key_order(right))
        }
        _ => real(left)?.partial_cmp(&real(right)?),
    }
}

/// Charged by the part, since a value that shares its parts can have far more of them than it has bytes.
fn equal(left: &Value, right: &Value, budget: &mut Budget) -> Outcome<bool> {
    budget.spend(1)?;
    let mut all = |pairs: &mut dyn Iterator<Item = (&Value, &Value)>| {
        pairs.map(|(a, b)| equal(a, b, budget)).find(|same| *same != Ok(true)).unwrap_or(Ok(true))
    };
    match (left, right) {
        (Null, Null) | (Optional(None), Optional(None)) => Ok(true),
        (Optional(Some(a)), Optional(Some(b))) => equal(a, b, budget),
        (Text(a), Text(b)) => budget.read(a.len().min(b.len())).map(|()| a == b),
        (List(a), List(b)) if a.len() == b.len() => all(&mut a.iter().zip(b.iter())),
        (Map(a), Map(b)) if a.len() == b.len() => {
            all(&mut a.iter().zip(b.iter()).flat_map(|(a, b)| [(&a.0, &b.0), (&a.1, &b.1)]))
        }
        (Foreign(a), Foreign(b)) => budget.read(left.bytes().min(right.bytes())).map(|()| a == b),
        // Kubernetes refuses this as well. Being always unequal, it would make a rule that cannot fail.
        (Optional(_), other) | (other, Optional(_)) if !matches!(other, Optional(_) | Null) => {
            Err(Fault::Other("an optional value is compared with a plain one; use orValue()".to_owned()))
        }
        _ => Ok(order(left, right) == Some(Ordering::Equal)),
    }
}

pub(crate) fn contains(items: &[Value], wanted: &Value, budget: &mut Budget) -> Outcome<bool> {
    items.iter().map(|item| equal(item, wanted, budget)).find(|same| *same != Ok(false)).unwrap_or(Ok(false))
}

fn look_up<'v>(entries: &'v [(Value, Value)], key: &Value) -> Option<&'v Value> {
    entries.binary_search_by(|(known, _)| known.key_order(key)).ok().map(|index| &entries[index].1)
}

pub(crate) fn negate(value: &Value) -> Outcome {
    match *value {
        Int(number) if number != i64::MIN => Ok(Int(-number)),
        Double(number) => Ok(Double(-number)),
        _ => Err(Fault::mismatch("-", &[value])),
    }
}

/// Null has no fields, like an empty map: Kubernetes treats a null as something left out.
pub(crate) fn field(holder: &Value, name: &str, is_optional: bool) -> Outcome {
    match holder {
        Map(_) | Null if is_optional => Ok(Value::optional(holder.get(name).cloned())),
        Map(_) | Null => holder.get(name).cloned().ok_or_else(|| Fault::NoSuchKey(name.to_owned())),
        Optional(Some(inner)) => field(inner, name, true),
        Optional(None) => Ok(Optional(None)),
        _ => Err(Fault::mismatch(&format!(".{name}"), &[holder])),
    }
}

pub(crate) fn has(holder: &Value, name: &str) -> Outcome<bool> {
    match holder {
        Map(_) | Null | Optional(None) => Ok(holder.get(name).is_some()),
        Optional(Some(inner)) => has(inner, name),
        _ => Err(Fault::mismatch(&format!("has(.{name})"), &[holder])),
    }
}

pub(crate) fn index(holder: &Value, key: &Value, is_optional: bool) -> Outcome {
    let found = match (holder, key) {
        (Optional(Some(inner)), _) => return index(inner, key, true),
        (Optional(None), _) => return Ok(Optional(None)),
        (Map(_) | Null, _) => look_up(holder.entries(), key),
        (List(items), Int(at)) => usize::try_from(*at).ok().and_then(|at| items.get(at)),
        (List(items), Uint(at)) => usize::try_from(*at).ok().and_then(|at| items.get(at)),
        _ => return Err(Fault::mismatch("[]", &[holder, key])),
    };
    match (found, holder) {
        _ if is_optional => Ok(Value::optional(found.cloned())),
        (Some(value), _) => Ok(value.clone()),
        (None, List(_)) => Err(Fault::Other("an index is outside its list".to_owned())),
        // The key may have been worked out from a secret.
        (None, _) => Err(Fault::NoSuchKey("[...]".to_owned())),
    }
}
