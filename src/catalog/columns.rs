//! Brings a value to the type of the field that it is compared with, and says which columns a mirror has.

use super::mirror_types::KeyPart;
use super::{Table, top_field};
use crate::error::{Error, Result, bail};
use crate::query::syntax::{Expr, Operator};
use crate::query::{ColumnTypes, Kind, as_written, map_items, parse_like};
use crate::value::postgres::Type;
use crate::value::{Limits, RecordId, Text, Value};

impl ColumnTypes for Table {
    fn table_name(&self) -> &Text {
        self.name()
    }

    fn is_mirror(&self) -> bool {
        self.mirror.is_some()
    }

    fn kind_at(&self, path: &[Text]) -> Option<&Kind> {
        Table::kind_at(self, path)
    }

    fn type_at(&self, path: &[Text]) -> Option<&Type> {
        let [column] = path else { return None };
        self.mirror_types
            .columns
            .get(column)?
            .as_ref()
            .filter(|_| !self.is_computed(column))
    }

    fn computed_as(&self, name: &str) -> Option<&Expr> {
        self.computed()
            .find(|field| top_field(field) == name)?
            .computed
            .as_ref()
    }

    fn conform(&self, path: &[Text], operator: Operator, value: &Value) -> Result<Option<Value>> {
        let kind = self.kind_at(path);
        if self.mirror.is_none() {
            return Ok(for_local_field(kind, value));
        }
        // A document has only text, numbers and the like. Nothing in it is a link or a date.
        let is_document = |kind: &Kind| *element_kind(kind) == Kind::Any;
        if self.mirror_types.columns.contains_key(&path[0]) && self.kind_at(&path[..1]).is_some_and(is_document) {
            let as_json = |item: &Value| {
                Ok(if let Value::Uuid(..) = item {
                    item.to_text().into()
                } else {
                    as_written(item)
                })
            };
            return map_items(&value.unguessed().untyped(), &as_json).map(Some);
        }
        let Some(kind) = kind else { return Ok(None) };
        let column_type = self.type_at(path);
        let is_list = matches!(value, Value::Array(_) | Value::Range(_));
        let searches_text =
            operator.searches_left() || (operator.mirrored().is_some_and(Operator::searches_left) && !is_list);
        if searches_text && !matches!(kind, Kind::Array(..)) && column_type.is_some() {
            // It is a part of the column's text, or an element of its range, and no value of its type.
            return Ok(Some(value.unguessed()));
        }
        let is_ordered = operator.orders() || matches!(value, Value::Range(_));
        let convert = |item: &Value| {
            let converted = match (element_kind(kind), column_type) {
                (Kind::Record(tables), _) if let [table] = &tables[..] => self.to_link(&path[0], table, item),
                (_, Some(column_type)) if is_ordered || !column_type.is_only_order() => {
                    to_type(column_type, item, is_ordered)
                }
                (kind, _) => to_kind(kind, item),
            };
            converted.map_err(|error| {
                error.context(format_args!(
                    "Cannot compare `{}` with {}",
                    path.join("."),
                    item.brief()
                ))
            })
        };
        map_items(value, &convert).map(Some)
    }

    fn check_column(&self, name: &str) -> Result<()> {
        let types = &self.mirror_types;
        if types.columns.is_empty() || types.columns.contains_key(name) || self.is_computed(name) {
            return Ok(());
        }
        let table = self.name();
        if types.generated.iter().any(|generated| generated == name) {
            bail!(
                "`{name}` of '{table}' is a generated column, which PostgreSQL does not send. It sends only stored ones, from version 18 on, if the publication has publish_generated_columns = stored. Define a COMPUTED field with its expression instead"
            );
        }
        let known = types
            .columns
            .keys()
            .map(Text::as_str)
            .chain(self.computed().map(top_field));
        let wanted: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
        let distance = |known: &&str| strsim::levenshtein(&wanted, &known.to_lowercase());
        let nearest = known
            .filter(|known| !self.is_restricted(known))
            .min_by_key(distance)
            .unwrap_or("id");
        bail!(
            "The mirror '{table}' has no column `{name}`. Did you mean `{nearest}`? A column is mirrored only if it is published and granted"
        )
    }
}

