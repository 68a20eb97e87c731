//! From tokens to a tree. Macros are expanded, and names resolved, on the way.

use crate::functions::{self, Function};
use crate::operators::Binary;
use crate::tokens::{self, Mistake, Token};
use crate::tree::{Loop, Node, Operation};
use crate::{Value, pattern};

/// Bounds the stack of everything that walks a tree.
const MAX_DEPTH: usize = 64;
/// And of everything that walks a value.
const MAX_WRAPPING: usize = 128;
/// For the compiled patterns of one expression together.
const MAX_PATTERN_BYTES: usize = 64 << 20;
const TYPES: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];

type Parsed<T = Node> = Result<T, Mistake>;

pub(crate) fn parse(source: &str, variables: &[&str]) -> Result<Node, String> {
    let parsed = tokens::split(source).and_then(|tokens| {
        let mut parser = Parser { tokens, next: 0, depth: 0, pattern_bytes: 0, scope: variables.to_vec() };
        let tree = parser.expression()?;
        if matches!(parser.peek(0), Token::End) {
            Ok(tree)
        } else {
            parser.fail("Syntax error: expected an operator")
        }
    });
    parsed.map_err(|(problem, at)| {
        let lines: Vec<_> = source[..at].split('\n').collect();
        format!("{problem} at {}:{}", lines.len(), lines[lines.len() - 1].chars().count() + 1)
    })
}

