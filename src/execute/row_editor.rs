//! Applies SET, MERGE and the like to a row, on behalf of a caller who may see only part of it, or nothing.
//!
//! A change that depends on what is there (`+=`, an index, a filter, a patch) is made to the visible
//! row and carried over, so that its outcome tells nothing of the rest.

use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Action, Assign, Data, Expr, Part, Rule, field_names};
use crate::query::{Scope, edit};
use crate::value::{Object, Text, Value, diff, patch, patch_target};

pub struct RowEditor<'a> {
    table: &'a Table,
    stored: Value,
    /// The visible row as the changes so far have left it. `None` if the caller sees every field.
    visible: Option<Value>,
    blind_writes: Option<BlindWrites>,
    /// The values that the statement gave. They are noted only for a table with events.
    input: Value,
}

/// What it takes to tell whether a statement wrote to a place that its caller cannot see.
pub struct BlindWrites {
    /// The visible part of the stored row.
    pub visible: Value,
    /// Has a value at each place that the statement wrote to, even if that changed nothing.
    pub written: Value,
}

impl<'a> RowEditor<'a> {
    pub fn new(table: &'a Table, stored: Value, visible: Option<Value>) -> Self {
        let blind_writes = visible.clone().map(|visible| BlindWrites {
            visible,
            written: Object::default().into(),
        });
        Self {
            table,
            stored,
            visible,
            blind_writes,
            input: Value::None,
        }
    }

    pub fn take_input(&mut self) -> Value {
        std::mem::take(&mut self.input)
    }

    /// An empty path stands for the whole of the data.
    fn note_input(&mut self, path: &[Part], value: &Value, scope: &Scope) -> Result<()> {
        if self.table.events.is_empty() {
            return Ok(());
        }
        let names = path.iter().take_while(|part| matches!(part, Part::Field(_))).count();
        self.input = match self.take_input() {
            _ if path.is_empty() => value.clone(),
            Value::None => edit::set(Object::default().into(), &path[..names], value, scope)?,
            so_far => edit::set(so_far, &path[..names], value, scope)?,
        };
        Ok(())
    }

    /// The whole row as it has been changed.
    pub fn finish(self) -> (Value, Option<BlindWrites>) {
        (self.stored, self.blind_writes)
    }

    /// The expressions see the scope's row, which has no hidden field.
    pub fn apply(&mut self, data: &Data, scope: &Scope) -> Result<()> {
        match data {
            Data::Empty => {}
            Data::Set(assignments) => {
                for (path, how, value) in assignments {
                    let value = scope.eval(value)?.to_local();
                    let assign = |row| edit::assign(row, path, *how, &value, scope);
                    self.change(path, *how != Assign::Set, scope, assign)?;
                    self.note_written(path, &value, scope)?;
                    self.note_input(path, &value, scope)?;
                }
            }
            Data::Unset(paths) => {
                for path in paths {
                    self.change(path, false, scope, |row| edit::remove(row, path, scope))?;
                    self.note_written(path, &Value::Null, scope)?;
                }
            }
            Data::Content(object) | Data::Replace(object) | Data::Merge(object) => {
                let object = scope.eval(object)?.to_local();
                if !matches!(object, Value::Object(_)) {
                    bail!("CONTENT, MERGE and REPLACE take an object, not {}", object.brief());
                }
                self.note_written(&[], &object, scope)?;
                self.note_input(&[], &object, scope)?;
                let stored = std::mem::take(&mut self.stored);
                self.stored = if matches!(data, Data::Merge(_)) {
                    edit::merge(stored, &object)
                } else {
                    object
                };
            }
            Data::Patch(operations) => {
                let operations = scope.eval(operations)?.to_local();
                self.note_input(&[], &operations, scope)?;
                self.patch(&operations, scope)?;
            }
        }
        Ok(())
    }

    fn patch(&mut self, operations: &Value, scope: &Scope) -> Result<()> {
        let (Some(_), Value::Array(operations)) = (&self.visible, operations) else {
            return self.change(&[], true, scope, |row| edit::patch(row, operations, scope));
        };
        for operation in operations.iter() {
            let target: Vec<Part> = patch_target(operation).into_iter().map(Part::Field).collect();
            let kind = operation.field("op").as_text().unwrap_or_default();
            // These three read nothing, so they can be applied to a hidden field as it is stored.
            let is_blind = matches!(kind, "add" | "replace" | "remove") && self.hides_field_of(&target);
            let alone = Value::from(vec![operation.clone()]);
            let path = if is_blind { &target[..1] } else { &[] };
            self.change(path, true, scope, |row| edit::patch(row, &alone, scope))?;
            if kind != "test" {
                self.note_written(&target, operation.field("value"), scope)?;
            }
        }
        Ok(())
    }

