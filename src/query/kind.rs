//! Types, and the two ways to bring a value to one: a cast converts, a coercion loses nothing.

use std::fmt;
use std::ops::Bound;

use uuid::Uuid;

use super::parser::{parse_any_datetime, parse_decimal, parse_record_id};
use crate::error::{Error, Result};
use crate::value::postgres::Numeric;
use crate::value::text::{Joined, Name, write_object};
use crate::value::time::parse_duration;
use crate::value::{Limits, Object, Range, Regex, Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Any,
    None,
    Null,
    Bool,
    Int,
    Float,
    Decimal,
    Number,
    String,
    Bytes,
    Datetime,
    Duration,
    Uuid,
    Regex,
    Range,
    Object,
    Function,
    /// With the names allowed; empty for any.
    Table(Vec<Text>),
    Record(Vec<Text>),
    /// With the length required.
    Array(Box<Kind>, Option<usize>),
    Set(Box<Kind>, Option<usize>),
    /// `option<t>` is `none | t`.
    Either(Vec<Kind>),
    Literal(Value),
    Tuple(Vec<Kind>),
    Shape(Vec<(Text, Kind)>),
}

impl Kind {
    pub const SIMPLE: [(&str, Self); 17] = [
        ("any", Self::Any),
        ("none", Self::None),
        ("null", Self::Null),
        ("bool", Self::Bool),
        ("int", Self::Int),
        ("float", Self::Float),
        ("decimal", Self::Decimal),
        ("number", Self::Number),
        ("string", Self::String),
        ("bytes", Self::Bytes),
        ("datetime", Self::Datetime),
        ("duration", Self::Duration),
        ("uuid", Self::Uuid),
        ("regex", Self::Regex),
        ("range", Self::Range),
        ("object", Self::Object),
        ("function", Self::Function),
    ];

    /// The one type that is left when NONE and NULL are set aside, if there is one.
    pub fn required(&self) -> &Self {
        let Self::Either(kinds) = self else { return self };
        let mut rest = kinds.iter().filter(|kind| !matches!(kind, Self::None | Self::Null));
        match (rest.next(), rest.next()) {
            (Some(only), None) => only,
            _ => self,
        }
    }

    /// Whether the value is of this type as it stands.
    pub fn holds(&self, value: &Value) -> bool {
        let allowed = |names: &[Text], name: &Text| names.is_empty() || names.contains(name);
        match (self, value.plain()) {
            (Self::Any, _) => true,
            (Self::Number, _) => value.is_number(),
            (Self::Table(names), Value::Table(name)) => allowed(names, name),
            (Self::Record(names), Value::Record(id, _)) => allowed(names, id.table()),
            (Self::Array(kind, length), Value::Array(items)) | (Self::Set(kind, length), Value::Set(items)) => {
                length.is_none_or(|length| length == items.len()) && items.iter().all(|item| kind.holds(item))
            }
            (Self::Either(kinds), _) => kinds.iter().any(|kind| kind.holds(value)),
            (Self::Literal(literal), _) => literal.is_identical(value),
            (Self::Tuple(kinds), Value::Array(items)) => {
                kinds.len() == items.len() && kinds.iter().zip(items.iter()).all(|(kind, item)| kind.holds(item))
            }
            (Self::Shape(fields), Value::Object(object)) => {
                fits(fields, object) && fields.iter().all(|(name, kind)| kind.holds(object.field(name)))
            }
            (Self::None, Value::None | Value::Missing { is_null: false, .. })
            | (Self::Null, Value::Null | Value::Missing { is_null: true, .. })
            | (Self::Bool, Value::Bool(_))
            | (Self::Int, Value::Int(_))
            | (Self::Float, Value::Float(_) | Value::Real(_))
            | (Self::Float, Value::Numeric(Numeric::Special(_)))
            | (Self::Decimal, Value::Decimal(_) | Value::Numeric(_))
            | (Self::String, Value::String(_) | Value::Typed(_))
            | (Self::Bytes, Value::Bytes(_))
            | (Self::Datetime, Value::Datetime(..) | Value::FarDate(_))
            | (Self::Duration, Value::Duration(_))
            | (Self::Uuid, Value::Uuid(..))
            | (Self::Regex, Value::Regex(_))
            | (Self::Range, Value::Range(_))
            | (Self::Function, Value::Closure(_))
            | (Self::Object, Value::Object(_)) => true,
            _ => false,
        }
    }

    /// The nanoseconds that a cast or a coercion takes at worst: each part of the type may try each part of the value.
    pub fn effort(&self, value: &Value) -> usize {
        let weight = match value {
            // Its integers may be spelled out, as many as fit in a value.
            Value::Range(range) if let Some(range) = range.integers() => {
                (range.end - range.start).clamp(1, 1 << 22) as usize * Value::SLOT
            }
            _ => value.weight(),
        };
        self.breadth().saturating_mul(weight)
    }

