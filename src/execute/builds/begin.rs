//! Decides whether a definition is built in the background, and has its statement wait for that.
//!
//! One that says `CONCURRENTLY` is, and does not wait. So is one that is a statement by itself, and that waits. Any
//! other is part of a transaction, which may go on to read it or be undone, so it is built there and then.

use std::sync::Arc;

use parking_lot::Mutex;

use super::progress::is_large;
use crate::catalog::{Address, Build, Class, Entry, Space, Table};
use crate::error::{Error, Result, bail};
use crate::execute::{Executor, Runner};
use crate::query::Scope;
use crate::query::syntax::{Command, DefineIndex, Definition, Expr, OnConflict, Statement};
use crate::store::{Rows, Transaction, Versionstamp};

/// Where a statement that is a transaction by itself notes the build that it has to wait for.
#[derive(Clone, Debug, Default)]
pub struct Awaited(Arc<Mutex<Option<(Address, Build)>>>);

pub fn may_begin(statement: &Statement) -> bool {
    let Statement::Expr(Expr::Command(command)) = statement else {
        return false;
    };
    matches!(
        **command,
        Command::Define(_, Definition::Index(_) | Definition::Table(_))
            | Command::Rebuild { .. }
            | Command::Template(_)
    )
}

impl Runner<'_> {
    /// [`Self::define`], for a definition that a statement spells out.
    pub(in crate::execute) fn define_as_stated(
        &self,
        on_conflict: OnConflict,
        definition: &Definition,
        scope: &Scope,
    ) -> Result<()> {
        let Some(awaited) = &self.caller.awaited else {
            return self.define(on_conflict, definition, scope);
        };
        let mut concurrent = definition.clone();
        let (table, index) = match &mut concurrent {
            Definition::Index(index) if !index.concurrently => {
                index.concurrently = true;
                (index.table.clone(), Some(index.name.clone()))
            }
            Definition::Table(table) if !table.concurrently && table.view.is_some() => {
                table.concurrently = true;
                (table.name.clone(), None)
            }
            _ => return self.define(on_conflict, definition, scope),
        };
        self.define(on_conflict, &concurrent, scope)?;
        let address = self.place().address(Class::Table, &table);
        let build = match self.entry(address.clone()) {
            Some(Entry::Table(table)) => table.build_of(index.as_deref()).cloned(),
            _ => None,
        };
        let running = build.filter(|build| build.failure.is_none());
        *awaited.0.lock() = running.map(|build| (address, build));
        Ok(())
    }

    /// The table with this index: built, or else begun.
    pub(in crate::execute) fn with_index(
        &self,
        mut table: Table,
        mut definition: DefineIndex,
        scope: &Scope,
    ) -> Result<Table> {
        self.check_index(&table, &definition)?;
        let is_count = definition.count.is_some();
        let may_wait = std::mem::take(&mut definition.concurrently);
        // A mirror keeps no counts.
        let reads_rows = !is_count || table.mirror.is_none();
        if !may_wait || !reads_rows || !is_large(self.transaction(scope)?.base(), &table)? {
            return if is_count {
                self.with_count(table, definition, scope)
            } else {
                self.with_built_index(table, definition, scope)
            };
        }
        // An index of the same name goes on serving until this one is whole.
        let index = self.new_index(definition, &table)?;
        let name = Some(index.definition.name.as_str());
        table.builds.retain(|build| build.index_name() != name);
        let build = Build::new(Space::generate(), &table, Some(index));
        table.builds.push(build);
        Ok(table)
    }

    /// Has a new table that is a view filled in the background, if it reads a large one.
    pub(in crate::execute) fn defer_fill(&self, view: &mut Table, scope: &Scope) -> Result<()> {
        let Some(select) = view.definition.view.clone() else {
            return Ok(());
        };
        // A changefeed must have the view's first rows, at the commit in which they can first be read.
        let catalog = self.rows.catalog();
        let of_database = catalog.database(self.place()).and_then(|own| own.definition.changefeed);
        if view.definition.changefeed.or(of_database).is_some() {
            return Ok(());
        }
        for source in select.tables() {
            if is_large(self.transaction(scope)?.base(), &*self.table(source)?)? {
                view.builds = vec![Build::new(Space::generate(), view, None)];
                break;
            }
        }
        Ok(())
    }
}

impl Executor {
    /// Waits until the build that a statement has noted is whole, and gives a commit at which it is. One that fails leaves
    /// nothing behind. Any node may be the builder, so this goes by the catalog.
    pub(in crate::execute) async fn wait_for_build(&self, awaited: Awaited) -> Result<Option<Versionstamp>> {
        self.builds.begun.notify_one();
        let Some((address, begun)) = awaited.0.lock().take() else {
            return Ok(None);
        };
        loop {
            let view = self.store.durable();
            let table = view.definitions().at(&address).and_then(Entry::as_table).cloned();
            let seen = view.versionstamp();
            drop(view);
            let build = table
                .iter()
                .flat_map(|table| &table.builds)
                .find(|build| build.space == begun.space);
            match build.map(|build| build.failure.clone()) {
                Some(None) => self.store.wait_durable(seen + 1).await?,
                Some(Some(failure)) => {
                    self.transact(|transaction| forget(transaction, &address, &begun))
                        .await?;
                    return Err(Error::invalid(failure));
                }
                None if table.as_ref().is_some_and(|table| has_result_of(table, &begun)) => return Ok(Some(seen)),
                None => bail!("It was removed or defined again while it was being built"),
            }
        }
    }
}

fn has_result_of(table: &Table, build: &Build) -> bool {
    match &build.index {
        Some(index) => table.all_indexes().any(|own| own.definition == index.definition),
        None => table.is_whole(),
    }
}

fn forget(transaction: &Transaction, address: &Address, failed: &Build) -> Result<()> {
    transaction.depend_on(address.clone());
    let catalog = transaction.catalog();
    let has_build = |table: &&Arc<Table>| table.builds.iter().any(|build| build.space == failed.space);
    let Some(table) = catalog.at(address).and_then(Entry::as_table).filter(has_build) else {
        return Ok(());
    };
    if failed.index.is_none() {
        return transaction.put_entry(address, None);
    }
    let mut table = Table::clone(table);
    table.builds.retain(|build| build.space != failed.space);
    transaction.put_entry(address, Some(&Entry::Table(table.into())))
}
