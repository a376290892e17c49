//! Takes changes through all views, each after the views that it reads.
//!
//! A link can lead to any table, so that order is not known beforehand. A view waits for those in its FROM, for those
//! that it has read before, and for any other as soon as it reads it. One such pass over all views is a *wave*. Only
//! views that read each other in a circle have rows to write in a second one.

use std::collections::hash_map::Entry;

use ahash::AHashMap;

use super::rebuild::Rebuilt;
use super::update::Update;
use super::{Maintenance, RowChange, may_concern};
use crate::catalog::{Address, Class, Space};
use crate::error::Result;
use crate::execute::Dependency;
use crate::store::Rows;

/// After this many, whatever still reads a view through a link or a subquery fails.
const MAX_WAVES: usize = 64;
/// Bounds the stack. A view that is further up has its turn later.
const MAX_WAITING: usize = 64;

/// The work that a change to a definition has left for a view.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pending {
    #[default]
    Nothing,
    /// Its query is the same, but may now give other rows.
    Refresh,
    /// It has a new query.
    Fill,
    /// It has read a table that has lost a column by `REVOKE`, so it must keep nothing that it had.
    Forget,
}

#[derive(Default)]
pub struct Progress {
    /// Those that set off the work, and then those to the rows of views.
    changes: Vec<RowChange>,
    /// By each view's place in the list.
    turns: Vec<Turn>,
    /// Rises whenever a view's rows change.
    revision: usize,
    waves: usize,
    waiting: usize,
}

#[derive(Default)]
struct Turn {
    /// Where the view has its rows.
    space: Option<Space>,
    /// How many of the changes the view is past.
    seen: usize,
    /// The last wave in which it had its turn.
    wave: usize,
    pending: Pending,
    /// It may read a table that is held, so the follower leaves it as it is.
    is_held: bool,
}

impl Progress {
    pub fn new(spaces: impl Iterator<Item = Option<Space>>) -> Self {
        let turn = |space| Turn {
            space,
            ..Turn::default()
        };
        Self {
            turns: spaces.map(turn).collect(),
            ..Self::default()
        }
    }

    pub fn ask_for(&mut self, view: usize, pending: Pending) {
        let turn = &mut self.turns[view];
        turn.pending = turn.pending.max(pending);
    }
}

