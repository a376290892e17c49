//! Named views: tables whose rows are the result of a SELECT, kept up to date inside each writing transaction.
//!
//! A view remembers what each source row contributes to it. When the row changes, that is taken out and the new
//! contribution is put in, so a write costs one group however large the group is. It also remembers which other rows and
//! definitions each evaluation read, and evaluates again when one of those changes.
//!
//! A change to a view's rows is a change like any other, and goes on to the views that read it.
//!
//! | File | Job |
//! |---|---|
//! | `state` | The keys that a view keeps besides its rows |
//! | `groups` | One group's aggregates |
//! | `reads` | Who has read what |
//! | `update` | Takes one view through some changes |
//! | `rebuild` | Works a view out afresh on disk, when PostgreSQL has changed too much for memory |
//! | `fill` | Adds a batch of rows to a view that is built in the background |
//! | `forget` | Takes a revoked column out of what cannot be worked out again |
//! | `propagate` | Takes changes through all views, in the right order |
//! | `define` | What a change to a definition does to views |

mod define;
mod fill;
mod forget;
mod groups;
mod propagate;
mod reads;
mod rebuild;
mod state;
mod update;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use propagate::Progress;
use state::{State, damaged};

use super::builds::writes::RowImages;
use super::{Caller, Runner, Settings};
use crate::budget::Budget;
use crate::catalog::{Address, Class, Entry, Identity, Place, Space, Table, ViewSources};
use crate::error::{Error, Result, bail};
use crate::query::Scope;
use crate::query::syntax::Role;
use crate::store::{Key, Rows, Transaction};
use crate::value::{Object, RecordId, Text};

const MAX_BATCH: usize = 1 << 20;
/// About what a row takes in memory, besides its values.
const ROW_WEIGHT: usize = 256;

#[derive(Clone)]
pub struct RowChange {
    pub table: Text,
    pub space: Space,
    pub id: RecordId,
    pub before: Option<Object>,
    pub after: Option<Object>,
    /// A write to a `DROP` table: `after` is not stored, and will never be taken back.
    pub is_dropped: bool,
}

impl RowChange {
    pub(super) fn images(&self) -> RowImages<'_> {
        (&self.id, self.before.as_ref(), self.after.as_ref())
    }

    fn differs(&self) -> bool {
        match (&self.before, &self.after) {
            (None, None) => false,
            (Some(before), Some(after)) => !before.is_identical(after),
            _ => true,
        }
    }
}

/// Loads a transaction's staged writes into the store. `None` deletes a key.
pub type LoadBatch<'a> = &'a dyn Fn(Vec<(Key, Option<Vec<u8>>)>) -> Result<()>;

/// Whose changes the views are following.
#[derive(Clone, Copy)]
enum Writer<'a> {
    /// It fails if a view's query does, or if the work passes a limit.
    Statement,
    /// PostgreSQL has committed, so nothing can be refused. A row that fails is left out, and large work goes to disk.
    Follower(Option<LoadBatch<'a>>),
}

/// The work on the views of one database. It reads as the server itself, so a view is the same whoever writes.
struct Maintenance<'a> {
    runner: &'a Runner<'a>,
    transaction: &'a Transaction,
    scope: Scope<'a>,
    views: &'a [ViewSources],
    progress: RefCell<Progress>,
    writer: Writer<'a>,
    /// The transaction's size when the last batch was loaded.
    loaded_at: Cell<usize>,
}

impl Maintenance<'_> {
    fn run<T>(
        transaction: &Transaction,
        place: &Place,
        (settings, budget): (&Settings, &Budget),
        writer: Writer,
        work: impl FnOnce(&Maintenance) -> Result<T>,
    ) -> Result<T> {
        let mut caller = Caller::new(Identity::system(place.clone(), Role::Viewer), place.clone());
        // A view that may read a held table is held too, and is worked out afresh when that ends.
        caller.reads_held = true;
        let runner = Runner::writing(transaction, &caller, settings, budget);
        let no_vars = Object::default();
        let views = listed(transaction, place);
        let catalog = transaction.catalog();
        let space_of = |listed: &ViewSources| Some(catalog.get(place, Class::Table, &listed.view)?.as_table()?.space);
        work(&Maintenance {
            runner: &runner,
            transaction,
            // Like a rule, a view reads everything and writes nothing.
            scope: runner.scope(&no_vars).for_rule(),
            views: &views,
            progress: Progress::new(views.iter().map(space_of)).into(),
            writer,
            loaded_at: transaction.bytes().into(),
        })
    }

    fn is_following(&self) -> bool {
        matches!(self.writer, Writer::Follower(_))
    }

    /// The weight of the changes to one view that the follower may hold in memory, as for those to the mirrors.
    fn max_weight(&self) -> usize {
        self.runner.settings.transaction_size / 8
    }

    /// How much of a staged view is written at once.
    fn batch(&self) -> usize {
        self.max_weight().min(MAX_BATCH)
    }

    fn load_if_full(&self) -> Result<()> {
        let bytes = self.transaction.bytes();
        if let Writer::Follower(Some(load_batch)) = self.writer
            && bytes >= self.loaded_at.get() + self.batch()
        {
            self.loaded_at.set(bytes);
            load_batch(self.transaction.take_staged())?;
        }
        Ok(())
    }

    /// One of the list. Unlike a query, this also finds one that is being built.
    fn view(&self, name: &str) -> Result<Arc<Table>> {
        match self.runner.defined(Class::Table, name)? {
            Some(Entry::Table(view)) => Ok(view),
            _ => Err(damaged()),
        }
    }

    fn state_of(&self, view: &str) -> Result<State<'_>> {
        Ok(State {
            transaction: self.transaction,
            space: self.view(view)?.view_state.ok_or_else(damaged)?,
        })
    }
}