    fn note_written(&mut self, path: &[Part], value: &Value, scope: &Scope) -> Result<()> {
        let Some(BlindWrites { written, .. }) = &mut self.blind_writes else {
            return Ok(());
        };
        let names = path.iter().take_while(|part| matches!(part, Part::Field(_))).count();
        let value = if value.is_none() { &Value::Null } else { value };
        *written = edit::set(std::mem::take(written), &path[..names], value, scope)?;
        Ok(())
    }

    /// Whether the caller sees nothing of the top-level field that `path` starts with.
    fn hides_field_of(&self, path: &[Part]) -> bool {
        match (&self.visible, path.first()) {
            (Some(visible), Some(Part::Field(name))) => visible.field(name).is_none(),
            _ => false,
        }
    }

    /// `reads` says whether the new value at `path` depends on the old one. An empty path is the whole row.
    fn change(
        &mut self,
        path: &[Part],
        reads: bool,
        scope: &Scope,
        change: impl Fn(Value) -> Result<Value>,
    ) -> Result<()> {
        // `tags[0] = 'a'` evaluates nothing on the elements, so it can be applied to a hidden array as it is stored.
        let is_fixed = |part: &Part| {
            matches!(
                part,
                Part::Field(_) | Part::All | Part::Last | Part::Index(Expr::Value(_))
            )
        };
        let (names, reads) = match field_names(path) {
            None if self.hides_field_of(path) && path.iter().all(is_fixed) => (field_names(&path[..1]), true),
            names => (names, reads),
        };
        let stored = std::mem::take(&mut self.stored);
        let Some(visible) = &mut self.visible else {
            self.stored = change(stored)?;
            return Ok(());
        };
        // Through an array a path names a part of each element, so there it stands for the whole array.
        let step = |value: Value, name: &Text| {
            if let Value::Array(_) | Value::Set(_) = value {
                value
            } else {
                value.field(name).clone()
            }
        };
        let at = |row: &Value| names.iter().flatten().fold(row.clone(), step);
        let is_blind = names.is_some() && (!reads || at(visible).is_none());
        if !is_blind {
            let changed = change(visible.clone())?;
            if !keeps_places(&stored, visible, &changed) {
                bail!(
                    "You may not see all of this array, so its elements cannot be picked, moved or removed. Set it whole"
                );
            }
            self.stored = patch(stored, &diff(visible, &changed), scope.budget().limits).map_err(redacted)?;
            *visible = changed;
            return Ok(());
        }
        let is_protected = self.table.fields.iter().any(|field| {
            matches!(path.first(), Some(Part::Field(name)) if name == top_field(field))
                && *field.permissions.rule(Action::Update) != Rule::Full
        });
        let is_hidden = !at(&stored).is_identical(&at(visible));
        self.stored = match change(stored.clone()) {
            // A failure would tell of the hidden value before the field's rule had refused the write.
            Err(error) if !error.is_fatal() && is_hidden && is_protected => stored,
            changed => changed.map_err(|error| if is_hidden { redacted(error) } else { error })?,
        };
        if !(reads && is_hidden) {
            *visible = change(visible.clone()).map_err(redacted)?;
        }
        Ok(())
    }
}

fn redacted(error: Error) -> Error {
    if *error.cause() == Cause::Invalid {
        Error::invalid("The change does not fit the value that the field holds")
    } else {
        error
    }
}

/// Whether each changed element of `visible` stands, before and after, where it does in `stored`.
fn keeps_places(stored: &Value, visible: &Value, changed: &Value) -> bool {
    match (stored, visible, changed) {
        _ if stored.is_identical(visible) || visible.is_identical(changed) => true,
        (Value::Object(_), Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .all(|(name, visible)| keeps_places(stored.field(name), visible, changed.field(name))),
        (Value::Array(stored), Value::Array(visible), Value::Array(changed)) if stored.len() == visible.len() => {
            let in_place = || (0..visible.len()).all(|at| keeps_places(&stored[at], &visible[at], &changed[at]));
            if changed.len() == visible.len() {
                in_place()
            } else {
                changed.starts_with(visible)
            }
        }
        (Value::Array(_), Value::Array(_), Value::Array(_)) | (Value::Set(_), Value::Set(_), Value::Set(_)) => false,
        _ => true,
    }
}
