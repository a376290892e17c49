//! Writes one row of a local table, with all that follows from it: indexes, views and then events.

use super::builds::writes::{self, Writer};
use super::views::RowChange;
use super::{Runner, counts, index};
use crate::catalog::Table;
use crate::error::{Cause, Error, Result};
use crate::query::Scope;
use crate::store::{Rows, layout};
use crate::value::{Object, RecordId, Value};

pub struct RowWrite<'a> {
    pub table: &'a Table,
    pub id: &'a RecordId,
    pub before: Option<Object>,
    /// `None` deletes.
    pub after: Option<Object>,
    /// The `$input` of the table's events.
    pub input: &'a Value,
}

impl Runner<'_> {
    /// No rule applies here: the caller has checked them. `cascade` makes the writes that its events must find done.
    pub(super) fn store_row(&self, write: RowWrite, scope: &Scope, cascade: impl FnOnce() -> Result<()>) -> Result<()> {
        let RowWrite { table, id, input, .. } = write;
        let transaction = self.transaction(scope)?;
        let mut before = write.before;
        // The statement's own expressions may have written the row since it was read.
        if transaction.has_written(&layout::row_key(table.space, id)) {
            before = transaction.row(table.space, id)?;
        }
        let after = write.after.map(Object::to_local);
        if before.is_none() && after.is_none() {
            return Ok(());
        }
        let change = RowChange {
            table: table.name().clone(),
            space: table.space,
            id: id.clone(),
            is_dropped: table.definition.drop && after.is_some(),
            before,
            after,
        };
        match &change.after {
            Some(after) if change.is_dropped => {
                transaction.put_dropped(table.space, id.clone(), change.before.clone(), after.clone())?;
            }
            _ => {
                counts::update(transaction, table, change.before.as_ref(), change.after.as_ref())?;
                index::put_row(transaction, table, id, change.before.clone(), change.after.clone())?;
                writes::update(transaction, table, std::iter::once(change.images()), Writer::Statement)?;
            }
        }
        let view_changes = self.update_views(&change, scope)?;
        cascade()?;
        self.run_events(table, &change, input, scope)?;
        for change in &view_changes {
            // An event may have removed the view.
            if let Some(view) = self.find_table(&change.table)? {
                self.run_events(&view, change, &Value::None, scope)?;
            }
        }
        Ok(())
    }

    /// A record user may not see what an event or a view has read, and so is not shown why it failed.
    /// `THROW` keeps its message, which the schema's author chose.
    pub(super) fn failure_of(&self, what: std::fmt::Arguments, error: Error) -> Error {
        let is_about_limits = error.is_fatal() || *error.cause() == Cause::Limit;
        if is_about_limits {
            return error;
        }
        if self.caller.identity.is_system() || *error.cause() == Cause::Thrown {
            return error.context(format_args!("Error while processing {what}"));
        }
        Error::invalid(format_args!(
            "Error while processing {what}. Its cause may quote hidden values, so only a system user is shown it"
        ))
    }
}
