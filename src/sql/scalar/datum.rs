//! One SQL value. A clone is cheap.
//!
//! `==` and hashing say whether two are *identical*, so `1.5` and `1.50` differ. SQL's own equality
//! depends on the type, and is in `order.rs`.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;

use uuid::Uuid;

use super::json::Json;
use crate::error::{Error, Result};
use crate::sql::error::unexpected_type;
use crate::value::postgres::Numeric;

#[derive(Clone, Debug, Default)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    /// Any integer type, `oid`, and `money` in cents.
    Int(i64),
    /// A `float4` is widened, exactly.
    Float(f64),
    /// With the scale that PostgreSQL would show.
    Numeric(Numeric),
    /// Any string type, an enum's label, `json`, `jsonpath`, and the text of a type that we do not know.
    Text(Arc<str>),
    Bytes(Arc<[u8]>),
    Uuid(Uuid),
    /// Days since 2000-01-01. The least and the greatest number are the infinities.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    TimeTz(TimeTz),
    /// Microseconds since 2000-01-01, with or without a zone. The least and the greatest number are the infinities.
    Timestamp(i64),
    Interval(Interval),
    Jsonb(Json),
    Inet(Inet),
    Array(Arc<Array>),
    Record(Arc<[Datum]>),
    Range(Arc<Range>),
    /// In order, apart, and none empty.
    Multirange(Arc<[Range]>),
    /// An expression that was worked out ahead of its use, and failed. That counts only if it is used, so
    /// reading the column that holds this raises the error. No function is given one.
    Failed(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeTz {
    pub micros: i64,
    pub seconds_east: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inet {
    pub address: IpAddr,
    pub mask_length: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Array {
    /// An empty array has none.
    pub dimensions: Vec<Dimension>,
    /// Row by row.
    pub elements: Vec<Datum>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dimension {
    pub lower: i32,
    pub length: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Range {
    Empty,
    Between(Bound, Bound),
}

pub type Bound = std::ops::Bound<Datum>;

impl Array {
    /// One dimension, counted from 1.
    pub fn list(elements: Vec<Datum>) -> Self {
        let dimensions = match elements.len() {
            0 => Vec::new(),
            length => vec![Dimension { lower: 1, length }],
        };
        Self { dimensions, elements }
    }
}

/// Each gives the value inside, for a caller that knows the type.
macro_rules! accessors {
    ($($name:ident -> $inner:ty: $pattern:pat => $value:expr,)*) => {$(
        pub fn $name(&self) -> Result<$inner> {
            match self {
                $pattern => Ok($value),
                _ => Err(unexpected_type()),
            }
        }
    )*};
}

impl Datum {
    accessors! {
        bool -> bool: Self::Bool(flag) => *flag,
        int -> i64: Self::Int(number) => *number,
        float -> f64: Self::Float(number) => *number,
        numeric -> &Numeric: Self::Numeric(number) => number,
        text -> &str: Self::Text(text) => text,
        bytes -> &[u8]: Self::Bytes(bytes) => bytes,
        uuid -> Uuid: Self::Uuid(uuid) => *uuid,
        date -> i32: Self::Date(days) => *days,
        time -> i64: Self::Time(micros) => *micros,
        time_tz -> TimeTz: Self::TimeTz(time) => *time,
        timestamp -> i64: Self::Timestamp(micros) => *micros,
        interval -> Interval: Self::Interval(interval) => *interval,
        jsonb -> &Json: Self::Jsonb(json) => json,
        inet -> Inet: Self::Inet(inet) => *inet,
        array -> &Array: Self::Array(array) => array,
        record -> &[Datum]: Self::Record(fields) => fields,
        range -> &Range: Self::Range(range) => range,
        multirange -> &[Range]: Self::Multirange(ranges) => ranges,
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    /// An array of one dimension.
    pub fn list(elements: Vec<Self>) -> Self {
        Array::list(elements).into()
    }

    /// About how many bytes it takes, with shared parts counted each time.
    pub fn weight(&self) -> usize {
        let of_all = |parts: &[Self]| parts.iter().map(Self::weight).sum();
        let inside = match self {
            Self::Numeric(number) => number.weight(),
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Jsonb(json) => json.weight(),
            Self::Array(array) => of_all(&array.elements),
            Self::Record(fields) => of_all(fields),
            Self::Range(_) => size_of::<Range>(),
            Self::Multirange(ranges) => ranges.len() * size_of::<Range>(),
            _ => 0,
        };
        size_of::<Self>() + inside
    }
}

/// Whether two numbers have the same digits and the same scale.
pub(super) fn are_identical(a: &Numeric, b: &Numeric) -> bool {
    match (a, b) {
        (Numeric::Short(a), Numeric::Short(b)) => a.scale() == b.scale() && a.mantissa() == b.mantissa(),
        _ => a.to_string() == b.to_string(),
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) | (Self::Time(a), Self::Time(b)) => a == b,
            (Self::Timestamp(a), Self::Timestamp(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Numeric(a), Self::Numeric(b)) => are_identical(a, b),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Uuid(a), Self::Uuid(b)) => a == b,
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::TimeTz(a), Self::TimeTz(b)) => a == b,
            (Self::Interval(a), Self::Interval(b)) => a == b,
            (Self::Jsonb(a), Self::Jsonb(b)) => a == b,
            (Self::Inet(a), Self::Inet(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Record(a), Self::Record(b)) => a == b,
            (Self::Range(a), Self::Range(b)) => a == b,
            (Self::Multirange(a), Self::Multirange(b)) => a == b,
            (Self::Failed(a), Self::Failed(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Datum {}

/// Nodes are shared by a digest of this, so it must tell apart all that `==` does.
impl Hash for Datum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(flag) => flag.hash(state),
            Self::Int(number) | Self::Time(number) | Self::Timestamp(number) => number.hash(state),
            Self::Float(number) => number.to_bits().hash(state),
            Self::Numeric(number) => number.to_string().hash(state),
            Self::Text(text) => text.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Uuid(uuid) => uuid.hash(state),
            Self::Date(days) => days.hash(state),
            Self::TimeTz(time) => time.hash(state),
            Self::Interval(interval) => interval.hash(state),
            Self::Jsonb(json) => json.hash(state),
            Self::Inet(inet) => inet.hash(state),
            Self::Array(array) => array.hash(state),
            Self::Record(fields) => fields.hash(state),
            Self::Range(range) => range.hash(state),
            Self::Multirange(ranges) => ranges.hash(state),
            Self::Failed(error) => error.message().hash(state),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$v:ident| $datum:expr,)*) => {$(
        impl From<$from> for Datum {
            fn from($v: $from) -> Self {
                $datum
            }
        }
    )*};
}

conversions! {
    bool => |v| Self::Bool(v),
    i64 => |v| Self::Int(v),
    usize => |v| Self::Int(v as i64),
    Vec<u8> => |v| Self::Bytes(v.into()),
    f64 => |v| Self::Float(v),
    Numeric => |v| Self::Numeric(v),
    &str => |v| Self::Text(v.into()),
    String => |v| Self::Text(v.into()),
    Interval => |v| Self::Interval(v),
    Json => |v| Self::Jsonb(v),
    Array => |v| Self::Array(v.into()),
    Range => |v| Self::Range(v.into()),
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Null, Into::into)
    }
}