struct Parser<'s> {
    tokens: Vec<(Token<'s>, usize)>,
    next: usize,
    depth: usize,
    pattern_bytes: usize,
    scope: Vec<&'s str>,
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn word(&self, ahead: usize) -> &'s str {
        if let Token::Word(word) = self.peek(ahead) { word } else { "" }
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self.word(0) == word;
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.take(word) { Ok(()) } else { self.fail(format!("Syntax error: expected {word:?}")) }
    }

    fn name(&mut self) -> Parsed<&'s str> {
        let word = self.word(0);
        if !word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return self.fail("Syntax error: expected a name or a value");
        }
        self.next += 1;
        Ok(word)
    }

    fn fail<T>(&self, problem: impl Into<String>) -> Parsed<T> {
        Err((problem.into(), self.tokens[self.next.min(self.tokens.len() - 1)].1))
    }

    fn within_limit(&self, depth: usize) -> Parsed<()> {
        if depth > MAX_DEPTH {
            self.fail(format!("it is over the limit of {MAX_DEPTH} levels"))
        } else {
            Ok(())
        }
    }

    fn node(&self, operation: Operation, operands: Vec<Node>) -> Parsed {
        let height = 1 + operands.iter().map(|operand| operand.height).max().unwrap_or(0);
        let wrapping = operation.wrapping(&operands);
        if wrapping > MAX_WRAPPING {
            return self.fail(format!("its values can be over the limit of {MAX_WRAPPING} levels"));
        }
        self.within_limit(height).map(|()| Node { operation, operands, height, wrapping })
    }

    fn constant(&self, value: Value) -> Parsed {
        self.node(Operation::Constant(value), Vec::new())
    }

    fn expression(&mut self) -> Parsed {
        self.depth += 1;
        self.within_limit(self.depth)?;
        let mut tree = self.logic(true)?;
        if self.take("?") {
            let chosen = self.logic(true)?;
            self.expect(":")?;
            let otherwise = self.expression()?;
            tree = self.node(Operation::Choice, vec![tree, chosen, otherwise])?;
        }
        self.depth -= 1;
        Ok(tree)
    }

    fn logic(&mut self, settled_by: bool) -> Parsed {
        let mut operands = Vec::new();
        while operands.is_empty() || self.take(if settled_by { "||" } else { "&&" }) {
            operands.push(if settled_by { self.logic(false)? } else { self.binary(0)? });
        }
        if operands.len() == 1 {
            Ok(operands.remove(0))
        } else {
            self.node(Operation::Logic { settled_by }, operands)
        }
    }

    fn binary(&mut self, weakest: u8) -> Parsed {
        let mut tree = self.unary()?;
        while let Some(operator) = Binary::written(self.word(0)).filter(|it| it.strength() >= weakest) {
            self.next += 1;
            let right = self.binary(operator.strength() + 1)?;
            tree = self.node(Operation::Binary(operator), vec![tree, right])?;
        }
        Ok(tree)
    }

    fn unary(&mut self) -> Parsed {
        let mut signs = Vec::new();
        loop {
            signs.push(match (self.word(0), self.peek(1)) {
                ("!", _) => Operation::Not,
                ("-", next) if !matches!(next, Token::Integer(_)) => Operation::Negate,
                _ => break,
            });
            self.next += 1;
        }
        let operand = self.member()?;
        signs.into_iter().rev().try_fold(operand, |operand, sign| self.node(sign, vec![operand]))
    }

    fn member(&mut self) -> Parsed {
        let mut tree = self.primary()?;
        loop {
            tree = if self.take("[") {
                let operation = if self.take("?") { Operation::OptionalIndex } else { Operation::Index };
                let key = self.expression()?;
                self.expect("]")?;
                self.node(operation, vec![tree, key])?
            } else if !self.take(".") {
                return Ok(tree);
            } else if self.take("?") {
                let name = self.name()?;
                self.node(Operation::OptionalField(name.into()), vec![tree])?
            } else {
                let name = self.name()?;
                match self.take("(") {
                    true => self.method(tree, name)?,
                    false => self.node(Operation::Field(name.into()), vec![tree])?,
                }
            };
        }
    }

    fn primary(&mut self) -> Parsed {
        let sign = if self.take("-") { -1 } else { 1 };
        let value = match self.peek(0).clone() {
            Token::Integer(size) => match (sign * i128::from(size)).try_into() {
                Ok(number) => Value::Int(number),
                Err(_) => return self.fail("this is not a number that fits 64 bits"),
            },
            Token::Literal(value) => value,
            Token::Word("null") => Value::Null,
            Token::Word(word @ ("true" | "false")) => Value::Bool(word == "true"),
            _ if self.take("(") => return self.expression().and_then(|tree| self.expect(")").map(|()| tree)),
            _ if self.take("[") => return self.collection(Operation::List, "]"),
            _ if self.take("{") => return self.collection(Operation::Map, "}"),
            _ => return self.named(),
        };
        self.next += 1;
        self.constant(value)
    }

    fn collection(&mut self, operation: Operation, close: &str) -> Parsed {
        let mut operands = Vec::new();
        while !self.take(close) {
            let is_optional = self.take("?");
            if matches!(operation, Operation::Map) {
                operands.push(self.expression()?);
                self.expect(":")?;
            }
            let value = self.expression()?;
            operands.push(if is_optional { self.node(Operation::IfPresent, vec![value])? } else { value });
            if self.word(0) != close {
                self.expect(",")?;
            }
        }
        let known =
            |node: &Node| if let Operation::Constant(it) = &node.operation { Some(it.clone()) } else { None };
        match (&operation, operands.iter().map(known).collect()) {
            (Operation::List, Some(list)) => self.constant(list),
            _ => self.node(operation, operands),
        }
    }

    fn named(&mut self) -> Parsed {
        let name = self.name()?;
        if self.take("(") {
            return self.call(name, None);
        }
        if let Some(position) = self.scope.iter().rposition(|known| *known == name) {
            return self.node(Operation::Variable(position), Vec::new());
        }
        let qualified = format!("{name}.{}", self.word(1));
        if (self.word(0), self.word(2)) == (".", "(") && qualified == "cel.bind" {
            self.next += 3;
            let variable = self.name()?;
            self.expect(",")?;
            let value = self.expression()?;
            self.expect(",")?;
            let operands = self.body(value, &[variable], 1)?;
            return self.node(Operation::Bind, operands);
        }
        if (self.word(0), self.word(2)) == (".", "(") && Function::named(&qualified, false).is_some() {
            self.next += 3;
            return self.call(&qualified, None);
        }
        if TYPES.contains(&name) {
            return self.constant(functions::type_value(name));
        }
        self.next -= 1;
        let known: Vec<_> =
            self.scope.iter().filter(|it| !it.is_empty()).map(|it| format!("{it:?}")).collect();
        let only = if known.is_empty() { String::new() } else { format!(", only {}", known.join(", ")) };
        self.fail(format!("there is no variable {name:?}{only}"))
    }

    /// Up to and with the closing bracket.
    fn arguments(&mut self, mut operands: Vec<Node>) -> Parsed<Vec<Node>> {
        while !self.take(")") {
            operands.push(self.expression()?);
            if self.word(0) != ")" && !self.take(",") {
                return self.fail("Syntax error: expected \",\" or \")\"");
            }
        }
        Ok(operands)
    }

    /// `subject`, and the rest of a macro's arguments, which see `variables`.
    fn body(&mut self, subject: Node, variables: &[&'s str], at_most: usize) -> Parsed<Vec<Node>> {
        self.scope.extend(variables);
        let operands = self.arguments(vec![subject])?;
        self.scope.truncate(self.scope.len() - variables.len());
        match (2..=1 + at_most).contains(&operands.len()) {
            true => Ok(operands),
            false => self.fail("this macro has the wrong number of arguments"),
        }
    }

    fn method(&mut self, target: Node, name: &str) -> Parsed {
        let has_two = (self.word(1), self.word(3)) == (",", ",");
        let each = |kind, pair| Operation::Loop { kind, pair };
        let (operation, at_most) = match name {
            "all" => (each(Loop::All, has_two), 1),
            "exists" => (each(Loop::Exists, has_two), 1),
            "exists_one" | "existsOne" => (each(Loop::ExistsOne, has_two), 1),
            "filter" => (each(Loop::Filter, false), 1),
            "map" => (each(Loop::List, false), 2),
            "transformList" => (each(Loop::List, true), 2),
            "transformMap" => (each(Loop::Map, true), 2),
            "optMap" | "optFlatMap" => (Operation::MapOptional { flat: name == "optFlatMap" }, 1),
            _ => return self.call(name, Some(target)),
        };
        let mut variables = Vec::new();
        for _ in 0..if matches!(operation, Operation::Loop { pair: true, .. }) { 2 } else { 1 } {
            variables.push(self.name()?);
            self.expect(",")?;
        }
        let operands = self.body(target, &variables, at_most)?;
        self.node(operation, operands)
    }

    fn call(&mut self, name: &str, target: Option<Node>) -> Parsed {
        let function = Function::named(name, target.is_some());
        if function.is_none() && name != "has" {
            self.next -= 2;
            return self.fail(format!("there is no function {name}()"));
        }
        let mut operands = self.arguments(target.into_iter().collect())?;
        if function.as_ref().is_some_and(|function| operands.len() > function.most_arguments()) {
            return self.fail(format!("{name}() has too many arguments"));
        }
        match (function, &mut operands[..]) {
            (
                None,
                [
                    Node {
                        operation: Operation::Field(field) | Operation::OptionalField(field),
                        operands,
                        ..
                    },
                ],
            ) => self.node(Operation::Has(field.clone()), std::mem::take(operands)),
            (None, _) => self.fail("has() takes one field, as in has(a.b)"),
            (_, [_, Node { operation: Operation::Constant(Value::Text(pattern)), .. }])
                if name == "matches" =>
            {
                let (pattern, bytes) = pattern::compile(pattern).or_else(|problem| self.fail(problem))?;
                self.pattern_bytes += bytes;
                if self.pattern_bytes > MAX_PATTERN_BYTES {
                    return self
                        .fail(format!("its patterns are over the limit of {} MiB", MAX_PATTERN_BYTES >> 20));
                }
                operands.pop();
                self.node(Operation::Matches(pattern, bytes), operands)
            }
            (Some(function), _) => self.node(Operation::Call(function), operands),
        }
    }
}