    fn breadth(&self) -> usize {
        match self {
            // Most of a short pattern's weight is its slot.
            Self::Regex => Regex::COMPILE_NANOS_PER_BYTE / 4,
            Self::Table(names) | Self::Record(names) => 1 + names.len(),
            Self::Array(kind, _) => 1 + kind.breadth(),
            // Its elements are sorted too.
            Self::Set(kind, _) => 16 + kind.breadth(),
            Self::Either(kinds) | Self::Tuple(kinds) => kinds.iter().map(Self::breadth).sum(),
            Self::Shape(fields) => fields.iter().map(|(_, kind)| kind.breadth()).sum(),
            _ => 1,
        }
    }

    /// For typed fields, arguments and variables.
    pub fn coerce(&self, value: Value) -> Result<Value> {
        if self.holds(&value) {
            return Ok(value);
        }
        self.convert(&value, None)
            .map(|converted| converted.derived_from([&value]))
            .ok_or_else(|| Error::invalid(format_args!("Expected `{self}` but found `{}`", value.brief())))
    }

    /// The same, but a mirror's NULL passes through as it does through any function.
    pub fn coerce_or_null(&self, value: Value) -> Result<Value> {
        if value.is_mirrored_null() && !self.holds(&value) {
            return Ok(value.undetermined());
        }
        self.coerce(value)
    }

    pub fn cast(&self, value: &Value, limits: Limits) -> Result<Value> {
        if let (Self::Array(..) | Self::Set(..), Value::Range(range)) = (self.required(), value) {
            let length = range.integers().map_or(0, |range| (range.end - range.start).max(0));
            limits.check_size(
                usize::try_from(length)
                    .unwrap_or(usize::MAX)
                    .saturating_mul(Value::SLOT),
            )?;
        }
        let cast = self.convert(value, Some(limits)).ok_or_else(|| {
            Error::invalid(format_args!(
                "Could not cast into `{self}` using input `{}`",
                value.brief()
            ))
        })?;
        limits.check(&cast).map(|()| cast)
    }

    /// `cast` is given for a cast, and left out for a coercion.
    fn convert(&self, value: &Value, cast: Option<Limits>) -> Option<Value> {
        match (self, value) {
            _ if self.holds(value) => Some(value.clone()),
            (Self::Int, _) if value.is_number() => value.as_int().map(Value::Int),
            (Self::Float, _) if value.is_number() => value.as_f64().map(Value::Float),
            (Self::Decimal, _) if value.is_number() => value.as_decimal().map(Value::Decimal),
            (Self::String, _) if value.as_text().is_some() => value.as_text().map(Value::from),
            (Self::Literal(literal), _) => {
                let has_same_text = literal.as_text().is_some_and(|text| Some(text) == value.as_text());
                if literal == value || has_same_text {
                    Some(literal.clone())
                } else {
                    None
                }
            }
            (Self::Either(kinds), _) => kinds.iter().find_map(|kind| kind.convert(value, cast)),
            (Self::Array(kind, length), Value::Array(items)) if length.is_none_or(|length| length == items.len()) => {
                // Elements can grow by far. Once the array is too large the rest is left, for `cast` to refuse.
                let most = cast.map_or(usize::MAX, |limits| limits.size);
                let mut weight = 0usize;
                let mut converted = Vec::new();
                for item in items.iter() {
                    if weight > most {
                        break;
                    }
                    let item = kind.convert(item, cast)?;
                    weight += item.weight();
                    converted.push(item);
                }
                Some(converted.into())
            }
            (Self::Set(kind, _), _) if value.is_set() || cast.is_some() => {
                let list = Self::Array(kind.clone(), None).convert(&value.clone().set_as_array(), cast)?;
                // What is too large has been cut short. It must not pass for a whole set once its repeats are gone.
                if cast.is_some_and(|limits| list.weight() > limits.size) {
                    return Some(list);
                }
                Some(Value::set(list.elements().iter().cloned())).filter(|set| self.holds(set))
            }
            (Self::Tuple(kinds), Value::Array(items)) if kinds.len() == items.len() => kinds
                .iter()
                .zip(items.iter())
                .map(|(kind, item)| kind.convert(item, cast))
                .collect(),
            (Self::Shape(fields), Value::Object(object)) if fits(fields, object) => {
                let converted: Option<Vec<_>> = fields
                    .iter()
                    .map(|(name, kind)| Some((name.clone(), kind.convert(object.field(name), cast)?)))
                    .collect();
                Some(
                    converted?
                        .into_iter()
                        .filter(|(_, value)| !value.is_none())
                        .collect::<Object>()
                        .into(),
                )
            }
            _ => self.reinterpret(value, cast?),
        }
    }

