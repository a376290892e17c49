//! The types whose values are shown as PostgreSQL's text, but are not ordered as that text is.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::collation::Collation;
use super::datetime::{FarDate, parse_time, parse_timestamp};
use super::interval::Interval;
use super::numeric::Numeric;
use super::{money, network, range};
use crate::error::{Error, Result};
use crate::value::time::DAY;
use crate::value::{Range, Text, Value, key};

/// Its text form is a stored format, and so are the keys that it makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Type {
    Text(Collation),
    /// `char(n)`, whose trailing spaces do not count.
    Char(Collation),
    Citext(Collation),
    /// `citext` in a database that knows only ASCII's upper and lower case.
    AsciiCitext(Collation),
    Enum(Arc<Labels>),
    Interval,
    Time,
    TimeWithZone,
    /// With how many places its currency has.
    Money(u8),
    Inet,
    /// A range or a multirange of this type.
    Range(Arc<Type>),
    // A field of these types holds a number or a datetime. These stand in record ids and ranges.
    Integer,
    Number,
    Date,
    Timestamp,
}

/// An enum's labels.
#[derive(Clone, Debug, Deserialize)]
pub struct Labels {
    pub oid: u32,
    /// Each with its `enumsortorder`, which stays as it is when another label is added.
    /// A stored value does not have these: they are in the catalog.
    pub order: Vec<(Text, f32)>,
}

/// An enum is the same type after it has gained a label.
impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.oid == other.oid
    }
}

impl Type {
    pub fn collation(&self) -> Option<Collation> {
        match self {
            Self::Text(collation) | Self::Char(collation) | Self::Citext(collation) | Self::AsciiCitext(collation) => {
                Some(*collation)
            }
            Self::Range(element) => element.collation(),
            _ => None,
        }
    }

    /// Fails if its values cannot be ordered here.
    pub fn check_order(&self) -> Result<()> {
        self.collation().map_or(Ok(()), Collation::check)
    }

    pub fn has_labels(&self) -> bool {
        match self {
            Self::Range(element) => element.has_labels(),
            _ => matches!(self, Self::Enum(_)),
        }
    }

    /// Whether a value of it spans others, as a range and a network do.
    pub fn is_span(&self) -> bool {
        matches!(self, Self::Range(_) | Self::Inet)
    }

    /// Whether any text is a value of it.
    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::Text(_) | Self::Char(_) | Self::Citext(_) | Self::AsciiCitext(_)
        )
    }

    /// Whether it differs from a plain string only in its order. Its values are stored as plain strings.
    pub fn is_only_order(&self) -> bool {
        matches!(self, Self::Text(collation) if collation.is_deterministic())
    }

    /// Whether two values are equal exactly if their text is.
    pub fn is_equal_as_text(&self) -> bool {
        self.is_only_order() || matches!(self, Self::Enum(_))
    }

    /// The type that its values have in a record id, unless plain text serves. Ids are not stored in the
    /// order of a collation, so that finding a row needs no locale.
    pub fn in_key(&self) -> Option<Self> {
        match self {
            _ if self.is_equal_as_text() => None,
            _ if self.collation().is_some_and(|collation| !collation.is_deterministic()) => Some(self.clone()),
            Self::Char(_) => Some(Self::Char(Collation::CODE_POINTS)),
            Self::Citext(_) => Some(Self::Citext(Collation::CODE_POINTS)),
            Self::AsciiCitext(_) => Some(Self::AsciiCitext(Collation::CODE_POINTS)),
            _ => Some(self.clone()),
        }
    }

    /// Bytes that sort as the value does. `None` if the text is no value of this type.
    pub(super) fn key(&self, text: &str) -> Option<Vec<u8>> {
        let mut out = vec![self.family()];
        let mut write_signed = |number: i128| out.extend((number.cast_unsigned() ^ (1 << 127)).to_be_bytes());
        match self {
            Self::Text(collation) => collation.write_key(text, &mut out),
            Self::Char(collation) => collation.write_key(text.trim_end_matches(' '), &mut out),
            Self::Citext(collation) => collation.write_key(&lower_case(text), &mut out),
            Self::AsciiCitext(collation) => collation.write_key(&text.to_ascii_lowercase(), &mut out),
            Self::Enum(labels) => {
                let (_, position) = labels.order.iter().find(|(label, _)| label == text)?;
                key::write(&f64::from(*position).into(), &mut out);
                out.extend(text.as_bytes());
            }
            Self::Interval => write_signed(Interval::parse(text)?.length()),
            Self::Time => write_signed(parse_time(text.trim())?.0),
            Self::TimeWithZone => {
                // By the time in UTC, and then from east to west.
                let (clock, zone) = parse_time(text.trim())?;
                write_signed(clock - zone.unwrap_or(0));
                write_signed(-zone.unwrap_or(0));
            }
            Self::Inet => network::write_key(text.trim(), &mut out)?,
            Self::Range(element) => range::write_key(&element.ranges(text)?, &mut out),
            Self::Money(_) | Self::Integer | Self::Number | Self::Date | Self::Timestamp => {
                key::write(&self.native(text)?, &mut out)
            }
        }
        Some(out)
    }

    /// Keeps the keys of unlike types apart.
    fn family(&self) -> u8 {
        match self {
            Self::Text(_) | Self::Char(_) | Self::Citext(_) | Self::AsciiCitext(_) => 1,
            Self::Enum(_) => 2,
            Self::Interval => 3,
            Self::Time => 4,
            Self::TimeWithZone => 5,
            Self::Inet => 6,
            Self::Range(_) => 7,
            Self::Money(_) | Self::Integer | Self::Number => 8,
            Self::Date | Self::Timestamp => 9,
        }
    }

    /// The number or the datetime that a text of this type stands for.
    pub fn native(&self, text: &str) -> Option<Value> {
        match self {
            Self::Money(places) => money::parse(text, *places).map(|amount| Numeric::Short(amount).into()),
            Self::Integer | Self::Number => Numeric::parse(text.trim()).map(Value::from),
            Self::Date | Self::Timestamp => Value::from_nanos(parse_timestamp(text)?),
            _ => None,
        }
    }

    /// Reads a range or a multirange of this type.
    pub(super) fn ranges(&self, text: &str) -> Option<Vec<Range>> {
        let next = |value: &Value| match self {
            Self::Integer => value.as_int()?.checked_add(1).map(Value::from),
            Self::Date => {
                Value::from_nanos(value.as_nanos().filter(|nanos| nanos.abs() < FarDate::INFINITY)? + DAY as i128)
            }
            _ => None,
        };
        range::parse(
            text,
            &range::Ends {
                read: &|bound| self.element(bound),
                next: &next,
            },
        )
    }

    /// A value of this type as a range holds it.
    pub(super) fn element(&self, text: &str) -> Option<Value> {
        self.native(text).or_else(|| self.value(text))
    }

    /// How a stored value names it.
    pub fn without_labels(&self) -> String {
        match self {
            Self::Enum(labels) => format!("enum {}", labels.oid),
            Self::Range(element) => format!("range {}", element.without_labels()),
            _ => self.to_string(),
        }
    }

    /// What a value of it is called in an error.
    pub fn describe(&self) -> String {
        match self {
            Self::Enum(labels) => {
                let labels: Vec<&str> = labels.order.iter().take(20).map(|(label, _)| label.as_str()).collect();
                format!("one of its labels ({})", labels.join(", "))
            }
            Self::Interval => "an interval, such as '90 minutes' or 1h30m".into(),
            Self::Time | Self::TimeWithZone => "a time, such as '09:30'".into(),
            Self::Inet => "an address, such as '10.0.0.0/8'".into(),
            Self::Range(_) => "a range, such as '[1,5)'".into(),
            Self::Money(_) | Self::Integer | Self::Number => "a number".into(),
            Self::Date | Self::Timestamp => "a date, such as '2031-03-04 09:30'".into(),
            _ => "text".into(),
        }
    }
}

