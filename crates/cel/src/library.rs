//! Calls into the standard and Kubernetes function libraries, which have values of their own.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, LiteralValue};
use kube_cel::cel::objects::{Key, OptionalValue};
use kube_cel::cel::{Context, ExecutionError, IdedExpr, Value as Theirs};

use crate::{Budget, Fault, Outcome, Value};

/// What one value takes on its way through a call.
const BYTES_PER_VALUE: usize = 96;
const STEPS_PER_CALL: usize = 30;

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

/// The library does not list its functions, but a call fails in another way if there is one.
pub(crate) fn has(name: &str) -> bool {
    let args = vec![node(Expr::Literal(LiteralValue::Null)); 4];
    let call = node(Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args }));
    !matches!(FUNCTIONS.resolve(&call), Err(ExecutionError::UndeclaredReference(_)))
}

pub(crate) fn operate(symbol: &str, left: &Value, right: &Value, budget: &mut Budget) -> Outcome {
    call(&format!("_{symbol}_"), false, &[left.clone(), right.clone()], budget).map_err(|fault| match fault {
        Fault::Other(_) => Fault::mismatch(symbol, &[left, right]),
        fault => fault,
    })
}

pub(crate) fn call(name: &str, is_method: bool, arguments: &[Value], budget: &mut Budget) -> Outcome {
    let made = budget.made;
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
    budget.made = made;
    import(&result.ok_or_else(|| Fault::failed(name))?, budget)
}

/// For the calls whose work or result can be far larger than their arguments.
fn charge_in_advance(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome<()> {
    budget.spend(STEPS_PER_CALL)?;
    match (name, arguments) {
        ("lists.range", [Value::Int(count)]) => {
            budget.make(usize::try_from(*count).unwrap_or(0).saturating_mul(BYTES_PER_VALUE))
        }
        ("replace", [Value::Text(text), Value::Text(old), Value::Text(new), ..]) => {
            budget.make(text.matches(&**old).count().saturating_mul(new.len()))
        }
        ("split", [Value::Text(text), Value::Text(joint), ..]) => {
            budget.make(text.matches(&**joint).count() * BYTES_PER_VALUE)
        }
        ("join", [Value::List(items), Value::Text(joint)]) => {
            budget.make(items.len().saturating_mul(joint.len()))
        }
        // A precision asks for up to this many digits.
        ("format", [Value::Text(text), ..]) => budget.make(text.matches("%.").count() << 16),
        ("indexOf" | "lastIndexOf", [Value::Text(text), Value::Text(part), ..]) => {
            budget.read(text.len().saturating_mul(part.len()))
        }
        // Each part of a name may get a complaint of its own.
        ("validate", [_, Value::Text(text)]) => budget.make(text.matches('.').count() * 4 * BYTES_PER_VALUE),
        ("distinct", [Value::List(items)]) => budget.spend(items.len().saturating_pow(2)),
        (_, [Value::List(these), Value::List(those)]) => {
            budget.spend(these.len().saturating_mul(those.len()))
        }
        _ => Ok(()),
    }
}

fn export(value: &Value, budget: &mut Budget) -> Outcome<Theirs> {
    budget.make(BYTES_PER_VALUE + value.bytes())?;
    Ok(match value {
        Value::Null => Theirs::Null,
        Value::Bool(value) => Theirs::Bool(*value),
        Value::Int(number) => Theirs::Int(*number),
        Value::Uint(number) => Theirs::UInt(*number),
        Value::Double(number) => Theirs::Float(*number),
        Value::Text(text) => (**text).into(),
        Value::List(items) => {
            items.iter().map(|item| export(item, budget)).collect::<Outcome<Vec<_>>>()?.into()
        }
        Value::Map(entries) => {
            let entry = |(key, value): &(Value, Value)| {
                let exported = TryInto::<Key>::try_into(export(key, budget)?);
                Ok((exported.map_err(|_| Fault::mismatch("a map's key", &[key]))?, export(value, budget)?))
            };
            entries.iter().map(entry).collect::<Outcome<HashMap<_, _>>>()?.into()
        }
        Value::Optional(None) => Theirs::Opaque(Arc::new(OptionalValue::none())),
        Value::Optional(Some(value)) => Theirs::Opaque(Arc::new(OptionalValue::of(export(value, budget)?))),
        Value::Foreign(value) => (**value).clone(),
    })
}

fn import(value: &Theirs, budget: &mut Budget) -> Outcome {
    let bytes = match value {
        Theirs::String(text) => text.len(),
        Theirs::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    budget.make(size_of::<Value>() + bytes)?;
    Ok(match value {
        Theirs::Null => Value::Null,
        Theirs::Bool(value) => Value::Bool(*value),
        Theirs::Int(number) => Value::Int(*number),
        Theirs::UInt(number) => Value::Uint(*number),
        Theirs::Float(number) => Value::Double(*number),
        Theirs::String(text) => text.as_str().into(),
        Theirs::List(items) => items.iter().map(|item| import(item, budget)).collect::<Outcome>()?,
        Theirs::Map(map) => {
            let entry = |(key, value): (&Key, _)| Ok((import(&key.into(), budget)?, import(value, budget)?));
            Value::map(map.map.iter().map(entry).collect::<Outcome<Vec<_>>>()?)
        }
        Theirs::Timestamp(time) => Value::Foreign(Arc::new(Theirs::Timestamp(time.to_utc().fixed_offset()))),
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => Value::optional(optional.value().map(|it| import(it, budget)).transpose()?),
            Err(_) => Value::Foreign(Arc::new(other.clone())),
        },
    })
}
