//! Which stored rows an UPDATE, UPSERT or DELETE changes, and how much of each its expressions may read.
//!
//! The right to change a row is not the right to read it. A row that the `select` rule hides can still be
//! changed, but the statement sees none of its fields, and no WHERE on those fields finds it.

use std::sync::Arc;

use super::Runner;
use crate::catalog::Table;
use crate::catalog::visibility::{OnError, Visibility};
use crate::error::Result;
use crate::plan::{Selection, Tables};
use crate::query::Scope;
use crate::query::syntax::{Action, Expr, Operator};
use crate::value::{Object, Value};

pub struct WriteFilter {
    /// The rule for the write, and the statement's WHERE.
    pub selection: Selection,
    select_rule: Expr,
}

/// A stored row that the caller may change.
pub struct TargetRow {
    pub stored: Object,
    /// The part of it that the caller may read.
    pub visible: Value,
    /// Whether the table's `select` rule hides it.
    pub is_hidden: bool,
}

/// How a statement came to a row.
#[derive(Clone, Copy, PartialEq)]
pub enum FoundBy {
    /// The caller gave its id.
    Id,
    /// In the whole table, or by a unique value.
    Table,
    /// In a range of ids, which could be narrowed until it gives the id away.
    IdRange,
}

impl Runner<'_> {
    /// For what a write reads. A select rule that fails hides the row, and does not fail the write.
    pub(super) fn reading_visibility<'t>(&self, table: &'t Table, scope: &Scope) -> Visibility<'t> {
        Visibility {
            on_error: OnError::Deny,
            ..self.visibility(table, scope)
        }
    }
}

impl WriteFilter {
    /// `selection` holds the table's rule for `action`.
    pub fn new(runner: &Runner, selection: Selection, action: Action, scope: &Scope) -> Result<Self> {
        let table: &Arc<Table> = &selection.table;
        let select_rule = if table.rule(action) == table.rule(Action::Select) {
            Expr::TRUE
        } else {
            runner
                .reading_visibility(table, scope)
                .fold_rule(Action::Select, scope)?
        };
        Ok(Self { selection, select_rule })
    }

    /// The rules come first, so WHERE never runs on a row that the caller may not read.
    pub fn admit(&self, runner: &Runner, stored: Object, found: FoundBy, scope: &Scope) -> Result<Option<TargetRow>> {
        let Selection {
            table, rule, filter, ..
        } = &self.selection;
        let visibility = runner.visibility(table, scope);
        if !visibility.allows(&rule.residual, &stored, scope)? {
            return Ok(None);
        }
        let is_hidden = !runner
            .reading_visibility(table, scope)
            .allows(&self.select_rule, &stored, scope)?;
        let visible = if !is_hidden {
            visibility.fields(&stored, scope)?
        } else if names_ids(filter) || (found == FoundBy::Id && matches!(filter, Expr::Value(_))) {
            crate::object! { "id" => stored.field("id").clone() }.into()
        } else if found == FoundBy::Table && matches!(filter, Expr::Value(_)) {
            Object::default().into()
        } else {
            // Testing an empty row instead would make `DELETE … WHERE done != true` delete every hidden one.
            return Ok(None);
        };
        let passes = scope.on(&visible).test(filter)?;
        if !passes {
            return Ok(None);
        }
        Ok(Some(TargetRow {
            stored,
            visible,
            is_hidden,
        }))
    }
}

/// Whether a folded condition is `id = …` or `id IN […]`, which tells the caller no more than it has said.
fn names_ids(condition: &Expr) -> bool {
    let is_id = |value: &Value| matches!(value, Value::Record(..));
    match condition {
        Expr::Or(terms) => terms.iter().all(names_ids),
        Expr::Binary(operator, pair) if pair[0] == Expr::field("id") => match (operator, &pair[1]) {
            (Operator::Equal | Operator::Exact, Expr::Value(id)) => is_id(id),
            (Operator::In, Expr::Value(Value::Array(ids))) => ids.iter().all(is_id),
            _ => false,
        },
        _ => false,
    }
}
