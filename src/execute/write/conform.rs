//! Fits a row that is about to be written to its id, its table's fields and the limits.

use super::writer::Writer;
use crate::catalog::{Table, top_field};
use crate::error::{Error, Result, bail};
use crate::execute::fields::SchemaEnforcer;
use crate::execute::row_editor::BlindWrites;
use crate::execute::write_filter::TargetRow;
use crate::query::{Kind, edit};
use crate::value::{Object, RecordId, Value};

impl Writer<'_> {
    /// Fits a new row to the schema. `blind_writes` is given if the caller may not read all of the old one.
    pub fn conform(
        &self,
        table: &Table,
        id: &RecordId,
        existing: Option<&TargetRow>,
        row: Value,
        blind_writes: Option<&BlindWrites>,
    ) -> Result<Object> {
        // A rule or a field's clause must not take a closure of the writer's for a test.
        row.check_storable()?;
        let Value::Object(mut row) = row else {
            bail!("A row must be an object")
        };
        let is_hidden = existing.is_some_and(|existing| existing.is_hidden);
        let unnamed = |error| if is_hidden { without_id(error, id) } else { error };
        if stated_id(table, row.field("id"))?.is_some_and(|stated| stated != *id) {
            let stated = row.field("id").brief();
            return Err(unnamed(Error::invalid(format_args!(
                "Found {stated} for the `id` field, but the record is {id}"
            ))));
        }
        row.insert("id", id.clone());
        let ends = self.ends_of(table, existing)?;
        if let Some(ends) = &ends {
            ends.put_into(&mut row);
        }
        let before = Value::from(existing.map(|existing| existing.stored.clone()));
        if !self.is_editor() || self.runner.is_in_event_of_user() {
            refuse_regexes(table, &row, &before)?;
        }
        let data = &self.statement.data;
        let enforcer = SchemaEnforcer {
            visibility: self.visibility(table),
            id,
            is_edge: ends.is_some(),
            before: &before,
            is_hidden,
            blind_writes,
            data,
            scope: &self.scope,
        };
        let row = if self.runner.caller.importing {
            edit::drop_none_fields(row.into())
        } else {
            enforcer.apply(row.into())?
        };
        self.scope.budget().limits.check(&row)?;
        match row {
            Value::Object(mut row) if row.id() == Some(id) => {
                if let Some(ends) = &ends {
                    ends.restore(&mut row, existing.is_none())?;
                }
                Ok(row)
            }
            _ => Err(unnamed(Error::invalid(format_args!(
                "A field's definition cannot change the id of {id}"
            )))),
        }
    }
}

/// The id that a row's `id` field asks for. On the table `user`, both `7` and `user:7` ask for `user:7`.
pub fn stated_id(table: &Table, stated: &Value) -> Result<Option<RecordId>> {
    let key = match stated {
        Value::None => return Ok(None),
        Value::Record(id, _) if id.table() == table.name() => id.key().clone(),
        Value::Record(id, None) => bail!("The id {id} is not of table '{}'", table.name()),
        Value::Record(_, Some(text)) | Value::Datetime(_, Some(text)) => Value::String((**text).clone()),
        key => key.as_int().map_or_else(|| key.clone(), Value::Int),
    };
    match key {
        Value::String(text) if text.is_empty() => bail!("An empty string cannot be a row's id"),
        Value::Range(_) => bail!("A range cannot be a row's id"),
        key => RecordId::checked(table.name().clone(), key).map(Some),
    }
}

/// The caller may have come to a hidden row without knowing its id.
pub fn without_id(error: Error, id: &RecordId) -> Error {
    // The id ends each such message. Looking for it elsewhere would tell whether the caller's own text held it.
    match error.message().strip_suffix(&id.to_string()) {
        Some(start) => Error::new(error.cause().clone(), format_args!("{start}a row that you may not see")),
        None => error,
    }
}

/// Stored in `owner`, `/./` would equal every user's name in a rule.
fn refuse_regexes(table: &Table, row: &Object, before: &Value) -> Result<()> {
    for (name, value) in row.iter() {
        if !value.holds_regex() || value == before.field(name) {
            continue;
        }
        let mut fields = table.fields.iter().filter(|field| top_field(field) == name);
        if !fields.any(|field| field.kind.as_ref().is_some_and(names_regex)) {
            bail!("A user can store a regular expression only in a field of TYPE regex, which `{name}` is not");
        }
    }
    Ok(())
}

fn names_regex(kind: &Kind) -> bool {
    match kind {
        Kind::Regex => true,
        Kind::Array(element, _) | Kind::Set(element, _) => names_regex(element),
        Kind::Either(kinds) | Kind::Tuple(kinds) => kinds.iter().any(names_regex),
        Kind::Shape(fields) => fields.iter().any(|(_, kind)| names_regex(kind)),
        _ => false,
    }
}
