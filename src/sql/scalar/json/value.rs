//! Between `jsonb` and the values that mirrors hold and clients exchange.

use std::sync::Arc;

use compact_str::format_compact;

use super::Json;
use crate::error::Result;
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, fail};
use crate::sql::scalar::numeric;
use crate::value::postgres::Numeric;
use crate::value::{self, Object, Value};

impl Json {
    /// From a document as a mirror holds it, or as a client has sent it.
    pub fn from_value(value: &Value) -> Result<Self> {
        Ok(match value.plain() {
            _ if value.is_nullish() => Self::Null,
            _ if let Some(text) = value.as_text() => Self::String(checked_text(text)?),
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Number(numeric::from_int(*number)),
            Value::Float(number) | Value::Numeric(Numeric::Special(number)) if !number.is_finite() => {
                fail!(INVALID_TEXT_REPRESENTATION, "JSON has no number {number}")
            }
            // This is the shortest text that reads back as it, and keeps the `.0` of a whole number.
            Value::Float(number) => Self::Number(numeric::parse(&format_compact!("{number:?}"))?),
            Value::Decimal(number) => Self::Number(numeric::parse(&format_compact!("{number}"))?),
            Value::Numeric(number) => Self::Number(numeric::parse(&format_compact!("{number}"))?),
            Value::Array(elements) => Self::Array(elements.iter().map(Self::from_value).collect::<Result<_>>()?),
            Value::Object(fields) => {
                let members = fields
                    .iter()
                    .map(|(key, value)| Ok((checked_text(key)?, Self::from_value(value)?)));
                Self::object(members.collect::<Result<_>>()?)
            }
            // A datetime, a uuid and their like are what a JSON client would have sent for them.
            _ => {
                let text = value::json::to_string(value);
                Self::from_value(&value::json::read_plain(text.as_bytes(), value::Limits::default())?)?
            }
        })
    }

    /// For a client. Written as JSON, each number has PostgreSQL's digits.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Number(number) => number_to_value(number),
            Self::String(text) => Value::from(&**text),
            Self::Array(elements) => elements.iter().map(Self::to_value).collect(),
            Self::Object(members) => {
                let fields = members.iter().map(|(key, value)| ((**key).into(), value.to_value()));
                fields.collect::<Object>().into()
            }
        }
    }
}

fn checked_text(text: &str) -> Result<Arc<str>> {
    if text.contains('\0') {
        fail!(
            "22P05",
            "unsupported Unicode escape sequence: \\u0000 cannot be converted to text"
        );
    }
    Ok(text.into())
}

fn number_to_value(number: &Numeric) -> Value {
    if let Numeric::Short(short) = number {
        if short.scale() == 0
            && let Ok(integer) = i64::try_from(short.mantissa())
        {
            return Value::Int(integer);
        }
        let text = format_compact!("{short}");
        // A client would take the float `1.0` for `1`.
        if !text.ends_with(".0")
            && let Ok(float) = text.parse::<f64>()
            && serde_json::to_string(&float).is_ok_and(|printed| printed == text)
        {
            return Value::Float(float);
        }
    }
    match number.digits() {
        Some(digits) => Numeric::InJson(digits.into()).into(),
        None => number.to_string().into(),
    }
}
