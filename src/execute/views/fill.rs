//! Adds a batch of source rows to a view that is being built in the background.
//!
//! Evaluating a row replaces what it has contributed before, so it does not matter whether a write came to it first.

use super::update::Update;
use super::{Maintenance, Writer};
use crate::catalog::{Class, Table};
use crate::error::{Result, bail};
use crate::execute::Runner;
use crate::query::Scope;
use crate::value::{Object, RecordId};

impl Runner<'_> {
    /// `read` calls its argument with each row of the batch.
    pub(in crate::execute) fn fill_view<T>(
        &self,
        name: &str,
        source: &Table,
        scope: &Scope,
        read: impl FnOnce(&mut dyn FnMut(&RecordId, &Object) -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let limits = (self.settings, scope.budget());
        let filled = Maintenance::run(
            self.transaction(scope)?,
            self.place(),
            limits,
            Writer::Statement,
            |views| {
                let mut update = Update::new(views, views.view(name)?)?;
                let batch = read(&mut |id, row| update.refresh(source, id, Some(row)))?;
                update.finish()?;
                // It cannot be read yet, so a link into it has found nothing.
                if views
                    .state_of(name)?
                    .has_read(&self.place().address(Class::Table, name))?
                {
                    bail!("It reads its own rows: views cannot form a cycle");
                }
                Ok(batch)
            },
        );
        filled.map_err(|error| error.context(format_args!("View '{name}'")))
    }
}