    /// What only a cast does.
    fn reinterpret(&self, value: &Value, limits: Limits) -> Option<Value> {
        let converted = match (self, value.plain()) {
            (Self::String, Value::Bytes(bytes)) => std::str::from_utf8(bytes).ok()?.into(),
            (Self::String, Value::Decimal(n)) => n.to_string().into(),
            (Self::String, Value::Numeric(n)) => n.to_string().into(),
            (Self::String, _) => value.to_text().into(),
            (Self::Bool, Value::String(text)) => Value::Bool(text.parse().ok()?),
            (Self::Int, Value::String(text)) => Value::Int(text.parse().ok()?),
            (Self::Float, Value::String(text)) => Value::Float(text.parse().ok()?),
            (Self::Decimal, Value::String(text)) => parse_decimal(text)?,
            (Self::Number, Value::String(_)) => Self::Int
                .reinterpret(value, limits)
                .or_else(|| Self::Float.reinterpret(value, limits))?,
            (Self::Datetime, Value::String(text)) => parse_any_datetime(text)?,
            (Self::Duration, Value::String(text)) => parse_duration(text)?.into(),
            (Self::Uuid, Value::String(text)) => Uuid::parse_str(text).ok()?.into(),
            (Self::Uuid, Value::Bytes(bytes)) => Uuid::from_slice(bytes).ok()?.into(),
            (Self::Regex, Value::String(text)) => Value::regex(text, limits).ok()?,
            (Self::Table(_), Value::String(text)) => Value::Table(text.clone()),
            (Self::Record(_), Value::String(text)) => parse_record_id(text)?.into(),
            (Self::Bytes, Value::String(text)) => Value::Bytes(text.as_bytes().into()),
            (Self::Bytes, Value::Array(items)) => Value::Bytes(
                items
                    .iter()
                    .map(|item| u8::try_from(item.as_int()?).ok())
                    .collect::<Option<_>>()?,
            ),
            (Self::Range, Value::Array(items)) if items.len() == 2 => Range {
                start: Bound::Included(items[0].clone()),
                end: Bound::Excluded(items[1].clone()),
            }
            .into(),
            (Self::Array(..), Value::Set(items)) => return self.convert(&items.clone().into(), Some(limits)),
            (Self::Array(..), Value::Bytes(bytes)) => {
                limits.check_size(bytes.len() * Value::SLOT).ok()?;
                return self.convert(
                    &bytes.iter().map(|byte| Value::Int((*byte).into())).collect(),
                    Some(limits),
                );
            }
            (Self::Array(..), Value::Range(range)) => {
                let integers = range
                    .integers()
                    .filter(|range| range.end - range.start <= (limits.size / Value::SLOT) as i128)?;
                return self.convert(&integers.map(|n| Value::Int(n as i64)).collect(), Some(limits));
            }
            _ => return None,
        };
        self.holds(&converted).then_some(converted)
    }
}

fn fits(fields: &[(Text, Kind)], object: &Object) -> bool {
    object
        .iter()
        .all(|(name, _)| fields.iter().any(|(field, _)| field == name))
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Table(names) | Self::Record(names) => {
                f.write_str(if matches!(self, Self::Table(_)) {
                    "table"
                } else {
                    "record"
                })?;
                if names.is_empty() {
                    Ok(())
                } else {
                    write!(f, "<{}>", Joined(names.iter().map(|name| Name(name)), " | "))
                }
            }
            Self::Array(kind, None) if **kind == Self::Any => f.write_str("array"),
            Self::Array(kind, None) => write!(f, "array<{kind}>"),
            Self::Array(kind, Some(length)) => write!(f, "array<{kind}, {length}>"),
            Self::Set(kind, None) if **kind == Self::Any => f.write_str("set"),
            Self::Set(kind, None) => write!(f, "set<{kind}>"),
            Self::Set(kind, Some(length)) => write!(f, "set<{kind}, {length}>"),
            Self::Either(kinds) => Joined(kinds, " | ").fmt(f),
            Self::Literal(value) => value.fmt(f),
            Self::Tuple(kinds) => write!(f, "[{}]", Joined(kinds, ", ")),
            Self::Shape(fields) => write_object(f, fields),
            _ => f.write_str(
                Self::SIMPLE
                    .iter()
                    .find(|(_, kind)| kind == self)
                    .map_or("", |(name, _)| name),
            ),
        }
    }
}
