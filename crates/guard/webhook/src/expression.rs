//! CEL conditions on `object`.

use serde::Deserialize;
use stanchion_cel::{Budget, CompileError, Program, Shape, Value};

use crate::schema::Place;

const MAX_LENGTH: usize = 2048;
/// Some tens of milliseconds.
const MAX_STEPS: usize = 2_000_000;

/// Runs work on expressions where it neither stalls nor takes down other reviews.
pub async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|_| "the CEL interpreter failed on it".to_owned())
}

pub struct Condition(Program);

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("it is over the limit of {MAX_LENGTH} bytes"));
        }
        Program::condition(source, &["object"]).map(Self).map_err(|error| error.to_string())
    }

    /// Whether the fields that it names exist, and it can be true or false.
    pub fn check(&self, object: Place<'_>) -> Result<(), String> {
        self.0.check_condition(&[object], object.anything()).map_err(|error| error.to_string())
    }

    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        let object = Value::deserialize(object).map_err(|error| error.to_string())?;
        self.0.holds(&mut vec![object], &mut Budget::new(MAX_STEPS)).map_err(|fault| fault.to_string())
    }
}

impl Shape for Place<'_> {
    fn field(self, name: &str) -> Result<Self, CompileError> {
        Place::field(self, name).map_err(CompileError::UnknownField)
    }

    fn entry(self) -> Option<Self> {
        Place::entry(self)
    }

    fn may_be_boolean(self) -> bool {
        Place::may_be_boolean(self)
    }
}
