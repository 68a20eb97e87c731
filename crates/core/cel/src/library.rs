//! Calls the standard and Kubernetes functions of `kube-cel`, converting values to and from its own type.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, LiteralValue};
use kube_cel::cel::objects::{Key, OptionalValue};
use kube_cel::cel::{Context, ExecutionError, IdedExpr, Value as LibraryValue};

use crate::{Budget, EvalError, EvalResult, Value};

/// The approximate memory that converting one value for a call takes.
const BYTES_PER_VALUE: usize = 96;
const STEPS_PER_CALL: usize = 30;

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

/// Whether the library has a function of this name. It offers no list, so this tries a call and looks at the
/// kind of error.
pub(crate) fn has(name: &str) -> bool {
    let args = vec![node(Expr::Literal(LiteralValue::Null)); 4];
    let call = node(Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args }));
    !matches!(FUNCTIONS.resolve(&call), Err(ExecutionError::UndeclaredReference(_)))
}

/// Applies a binary operator to values that only the library knows, such as timestamps.
pub(crate) fn operate(symbol: &str, left: &Value, right: &Value, budget: &mut Budget) -> EvalResult {
    call(&format!("_{symbol}_"), false, &[left.clone(), right.clone()], budget).map_err(|error| match error {
        EvalError::Other(_) => EvalError::mismatch(symbol, &[left, right]),
        error => error,
    })
}

/// Calls a library function, and charges the budget for the call and for converting its values.
pub(crate) fn call(name: &str, is_method: bool, arguments: &[Value], budget: &mut Budget) -> EvalResult {
    let allocated = budget.allocated;
    charge_in_advance(name, arguments, budget)?;
    let (mut scope, mut args) = (FUNCTIONS.new_inner_scope(), Vec::new());
    for (position, argument) in arguments.iter().enumerate() {
        scope.add_variable_from_value(position.to_string(), export(argument, budget)?);
        args.push(node(Expr::Ident(position.to_string())));
    }
    let target = is_method.then(|| Box::new(args.remove(0)));
    let call = node(Expr::Call(CallExpr { func_name: name.to_owned(), target, args }));
    // The library can panic on odd input, and its errors quote values.
    let result = catch_unwind(AssertUnwindSafe(|| scope.resolve(&call))).ok().and_then(Result::ok);
    budget.allocated = allocated;
    import(&result.ok_or_else(|| EvalError::failed(name))?, budget)
}

/// Charges for a call before it runs, since some calls do far more work, or give a far larger result, than
/// the size of their arguments suggests.
fn charge_in_advance(name: &str, arguments: &[Value], budget: &mut Budget) -> EvalResult<()> {
    budget.spend(STEPS_PER_CALL)?;
    match (name, arguments) {
        ("lists.range", [Value::Int(count)]) => {
            budget.allocate(usize::try_from(*count).unwrap_or(0).saturating_mul(BYTES_PER_VALUE))
        }
        ("replace", [Value::Text(text), Value::Text(old), Value::Text(new), ..]) => {
            budget.allocate(text.matches(&**old).count().saturating_mul(new.len()))
        }
        ("split", [Value::Text(text), Value::Text(separator), ..]) => {
            budget.allocate(text.matches(&**separator).count() * BYTES_PER_VALUE)
        }
        ("join", [Value::List(items), Value::Text(separator)]) => {
            budget.allocate(items.len().saturating_mul(separator.len()))
        }
        // A precision asks for up to this many digits.
        ("format", [Value::Text(text), ..]) => budget.allocate(text.matches("%.").count() << 16),
        ("indexOf" | "lastIndexOf", [Value::Text(text), Value::Text(part), ..]) => {
            budget.read(text.len().saturating_mul(part.len()))
        }
        // Each dot-separated part of a name may produce an error message of its own.
        ("validate", [_, Value::Text(text)]) => {
            budget.allocate(text.matches('.').count() * 4 * BYTES_PER_VALUE)
        }
        ("distinct", [Value::List(items)]) => budget.spend(items.len().saturating_pow(2)),
        (_, [Value::List(these), Value::List(those)]) => {
            budget.spend(these.len().saturating_mul(those.len()))
        }
        _ => Ok(()),
    }
}

/// Converts a value to the library's type.
fn export(value: &Value, budget: &mut Budget) -> EvalResult<LibraryValue> {
    budget.allocate(BYTES_PER_VALUE + value.bytes())?;
    Ok(match value {
        Value::Null => LibraryValue::Null,
        Value::Bool(value) => LibraryValue::Bool(*value),
        Value::Int(number) => LibraryValue::Int(*number),
        Value::Uint(number) => LibraryValue::UInt(*number),
        Value::Double(number) => LibraryValue::Float(*number),
        Value::Text(text) => (**text).into(),
        Value::List(items) => {
            items.iter().map(|item| export(item, budget)).collect::<EvalResult<Vec<_>>>()?.into()
        }
        Value::Map(entries) => {
            let entry = |(key, value): &(Value, Value)| {
                let exported = TryInto::<Key>::try_into(export(key, budget)?);
                let key = exported.map_err(|_| EvalError::mismatch("a map's key", &[key]))?;
                Ok((key, export(value, budget)?))
            };
            entries.iter().map(entry).collect::<EvalResult<HashMap<_, _>>>()?.into()
        }
        Value::Optional(None) => LibraryValue::Opaque(Arc::new(OptionalValue::none())),
        Value::Optional(Some(value)) => {
            LibraryValue::Opaque(Arc::new(OptionalValue::of(export(value, budget)?)))
        }
        Value::Foreign(value) => (**value).clone(),
    })
}

/// Converts a value from the library's type.
fn import(value: &LibraryValue, budget: &mut Budget) -> EvalResult {
    let bytes = match value {
        LibraryValue::String(text) => text.len(),
        LibraryValue::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    budget.allocate(size_of::<Value>() + bytes)?;
    Ok(match value {
        LibraryValue::Null => Value::Null,
        LibraryValue::Bool(value) => Value::Bool(*value),
        LibraryValue::Int(number) => Value::Int(*number),
        LibraryValue::UInt(number) => Value::Uint(*number),
        LibraryValue::Float(number) => Value::Double(*number),
        LibraryValue::String(text) => text.as_str().into(),
        LibraryValue::List(items) => items.iter().map(|item| import(item, budget)).collect::<EvalResult>()?,
        LibraryValue::Map(map) => {
            let entry = |(key, value): (&Key, _)| Ok((import(&key.into(), budget)?, import(value, budget)?));
            Value::map(map.map.iter().map(entry).collect::<EvalResult<Vec<_>>>()?)
        }
        LibraryValue::Timestamp(time) => {
            Value::Foreign(Arc::new(LibraryValue::Timestamp(time.to_utc().fixed_offset())))
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => Value::optional(optional.value().map(|value| import(value, budget)).transpose()?),
            Err(_) => Value::Foreign(Arc::new(other.clone())),
        },
    })
}
