//! Values and record ids: their order, their text, diff and patch, and the JSON, CBOR and key codecs.
//!
//! Arrays, objects and record ids are shared, so a clone is cheap. `==`, `<` and hashing follow the
//! language: `1`, `1.0` and `1dec` are equal. [`Value::is_identical`] tells them apart.

mod array;
mod array_order;
pub mod cbor;
mod closure;
mod diff;
pub mod digest;
mod identity;
pub mod json;
pub mod key;
mod limits;
mod missing;
mod number;
mod object;
mod order;
mod origin;
mod patch;
pub mod postgres;
mod range;
mod record;
mod regex;
mod set;
pub mod text;
mod text_patch;
pub mod time;

use std::sync::Arc;
use std::time::Duration;

pub use array::Array;
pub use closure::{Closure, Code};
pub use diff::{diff, surrealdb_diff};
use jiff::Timestamp;
pub use limits::Limits;
pub use missing::{ColumnName, Marks};
pub use object::Object;
pub use origin::{KeyOrder, Mirrored};
pub use patch::{patch, patch_cost, patch_target};
use postgres::{FarDate, Numeric, Typed, real_as_printed};
pub use range::Range;
pub use record::RecordId;
pub use regex::Regex;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::error::Result;

pub type Text = compact_str::CompactString;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    None,
    Null,
    /// A NONE or NULL that was read from an identity or a mirror. It acts as that value, but compares otherwise.
    Missing {
        is_null: bool,
        marks: Marks,
    },
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A finite `float4` of a mirror.
    Real(f32),
    Decimal(Decimal),
    Numeric(Numeric),
    String(Text),
    Typed(Arc<Typed>),
    Duration(Duration),
    Datetime(Timestamp, Spelling),
    FarDate(FarDate),
    Uuid(Uuid, Spelling),
    Array(Array),
    /// Made by [`Value::set`].
    Set(Array),
    Object(Object),
    Bytes(Arc<[u8]>),
    Table(Text),
    Record(RecordId, Spelling),
    Regex(Arc<Regex>),
    Range(Arc<Range>),
    Closure(Arc<Closure>),
    /// Text, a number, a bool, a datetime or a uuid that was read from a mirror. It acts as that value, but compares otherwise.
    Mirrored(Arc<Mirrored>),
}

// Every row and every result holds many of them.
const _: () = assert!(size_of::<Value>() <= 32);

/// The JSON string that a value was guessed from, so that a string field can have it back as typed.
pub type Spelling = Option<Arc<Text>>;

impl Value {
    /// The weight of a value that owns nothing else.
    pub const SLOT: usize = 16;

