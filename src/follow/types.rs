//! Turns PostgreSQL's text for a value into ours. The copy and the stream both come through here.

use serde::{Deserialize, Serialize};

use crate::query::Kind;
use crate::value::postgres::{Numeric, Type, parse_document, parse_real, parse_timestamp};
use crate::value::{Limits, Value};

/// PostgreSQL's own bound.
const MAX_DIMENSIONS: usize = 6;
/// A numeric of this many characters keeps them all.
const SHORT_DIGITS: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    Int,
    Float,
    Real,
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
            700 => Self::Real,
            701 => Self::Float,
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
            Self::Float | Self::Real => Kind::Float,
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

    /// How it is ordered where it has to stay text: in a record id, or in a range.
    pub fn as_type(self) -> Option<Type> {
        match self {
            Self::Float | Self::Real | Self::Numeric => Some(Type::Number),
            Self::Instant | Self::Timestamp | Self::Date => Some(Type::Timestamp),
            _ => None,
        }
    }

    /// Whether the value that `text` was read as does not tell all of it.
    fn loses(self, text: &str, value: &Value) -> bool {
        match (self, value) {
            (Self::Json, _) => value.is_nullish() || has_unusual_number(text),
            // Zeros at the end are dropped if that makes it short.
            (Self::Numeric, Value::Numeric(number)) => text.len() > SHORT_DIGITS && number.to_string() != text,
            _ => false,
        }
    }

    fn read(self, text: &str, limits: Limits) -> Option<Value> {
        match self {
            Self::Bool => Some((text == "t").into()),
            Self::Int => text.parse().ok().map(Value::Int),
            // JSON has no number for NaN and the infinities. A numeric's are sent as text.
            Self::Float => text.parse().ok().map(|float: f64| {
                if float.is_finite() {
                    float.into()
                } else {
                    Numeric::Special(float).into()
                }
            }),
            Self::Real => parse_real(text),
            Self::Numeric => Numeric::parse(text).map(Value::from),
            Self::Instant | Self::Timestamp | Self::Date => Value::from_nanos(parse_timestamp(text)?),
            Self::Json => parse_document(text, limits),
            Self::Uuid => uuid::Uuid::try_parse(text).ok().map(Value::from),
            Self::Bytes => {
                let bytes = data_encoding::HEXLOWER.decode(text.strip_prefix("\\x")?.as_bytes());
                bytes.ok().map(|bytes| Value::Bytes(bytes.into()))
            }
            Self::Text => Some(text.into()),
        }
    }
}

/// Whether some number in a document is not written as the integer or the float that holds it would be.
fn has_unusual_number(document: &str) -> bool {
    let is_usual = |number: &str| {
        number.parse::<i64>().is_ok()
            || (number.contains('.') && number.parse::<f64>().is_ok_and(|float| float.to_string() == number))
    };
    let mut rest = document;
    while let Some(at) = rest.find(|character: char| character == '"' || character.is_ascii_digit()) {
        rest = &rest[at..];
        if let Some(quoted) = rest.strip_prefix('"') {
            rest = after_string(quoted);
            continue;
        }
        let (number, after) = rest.split_at(rest.find([',', ']', '}', ' ']).unwrap_or(rest.len()));
        if !is_usual(number) {
            return true;
        }
        rest = after;
    }
    false
}

/// What follows a JSON string, given what follows its opening quote.
fn after_string(quoted: &str) -> &str {
    let mut is_escaped = false;
    let end = quoted.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    end.map_or("", |end| &quoted[end + 1..])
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

/// How to read one value, or each element of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub scalar: Scalar,
    /// If its plain value would not be ordered as PostgreSQL orders it.
    #[serde(default)]
    pub column_type: Option<Type>,
}

impl Form {
    pub const TEXT: Self = Self {
        scalar: Scalar::Text,
        column_type: None,
    };
}

/// Maps values, and remembers whether one had to stay text.
pub struct Mapper {
    limits: Limits,
    pub suspect: bool,
    /// A value has lost something that SQL needs of its text.
    pub is_lossy: bool,
    /// For the ids of a table with no key.
    pub salt: i64,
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
            is_lossy: false,
            salt: 0,
        }
    }

    pub fn scalar(&mut self, form: &Form, text: &str) -> Value {
        let value = match &form.column_type {
            Some(column_type) if !column_type.is_only_order() => column_type.value(text),
            _ => form.scalar.read(text, self.limits),
        };
        let Some(value) = value else { return self.unmapped(text) };
        self.is_lossy |= form.scalar.loses(text, &value);
        value
    }

    /// Bounds, as in `[0:1]={1,2}`, are dropped.
    pub fn array(&mut self, form: &Form, text: &str) -> Value {
        // An array within a document looks like one more dimension.
        self.is_lossy |= text.starts_with('[') || form.scalar == Scalar::Json;
        let mut rest = &text[text.find('{').unwrap_or_default()..];
        match self.element(form, &mut rest, 0) {
            Some(array) if rest.is_empty() => array,
            _ => self.unmapped(text),
        }
    }

    fn unmapped(&mut self, text: &str) -> Value {
        self.suspect = true;
        self.is_lossy = true;
        text.into()
    }

    fn element(&mut self, form: &Form, rest: &mut &str, depth: usize) -> Option<Value> {
        if let Some(inner) = rest.strip_prefix('{')
            && depth < MAX_DIMENSIONS
        {
            let mut items = Vec::new();
            *rest = inner;
            while !rest.starts_with('}') {
                if !items.is_empty() {
                    *rest = rest.strip_prefix(',')?;
                }
                items.push(self.element(form, rest, depth + 1)?);
            }
            *rest = &rest[1..];
            return Some(items.into());
        }
        if let Some(quoted) = rest.strip_prefix('"') {
            let (text, after) = unquote(quoted)?;
            *rest = after;
            return Some(self.scalar(form, &text));
        }
        let (text, after) = rest.split_at(rest.find([',', '}'])?);
        *rest = after;
        Some(if text == "NULL" {
            Value::Null
        } else {
            self.scalar(form, text)
        })
    }
}
