//! Reads JSON in which every number keeps its digits, and every string stays text.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::limits::LIMITS;
use crate::error::{Error, Result};
use crate::value::postgres::Numeric;
use crate::value::{Object, Text, Value};

pub fn read(text: &str) -> Result<Value> {
    read_at(text.trim(), 0)
}

fn read_at(text: &str, depth: usize) -> Result<Value> {
    LIMITS.check_depth(depth)?;
    let inner = |raw: &RawValue| read_at(raw.get(), depth + 1);
    match text.as_bytes().first() {
        Some(b'[') => {
            let items: Vec<&RawValue> = parse(text)?;
            Ok(items.into_iter().map(inner).collect::<Result<Vec<_>>>()?.into())
        }
        Some(b'{') => {
            let fields: BTreeMap<Text, &RawValue> = parse(text)?;
            let fields = fields.into_iter().map(|(name, raw)| Ok((name, inner(raw)?)));
            Ok(fields.collect::<Result<Object>>()?.into())
        }
        Some(b'"') => parse(text).map(Value::String),
        Some(b't' | b'f') => parse(text).map(Value::Bool),
        Some(b'n') => parse(text).map(|()| Value::Null),
        _ => text.parse().map(Value::Int).or_else(|_| {
            let number = Numeric::parse_json(text).map(Value::Numeric);
            number.ok_or_else(|| Error::invalid(format_args!("Invalid JSON: {text:.40} is not a number")))
        }),
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::invalid(format_args!("Invalid JSON: {error}")))
}

#[cfg(test)]
mod tests {
    use crate::value::json;

    #[test]
    fn numbers_keep_their_digits() {
        let text = r#"{"a":[1,1.50,0.00,-123456789012345678901234567890.10,null,true],"b":"t:1"}"#;
        assert_eq!(json::to_string(&super::read(text).unwrap()), text);
    }
}
