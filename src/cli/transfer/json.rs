//! Rows as JSON that reads back to the same values. What plain JSON would change is wrapped, as in
//! `{"$decimal": "1.5"}`.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fields, LARGEST_ROW, Row};
use crate::cli::limits::LIMITS;
use crate::error::{Error, Result, bail};
use crate::object;
use crate::query::syntax::Part;
use crate::query::{Kind, guess_value, parse_record_id};
use crate::value::{Object, Value, cbor, json};

const TAGS: [(&str, Kind); 3] = [
    ("$string", Kind::String),
    ("$decimal", Kind::Decimal),
    ("$duration", Kind::Duration),
];
/// For every other value: its CBOR, in base64.
const CBOR: &str = "$cbor";

pub fn to_string(value: &Value) -> String {
    json::to_string(&wrapped(value))
}

pub fn from_str(text: &str) -> Result<Value> {
    unwrapped(&json::read(text.as_bytes(), LIMITS, guess_value)?)
}

fn wrapped(value: &Value) -> Value {
    let text = || match value {
        Value::Decimal(number) => number.to_string(),
        Value::Numeric(number) => number.to_string(),
        _ => value.to_text(),
    };
    match value {
        Value::Array(items) => return items.iter().map(wrapped).collect(),
        Value::Object(object) if tagged(object).is_none() => {
            return object
                .iter()
                .map(|(name, value)| (name.clone(), wrapped(value)))
                .collect::<Object>()
                .into();
        }
        Value::Null | Value::Bool(_) | Value::Int(_) => return value.clone(),
        Value::Float(number) if number.is_finite() => return value.clone(),
        Value::String(_) | Value::Datetime(..) | Value::Uuid(..) | Value::Record(..)
            if guess_value(&text()).is_identical(value) =>
        {
            return value.clone();
        }
        _ => {}
    }
    if let Some((tag, _)) = TAGS.iter().find(|(_, kind)| kind.holds(value)) {
        return object! { *tag => text() }.into();
    }
    let mut bytes = Vec::new();
    cbor::write_exact(value, &mut bytes);
    object! { CBOR => BASE64.encode(bytes) }.into()
}

fn tagged(object: &Object) -> Option<(&str, &Value)> {
    let [(tag, value)] = &object[..] else { return None };
    let is_known = tag == CBOR || TAGS.iter().any(|(known, _)| known == tag);
    if is_known { Some((tag, value)) } else { None }
}

fn unwrapped(value: &Value) -> Result<Value> {
    match value {
        Value::Array(items) => items.iter().map(unwrapped).collect(),
        Value::Object(object) if let Some((tag, inner)) = tagged(object) => {
            let Some(text) = inner.as_text() else {
                bail!("`{tag}` takes a string")
            };
            match TAGS.iter().find(|(known, _)| *known == tag) {
                Some((_, kind)) => kind.cast(&text.into(), LIMITS),
                None => cbor::read(&BASE64.decode(text).map_err(Error::invalid)?, LIMITS, parse_record_id),
            }
        }
        Value::Object(object) => object
            .iter()
            .map(|(name, value)| Ok((name.clone(), unwrapped(value)?)))
            .collect::<Result<Object>>()
            .map(Value::from),
        _ => Ok(value.clone()),
    }
}

/// Reads one array of objects, or objects one after another.
pub struct Reader<R> {
    input: Counted<R>,
    fields: Fields,
    in_array: bool,
}

/// Knows the line and column of the last byte that was read.
struct Counted<R> {
    input: R,
    line: u64,
    column: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        for byte in &buffer[..length] {
            match byte {
                b'\n' => (self.line, self.column) = (self.line + 1, 0),
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
        }
        Ok(length)
    }
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R, fields: Fields) -> Self {
        Self {
            input: Counted {
                input,
                line: 1,
                column: 0,
            },
            fields,
            in_array: false,
        }
    }

    pub fn row(&mut self) -> Result<Option<Row>> {
        self.read()
            .map_err(|error| error.context(format_args!("line {}, column {}", self.input.line, self.input.column)))
    }

    fn read(&mut self) -> Result<Option<Row>> {
        loop {
            let next = self.input.input.fill_buf().map_err(Error::invalid)?.first().copied();
            match (next, self.in_array) {
                (None, false) => return Ok(None),
                (None, true) => bail!("the file ends before its closing `]`"),
                (Some(b'{'), _) => break,
                _ => self.input.read_exact(&mut [0]).map_err(Error::invalid)?,
            }
            match (next, self.in_array) {
                (Some(b' ' | b'\t' | b'\r' | b'\n' | b','), _) => {}
                (Some(b'['), false) | (Some(b']'), true) => self.in_array = !self.in_array,
                _ => bail!("a row must be a JSON object, in a file saved as UTF-8"),
            }
        }
        let line = self.input.line;
        let mut limited = (&mut self.input).take(LARGEST_ROW);
        let text = match Box::<RawValue>::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited)) {
            Ok(text) => text,
            Err(_) if limited.limit() == 0 => bail!("the row from line {line} is larger than 64 MiB"),
            // Its own position counts from the start of the row.
            Err(error) => bail!("{}", error.to_string().split(" at line ").next().unwrap_or_default()),
        };
        let mut row = from_str(text.get())?;
        for (path, kind) in &self.fields.kinds {
            // The type of `id` is that of its key.
            let is_whole_id = matches!(&path[..], [Part::Field(name)] if name == "id")
                && matches!(row.field("id"), Value::Record(id, _) if *id.table() == self.fields.table);
            if !is_whole_id {
                let raw = if *kind.required() == Kind::Decimal {
                    Some(&*text)
                } else {
                    None
                };
                row = typed(row, path, kind, raw);
            }
        }
        let Value::Object(fields) = row else {
            bail!("a row must be a JSON object")
        };
        Ok(Some(Row { line, fields }))
    }
}

/// Gives the value at `path` its field's type: text may only look like an id, or stand for a decimal. A number is read
/// again from `raw`, since a float has lost digits. What fits no type is the daemon's to refuse.
fn typed(value: Value, path: &[Part], kind: &Kind, raw: Option<&RawValue>) -> Value {
    match (path, value) {
        ([], value) => {
            let cast = |text: &str| kind.cast(&text.into(), LIMITS).ok();
            let exact = match raw {
                Some(raw) if value.is_number() => cast(raw.get()),
                _ => None,
            };
            exact
                .or_else(|| kind.coerce(value.clone()).ok())
                .or_else(|| cast(value.as_text()?))
                .unwrap_or(value)
        }
        ([Part::Field(name), rest @ ..], Value::Object(mut fields)) => {
            let raws: Option<HashMap<String, &RawValue>> = raw.and_then(|raw| serde_json::from_str(raw.get()).ok());
            if let Some(inner) = fields.remove(name) {
                fields.insert(
                    name.clone(),
                    typed(inner, rest, kind, raws.and_then(|mut raws| raws.remove(name.as_str()))),
                );
            }
            fields.into()
        }
        ([Part::All, rest @ ..], Value::Array(items)) => {
            let raws: Vec<&RawValue> = raw
                .and_then(|raw| serde_json::from_str(raw.get()).ok())
                .unwrap_or_default();
            items
                .iter()
                .enumerate()
                .map(|(at, item)| typed(item.clone(), rest, kind, raws.get(at).copied()))
                .collect()
        }
        (_, value) => value,
    }
}
