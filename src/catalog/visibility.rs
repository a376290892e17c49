//! Decides what an identity may see of a row. SELECT, links, FETCH, the results of writes and every
//! notification pass through [`Visibility`].
//!
//! The table's rule sees the stored row. Hidden fields are then taken out, and only then are computed
//! fields worked out, so nothing later can test or copy a hidden value.

use super::table::top_field;
use super::{Identity, Table};
use crate::error::{Cause, Error, Result, unless_row_fails};
use crate::query::edit::{self, Missing};
use crate::query::syntax::{Action, Columns, DefineField, Expr, Rule};
use crate::query::{ColumnTypes, Inputs, KeyRanges, KnownFields, Pin, Scope, Term, fold};
use crate::value::{Object, Text, Value};

/// What to make of a rule that fails. Its message never gets out: it may quote hidden values.
#[derive(Clone, Copy, PartialEq)]
pub enum OnError {
    Deny,
    /// Fail the statement, as SurrealDB does. `THROW` keeps its message, which the schema's author chose.
    Fail,
}

/// One identity's view of one table.
#[derive(Clone, Copy)]
pub struct Visibility<'a> {
    pub table: &'a Table,
    /// Whether rules apply: not to system users, and not inside another rule.
    pub filtered: bool,
    pub on_error: OnError,
}

impl<'a> Visibility<'a> {
    pub fn new(table: &'a Table, identity: &Identity, scope: &Scope, on_error: OnError) -> Self {
        Self {
            table,
            filtered: applies_rules(identity, scope),
            on_error,
        }
    }

    /// The table's rule for `action`, with all that does not depend on the row worked out.
    pub fn fold_rule(&self, action: Action, scope: &Scope) -> Result<Expr> {
        match self.table.rule(action) {
            _ if !self.filtered => Ok(Expr::TRUE),
            Rule::Full => Ok(Expr::TRUE),
            Rule::None => Ok(Expr::Value(false.into())),
            Rule::Where(_) if let Err(error) = self.check_rule() => Err(error),
            Rule::Where(condition) => match fold(condition, &scope.for_rule(), self.table) {
                Err(error) => self.judge(Err(error)).map(|allowed| Expr::Value(allowed.into())),
                folded => folded,
            },
        }
    }

    /// The select rule for rows of which this is known, and the pins that it rests on.
    pub fn fold_select_rule(&self, known: &KnownFields, scope: &Scope) -> Result<(Expr, Vec<Pin>)> {
        let condition = match self.table.rule(Action::Select).condition() {
            Some(condition) if self.filtered => condition,
            _ => return Ok((self.fold_rule(Action::Select, scope)?, Vec::new())),
        };
        let scope = scope.for_rule();
        self.check_rule()?;
        match known.simplify(condition, &scope, &|term| fold(term, &scope, self.table)) {
            Err(error) => Ok((Expr::Value(self.judge(Err(error))?.into()), Vec::new())),
            simplified => simplified,
        }
    }

    /// A mirror's rule that names a column which is not there is an error that says so. It quotes no value.
    fn check_rule(&self) -> Result<()> {
        if let (Some(_), Columns::Only(names)) = (&self.table.mirror, self.table.select_rule_columns()) {
            for name in names.iter() {
                self.table
                    .check_column(name)
                    .map_err(|error| error.context("In the table's PERMISSIONS"))?;
            }
        }
        Ok(())
    }

    /// The same, from a rule that has been folded for all rows.
    pub fn simplify_folded(&self, rule: &Expr, known: &KnownFields, scope: &Scope) -> Result<(Expr, Vec<Pin>)> {
        known.simplify(rule, &scope.for_rule(), &|term| Ok(term.clone()))
    }

    /// Whether a folded rule lets the row through.
    pub fn allows(&self, rule: &Expr, stored: &Object, scope: &Scope) -> Result<bool> {
        match rule {
            Expr::Value(value) => Ok(value.is_truthy()),
            _ => self.judge(
                self.for_rules(stored, scope)
                    .and_then(|row| scope.for_rule().on(&row).test(rule)),
            ),
        }
    }

