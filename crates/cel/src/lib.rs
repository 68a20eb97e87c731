//! The Common Expression Language, for expressions that users write.
//!
//! A [`Program`] is compiled against the names of its variables, so a misspelt variable or function
//! shows before it runs. It runs under a [`Budget`] of steps, which gives the same outcome on any
//! machine. No [`Fault`] quotes a value, since values may be secret.
//!
//! The language is interpreted here, and Kubernetes' function libraries come from `kube-cel`. That
//! crate's own interpreter has no limit on cost, copies an object at each field that it selects,
//! reads `!!x` as `!x`, and gives `false` for a field of something that has no fields.

mod budget;
mod evaluate;
mod functions;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod library;
mod operators;
mod parser;
mod pattern;
mod selections;
mod shape;
#[cfg(test)]
mod tests;
mod tokens;
mod tree;
mod url;
mod value;

pub use budget::{Budget, until_stopped};
pub use shape::Shape;
pub use value::Value;

/// Of an expression, in bytes.
pub const MAX_LENGTH: usize = 32 << 10;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("the object has no {0:?}; test for it with has()")]
    NoSuchKey(String),
    #[error("it is over the limit of time or memory")]
    OverBudget,
    #[error("it gave neither true nor false")]
    NotBoolean,
    #[error("{0}")]
    Other(String),
}

impl Fault {
    fn mismatch(operation: &str, operands: &[&Value]) -> Self {
        let types: Vec<_> = operands.iter().map(|operand| operand.type_name()).collect();
        Self::Other(format!("{operation} does not fit its operands ({})", types.join(", ")))
    }

    fn failed(function: &str) -> Self {
        Self::Other(format!("{function}() failed"))
    }
}

type Outcome<T = Value> = Result<T, Fault>;

pub struct Program(tree::Node);

impl Program {
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("it is over the limit of {MAX_LENGTH} bytes"));
        }
        parser::parse(source, variables).map(Self)
    }

    /// As [`Self::compile`], refusing what plainly cannot give true or false.
    pub fn condition(source: &str, variables: &[&str]) -> Result<Self, String> {
        let program = Self::compile(source, variables)?;
        program.check_condition(&vec![shape::Unknown; variables.len()], shape::Unknown)?;
        Ok(program)
    }

    /// Whether the fields that it names exist in variables of these shapes, and it can be true or false.
    pub fn check_condition<S: Shape>(&self, variables: &[S], unknown: S) -> Result<(), String> {
        shape::check_condition(&self.0, variables, unknown)
    }

    /// For each use of the variable at this position, the constant keys that it selects. Nothing else
    /// of the variable can affect the outcome.
    pub fn selections(&self, variable: usize) -> Vec<Vec<&str>> {
        let mut found = Vec::new();
        selections::collect(&self.0, variable, &mut found);
        found
    }

    /// `variables` holds one value for each name that it was compiled with, and is left as it was.
    pub fn evaluate(&self, variables: &mut Vec<Value>, budget: &mut Budget) -> Result<Value, Fault> {
        budget.made = 0;
        evaluate::Machine { variables, budget }.run(&self.0)
    }

    pub fn holds(&self, variables: &mut Vec<Value>, budget: &mut Budget) -> Result<bool, Fault> {
        self.evaluate(variables, budget)?.as_bool().ok_or(Fault::NotBoolean)
    }
}
