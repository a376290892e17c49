//! Rows as JSON that reads back to the same values. What plain JSON would change is wrapped, as in
//! `{"$decimal": "1.5"}`.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};

use crate::cli::limits::LIMITS;
use crate::error::{Error, Result, bail};
use crate::object;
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
