//! A node: the result of one bound plan, kept once for all who hold it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ahash::AHashSet;
use parking_lot::Mutex;

use super::binding::{Id, new_id};
use super::own_table::listen_to_own_table;
use super::states::{Loaded, SharedStates};
use crate::catalog::Space;
use crate::error::Result;
use crate::plan::Selection;
use crate::query::KeyRanges;
use crate::query::syntax::Columns;
use crate::router::account::{Account, Charge};
use crate::router::bind::{Binder, BoundPlan};
use crate::router::dependencies::{Dependencies, LinkPath, OWN_TABLE, Reader};
use crate::router::pace::Cost;
use crate::router::result::{AffectedRows, Emit, Evaluator, Images, Recorder, ResultState, RowChange, Transition};
use crate::router::services::Services;
use crate::router::slice::{NetChange, NetChanges, Slice};
use crate::router::snapshot::{Changed, Rows};
use crate::store::Versionstamp;
use crate::value::{RecordId, Value};

/// A change log is given up at this length. Whoever still needed it compares whole results.
const MAX_LOG_LENGTH: usize = 1 << 16;
const LOG_ENTRY_WEIGHT: usize = 64;
const SNAPSHOT_ROW_WEIGHT: usize = 64;

pub struct Node {
    pub id: Id,
    pub bound: Arc<BoundPlan>,
    /// The plan that it takes over in the slice at hand.
    pub next_bound: Option<Arc<BoundPlan>>,
    pub bindings: AHashSet<Id>,
    /// In a mutex only so that evaluation can add to it through a shared reference.
    pub dependencies: Mutex<Dependencies>,
    /// What it has to look at in the slice at hand.
    pub invalidations: Vec<Invalidation>,
    /// For a subquery: its result.
    pub value: Value,
    pub charge: Charge,
    pub cost: Cost,
    /// Loading it read so much that it is worth keeping for a while after its last user has left.
    pub is_worth_keeping: bool,
    /// Its state is among the [`SharedStates`].
    is_offered: bool,
    state: ResultState,
    /// The stored columns of its table that it depends on.
    columns: Columns,
    /// The links that its entries in the predicate index follow.
    followed_links: Vec<LinkPath>,
    /// The number of the last slice that changed its result.
    changed_in: u64,
    /// Kept while clients catch up with a result that is too large to copy.
    log: Option<Box<ChangeLog>>,
    /// Its present rows, for as long as someone who is catching up holds them.
    rows: Weak<Rows>,
}

/// A dependency that the slice has touched.
#[derive(Clone, Copy)]
pub struct Invalidation {
    pub slot: u32,
    /// The place of the change among the slice's, unless it was the clock or a subquery.
    pub change: Option<u32>,
}

#[derive(Clone)]
struct ChangeLog {
    /// It has every change of the slices after this one.
    since: u64,
    rows: Vec<(u64, RecordId)>,
}

impl Node {
    /// With `states`, it first looks whether its state has been read already.
    pub fn load(
        bound: Arc<BoundPlan>,
        payers: &[Arc<Account>],
        binder: &Binder,
        states: Option<&SharedStates>,
    ) -> Result<Box<Self>> {
        let services = binder.services;
        let charge = Charge::new(payers, services);
        let dependencies = Mutex::default();
        let mut columns = Columns::All;
        let mut followed_links = Vec::new();
        let recorder = recorder(&bound, &dependencies, &charge, services);
        let loaded = binder.evaluate(&bound, Some(recorder), |evaluator| {
            columns = bound.selection.stored_columns(evaluator.visibility());
            followed_links = listen_to_own_table(evaluator, &dependencies, &[]);
            let read = || read_state(evaluator, binder);
            match states {
                Some(states) if bound.call.is_subquery() && evaluator.is_local() => {
                    states.get_or_load(bound.key, binder.at.versionstamp(), read)
                }
                _ => read(),
            }
        })?;
        let mut node = Box::new(Self {
            id: new_id(),
            next_bound: None,
            bindings: AHashSet::new(),
            dependencies,
            invalidations: Vec::new(),
            value: Value::None,
            charge,
            cost: Cost::default(),
            is_worth_keeping: loaded.was_costly,
            is_offered: false,
            state: loaded.state,
            columns,
            followed_links,
            changed_in: 0,
            log: None,
            rows: Weak::new(),
            bound,
        });
        if node.bound.call.is_subquery() {
            node.value = node.state.value(&node.bound.plan)?;
        }
        node.charge_for_state(services)?;
        Ok(node)
    }

