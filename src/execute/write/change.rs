//! Finds the stored rows that an UPDATE, UPSERT or DELETE means, and changes them.

use std::sync::Arc;

use super::writer::Writer;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::execute::row_editor::RowEditor;
use crate::execute::views::refuse_view;
use crate::execute::write_filter::{FoundBy, TargetRow, WriteFilter};
use crate::plan::access::ScanHints;
use crate::plan::order::Next;
use crate::plan::{Limit, Selection, Tables, id_ranges};
use crate::query::syntax::{Action, Verb};
use crate::value::{Object, RecordId, Value};

impl Writer<'_> {
    /// What the statement does to a row that exists.
    fn action(&self) -> Action {
        if self.statement.verb == Verb::Delete {
            Action::Delete
        } else {
            Action::Update
        }
    }

    pub fn selection(&self, table: Arc<Table>) -> Result<Selection> {
        let rule = self.visibility(&table).fold_rule(self.action(), &self.scope)?;
        Selection::under(self.runner, rule, table, self.statement.filter.as_ref(), &self.scope)
    }

    pub fn write_filter(&self, table: &Arc<Table>) -> Result<WriteFilter> {
        WriteFilter::new(self.runner, self.selection(table.clone())?, self.action(), &self.scope)
    }

    /// `ids` is one id or a range. Says whether any row matched.
    pub fn change_matching(&mut self, table: &Arc<Table>, ids: Option<&RecordId>) -> Result<bool> {
        let runner = self.runner;
        let write_filter = self.write_filter(table)?;
        let found = match ids.map(RecordId::key) {
            // A DELETE evaluates nothing on a hidden row, so nothing tells that it met one.
            Some(Value::Range(_)) if self.statement.verb != Verb::Delete => FoundBy::IdRange,
            Some(Value::Range(_)) | None => FoundBy::Table,
            Some(_) => FoundBy::Id,
        };
        let key_ranges = match ids {
            Some(ids) => id_ranges(ids),
            None => write_filter.selection.key_ranges(runner.visibility(table, &self.scope)),
        };
        let hints = ScanHints {
            order: None,
            indexes: self.statement.indexes.as_deref(),
        };
        let path = runner.access_path(table, &key_ranges, hints, Limit::NONE)?;
        if self.statement.verb == Verb::Delete && found != FoundBy::Id {
            return self.delete_matching(&path, &write_filter, ids);
        }
        let mut matched = false;
        runner.scan(&path, |stored, _| {
            if let Some(existing) = write_filter.admit(runner, stored, found, &self.scope)? {
                matched = true;
                self.change(table, existing, &Value::None)?;
            }
            Ok(Next::Row)
        })?;
        Ok(matched)
    }

    /// Changes a row that was found by its id or by a unique index, if the caller may.
    pub fn change_found(&mut self, table: &Arc<Table>, stored: Object, found: FoundBy, input: &Value) -> Result<()> {
        match self
            .write_filter(table)?
            .admit(self.runner, stored, found, &self.scope)?
        {
            Some(existing) => self.change(table, existing, input),
            None => Ok(()),
        }
    }

    /// `input` is the row that an INSERT would have made.
    pub fn change(&mut self, table: &Table, existing: TargetRow, input: &Value) -> Result<()> {
        refuse_view(table)?;
        let id = existing
            .stored
            .id()
            .cloned()
            .ok_or_else(|| Error::storage("A stored row has no id"))?;
        if self.statement.verb == Verb::Delete {
            return self.write(table, &id, Some(existing), None);
        }
        let vars: &[_] = if input.is_none() { &[] } else { &[("input", input)] };
        let scope = self.scope.with(vars);
        let sees_part = existing.is_hidden || self.visibility(table).hides_fields();
        let visible = if sees_part {
            Some(existing.visible.clone())
        } else {
            None
        };
        let mut row = RowEditor::new(table, existing.stored.clone().into(), visible);
        row.apply(&self.statement.data, &scope.on(&existing.visible))?;
        self.input = row.take_input();
        let (row, blind_writes) = row.finish();
        let after = self.conform(table, &id, Some(&existing), row, blind_writes.as_ref())?;
        self.write(table, &id, Some(existing), Some(after))
    }
}
