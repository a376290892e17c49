//! Works a view out afresh for the follower, in bounded memory. It is how a view follows a mirror that gets all new rows.
//!
//! The query fills a *twin* of the view in staged spaces, which are loaded into the store as they grow. The view then takes the
//! twin's state. If few rows differ, those are written to the view, like any other change. Otherwise it takes the twin's
//! rows too, as a mirror takes those of its staging table. Readers see none of this before the commit.

use std::sync::Arc;

use super::propagate::Pending;
use super::state::{Part, damaged};
use super::update::Update;
use super::{Maintenance, ROW_WEIGHT, RowChange};
use crate::catalog::{Class, Entry, Space, Table, ViewSources};
use crate::error::Result;
use crate::execute::changefeed::Recorder;
use crate::store::{Key, KeyRange, Rows, layout};
use crate::value::{Object, cbor};

/// About what a member takes in memory while it is evaluated again, with its writes and its row's.
const READER_WEIGHT: usize = 4 * ROW_WEIGHT;

pub enum Rebuilt {
    /// These rows have been written.
    Changed(Vec<RowChange>),
    /// The view now has its rows in this space.
    Replaced(Space),
}

impl Maintenance<'_> {
    /// Whether the rows that have read these ones are too many to evaluate again in memory.
    pub(super) fn has_too_many_readers(&self, view: &ViewSources, changes: &[RowChange]) -> Result<bool> {
        if !view.reads_others {
            return Ok(false);
        }
        let state = self.state_of(&view.view)?;
        let mut readers = state.readers_of(changes)?;
        Ok(readers.nth(self.max_weight() / READER_WEIGHT).is_some())
    }

    pub(super) fn rebuild(&self, name: &str, pending: Pending) -> Result<Rebuilt> {
        let view = self.view(name)?;
        let twin = Arc::new(self.stage_twin(&view, pending)?);
        let mut update = Update::of_twin(self, twin.clone(), &view)?;
        update.refresh_all()?;
        update.finish()?;

        let Some(changes) = self.few_differences(&view, &twin)? else {
            self.save(twin.clone())?;
            return Ok(Rebuilt::Replaced(twin.space));
        };
        for space in row_spaces(&twin) {
            self.transaction.take_writes(space);
        }
        self.write_rows(&view, &changes)?;
        let mut view = Arc::unwrap_or_clone(view);
        view.view_state = twin.view_state;
        self.save(view.into())?;
        Ok(Rebuilt::Changed(changes))
    }

    fn stage_twin(&self, view: &Table, pending: Pending) -> Result<Table> {
        let mut twin = view.clone();
        twin.space = self.transaction.stage();
        for index in twin.indexes.iter_mut().chain(&mut twin.counts) {
            index.space = self.transaction.stage();
        }
        let twin_state = self.transaction.stage();
        twin.view_state = Some(twin_state);

        let state = self.state_of(view.name())?;
        if pending != Pending::Forget && self.has_drop_source(view)? {
            // What the dropped rows have contributed cannot be worked out again, so the twin starts as a copy.
            self.copy(&KeyRange::space(state.space), twin_state)?;
            for (from, to) in row_spaces(view).zip(row_spaces(&twin)) {
                self.copy(&KeyRange::space(from), to)?;
            }
        } else {
            // The changefeed may hold values of any table that the view has ever read, so it must remember those.
            let definitions = KeyRange::prefixed(state.key(Part::Definitions, &[]));
            self.copy(&definitions, twin_state)?;
        }
        Ok(twin)
    }

    fn has_drop_source(&self, view: &Table) -> Result<bool> {
        for source in view.definition.view.iter().flat_map(|select| select.tables()) {
            if self.runner.table(source)?.definition.drop {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn copy(&self, range: &KeyRange, to: Space) -> Result<()> {
        for entry in self.transaction.scan(range, false) {
            let (key, value) = entry?;
            self.transaction.put(layout::moved(key, to), None, Some(value))?;
            self.load_if_full()?;
        }
        Ok(())
    }

    /// The changes that would give the view the rows of its twin, unless they are too many to hold.
    fn few_differences(&self, view: &Table, twin: &Table) -> Result<Option<Vec<RowChange>>> {
        let mut changes = Vec::new();
        let mut weight = 0;
        for change in differences(self.transaction, view, self.transaction, twin) {
            let change = change?;
            let images = change.before.iter().chain(&change.after);
            weight += ROW_WEIGHT + images.map(Object::weight).sum::<usize>();
            if weight > self.max_weight() {
                return Ok(None);
            }
            changes.push(change);
        }
        Ok(Some(changes))
    }

    /// Rows that were replaced have no events, so this tells each view's changefeed how they differ. It comes last.
    pub(super) fn record_replaced_rows(&self) -> Result<()> {
        let transaction = self.transaction;
        let place = self.runner.place();
        let base = transaction.base();
        for listed in self.views {
            let new = self.view(&listed.view)?;
            if transaction.is_staged(new.space)
                && let Some(old) = base.definitions().table(place, &listed.view)
                && let Some(old_changes) = old.changes
            {
                // A reader must not find the new changes before the commit, so they go into a copy.
                let new_changes = transaction.stage();
                let mut new = Table::clone(&new);
                new.changes = Some(new_changes);
                let mut recorder = Recorder::new(transaction, place, &new)?.ok_or_else(damaged)?;
                self.copy(&recorder.unexpired_in(old_changes), new_changes)?;
                for change in differences(base, old, transaction, &new) {
                    let RowChange { id, before, after, .. } = change?;
                    recorder.record(&id, before.as_ref(), after.as_ref())?;
                    self.load_if_full()?;
                }
                self.save(new.into())?;
            }
        }
        Ok(())
    }

    pub(super) fn save(&self, view: Arc<Table>) -> Result<()> {
        let address = self.runner.place().address(Class::Table, view.name());
        self.transaction.put_entry(&address, Some(&Entry::Table(view)))
    }
}

/// Those of a table's rows and indexes.
fn row_spaces(table: &Table) -> impl Iterator<Item = Space> {
    table.all_indexes().map(|index| index.space).chain([table.space])
}

/// The changes that lead from one version of a view to another: first the rows that are gone, then the others.
fn differences<'a>(
    old_rows: &'a dyn Rows,
    old: &'a Table,
    new_rows: &'a dyn Rows,
    new: &'a Table,
) -> impl Iterator<Item = Result<RowChange>> {
    let if_gone = move |(key, before): (Key, Vec<u8>)| match new_rows.get(&layout::moved(key, new.space))? {
        Some(_) => Ok(None),
        None => change_of(old, Some(&before), None),
    };
    let if_changed = move |(key, after): (Key, Vec<u8>)| {
        let before = old_rows.get(&layout::moved(key, old.space))?;
        change_of(old, before.as_deref(), Some(&after))
    };
    let gone = old_rows.scan(&KeyRange::space(old.space), false);
    let gone = gone.map(move |entry| if_gone(entry?));
    let changed = new_rows.scan(&KeyRange::space(new.space), false);
    let changed = changed.map(move |entry| if_changed(entry?));
    gone.chain(changed).filter_map(Result::transpose)
}

/// `None` if the two stored rows are the same.
fn change_of(view: &Table, before: Option<&[u8]>, after: Option<&[u8]>) -> Result<Option<RowChange>> {
    if before == after {
        return Ok(None);
    }
    let before = before.map(cbor::load).transpose()?;
    let after = after.map(cbor::load).transpose()?;
    let id = after.as_ref().or(before.as_ref()).and_then(Object::id);
    Ok(Some(RowChange {
        table: view.name().clone(),
        space: view.space,
        id: id.cloned().ok_or_else(damaged)?,
        before,
        after,
        is_dropped: false,
    }))
}
