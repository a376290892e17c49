//! A node: the result of one bound plan, kept once for all who hold it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::binding::{Id, new_id};
use super::change::{Change, Invalidation};
use super::select_state::SelectState;
use super::states::{COSTLY_ROWS, SharedStates};
use crate::catalog::Space;
use crate::error::Result;
use crate::execute::sql::RowSet;
use crate::few::FewSet;
use crate::query::KeyRanges;
use crate::router::account::{Account, Charge};
use crate::router::bind::{Binder, Bound, BoundPlan};
use crate::router::dependencies::{Dependencies, OWN_TABLE, Reader, StageReader};
use crate::router::pace::Cost;
use crate::router::prefetch::prefetch;
use crate::router::result::{Emit, Recorder, ResultState, RowChange};
use crate::router::services::Services;
use crate::router::slice::{NetChange, NetChanges, Slice};
use crate::router::snapshot::{Changed, Rows};
use crate::router::stages::{BlockResult, Difference};
use crate::sql::error::unexpected_type;
use crate::store::Versionstamp;
use crate::value::{RecordId, Value};

/// A change log is given up at this length. Whoever still needed it compares whole results.
const MAX_LOG_LENGTH: usize = 1 << 16;
const LOG_ENTRY_WEIGHT: usize = 64;
const SNAPSHOT_ROW_WEIGHT: usize = 64;

pub struct Node {
    pub id: Id,
    /// Its call's, which a new plan never changes. It is kept here so that waking the node reads no other memory.
    pub depth: u8,
    pub bound: Arc<BoundPlan>,
    /// The plan that it takes over in the slice at hand.
    pub next_bound: Option<Arc<BoundPlan>>,
    pub bindings: FewSet<Id>,
    /// In a mutex only so that evaluation can add to it through a shared reference.
    pub dependencies: Mutex<Dependencies>,
    /// What it has to look at in the slice at hand.
    pub invalidations: SmallVec<[Invalidation; 1]>,
    pub charge: Charge,
    pub cost: Cost,
    /// Loading it read so much that it is worth keeping for a while after its last user has left.
    pub is_worth_keeping: bool,
    /// Its state is among the [`SharedStates`].
    is_offered: bool,
    state: State,
    /// The number of the last slice that changed its result.
    changed_in: u64,
    /// Kept while clients catch up with a result that is too large to copy.
    log: Option<Box<ChangeLog>>,
    /// Its present rows, for as long as someone who is catching up holds them.
    rows: Weak<Rows>,
}

/// By the language of its plan.
#[derive(Clone)]
enum State {
    Select(SelectState),
    Block(BlockResult),
}