    /// A copy that is in no graph yet, for bindings that are leaving this node.
    pub fn fork(&self, payers: &[Arc<Account>], services: &Services) -> Box<Self> {
        let mut dependencies = self.dependencies.lock().clone();
        dependencies.mark_unregistered();
        Box::new(Self {
            id: new_id(),
            bound: self.bound.clone(),
            next_bound: None,
            bindings: AHashSet::new(),
            dependencies: dependencies.into(),
            invalidations: self.invalidations.clone(),
            value: self.value.clone(),
            charge: Charge::new(payers, services),
            cost: Cost::default(),
            is_worth_keeping: self.is_worth_keeping,
            is_offered: false,
            state: self.state.clone(),
            columns: self.columns.clone(),
            followed_links: self.followed_links.clone(),
            changed_in: self.changed_in,
            log: None,
            rows: Weak::new(),
        })
    }

    pub fn space(&self) -> Space {
        self.bound.selection.table.space
    }

    /// Whether it has the result of each of its rows in memory.
    pub fn keeps_results(&self) -> bool {
        self.state.keeps_results()
    }

    /// Offers its present state to connections that are loading, if that can spare them many reads.
    pub fn offer_state(&mut self, states: &SharedStates, at: Versionstamp) {
        let is_wanted = self.is_worth_keeping && self.bound.call.is_subquery();
        let is_complete = self.dependencies.get_mut().traced().next().is_none();
        if is_wanted && is_complete && states.offer(self.bound.key, at, &self.state) {
            self.is_offered = true;
        } else {
            self.withdraw_state(states);
        }
    }

    pub fn withdraw_state(&mut self, states: &SharedStates) {
        if std::mem::take(&mut self.is_offered) {
            states.withdraw(self.bound.key);
        }
    }

    /// Whether a change that the index found for one of its slots can matter.
    pub fn is_concerned(&mut self, slot: u32, change: &NetChange) -> bool {
        let before = change.before.as_ref();
        let after = change.after.as_ref();
        if slot != OWN_TABLE {
            return self.dependencies.get_mut().is_concerned(slot, before, after);
        }
        let mut images = before.into_iter().chain(after);
        self.columns.differ(before, after) && !images.all(|row| self.state.is_out_of_reach(row))
    }

