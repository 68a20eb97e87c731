//! An expression, with its names resolved.

use crate::Value;
use crate::functions::Function;
use crate::operators::Binary;

pub(crate) struct Node {
    pub operation: Operation,
    pub operands: Vec<Node>,
    pub height: usize,
    /// The most levels that it can put around a value.
    pub wrapping: usize,
}

pub(crate) enum Operation {
    Constant(Value),
    /// A position among the program's variables, after which come those of the loops around it.
    Variable(usize),
    Field(Box<str>),
    Has(Box<str>),
    OptionalField(Box<str>),
    Index,
    OptionalIndex,
    /// `&&` or `||` over any number of operands, by the value that settles it.
    Logic {
        settled_by: bool,
    },
    Not,
    Negate,
    Choice,
    Binary(Binary),
    List,
    /// Keys and values in turn.
    Map,
    /// An entry of a list or map that is left out if it has no value.
    IfPresent,
    /// What is looped over, perhaps a filter, and the body. With `pair`, two variables are bound.
    Loop {
        kind: Loop,
        pair: bool,
    },
    /// A value, and the body that sees it.
    Bind,
    /// `optMap`, or with `flat`, `optFlatMap`.
    MapOptional {
        flat: bool,
    },
    /// With a pattern that was written out, and so is compiled once.
    /// With its compiled size.
    Matches(regex::Regex, usize),
    Call(Function),
}

impl Operation {
    /// See [`Node::wrapping`].
    pub fn wrapping(&self, operands: &[Node]) -> usize {
        let most = |nodes: &[Node]| nodes.iter().map(|node| node.wrapping).max().unwrap_or(0);
        match self {
            // The body wraps what its variable holds, which is wrapped already.
            Self::Loop { .. } | Self::Bind | Self::MapOptional { .. } => {
                1 + operands[0].wrapping + most(&operands[1..])
            }
            Self::List | Self::Map => 1 + most(operands),
            Self::Call(function) if function.wraps() => 1 + most(operands),
            _ => most(operands),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
}
