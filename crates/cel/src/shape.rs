//! Finds misspelt fields before an expression is relied on.

use crate::Value;
use crate::tree::{Loop, Node, Operation};

/// What is known of a value before there is one, such as from a schema.
pub trait Shape: Copy {
    /// The error says that there is no such field.
    fn field(self, name: &str) -> Result<Self, String>;
    /// `None` unless this may be a list.
    fn entry(self) -> Option<Self>;
    fn may_be_boolean(self) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Unknown;

impl Shape for Unknown {
    fn field(self, _: &str) -> Result<Self, String> {
        Ok(self)
    }

    fn entry(self) -> Option<Self> {
        Some(self)
    }

    fn may_be_boolean(self) -> bool {
        true
    }
}

pub(crate) fn check_condition<S: Shape>(tree: &Node, variables: &[S], unknown: S) -> Result<(), String> {
    let shape = visit(tree, &mut variables.to_vec(), unknown)?;
    let may_be_boolean = match &tree.operation {
        Operation::Constant(value) => value.as_bool().is_some(),
        Operation::Binary(operator) => operator.strength() == 0,
        Operation::Loop { kind, .. } => matches!(kind, Loop::All | Loop::Exists | Loop::ExistsOne),
        Operation::List | Operation::Map | Operation::Negate | Operation::OptionalField(_) => false,
        _ => shape.may_be_boolean(),
    };
    if may_be_boolean { Ok(()) } else { Err("it must give true or false".to_owned()) }
}

fn visit<S: Shape>(node: &Node, scope: &mut Vec<S>, unknown: S) -> Result<S, String> {
    let Some((first, others)) = node.operands.split_first() else {
        return Ok(if let Operation::Variable(position) = node.operation {
            scope[position]
        } else {
            unknown
        });
    };
    let (first, outer) = (visit(first, scope, unknown)?, scope.len());
    let entry = first.entry().unwrap_or(unknown);
    match node.operation {
        Operation::Loop { pair: true, .. } => scope.extend([unknown, entry]),
        Operation::Loop { .. } => scope.push(entry),
        Operation::Bind => scope.push(first),
        Operation::MapOptional { .. } => scope.push(unknown),
        _ => {}
    }
    others.iter().try_for_each(|operand| visit(operand, scope, unknown).map(drop))?;
    scope.truncate(outer);
    match (&node.operation, others) {
        (Operation::Field(name) | Operation::OptionalField(name), _) => first.field(name),
        (Operation::Has(name), _) => first.field(name).map(|_| unknown),
        (Operation::Index, [Node { operation: Operation::Constant(Value::Text(key)), .. }]) => {
            first.field(key)
        }
        (Operation::Index, _) => Ok(entry),
        _ => Ok(unknown),
    }
}