    /// Whether a field's rule lets `action` go ahead. `vars` are its `$value` and the like.
    pub fn allows_field(
        &self,
        field: &DefineField,
        action: Action,
        row: &Value,
        vars: &[(&str, &Value)],
        scope: &Scope,
    ) -> Result<bool> {
        match field.permissions.rule(action) {
            _ if !self.filtered => Ok(true),
            Rule::Full => Ok(true),
            Rule::None => Ok(false),
            Rule::Where(condition) => {
                let scope = scope.for_rule();
                // A row that is being written has no computed fields yet.
                let completed = if action != Action::Select && self.table.reads_computed(condition) {
                    match self.with_computed(row.clone(), &scope) {
                        Ok(row) => Some(row),
                        Err(error) => return self.judge(Err(error)),
                    }
                } else {
                    None
                };
                let scope = scope.on(completed.as_ref().unwrap_or(row));
                let scope = scope.with(vars);
                self.judge(match self.table.mirror {
                    // Folding is what compares a column in its own type.
                    Some(_) => fold(condition, &scope, self.table).and_then(|folded| scope.test(&folded)),
                    None => scope.test(condition),
                })
            }
        }
    }

    /// The fields that this identity may see, whatever the table's own rule says.
    pub fn fields(&self, stored: &Object, scope: &Scope) -> Result<Value> {
        let mut row = Value::Object(stored.clone());
        if self.shows_stored_rows() {
            return Ok(row);
        }
        let whole = if self.hides_fields() {
            self.for_rules(stored, scope).map_err(|error| self.redacted(error))?
        } else {
            Value::None
        };
        let hide = |row: Value, field: &DefineField| {
            let mut check = |value: Value| {
                let value = if self.table.is_mirror() {
                    value.of_mirror()
                } else {
                    value
                };
                let vars = [("value", &value)];
                let is_shown = value.is_none() || self.allows_field(field, Action::Select, &whole, &vars, scope)?;
                Ok(if is_shown { Some(value) } else { None })
            };
            edit::at(row, &field.path, Missing::Skip, scope, &mut check)
        };
        let restricted = || self.hideable_fields();
        for field in restricted().filter(|field| !self.table.is_computed(top_field(field))) {
            row = hide(row, field)?;
        }
        for field in self.table.computed() {
            // What was stored before the field became computed must not show through.
            row = edit::remove(row, &field.path, scope)?;
            let parts = || restricted().filter(|part| top_field(part) == top_field(field));
            if !parts().any(|part| judges_value(part, scope)) {
                row = parts().try_fold(compute(row, field, scope)?, hide)?;
                continue;
            }
            // The caller's variables must not reach a rule as `$value`, so it judges what is computed without them.
            let judged = compute(row.clone(), field, &scope.sealed())?;
            let allowed = parts().try_fold(judged.clone(), hide)?;
            let is_all_shown = allowed.is_identical(&judged) && !judged.field(top_field(field)).is_none();
            row = if is_all_shown {
                compute(row, field, scope)?
            } else {
                allowed
            };
        }
        Ok(row)
    }