/// Letter by letter, as the C library does it: a letter's case does not depend on its neighbours.
fn lower_case(text: &str) -> String {
    text.chars()
        .map(|letter| letter.to_lowercase().next().unwrap_or(letter))
        .collect()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(collation) => write!(f, "text {collation}"),
            Self::Char(collation) => write!(f, "char {collation}"),
            Self::Citext(collation) => write!(f, "citext {collation}"),
            Self::AsciiCitext(collation) => write!(f, "ascii-citext {collation}"),
            Self::Enum(labels) => write!(
                f,
                "enum {} {}",
                labels.oid,
                serde_json::to_string(&labels.order).map_err(|_| fmt::Error)?
            ),
            Self::Interval => f.write_str("interval"),
            Self::Time => f.write_str("time"),
            Self::TimeWithZone => f.write_str("timetz"),
            Self::Money(places) => write!(f, "money {places}"),
            Self::Inet => f.write_str("inet"),
            Self::Range(element) => write!(f, "range {element}"),
            Self::Integer => f.write_str("integer"),
            Self::Number => f.write_str("number"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || Error::storage(format_args!("'{text}' is no type of a mirrored column"));
        let (name, detail) = text.split_once(' ').unwrap_or((text, ""));
        Ok(match name {
            "text" => Self::Text(Collation::named(detail)),
            "char" => Self::Char(Collation::named(detail)),
            "citext" => Self::Citext(Collation::named(detail)),
            "ascii-citext" => Self::AsciiCitext(Collation::named(detail)),
            "enum" => {
                let (oid, order) = detail.split_once(' ').unwrap_or((detail, "[]"));
                let oid = oid.parse().map_err(|_| unknown())?;
                let order = serde_json::from_str(order).map_err(|_| unknown())?;
                Self::Enum(Labels { oid, order }.into())
            }
            "interval" => Self::Interval,
            "time" => Self::Time,
            "timetz" => Self::TimeWithZone,
            "money" => Self::Money(detail.parse().map_err(|_| unknown())?),
            "inet" => Self::Inet,
            "range" if !detail.starts_with("range") => Self::Range(Arc::new(detail.parse()?)),
            "integer" => Self::Integer,
            "number" => Self::Number,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            _ => return Err(unknown()),
        })
    }
}

impl From<Type> for String {
    fn from(column_type: Type) -> Self {
        column_type.to_string()
    }
}

impl TryFrom<String> for Type {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
