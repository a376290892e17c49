//! The results of a node's rows, kept while there is room.
//!
//! With them, another subscriber is served without reading the table, and a changed row is evaluated
//! once instead of at both positions.

use std::collections::BTreeMap;

use super::change::{AffectedRows, Emit, RowChange, Transition};
use super::evaluator::{Evaluator, Refreshed};
use crate::error::Result;
use crate::value::{RecordId, Value};

/// About what an entry and its id take, besides the result.
const ENTRY_WEIGHT: usize = 128;

#[derive(Clone)]
pub struct KeptResults {
    /// `None` once they have outgrown their room.
    by_id: Option<BTreeMap<RecordId, Value>>,
    weight: usize,
    /// They are few, one read by id gives each back, and nobody has come to share them. They then give way sooner.
    are_dispensable: bool,
}

impl KeptResults {
    pub fn new() -> Self {
        Self {
            by_id: Some(BTreeMap::new()),
            weight: 0,
            are_dispensable: false,
        }
    }

    pub fn make_dispensable(&mut self) {
        self.are_dispensable = true;
    }

    pub fn are_dispensable(&self) -> bool {
        self.are_dispensable
    }

    pub fn all(&self) -> Option<&BTreeMap<RecordId, Value>> {
        self.by_id.as_ref()
    }

    pub fn get(&self, id: &RecordId) -> Option<&Value> {
        self.by_id.as_ref()?.get(id)
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn insert(&mut self, id: &RecordId, result: &Value, evaluator: &Evaluator) -> Result<()> {
        let Some(by_id) = &mut self.by_id else { return Ok(()) };
        let before = self.weight;
        self.weight += ENTRY_WEIGHT + result.weight();
        if let Some(replaced) = by_id.insert(id.clone(), result.clone()) {
            self.weight -= ENTRY_WEIGHT + replaced.weight();
        }
        let must_give_way = self.are_dispensable && !evaluator.has_room_for_dispensable();
        if self.weight > before && (must_give_way || !evaluator.may_keep(self.weight)?) {
            self.give_up();
        }
        Ok(())
    }

    pub fn give_up(&mut self) {
        self.by_id = None;
        self.weight = 0;
    }

    /// Brings the rows up to date of which only subquery fields are affected. It comes after all other changes of
    /// a step, so that no row that has left is evaluated. `index` gives a row's place in the result.
    pub fn refresh_fields(
        &mut self,
        step: &Transition,
        affected: &AffectedRows,
        index: impl Fn(&RecordId) -> usize,
        emit: Emit,
    ) -> Result<()> {
        for (id, places) in affected.fields.iter().filter(|(id, _)| !affected.rows.contains_key(id)) {
            let old_result = || self.get(id).cloned().map_or_else(|| step.old.show(id, None), Ok);
            let Some(Refreshed { id, old, new }) = step.new.refresh_fields(id, places, old_result)? else {
                continue;
            };
            let id = &id;
            if !old.is_identical(&new) {
                self.insert(id, &new, step.new)?;
                emit(RowChange::Update {
                    id,
                    old_id: id,
                    old: &old,
                    new,
                    index: index(id),
                })?;
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, id: &RecordId) {
        if let Some(removed) = self.by_id.as_mut().and_then(|by_id| by_id.remove(id)) {
            self.weight -= ENTRY_WEIGHT + removed.weight();
        }
    }
}
