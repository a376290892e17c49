//! Values as JSON. Kinds that JSON lacks are written as text, and the reader may guess them back.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};
use serde_json::value::RawValue;

use super::postgres::{Numeric, real_as_printed};
use super::time::{DatetimeText, DurationText};
use super::{Limits, Object, Text, Value};
use crate::error::{Cause, Error, Result};

pub fn write(value: &Value, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &Json(value)).expect("keys are text, and a vector takes any bytes");
}

pub fn to_string(value: &Value) -> String {
    serde_json::to_string(&Json(value)).expect("keys are text")
}

/// A value's JSON form for serde. `Value` itself has none, so that no format depends on it by accident.
pub struct Json<'a>(pub &'a Value);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::None | Value::Null | Value::Missing { .. } => out.serialize_unit(),
            Value::Bool(b) => out.serialize_bool(*b),
            Value::Int(n) => out.serialize_i64(*n),
            Value::Float(n) => out.serialize_f64(*n),
            Value::Real(n) => out.serialize_f64(real_as_printed(*n)),
            Value::Decimal(n) => out.collect_str(n),
            Value::Numeric(n @ Numeric::InJson(_)) => RawValue::from_string(n.to_string())
                .map_err(ser::Error::custom)?
                .serialize(out),
            Value::Numeric(n) => out.collect_str(n),
            Value::String(text) | Value::Table(text) => out.serialize_str(text),
            Value::Mirrored(mirrored) => Json(&mirrored.value).serialize(out),
            Value::Typed(typed) => out.serialize_str(&typed.text),
            Value::FarDate(at) => out.collect_str(at),
            Value::Duration(duration) => out.collect_str(&DurationText(*duration)),
            Value::Datetime(at, _) => out.collect_str(&DatetimeText(*at)),
            Value::Uuid(uuid, _) => out.serialize_str(uuid.hyphenated().encode_lower(&mut [0; 36])),
            Value::Array(array) | Value::Set(array) => out.collect_seq(array.iter().map(Json)),
            Value::Object(object) => out.collect_map(object.iter().map(|(name, value)| (name.as_str(), Json(value)))),
            Value::Bytes(bytes) => out.serialize_bytes(bytes),
            Value::Record(id, _) => out.collect_str(id),
            Value::Regex(_) | Value::Range(_) | Value::Closure(_) => out.collect_str(self.0),
        }
    }
}

/// Reads JSON. `string` makes the value for each string that is not a key.
pub fn read(bytes: &[u8], limits: Limits, string: fn(&str) -> Value) -> Result<Value> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    input.disable_recursion_limit();
    let value = Seed {
        limits,
        depth: 0,
        string,
    }
    .deserialize(&mut input)
    .and_then(|value| input.end().map(|()| value));
    value.map_err(|error| Error::new(Cause::Undecodable, format_args!("Invalid JSON: {error}")))
}

/// Reads JSON in which every string is text.
pub fn read_plain(bytes: &[u8], limits: Limits) -> Result<Value> {
    read(bytes, limits, |text| text.into())
}

#[derive(Clone, Copy)]
struct Seed {
    limits: Limits,
    depth: usize,
    string: fn(&str) -> Value,
}

impl Seed {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        self.limits.check_depth(self.depth + 1).map_err(E::custom)?;
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }

    fn weigh<E: de::Error>(self, total: &mut usize, value: &Value) -> Result<(), E> {
        *total += value.weight();
        self.limits.check_size(*total).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Seed {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, b: bool) -> Result<Value, E> {
        Ok(b.into())
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(n.into())
    }

    fn visit_u64<E>(self, n: u64) -> Result<Value, E> {
        Ok(n.into())
    }

    fn visit_f64<E>(self, n: f64) -> Result<Value, E> {
        Ok(n.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok((self.string)(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let (inner, mut items, mut weight) = (self.inner()?, Vec::new(), 0);
        while let Some(item) = input.next_element_seed(inner)? {
            self.weigh(&mut weight, &item)?;
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let (inner, mut entries, mut weight) = (self.inner()?, Vec::new(), 0);
        while let Some(name) = input.next_key::<Text>()? {
            let value = input.next_value_seed(inner)?;
            self.weigh(&mut weight, &value)?;
            entries.push((name, value));
        }
        Ok(Object::from(entries).into())
    }
}
