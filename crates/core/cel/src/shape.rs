//! Checks an expression against the shapes of its variables, to find misspelt fields before it runs.

use crate::tree::{Loop, Node, Operation};
use crate::{CompileError, Value};

/// What is known about a value before evaluation, for example from a schema.
pub trait Shape: Copy {
    /// Returns the shape of a field, or [`CompileError::UnknownField`].
    fn field(self, name: &str) -> Result<Self, CompileError>;
    /// Returns the shape of a list's items, or `None` if this cannot be a list.
    fn entry(self) -> Option<Self>;
    fn may_be_boolean(self) -> bool;
}

/// The shape of a value about which nothing is known. It allows everything.
#[derive(Clone, Copy)]
pub(crate) struct Unknown;

impl Shape for Unknown {
    fn field(self, _: &str) -> Result<Self, CompileError> {
        Ok(self)
    }

    fn entry(self) -> Option<Self> {
        Some(self)
    }

    fn may_be_boolean(self) -> bool {
        true
    }
}

/// Checks that every selected field exists, and that the expression can give a boolean.
pub(crate) fn check_condition<S: Shape>(
    tree: &Node,
    variables: &[S],
    unknown: S,
) -> Result<(), CompileError> {
    let shape = visit(tree, &mut variables.to_vec(), unknown)?;
    let may_be_boolean = match &tree.operation {
        Operation::Constant(value) => value.as_bool().is_some(),
        Operation::Binary(operator) => operator.precedence() == 0,
        Operation::Loop { kind, .. } => matches!(kind, Loop::All | Loop::Exists | Loop::ExistsOne),
        Operation::List | Operation::Map | Operation::Negate | Operation::OptionalField(_) => false,
        _ => shape.may_be_boolean(),
    };
    if may_be_boolean { Ok(()) } else { Err(CompileError::NotBoolean) }
}

/// Infers a node's shape, checking each field selection below it.
fn visit<S: Shape>(node: &Node, scope: &mut Vec<S>, unknown: S) -> Result<S, CompileError> {
    if let Operation::Variable(position) = node.operation {
        return Ok(scope[position]);
    }
    let Some((first, others)) = node.operands.split_first() else { return Ok(unknown) };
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
        (Operation::Index, [key]) if let Some(Value::Text(key)) = key.constant() => first.field(key),
        (Operation::Index, _) => Ok(entry),
        _ => Ok(unknown),
    }
}
