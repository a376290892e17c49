//! Brings a value to the type of the field that it is compared with, and says which columns a mirror has.

use super::mirror_types::KeyPart;
use super::{Table, top_field};
use crate::error::{Error, Result, bail};
use crate::query::syntax::{Expr, Operator};
use crate::query::{
    ColumnTypes, IndexedForSearch, Kind, as_in_document, check_text_bound, is_ordered, map_items, searches_within,
    to_kind,
};
use crate::value::postgres::{Collation, Type, parse_real};
use crate::value::{ColumnName, KeyOrder, Marks, Object, RecordId, Text, Value};

impl ColumnTypes for Table {
    fn table_name(&self) -> &Text {
        self.name()
    }

    fn indexed_for_search(&self, path: &[Text]) -> IndexedForSearch {
        self.search_indexes(path)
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

    fn key_order(&self, path: &[Text]) -> Option<&KeyOrder> {
        let [column] = path else { return None };
        let order = self.mirror_types.key_orders.get(column);
        order.filter(|_| !self.is_computed(column))
    }

    fn mark(&self, column: &Text, is_entered: bool, value: Value) -> Value {
        // A computed field has the marks of what it read.
        let Some(column_type) = self.mirror_types.columns.get(column) else {
            return value;
        };
        let collation = column_type.as_ref().and_then(Type::collation);
        match value {
            _ if self.is_computed(column) => value,
            _ if value.is_nullish() => Value::Missing {
                is_null: !value.is_none(),
                marks: Marks {
                    of_mirror: true,
                    is_range: column_type.as_ref().is_some_and(Type::is_span),
                    collation,
                    column: (!is_entered).then(|| {
                        let table = self.name().clone();
                        let column = column.clone();
                        ColumnName { table, column }.into()
                    }),
                    ..value.marks()
                },
            },
            _ if self.is_document(column) => value.of_document(),
            _ if is_entered => value,
            Value::Record(..) => value.with_key_order(self.mirror_types.key_orders.get(column)),
            _ => value.of_column(collation.unwrap_or(Collation::CODE_POINTS)),
        }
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
        if self.is_document(&path[0]) {
            return as_in_document(value).map(Some);
        }
        let Some(kind) = kind else { return Ok(None) };
        let column_type = self.type_at(path);
        if column_type.is_some() && !matches!(kind, Kind::Array(..)) && searches_within(operator, value) {
            return Ok(Some(value.unguessed()));
        }
        let is_ordered = is_ordered(operator, value);
        let key_order = self.key_order(path).filter(|_| is_ordered);
        let convert = |item: &Value| {
            let converted = match (element_kind(kind), column_type) {
                (Kind::Record(tables), _) if let [table] = &tables[..] => {
                    let link = self.to_link(&path[0], table, item);
                    let link = link.and_then(|link| self.check_labels(path, &link).map(|()| link));
                    link.map(|link| {
                        if key_order.is_some() {
                            link.with_key_order(key_order)
                        } else {
                            link
                        }
                    })
                }
                (Kind::String, _)
                    if is_ordered
                        && column_type.is_none_or(Type::is_text)
                        && let Err(error) = check_text_bound(item) =>
                {
                    Err(error)
                }
                (_, Some(column_type)) if is_ordered || !column_type.is_only_order() => {
                    to_type(column_type, item, is_ordered)
                }
                (Kind::Float, _)
                    if self.mirror_types.reals.contains(&path[0])
                        && let Some(text) = item.as_text() =>
                {
                    parse_real(text).ok_or_else(|| Error::invalid("it takes a number that a float4 holds"))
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
        // Its copy may bring the column.
        if types.is_held {
            return Err(Error::held());
        }
        let table = self.name();
        if let Some(reason) = types.uncomputed.get(name) {
            bail!(
                "`{name}` of '{table}' is a generated column, which PostgreSQL does not send, and it is not computed here: {reason}"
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

    fn is_whole_row(&self, row: &Object) -> bool {
        let mut columns = self.mirror_types.columns.keys();
        self.mirror.is_some() && columns.all(|name| row.get(name).is_some() || self.is_restricted(name))
    }

    fn stored_id(&self, id: &RecordId) -> RecordId {
        Table::stored_id(self, id)
    }

    fn matching_id(&self, id: &RecordId) -> RecordId {
        Table::matching_id(self, id)
    }

    fn restricted_fields(&self) -> Vec<&str> {
        self.restricted().map(top_field).collect()
    }
}

impl Table {
    /// Whether keys sort as the values at this path should. Those of a mirror's arrays have their NULLs first.
    pub fn is_stored_in_order(&self, path: &[Text]) -> bool {
        let is_array = self.mirror.is_some() && matches!(self.kind_at(path), Some(Kind::Array(..)));
        !is_array && self.key_order(path).is_none()
    }

    fn is_document(&self, column: &Text) -> bool {
        let kind = self.kind_at(std::slice::from_ref(column));
        self.mirror_types.columns.contains_key(column) && kind.is_some_and(|kind| *element_kind(kind) == Kind::Any)
    }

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

    /// The id of the row that `WHERE id = …` would find. In a mirror's integer key, `'1'` names row 1.
    pub fn matching_id(&self, id: &RecordId) -> RecordId {
        let names_one_row = !id.key().is_nullish() && !matches!(id.key(), Value::Range(_));
        if self.mirror.is_some()
            && names_one_row
            && let Ok(Value::Record(converted, _)) = self.to_link("id", self.name(), &id.clone().into())
        {
            return converted;
        }
        self.stored_id(id)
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

    /// Fails if a link's key has a label that its enum lacks. A user with such an id is just nobody's owner.
    fn check_labels(&self, path: &[Text], link: &Value) -> Result<()> {
        let (Value::Record(id, _), Some(order)) = (link, self.key_order(path)) else {
            return Ok(());
        };
        for (column_type, part) in order.iter().zip(id.key().elements()) {
            if let Some(column_type @ Type::Enum(_)) = column_type
                && part.as_text().is_some()
                && !link.is_of_identity()
            {
                to_type(column_type, part, false)?;
            }
        }
        Ok(())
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
