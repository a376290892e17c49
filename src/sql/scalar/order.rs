//! SQL's order and equality, as the type's default B-tree operator class has them.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::range::Edge;
use super::{Array, Collation, Datum, EnumType, Range, RangeType, Type, float, letters, numeric, temporal};
use crate::error::{Error, Result};
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, UNDEFINED_FUNCTION, error, fail, unexpected_type, unsupported};
use crate::value::postgres;

/// In a key, it ends a text or a list, and sorts before whatever a longer one has there.
const END: u8 = 0;
const VALUE: u8 = 1;
const NULL: u8 = 0xff;

impl Type {
    /// Whether PostgreSQL can compare its values. It cannot `json`, nor can we a type that we do not know.
    pub fn is_comparable(&self) -> bool {
        match self {
            Self::Json | Self::JsonPath | Self::Other(_) => false,
            Self::Array(element) => element.is_comparable(),
            Self::Range(range) | Self::Multirange(range) => range.element.is_comparable(),
            Self::Record(record) => record.fields.iter().all(|field| field.data_type.is_comparable()),
            _ => true,
        }
    }

    /// NULL is greater than all else, and equal to NULL.
    #[inline]
    pub fn compare(&self, a: &Datum, b: &Datum, collation: Collation) -> Result<Ordering> {
        match (a, b) {
            (Datum::Int(a), Datum::Int(b)) | (Datum::Timestamp(a), Datum::Timestamp(b)) => Ok(a.cmp(b)),
            (Datum::Uuid(a), Datum::Uuid(b)) => Ok(a.as_u128().cmp(&b.as_u128())),
            (Datum::Text(a), Datum::Text(b)) => self.compare_texts(a, b, collation),
            _ => self.compare_others(a, b, collation),
        }
    }

    /// Whether `IS NOT DISTINCT FROM` holds. It needs no locale.
    pub fn are_equal(&self, a: &Datum, b: &Datum, collation: Collation) -> Result<bool> {
        Ok(self.compare(a, b, collation.for_equality())?.is_eq())
    }

    fn compare_texts(&self, a: &str, b: &str, collation: Collation) -> Result<Ordering> {
        if let Self::Enum(enumeration) = self {
            return Ok(enumeration.position(a)?.cmp(&enumeration.position(b)?));
        }
        let a = self.significant_text(a, collation)?;
        let b = self.significant_text(b, collation)?;
        if collation.order == postgres::Collation::CODE_POINTS {
            return Ok(a.cmp(&b));
        }
        collation.order.check()?;
        if a == b {
            return Ok(Ordering::Equal);
        }
        Ok(collation_key(&a, collation).cmp(&collation_key(&b, collation)))
    }

    /// The text that a comparison looks at.
    fn significant_text<'a>(&self, text: &'a str, collation: Collation) -> Result<Cow<'a, str>> {
        match self {
            Self::Char => Ok(text.trim_end_matches(' ').into()),
            Self::Citext => Ok(letters::lower(text, collation.case)?.into()),
            Self::Json | Self::JsonPath | Self::Other(_) => Err(self.not_comparable()),
            _ => Ok(text.into()),
        }
    }

    fn not_comparable(&self) -> Error {
        match self {
            Self::Other(name) => unsupported(format_args!("Comparing values of the type {name}")),
            _ => error(
                UNDEFINED_FUNCTION,
                format_args!("could not identify a comparison function for type {self}"),
            ),
        }
    }

    fn compare_others(&self, a: &Datum, b: &Datum, collation: Collation) -> Result<Ordering> {
        Ok(match (self, a, b) {
            (_, Datum::Failed(error), _) | (_, _, Datum::Failed(error)) => return Err(error.clone()),
            (_, Datum::Null, _) | (_, _, Datum::Null) => a.is_null().cmp(&b.is_null()),
            (_, Datum::Bool(a), Datum::Bool(b)) => a.cmp(b),
            (_, Datum::Float(a), Datum::Float(b)) => float::compare(*a, *b),
            (_, Datum::Numeric(a), Datum::Numeric(b)) => numeric::compare(a, b),
            (_, Datum::Bytes(a), Datum::Bytes(b)) => a.cmp(b),
            (_, Datum::Date(a), Datum::Date(b)) => a.cmp(b),
            (_, Datum::Inet(a), Datum::Inet(b)) => a.sort_key().cmp(&b.sort_key()),
            (Self::Time | Self::TimeTz | Self::Interval, ..) => {
                temporal::sort_number(a)?.cmp(&temporal::sort_number(b)?)
            }
            (Self::Jsonb, ..) => self.key(a, collation)?.cmp(&self.key(b, collation)?),
            (Self::Array(element), Datum::Array(a), Datum::Array(b)) => {
                let pairs = a.elements.iter().zip(&b.elements);
                first_difference(pairs.map(|(a, b)| element.compare(a, b, collation)))?
                    .then(a.elements.len().cmp(&b.elements.len()))
                    .then_with(|| shape(a).cmp(shape(b)))
            }
            (Self::Record(record), Datum::Record(a), Datum::Record(b)) => {
                let fields = record.fields.iter().zip(a.iter().zip(b.iter()));
                first_difference(fields.map(|(field, (a, b))| field.data_type.compare(a, b, collation)))?
            }
            (Self::Range(of), Datum::Range(a), Datum::Range(b)) => of.compare(a, b)?,
            (Self::Multirange(of), Datum::Multirange(a), Datum::Multirange(b)) => {
                let pairs = a.iter().zip(b.iter());
                first_difference(pairs.map(|(a, b)| of.compare(a, b)))?.then(a.len().cmp(&b.len()))
            }
            _ => return Err(unexpected_type()),
        })
    }

    /// What [`Self::write_key`] appends.
    pub fn key(&self, datum: &Datum, collation: Collation) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        self.write_key(datum, collation, &mut key)?;
        Ok(key)
    }

    /// Appends bytes that sort as [`Self::compare`] does, and are the same exactly for equal values. None is
    /// the start of another's, so keys can be joined. NULL is the one byte `0xff`, and no other starts with that or with 0.
    pub fn write_key(&self, datum: &Datum, collation: Collation, out: &mut Vec<u8>) -> Result<()> {
        out.push(if datum.is_null() { NULL } else { VALUE });
        match (self, datum) {
            (_, Datum::Null) => {}
            (_, Datum::Failed(error)) => return Err(error.clone()),
            (_, Datum::Bool(flag)) => out.push((*flag).into()),
            (_, Datum::Int(number) | Datum::Timestamp(number)) => write_int(*number, out),
            (_, Datum::Date(days)) => write_int((*days).into(), out),
            (_, Datum::Float(number)) => write_int(float::sort_number(*number), out),
            (_, Datum::Numeric(number)) => numeric::write_key(number, out),
            (Self::Enum(enumeration), Datum::Text(label)) => write_int(enumeration.position(label)? as i64, out),
            (_, Datum::Text(text)) => {
                let text = self.significant_text(text, collation)?;
                if collation.order == postgres::Collation::CODE_POINTS {
                    write_bytes(text.as_bytes(), out);
                } else {
                    collation.order.check()?;
                    write_bytes(&collation_key(&text, collation), out);
                }
            }
            (_, Datum::Bytes(bytes)) => write_bytes(bytes, out),
            (_, Datum::Uuid(uuid)) => out.extend(uuid.as_bytes()),
            (_, Datum::Time(_) | Datum::TimeTz(_) | Datum::Interval(_)) => {
                out.extend((temporal::sort_number(datum)? ^ i128::MIN).to_be_bytes());
            }
            (_, Datum::Jsonb(json)) => json.write_key(collation, out)?,
            (_, Datum::Inet(inet)) => {
                let (width, network, mask_length, address) = inet.sort_key();
                out.push(width);
                out.extend(network.to_be_bytes());
                out.push(mask_length);
                out.extend(address.to_be_bytes());
            }
            (Self::Array(element), Datum::Array(array)) => {
                for datum in &array.elements {
                    element.write_key(datum, collation, out)?;
                }
                out.push(END);
                shape(array).for_each(|number| write_int(number, out));
            }
            (Self::Record(record), Datum::Record(fields)) => {
                for (field, datum) in record.fields.iter().zip(fields.iter()) {
                    field.data_type.write_key(datum, collation, out)?;
                }
            }
            (Self::Range(of), Datum::Range(range)) => write_range(range, of, out)?,
            (Self::Multirange(of), Datum::Multirange(ranges)) => {
                for range in ranges.iter() {
                    write_range(range, of, out)?;
                }
                out.push(END);
            }
            _ => return Err(unexpected_type()),
        }
        Ok(())
    }
}

