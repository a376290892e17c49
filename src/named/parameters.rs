//! Finds the variables that statements read without setting them. Those are a named query's parameters.

use std::collections::BTreeSet;

use crate::query::PROTECTED_PARAMS;
use crate::query::syntax::{Command, Expr, Output, Verb};
use crate::value::Text;

/// These name a row wherever they stand.
const ROW_VARIABLES: [&str; 3] = ["this", "self", "parent"];

pub fn free_variables<'a>(statements: impl Iterator<Item = &'a Expr>) -> BTreeSet<Text> {
    let mut search = Search {
        bound: PROTECTED_PARAMS.into_iter().chain(ROW_VARIABLES).collect(),
        free: BTreeSet::new(),
    };
    for statement in statements {
        search.visit(statement);
    }
    search.free
}

struct Search<'a> {
    /// Those that have been set at this point.
    bound: Vec<&'a str>,
    free: BTreeSet<Text>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, expr: &'a Expr) {
        let outer = self.bound.len();
        match expr {
            Expr::Param(name) if !self.bound.contains(&name.as_str()) => _ = self.free.insert(name.clone()),
            Expr::Let(name, binding) => {
                self.visit(&binding.1);
                // It lasts until the end of the block around it.
                self.bound.push(name);
                return;
            }
            Expr::For(name, pair) => {
                self.visit(&pair[0]);
                self.bound.push(name);
                self.visit(&pair[1]);
            }
            Expr::Closure(lambda) => {
                self.bound.extend(lambda.params.iter().map(|(name, _)| name.as_str()));
                self.visit(&lambda.body);
            }
            Expr::Command(command) if let Command::Write(write) = &**command => {
                if matches!(write.verb, Verb::Insert { .. }) {
                    self.bound.push("input");
                }
                let returned = match &write.output {
                    Some(Output::Projected(projection)) => projection.fields(),
                    _ => &[],
                };
                expr.for_each_child(&mut |child, _| {
                    let length = self.bound.len();
                    if returned.iter().any(|field| std::ptr::eq(&field.expr, child)) {
                        self.bound.extend(["before", "after"]);
                    }
                    self.visit(child);
                    self.bound.truncate(length);
                });
            }
            _ => expr.for_each_child(&mut |child, _| self.visit(child)),
        }
        self.bound.truncate(outer);
    }
}
