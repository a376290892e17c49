//! A value that a client sees as PostgreSQL's text, and that is ordered and compared by its type.

use std::sync::{Arc, OnceLock};

use super::interval::Interval;
use super::types::Type;
use super::{network, range};
use crate::value::{Range, RecordId, Text, Value};

#[derive(Debug)]
pub struct Typed {
    pub column_type: Type,
    pub text: Text,
    /// Made when it is first needed, since most values that are read are never compared.
    key: OnceLock<Box<[u8]>>,
}

impl Typed {
    /// For a value that was stored. The key is given if it takes more than the type and the text to make it.
    pub fn stored(column_type: Type, text: Text, key: Option<&[u8]>) -> Self {
        let key = key.map_or_else(OnceLock::new, |key| OnceLock::from(Box::from(key)));
        Self { column_type, text, key }
    }

    /// What has to be stored besides its type and its text: anything that depends on an enum's labels.
    pub fn key_to_store(&self) -> Option<&[u8]> {
        self.column_type.has_labels().then(|| self.key())
    }

    pub fn key(&self) -> &[u8] {
        self.key
            .get_or_init(|| self.column_type.key(&self.text).unwrap_or_default().into())
    }

    pub fn as_interval(&self) -> Option<Interval> {
        if self.column_type == Type::Interval {
            Interval::parse(&self.text)
        } else {
            None
        }
    }

    /// The number that `money` stands for.
    pub fn as_amount(&self) -> Option<Value> {
        if matches!(self.column_type, Type::Money(_)) {
            self.column_type.native(&self.text)
        } else {
            None
        }
    }

    /// For `CONTAINS`: an element or a part of a range, an address or a subnet of a network, or else a part of the text.
    pub fn contains(&self, part: &Value) -> bool {
        if self.column_type == Type::Inet {
            return part.as_text().is_some_and(|part| network::contains(&self.text, part));
        }
        let Type::Range(element_type) = &self.column_type else {
            return part.as_text().is_some_and(|part| self.text.contains(part));
        };
        let ranges = element_type.ranges(&self.text).unwrap_or_default();
        if let Some(part) = part.as_typed().filter(|part| part.column_type == self.column_type) {
            return range::covers(&ranges, &element_type.ranges(&part.text).unwrap_or_default());
        }
        let element = match part.as_text() {
            Some(text) => element_type.element(text),
            None => Some(part.clone()),
        };
        element.is_some_and(|element| ranges.iter().any(|range| range.contains(&element)))
    }
}

impl Type {
    /// `None` if the text is no value of this type.
    pub fn value(&self, text: &str) -> Option<Value> {
        let key = if self.is_text() { None } else { Some(self.key(text)?) };
        Some(Value::Typed(
            Typed::stored(self.clone(), text.into(), key.as_deref()).into(),
        ))
    }

    /// The value of this type that another value stands for, if any.
    pub fn convert(&self, value: &Value) -> Option<Value> {
        let is_numeric = matches!(self, Self::Money(_) | Self::Integer | Self::Number);
        match (self, value.plain()) {
            (_, Value::Typed(typed)) if typed.column_type == *self => Some(value.clone()),
            (_, Value::Record(id, None)) => self.convert(id.key()),
            _ if let Some(text) = value.as_text() => self.value(text),
            (Self::Interval, Value::Duration(duration)) => self.value(&Interval::from(*duration).to_string()),
            (Self::Date | Self::Timestamp, _) if value.as_nanos().is_some() => self.value(&value.to_text()),
            _ if is_numeric && value.is_number() => {
                let number = value.as_numeric()?;
                // The text of money has no point unless its currency does, so the key is the number's.
                let key = Self::Number.key(&number.to_string())?;
                Some(Value::Typed(
                    Typed::stored(self.clone(), number.to_string().into(), Some(&key)).into(),
                ))
            }
            (_, Value::Int(_) | Value::Uuid(..)) if self.is_text() => self.value(&value.to_text()),
            _ => None,
        }
    }

    /// The value with its plain strings in this type, also within an array or a range. What does not fit is left as it is.
    pub fn apply(&self, value: &Value) -> Value {
        match value.plain() {
            Value::String(text) => self.value(text).unwrap_or_else(|| value.clone()),
            Value::Array(items) => items.iter().map(|item| self.apply(item)).collect(),
            Value::Range(range) => Range {
                start: range.start.as_ref().map(|end| self.apply(end)),
                end: range.end.as_ref().map(|end| self.apply(end)),
            }
            .into(),
            _ => value.clone(),
        }
    }
}

impl Value {
    pub fn as_typed(&self) -> Option<&Typed> {
        if let Self::Typed(typed) = self {
            Some(typed)
        } else {
            None
        }
    }

    /// Whether it is [`Typed`], or has such a value in an array, a range or its id. Constant time.
    pub fn has_type(&self) -> bool {
        match self {
            Self::Typed(_) => true,
            Self::Array(items) => items.has_type(),
            Self::Record(id, _) => id.key().has_type(),
            Self::Range(range) => range.bounds().any(Self::has_type),
            _ => false,
        }
    }

    /// The same value with plain strings for those that have a type.
    #[must_use]
    pub fn untyped(&self) -> Self {
        let untyped = match self {
            _ if !self.has_type() => return self.clone(),
            Self::Typed(typed) => typed.text.clone().into(),
            Self::Array(items) => items.iter().map(Self::untyped).collect(),
            Self::Record(id, _) => RecordId::new(id.table().clone(), id.key().untyped()).into(),
            Self::Range(range) => Range {
                start: range.start.as_ref().map(Self::untyped),
                end: range.end.as_ref().map(Self::untyped),
            }
            .into(),
            _ => self.clone(),
        };
        if self.is_of_identity() {
            untyped.of_identity()
        } else {
            untyped
        }
    }
}

impl From<Interval> for Value {
    fn from(interval: Interval) -> Self {
        Self::Typed(Arc::new(Typed::stored(
            Type::Interval,
            interval.to_string().into(),
            None,
        )))
    }
}
