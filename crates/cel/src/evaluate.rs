//! Walks a tree to its value.

use crate::tree::{Loop, Node, Operation};
use crate::{Budget, Fault, Outcome, Value, operators};

pub(crate) struct Machine<'a> {
    pub variables: &'a mut Vec<Value>,
    pub budget: &'a mut Budget,
}

impl Machine<'_> {
    pub fn run(&mut self, Node { operation, operands, .. }: &Node) -> Outcome {
        self.budget.spend(1)?;
        match operation {
            Operation::Constant(value) => Ok(value.clone()),
            Operation::Variable(position) => Ok(self.variables.get(*position).cloned().unwrap_or_default()),
            Operation::Field(name) => operators::field(&self.run(&operands[0])?, name, false),
            Operation::OptionalField(name) => operators::field(&self.run(&operands[0])?, name, true),
            Operation::Has(name) => operators::has(&self.run(&operands[0])?, name).map(Value::Bool),
            Operation::Index | Operation::OptionalIndex => {
                let (holder, key) = (self.run(&operands[0])?, self.run(&operands[1])?);
                self.budget.read(key.bytes())?;
                operators::index(&holder, &key, matches!(operation, Operation::OptionalIndex))
            }
            Operation::Logic { settled_by } => {
                self.settle(*settled_by, operands.iter(), |machine, operand| machine.truth(operand))
            }
            Operation::Not => Ok(Value::Bool(!self.truth(&operands[0])?)),
            Operation::Negate => operators::negate(&self.run(&operands[0])?),
            Operation::Choice => {
                let chosen = if self.truth(&operands[0])? { 1 } else { 2 };
                self.run(&operands[chosen])
            }
            Operation::Binary(operator) => {
                let (left, right) = (self.run(&operands[0])?, self.run(&operands[1])?);
                operator.apply(&left, &right, self.budget)
            }
            Operation::List => self.list(operands),
            Operation::Map => self.map(operands),
            Operation::IfPresent => self.run(&operands[0]),
            Operation::Loop { kind, pair } => self.each(*kind, *pair, operands),
            Operation::Bind => {
                let value = self.run(&operands[0])?;
                self.seeing([value], |machine| machine.run(&operands[1]))
            }
            Operation::MapOptional { flat } => self.map_optional(*flat, operands),
            Operation::Matches(pattern, bytes) => match self.run(&operands[0])? {
                Value::Text(text) => self
                    .budget
                    .spend(crate::pattern::cost(&text, *bytes))
                    .map(|()| Value::Bool(pattern.is_match(&text))),
                other => Err(Fault::mismatch("matches()", &[&other])),
            },
            Operation::Call(function) => {
                let mut arguments = Vec::with_capacity(operands.len());
                for operand in operands {
                    if !(matches!(arguments[..], [Value::Optional(Some(_))]) && function.is_fallback()) {
                        arguments.push(self.run(operand)?);
                    }
                }
                function.call(&arguments, self.budget)
            }
        }
    }

    /// Whatever was made on the way to a truth is gone again.
    fn truth(&mut self, node: &Node) -> Outcome<bool> {
        let made = self.budget.made;
        let value = self.run(node);
        self.budget.made = made;
        value.and_then(|value| value.as_bool().ok_or_else(|| Fault::mismatch("a condition", &[&value])))
    }

    /// As CEL has it, a part that settles the outcome outweighs a fault in any other.
    fn settle<T>(
        &mut self,
        settled_by: bool,
        parts: impl Iterator<Item = T>,
        mut truth: impl FnMut(&mut Self, T) -> Outcome<bool>,
    ) -> Outcome {
        let mut first_fault = None;
        for part in parts {
            match truth(self, part) {
                Ok(truth) if truth == settled_by => return Ok(Value::Bool(truth)),
                Ok(_) => {}
                Err(Fault::OverBudget) => return Err(Fault::OverBudget),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        first_fault.map_or(Ok(Value::Bool(!settled_by)), Err)
    }

    fn seeing<T>(&mut self, values: impl IntoIterator<Item = Value>, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.variables.len();
        self.variables.extend(values);
        let outcome = work(self);
        self.variables.truncate(before);
        outcome
    }

    fn entry(&mut self, node: &Node) -> Outcome<Option<Value>> {
        self.budget.make(2 * size_of::<Value>())?;
        match (&node.operation, self.run(node)?) {
            (Operation::IfPresent, Value::Optional(value)) => Ok(value.as_deref().cloned()),
            (Operation::IfPresent, other) => Err(Fault::mismatch("?", &[&other])),
            (_, value) => Ok(Some(value)),
        }
    }

    fn list(&mut self, operands: &[Node]) -> Outcome {
        operands.iter().filter_map(|operand| self.entry(operand).transpose()).collect()
    }

    fn map(&mut self, operands: &[Node]) -> Outcome {
        let mut entries = Vec::new();
        for pair in operands.chunks_exact(2) {
            let key = self.run(&pair[0])?;
            if !matches!(key, Value::Text(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
                return Err(Fault::mismatch("a map's key", &[&key]));
            }
            self.budget.read(key.bytes())?;
            entries.extend(self.entry(&pair[1])?.map(|value| (key, value)));
        }
        Ok(Value::map(entries))
    }

    fn map_optional(&mut self, flat: bool, operands: &[Node]) -> Outcome {
        match self.run(&operands[0])? {
            Value::Optional(Some(value)) => {
                let mapped = self.seeing([(*value).clone()], |machine| machine.run(&operands[1]))?;
                Ok(if flat { mapped } else { Value::optional(Some(mapped)) })
            }
            none @ Value::Optional(None) => Ok(none),
            other => Err(Fault::mismatch("optMap()", &[&other])),
        }
    }

    fn each(&mut self, kind: Loop, pair: bool, operands: &[Node]) -> Outcome {
        let range = self.run(&operands[0])?;
        if !matches!(range, Value::List(_) | Value::Map(_)) {
            return Err(Fault::mismatch("a loop", &[&range]));
        }
        let items = range.items().iter().zip(0..).map(|(item, index)| match pair {
            true => (Value::Int(index), Some(item.clone())),
            false => (item.clone(), None),
        });
        let entries = range.entries().iter().map(|(key, value)| (key.clone(), pair.then(|| value.clone())));
        let (rounds, body) = (items.chain(entries), &operands[operands.len() - 1]);
        if matches!(kind, Loop::All | Loop::Exists) {
            return self.settle(kind == Loop::Exists, rounds, |machine, (first, second)| {
                machine.seeing([first].into_iter().chain(second), |machine| machine.truth(body))
            });
        }

        let only_filters = matches!(kind, Loop::Filter | Loop::ExistsOne);
        let filter = (only_filters || operands.len() == 3).then(|| &operands[1]);
        let mut kept = Vec::new();
        for (first, second) in rounds {
            self.seeing([first.clone()].into_iter().chain(second), |machine| {
                if filter.map_or(Ok(true), |filter| machine.truth(filter))? {
                    machine.budget.make(2 * size_of::<Value>())?;
                    machine.budget.read(if kind == Loop::Map { first.bytes() } else { 0 })?;
                    kept.push((first.clone(), if only_filters { first } else { machine.run(body)? }));
                }
                Outcome::Ok(())
            })?;
        }
        Ok(match kind {
            Loop::ExistsOne => Value::Bool(kept.len() == 1),
            Loop::Map => Value::map(kept),
            _ => kept.into_iter().map(|(_, value)| value).collect(),
        })
    }
}