    /// Takes the node through a slice. `binder` stands at its end. Says whether the result changed.
    pub fn advance(&mut self, slice: &Slice, changes: &NetChanges, binder: &Binder, emit: Emit) -> Result<bool> {
        crate::failpoint::reach_for_table(&self.bound.call.table);
        let services = binder.services;
        let old_bound = self.bound.clone();
        let new_bound = self.next_bound.take().unwrap_or_else(|| old_bound.clone());
        self.bound = new_bound.clone();
        let outdated = self.take_outdated(changes);

        let space = self.space();
        let written = |id: &RecordId| changes.get(space, id).map(images);
        let mut has_changed = false;
        let mut emit = |change: RowChange| {
            has_changed = true;
            if let Some(log) = &mut self.log {
                log.rows.push((slice.number, change.id().clone()));
            }
            emit(change)
        };
        let advance_state = |old: &Evaluator, new: &Evaluator| {
            let mut step = Transition {
                old,
                new,
                replanned: KeyRanges::nothing(),
                written: &written,
            };
            if !Arc::ptr_eq(&old_bound, &new_bound) {
                self.followed_links = listen_to_own_table(new, &self.dependencies, &self.followed_links);
                // A linked row that passed at the start of the slice, and no longer does, has woken the node itself.
                step.replanned = new.joined(&replanned_rows(&old_bound, &new_bound, new))?;
            }
            let mut affected = outdated.find_rows(&step)?;
            if old_bound.viewer.key != new_bound.viewer.key {
                affected.groups = None;
            }
            self.state.advance(&step, affected, &mut emit)
        };
        let recorder = recorder(&new_bound, &self.dependencies, &self.charge, services);
        let old_binder = Binder::new(&slice.from, services, binder.budget);
        old_binder.evaluate(&old_bound, None, |old| {
            binder.evaluate(&new_bound, Some(recorder), |new| advance_state(old, new))
        })?;

        self.log.take_if(|log| log.rows.len() > MAX_LOG_LENGTH);
        if new_bound.call.is_subquery() && (has_changed || matches!(self.state, ResultState::Count(_))) {
            let value = self.state.value(&new_bound.plan)?;
            has_changed = !value.is_identical(&self.value);
            self.value = value;
        }
        if has_changed {
            self.changed_in = slice.number;
            self.rows = Weak::new();
        }
        self.charge_for_state(services)?;
        Ok(has_changed)
    }

    /// Turns its invalidations into what must be evaluated again.
    fn take_outdated(&mut self, changes: &NetChanges) -> Outdated {
        let has_groups = self.bound.plan.grouping.is_some();
        let dependencies = self.dependencies.get_mut();
        let mut outdated = Outdated::default();
        let mut groups = Vec::new();
        let mut seen_slots = AHashSet::new();
        for invalidation in std::mem::take(&mut self.invalidations) {
            let change = invalidation.change.map(|at| &changes.all[at as usize]);
            if let (OWN_TABLE, Some(change)) = (invalidation.slot, change) {
                outdated.affected.rows.insert(change.id.clone(), images(change));
                continue;
            }
            let Some(slot) = dependencies.slot(invalidation.slot) else {
                continue;
            };
            let is_new_slot = seen_slots.insert(invalidation.slot);
            if let Some(change) = change {
                for path in &self.followed_links {
                    if slot.readers.contains(&Reader::Links(path.clone())) {
                        outdated
                            .linked_rows
                            .entry(path.clone())
                            .or_default()
                            .push(change.id.clone().into());
                    }
                }
            }
            if !is_new_slot {
                continue;
            }
            for reader in &slot.readers {
                match reader {
                    Reader::Shown(id) if has_groups => groups.push(id.clone()),
                    Reader::Row(id) | Reader::Shown(id) => outdated.readers.push(id.clone()),
                    Reader::Field(id, place) => outdated.affected.fields.entry(id.clone()).or_default().push(*place),
                    Reader::Plan | Reader::Links(_) => {}
                }
            }
        }
        for places in outdated.affected.fields.values_mut() {
            places.sort_unstable();
            places.dedup();
        }
        outdated.affected.groups = Some(groups);
        outdated
    }

    fn charge_for_state(&mut self, services: &Services) -> Result<()> {
        let log = self.log.as_ref().map_or(0, |log| log.rows.len() * LOG_ENTRY_WEIGHT);
        let dependencies = self.dependencies.get_mut().weight();
        let weight = size_of::<Self>() + self.bound.weight() + self.state.weight() + dependencies + log;
        self.charge.set(weight, &services.options)
    }

