//! The last step of every write: the rule for the new row, then the row with its index entries.

use super::conform::without_id;
use super::writer::Writer;
use crate::catalog::Table;
use crate::error::Result;
use crate::execute::store_row::RowWrite;
use crate::execute::write_filter::TargetRow;
use crate::query::syntax::{Action, Output, Projection};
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
        self.report(table, output, before, after)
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
