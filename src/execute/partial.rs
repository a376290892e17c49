//! Changes a stored row on behalf of a caller who sees only part of it.
//!
//! A change that depends on what is there (`+=`, an index, a filter, a patch) is made to the visible
//! row and carried over, so that its outcome tells nothing of the rest.

use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Action, Part, Rule, field_names};
use crate::value::{Limits, Text, Value, diff, patch};

pub struct Partial<'a> {
    pub table: &'a Table,
    pub stored: Value,
    /// `None` if the caller sees every field.
    pub seen: Option<Value>,
    pub limits: Limits,
}

impl Partial<'_> {
    /// `reads` says whether the new value at `path` depends on the old one. An empty path is the whole row.
    pub fn change(&mut self, path: &[Part], reads: bool, change: impl Fn(Value) -> Result<Value>) -> Result<()> {
        let stored = std::mem::take(&mut self.stored);
        let Some(seen) = &mut self.seen else { return change(stored).map(|changed| self.stored = changed) };
        let names = field_names(path);
        // Through an array a path names a part of each element, so there it stands for the whole array.
        let step =
            |value: Value, name: &Text| if let Value::Array(_) = value { value } else { value.field(name).clone() };
        let at = |row: &Value| names.iter().flatten().fold(row.clone(), step);
        let is_blind = names.is_some() && (!reads || at(seen).is_none());
        if !is_blind {
            let changed = change(seen.clone())?;
            if !keeps_places(&stored, seen, &changed) {
                bail!(
                    "You may not see all of this array, so its elements cannot be picked, moved or removed. Set it whole"
                );
            }
            self.stored = patch(stored, &diff(seen, &changed), self.limits).map_err(unquoted)?;
            *seen = changed;
            return Ok(());
        }
        let is_protected = self.table.fields.iter().any(|field| {
            matches!(path.first(), Some(Part::Field(name)) if name == top_field(field))
                && *field.permissions.rule(Action::Update) != Rule::Full
        });
        let is_hidden = !at(&stored).is_identical(&at(seen));
        self.stored = match change(stored.clone()) {
            // A failure would tell of the hidden value before the field's rule had refused the write.
            Err(error) if !error.is_fatal() && is_hidden && is_protected => stored,
            changed => changed.map_err(|error| if is_hidden { unquoted(error) } else { error })?,
        };
        if !(reads && is_hidden) {
            *seen = change(seen.clone()).map_err(unquoted)?;
        }
        Ok(())
    }
}

fn unquoted(error: Error) -> Error {
    if *error.cause() == Cause::Invalid {
        Error::invalid("The change does not fit the value that the field holds")
    } else {
        error
    }
}

/// Whether each changed element of `seen` stands, before and after, where it does in `stored`.
fn keeps_places(stored: &Value, seen: &Value, changed: &Value) -> bool {
    match (stored, seen, changed) {
        _ if stored.is_identical(seen) || seen.is_identical(changed) => true,
        (Value::Object(_), Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(name, seen)| keeps_places(stored.field(name), seen, changed.field(name)))
        }
        (Value::Array(stored), Value::Array(seen), Value::Array(changed)) if stored.len() == seen.len() => {
            let in_place = || (0..seen.len()).all(|at| keeps_places(&stored[at], &seen[at], &changed[at]));
            if changed.len() == seen.len() { in_place() } else { changed.starts_with(seen) }
        }
        (Value::Array(_), Value::Array(_), Value::Array(_)) => false,
        _ => true,
    }
}
