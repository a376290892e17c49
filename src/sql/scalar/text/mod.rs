//! Each type's text, as PostgreSQL reads and prints it with its default settings in the time zone UTC.

mod array;
pub mod bytea;
mod composite;
mod money;

use uuid::Uuid;

use super::{Datum, Inet, Type, float, integer, json, numeric, temporal};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, error, fail, unexpected_type, unsupported};

pub const CHARACTER_NOT_IN_REPERTOIRE: &str = "22021";
const MAX_NAME_BYTES: usize = 63;

impl Type {
    pub fn parse(&self, text: &str, budget: &Budget) -> Result<Datum> {
        budget.weigh(text.len())?;
        if text.contains('\0') {
            fail!(
                CHARACTER_NOT_IN_REPERTOIRE,
                "invalid byte sequence for encoding \"UTF8\": 0x00"
            );
        }
        let invalid = || invalid_text(self, text);
        Ok(match self {
            Self::Unknown | Self::Text | Self::Varchar | Self::Char | Self::Citext => text.into(),
            Self::Name => text[..text.floor_char_boundary(MAX_NAME_BYTES)].into(),
            Self::Bool => parse_bool(text).ok_or_else(invalid)?.into(),
            Self::Int2 | Self::Int4 | Self::Int8 | Self::Oid => integer::parse(text, self)?,
            Self::Numeric => {
                let number = numeric::parse(text)?;
                budget.weigh(number.weight())?;
                number.into()
            }
            Self::Float4 | Self::Float8 => float::parse(text, self)?.into(),
            Self::Money => money::parse(text)?.into(),
            Self::Bytea => Datum::Bytes(bytea::parse(text)?.into()),
            Self::Uuid => Datum::Uuid(parse_uuid(text).ok_or_else(invalid)?),
            Self::Date | Self::Time | Self::TimeTz | Self::Timestamp | Self::TimestampTz | Self::Interval => {
                temporal::parse(self, text)?
            }
            Self::Json | Self::Jsonb | Self::JsonPath => json::parse(self, text, budget)?,
            Self::Inet | Self::Cidr => Datum::Inet(Inet::parse(text, self)?),
            Self::Enum(enumeration) => enumeration.position(text).map(|_| text.into())?,
            Self::Range(range) => composite::parse_range(text, range, budget)?.into(),
            Self::Multirange(range) => Datum::Multirange(composite::parse_multirange(text, range, budget)?.into()),
            Self::Array(element) => array::parse(text, element, budget)?.into(),
            Self::Record(record) => composite::parse_record(text, record, budget)?,
            Self::Other(name) => return Err(unsupported(format_args!("A value of the type {name}"))),
        })
    }

    /// It must not be NULL.
    pub fn print(&self, datum: &Datum) -> Result<String> {
        Ok(match (self, datum) {
            (_, Datum::Text(text)) => text.to_string(),
            (_, Datum::Bool(flag)) => if *flag { "t" } else { "f" }.into(),
            (Self::Money, Datum::Int(cents)) => money::print(*cents),
            (_, Datum::Int(number)) => number.to_string(),
            (_, Datum::Float(number)) => float::print(*number, self),
            (_, Datum::Numeric(number)) => numeric::print(number),
            (_, Datum::Bytes(bytes)) => bytea::print(bytes),
            (_, Datum::Uuid(uuid)) => uuid.to_string(),
            (_, Datum::Date(_) | Datum::Time(_) | Datum::TimeTz(_) | Datum::Timestamp(_) | Datum::Interval(_)) => {
                temporal::print(self, datum)?
            }
            (_, Datum::Jsonb(json)) => json.to_string(),
            (Self::Cidr, Datum::Inet(network)) => network.with_mask(),
            (_, Datum::Inet(inet)) => inet.to_string(),
            (Self::Array(element), Datum::Array(array)) => array::print(array, element)?,
            (Self::Record(record), Datum::Record(fields)) => composite::print_record(fields, record)?,
            (Self::Range(of), Datum::Range(range)) => composite::print_range(range, of)?,
            (Self::Multirange(of), Datum::Multirange(ranges)) => composite::print_multirange(ranges, of)?,
            (_, Datum::Failed(error)) => return Err(error.clone()),
            _ => return Err(unexpected_type()),
        })
    }
}

pub fn invalid_text(data_type: &Type, text: &str) -> Error {
    error(
        INVALID_TEXT_REPRESENTATION,
        format_args!("invalid input syntax for type {data_type}: \"{text}\""),
    )
}

/// Whether PostgreSQL skips it around a value's text.
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

pub fn trim_spaces(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// A word may be cut short, as long as it is still clear.
fn parse_bool(text: &str) -> Option<bool> {
    let word = trim_spaces(text).to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|whole| whole.starts_with(&word));
    let is_true = begins(["true", "yes", "on", "1"]);
    (is_true != begins(["false", "no", "off", "0"])).then_some(is_true)
}

/// It may be in braces, and may have a hyphen after any four digits.
fn parse_uuid(text: &str) -> Option<Uuid> {
    let text = match text.strip_prefix('{') {
        Some(inside) => inside.strip_suffix('}')?,
        None => text,
    };
    if text.split('-').any(|group| group.is_empty() || group.len() % 4 != 0) {
        return None;
    }
    let digits = text.replace('-', "");
    Uuid::try_parse(&digits).ok().filter(|_| digits.len() == 32)
}
