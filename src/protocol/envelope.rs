//! Requests, replies and errors as the wire has them.

use std::time::Duration;

use uuid::Uuid;

use super::Format;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::query::{guess_value, parse_record_id};
use crate::value::{Limits, Object, Text, Value, cbor, json};

pub struct Request {
    pub id: Option<Value>,
    pub method: Text,
    pub params: Vec<Value>,
    pub session: Option<Uuid>,
    pub transaction: Option<Uuid>,
}

impl Request {
    /// An error comes with the request's id, if that much can be read.
    pub fn decode(bytes: &[u8], format: Format, limits: Limits) -> Result<Self, (Option<Value>, Error)> {
        // The envelope, `params` and the variables are three levels around a value.
        let limits = Limits {
            nesting: limits.nesting + 3,
            ..limits
        };
        let decoded = match format {
            Format::Json => json::read(bytes, limits, guess_value).map_err(|error| (json_id(bytes), error)),
            Format::Cbor => cbor::read(bytes, limits, parse_record_id).map_err(|error| (cbor_id(bytes, limits), error)),
        };
        let invalid = |id: &Option<Value>, why: &str| {
            (
                id.clone(),
                Error::new(Cause::InvalidRequest, format_args!("Invalid request: {why}")),
            )
        };
        let Value::Object(mut envelope) = decoded? else {
            return Err(invalid(&None, "it must be an object with `method` and `params`"));
        };
        // JSON text is echoed as it was typed, whatever it looks like.
        let id = envelope
            .remove("id")
            .filter(|id| !id.is_none())
            .map(|id| id.as_text().map_or_else(|| id.clone(), Value::from));
        if matches!(id, Some(Value::Array(_) | Value::Object(_) | Value::Bool(_))) {
            return Err(invalid(&None, "`id` must be a string or a number"));
        }
        let params = match envelope.remove("params") {
            Some(Value::Array(params)) => params.into_vec(),
            None | Some(Value::None | Value::Null) => Vec::new(),
            Some(_) => return Err(invalid(&id, "`params` must be an array")),
        };
        let uuid = |name: &str| {
            let value = Some(envelope.field(name)).filter(|value| !value.is_nullish());
            value
                .map(|value| {
                    value
                        .as_uuid()
                        .ok_or_else(|| invalid(&id, &format!("`{name}` must be a uuid")))
                })
                .transpose()
        };
        let method = envelope
            .field("method")
            .as_text()
            .ok_or_else(|| invalid(&id, "`method` must be a string"))?
            .into();
        Ok(Self {
            method,
            params,
            session: uuid("session")?,
            transaction: uuid("txn")?,
            id,
        })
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
    id.and_then(|id| id.as_i64().map(Value::Int).or(id.as_str().map(Value::from)))
}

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

pub fn reply(
    id: Option<Value>,
    session: Option<Uuid>,
    result: Result<Value>,
    format: Format,
    tags_regex: bool,
) -> Vec<u8> {
    let body = match result {
        Ok(result) => ("result", result),
        Err(error) => {
            let (code, mut described) = describe(&error);
            described.insert("code", code);
            described.insert("message", error.message());
            described.insert("cause", Value::Null);
            ("error", described.into())
        }
    };
    let fields = id
        .map(|id| ("id", id))
        .into_iter()
        .chain([body])
        .chain(session.map(|session| ("session", session.into())));
    let envelope = Value::Object(fields.map(|(name, value)| (Text::const_new(name), value)).collect());
    let mut frame = Vec::with_capacity(envelope.weight());
    match format {
        Format::Cbor if tags_regex => cbor::write_exact(&envelope, &mut frame),
        _ => format.write(&envelope, &mut frame),
    }
    frame
}

/// The reply to a request that could not be read.
pub fn refusal(id: Option<Value>, error: &Error, format: Format) -> Vec<u8> {
    reply(id, None, Err(error.clone()), format, false)
}

/// One entry of the result of `query`. `kind` is `live`, `kill` or nothing.
pub fn statement(result: Result<Value>, time: Duration, versionstamp: Option<u64>, kind: Option<&str>) -> Value {
    let time = compact_str::format_compact!("{:?}", time);
    let mut entry = match result {
        Ok(result) => vec![
            ("result", result),
            ("status", "OK".into()),
            ("time", time.into()),
            ("type", kind.into()),
        ],
        Err(error) => {
            let (_, mut entry) = describe(&error);
            [
                ("result", error.message().into()),
                ("status", "ERR".into()),
                ("time", time.into()),
                ("type", Value::None),
            ]
            .into_iter()
            .for_each(|(name, value)| entry.insert(name, value));
            return entry.into();
        }
    };
    entry.extend(versionstamp.map(|versionstamp| ("versionstamp", versionstamp.into())));
    Value::Object(
        entry
            .into_iter()
            .map(|(name, value)| (Text::const_new(name), value))
            .collect(),
    )
}

/// The code, and `kind` with its `details`.
fn describe(error: &Error) -> (i64, Object) {
    let plain = |kind: &str| Some(object! { "kind" => kind });
    let nested = |kind: &str, details: Object| Some(object! { "kind" => kind, "details" => details });
    let auth = |details: Option<Object>| nested("Auth", details.unwrap_or_default());
    let named = |kind: &str, name: &str| {
        nested(
            kind,
            object! { if matches!(kind, "Record" | "Session") { "id" } else { "name" } => name },
        )
    };
    let (code, kind, details) = match error.cause() {
        Cause::Undecodable => (-32700, "Validation", plain("Parse")),
        Cause::InvalidRequest => (-32600, "Validation", plain("InvalidRequest")),
        Cause::NoNamespace => (-32600, "Validation", plain("NamespaceEmpty")),
        Cause::NoDatabase => (-32600, "Validation", plain("DatabaseEmpty")),
        Cause::ProtectedParameter(name) => (-32600, "Validation", named("InvalidParameter", name)),
        Cause::UnknownMethod => (-32601, "NotFound", named("Method", "unknown")),
        Cause::InvalidParams => (-32603, "Validation", plain("InvalidParams")),
        Cause::NeedsSocket => (-32604, "Configuration", plain("LiveQueryNotSupported")),
        Cause::InvalidAuth => (-32002, "NotAllowed", auth(plain("InvalidAuth"))),
        Cause::TokenExpired => (-32002, "NotAllowed", auth(plain("TokenExpired"))),
        Cause::SessionExpired => (-32000, "NotAllowed", auth(plain("SessionExpired"))),
        Cause::NotAllowed(actor, action, resource) => (
            -32002,
            "NotAllowed",
            auth(nested(
                "NotAllowed",
                object! { "actor" => actor.as_str(), "action" => *action, "resource" => resource.as_str() },
            )),
        ),
        Cause::NotExecuted => (-32003, "Query", plain("NotExecuted")),
        Cause::TimedOut(time) => (
            -32004,
            "Query",
            nested(
                "TimedOut",
                object! { "duration" => object! { "secs" => time.as_secs(), "nanos" => i64::from(time.subsec_nanos()) } },
            ),
        ),
        Cause::Cancelled | Cause::Interrupted | Cause::NeedsIdentity => (-32005, "Query", plain("Cancelled")),
        Cause::Thrown => (-32006, "Thrown", None),
        Cause::Conflict => (-32009, "Query", plain("TransactionConflict")),
        Cause::Syntax => (-32000, "Validation", None),
        Cause::NotFound(kind @ ("Namespace" | "Database" | "Table" | "Record" | "Session"), name) => {
            (-32000, "NotFound", named(kind, name))
        }
        Cause::NotFound(..) => (-32000, "NotFound", None),
        Cause::AlreadyExists(kind @ ("Namespace" | "Database" | "Table" | "Record" | "Session"), name) => {
            (-32000, "AlreadyExists", named(kind, name))
        }
        Cause::AlreadyExists(..) => (-32000, "AlreadyExists", None),
        Cause::Limit | Cause::Exhausted => (-32000, "Validation", plain("Limit")),
        Cause::Truncated => (-32000, "Validation", plain("Truncated")),
        Cause::Unavailable => (-32000, "Internal", plain("Unavailable")),
        Cause::OutcomeUnknown => (-32000, "Internal", plain("OutcomeUnknown")),
        Cause::Invalid | Cause::Storage => (-32000, "Internal", None),
    };
    let mut described = object! { "kind" => kind };
    details
        .into_iter()
        .for_each(|details| described.insert("details", details));
    if matches!(error.cause(), Cause::Conflict | Cause::Unavailable) {
        described.insert("retryable", true);
    }
    (code, described)
}