    /// What `type::of` says.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None | Self::Missing { is_null: false, .. } => "none",
            Self::Null | Self::Missing { is_null: true, .. } => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) | Self::Real(_) => "float",
            Self::Decimal(_) | Self::Numeric(_) => "decimal",
            Self::String(_) | Self::Typed(_) => "string",
            Self::Duration(_) => "duration",
            Self::Datetime(..) | Self::FarDate(_) => "datetime",
            Self::Uuid(..) => "uuid",
            Self::Array(_) => "array",
            Self::Set(_) => "set",
            Self::Object(_) => "object",
            Self::Bytes(_) => "bytes",
            Self::Table(_) => "table",
            Self::Record(..) => "record",
            Self::Regex(_) => "regex",
            Self::Range(_) => "range",
            Self::Closure(_) => "function",
            Self::Mirrored(mirrored) => mirrored.value.type_name(),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None | Self::Missing { is_null: false, .. })
    }

    pub fn is_nullish(&self) -> bool {
        matches!(self, Self::None | Self::Null | Self::Missing { .. })
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self.plain(),
            Self::Int(_) | Self::Float(_) | Self::Real(_) | Self::Decimal(_) | Self::Numeric(_)
        )
    }

    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Bool(b) => *b,
            Self::Int(n) => *n != 0,
            Self::Float(n) => *n != 0.0,
            Self::Real(n) => *n != 0.0,
            Self::Decimal(n) => !n.is_zero(),
            Self::Numeric(n) => !n.is_zero(),
            Self::String(s) => !s.is_empty(),
            Self::Typed(typed) => !typed.text.is_empty(),
            Self::Duration(d) => !d.is_zero(),
            Self::Array(a) | Self::Set(a) => !a.is_empty(),
            Self::Object(o) => !o.is_empty(),
            Self::Datetime(..) | Self::FarDate(_) | Self::Uuid(..) | Self::Record(..) => true,
            Self::None | Self::Null | Self::Missing { .. } => false,
            Self::Table(_) | Self::Regex(_) | Self::Range(_) | Self::Closure(_) => false,
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::Mirrored(mirrored) => mirrored.value.is_truthy(),
        }
    }

    /// The text of a string, or of a value that was guessed from a JSON string.
    pub fn as_text(&self) -> Option<&str> {
        match self.plain() {
            Self::String(text) => Some(text),
            Self::Typed(typed) => Some(&typed.text),
            Self::Datetime(_, Some(text)) | Self::Uuid(_, Some(text)) | Self::Record(_, Some(text)) => Some(text),
            _ => None,
        }
    }

    /// A uuid, or text that spells one.
    pub fn as_uuid(&self) -> Option<Uuid> {
        match self.plain() {
            Self::Uuid(id, _) => Some(*id),
            _ => self.as_text()?.parse().ok(),
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self.plain() {
            Self::Int(n) => Some(*n as f64),
            Self::Real(n) => Some((*n).into()),
            Self::Float(n) => Some(*n),
            Self::Decimal(n) => f64::try_from(*n).ok(),
            Self::Numeric(n) => Some(n.as_f64()),
            _ => None,
        }
    }

    pub fn as_decimal(&self) -> Option<Decimal> {
        match self.plain() {
            Self::Int(n) => Some((*n).into()),
            Self::Real(n) => Decimal::try_from(real_as_printed(*n)).ok(),
            Self::Float(n) => Decimal::try_from(*n).ok(),
            Self::Decimal(n) | Self::Numeric(Numeric::Short(n)) => Some(*n),
            Self::Numeric(n) => n.to_string().parse().ok(),
            _ => None,
        }
    }

    /// A number of any kind, exactly. A float counts as the shortest text that reads back as it.
    pub fn as_numeric(&self) -> Option<Numeric> {
        match self.plain() {
            Self::Int(n) => Some(Numeric::Short((*n).into())),
            Self::Real(n) => Numeric::parse(&n.to_string()),
            Self::Float(n) => Numeric::parse(&n.to_string()),
            Self::Decimal(n) => Some(Numeric::Short(*n)),
            Self::Numeric(n) => Some(n.clone()),
            _ => None,
        }
    }

    /// A datetime's nanoseconds since 1970.
    pub fn as_nanos(&self) -> Option<i128> {
        match self.plain() {
            Self::Datetime(at, _) => Some(at.as_nanosecond()),
            Self::FarDate(at) => Some(at.as_nanos()),
            _ => None,
        }
    }

    pub fn from_nanos(nanos: i128) -> Option<Self> {
        let near = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
        if near.contains(&nanos) {
            Timestamp::from_nanosecond(nanos).ok().map(Self::from)
        } else {
            FarDate::from_nanos(nanos).map(Self::FarDate)
        }
    }

    /// Reads a decimal with all its digits, however many they are.
    pub fn parse_decimal(text: &str) -> Option<Self> {
        match Numeric::parse(text)? {
            Numeric::Short(number) => Some(number.into()),
            Numeric::Special(_) => None,
            long => Some(long.into()),
        }
    }

    /// Whether it was guessed from a JSON string.
    pub fn is_guessed(&self) -> bool {
        matches!(
            self,
            Self::Datetime(_, Some(_)) | Self::Uuid(_, Some(_)) | Self::Record(_, Some(_))
        )
    }

    /// The text that a JSON request gave, in place of whatever was guessed from it, at any depth.
    #[must_use]
    pub fn unguessed(&self) -> Self {
        match self {
            _ if !self.any_part(&mut Self::is_guessed) => self.clone(),
            Self::Array(items) => items.iter().map(Self::unguessed).collect(),
            Self::Set(items) => Self::set(items.iter().map(Self::unguessed)),
            Self::Object(fields) => fields
                .iter()
                .map(|(name, field)| (name.clone(), field.unguessed()))
                .collect::<Object>()
                .into(),
            _ => self.as_text().map_or_else(|| self.clone(), Self::from),
        }
    }

    /// The integer that a number of any kind is equal to.
    pub fn as_int(&self) -> Option<i64> {
        const BOUND: f64 = -(i64::MIN as f64);
        match self.plain() {
            Self::Int(n) => Some(*n),
            Self::Real(n) => Self::Float((*n).into()).as_int(),
            Self::Float(n) if n.fract() == 0.0 && (-BOUND..BOUND).contains(n) => Some(*n as i64),
            Self::Decimal(n) if n.is_integer() => i64::try_from(*n).ok(),
            Self::Numeric(n) => n.as_int(),
            _ => None,
        }
    }

    /// The field of an object; NONE if there is none.
    pub fn field(&self, name: &str) -> &Value {
        match self {
            Self::Object(object) => object.field(name),
            _ => &Self::None,
        }
    }

    /// The elements of an array, or else the value alone.
    pub fn elements(&self) -> &[Value] {
        match self {
            Self::Array(array) => array,
            other => std::slice::from_ref(other),
        }
    }

    /// About how many bytes this takes, with shared parts counted each time. Constant time.
    pub fn weight(&self) -> usize {
        Self::SLOT.saturating_add(match self.plain() {
            Self::String(text) | Self::Table(text) => text.len(),
            Self::Typed(typed) => typed.text.len(),
            Self::Numeric(number) => number.weight(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(array) | Self::Set(array) => array.weight(),
            Self::Closure(closure) => closure.weight(),
            Self::Object(object) => object.weight(),
            Self::Record(id, _) => id.table().len() + id.key().weight(),
            Self::Regex(regex) => regex.weight(),
            Self::Range(range) => range.bounds().map(Self::weight).sum(),
            _ => 0,
        })
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Array(array) | Self::Set(array) => array.depth(),
            Self::Closure(closure) => closure.captured.depth(),
            Self::Object(object) => object.depth(),
            Self::Record(id, _) => id.key().depth(),
            Self::Range(range) => 1 + range.bounds().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Equal, and of the same kinds throughout: a client could not tell the two apart.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) | (Self::Set(a), Self::Set(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_identical(b))
            }
            (Self::Object(a), Self::Object(b)) => a.is_identical(b),
            (Self::Record(a, _), Self::Record(b, _)) => a.is_identical(b),
            (Self::Range(a), Self::Range(b)) => a == b && a.bounds().zip(b.bounds()).all(|(a, b)| a.is_identical(b)),
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Real(a), Self::Real(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a == b && a.scale() == b.scale(),
            (Self::Numeric(Numeric::Short(a)), Self::Numeric(Numeric::Short(b))) => a == b && a.scale() == b.scale(),
            (Self::Numeric(a), Self::Numeric(b)) => a.to_string() == b.to_string(),
            (Self::Typed(a), Self::Typed(b)) => a.text == b.text && a.column_type == b.column_type,
            (Self::Mirrored(_), _) | (_, Self::Mirrored(_)) => self.plain().is_identical(other.plain()),
            _ if self.is_nullish() => self == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self == other,
        }
    }

    pub fn regex(pattern: &str, limits: Limits) -> Result<Self> {
        Regex::new(pattern, limits).map(|regex| Self::Regex(regex.into()))
    }
}