fn may_concern(view: &ViewSources, change: &RowChange) -> bool {
    (view.reads_others && view.view != change.table) || view.sources.contains(&change.table)
}

/// The views of a database. The transaction conflicts with one that changes the list.
fn listed(transaction: &Transaction, place: &Place) -> Arc<[ViewSources]> {
    let address = place.address(Class::Views, "");
    let views = match transaction.catalog().at(&address) {
        Some(Entry::Views(views)) => views.clone(),
        _ => Arc::default(),
    };
    transaction.depend_on(address);
    views
}

impl Runner<'_> {
    /// Brings the views up to date after a write, and gives the changes to their rows.
    pub(super) fn update_views(&self, change: &RowChange, scope: &Scope) -> Result<Vec<RowChange>> {
        let transaction = self.transaction(scope)?;
        let views = listed(transaction, self.place());
        if !views.iter().any(|view| may_concern(view, change)) {
            return Ok(Vec::new());
        }
        self.refuse_held_views(&views, change)?;
        let limits = (self.settings, scope.budget());
        let propagate = |views: &Maintenance| views.propagate(vec![change.clone()]);
        Maintenance::run(transaction, self.place(), limits, Writer::Statement, propagate)
            .map_err(|error| self.failure_of(format_args!("a view"), error))
    }

    /// A write waits if it may reach a view that is held.
    fn refuse_held_views(&self, views: &[ViewSources], change: &RowChange) -> Result<()> {
        let catalog = self.rows.catalog();
        if !catalog.has_held() {
            return Ok(());
        }
        for listed in views {
            // One that is still being built cannot be read anyway.
            let Some(view) = catalog.table(self.place(), &listed.view) else {
                continue;
            };
            let upstream = catalog.upstream(self.place(), view);
            if listed.reads_others || upstream.iter().any(|source| *source.name() == change.table) {
                self.refuse_held(view)?;
            }
        }
        Ok(())
    }

    /// An export lists the rows of a view, but they are worked out again from its sources.
    pub(super) fn skips_imported_row(&self, table: &Table) -> Result<bool> {
        if !self.caller.importing || table.definition.view.is_none() {
            return Ok(false);
        }
        let catalog = self.rows.catalog();
        let upstream = catalog.upstream(self.place(), table);
        if let Some(source) = upstream[1..].iter().find(|source| source.definition.drop) {
            bail!(
                "The rows of view '{}' cannot be imported, since they come from the DROP table '{}'. Import them into a plain table",
                table.name(),
                source.name()
            );
        }
        Ok(true)
    }
}

pub fn refuse_view(table: &Table) -> Result<()> {
    if table.definition.view.is_some() {
        bail!(
            "Table '{}' is a view, which is read-only: write to the tables that it reads",
            table.name()
        );
    }
    Ok(())
}

/// Brings the views up to date with all that a transaction of the follower has done to the mirrors.
/// The `revoked` ones have lost a column by `REVOKE`.
pub fn follow(
    transaction: &Transaction,
    place: &Place,
    settings: &Settings,
    revoked: &[Text],
    load_batch: Option<LoadBatch>,
) -> Result<()> {
    if listed(transaction, place).is_empty() {
        return Ok(());
    }
    // PostgreSQL has committed, so neither a row nor a limit may stop this. Only each evaluation is timed.
    transaction.lift_limit();
    let budget = Budget::new(settings.limits, Duration::MAX, None);
    let mut redefined = Vec::new();
    let mut changes = Vec::new();
    for event in transaction.events().iter() {
        if event.space == Space::CATALOG {
            let row = event.row().ok_or_else(|| Error::storage("An event has no row"))?;
            redefined.push(Address::of(row)?);
            continue;
        }
        changes.push(RowChange {
            table: event.id.table().clone(),
            space: event.space,
            id: event.id.clone(),
            before: event.before.clone(),
            after: event.after.clone(),
            is_dropped: false,
        });
    }
    redefined.retain(|address| address.place == *place);
    redefined.sort();
    redefined.dedup();
    Maintenance::run(
        transaction,
        place,
        (settings, &budget),
        Writer::Follower(load_batch),
        |views| {
            for address in &redefined {
                views.redefined(address, transaction.base().definitions().at(address))?;
            }
            views.follow_holds();
            views.forget_rows(revoked)?;
            views.propagate(changes)?;
            views.record_replaced_rows()?;
            views.forget_changes(revoked)
        },
    )
}
