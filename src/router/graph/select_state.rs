//! What a node keeps of a SELECT in SurrealQL, and which of its rows a slice has outdated.

use std::collections::BTreeMap;

use ahash::AHashSet;

use super::change::{Change, Invalidation};
use super::own_table::listen_to_own_table;
use super::states::{COSTLY_ROWS, Loaded, SharedStates};
use crate::error::Result;
use crate::plan::Selection;
use crate::query::KeyRanges;
use crate::query::syntax::Columns;
use crate::router::bind::{Binder, BoundSelect};
use crate::router::dependencies::{Dependencies, LinkPath, OWN_TABLE, Reader};
use crate::router::prefetch::prefetch;
use crate::router::result::{AffectedRows, Emit, Evaluator, Images, Recorder, ResultState, RowChange, Transition};
use crate::router::slice::{NetChange, NetChanges, Slice};
use crate::value::{RecordId, Value};

#[derive(Clone)]
pub struct SelectState {
    pub result: ResultState,
    /// For a subquery: its result.
    pub value: Value,
    /// The stored columns of its table that it depends on.
    columns: Columns,
    /// The links that its entries in the predicate index follow.
    followed_links: Vec<LinkPath>,
}

/// The parts of a result that a slice may have changed.
#[derive(Default)]
pub struct Outdated {
    affected: AffectedRows,
    /// The ids of rows in other tables that changed, by the links that lead to them.
    linked_rows: BTreeMap<LinkPath, Vec<Value>>,
    /// Rows that read something that changed.
    readers: Vec<RecordId>,
}

impl SelectState {
    /// Says also whether that took many rows. `key` is the plan's.
    pub fn load(
        key: u128,
        bound: &BoundSelect,
        binder: &Binder,
        recorder: Recorder,
        states: Option<&SharedStates>,
    ) -> Result<(Self, bool)> {
        binder.evaluate(bound, Some(recorder), |evaluator| {
            let columns = bound.selection.stored_columns(evaluator.visibility());
            let followed_links = listen_to_own_table(evaluator, recorder.dependencies, &[]);
            let read = || read_state(evaluator, binder);
            let Loaded { state, was_costly } = match states {
                Some(states) if recorder.is_subquery && evaluator.is_local() => {
                    states.get_or_load(key, binder.at.versionstamp(), read)?
                }
                _ => read()?,
            };
            let loaded = Self {
                value: if recorder.is_subquery {
                    state.value(&bound.plan)?
                } else {
                    Value::None
                },
                result: state,
                columns,
                followed_links,
            };
            Ok((loaded, was_costly))
        })
    }

    pub fn prefetch(&self) {
        if let ResultState::Window(window) = &self.result {
            prefetch(&**window);
        }
    }

    /// Whether a change of its own table can matter.
    pub fn is_concerned(&self, change: &NetChange) -> bool {
        let before = change.before.as_ref();
        let after = change.after.as_ref();
        let mut images = before.into_iter().chain(after);
        self.columns.differ(before, after) && !images.all(|row| self.result.is_out_of_reach(row))
    }

    /// `binder` stands at the end of the slice. It says what has become of a subquery's value.
    pub fn advance(
        &mut self,
        [old_bound, new_bound]: [&BoundSelect; 2],
        outdated: Outdated,
        (slice, changes): (&Slice, &NetChanges),
        binder: &Binder,
        recorder: Recorder,
        emit: Emit,
    ) -> Result<Change> {
        crate::failpoint::reach_for_table(&new_bound.call.table);
        let space = new_bound.selection.table.space;
        let written = |id: &RecordId| changes.get(space, id).map(images);
        let mut has_changed = matches!(self.result, ResultState::Count(_));
        let mut emit = |change: RowChange| {
            has_changed = true;
            emit(change)
        };
        let advance_result = |old: &Evaluator, new: &Evaluator| {
            let mut step = Transition {
                old,
                new,
                replanned: KeyRanges::nothing(),
                written: &written,
            };
            if !std::ptr::eq(old_bound, new_bound) {
                self.followed_links = listen_to_own_table(new, recorder.dependencies, &self.followed_links);
                // A linked row that passed at the start of the slice, and no longer does, has woken the node itself.
                step.replanned = new.joined(&replanned_rows(old_bound, new_bound, new))?;
            }
            let mut affected = outdated.find_rows(&step)?;
            if old_bound.viewer.key != new_bound.viewer.key {
                affected.groups = None;
            }
            self.result.advance(&step, affected, &mut emit)
        };
        let old_binder = Binder::new(&slice.from, binder.services, binder.budget);
        old_binder.evaluate(old_bound, None, |old| {
            binder.evaluate(new_bound, Some(recorder), |new| advance_result(old, new))
        })?;

        if !recorder.is_subquery || !has_changed {
            return Ok(Change::None);
        }
        let old_value = std::mem::replace(&mut self.value, self.result.value(&new_bound.plan)?);
        Ok(if old_value.is_identical(&self.value) {
            Change::None
        } else {
            Change::Value(old_value)
        })
    }

    /// Turns a node's invalidations into what must be evaluated again.
    pub fn outdated(
        &self,
        bound: &BoundSelect,
        invalidations: &[Invalidation],
        changes: &NetChanges,
        dependencies: &Dependencies,
    ) -> Outdated {
        let has_groups = bound.plan.grouping.is_some();
        let mut outdated = Outdated::default();
        let mut groups = Vec::new();
        let mut seen_slots = AHashSet::new();
        for invalidation in invalidations {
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
            for reader in slot.readers.iter() {
                match reader {
                    Reader::Shown(id) if has_groups => groups.push(id.clone()),
                    Reader::Row(id) | Reader::Shown(id) => outdated.readers.push(id.clone()),
                    Reader::Field(id, place) => outdated.affected.fields.entry(id.clone()).or_default().push(*place),
                    Reader::Plan | Reader::Links(_) | Reader::Stage(_) => {}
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
    let rows_before = binder.budget.rows_read();
    let state = ResultState::load(evaluator)?;
    binder.services.stats.node_loads.inc();
    Ok(Loaded {
        state,
        was_costly: binder.budget.rows_read() - rows_before >= COSTLY_ROWS,
    })
}

/// Covers the rows that may give something else under the new plan.
fn replanned_rows(old: &BoundSelect, new: &BoundSelect, evaluator: &Evaluator) -> KeyRanges {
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