    /// Its present rows, unless it keeps none. It then starts to log its changes instead, for [`Self::changed_since`].
    /// `slice` is the number of its graph's last slice.
    pub fn rows(&mut self, slice: u64, services: &Services) -> Option<Arc<Rows>> {
        if let Some(rows) = self.rows.upgrade() {
            return Some(rows);
        }
        let Some(rows) = self.state.rows() else {
            self.log.get_or_insert_with(|| {
                ChangeLog {
                    since: slice,
                    rows: Vec::new(),
                }
                .into()
            });
            return None;
        };
        let mut charge = Charge::new(self.charge.payers(), services);
        charge.record(rows.len() * SNAPSHOT_ROW_WEIGHT);
        let rows = Arc::new(Rows {
            rows,
            _charge: Some(charge),
        });
        self.rows = Arc::downgrade(&rows);
        Some(rows)
    }

    /// What has changed in its result after the slice with this number.
    pub fn changed_since(&self, slice: u64) -> Changed {
        match &self.log {
            _ if self.changed_in <= slice => Changed::Nothing,
            Some(log) if log.since <= slice => {
                let first = log.rows.partition_point(|(number, _)| *number <= slice);
                Changed::AtMost(log.rows[first..].iter().map(|(_, id)| id.clone()).collect())
            }
            _ => Changed::Unknown,
        }
    }

    /// Whether it keeps neither rows nor dependencies. A step then only makes frames, and can be broken off.
    pub fn has_nothing_to_maintain(&mut self) -> bool {
        self.state.is_unkept() && self.next_bound.is_none() && self.dependencies.get_mut().traced().next().is_none()
    }

    /// Notes that a step was broken off, after [`Self::has_nothing_to_maintain`].
    pub fn skip_step(&mut self, slice: u64) {
        self.changed_in = slice;
        self.log = None;
    }
}

/// The parts of a node's result that a slice may have changed.
#[derive(Default)]
struct Outdated {
    affected: AffectedRows,
    /// The ids of rows in other tables that changed, by the links that lead to them.
    linked_rows: BTreeMap<LinkPath, Vec<Value>>,
    /// Rows that read something that changed.
    readers: Vec<RecordId>,
}

impl Outdated {
    /// Reads the rows that were not written themselves.
    fn find_rows(self, step: &Transition) -> Result<AffectedRows> {
        let mut affected = self.affected;
        let mut linking = Vec::new();
        for (path, ids) in self.linked_rows {
            linking.push(step.new.runner.linking_through(&path, ids)?);
        }
        affected.add_matching(&KeyRanges::any(linking), step)?;
        for id in &self.readers {
            affected.add_by_id(id, step)?;
        }
        Ok(affected)
    }
}

fn images(change: &NetChange) -> Images {
    Images {
        before: change.before.clone(),
        after: change.after.clone(),
    }
}

fn read_state(evaluator: &Evaluator, binder: &Binder) -> Result<Loaded> {
    /// About what a load has to read to cost more than keeping its result for others does.
    const COSTLY_ROWS: u64 = 64;
    let rows_before = binder.budget.rows_read();
    let state = ResultState::load(evaluator)?;
    binder.services.stats.node_loads.inc();
    Ok(Loaded {
        state,
        was_costly: binder.budget.rows_read() - rows_before >= COSTLY_ROWS,
    })
}

fn recorder<'a>(
    bound: &BoundPlan,
    dependencies: &'a Mutex<Dependencies>,
    charge: &'a Charge,
    services: &'a Services,
) -> Recorder<'a> {
    Recorder {
        dependencies,
        charge,
        options: &services.options,
        is_subquery: bound.call.is_subquery(),
    }
}

/// Covers the rows that may give something else under the new plan.
fn replanned_rows(old: &BoundPlan, new: &BoundPlan, evaluator: &Evaluator) -> KeyRanges {
    let visibility = evaluator.visibility();
    // Constants can be equal and still act differently, as `1` and `1.0` do.
    let look_alike = old.selection.rule == new.selection.rule && old.selection.filter == new.selection.filter;
    if old.viewer.key != new.viewer.key || look_alike {
        return KeyRanges::any([
            old.selection.key_ranges(visibility),
            new.selection.key_ranges(visibility),
        ]);
    }
    Selection::difference(&old.selection, &new.selection, visibility)
}
