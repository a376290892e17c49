//! The rows of one table that a caller may see and that pass a condition.

use std::sync::Arc;

use super::Runner;
use crate::catalog::Table;
use crate::error::Result;
use crate::query::syntax::Expr;
use crate::query::{Cover, Inputs, Scope, fold};
use crate::value::{Object, Value};

/// The table's rule and a WHERE, both folded.
#[derive(Debug)]
pub struct Selection {
    pub table: Arc<Table>,
    pub rule: Arc<Expr>,
    pub filter: Expr,
}

impl Selection {
    pub fn new(runner: &Runner, table: Arc<Table>, filter: Option<&Expr>, scope: &Scope) -> Result<Self> {
        let rule = runner.select_rule(runner.sight(&table, scope), scope)?;
        Self::under(rule, table, filter, scope)
    }

    /// With another rule than the one for SELECT.
    pub fn under(rule: Arc<Expr>, table: Arc<Table>, filter: Option<&Expr>, scope: &Scope) -> Result<Self> {
        let filter = filter.map_or(Ok(Expr::TRUE), |filter| fold(filter, scope, &*table))?;
        Ok(Self { table, rule, filter })
    }

    /// The rule on the stored row, then the condition on what the rule lets through.
    pub fn admit(&self, runner: &Runner, stored: &Object, scope: &Scope) -> Result<Option<Value>> {
        let Some(row) = self.see(runner, stored, scope)? else { return Ok(None) };
        Ok(scope.on(&row).test(&self.filter)?.then_some(row))
    }

    pub fn see(&self, runner: &Runner, stored: &Object, scope: &Scope) -> Result<Option<Value>> {
        runner.sight(&self.table, scope).see(stored, &self.rule, scope)
    }

    pub fn cover(&self, runner: &Runner, scope: &Scope) -> Cover {
        runner.sight(&self.table, scope).cover(&self.rule, &self.filter)
    }

    /// The whole test as one expression, if it reads nothing but the stored row.
    pub(super) fn closed(&self, runner: &Runner, scope: &Scope) -> Option<Expr> {
        let test = Expr::And(vec![(*self.rule).clone(), self.filter.clone()]);
        let inputs = Inputs::of(&test, &|_| None);
        let open = inputs.records
            || inputs.clock
            || inputs.random.is_some()
            || !inputs.params.is_empty()
            || !inputs.functions.is_empty();
        let sight = runner.sight(&self.table, scope);
        let stored = inputs.fields.iter().all(|field| sight.shows_stored(std::slice::from_ref(field)));
        (!open && stored && self.table.computed().next().is_none()).then_some(test)
    }
}
