//! How a column's values stand in a mirror: reading them from a row, and turning a constant into one for an index.

use std::hash::{Hash, Hasher};

use super::expr::Comparator;
use super::step::{ScanColumn, Source};
use crate::budget::Budget;
use crate::catalog::{KeyPart, Table};
use crate::error::Result;
use crate::query::Kind;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::{Array, Datum, Dimension, Json, Type, casts, numeric, temporal};
use crate::value::{Object, RecordId, Text, Value, key, postgres};

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// `id` for a key of one column.
    pub field: Text,
    form: Form,
    /// How it stands in a record id of several columns.
    part_form: Option<Form>,
}

#[derive(Clone, Debug, PartialEq)]
struct Form {
    /// The table that it is a record id of.
    link: Option<Text>,
    /// Set if it is held as text, or ordered by a collation.
    column_type: Option<postgres::Type>,
    /// A key that is no integer and no uuid is text, in the order of its code points.
    is_plain_text: bool,
}

impl Form {
    fn of_key(part: &KeyPart, link: Option<Text>) -> Self {
        let column_type = match part {
            KeyPart::Typed(column_type) => Some(column_type.clone()),
            KeyPart::Plain(_) => None,
        };
        Self {
            link,
            column_type,
            is_plain_text: matches!(part, KeyPart::Plain(Kind::String)),
        }
    }

    fn value(&self, datum: &Datum, data_type: &Type, is_for_order: bool) -> Option<Value> {
        let value = match (&self.column_type, datum) {
            (Some(column_type), _) if is_for_order || !column_type.is_only_order() => {
                column_type.value(&data_type.print(datum).ok()?)?
            }
            (_, Datum::Text(text)) => Value::from(&**text),
            _ if self.is_plain_text => return None,
            (_, Datum::Int(number)) => (*number).into(),
            (_, Datum::Uuid(uuid)) => (*uuid).into(),
            _ if self.link.is_some() => return None,
            (_, Datum::Bool(flag)) => (*flag).into(),
            (_, Datum::Float(number)) if number.is_finite() => (*number).into(),
            (_, Datum::Numeric(number)) => number.clone().into(),
            (_, Datum::Bytes(bytes)) => Value::Bytes(bytes.clone()),
            (_, Datum::Date(_) | Datum::Timestamp(_)) => Value::from_nanos(temporal::to_unix_nanos(datum).ok()?)?,
            _ => return None,
        };
        Some(match &self.link {
            Some(table) => RecordId::new(table.clone(), value).into(),
            None => value,
        })
    }
}

impl Stored {
    /// `None` if the stored values of this field do not compare as SQL's do.
    pub fn of(table: &Table, field: &Text, data_type: &Type, key_place: Option<usize>) -> Option<Self> {
        let is_comparable = !matches!(
            data_type,
            Type::Json | Type::Jsonb | Type::Float4 | Type::Money | Type::Array(_) | Type::Record(_) | Type::Other(_)
        );
        let types = &table.mirror_types;
        let column_type = types.columns.get(field).filter(|_| is_comparable)?;
        let own_key = types.keys.get("id")?;
        if let ([part], Some(_)) = (&own_key[..], key_place) {
            return Some(Self {
                field: "id".into(),
                form: Form::of_key(part, Some(table.name().clone())),
                part_form: None,
            });
        }
        let form = match (types.kinds.get(field)?.required(), types.keys.get(field)) {
            (Kind::Record(targets), Some(parts)) => Form::of_key(parts.first()?, Some(targets.first()?.clone())),
            _ => Form {
                link: None,
                column_type: column_type.clone(),
                is_plain_text: false,
            },
        };
        Some(Self {
            field: field.clone(),
            form,
            part_form: key_place.and_then(|place| Some(Form::of_key(own_key.get(place)?, None))),
        })
    }
}

impl Eq for Stored {}

/// The rest follows from the table.
impl Hash for Stored {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.field.hash(state);
    }
}

impl ScanColumn {
    /// Whether values that are equal by this comparator are stored as equal ones.
    pub fn serves_equality(&self, comparator: &Comparator) -> bool {
        let is_same_collation = comparator.collation.for_equality() == self.collation.for_equality();
        self.stored.is_some() && self.is_of_type(comparator) && (is_same_collation || !self.data_type.is_string())
    }

