//! Brings the constants of a condition to the types of the fields that they are compared with.

use super::Table;
use crate::error::{Error, Result};
use crate::query::{ColumnTypes, Kind};
use crate::value::{Limits, RecordId, Text, Value};

impl ColumnTypes for Table {
    /// A string field is compared with the text that a JSON request gave, never with a guess at it.
    /// A mirrored column is compared in its own type.
    fn conform(&self, path: &[Text], constant: &Value) -> Result<Option<Value>> {
        let kind = match self.kind_at(path) {
            Some(Kind::Array(kind, _)) => kind.required(),
            Some(kind) => kind,
            None => return Ok(None),
        };
        let one = |value: &Value| match kind {
            _ if value.is_nullish() || kind.holds(value) => Ok(value.clone()),
            Kind::String if let Some(text) = value.as_text() => Ok(text.into()),
            _ if self.mirror.is_none() => Ok(value.clone()),
            _ => self.convert(path, kind, value).map_err(|error| {
                error.context(format_args!(
                    "Cannot compare `{}` with {}",
                    path.join("."),
                    value.brief()
                ))
            }),
        };
        match constant {
            Value::Array(items) if *kind == Kind::String || self.mirror.is_some() => {
                items.iter().map(one).collect::<Result<_>>().map(Some)
            }
            _ => one(constant).map(Some),
        }
    }

    fn mirrored(&self, path: &[Text]) -> Option<&Kind> {
        if self.mirror.is_some() {
            self.kind_at(path)
        } else {
            None
        }
    }
}

impl Table {
    /// Brings a constant to a mirrored column's type. `mirror.keys` names the type of each link's key.
    fn convert(&self, path: &[Text], kind: &Kind, value: &Value) -> Result<Value> {
        let cast = |kind: &Kind, value: &Value| {
            kind.cast(value, Limits::default())
                .or_else(|error| kind.cast(&value.as_text().ok_or(error)?.into(), Limits::default()))
        };
        match (kind, value) {
            (_, Value::Regex(_) | Value::Range(_)) => Ok(value.clone()),
            (Kind::Int | Kind::Float | Kind::Decimal, _) if value.is_number() => Ok(value.clone()),
            (Kind::Record(tables), _) if let [table] = &tables[..] => {
                let key = self
                    .mirror
                    .as_ref()
                    .and_then(|mirror| mirror.field("keys").field(&path.join(".")).as_text());
                let key = Kind::SIMPLE
                    .into_iter()
                    .find(|(name, _)| Some(*name) == key)
                    .map_or(Kind::Any, |(_, kind)| kind);
                match value {
                    Value::Record(id, None) => Err(Error::invalid(format_args!(
                        "it links to table '{table}', not '{}'",
                        id.table()
                    ))),
                    _ => Ok(RecordId::checked(table.clone(), cast(&key, value)?)?.into()),
                }
            }
            // A column with no foreign key may still hold the key of `$auth`.
            (_, Value::Record(id, _)) => cast(kind, id.key()),
            _ => cast(kind, value),
        }
    }
}
