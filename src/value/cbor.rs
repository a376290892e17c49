//! Values as CBOR with SurrealDB's tags, for the wire and for the disk.
//!
//! The stored form is pinned by byte fixtures. It differs from the wire in having tags that no SDK knows:
//! one for regular expressions, which a client can ask for, and those for PostgreSQL's values. A `float4` is
//! stored in 32 bits, and any other float in 64.
//! A stored row is a map of its fields and then, if it has any, a map of its [originals](Object::original).

use std::convert::Infallible;
use std::ops::Bound;
use std::time::Duration;

use minicbor::data::{Tag, Type};
use minicbor::{Decoder, Encoder};
use uuid::Uuid;

use super::postgres::{Numeric, Typed, real_as_printed};
use super::time::{duration_from_nanos, parse_datetime, parse_duration};
use super::{Limits, Object, Range, RecordId, Regex, Text, Value};
use crate::error::{Cause, Error, Result, bail};

const DATETIME_TEXT: u64 = 0;
const NONE: u64 = 6;
const TABLE: u64 = 7;
const RECORD: u64 = 8;
const UUID_TEXT: u64 = 9;
const DECIMAL: u64 = 10;
const DATETIME: u64 = 12;
const DURATION_TEXT: u64 = 13;
const DURATION: u64 = 14;
const REGEX: u64 = 35;
const UUID: u64 = 37;
const RANGE: u64 = 49;
const INCLUDED: u64 = 50;
const EXCLUDED: u64 = 51;
const SET: u64 = 56;
// Only stored.
const NUMERIC: u64 = 200;
const JSON_NUMBER: u64 = 201;
/// Around the type's name, the text, and perhaps the key.
const TYPED: u64 = 202;

const YEAR_10000: i128 = 253_402_300_800_000_000_000;

type Written = Result<(), minicbor::encode::Error<Infallible>>;

/// Writes the wire form.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    Writer {
        out: Encoder::new(out),
        form: Form::Wire,
    }
    .value(value)
    .expect("a vector takes any bytes");
}

/// The wire form in which every value reads back as itself.
pub fn write_exact(value: &Value, out: &mut Vec<u8>) {
    Writer {
        out: Encoder::new(out),
        form: Form::Exact,
    }
    .value(value)
    .expect("a vector takes any bytes");
}

/// The wire form with each float in as few bytes as hold it, as SurrealDB writes it.
pub fn write_shortest(value: &Value, out: &mut Vec<u8>) {
    Writer {
        out: Encoder::new(out),
        form: Form::Shortest,
    }
    .value(value)
    .expect("a vector takes any bytes");
}

pub fn store(row: &Object, out: &mut Vec<u8>) {
    Writer {
        out: Encoder::new(out),
        form: Form::Stored,
    }
    .row(row)
    .expect("a vector takes any bytes");
}

