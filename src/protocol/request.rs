//! A request: `{id, method, params, session, txn}`.

use uuid::Uuid;

use super::{Format, Method};
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::value::{Limits, Object, Text, Value, cbor};

#[derive(Debug, PartialEq)]
pub struct Request {
    /// The reply repeats it.
    pub id: Option<Value>,
    pub method: Method,
    pub params: Vec<Value>,
    /// An attached session to run in, in place of the connection's own.
    pub session: Option<Uuid>,
    /// An open transaction to run in.
    pub transaction: Option<Uuid>,
}

impl Request {
    pub fn encode(self, format: Format) -> Vec<u8> {
        let mut fields = object! { "method" => self.method.to_string(), "params" => self.params };
        if let Some(id) = self.id {
            fields.insert("id", id);
        }
        if let Some(session) = self.session {
            fields.insert("session", session);
        }
        if let Some(transaction) = self.transaction {
            fields.insert("txn", transaction);
        }
        let mut bytes = Vec::new();
        format.write_exact(&fields.into(), &mut bytes);
        bytes
    }

    /// An error comes with the request's id, if that much can be read.
    pub fn decode(bytes: &[u8], format: Format, mut limits: Limits) -> Result<Self, (Option<Value>, Error)> {
        // The request, `params` and the variables are three levels around a value.
        limits.nesting += 3;
        let mut fields = match format.read(bytes, limits) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return Err((None, invalid("it must be an object with `method` and `params`"))),
            Err(error) if format == Format::Json => return Err((json_id(bytes), error)),
            Err(error) => return Err((cbor_id(bytes, limits), error)),
        };
        let id = match fields.remove("id") {
            None | Some(Value::None) => None,
            Some(Value::Array(_) | Value::Object(_) | Value::Bool(_)) => {
                return Err((None, invalid("`id` must be a string or a number")));
            }
            // JSON text is echoed as it was typed, even if it looks like a date or a record id.
            Some(ref id) if let Some(text) = id.as_text() => Some(text.into()),
            id => id,
        };
        match Self::without_id(fields) {
            Ok(request) => Ok(Self { id, ..request }),
            Err(error) => Err((id, error)),
        }
    }

    fn without_id(mut fields: Object) -> Result<Self> {
        let params = match fields.remove("params") {
            Some(Value::Array(params)) => params.into_vec(),
            None | Some(Value::None | Value::Null) => Vec::new(),
            Some(_) => return Err(invalid("`params` must be an array")),
        };
        let Some(Ok(method)) = fields.field("method").as_text().map(str::parse) else {
            return Err(invalid("`method` must be a string"));
        };
        Ok(Self {
            id: None,
            method,
            params,
            session: optional_uuid(&fields, "session")?,
            transaction: optional_uuid(&fields, "txn")?,
        })
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(Cause::InvalidRequest, format_args!("Invalid request: {why}"))
}

fn optional_uuid(fields: &Object, name: &str) -> Result<Option<Uuid>> {
    let value = fields.field(name);
    match value.as_uuid() {
        None if !value.is_nullish() => Err(invalid(format_args!("`{name}` must be a uuid"))),
        uuid => Ok(uuid),
    }
}

/// The id of JSON that is well formed but was refused, or that is broken only after its id.
fn json_id(bytes: &[u8]) -> Option<Value> {
    struct Seek<'a>(&'a mut Option<serde_json::Value>);
    impl<'de> serde::de::Visitor<'de> for Seek<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a request")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<Text>()?.is_some_and(|name| name != "id") {
                fields.next_value::<serde::de::IgnoredAny>()?;
            }
            *self.0 = Some(fields.next_value()?);
            Ok(())
        }
    }
    let mut id = None;
    _ = serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_slice(bytes), Seek(&mut id));
    match id? {
        serde_json::Value::String(id) => Some(id.into()),
        id => id.as_i64().map(Value::Int),
    }
}

/// The same for CBOR.
fn cbor_id(bytes: &[u8], limits: Limits) -> Option<Value> {
    let mut input = minicbor::Decoder::new(bytes);
    input.map().ok()?;
    while input.str().ok()? != "id" {
        input.skip().ok()?;
    }
    let start = input.position();
    input.skip().ok()?;
    cbor::read(&bytes[start..input.position()], limits, |_| None).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_as_it_was_written() {
        for format in Format::ALL {
            for method in [Method::InsertRelation, Method::Unknown("Query".into())] {
                let request = || Request {
                    id: Some(Value::Int(7)),
                    method: method.clone(),
                    params: vec!["some text".into()],
                    session: Some(Uuid::from_u128(1)),
                    transaction: Some(Uuid::from_u128(2)),
                };
                let read = Request::decode(&request().encode(format), format, Limits::default());
                assert_eq!(read.unwrap(), request());
            }
        }
    }
}
