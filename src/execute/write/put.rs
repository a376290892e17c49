//! The last step of every write: the rule for the new row, then the row with its index entries.

use super::conform::without_id;
use super::writer::Writer;
use crate::catalog::Table;
use crate::error::{Result, unless_row_fails};
use crate::execute::store_row::RowWrite;
use crate::execute::write_filter::TargetRow;
use crate::query::syntax::{Action, Output, Projection, Verb};
use crate::value::{Object, RecordId};

impl Writer<'_> {
    /// Checks the caller's right to the new row, stores it and reports it. With no new row it deletes.
    pub fn write(
        &mut self,
        table: &Table,
        id: &RecordId,
        existing: Option<TargetRow>,
        after: Option<Object>,
    ) -> Result<()> {
        let action = if existing.is_some() {
            Action::Update
        } else {
            Action::Create
        };
        if let Some(after) = &after
            && !self.allows(table, action, after)?
        {
            return Ok(());
        }
        let is_hidden = existing.as_ref().is_some_and(|existing| existing.is_hidden);
        let is_counted = !is_hidden || self.could_have_created(table, after.as_ref())?;
        self.written += usize::from(is_counted);
        let (before, visible) = existing.map(|existing| (existing.stored, existing.visible)).unzip();
        // `1.0` over `1` is no change.
        if before.as_deref() != after.as_deref() {
            let stored = self.store(table, id, before, after.clone());
            stored.map_err(|error| if is_hidden { without_id(error, id) } else { error })?;
        }
        let whole_row = Output::Projected(Projection::default());
        let output = match &self.statement.output {
            Some(Output::None) => return Ok(()),
            Some(output) => output,
            // With no RETURN clause, a DELETE gives nothing and other writes give the row.
            None if after.is_none() => return Ok(()),
            None => &whole_row,
        };
        let before = if is_hidden { None } else { visible };
        let reported = self.results.len();
        self.report(table, output, before, after)?;
        // The write has brought a hidden row into view.
        if !is_counted && self.results.len() > reported {
            self.written += 1;
        }
        Ok(())
    }

    /// Whether the statement would have created this row, had it not been there. To count a hidden row tells nothing then.
    fn could_have_created(&self, table: &Table, row: Option<&Object>) -> Result<bool> {
        let (Verb::Upsert | Verb::Insert { .. }, Some(row)) = (&self.statement.verb, row) else {
            return Ok(false);
        };
        Ok(unless_row_fails(self.allows(table, Action::Create, row))? == Some(true))
    }

    /// Stores a row, or deletes it with all that goes with it.
    fn store(&self, table: &Table, id: &RecordId, before: Option<Object>, after: Option<Object>) -> Result<()> {
        let edges = match after {
            None => self.edges_to_delete(id)?,
            Some(_) => Vec::new(),
        };
        let table = self.prepare_graph(table, id, before.as_ref(), after.as_ref())?;
        let is_deleted = after.is_none();
        let write = RowWrite {
            table: &table,
            id,
            before,
            after,
            input: &self.input,
        };
        self.runner.store_row(write, &self.scope, || {
            if is_deleted {
                self.delete_edges(&edges)?;
                self.apply_on_delete(id)?;
            }
            Ok(())
        })
    }
}