struct Writer<'a> {
    out: Encoder<&'a mut Vec<u8>>,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Wire,
    Shortest,
    Exact,
    Stored,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) -> Written {
        let (out, tag) = (&mut self.out, Tag::new);
        match value {
            Value::None | Value::Missing { is_null: false, .. } => out.tag(tag(NONE))?.null()?.ok(),
            Value::Null | Value::Missing { is_null: true, .. } => out.null()?.ok(),
            Value::Bool(b) => out.bool(*b)?.ok(),
            Value::Int(n) => out.i64(*n)?.ok(),
            Value::Float(n) if self.form == Form::Shortest => self.shortest_float(*n),
            Value::Float(n) => out.f64(*n)?.ok(),
            Value::Real(n) if self.form == Form::Stored => out.f32(*n)?.ok(),
            Value::Real(n) => out.f64(real_as_printed(*n))?.ok(),
            Value::Decimal(n) => out.tag(tag(DECIMAL))?.str(&n.to_string())?.ok(),
            Value::Numeric(n) => self.numeric(n),
            Value::String(text) => out.str(text)?.ok(),
            Value::Mirrored(mirrored) => self.value(&mirrored.value),
            Value::Typed(typed) if self.form == Form::Stored => self.typed(typed),
            Value::Typed(typed) => out.str(&typed.text)?.ok(),
            // No SDK has a datetime for these.
            Value::FarDate(at) if self.form != Form::Stored && !(0..YEAR_10000).contains(&at.as_nanos()) => {
                out.str(&at.to_string())?.ok()
            }
            Value::FarDate(at) => self.instant(at.as_nanos()),
            // Zero is `[0]`: the Python SDK cannot read `[]`.
            Value::Duration(d) if d.subsec_nanos() == 0 => out.tag(tag(DURATION))?.array(1)?.u64(d.as_secs())?.ok(),
            Value::Duration(d) => out
                .tag(tag(DURATION))?
                .array(2)?
                .u64(d.as_secs())?
                .u32(d.subsec_nanos())?
                .ok(),
            // Most are since 1970, and need none of the slow division of 128 bits.
            Value::Datetime(at, _) if at.subsec_nanosecond() >= 0 => {
                self.seconds_and_nanos(at.as_second(), at.subsec_nanosecond().unsigned_abs())
            }
            Value::Datetime(at, _) => self.instant(at.as_nanosecond()),
            Value::Uuid(uuid, _) => out.tag(tag(UUID))?.bytes(uuid.as_bytes())?.ok(),
            Value::Array(array) => {
                out.array(array.len() as u64)?;
                array.iter().try_for_each(|item| self.value(item))
            }
            Value::Set(items) => {
                out.tag(tag(SET))?.array(items.len() as u64)?;
                items.iter().try_for_each(|item| self.value(item))
            }
            Value::Object(object) => self.object(object),
            Value::Bytes(bytes) => out.bytes(bytes)?.ok(),
            Value::Table(name) => out.tag(tag(TABLE))?.str(name)?.ok(),
            Value::Record(id, _) => {
                out.tag(tag(RECORD))?.array(2)?.str(id.table())?;
                self.value(id.key())
            }
            Value::Regex(regex) if matches!(self.form, Form::Exact | Form::Stored) => {
                out.tag(tag(REGEX))?.str(regex.as_str())?.ok()
            }
            Value::Regex(_) | Value::Closure(_) => out.str(&value.to_string())?.ok(),
            Value::Range(range) => {
                out.tag(tag(RANGE))?.array(2)?;
                self.bound(&range.start)?;
                self.bound(&range.end)
            }
        }
    }

    fn shortest_float(&mut self, float: f64) -> Written {
        let single = float as f32;
        let mut half = Vec::new();
        Encoder::new(&mut half).f16(single)?;
        if f64::from(single) != float && !float.is_nan() {
            self.out.f64(float)?.ok()
        } else if Decoder::new(&half)
            .f32()
            .is_ok_and(|back| back == single || back.is_nan())
        {
            self.out.f16(single)?.ok()
        } else {
            self.out.f32(single)?.ok()
        }
    }

    fn instant(&mut self, nanos: i128) -> Written {
        let seconds = nanos.div_euclid(1_000_000_000) as i64;
        let fraction = nanos.rem_euclid(1_000_000_000) as u32;
        self.seconds_and_nanos(seconds, fraction)
    }

    fn seconds_and_nanos(&mut self, seconds: i64, fraction: u32) -> Written {
        self.out
            .tag(Tag::new(DATETIME))?
            .array(2)?
            .i64(seconds)?
            .u32(fraction)?
            .ok()
    }

    fn numeric(&mut self, number: &Numeric) -> Written {
        let tag = match number {
            Numeric::Short(_) | Numeric::Special(_) if self.form == Form::Stored => NUMERIC,
            Numeric::InJson(_) if self.form == Form::Stored => JSON_NUMBER,
            Numeric::Special(float) => return self.out.f64(*float)?.ok(),
            _ => DECIMAL,
        };
        self.out.tag(Tag::new(tag))?.str(&number.to_string())?.ok()
    }

    fn typed(&mut self, typed: &Typed) -> Written {
        let key = typed.key_to_store();
        self.out.tag(Tag::new(TYPED))?.array(2 + u64::from(key.is_some()))?;
        self.out.str(&typed.column_type.without_labels())?.str(&typed.text)?;
        key.map_or(Ok(()), |key| self.out.bytes(key)?.ok())
    }

    fn object(&mut self, object: &Object) -> Written {
        self.out.map(object.len() as u64)?;
        object.iter().try_for_each(|(name, value)| {
            self.out.str(name)?;
            self.value(value)
        })
    }

    fn row(&mut self, row: &Object) -> Written {
        self.object(row)?;
        let originals = row.originals();
        if !originals.is_empty() {
            self.out.map(originals.len() as u64)?;
        }
        for (field, text) in originals {
            self.out.str(field)?.str(text)?;
        }
        Ok(())
    }

    fn bound(&mut self, bound: &Bound<Value>) -> Written {
        let (tag, value) = match bound {
            Bound::Included(value) => (INCLUDED, value),
            Bound::Excluded(value) => (EXCLUDED, value),
            Bound::Unbounded => return self.out.null()?.ok(),
        };
        self.out.tag(Tag::new(tag))?;
        self.value(value)
    }
}

