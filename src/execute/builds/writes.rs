//! Keeps the unfinished indexes of a table in step with writes to its rows.
//!
//! A write does not ask whether the builder has come to its row. Removing an entry that is not there yet does no harm,
//! and nor does the builder's adding one that is.

use std::borrow::Cow;

use super::progress::note_failure;
use crate::catalog::Table;
use crate::error::Result;
use crate::execute::index::EntryChange;
use crate::store::Transaction;
use crate::value::{Object, RecordId};

/// A row's id, and the row before and after.
pub type RowImages<'a> = (&'a RecordId, Option<&'a Object>, Option<&'a Object>);

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// It is refused what the finished index would refuse, as far as that is known.
    Statement,
    /// PostgreSQL has accepted the row. UNIQUE is not checked, and if the index cannot hold the row, its build fails.
    Follower,
}

pub fn update<'a>(
    transaction: &Transaction,
    table: &Table,
    rows: impl Iterator<Item = RowImages<'a>> + Clone,
    writer: Writer,
) -> Result<()> {
    for (build, index) in table.unfinished_indexes() {
        if index.definition.count.is_some() {
            continue;
        }
        let mut index = Cow::Borrowed(index);
        if writer == Writer::Follower && index.definition.unique {
            index.to_mut().definition.unique = false;
        }
        // All are removed first, since one row may take the unique value that another gives up.
        let mut changes = Vec::new();
        for (id, before, after) in rows.clone() {
            // A row that the index cannot hold has no entries, and may be mended before the builder comes to it.
            let change =
                EntryChange::new(&index, id, before, after).or_else(|_| EntryChange::new(&index, id, None, after));
            match change {
                Ok(change) => {
                    change.remove_old(transaction)?;
                    changes.push(change);
                }
                Err(error) if writer == Writer::Follower => note_failure(transaction, build, Some(&error))?,
                Err(error) => return Err(error),
            }
        }
        for change in changes {
            change.add_new(transaction)?;
        }
    }
    Ok(())
}
