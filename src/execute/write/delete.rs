//! Deletes many rows of a table, while cascades and events change rows that the statement has yet to come to.
//!
//! Each row is judged and reported as it was when the statement began. Otherwise `DELETE folder WHERE parent = NONE`
//! would go on to delete the folders whose `parent` it has just unset.

use std::collections::BTreeMap;

use super::writer::Writer;
use crate::catalog::{Space, Table};
use crate::error::{Result, unless_row_fails};
use crate::execute::write_filter::{FoundBy, WriteFilter};
use crate::plan::access::AccessPath;
use crate::plan::order::Next;
use crate::query::syntax::{Action, Output};
use crate::store::Transaction;
use crate::value::{Object, RecordId, Value};

/// The rows of one table that the statement's cascades and events have written.
struct SideEffects<'a> {
    transaction: &'a Transaction,
    space: Space,
    /// The transaction's writes up to this one have been looked at.
    revision: usize,
    /// Each row as it was before the statement. `None` if it was not there, or has been deleted since.
    originals: BTreeMap<RecordId, Option<Object>>,
}

impl SideEffects<'_> {
    /// Notes what deleting `cause` did to the table's other rows. Gives the originals of those that went with it.
    fn note(&mut self, cause: Option<&RecordId>) -> Vec<Object> {
        let mut deleted = Vec::new();
        for write in &self.transaction.events()[self.revision..] {
            if write.space != self.space || Some(&write.id) == cause {
                continue;
            }
            let original = self.originals.entry(write.id.clone());
            let original = original.or_insert_with(|| write.before.clone());
            if write.after.is_none() {
                deleted.extend(original.take());
            }
        }
        self.revision = self.transaction.revision();
        deleted.sort_by(|a, b| a.id().cmp(&b.id()));
        deleted
    }
}

impl Writer<'_> {
    /// `ids` is a range, or `None` for the whole table. Says whether any row matched.
    pub fn delete_matching(
        &mut self,
        path: &AccessPath,
        write_filter: &WriteFilter,
        ids: Option<&RecordId>,
    ) -> Result<bool> {
        let runner = self.runner;
        let table = &write_filter.selection.table;
        let mut side_effects = SideEffects {
            transaction: self.transaction,
            space: table.space,
            revision: self.transaction.revision(),
            originals: BTreeMap::new(),
        };
        let mut matched = false;
        runner.scan(path, |stored, _| {
            let id = stored.id().cloned();
            let original = match id.as_ref().and_then(|id| side_effects.originals.get(id)) {
                None => stored,
                // The rule must allow the row as it is now, too.
                Some(Some(original)) if self.allows(table, Action::Delete, &stored)? => original.clone(),
                Some(_) => return Ok(Next::Row),
            };
            let Some(existing) = write_filter.admit(runner, original, FoundBy::Table, &self.scope)? else {
                return Ok(Next::Row);
            };
            matched = true;
            self.change(table, existing, &Value::None)?;
            for row in side_effects.note(id.as_ref()) {
                if is_in_range(&row, ids) {
                    self.report_cascaded(table, write_filter, row)?;
                }
            }
            Ok(Next::Row)
        })?;
        Ok(matched)
    }

    /// Reports a row that went with another, if the statement would have deleted it itself.
    fn report_cascaded(&mut self, table: &Table, write_filter: &WriteFilter, row: Object) -> Result<()> {
        let statement = self.statement;
        let output = match &statement.output {
            None | Some(Output::None) => return Ok(()),
            Some(output) => output,
        };
        let admit = || write_filter.admit(self.runner, row, FoundBy::Table, &self.scope);
        let (admitted, reads) = self.runner.traced(admit);
        // A rule such as `!parent.private` would show a hidden row, now that its parent is gone.
        if !reads.is_empty() && self.visibility(table).filtered {
            return Ok(());
        }
        // Asking for a result must not make the statement fail on a row that it never came to.
        match unless_row_fails(admitted)?.flatten() {
            Some(row) if !row.is_hidden => self.report(table, output, Some(row.visible), None),
            _ => Ok(()),
        }
    }
}

fn is_in_range(row: &Object, ids: Option<&RecordId>) -> bool {
    match ids.map(RecordId::key) {
        Some(Value::Range(keys)) => row.id().is_some_and(|id| keys.contains(id.key())),
        _ => true,
    }
}