/// Reads the wire form. `record` parses a record id that is sent as text.
pub fn read(bytes: &[u8], limits: Limits, record: fn(&str) -> Option<RecordId>) -> Result<Value> {
    whole(Reader {
        input: Decoder::new(bytes),
        limits,
        record,
        stored: false,
    })
}

fn whole(mut reader: Reader) -> Result<Value> {
    let value = reader.value(0).and_then(|mut value| {
        if let Value::Object(row) = &mut value
            && reader.stored
            && reader.has_more()
        {
            reader.originals(row)?;
        }
        if reader.has_more() {
            bail!("there are bytes after the value");
        }
        Ok(value)
    });
    value.map_err(|error| Error::new(Cause::Undecodable, format_args!("Invalid CBOR: {error}")))
}

/// Reads what [`store`] wrote. Today's limits do not apply: they may have been higher then.
pub fn load(bytes: &[u8]) -> Result<Object> {
    let limits = Limits {
        size: usize::MAX,
        nesting: 1024,
    };
    match whole(Reader {
        input: Decoder::new(bytes),
        limits,
        record: |_| None,
        stored: true,
    }) {
        Ok(Value::Object(row)) => Ok(row),
        Ok(other) => Err(Error::storage(format_args!(
            "A stored row is damaged: it is a {}",
            other.type_name()
        ))),
        Err(error) => Err(Error::storage(format_args!("A stored row is damaged: {error}"))),
    }
}

impl From<minicbor::decode::Error> for Error {
    fn from(error: minicbor::decode::Error) -> Self {
        Self::new(Cause::Undecodable, error)
    }
}

struct Reader<'a> {
    input: Decoder<'a>,
    limits: Limits,
    record: fn(&str) -> Option<RecordId>,
    stored: bool,
}

