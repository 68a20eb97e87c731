//! Finds misspelt names before an expression is relied on. The interpreter has no type checker.

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube_cel::cel::{Context, ExecutionError, IdedExpr};

use crate::schema::Place;

pub fn check(condition: &IdedExpr, object: Place<'_>) -> Result<(), String> {
    let functions = Context::default().with_all();
    let mut scope = Scope { functions, variables: vec![("object", object)], anything: object.anything() };
    let place = scope.visit(condition)?;
    match &condition.expr {
        Expr::Literal(LiteralValue::Boolean(_))
        | Expr::Call(_)
        | Expr::Comprehension(_)
        | Expr::Select(_)
            if place.may_be_boolean() =>
        {
            Ok(())
        }
        _ => Err("it must give true or false".to_owned()),
    }
}

pub fn is_operator(function: &str) -> bool {
    !function.starts_with(char::is_alphabetic)
}

struct Scope<'a> {
    functions: Context<'static>,
    variables: Vec<(&'a str, Place<'a>)>,
    anything: Place<'a>,
}

impl<'a> Scope<'a> {
    /// Where in the object the value comes from, as far as that can be told.
    fn visit(&mut self, node: &'a IdedExpr) -> Result<Place<'a>, String> {
        match &node.expr {
            Expr::Ident(name) => {
                return self
                    .variable(name)
                    .ok_or_else(|| format!("there is no variable {name:?}, only \"object\""));
            }
            Expr::Select(select) => {
                let field = self.visit(&select.operand)?.field(&select.field)?;
                return Ok(if select.test { self.anything } else { field });
            }
            Expr::Call(call) => return self.visit_call(call),
            Expr::Comprehension(each) => {
                let entry = self.visit(&each.iter_range)?.entry().unwrap_or(self.anything);
                self.variables
                    .extend([(each.iter_var.as_str(), entry), (each.accu_var.as_str(), self.anything)]);
                self.visit(&each.loop_step)?;
                self.variables.truncate(self.variables.len() - 2);
            }
            Expr::List(list) => list.elements.iter().try_for_each(|element| self.visit(element).map(drop))?,
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key)?;
                        self.visit(&entry.value)?;
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        Ok(self.anything)
    }

    fn visit_call(&mut self, call: &'a CallExpr) -> Result<Place<'a>, String> {
        let function = match call.target.as_deref() {
            // As in sets.contains().
            Some(IdedExpr { expr: Expr::Ident(library), .. })
                if self.variable(library).is_none()
                    && self.is_function(&format!("{library}.{}", call.func_name)) =>
            {
                None
            }
            Some(target) => self.visit(target).map(|_| Some(&call.func_name))?,
            None => Some(&call.func_name),
        };
        if let Some(unknown) = function.filter(|name| !is_operator(name) && !self.is_function(name)) {
            return Err(format!("there is no function {unknown}()"));
        }
        let places = call.args.iter().map(|argument| self.visit(argument)).collect::<Result<Vec<_>, _>>()?;
        match (call.func_name.as_str(), &places[..], call.args.last().map(|key| &key.expr)) {
            (operators::INDEX, [map, _], Some(Expr::Literal(LiteralValue::String(key)))) => {
                map.field(key.inner())
            }
            (operators::INDEX, [list, _], _) => Ok(list.entry().unwrap_or(self.anything)),
            _ => Ok(self.anything),
        }
    }

    fn variable(&self, name: &str) -> Option<Place<'a>> {
        self.variables.iter().rev().find(|(known, _)| *known == name).map(|(_, place)| *place)
    }

    /// The library does not list its functions, but a call fails in another way if there is one.
    fn is_function(&self, name: &str) -> bool {
        let args = vec![IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) }; 4];
        let call =
            IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args }) };
        !matches!(self.functions.resolve(&call), Err(ExecutionError::UndeclaredReference(_)))
    }
}