impl EnumType {
    pub fn position(&self, label: &str) -> Result<usize> {
        match self.labels.iter().position(|own| own == label) {
            Some(position) => Ok(position),
            None => fail!(
                INVALID_TEXT_REPRESENTATION,
                "invalid input value for enum {}: \"{label}\"",
                self.name
            ),
        }
    }
}

/// A stable sort by a comparison that can fail.
pub fn try_sort<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Result<Ordering> + Copy) -> Result<()> {
    // The library's sort may panic if a comparison stops answering, so this is a merge sort of our own.
    if items.len() < 2 {
        return Ok(());
    }
    let mut right = items.split_off(items.len() / 2);
    try_sort(items, compare)?;
    try_sort(&mut right, compare)?;
    let mut right = right.into_iter().peekable();
    for left in std::mem::take(items) {
        while let Some(next) = right.peek()
            && compare(next, &left)?.is_lt()
        {
            items.extend(right.next());
        }
        items.push(left);
    }
    items.extend(right);
    Ok(())
}

fn first_difference(mut orderings: impl Iterator<Item = Result<Ordering>>) -> Result<Ordering> {
    let found = orderings.find(|ordering| !matches!(ordering, Ok(Ordering::Equal)));
    found.unwrap_or(Ok(Ordering::Equal))
}

/// What orders arrays that have the same elements.
fn shape(array: &Array) -> impl Iterator<Item = i64> {
    let lengths = array.dimensions.iter().map(|dimension| dimension.length as i64);
    let lowers = array.dimensions.iter().map(|dimension| dimension.lower.into());
    [array.dimensions.len() as i64].into_iter().chain(lengths).chain(lowers)
}

fn collation_key(text: &str, collation: Collation) -> Vec<u8> {
    let mut key = Vec::new();
    collation.order.write_key(text, &mut key);
    key
}

fn write_int(number: i64, out: &mut Vec<u8>) {
    out.extend((number ^ i64::MIN).to_be_bytes());
}

/// The bytes 0 and 1 take two each, so that only the end is a 0.
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(bytes.len() + 1);
    for &byte in bytes {
        match byte {
            0 | 1 => out.extend([1, byte + 1]),
            _ => out.push(byte),
        }
    }
    out.push(END);
}

fn write_range(range: &Range, of: &RangeType, out: &mut Vec<u8>) -> Result<()> {
    let Some((lower, upper)) = range.bounds() else {
        out.push(END);
        return Ok(());
    };
    out.push(VALUE);
    for edge in [Edge::lower(lower), Edge::upper(upper)] {
        match edge.value {
            Some(value) => {
                of.element.write_key(value, Collation::C, out)?;
                out.push((edge.side as i8 + 1).cast_unsigned());
            }
            None => out.push(if edge.side.is_lt() { END } else { NULL }),
        }
    }
    Ok(())
}