impl Reader<'_> {
    fn has_more(&self) -> bool {
        self.input.position() < self.input.input().len()
    }

    fn originals(&mut self, row: &mut Object) -> Result<()> {
        for _ in 0..self.input.map()?.unwrap_or(0) {
            row.set_original(self.text()?, self.text()?);
        }
        Ok(())
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        let input = &mut self.input;
        Ok(match input.datatype()? {
            Type::Null => input.null().map(|()| Value::Null)?,
            Type::Undefined => input.undefined().map(|()| Value::None)?,
            Type::Bool => input.bool()?.into(),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => input.u64()?.into(),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::Int => input.i64()?.into(),
            Type::F32 if self.stored => Value::Real(input.f32()?),
            Type::F16 | Type::F32 | Type::F64 => input.f64()?.into(),
            Type::String | Type::StringIndef => self.text()?.into(),
            Type::Bytes | Type::BytesIndef => {
                Value::Bytes(input.bytes_iter()?.collect::<Result<Vec<_>, _>>()?.concat().into())
            }
            Type::Array | Type::ArrayIndef => {
                let length = input.array()?;
                self.items(length, depth, |reader| reader.value(depth + 1), Value::weight)?
                    .into()
            }
            Type::Map | Type::MapIndef => {
                let length = input.map()?;
                let entry = |reader: &mut Self| Ok((reader.text()?, reader.value(depth + 1)?));
                Object::from(self.items(length, depth, entry, |(name, value)| name.len() + value.weight())?).into()
            }
            Type::Tag => {
                let tag = input.tag()?.as_u64();
                self.tagged(tag, depth)?
            }
            other => bail!("{other} is not a value"),
        })
    }

    fn text(&mut self) -> Result<Text> {
        if self.input.datatype()? == Type::String {
            return Ok(self.input.str()?.into());
        }
        Ok(self.input.str_iter()?.collect::<Result<_, _>>()?)
    }

    fn items<T>(
        &mut self,
        length: Option<u64>,
        depth: usize,
        item: impl Fn(&mut Self) -> Result<T>,
        weigh: fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        self.limits.check_depth(depth + 1)?;
        // A declared length may be false, so it reserves little.
        let (mut items, mut weight) = (Vec::with_capacity(length.unwrap_or(0).min(32) as usize), 0);
        while length != Some(items.len() as u64) {
            if length.is_none() && self.input.datatype()? == Type::Break {
                self.input.set_position(self.input.position() + 1);
                break;
            }
            let item = item(self)?;
            weight += weigh(&item);
            self.limits.check_size(weight)?;
            items.push(item);
        }
        Ok(items)
    }

    fn tagged(&mut self, tag: u64, depth: usize) -> Result<Value> {
        let kind = self.input.datatype()?;
        if kind == Type::Tag {
            bail!("tag {tag} is around another tag");
        }
        if tag == RECORD && kind == Type::Array && self.input.probe().array()? == Some(2) {
            self.limits.check_depth(depth)?;
            self.input.array()?;
            let table = self.text()?;
            // The key counts as a level only when it could hold another record id.
            let deeper = usize::from(self.input.datatype()? == Type::Tag);
            return Ok(RecordId::checked(table, self.value(depth + deeper)?)?.into());
        }
        if tag == TYPED && self.stored {
            return self.typed();
        }
        if tag == RANGE {
            self.limits.check_depth(depth + 1)?;
            if self.input.array()? != Some(2) {
                bail!("a range needs two bounds");
            }
            return Ok(Range {
                start: self.bound(depth + 1)?,
                end: self.bound(depth + 1)?,
            }
            .into());
        }
        let content = self.value(depth)?;
        let value = match (tag, &content) {
            (NONE, _) => Some(Value::None),
            (TABLE, Value::String(name)) => Some(Value::Table(name.clone())),
            (RECORD, Value::String(text)) => (self.record)(text).map(Into::into),
            (UUID, Value::Bytes(bytes)) => Uuid::from_slice(bytes).ok().map(Into::into),
            (UUID_TEXT, Value::String(text)) => Uuid::parse_str(text).ok().map(Into::into),
            (DECIMAL, Value::String(text)) => Value::parse_decimal(text),
            (NUMERIC, Value::String(text)) if self.stored => Numeric::parse(text).map(Into::into),
            (JSON_NUMBER, Value::String(text)) if self.stored => Numeric::parse_json(text).map(Into::into),
            (DATETIME_TEXT, Value::String(text)) => parse_datetime(text).map(Into::into),
            (DATETIME, Value::Array(parts)) => nanos(parts).and_then(Value::from_nanos),
            (DURATION_TEXT, Value::String(text)) => parse_duration(text).map(Into::into),
            (DURATION | DURATION_TEXT, Value::Array(parts)) => duration(parts).map(Into::into),
            (REGEX, Value::String(pattern)) if self.stored => Some(Value::Regex(Regex::stored(pattern).into())),
            (REGEX, Value::String(pattern)) => Some(Value::Regex(Regex::received(pattern, self.limits)?.into())),
            (SET, Value::Array(items)) => Some(Value::set(items.iter().cloned())),
            (55, _) => bail!("files (tag 55) are not supported"),
            (88..=94, _) => bail!("geometry (tag {tag}) is not supported"),
            _ => None,
        };
        value.ok_or_else(|| {
            Error::invalid(format_args!(
                "tag {tag} is unknown, or cannot hold this {}",
                content.type_name()
            ))
        })
    }

    fn typed(&mut self) -> Result<Value> {
        let has_key = self.input.array()? == Some(3);
        let column_type = self.input.str()?.parse()?;
        let text = self.text()?;
        let key = if has_key { Some(self.input.bytes()?) } else { None };
        Ok(Value::Typed(Typed::stored(column_type, text, key).into()))
    }

    fn bound(&mut self, depth: usize) -> Result<Bound<Value>> {
        if self.input.datatype()? != Type::Tag {
            self.input.null()?;
            return Ok(Bound::Unbounded);
        }
        match (self.input.tag()?.as_u64(), self.value(depth)?) {
            (INCLUDED, value) => Ok(Bound::Included(value)),
            (EXCLUDED, value) => Ok(Bound::Excluded(value)),
            (NONE, _) => Ok(Bound::Unbounded),
            (tag, _) => bail!("tag {tag} is not a range's bound"),
        }
    }
}

/// `[]`, `[seconds]` or `[seconds, nanoseconds]`.
fn nanos(parts: &[Value]) -> Option<i128> {
    let part = |at: usize| {
        parts
            .get(at)
            .map_or(Some(0), |part| i128::try_from(part.as_decimal()?).ok())
    };
    (parts.len() <= 2).then(|| part(0)?.checked_mul(1_000_000_000)?.checked_add(part(1)?))?
}

fn duration(parts: &[Value]) -> Option<Duration> {
    duration_from_nanos(nanos(parts)?.try_into().ok()?)
}
