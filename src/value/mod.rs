//! Values and record ids: their order, their text, diff and patch, and the JSON, CBOR and key codecs.
//!
//! Arrays, objects and record ids are shared, so a clone is cheap. `==`, `<` and hashing follow the
//! language: `1`, `1.0` and `1dec` are equal. [`Value::is_identical`] tells them apart.

mod array;
pub mod cbor;
mod diff;
pub mod digest;
mod identity;
pub mod json;
pub mod key;
mod limits;
mod number;
mod object;
mod order;
mod patch;
mod range;
mod record;
mod regex;
pub mod text;
mod text_patch;
pub mod time;

use std::sync::Arc;
use std::time::Duration;

pub use array::Array;
pub use diff::{diff, surrealdb_diff};
use jiff::Timestamp;
pub use limits::Limits;
pub use object::Object;
pub use patch::{patch, patch_cost, patch_target};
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
    /// A NONE or NULL that was read from an identity. It acts as that value, but no comparison matches it.
    Unknown {
        is_null: bool,
    },
    Bool(bool),
    Int(i64),
    Float(f64),
    Decimal(Decimal),
    String(Text),
    Duration(Duration),
    Datetime(Timestamp, Spelling),
    Uuid(Uuid, Spelling),
    Array(Array),
    Object(Object),
    Bytes(Arc<[u8]>),
    Table(Text),
    Record(RecordId, Spelling),
    Regex(Arc<Regex>),
    Range(Arc<Range>),
}

/// The JSON string that a value was guessed from, so that a string field can have it back as typed.
pub type Spelling = Option<Arc<Text>>;

impl Value {
    /// The weight of a value that owns nothing else.
    pub const SLOT: usize = 16;

    /// What `type::of` says.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None | Self::Unknown { is_null: false } => "none",
            Self::Null | Self::Unknown { is_null: true } => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Decimal(_) => "decimal",
            Self::String(_) => "string",
            Self::Duration(_) => "duration",
            Self::Datetime(..) => "datetime",
            Self::Uuid(..) => "uuid",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
            Self::Bytes(_) => "bytes",
            Self::Table(_) => "table",
            Self::Record(..) => "record",
            Self::Regex(_) => "regex",
            Self::Range(_) => "range",
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None | Self::Unknown { is_null: false })
    }

    pub fn is_nullish(&self) -> bool {
        matches!(self, Self::None | Self::Null | Self::Unknown { .. })
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Float(_) | Self::Decimal(_))
    }

    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Bool(b) => *b,
            Self::Int(n) => *n != 0,
            Self::Float(n) => *n != 0.0,
            Self::Decimal(n) => !n.is_zero(),
            Self::String(s) => !s.is_empty(),
            Self::Duration(d) => !d.is_zero(),
            Self::Array(a) => !a.is_empty(),
            Self::Object(o) => !o.is_empty(),
            Self::Datetime(..) | Self::Uuid(..) | Self::Record(..) => true,
            Self::None | Self::Null | Self::Unknown { .. } => false,
            Self::Table(_) | Self::Regex(_) | Self::Range(_) => false,
            Self::Bytes(bytes) => !bytes.is_empty(),
        }
    }

    /// The text of a string, or of a value that was guessed from a JSON string.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            Self::Datetime(_, Some(text)) | Self::Uuid(_, Some(text)) | Self::Record(_, Some(text)) => Some(text),
            _ => None,
        }
    }

    /// A uuid, or text that spells one.
    pub fn as_uuid(&self) -> Option<Uuid> {
        match self {
            Self::Uuid(id, _) => Some(*id),
            _ => self.as_text()?.parse().ok(),
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(n) => Some(*n as f64),
            Self::Float(n) => Some(*n),
            Self::Decimal(n) => f64::try_from(*n).ok(),
            _ => None,
        }
    }

    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Int(n) => Some((*n).into()),
            Self::Float(n) => Decimal::try_from(*n).ok(),
            Self::Decimal(n) => Some(*n),
            _ => None,
        }
    }

    /// The integer that a number of any kind is equal to.
    pub fn as_int(&self) -> Option<i64> {
        const BOUND: f64 = -(i64::MIN as f64);
        match self {
            Self::Int(n) => Some(*n),
            Self::Float(n) if n.fract() == 0.0 && (-BOUND..BOUND).contains(n) => Some(*n as i64),
            Self::Decimal(n) if n.is_integer() => i64::try_from(*n).ok(),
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
        Self::SLOT.saturating_add(match self {
            Self::String(text) | Self::Table(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(array) => array.weight(),
            Self::Object(object) => object.weight(),
            Self::Record(id, _) => id.table().len() + id.key().weight(),
            Self::Regex(regex) => regex.weight(),
            Self::Range(range) => range.bounds().map(Self::weight).sum(),
            _ => 0,
        })
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Array(array) => array.depth(),
            Self::Object(object) => object.depth(),
            Self::Record(id, _) => id.key().depth(),
            Self::Range(range) => 1 + range.bounds().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Equal, and of the same kinds throughout: a client could not tell the two apart.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_identical(b))
            }
            (Self::Object(a), Self::Object(b)) => a.is_identical(b),
            (Self::Record(a, _), Self::Record(b, _)) => a.table() == b.table() && a.key().is_identical(b.key()),
            (Self::Range(a), Self::Range(b)) => a == b && a.bounds().zip(b.bounds()).all(|(a, b)| a.is_identical(b)),
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Decimal(a), Self::Decimal(b)) => a == b && a.scale() == b.scale(),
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
