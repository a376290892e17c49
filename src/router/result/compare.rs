//! The changes that turn one whole result into another.

use std::collections::VecDeque;

use super::change::{Emit, RowChange};
use super::ranking::{Difference, Placement, Row};
use crate::error::Result;
use crate::value::{RecordId, Value};

/// Compares two lists that are in the same order. The steps' places are in those lists.
pub fn steps_between(old: &[Row], new: &[Row]) -> VecDeque<Placement> {
    let is_same =
        |old: &Row, new: &Row| matches!((&old.result, &new.result), (Some(old), Some(new)) if old.is_identical(new));
    let placed = |(place, row): (usize, &Row)| (place, row.entry.clone());
    let mut gone = Vec::new();
    let mut come = Vec::new();
    let mut old_rows = old.iter().enumerate().peekable();
    for (place, row) in new.iter().enumerate() {
        while let Some(old) = old_rows.next_if(|(_, old)| old.entry < row.entry) {
            gone.push(placed(old));
        }
        match old_rows.next_if(|(_, old)| old.entry == row.entry) {
            Some((_, old)) if is_same(old, row) && old.entry.id.is_identical(&row.entry.id) => continue,
            Some(old) => gone.push(placed(old)),
            None => {}
        }
        come.push(placed((place, row)));
    }
    gone.extend(old_rows.map(placed));

    let difference = Difference { gone, come };
    let mut steps = difference.placements();
    for step in &mut steps {
        if let Placement::Leave { old } | Placement::Stay { old, .. } = step {
            *old = difference.gone[*old].0;
        }
        if let Placement::Enter { new, .. } | Placement::Stay { new, .. } = step {
            *new = difference.come[*new].0;
        }
    }
    steps.into()
}

/// Two lists that have been compared, and how to learn what they do not say.
pub struct Lists<'a> {
    pub old: &'a [Row],
    pub new: &'a [Row],
    pub old_result: &'a dyn Fn(&Row) -> Result<Value>,
    pub new_result: &'a dyn Fn(&Row) -> Result<Value>,
    pub is_deleted: &'a dyn Fn(&RecordId) -> Result<bool>,
}

impl Lists<'_> {
    /// Emits what a client must do for one of the steps between them, if anything.
    pub fn emit(&self, step: Placement, emit: Emit) -> Result<()> {
        match step {
            Placement::Leave { old } => {
                let id = &self.old[old].entry.id;
                let is_deleted = (self.is_deleted)(id)?;
                emit(RowChange::Leave { id, is_deleted })
            }
            Placement::Enter { new, index } => {
                let id = &self.new[new].entry.id;
                let result = (self.new_result)(&self.new[new])?;
                emit(RowChange::Enter { id, result, index })
            }
            Placement::Stay {
                old,
                new,
                index,
                has_moved,
            } => {
                let id = &self.new[new].entry.id;
                let old_id = &self.old[old].entry.id;
                let old = &(self.old_result)(&self.old[old])?;
                let new = (self.new_result)(&self.new[new])?;
                if !has_moved && old.is_identical(&new) && old_id.is_identical(id) {
                    return Ok(());
                }
                emit(RowChange::Update {
                    id,
                    old_id,
                    old,
                    new,
                    index,
                })
            }
        }
    }
}
