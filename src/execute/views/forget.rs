//! When a mirror loses a column by `REVOKE`, its values must leave every view that has read the mirror.
//!
//! Most rows lose them by being evaluated again. A changefeed cannot, nor can what the rows of a `DROP` table have
//! contributed, so those are given up.

use super::Maintenance;
use super::propagate::Pending;
use crate::catalog::{Class, Space, Table};
use crate::error::Result;
use crate::value::Text;

impl Maintenance<'_> {
    /// Notes that the next `propagate` must start the readers of these mirrors from nothing.
    pub(super) fn forget_rows(&self, mirrors: &[Text]) -> Result<()> {
        for view in self.views_that_have_read(mirrors)? {
            self.progress.borrow_mut().ask_for(view, Pending::Forget);
        }
        Ok(())
    }

    /// Empties the changefeeds of their readers. What the transaction has done to the rows so far is not recorded either.
    pub(super) fn forget_changes(&self, mirrors: &[Text]) -> Result<()> {
        for view in self.views_that_have_read(mirrors)? {
            let view = self.view(&self.views[view].view)?;
            if view.changes.is_some() {
                let mut emptied = Table::clone(&view);
                emptied.changes = Some(Space::generate());
                self.save(emptied.into())?;
            }
        }
        Ok(())
    }

    /// The places in the list of the views that have ever read one of these tables, directly or through other views.
    fn views_that_have_read(&self, tables: &[Text]) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        let mut to_visit = tables.to_vec();
        while let Some(name) = to_visit.pop() {
            let address = self.runner.place().address(Class::Table, &name);
            for (at, listed) in self.views.iter().enumerate() {
                if found.contains(&at) {
                    continue;
                }
                if listed.sources.contains(&name) || self.state_of(&listed.view)?.has_read(&address)? {
                    found.push(at);
                    to_visit.push(listed.view.clone());
                }
            }
        }
        Ok(found)
    }
}
