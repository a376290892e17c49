//! The edges that go with a deleted record.

use std::sync::Arc;

use super::writer::Writer;
use crate::catalog::graph::ENDS;
use crate::catalog::{Class, Space, Table};
use crate::error::Result;
use crate::execute::write_filter::{FoundBy, TargetRow};
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Next;
use crate::query::KeyRanges;
use crate::query::syntax::{Data, Output, Verb, Write};
use crate::store::{KeyRange, Rows, layout};
use crate::value::{RecordId, Value};

pub struct Edge {
    table: Arc<Table>,
    id: RecordId,
}

impl Writer<'_> {
    /// The edges of a record that the caller may delete. Their rules may read the record, so it must still be there.
    pub fn edges_to_delete(&self, record: &RecordId) -> Result<Vec<Edge>> {
        let statement = quiet_delete();
        let deleter = self.for_statement(&statement);
        let ends = ENDS.map(|end| KeyRanges::equals(end, record.clone().into()));
        let at_either_end = KeyRanges::any(ends);
        let mut edges = Vec::new();
        for table in self.tables_where(Table::holds_edges) {
            let path = AccessPath::new(&table, &at_either_end, ScanHints::default());
            let mut write_filter = None;
            self.runner.scan(&path, |stored, _| {
                let is_at_end = |end: &&str| matches!(stored.field(end), Value::Record(id, _) if id == record);
                if !ENDS.iter().any(is_at_end) || !self.runner.is_edge_row(&table, &stored)? {
                    return Ok(Next::Row);
                }
                let write_filter = match &write_filter {
                    Some(known) => known,
                    None => write_filter.insert(deleter.write_filter(&table)?),
                };
                let admitted = write_filter.admit(self.runner, stored, FoundBy::Id, &self.scope)?;
                if let Some(id) = admitted.as_ref().and_then(|edge| edge.stored.id()) {
                    edges.push(Edge {
                        table: table.clone(),
                        id: id.clone(),
                    });
                }
                Ok(Next::Row)
            })?;
        }
        // The two indexes are read in no fixed order.
        edges.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(edges)
    }

    /// Deletes them, each with all that goes with it in turn.
    pub fn delete_edges(&self, edges: &[Edge]) -> Result<()> {
        let statement = quiet_delete();
        let mut deleter = self.for_statement(&statement);
        for Edge { table, id } in edges {
            // It may have gone with an earlier one.
            if let Some(stored) = self.runner.stored(table, id)? {
                let row = TargetRow {
                    stored,
                    visible: Value::None,
                    is_hidden: true,
                };
                self.scope
                    .budget()
                    .descend(|| deleter.write(table, id, Some(row), None))?;
            }
        }
        Ok(())
    }

    /// The tables of the database that pass a test.
    pub fn tables_where(&self, test: fn(&Table) -> bool) -> Vec<Arc<Table>> {
        let place = &self.runner.caller.place;
        // Their definitions are read as a range, so that a table which comes to pass the test meanwhile is a conflict.
        if !self.has_read_tables.replace(true) {
            let before_all = place.address(Class::Table, "").id();
            let after_all = place.address(Class::Table, "\u{10ffff}").id();
            let definitions = KeyRange {
                start: layout::row_key(Space::CATALOG, &before_all),
                end: layout::row_key(Space::CATALOG, &after_all),
            };
            drop(self.transaction.scan(&definitions, false));
        }
        let catalog = self.transaction.catalog();
        catalog.tables(place).filter(|table| test(table)).cloned().collect()
    }
}

fn quiet_delete() -> Write {
    Write {
        output: Some(Output::None),
        ..Write::new(Verb::Delete, Vec::new(), Data::Empty)
    }
}
