//! Named views: tables whose rows are the result of a SELECT, kept up to date inside each writing transaction.
//!
//! A view remembers what each source row contributes to it. When the row changes, that is taken out and the new
//! contribution is put in, so a write costs one group however large the group is. It also remembers which other rows and
//! definitions each evaluation read, and evaluates again when one of those changes.
//!
//! A change to a view's rows is a change like any other, and goes on to the views that read it, wave by wave.
//!
//! | File | Job |
//! |---|---|
//! | `state` | The keys that a view keeps besides its rows |
//! | `groups` | One group's aggregates |
//! | `reads` | Who has read what |
//! | `update` | Takes one view through some changes |
//! | `define` | What a change to a definition does to views |

mod define;
mod groups;
mod reads;
mod state;
mod update;

use std::sync::Arc;

use update::{OnFailure, Update};

use super::{Caller, Runner, Settings};
use crate::budget::Budget;
use crate::catalog::{Address, Class, Entry, Identity, Place, Space, Table, ViewSources};
use crate::error::{Error, Result, bail};
use crate::query::Scope;
use crate::query::syntax::Role;
use crate::store::{Rows, Transaction};
use crate::value::{Object, RecordId, Text};

/// How many views a change may pass through in a row. Only links can lead it round in a circle.
const MAX_WAVES: usize = 64;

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

/// The work on the views of one database. It reads as the server itself, so a view is the same whoever writes.
struct Maintenance<'a> {
    runner: &'a Runner<'a>,
    transaction: &'a Transaction,
    scope: Scope<'a>,
    views: &'a [ViewSources],
    on_failure: OnFailure,
}

impl Maintenance<'_> {
    fn run<T>(
        transaction: &Transaction,
        place: &Place,
        (settings, budget): (&Settings, &Budget),
        on_failure: OnFailure,
        work: impl FnOnce(&Maintenance) -> Result<T>,
    ) -> Result<T> {
        let caller = Caller::new(Identity::system(place.clone(), Role::Viewer), place.clone());
        let runner = Runner::writing(transaction, &caller, settings, budget);
        let no_vars = Object::default();
        work(&Maintenance {
            runner: &runner,
            transaction,
            // Like a rule, a view reads everything and writes nothing.
            scope: runner.scope(&no_vars).for_rule(),
            views: &listed(transaction, place),
            on_failure,
        })
    }

    /// Takes changes through all views that they concern, and gives the changes to the rows of views.
    fn propagate(&self, changes: &[RowChange]) -> Result<Vec<RowChange>> {
        let mut all = self.next_wave(changes)?;
        let mut done = 0;
        for _ in 0..MAX_WAVES {
            if done == all.len() {
                return Ok(all);
            }
            let wave = self.next_wave(&all[done..])?;
            done = all.len();
            all.extend(wave);
        }
        bail!("A change passes through more than {MAX_WAVES} views in a row: do they read each other through links?")
    }

    fn next_wave(&self, changes: &[RowChange]) -> Result<Vec<RowChange>> {
        let mut next = Vec::new();
        for listed in self.views {
            if !changes.iter().any(|change| may_concern(listed, change)) {
                continue;
            }
            next.extend(self.update(&listed.view, |update| {
                for change in changes {
                    if listed.sources.contains(&change.table) {
                        update.source_changed(change)?;
                    }
                    if listed.reads_others {
                        update.row_changed(change)?;
                    }
                }
                Ok(())
            })?);
        }
        Ok(next)
    }

    /// Lets `work` tell one view what has changed, and gives the changes to its rows.
    fn update(&self, view: &Text, work: impl FnOnce(&mut Update) -> Result<()>) -> Result<Vec<RowChange>> {
        let mut update = Update::new(self, self.runner.table(view)?)?;
        let changes = work(&mut update).and_then(|()| update.finish());
        changes.map_err(|error| error.context(format_args!("View '{view}'")))
    }
}

fn may_concern(view: &ViewSources, change: &RowChange) -> bool {
    view.reads_others || view.sources.contains(&change.table)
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
        let limits = (self.settings, scope.budget());
        let propagate = |views: &Maintenance| views.propagate(std::slice::from_ref(change));
        Maintenance::run(transaction, self.place(), limits, OnFailure::Fail, propagate)
            .map_err(|error| self.failure_of(format_args!("a view"), error))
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
pub fn follow(transaction: &Transaction, place: &Place, settings: &Settings) -> Result<()> {
    if listed(transaction, place).is_empty() {
        return Ok(());
    }
    // PostgreSQL has committed, so neither a row nor a limit may stop this.
    transaction.lift_limit();
    let budget = Budget::new(settings.limits, settings.query_timeout, None);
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
    Maintenance::run(transaction, place, (settings, &budget), OnFailure::LeaveOut, |views| {
        for address in &redefined {
            views.redefined(address, transaction.base().definitions().at(address))?;
        }
        views.propagate(&changes).map(drop)
    })
}