impl Maintenance<'_> {
    /// Gives one change for each row of a view that ends up different.
    pub(super) fn propagate(&self, changes: Vec<RowChange>) -> Result<Vec<RowChange>> {
        let given = changes.len();
        self.progress.borrow_mut().changes = changes;
        while (0..self.views.len()).any(|view| self.is_behind(view)) {
            self.progress.borrow_mut().waves += 1;
            for view in 0..self.views.len() {
                self.take_turn(view)?;
            }
        }
        Ok(net_changes(self.progress.borrow_mut().changes.split_off(given)))
    }

    /// Notes that each view that has looked up this definition must be evaluated afresh.
    pub(super) fn refresh_readers_of(&self, address: &Address) -> Result<()> {
        let is_table = address.class == Class::Table;
        for (at, listed) in self.views.iter().enumerate() {
            if is_table && listed.view == address.name {
                continue;
            }
            let is_source = is_table && listed.sources.contains(&address.name);
            if is_source || self.state_of(&listed.view)?.has_read(address)? {
                self.progress.borrow_mut().ask_for(at, Pending::Refresh);
            }
        }
        Ok(())
    }

    /// Leaves out the views that are held, and notes that those which are held no more must be evaluated afresh.
    pub(super) fn follow_holds(&self) {
        let place = self.runner.place();
        let before = self.transaction.base().definitions();
        let after = self.transaction.catalog();
        let mut progress = self.progress.borrow_mut();
        for (at, listed) in self.views.iter().enumerate() {
            if after.is_held_by_name(place, &listed.view) {
                progress.turns[at].is_held = true;
            } else if before.is_held_by_name(place, &listed.view) {
                progress.ask_for(at, Pending::Refresh);
            }
        }
    }

    /// Brings up to date the views that an evaluation has read. True if it must be run again, since rows have changed.
    pub(super) fn catch_up_with(&self, trace: &[Dependency]) -> Result<bool> {
        let known = self.progress.borrow().revision;
        for view in self.views_in(trace) {
            self.take_turn(view)?;
        }
        Ok(self.progress.borrow().revision > known)
    }

    /// Whether this evaluation is part of a circle of views that does not come to rest.
    pub(super) fn is_circling(&self, trace: &[Dependency]) -> bool {
        self.progress.borrow().waves > MAX_WAVES && !self.views_in(trace).is_empty()
    }

    fn views_in(&self, trace: &[Dependency]) -> Vec<usize> {
        self.views_where(|view| {
            let is_of_view = |read: &Dependency| matches!(read, Dependency::Rows { space, .. } if *space == view);
            trace.iter().any(is_of_view)
        })
    }

    fn views_where(&self, test: impl Fn(Space) -> bool) -> Vec<usize> {
        let turns = &self.progress.borrow().turns;
        (0..turns.len())
            .filter(|view| turns[*view].space.is_some_and(&test))
            .collect()
    }

    /// Does nothing if the view has had its turn in this wave, or is in the middle of it.
    fn take_turn(&self, view: usize) -> Result<()> {
        {
            let progress = &mut *self.progress.borrow_mut();
            if progress.turns[view].wave == progress.waves || progress.waiting == MAX_WAITING {
                return Ok(());
            }
            progress.turns[view].wave = progress.waves;
            progress.waiting += 1;
        }
        for earlier in self.read_by(view)? {
            self.take_turn(earlier)?;
        }
        if self.is_behind(view) {
            let name = &self.views[view].view;
            let changes = self.update(view);
            let changes = changes.map_err(|error| error.context(format_args!("View '{name}'")))?;
            let progress = &mut *self.progress.borrow_mut();
            progress.revision += changes.len();
            progress.changes.extend(changes);
        }
        self.progress.borrow_mut().waiting -= 1;
        Ok(())
    }

    /// The views that this one is known to read.
    fn read_by(&self, view: usize) -> Result<Vec<usize>> {
        let listed = &self.views[view];
        let is_source = |other: &usize| listed.sources.contains(&self.views[*other].view);
        let mut read: Vec<usize> = (0..self.views.len()).filter(is_source).collect();
        if listed.reads_others && self.views.len() > 1 {
            let state = self.state_of(&listed.view)?;
            let tables = state.tables_read()?;
            read.extend(self.views_where(|space| tables.contains(&state.table_key(space))));
        }
        Ok(read)
    }

    fn update(&self, view: usize) -> Result<Vec<RowChange>> {
        let listed = &self.views[view];
        let pending = std::mem::take(&mut self.progress.borrow_mut().turns[view].pending);
        let mut changes = self.take_unseen(view);
        if self.is_following() && (pending != Pending::Nothing || self.has_too_many_readers(listed, &changes)?) {
            return self.update_afresh(view, pending);
        }
        let mut update = Update::new(self, self.view(&listed.view)?)?;
        match pending {
            Pending::Nothing => {}
            Pending::Refresh => update.refresh_all()?,
            Pending::Fill | Pending::Forget => update.fill()?,
        }
        loop {
            for change in changes.iter().filter(|change| listed.sources.contains(&change.table)) {
                update.source_changed(change)?;
            }
            if listed.reads_others {
                update.rows_changed(&changes)?;
            }
            // The evaluations may have brought other views up to date.
            changes = self.take_unseen(view);
            if changes.is_empty() {
                return update.finish();
            }
        }
    }

    fn update_afresh(&self, view: usize, pending: Pending) -> Result<Vec<RowChange>> {
        let name = &self.views[view].view;
        match self.rebuild(name, pending)? {
            Rebuilt::Changed(changes) => Ok(changes),
            Rebuilt::Replaced(space) => {
                self.refresh_readers_of(&self.runner.place().address(Class::Table, name))?;
                let progress = &mut *self.progress.borrow_mut();
                progress.turns[view].space = Some(space);
                progress.revision += 1;
                Ok(Vec::new())
            }
        }
    }

    fn is_behind(&self, view: usize) -> bool {
        let progress = self.progress.borrow();
        let turn = &progress.turns[view];
        if turn.is_held && turn.pending != Pending::Forget {
            return false;
        }
        let unseen = &progress.changes[turn.seen..];
        turn.pending != Pending::Nothing || unseen.iter().any(|change| may_concern(&self.views[view], change))
    }

    /// The changes that may concern a view, since it last asked.
    fn take_unseen(&self, view: usize) -> Vec<RowChange> {
        let Progress { changes, turns, .. } = &mut *self.progress.borrow_mut();
        let seen = std::mem::replace(&mut turns[view].seen, changes.len());
        let unseen = changes[seen..].iter();
        unseen
            .filter(|change| may_concern(&self.views[view], change))
            .cloned()
            .collect()
    }
}

/// Joins the changes to each row into one, and drops those that cancel out.
fn net_changes(changes: Vec<RowChange>) -> Vec<RowChange> {
    let mut net: Vec<RowChange> = Vec::new();
    let mut places = AHashMap::new();
    for change in changes {
        match places.entry((change.space, change.id.clone())) {
            Entry::Vacant(place) => {
                place.insert(net.len());
                net.push(change);
            }
            Entry::Occupied(place) => net[*place.get()].after = change.after,
        }
    }
    net.retain(RowChange::differs);
    net
}
