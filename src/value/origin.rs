//! Marks the text, numbers, bools, datetimes, uuids, links and arrays that are read from a mirror.
//!
//! They are stored as a local table's are, but compare otherwise: a datetime takes `'2031-03-04'` for a date, and
//! text goes by its collation. So the mark travels with the value, through variables, subqueries and functions.
//!
//! A marked value equals, hashes, prints and encodes as the plain one. [`Value::in_order`] gives what to sort by.
//! A mark lasts only while a statement runs.

use std::sync::Arc;

use super::postgres::{Collation, Type};
use super::{Object, Range, RecordId, Value};
use crate::error::Result;

/// For each part of a key, the type that orders it, if its stored form does not sort that way.
pub type KeyOrder = Arc<[Option<Type>]>;

/// A value with its mark. In a link, it is the key that is marked.
#[derive(Debug)]
pub struct Mirrored {
    pub value: Value,
    /// Of text, or of the text that is made from a number or a bool. Text in a document has none.
    pub collation: Option<Collation>,
    pub key_order: Option<KeyOrder>,
}

impl Value {
    /// The value itself, without a mark around it.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Mirrored(mirrored) => &mirrored.value,
            _ => self,
        }
    }

    pub fn origin(&self) -> Option<&Mirrored> {
        match self {
            Self::Mirrored(mirrored) => Some(mirrored),
            Self::Record(id, _) => id.origin(),
            _ => None,
        }
    }

    /// Marks text, a number, a bool, a datetime or a uuid, or each in an array. What has a mark keeps it.
    #[must_use]
    pub fn with_origin(self, collation: Option<Collation>) -> Self {
        let marked = |value, collation| {
            Self::Mirrored(Arc::new(Mirrored {
                value,
                collation,
                key_order: None,
            }))
        };
        match self {
            Self::String(_) => marked(self, collation),
            Self::Datetime(_, None) | Self::FarDate(_) | Self::Uuid(_, None) => marked(self, None),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Real(_) | Self::Decimal(_) | Self::Numeric(_) => {
                marked(self, Some(Collation::CODE_POINTS))
            }
            Self::Array(ref items) => {
                let items = items.iter().map(|item| item.clone().with_origin(collation));
                self.with_parts(items.collect()).ordered_like(&self)
            }
            _ => self,
        }
    }

    /// Marks a value of a JSON column. Its numbers and bools convert nothing, so they take no mark.
    #[must_use]
    pub fn of_document(self) -> Self {
        match &self {
            Self::String(_) => self.with_origin(None),
            Self::Array(items) => self.with_parts(items.iter().cloned().map(Self::of_document).collect()),
            _ => self,
        }
    }

    /// Marks a value of any other column. An array is marked itself, and so is each of its elements.
    #[must_use]
    pub fn of_column(self, collation: Collation) -> Self {
        match &self {
            Self::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| item.clone().of_column(collation)).collect();
                match self.with_parts(items.into()) {
                    Self::Array(items) => items.of_column().into(),
                    other => other,
                }
            }
            _ => self.of_mirror().with_origin(Some(collation)),
        }
    }

    /// Marks an object whose fields were selected from a mirror's row.
    #[must_use]
    pub fn into_partial_row(self) -> Self {
        match self {
            Self::Object(fields) => fields.into_partial_row().into(),
            _ => self,
        }
    }

    pub fn is_column_array(&self) -> bool {
        matches!(self, Self::Array(items) if items.is_of_column())
    }

    /// An array that was made from a column's array has its NULLs last too.
    #[must_use]
    pub fn ordered_like(self, source: &Self) -> Self {
        match self {
            Self::Array(items) if source.is_column_array() => items.of_column().into(),
            _ => self,
        }
    }

    /// Marks a link.
    #[must_use]
    pub fn with_key_order(self, key_order: Option<&KeyOrder>) -> Self {
        match &self {
            Self::Record(id, _) if id.origin().is_none() => {
                let mut types = key_order.into_iter().flat_map(|order| order.iter().flatten());
                let key = Mirrored {
                    value: id.key().clone(),
                    collation: types.find_map(Type::collation),
                    key_order: key_order.cloned(),
                };
                self.with_parts(RecordId::new(id.table().clone(), Self::Mirrored(key.into())).into())
            }
            _ => self,
        }
    }

    /// A link's key, with each part as its column holds it.
    #[must_use]
    pub fn in_key_columns(&self, order: Option<&KeyOrder>) -> Self {
        let part = |(at, part): (usize, &Self)| match order.and_then(|order| order.get(at)) {
            Some(Some(column_type)) if column_type.is_only_order() => part.clone().with_origin(column_type.collation()),
            Some(Some(column_type)) => column_type.apply(&part.untyped()),
            _ => part.clone(),
        };
        match self {
            Self::Array(parts) => parts.iter().enumerate().map(part).collect(),
            Self::Range(_) => self.clone(),
            _ => part((0, self)),
        }
    }

    /// Marks a result if it was worked out from a mirror's values. Text takes their collation.
    #[must_use]
    pub fn derived_from<'a>(self, operands: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut collations = operands
            .into_iter()
            .flat_map(Self::elements)
            .filter_map(|operand| match operand {
                Self::Typed(typed) => Some(typed.column_type.collation()),
                Self::Missing { marks, .. } if marks.of_mirror => Some(marks.collation),
                _ => operand.origin().map(|origin| origin.collation),
            });
        match collations.next() {
            None => self,
            Some(first) if is_collated(first) => self.with_origin(first),
            Some(first) => self.with_origin(collations.find(|other| is_collated(*other)).unwrap_or(first)),
        }
    }

    pub fn holds_origin(&self) -> bool {
        self.any_part(&mut |part| part.origin().is_some() || part.is_column_array())
    }

    /// The same value with no such mark at any depth.
    #[must_use]
    pub fn without_origin(&self) -> Self {
        self.with_parts(match self {
            _ if !self.holds_origin() => return self.clone(),
            Self::Array(items) => items.iter().map(Self::without_origin).collect(),
            Self::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.without_origin()));
                fields.collect::<Object>().into()
            }
            Self::Record(id, _) => RecordId::new(id.table().clone(), id.key().without_origin()).into(),
            Self::Range(range) => Range {
                start: range.start.as_ref().map(Self::without_origin),
                end: range.end.as_ref().map(Self::without_origin),
            }
            .into(),
            _ => self.plain().clone(),
        })
    }

    /// A rebuilt value is still a part of an identity if this one was.
    fn with_parts(&self, rebuilt: Self) -> Self {
        if self.is_of_identity() {
            rebuilt.of_identity()
        } else {
            rebuilt
        }
    }

    /// Whether its mark gives it another order than the plain value has.
    pub fn has_own_order(&self) -> bool {
        self.origin()
            .is_some_and(|origin| origin.key_order.is_some() || is_collated(origin.collation))
    }

    /// A value that sorts as this one should.
    pub fn in_order(&self) -> Result<Self> {
        match self {
            Self::Typed(typed) => typed.column_type.check_order().map(|()| self.clone()),
            Self::Array(items) if items.is_of_column() => self.array_sort_key().in_order(),
            Self::Array(items) => items.iter().map(Self::in_order).collect(),
            _ => self.in_order_of(self),
        }
    }

    /// The same, by the mark of a value that it is compared with.
    pub fn in_order_of(&self, example: &Self) -> Result<Self> {
        let Some(origin) = example.origin().filter(|_| example.has_own_order()) else {
            return Ok(self.plain().clone());
        };
        match (self.plain(), &origin.key_order, origin.collation) {
            (Self::Array(items), ..) => items.iter().map(|item| item.in_order_of(example)).collect(),
            (Self::Range(range), ..) => range.try_map(|bound| bound.in_order_of(example)).map(Self::from),
            (Self::Record(id, _), Some(order), _) => {
                let key = key_in_order(id.key(), order)?;
                Ok(self.with_parts(RecordId::new(id.table().clone(), key).into()))
            }
            (text @ Self::String(_), None, Some(collation)) => in_type(text, &Type::Text(collation)),
            (other, ..) => Ok(other.clone()),
        }
    }
}

fn is_collated(collation: Option<Collation>) -> bool {
    collation.is_some_and(|collation| collation != Collation::CODE_POINTS)
}

fn key_in_order(key: &Value, order: &KeyOrder) -> Result<Value> {
    let part = |(at, part): (usize, &Value)| match order.get(at) {
        Some(Some(column_type)) => in_type(part, column_type),
        _ => Ok(part.clone()),
    };
    match key {
        Value::Array(parts) => parts.iter().enumerate().map(part).collect(),
        _ => part((0, key)),
    }
}

fn in_type(value: &Value, column_type: &Type) -> Result<Value> {
    column_type.check_order()?;
    let typed = value.as_text().and_then(|text| column_type.value(text));
    Ok(typed.unwrap_or_else(|| value.clone()))
}