    /// Whether the stored values are in this comparator's order.
    pub fn serves_order(&self, comparator: &Comparator) -> bool {
        let Some(Stored { form, .. }) = &self.stored else {
            return false;
        };
        let stored_order = form.column_type.as_ref().and_then(postgres::Type::collation);
        let stored_order = stored_order.unwrap_or(postgres::Collation::CODE_POINTS);
        let is_in_order = match &self.data_type {
            _ if form.link.is_some() && form.column_type.is_some() => false,
            text if text.is_string() => comparator.collation.order == stored_order,
            _ => !form.is_plain_text,
        };
        is_in_order && self.is_of_type(comparator)
    }

    fn is_of_type(&self, comparator: &Comparator) -> bool {
        match (&self.data_type, &comparator.data_type) {
            (Type::Varchar, Type::Text) | (Type::Timestamp, Type::TimestampTz) => true,
            (own, other) => own == other || (own.is_integer() && other.is_integer()),
        }
    }

    /// A constant as the mirror would hold it. `None` if that is not known.
    pub fn stored_value(&self, datum: &Datum, is_for_order: bool) -> Option<Value> {
        self.stored.as_ref()?.form.value(datum, &self.data_type, is_for_order)
    }

    /// The same, as a part of a record id of several columns.
    pub fn key_part(&self, datum: &Datum) -> Option<Value> {
        let form = self.stored.as_ref()?.part_form.as_ref()?;
        form.value(datum, &self.data_type, false)
    }

    /// Its value in a stored row, of which the user may see `visible`.
    pub fn read(&self, stored: &Object, visible: &Object, budget: &Budget) -> Result<Datum> {
        let (field, missing) = match &self.source {
            Source::Field(field, missing) => (field, missing),
            Source::RowKey => {
                let mut bytes = Vec::with_capacity(24);
                key::write(stored.id().ok_or_else(unexpected_type)?.key(), &mut bytes);
                return Ok(Datum::Bytes(bytes.into()));
            }
            Source::Unfollowed => return Err(unexpected_type()),
        };
        let Some(value) = visible.get(field) else {
            return match missing {
                Some(text) if stored.get(field).is_none() => self.data_type.parse(text, budget),
                _ => Ok(Datum::Null),
            };
        };
        match stored.original(field) {
            // A rule may have hidden a part of it.
            Some(text) if value.is_identical(stored.field(field)) => self.data_type.parse(text, budget),
            _ => datum_of(value, &self.data_type, budget),
        }
    }
}

fn datum_of(value: &Value, data_type: &Type, budget: &Budget) -> Result<Datum> {
    Ok(match (value.plain(), data_type) {
        _ if value.is_nullish() => Datum::Null,
        (Value::Record(id, _), _) => datum_of(id.key(), data_type, budget)?,
        (_, Type::Jsonb) => Json::from_value(value)?.into(),
        (_, Type::Json) => Json::from_value(value)?.to_string().into(),
        (Value::String(text), Type::Text | Type::Varchar | Type::Other(_)) => text.as_str().into(),
        _ if let Some(text) = value.as_text() => data_type.parse(text, budget)?,
        (Value::Bool(flag), _) => (*flag).into(),
        (Value::Int(number), Type::Numeric) => numeric::parse(&number.to_string())?.into(),
        (Value::Int(number), _) => (*number).into(),
        (Value::Uuid(uuid, _), _) => Datum::Uuid(*uuid),
        (Value::Bytes(bytes), _) => Datum::Bytes(bytes.clone()),
        (Value::Numeric(number), Type::Numeric) => number.clone().into(),
        (_, Type::Float4) if let Some(number) = value.as_f64() => {
            casts::convert(&number.into(), &Type::Float8, &Type::Float4, budget)?
        }
        _ if let Some(number) = value.as_f64() => number.into(),
        _ if let Some(nanos) = value.as_nanos() => temporal::from_unix_nanos(nanos, data_type)?,
        (Value::Array(_), Type::Array(element)) => {
            let mut array = Array::default();
            add_elements(value, 0, element, &mut array, budget)?;
            if array.elements.is_empty() {
                array.dimensions.clear();
            }
            array.into()
        }
        _ => return Err(unexpected_type()),
    })
}

/// A mirror holds an array of several dimensions as arrays within arrays.
fn add_elements(value: &Value, depth: usize, element: &Type, array: &mut Array, budget: &Budget) -> Result<()> {
    let is_dimension = depth == 0 || !matches!(element, Type::Json | Type::Jsonb);
    let items = match value {
        Value::Array(items) if is_dimension => items,
        _ => {
            array.elements.push(datum_of(value, element, budget)?);
            return Ok(());
        }
    };
    if array.dimensions.len() == depth {
        let length = items.len();
        array.dimensions.push(Dimension { lower: 1, length });
    }
    items
        .iter()
        .try_for_each(|item| add_elements(item, depth + 1, element, array, budget))
}
