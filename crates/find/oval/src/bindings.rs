//! The values of variables: those that the caller gives, and those computed so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::EvalError::Content;
use crate::{Datatype, EvalError, Value};

/// The values of external variables, by id.
pub type Bindings = BTreeMap<String, Vec<String>>;

pub(crate) type Values = Arc<[Value<'static>]>;

#[derive(Default)]
pub(crate) struct Variables<'d>(pub HashMap<&'d str, Result<(Datatype, Values), EvalError>>);

impl Variables<'_> {
    pub fn get(&self, id: &str) -> Result<(Datatype, Values), EvalError> {
        self.0.get(id).cloned().unwrap_or_else(|| Err(Content(format!("there is no variable {id}"))))
    }
}
