//! A subscription's rows as its client has them, and what the client must do when they change.

use std::sync::Arc;

use ahash::AHashMap;

use super::pass::Changes;
use crate::budget::Budget;
use crate::error::Result;
use crate::plan::Limit;
use crate::router::result::{Emit, Entry, Placement, Ranking, Row, RowChange};
use crate::sql::Shape;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::Datum;
use crate::value::{RecordId, Value};

/// About what an entry and its key take, besides the result.
const ENTRY_WEIGHT: usize = 192;

#[derive(Clone)]
pub struct Shown {
    by_id: AHashMap<RecordId, Kept>,
    /// Empty unless the result has an order.
    ranking: Ranking,
    weight: usize,
}

#[derive(Clone)]
struct Kept {
    position: Arc<[u8]>,
    result: Value,
}

impl Shown {
    pub(super) fn new() -> Self {
        Self {
            by_id: AHashMap::new(),
            ranking: Ranking::new(Limit::NONE),
            weight: 0,
        }
    }

    /// One row of a statement, in its place.
    pub fn row_of(shape: &Shape, row: &[Datum], budget: &Budget) -> Result<Row> {
        Ok(Row {
            entry: Entry {
                key: Shape::position(row)?,
                id: shape.key(row)?,
            },
            result: Some(shape.value(row, budget)?),
        })
    }

    pub(super) fn apply(&mut self, shape: &Shape, changes: &Changes, budget: &Budget, emit: Emit) -> Result<()> {
        let mut old: AHashMap<RecordId, Kept> = AHashMap::new();
        for (row, _) in changes.gone() {
            let (id, kept) = self.by_id.remove_entry(&shape.key(row)?).ok_or_else(unexpected_type)?;
            self.weight -= ENTRY_WEIGHT + kept.result.weight();
            old.insert(id, kept);
        }
        let mut come = Vec::new();
        for (row, _) in changes.come() {
            budget.step()?;
            let Row { entry, result } = Self::row_of(shape, row, budget)?;
            let kept = Kept {
                position: entry.key.clone(),
                result: result.unwrap_or_default(),
            };
            self.weight += ENTRY_WEIGHT + kept.result.weight();
            if self.by_id.insert(entry.id.clone(), kept).is_some() {
                return Err(unexpected_type());
            }
            come.push(entry);
        }

        if !shape.is_ordered {
            for id in old.keys().filter(|id| !self.by_id.contains_key(*id)) {
                emit(RowChange::Leave { id, is_deleted: false })?;
            }
            come.sort();
            return come
                .iter()
                .try_for_each(|entry| self.place(&entry.id, old.get(&entry.id), 0, emit));
        }
        let removed: Vec<Arc<[u8]>> = old.values().map(|kept| kept.position.clone()).collect();
        let mut edits = self.ranking.begin();
        self.ranking.replace(&removed, come, &mut edits);
        let difference = self.ranking.finish(edits);
        for placement in difference.placements() {
            match placement {
                Placement::Leave { old } => emit(RowChange::Leave {
                    id: &difference.gone[old].id,
                    is_deleted: false,
                })?,
                Placement::Enter { new, index } | Placement::Stay { new, index, .. } => {
                    let id = &difference.come[new].1.id;
                    self.place(id, old.get(id), index, emit)?;
                }
            }
        }
        Ok(())
    }

    fn place(&self, id: &RecordId, old: Option<&Kept>, index: usize, emit: Emit) -> Result<()> {
        let new = self.by_id.get(id).ok_or_else(unexpected_type)?;
        let result = new.result.clone();
        match old {
            None => emit(RowChange::Enter { id, result, index }),
            Some(old) if old.position == new.position && old.result.is_identical(&result) => Ok(()),
            Some(old) => emit(RowChange::Update {
                id,
                old_id: id,
                old: &old.result,
                new: result,
                index,
            }),
        }
    }

    /// In their order.
    pub(super) fn rows(&self) -> Vec<Row> {
        let row = |(id, kept): (&RecordId, &Kept)| Row {
            entry: Entry {
                key: kept.position.clone(),
                id: id.clone(),
            },
            result: Some(kept.result.clone()),
        };
        let mut rows: Vec<Row> = self.by_id.iter().map(row).collect();
        rows.sort_unstable_by(|a, b| a.entry.key.cmp(&b.entry.key));
        rows
    }

    pub(super) fn weight(&self) -> usize {
        self.weight + self.ranking.weight()
    }
}