macro_rules! conversions {
    ($($from:ty => |$v:ident| $value:expr,)*) => {$(
        impl From<$from> for Value {
            fn from($v: $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |v| Self::Bool(v),
    i64 => |v| Self::Int(v),
    u64 => |v| i64::try_from(v).map_or(Self::Decimal(v.into()), Self::Int),
    usize => |v| (v as u64).into(),
    f64 => |v| Self::Float(v),
    Decimal => |v| Self::Decimal(v),
    Numeric => |v| Self::Numeric(v),
    &str => |v| Self::String(v.into()),
    String => |v| Self::String(v.into()),
    Text => |v| Self::String(v),
    Duration => |v| Self::Duration(v),
    Timestamp => |v| Self::Datetime(v, None),
    Uuid => |v| Self::Uuid(v, None),
    Array => |v| Self::Array(v),
    Vec<Value> => |v| Self::Array(v.into()),
    Object => |v| Self::Object(v),
    RecordId => |v| Self::Record(v, None),
    Range => |v| Self::Range(v.into()),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::None, Into::into)
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

/// Builds an [`Object`]: `object! { "op" => "add", "value" => 1i64 }`.
#[macro_export]
macro_rules! object {
    ($($key:expr => $value:expr),* $(,)?) => {
        <$crate::value::Object as FromIterator<_>>::from_iter([$(($crate::value::Text::from($key), $crate::value::Value::from($value))),*])
    };
}
