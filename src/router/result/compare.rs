//! The changes that turn one whole result into another.

use std::collections::VecDeque;

use super::change::{Emit, RowChange};
use super::ranking::{Placement, Row, placements};
use crate::error::Result;
use crate::value::{RecordId, Value};

/// Compares two lists that are in the same order. The steps' places are in those lists.
pub fn steps_between(old: &[Row], new: &[Row]) -> VecDeque<Placement> {
    let is_same =
        |old: &Row, new: &Row| matches!((&old.result, &new.result), (Some(old), Some(new)) if old.is_identical(new));
    let mut gone = Vec::new();
    let mut come = Vec::new();
    let mut old_rows = old.iter().enumerate().peekable();
    for (place, row) in new.iter().enumerate() {
        while let Some((old_place, _)) = old_rows.next_if(|(_, old)| old.entry < row.entry) {
            gone.push(old_place);
        }
        match old_rows.next_if(|(_, old)| old.entry == row.entry) {
            Some((_, old)) if is_same(old, row) && old.entry.id.is_identical(&row.entry.id) => continue,
            Some((old_place, _)) => gone.push(old_place),
            None => {}
        }
        come.push((place, &row.entry));
    }
    gone.extend(old_rows.map(|(old_place, _)| old_place));

    let gone_entries: Vec<_> = gone.iter().map(|place| &old[*place].entry).collect();
    let in_whole_lists = |step| match step {
        Placement::Leave { old } => Placement::Leave { old: gone[old] },
        Placement::Enter { new, index } => Placement::Enter {
            new: come[new].0,
            index,
        },
        Placement::Stay { old, new, index } => Placement::Stay {
            old: gone[old],
            new: come[new].0,
            index,
        },
    };
    placements(&gone_entries, &come)
        .into_iter()
        .map(in_whole_lists)
        .collect()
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
            Placement::Stay { old, new, index } => {
                let id = &self.new[new].entry.id;
                let old_id = &self.old[old].entry.id;
                let has_moved = self.old[old].entry.key != self.new[new].entry.key;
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
