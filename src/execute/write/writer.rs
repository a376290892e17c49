//! One write statement while it runs, and what its caller may do.

use std::cell::Cell;
use std::sync::Arc;

use super::relate::Ends;
use crate::catalog::Table;
use crate::catalog::visibility::Visibility;
use crate::error::Result;
use crate::execute::Runner;
use crate::plan::Tables;
use crate::query::Scope;
use crate::query::syntax::{Action, Role, Write};
use crate::store::Transaction;
use crate::value::{Object, Value};

pub struct Writer<'a> {
    pub runner: &'a Runner<'a>,
    pub transaction: &'a Transaction,
    pub statement: &'a Write,
    pub scope: Scope<'a>,
    /// What the statement gave for the row at hand, if its table has events. It is their `$input`.
    pub input: Value,
    pub results: Vec<Value>,
    /// The weight of `results`.
    pub held: usize,
    /// How many rows it has saved, as far as the caller may know.
    pub written: usize,
    /// Those of the edge that is being made.
    pub ends: Option<Ends>,
    pub has_read_tables: Cell<bool>,
}

impl Writer<'_> {
    /// For a write that this one brings about.
    pub fn for_statement<'b>(&'b self, statement: &'b Write) -> Writer<'b> {
        Writer {
            statement,
            results: Vec::new(),
            held: 0,
            ends: None,
            input: Value::None,
            has_read_tables: self.has_read_tables.clone(),
            ..*self
        }
    }

    pub fn is_editor(&self) -> bool {
        self.runner
            .caller
            .identity
            .has_role(Role::Editor, &self.runner.caller.place)
    }

    /// To a caller who may not define it, a missing table is as closed as a new one would be.
    pub fn table_to_add_to(&self, name: &str) -> Result<Option<Arc<Table>>> {
        if self.is_editor() {
            self.runner.ensure_table(name, &self.scope).map(Some)
        } else {
            self.runner.find_table(name)
        }
    }

    /// A Viewer reads everything, but writes only what the rules allow.
    pub fn visibility<'t>(&self, table: &'t Table) -> Visibility<'t> {
        Visibility {
            filtered: !self.is_editor(),
            ..self.runner.visibility(table, &self.scope)
        }
    }

    /// Whether the table's rule for `action` lets the caller write this row.
    pub fn allows(&self, table: &Table, action: Action, row: &Object) -> Result<bool> {
        self.passes(self.visibility(table), action, row)
    }

    pub fn passes(&self, visibility: Visibility, action: Action, row: &Object) -> Result<bool> {
        if !visibility.filtered {
            return Ok(true);
        }
        let rule = visibility.fold_rule(action, &self.scope)?;
        visibility.allows(&rule, row, &self.scope)
    }
}
