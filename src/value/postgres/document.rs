//! Reads `json` and `jsonb` with every number exact.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::numeric::Numeric;
use crate::value::{Limits, Object, Text, Value, json};

/// A float holds any number of this many characters exactly.
const FLOAT_DIGITS: usize = 15;

/// `None` if it is past the limits.
pub fn parse_document(text: &str, limits: Limits) -> Option<Value> {
    if !has_long_number(text) {
        return json::read_plain(text.as_bytes(), limits).ok();
    }
    let document = read_exactly(text.trim(), limits, 0)?;
    limits.check(&document).ok().map(|()| document)
}

/// Whether some number has an exponent, or many digits.
fn has_long_number(text: &str) -> bool {
    let mut bytes = text.bytes();
    let mut digits = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'0'..=b'9' | b'.' => digits += 1,
            b'e' | b'E' if digits > 0 => return true,
            b'"' => skip_string(&mut bytes),
            _ => digits = 0,
        }
        if digits > FLOAT_DIGITS {
            return true;
        }
    }
    false
}

fn skip_string(bytes: &mut impl Iterator<Item = u8>) {
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
        if byte == b'\\' {
            bytes.next();
        }
    }
}

/// Splits the document into the text of its parts, level by level, since that is how to see a number as it was written.
fn read_exactly(text: &str, limits: Limits, depth: usize) -> Option<Value> {
    limits.check_depth(depth).ok()?;
    let part = |raw: &RawValue| read_exactly(raw.get(), limits, depth + 1);
    match text.bytes().next()? {
        b'[' => serde_json::from_str::<Vec<&RawValue>>(text)
            .ok()?
            .into_iter()
            .map(part)
            .collect(),
        b'{' => {
            let fields: BTreeMap<Text, &RawValue> = serde_json::from_str(text).ok()?;
            let fields: Option<Object> = fields.into_iter().map(|(name, raw)| Some((name, part(raw)?))).collect();
            fields.map(Value::from)
        }
        b'-' | b'0'..=b'9' => number(text),
        _ => json::read_plain(text.as_bytes(), limits).ok(),
    }
}

fn number(text: &str) -> Option<Value> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(integer.into());
    }
    if let Ok(integer) = text.parse::<u64>() {
        return Some(integer.into());
    }
    let exact = Value::from(Numeric::parse_json(text)?);
    let float: f64 = text.parse().ok()?;
    let is_float_exact = float.abs() < i64::MAX as f64 && Value::from(float) == exact;
    Some(if is_float_exact { float.into() } else { exact })
}