impl Table {
    /// The id under which the row is stored that `id` names. In a `citext` key, any spelling names the same row.
    pub fn stored_id(&self, id: &RecordId) -> RecordId {
        if !self.mirror_types.has_typed_key("id") {
            return id.clone();
        }
        let typed_part = |part: &KeyPart, value: &Value| match part {
            KeyPart::Typed(column_type) => to_type(column_type, value, false),
            KeyPart::Plain(_) => Ok(value.clone()),
        };
        let key = match id.key() {
            Value::Range(range) => range
                .try_map(|end| self.map_key("id", end, &typed_part))
                .map(Value::from),
            key => self.map_key("id", key, &typed_part),
        };
        key.map_or_else(|_| id.clone(), |key| RecordId::new(id.table().clone(), key))
    }

    /// A link to `table` from a link, or from its key alone.
    fn to_link(&self, field: &str, table: &Text, value: &Value) -> Result<Value> {
        let part = |part: &KeyPart, value: &Value| match part {
            KeyPart::Typed(column_type) => to_type(column_type, value, false),
            KeyPart::Plain(kind) => to_kind(kind, value),
        };
        match value {
            // A user whose id has another type of key is just nobody's owner.
            Value::Record(id, _) if id.table() == table => match self.map_key(field, id.key(), &part) {
                Ok(key) if !key.is_identical(id.key()) => Ok(RecordId::new(table.clone(), key).into()),
                _ => Ok(value.clone()),
            },
            Value::Record(id, None) => bail!("it links to table '{table}', not '{}'", id.table()),
            _ => {
                let key = self.map_key(field, value, &part)?;
                // `id > 1.5` is a fair question, though no row has that key.
                let id = if key.is_number() {
                    RecordId::new(table.clone(), key)
                } else {
                    RecordId::checked(table.clone(), key)?
                };
                Ok(id.into())
            }
        }
    }

    fn map_key(&self, field: &str, key: &Value, convert: &dyn Fn(&KeyPart, &Value) -> Result<Value>) -> Result<Value> {
        match (self.mirror_types.keys.get(field).map(Vec::as_slice), key) {
            (Some([only]), _) => convert(only, key),
            (Some(parts), Value::Array(values)) if values.len() <= parts.len() => parts
                .iter()
                .zip(values.iter())
                .map(|(part, value)| convert(part, value))
                .collect(),
            _ => Ok(key.clone()),
        }
    }
}

fn element_kind(kind: &Kind) -> &Kind {
    match kind {
        Kind::Array(element, _) => element.required(),
        _ => kind,
    }
}

/// A local field keeps the language's meaning. If it is a string, it is compared with the text that a JSON
/// request gave, never with a guess at it.
fn for_local_field(kind: Option<&Kind>, value: &Value) -> Option<Value> {
    let as_given = |item: &Value| item.as_text().map_or_else(|| item.clone(), Value::from);
    match (kind.map(element_kind), value) {
        (Some(Kind::String), Value::Array(items)) => Some(items.iter().map(as_given).collect()),
        (Some(Kind::String), _) => Some(as_given(value)),
        _ if value.has_type() => Some(value.untyped()),
        _ => None,
    }
}

fn to_type(column_type: &Type, value: &Value, is_ordered: bool) -> Result<Value> {
    if is_ordered {
        column_type.check_order()?;
    }
    let converted = column_type.convert(value);
    converted.ok_or_else(|| Error::invalid(format_args!("it takes {}", column_type.describe())))
}

fn to_kind(kind: &Kind, value: &Value) -> Result<Value> {
    let parsed = |example: Value| parse_like(&example, value.as_text()?);
    let converted = match (kind, value) {
        (Kind::Int | Kind::Float | Kind::Decimal, Value::Typed(typed)) => typed.as_amount(),
        (_, Value::Typed(_)) => return to_kind(kind, &value.untyped()),
        (Kind::Decimal, Value::Float(_)) => Some(as_written(value)),
        _ if kind.holds(value) => Some(value.clone()),
        (Kind::Int | Kind::Float | Kind::Decimal, _) if value.is_number() => Some(value.clone()),
        (Kind::String, _) if let Some(text) = value.as_text() => Some(text.into()),
        // A column with no foreign key may still hold the key of `$auth`.
        (_, Value::Record(id, _)) => return to_kind(kind, id.key()),
        (Kind::Float | Kind::Decimal, _) => parsed(0.0.into()),
        (Kind::Datetime, _) => parsed(jiff::Timestamp::UNIX_EPOCH.into()),
        _ => None,
    };
    converted.map_or_else(|| kind.cast(&value.unguessed().untyped(), Limits::default()), Ok)
}
