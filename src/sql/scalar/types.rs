//! The types that SQL calculates with. A domain is its base type.

use std::fmt;
use std::sync::Arc;

use crate::value::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A quoted constant, NULL or a parameter, until its use says what it is.
    Unknown,
    Bool,
    Int2,
    Int4,
    Int8,
    Oid,
    Numeric,
    Float4,
    Float8,
    Money,
    Text,
    Varchar,
    /// `char(n)`, whose trailing spaces do not count.
    Char,
    Name,
    Citext,
    Bytea,
    Uuid,
    Date,
    Time,
    TimeTz,
    Timestamp,
    TimestampTz,
    Interval,
    Json,
    Jsonb,
    JsonPath,
    Inet,
    Cidr,
    Enum(Arc<EnumType>),
    Range(Arc<RangeType>),
    Multirange(Arc<RangeType>),
    /// Of any number of dimensions. The element is never an array.
    Array(Arc<Type>),
    Record(Arc<RecordType>),
    /// Any other type, by its name. Its values are PostgreSQL's text, and can only be selected.
    Other(Text),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumType {
    pub oid: u32,
    pub name: Text,
    /// In their order.
    pub labels: Vec<Text>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RangeType {
    pub name: Text,
    pub multirange_name: Text,
    pub element: Type,
    /// Its ranges are kept in the form `[a,b)`, as those of integers and dates are.
    pub is_discrete: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RecordType {
    /// That of a table or a composite type, or else `record`.
    pub name: Text,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: Text,
    pub data_type: Type,
}

/// Each with its name in `pg_type`, and the one that PostgreSQL shows.
const SIMPLE: &[(Type, &str, &str)] = &[
    (Type::Unknown, "unknown", "unknown"),
    (Type::Bool, "bool", "boolean"),
    (Type::Int2, "int2", "smallint"),
    (Type::Int4, "int4", "integer"),
    (Type::Int8, "int8", "bigint"),
    (Type::Oid, "oid", "oid"),
    (Type::Numeric, "numeric", "numeric"),
    (Type::Float4, "float4", "real"),
    (Type::Float8, "float8", "double precision"),
    (Type::Money, "money", "money"),
    (Type::Text, "text", "text"),
    (Type::Varchar, "varchar", "character varying"),
    (Type::Char, "bpchar", "character"),
    (Type::Name, "name", "name"),
    (Type::Citext, "citext", "citext"),
    (Type::Bytea, "bytea", "bytea"),
    (Type::Uuid, "uuid", "uuid"),
    (Type::Date, "date", "date"),
    (Type::Time, "time", "time without time zone"),
    (Type::TimeTz, "timetz", "time with time zone"),
    (Type::Timestamp, "timestamp", "timestamp without time zone"),
    (Type::TimestampTz, "timestamptz", "timestamp with time zone"),
    (Type::Interval, "interval", "interval"),
    (Type::Json, "json", "json"),
    (Type::Jsonb, "jsonb", "jsonb"),
    (Type::JsonPath, "jsonpath", "jsonpath"),
    (Type::Inet, "inet", "inet"),
    (Type::Cidr, "cidr", "cidr"),
];

/// The start of each one's name, and its element.
const RANGES: &[(&str, Type)] = &[
    ("int4", Type::Int4),
    ("int8", Type::Int8),
    ("num", Type::Numeric),
    ("ts", Type::Timestamp),
    ("tstz", Type::TimestampTz),
    ("date", Type::Date),
];

impl Type {
    /// The built-in type with this name in `pg_type`, such as `int4` or `tstzrange`.
    pub fn named(name: &str) -> Option<Self> {
        if let Some((simple, ..)) = SIMPLE.iter().find(|(_, own, _)| *own == name) {
            return Some(simple.clone());
        }
        let multirange_of = name.strip_suffix("multirange");
        let start = multirange_of.or(name.strip_suffix("range"))?;
        let (_, element) = RANGES.iter().find(|(own, _)| *own == start)?;
        let range = Arc::new(RangeType {
            name: format!("{start}range").into(),
            multirange_name: format!("{start}multirange").into(),
            element: element.clone(),
            is_discrete: matches!(element, Self::Int4 | Self::Int8 | Self::Date),
        });
        Some(match multirange_of {
            Some(_) => Self::Multirange(range),
            None => Self::Range(range),
        })
    }

    /// Its name in `pg_type`, but with `[]` after an array's element.
    pub fn name(&self) -> Text {
        match self {
            Self::Enum(enumeration) => enumeration.name.clone(),
            Self::Range(range) => range.name.clone(),
            Self::Multirange(range) => range.multirange_name.clone(),
            Self::Array(element) => format!("{}[]", element.name()).into(),
            Self::Record(record) => record.name.clone(),
            Self::Other(name) => name.clone(),
            _ => self.simple_names().0.into(),
        }
    }

    fn simple_names(&self) -> (&'static str, &'static str) {
        let found = SIMPLE.iter().find(|(simple, ..)| simple == self);
        found.map_or(("", ""), |(_, name, shown)| (name, shown))
    }

    /// An array of arrays is the same type as an array.
    #[must_use]
    pub fn array(&self) -> Self {
        match self {
            Self::Array(_) => self.clone(),
            _ => Self::Array(self.clone().into()),
        }
    }

    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    pub fn is_container(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Record(_) | Self::Json | Self::Jsonb)
    }

    /// Whether it has at most `room` fields at all depths together. It takes them from `room`.
    pub fn fits(&self, room: &mut usize) -> bool {
        match self {
            Self::Array(element) => element.fits(room),
            Self::Record(record) if record.fields.len() > *room => false,
            Self::Record(record) => {
                *room -= record.fields.len();
                record.fields.iter().all(|field| field.data_type.fits(room))
            }
            _ => true,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_string(&self) -> bool {
        matches!(
            self,
            Self::Text | Self::Varchar | Self::Char | Self::Name | Self::Citext
        )
    }

    pub fn has_collation(&self) -> bool {
        self.element().unwrap_or(self).is_string()
    }
}

/// As PostgreSQL's errors name it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.simple_names().1) {
            (Self::Array(element), _) => write!(f, "{element}[]"),
            (_, "") => f.write_str(&self.name()),
            (_, shown) => f.write_str(shown),
        }
    }
}