    /// The fields that a rule may hide from this identity.
    fn hideable_fields(&self) -> impl Iterator<Item = &'a DefineField> {
        let restricted = if self.filtered {
            Some(self.table.restricted())
        } else {
            None
        };
        restricted.into_iter().flatten()
    }

    /// A row with at least these of its visible fields, and its id. Field rules and computed fields are
    /// evaluated only if one of the columns has any.
    pub fn columns(&self, stored: &Object, columns: &Columns, scope: &Scope) -> Result<Value> {
        if self.shows_stored_rows() || !self.shows_stored_columns(columns) {
            return self.fields(stored, scope);
        }
        let wanted = stored.iter().filter(|(name, _)| name == "id" || columns.includes(name));
        Ok(Value::Object(wanted.cloned().collect()))
    }

    pub fn shows_stored_columns(&self, columns: &Columns) -> bool {
        match columns {
            Columns::All => self.shows_stored_rows(),
            Columns::Only(names) => names.iter().all(|name| self.shows_stored(std::slice::from_ref(name))),
        }
    }

    /// The stored columns that decide what this identity sees of these.
    pub fn columns_behind(&self, columns: &Columns) -> Columns {
        if !self.shows_stored_columns(columns) {
            Columns::All
        } else if self.filtered {
            columns.and(self.table.select_rule_columns())
        } else {
            columns.clone()
        }
    }

    /// Whether every row that is seen at all is seen as it is stored.
    fn shows_stored_rows(&self) -> bool {
        self.table.computed().next().is_none() && !self.hides_fields()
    }

    pub fn hides_fields(&self) -> bool {
        self.filtered && self.table.restricted().next().is_some()
    }

    /// Whether the value that this identity sees at `path` is always the stored one.
    pub fn shows_stored(&self, path: &[Text]) -> bool {
        !(self.table.is_computed(&path[0]) || (self.filtered && self.table.is_restricted(&path[0])))
    }

    /// Covers the stored rows that pass `rule` and whose visible part passes `filter`.
    pub fn key_ranges(&self, rule: &Expr, filter: &Expr) -> KeyRanges {
        KeyRanges::of(rule, &|term| self.serves_rule(term)).and(KeyRanges::of(filter, &|term| self.serves_filter(term)))
    }

    pub fn serves_rule(&self, term: &Term) -> bool {
        !self.table.is_computed(&term.path[0])
    }

    /// A hidden value reads as NONE, and a container may lose parts. So a test of the visible row
    /// carries over to the stored one only if it is about a plain value, and NONE fails it.
    pub fn serves_filter(&self, term: &Term) -> bool {
        let may_be_hidden = self.filtered && (self.table.is_restricted(&term.path[0]) || self.may_link(&term.path));
        self.serves_rule(term)
            && (!may_be_hidden || (!term.test.passes(&Value::None) && term.test.is_about_plain_values()))
    }

    fn may_link(&self, path: &[Text]) -> bool {
        path.len() > 1
            && !self
                .table
                .indexes
                .iter()
                .any(|index| index.paths.iter().flatten().any(|column| **column == *path))
    }

    fn for_rules(&self, stored: &Object, scope: &Scope) -> Result<Value> {
        let row = Value::from(stored.clone());
        if self.table.rules_read_computed() {
            self.with_computed(row, &scope.for_rule())
        } else {
            Ok(row)
        }
    }

    fn with_computed(&self, row: Value, scope: &Scope) -> Result<Value> {
        self.table
            .computed()
            .try_fold(row, |row, field| compute(row, field, scope))
    }

    /// Turns a rule's failure into a denial or an error, as `on_error` says.
    fn judge(&self, verdict: Result<bool>) -> Result<bool> {
        match verdict {
            Err(error) if error.is_fatal() => Err(error),
            Err(_) if self.on_error == OnError::Deny => Ok(false),
            Err(error) if *error.cause() == Cause::Thrown => Err(error),
            Err(error) => Err(self.redacted(error)),
            allowed => allowed,
        }
    }

    /// The error of a rule, without its message.
    fn redacted(&self, error: Error) -> Error {
        if error.is_fatal() {
            return error;
        }
        tracing::debug!(table = %self.table.name(), cause = ?std::mem::discriminant(error.cause()), "a permission rule failed");
        Error::invalid(format_args!(
            "A permission rule of table '{}' could not be evaluated",
            self.table.name()
        ))
    }
}

/// Whether the tables' rules decide what this identity sees in this scope.
pub fn applies_rules(identity: &Identity, scope: &Scope) -> bool {
    !identity.is_system() && !scope.in_rule
}

/// Whether a function's or a param's rule lets this identity use it.
pub fn allows_use(rule: &Rule, identity: &Identity, scope: &Scope) -> Result<bool> {
    match rule {
        _ if identity.is_system() || scope.in_rule => Ok(true),
        Rule::Full => Ok(true),
        Rule::None => Ok(false),
        Rule::Where(condition) => Ok(unless_row_fails(scope.for_rule().test(condition))? == Some(true)),
    }
}

/// Whether a field's select rule may read `$value`.
fn judges_value(field: &DefineField, scope: &Scope) -> bool {
    field
        .permissions
        .rule(Action::Select)
        .condition()
        .is_some_and(|condition| {
            Inputs::of(condition, &|name| scope.source.function(name, &scope.for_rule()).ok()).uses("value")
        })
}

fn compute(row: Value, field: &DefineField, scope: &Scope) -> Result<Value> {
    let Some(expr) = &field.computed else { return Ok(row) };
    let value = scope.called().on(&row).eval(expr)?;
    let value = match &field.kind {
        Some(kind) => kind.coerce_or_null(value)?,
        None => value,
    };
    edit::set(row, &field.path, &value, scope)
}
