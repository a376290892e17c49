//! What goes into one step of a result, and what comes out of it.

use std::collections::BTreeMap;

use super::evaluator::Evaluator;
use crate::error::Result;
use crate::plan::order::Next;
use crate::query::KeyRanges;
use crate::value::{Object, RecordId, Value};

/// A row as it is stored at the two positions.
#[derive(Clone)]
pub struct Images {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

impl Images {
    /// How the row with this id spelled it before.
    pub fn id_before<'a>(&'a self, id: &'a RecordId) -> &'a RecordId {
        self.before.as_ref().and_then(Object::id).unwrap_or(id)
    }

    pub fn id_after<'a>(&'a self, id: &'a RecordId) -> &'a RecordId {
        self.after.as_ref().and_then(Object::id).unwrap_or(id)
    }
}

/// From one position, and perhaps one plan, to the next.
pub struct Transition<'a> {
    pub old: &'a Evaluator<'a>,
    pub new: &'a Evaluator<'a>,
    /// Covers the rows that the new plan may treat otherwise than the old one.
    pub replanned: KeyRanges,
    /// The images of a row of the result's table, if it was written in between.
    pub written: &'a dyn Fn(&RecordId) -> Option<Images>,
}

/// What has to be evaluated again.
#[derive(Default)]
pub struct AffectedRows {
    pub rows: BTreeMap<RecordId, Images>,
    /// Rows of which only these subquery fields read something that changed.
    pub fields: BTreeMap<RecordId, Vec<usize>>,
    /// Groups whose result read something that changed, or `None` for all.
    pub groups: Option<Vec<RecordId>>,
}

impl AffectedRows {
    /// Adds a row that was found at the new position.
    pub fn add_found(&mut self, id: &RecordId, stored: &Object, step: &Transition) {
        if !self.rows.contains_key(id) {
            let unchanged = || Images {
                before: Some(stored.clone()),
                after: Some(stored.clone()),
            };
            self.rows
                .insert(id.clone(), (step.written)(id).unwrap_or_else(unchanged));
        }
    }

    pub fn add_by_id(&mut self, id: &RecordId, step: &Transition) -> Result<()> {
        if self.rows.contains_key(id) {
            return Ok(());
        }
        let images = match (step.written)(id) {
            Some(images) => images,
            None => {
                let stored = step.new.stored(id)?;
                Images {
                    before: stored.clone(),
                    after: stored,
                }
            }
        };
        self.rows.insert(id.clone(), images);
        Ok(())
    }

    pub fn add_matching(&mut self, key_ranges: &KeyRanges, step: &Transition) -> Result<()> {
        step.new.scan(key_ranges, None, |id, stored, _| {
            self.add_found(id, stored, step);
            Ok(Next::Row)
        })
    }
}

/// One thing that a client must do to its copy of a result. An `index` is right when its turn comes.
pub enum RowChange<'a> {
    Enter {
        id: &'a RecordId,
        result: Value,
        index: usize,
    },
    Update {
        id: &'a RecordId,
        /// Equal to `id`, but perhaps spelled otherwise. To a client, that is another row.
        old_id: &'a RecordId,
        old: &'a Value,
        new: Value,
        index: usize,
    },
    Leave {
        id: &'a RecordId,
        is_deleted: bool,
    },
}

impl RowChange<'_> {
    pub fn id(&self) -> &RecordId {
        match self {
            Self::Enter { id, .. } | Self::Update { id, .. } | Self::Leave { id, .. } => id,
        }
    }
}

/// Takes a result's changes. It fails when the result should stop.
pub type Emit<'a> = &'a mut dyn FnMut(RowChange) -> Result<()>;
