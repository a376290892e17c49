//! Turns PostgreSQL's text for a value into ours. The copy and the stream both come through here.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::query::Kind;
use crate::value::{Limits, Value, json};

/// PostgreSQL's own bound.
const MAX_DIMENSIONS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    Int,
    Float,
    Numeric,
    Instant,
    /// With no zone. It is taken to be in UTC, as Prisma, Rails and Django write it.
    Timestamp,
    Date,
    Json,
    Uuid,
    Bytes,
    Text,
}

impl Scalar {
    /// The OIDs of built-in types are the same in every database.
    pub fn of(oid: u32) -> Self {
        match oid {
            16 => Self::Bool,
            17 => Self::Bytes,
            20 | 21 | 23 | 26 => Self::Int,
            114 | 3802 => Self::Json,
            700 | 701 => Self::Float,
            1082 => Self::Date,
            1114 => Self::Timestamp,
            1184 => Self::Instant,
            1700 => Self::Numeric,
            2950 => Self::Uuid,
            _ => Self::Text,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int => Kind::Int,
            Self::Float => Kind::Float,
            Self::Numeric => Kind::Decimal,
            Self::Instant | Self::Timestamp | Self::Date => Kind::Datetime,
            Self::Json => Kind::Any,
            Self::Uuid => Kind::Uuid,
            Self::Bytes => Kind::Bytes,
            Self::Text => Kind::String,
        }
    }

    /// What it is within a record id, where only some types can stand.
    pub fn in_key(self) -> Self {
        if matches!(self, Self::Int | Self::Uuid) {
            self
        } else {
            Self::Text
        }
    }

    fn read(self, text: &str, limits: Limits) -> Option<Value> {
        let instant = |text: &str| text.parse::<jiff::Timestamp>().ok().map(Value::from);
        match self {
            Self::Bool => Some((text == "t").into()),
            Self::Int => text.parse().ok().map(Value::Int),
            Self::Float => text
                .parse()
                .ok()
                .filter(|float: &f64| float.is_finite())
                .map(Value::Float),
            Self::Numeric => {
                // Prisma's `decimal(65,30)` pads every value with more zeros than a decimal holds.
                let unpadded = if text.contains('.') {
                    text.trim_end_matches('0').trim_end_matches('.')
                } else {
                    text
                };
                Decimal::from_str_exact(text)
                    .or_else(|_| Decimal::from_str_exact(unpadded))
                    .ok()
                    .map(Value::Decimal)
            }
            Self::Instant => instant(text),
            Self::Timestamp => instant(&format!("{text}Z")),
            Self::Date => instant(&format!("{text}T00:00:00Z")),
            Self::Json => json::read_plain(text.as_bytes(), limits)
                .ok()
                .filter(|value| !has_lost_digits(value)),
            Self::Uuid => uuid::Uuid::try_parse(text).ok().map(Value::from),
            Self::Bytes => {
                let bytes = data_encoding::HEXLOWER.decode(text.strip_prefix("\\x")?.as_bytes());
                bytes.ok().map(|bytes| Value::Bytes(bytes.into()))
            }
            Self::Text => Some(text.into()),
        }
    }
}

/// An integer that 64 bits cannot hold has been rounded to a float.
fn has_lost_digits(value: &Value) -> bool {
    match value {
        Value::Float(float) => float.abs() >= -(i64::MIN as f64),
        Value::Array(items) => items.iter().any(has_lost_digits),
        Value::Object(fields) => fields.iter().any(|(_, value)| has_lost_digits(value)),
        _ => false,
    }
}

/// The text of the one element of an array. Unless it is quoted it may have commas, since `box` has another delimiter.
pub fn only_element(array: &str) -> Option<String> {
    let element = array.strip_prefix('{')?.strip_suffix('}')?;
    match element.strip_prefix('"') {
        Some(quoted) => unquote(quoted).map(|(text, _)| text),
        None => Some(element.into()),
    }
}

/// Reads an array's element from after its opening quote. Gives it, and what follows its closing quote.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let mut text = String::new();
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str())),
            '\\' => text.push(characters.next()?),
            character => text.push(character),
        }
    }
}

/// Maps values, and remembers whether one had to stay text.
pub struct Mapper {
    limits: Limits,
    pub suspect: bool,
}

impl Mapper {
    pub fn new(limits: Limits) -> Self {
        // The row around a value is a level too.
        Self {
            limits: Limits {
                nesting: limits.nesting - 1,
                ..limits
            },
            suspect: false,
        }
    }

    pub fn scalar(&mut self, scalar: Scalar, text: &str) -> Value {
        scalar.read(text, self.limits).unwrap_or_else(|| self.unmapped(text))
    }

    /// Bounds, as in `[0:1]={1,2}`, are dropped.
    pub fn array(&mut self, scalar: Scalar, text: &str) -> Value {
        let mut rest = &text[text.find('{').unwrap_or_default()..];
        match self.element(scalar, &mut rest, 0) {
            Some(array) if rest.is_empty() => array,
            _ => self.unmapped(text),
        }
    }

    fn unmapped(&mut self, text: &str) -> Value {
        self.suspect = true;
        text.into()
    }

    fn element(&mut self, scalar: Scalar, rest: &mut &str, depth: usize) -> Option<Value> {
        if let Some(inner) = rest.strip_prefix('{')
            && depth < MAX_DIMENSIONS
        {
            let mut items = Vec::new();
            *rest = inner;
            while !rest.starts_with('}') {
                if !items.is_empty() {
                    *rest = rest.strip_prefix(',')?;
                }
                items.push(self.element(scalar, rest, depth + 1)?);
            }
            *rest = &rest[1..];
            return Some(items.into());
        }
        if let Some(quoted) = rest.strip_prefix('"') {
            let (text, after) = unquote(quoted)?;
            *rest = after;
            return Some(self.scalar(scalar, &text));
        }
        let (text, after) = rest.split_at(rest.find([',', '}'])?);
        *rest = after;
        Some(if text == "NULL" {
            Value::Null
        } else {
            self.scalar(scalar, text)
        })
    }
}
