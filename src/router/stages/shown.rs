//! A subscription's rows as its client has them, and what the client must do when they change.

use ahash::AHashMap;

use super::changes::Changes;
use crate::budget::Budget;
use crate::error::Result;
use crate::plan::Limit;
use crate::router::result::{Emit, Entry, Placement, Ranking, Row, RowChange};
use crate::sql::Shape;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::Datum;
use crate::value::{RecordId, Value};

/// About what an entry and its key take, besides the result.
const ENTRY_WEIGHT: usize = 256;

#[derive(Clone)]
pub struct Shown {
    by_identity: AHashMap<Datum, Kept>,
    /// Empty unless the result has an order.
    ranking: Ranking,
    weight: usize,
}

#[derive(Clone)]
struct Kept {
    entry: Entry,
    result: Value,
}

/// A row that is new, or that takes the place of one with its identity.
struct Arrival {
    old: Option<Kept>,
    new: Kept,
}

impl Shown {
    pub(super) fn new() -> Self {
        Self {
            by_identity: AHashMap::new(),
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
        // By identity. What is still here at the end has left.
        let mut gone: AHashMap<&Datum, Kept> = AHashMap::new();
        let mut removed = Vec::new();
        for (row, _) in changes.gone() {
            let identity = Shape::identity(row);
            let kept = self.by_identity.remove(identity).ok_or_else(unexpected_type)?;
            self.weight -= kept.weight();
            removed.push(kept.entry.key.clone());
            gone.insert(identity, kept);
        }
        let mut come = Vec::new();
        for (row, _) in changes.come() {
            budget.step()?;
            let identity = Shape::identity(row);
            let old = gone.remove(identity);
            let id = match &old {
                Some(old) => old.entry.id.clone(),
                None => shape.key(row)?,
            };
            let key = Shape::position(row)?;
            let new = Kept {
                entry: Entry { key, id },
                result: shape.value(row, budget)?,
            };
            self.weight += new.weight();
            if self.by_identity.insert(identity.clone(), new.clone()).is_some() {
                return Err(unexpected_type());
            }
            come.push(Arrival { old, new });
        }
        // The ranking's placements count the rows in this order too.
        come.sort_unstable_by(|a, b| a.new.entry.key.cmp(&b.new.entry.key));

        if !shape.is_ordered {
            for kept in gone.values() {
                leave(&kept.entry.id, emit)?;
            }
            return come.iter().try_for_each(|arrival| arrival.place(0, false, emit));
        }
        if gone.is_empty() && come.iter().all(Arrival::keeps_its_place) {
            let index = |arrival: &Arrival| self.ranking.shown_place(&arrival.new.entry.key);
            return come
                .iter()
                .try_for_each(|arrival| arrival.place(index(arrival), false, emit));
        }
        let added = come.iter().map(|arrival| arrival.new.entry.clone()).collect();
        let mut edits = self.ranking.begin();
        self.ranking.replace(&removed, added, &mut edits);
        let difference = self.ranking.finish(edits);
        for placement in difference.placements() {
            match placement {
                Placement::Leave { old } => leave(&difference.gone[old].1.id, emit)?,
                Placement::Enter { new, index } => come[new].place(index, true, emit)?,
                Placement::Stay {
                    new, index, has_moved, ..
                } => come[new].place(index, has_moved, emit)?,
            }
        }
        Ok(())
    }

    /// In their order.
    pub(super) fn rows(&self) -> Vec<Row> {
        let row = |kept: &Kept| Row {
            entry: kept.entry.clone(),
            result: Some(kept.result.clone()),
        };
        let mut rows: Vec<Row> = self.by_identity.values().map(row).collect();
        rows.sort_unstable_by(|a, b| a.entry.key.cmp(&b.entry.key));
        rows
    }

    pub(super) fn weight(&self) -> usize {
        self.weight + self.ranking.weight()
    }
}

impl Kept {
    fn weight(&self) -> usize {
        ENTRY_WEIGHT + self.result.weight()
    }
}

impl Arrival {
    fn keeps_its_place(&self) -> bool {
        self.old.as_ref().is_some_and(|old| old.entry.key == self.new.entry.key)
    }

    fn place(&self, index: usize, has_moved: bool, emit: Emit) -> Result<()> {
        let id = &self.new.entry.id;
        let result = self.new.result.clone();
        match &self.old {
            None => emit(RowChange::Enter { id, result, index }),
            Some(old) if !has_moved && old.result.is_identical(&result) => Ok(()),
            Some(old) => emit(RowChange::Update {
                id,
                old_id: id,
                old: &old.result,
                new: result,
                index,
            }),
        }
    }
}

fn leave(id: &RecordId, emit: Emit) -> Result<()> {
    emit(RowChange::Leave { id, is_deleted: false })
}