/// A subquery's result, for those who read it.
#[derive(Clone)]
pub enum Output {
    Value(Value),
    Rows(Arc<RowSet>),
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
        let charge = Charge::new(payers, binder.services);
        let mut dependencies = Mutex::default();
        let (state, is_worth_keeping) = match &bound.form {
            Bound::Select(select) => {
                let recorder = recorder(&bound, &dependencies, &charge, binder.services);
                let (state, was_costly) = SelectState::load(bound.key, select, binder, recorder, states)?;
                (State::Select(state), was_costly)
            }
            Bound::Block(block) => {
                let rows_before = binder.budget.rows_read();
                let mut result = BlockResult::new(block);
                binder.run(&bound.viewer, |machine| {
                    result.advance(block, None, machine, dependencies.get_mut(), &mut |_| Ok(()))
                })?;
                binder.services.stats.node_loads.inc();
                (
                    State::Block(result),
                    binder.budget.rows_read() - rows_before >= COSTLY_ROWS,
                )
            }
        };
        let mut node = Box::new(Self {
            id: new_id(),
            depth: bound.call.depth,
            next_bound: None,
            bindings: FewSet::default(),
            dependencies,
            invalidations: SmallVec::new(),
            charge,
            cost: Cost::default(),
            is_worth_keeping,
            is_offered: false,
            state,
            changed_in: 0,
            log: None,
            rows: Weak::new(),
            bound,
        });
        node.charge_for_state(binder.services)?;
        Ok(node)
    }

    /// A copy that is in no graph yet, for bindings that are leaving this node.
    pub fn fork(&self, payers: &[Arc<Account>], services: &Services) -> Box<Self> {
        let mut dependencies = self.dependencies.lock().clone();
        dependencies.mark_unregistered();
        Box::new(Self {
            id: new_id(),
            depth: self.depth,
            bound: self.bound.clone(),
            next_bound: None,
            bindings: FewSet::default(),
            dependencies: dependencies.into(),
            invalidations: self.invalidations.clone(),
            charge: Charge::new(payers, services),
            cost: Cost::default(),
            is_worth_keeping: self.is_worth_keeping,
            is_offered: false,
            state: self.state.clone(),
            changed_in: self.changed_in,
            log: None,
            rows: Weak::new(),
        })
    }

    /// That of the table which a SurrealQL query is on.
    pub fn space(&self) -> Option<Space> {
        self.bound.select().map(|select| select.selection.table.space)
    }

    pub fn output(&self) -> Output {
        match &self.state {
            State::Select(state) => Output::Value(state.value.clone()),
            State::Block(result) => Output::Rows(result.row_set()),
        }
    }

    /// The rows that a SQL query's first scan listens for.
    pub fn first_ranges(&self) -> Option<&KeyRanges> {
        match &self.state {
            State::Select(_) => None,
            State::Block(result) => result.first_ranges(),
        }
    }

    /// Whether it has the result of each of its rows in memory.
    pub fn keeps_results(&self) -> bool {
        match &self.state {
            State::Select(state) => state.result.keeps_results(),
            State::Block(_) => true,
        }
    }

    /// For when its first subscription has been sent its rows. On a busy server, those that are cheap to read again go.
    pub fn drop_dispensable(&mut self, services: &Services) {
        if let State::Select(state) = &mut self.state
            && let ResultState::Window(window) = &mut state.result
            && window.are_results_dispensable()
            && !self.charge.has_room_for_dispensable(&services.options)
        {
            window.give_up_results();
            let weight = self.weight();
            self.charge.record(weight);
        }
    }

    /// For when a second subscription comes: a window that may have dropped its rows' results keeps them from now on.
    pub fn prepare_to_share(&mut self, binder: &Binder) -> Result<()> {
        if let (State::Select(state), Bound::Select(select)) = (&mut self.state, &self.bound.form)
            && let ResultState::Window(window) = &mut state.result
            && window.are_results_dispensable()
        {
            let recorder = recorder(&self.bound, &self.dependencies, &self.charge, binder.services);
            binder.evaluate(select, Some(recorder), |evaluator| window.keep_results(evaluator))?;
            self.rows = Weak::new();
            self.charge_for_state(binder.services)?;
        }
        Ok(())
    }

    /// Offers its present state to connections that are loading. It is for a subquery that is worth keeping.
    pub fn offer_state(&mut self, states: &SharedStates, at: Versionstamp) {
        let State::Select(state) = &self.state else { return };
        let is_complete = self.dependencies.get_mut().traced().next().is_none();
        if is_complete && states.offer(self.bound.key, at, &state.result) {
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
        match &self.state {
            State::Select(state) if slot == OWN_TABLE => state.is_concerned(change),
            _ => (self.dependencies.get_mut()).is_concerned(slot, change.before.as_ref(), change.after.as_ref()),
        }
    }

    /// Asks for the memory that [`Self::advance`] will read first.
    pub fn prefetch(&mut self) {
        prefetch(&*self.charge.payers()[0]);
        self.bound.prefetch();
        if let Some(first) = self.invalidations.first() {
            self.dependencies.get_mut().prefetch(first.slot);
        }
        match &self.state {
            State::Select(state) => state.prefetch(),
            State::Block(result) => result.prefetch(),
        }
    }

    /// Takes the node through a slice. `binder` stands at its end.
    pub fn advance(&mut self, slice: &Slice, changes: &NetChanges, binder: &Binder, emit: Emit) -> Result<Change> {
        let old_bound = self.bound.clone();
        let new_bound = self.next_bound.take().unwrap_or_else(|| old_bound.clone());
        self.bound = new_bound.clone();
        let invalidations = std::mem::take(&mut self.invalidations);

        let mut has_emitted = false;
        let mut emit = |change: RowChange| {
            has_emitted = true;
            if let Some(log) = &mut self.log {
                log.rows.push((slice.number, change.id().clone()));
            }
            emit(change)
        };
        let mut change = match (&mut self.state, &old_bound.form, &new_bound.form) {
            (State::Select(state), Bound::Select(old), Bound::Select(new)) => {
                let recorder = recorder(&new_bound, &self.dependencies, &self.charge, binder.services);
                let outdated = state.outdated(new, &invalidations, changes, &self.dependencies.lock());
                state.advance([old, new], outdated, (slice, changes), binder, recorder, &mut emit)?
            }
            (State::Block(result), Bound::Block(old), Bound::Block(new)) => {
                let dependencies = self.dependencies.get_mut();
                let difference = Difference {
                    old,
                    changes,
                    readers: stage_readers(&invalidations, changes, dependencies),
                };
                let keys = binder.run(&new_bound.viewer, |machine| {
                    result.advance(new, Some(difference), machine, dependencies, &mut emit)
                })?;
                if keys.is_empty() {
                    Change::None
                } else {
                    Change::Keys(keys)
                }
            }
            _ => return Err(unexpected_type()),
        };
        if has_emitted && !new_bound.call.is_subquery() {
            change = Change::Rows;
        }

        self.log.take_if(|log| log.rows.len() > MAX_LOG_LENGTH);
        if !matches!(change, Change::None) {
            self.changed_in = slice.number;
            self.rows = Weak::new();
        }
        self.charge_for_state(binder.services)?;
        Ok(change)
    }

    fn charge_for_state(&mut self, services: &Services) -> Result<()> {
        let weight = self.weight();
        self.charge.set(weight, &services.options)
    }

    fn weight(&mut self) -> usize {
        let log = self.log.as_ref().map_or(0, |log| log.rows.len() * LOG_ENTRY_WEIGHT);
        let dependencies = self.dependencies.get_mut().weight();
        let state = match &self.state {
            State::Select(state) => state.result.weight(),
            State::Block(result) => result.weight(),
        };
        size_of::<Self>() + self.bound.weight + state + dependencies + log
    }

    /// Its present rows, unless it keeps none. It then starts to log its changes instead, for [`Self::changed_since`].
    /// `slice` is the number of its graph's last slice.
    pub fn rows(&mut self, slice: u64, services: &Services) -> Option<Arc<Rows>> {
        if let Some(rows) = self.rows.upgrade() {
            return Some(rows);
        }
        let rows = match &self.state {
            State::Select(state) => state.result.rows(),
            State::Block(result) => result.rows(),
        };
        let Some(rows) = rows else {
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
        let is_unkept = matches!(&self.state, State::Select(state) if state.result.is_unkept());
        is_unkept && self.next_bound.is_none() && self.dependencies.get_mut().traced().next().is_none()
    }

    /// Notes that a step was broken off, after [`Self::has_nothing_to_maintain`].
    pub fn skip_step(&mut self, slice: u64) {
        self.changed_in = slice;
        self.log = None;
    }
}

/// The evaluations within a block's stages that have read what the slice has touched.
fn stage_readers<'a>(
    invalidations: &[Invalidation],
    changes: &'a NetChanges,
    dependencies: &Dependencies,
) -> Vec<(StageReader, Option<&'a NetChange>)> {
    let mut readers = Vec::new();
    for invalidation in invalidations {
        let change = invalidation.change.map(|at| &changes.all[at as usize]);
        for reader in dependencies
            .slot(invalidation.slot)
            .into_iter()
            .flat_map(|slot| slot.readers.iter())
        {
            if let Reader::Stage(reader) = reader {
                readers.push((reader.clone(), change));
            }
        }
    }
    readers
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
