//! CEL conditions on `object`, with Kubernetes' libraries and under limits.
//!
//! The interpreter has no cost limit, so each loop and each call that can grow a value is wrapped in
//! a function that charges a budget. It also recurses, and can panic on odd input: use [`apart`].

mod names;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use kube_cel::cel::parser::Parser;
use kube_cel::cel::{Context, ExecutionError, IdedExpr, Value};

use crate::schema::{Fields, Place};

const MAX_LENGTH: usize = 2048;
const MAX_DEPTH: usize = 48;
/// Roughly, bytes of values made.
const MAX_COST: usize = 16 << 20;
const MAX_TIME: Duration = Duration::from_secs(1);
const CHARGE: &str = "charge@";

/// For the deepest expression that `MAX_LENGTH` allows, in an unoptimised build. Only what is used is resident.
pub const STACK_SIZE: usize = 64 << 20;

/// Runs work on expressions where it neither stalls nor takes down other reviews.
pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "the CEL interpreter failed on it".to_owned())
}

pub struct Condition {
    written: IdedExpr,
    metered: IdedExpr,
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("it is over the limit of {MAX_LENGTH} bytes"));
        }
        let written = Parser::new().max_recursion_depth(32).parse(source).map_err(|errors| {
            let first = errors.errors.first();
            first
                .map_or_else(String::new, |error| format!("{} at {}:{}", error.msg, error.pos.0, error.pos.1))
        })?;
        let mut metered = written.clone();
        meter(&mut metered, 0)?;
        let condition = Self { written, metered };
        condition.check(Fields::unknown().root().anything())?;
        Ok(condition)
    }

    /// Whether the variables, functions and fields that it names exist, and it can be true or false.
    pub fn check(&self, object: Place<'_>) -> Result<(), String> {
        names::check(&self.written, object)
    }

    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        let (started, spent) = (Instant::now(), AtomicUsize::new(0));
        let mut context = Context::default().with_all();
        context.add_function(CHARGE, move |value: Value| {
            let cost = weight(&value);
            if spent.fetch_add(cost, Ordering::Relaxed) + cost > MAX_COST || started.elapsed() > MAX_TIME {
                return Err(ExecutionError::function_error(CHARGE, ""));
            }
            Ok(value)
        });
        context.add_variable_from_value("object", to_cel(object));
        // The interpreter's other errors quote values, which may be secret.
        match context.resolve(&self.metered) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gave neither true nor false".to_owned()),
            Err(ExecutionError::NoSuchKey(key)) => {
                Err(format!("the object has no {key:?}; test for it with has()"))
            }
            Err(ExecutionError::FunctionError { function, .. }) if function == CHARGE => {
                Err("it is over the limit of time or memory".to_owned())
            }
            Err(ExecutionError::FunctionError { function, .. }) => Err(format!("{function}() failed")),
            Err(_) => Err("an operation does not fit its operands".to_owned()),
        }
    }
}

fn meter(node: &mut IdedExpr, depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is over the limit of {MAX_DEPTH} levels"));
    }
    let mut children = Vec::new();
    let mut grows = false;
    match &mut node.expr {
        Expr::Ident(_) | Expr::Literal(_) => {}
        Expr::Select(select) => children.push(&mut *select.operand),
        Expr::List(list) => {
            grows = true;
            children.extend(&mut list.elements);
        }
        Expr::Map(map) => {
            grows = true;
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    children.extend([&mut entry.key, &mut entry.value]);
                }
            }
        }
        Expr::Call(call) => {
            grows = call.func_name == operators::ADD || !names::is_operator(&call.func_name);
            children.extend(call.target.as_deref_mut().into_iter().chain(&mut call.args));
        }
        Expr::Comprehension(each) => {
            charge(&mut each.loop_cond);
            children.extend([&mut each.iter_range, &mut each.loop_step]);
        }
        Expr::Struct(_) | Expr::Unspecified => return Err("typed objects are not supported".to_owned()),
    }
    children.into_iter().try_for_each(|child| meter(child, depth + 1))?;
    if grows {
        charge(node);
    }
    Ok(())
}

fn charge(node: &mut IdedExpr) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: CHARGE.to_owned(), target: None, args });
}

fn weight(value: &Value) -> usize {
    32 + match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(all) => all.iter().map(weight).sum(),
        Value::Map(map) => map.map.values().map(weight).sum(),
        _ => 0,
    }
}

/// The library's own conversion makes whole numbers unsigned, which `+ 1` then refuses.
fn to_cel(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(all) => Value::List(Arc::new(all.iter().map(to_cel).collect())),
        Json::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run(source: &str) -> Result<bool, String> {
        let source = source.to_owned();
        let object = json!({"spec": {"size": 2, "disk": "2Gi", "tags": ["a", "b"]}, "many": vec![0; 300]});
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
        thread.spawn(move || Condition::compile(&source)?.holds(&object)).unwrap().join().unwrap()
    }

    #[test]
    fn conditions_have_the_macros_and_kubernetes_libraries() {
        for source in [
            "object.spec.size + 1 == 3 && size(object.spec.tags) == 2",
            "object.spec.tags.exists(tag, tag.upperAscii() == 'B') && object.spec.tags.map(t, t + t) == ['aa', 'bb']",
            "quantity(object.spec.disk).isGreaterThan(quantity('1Gi'))",
            "sets.contains(object.spec.tags, ['a']) && !has(object.status) && {'a': 1}['a'] == 1",
        ] {
            assert_eq!(run(source), Ok(true), "{source}");
        }
    }

    #[test]
    fn mistakes_and_excess_name_their_cause() {
        let doubling = format!("['aaaaaaaa']{}.size() > 0", ".map(a, a + a)".repeat(40));
        for (source, cause) in [
            ("object.spec.size ==", "at 1:"),
            ("", "at 1:"),
            ("self.spec.size == 1", "\"self\""),
            ("object.spec.disk.beginsWith('2')", "beginsWith"),
            ("'Running'", "true or false"),
            ("object.spec.size", "neither true nor false"),
            ("object.status.phase == 'A'", "has()"),
            ("object.many.all(a, object.many.all(b, object.many.all(c, true)))", "limit of time or memory"),
            (&doubling, "limit of time or memory"),
            (&("1+".repeat(1000) + "1"), "limit of 48 levels"),
            (&("(".repeat(1000) + &")".repeat(1000)), "at "),
            (&"1".repeat(3000), "limit of 2048 bytes"),
        ] {
            let error = run(source).unwrap_err();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
