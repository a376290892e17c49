//! Errors as SurrealDB's SDKs expect them: a code, a `kind`, and nested `details`.

use crate::error::{Cause, Error};
use crate::object;
use crate::value::{Object, Value};

/// An error that a client has received.
#[derive(Debug)]
pub struct RemoteError {
    pub class: ErrorClass,
    pub message: String,
    pub sqlstate: Option<String>,
    /// In a SQL query's text, in characters from 1.
    pub position: Option<usize>,
}

/// What an error means for the client's next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Nothing was written, and the request can be sent again later.
    Unavailable,
    /// The write may or may not have been committed.
    OutcomeUnknown,
    /// The password or the token is wrong, or has expired.
    Unauthenticated,
    Other,
}

impl RemoteError {
    /// `error` has the fields that [`describe`] gives.
    pub(super) fn read(error: &Value, message: &Value) -> Self {
        let details = error.field("details");
        let kind = details.field("kind").as_text();
        let inner_kind = details.field("details").field("kind").as_text();
        let class = match (kind, inner_kind) {
            (Some("Unavailable"), _) => ErrorClass::Unavailable,
            (Some("OutcomeUnknown"), _) => ErrorClass::OutcomeUnknown,
            (Some("Auth"), Some("InvalidAuth" | "TokenExpired" | "SessionExpired")) => ErrorClass::Unauthenticated,
            _ => ErrorClass::Other,
        };
        Self {
            class,
            message: message.to_text(),
            sqlstate: error.field("sqlstate").as_text().map(String::from),
            position: error.field("position").as_int().and_then(|at| at.try_into().ok()),
        }
    }
}

/// The code, and `kind` with its `details`.
pub(super) fn describe(error: &Error) -> (i64, Object) {
    let plain = |kind: &str| Some(object! { "kind" => kind });
    let nested = |kind: &str, details: Object| Some(object! { "kind" => kind, "details" => details });
    let auth = |details: Option<Object>| nested("Auth", details.unwrap_or_default());
    let named = |kind: &str, name: &str| {
        let field = if matches!(kind, "Record" | "Session") {
            "id"
        } else {
            "name"
        };
        nested(kind, object! { field => name })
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
        Cause::TimedOut(time) => {
            let duration = object! { "secs" => time.as_secs(), "nanos" => i64::from(time.subsec_nanos()) };
            (-32004, "Query", nested("TimedOut", object! { "duration" => duration }))
        }
        Cause::Cancelled | Cause::Interrupted | Cause::NeedsIdentity => (-32005, "Query", plain("Cancelled")),
        Cause::Thrown => (-32006, "Thrown", None),
        Cause::Conflict => (-32009, "Query", plain("TransactionConflict")),
        Cause::Syntax => (-32000, "Validation", None),
        Cause::LooksLikeSql => (-32000, "Validation", plain("LooksLikeSql")),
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
        Cause::Unavailable | Cause::Held => (-32000, "Internal", plain("Unavailable")),
        Cause::NoUserRow => (
            -32000,
            "Internal",
            nested("Unavailable", object! { "kind" => "NoUserRow" }),
        ),
        Cause::OutcomeUnknown => (-32000, "Internal", plain("OutcomeUnknown")),
        Cause::Invalid | Cause::Storage => (-32000, "Internal", None),
        Cause::Sql { .. } => (-32000, "Query", plain("Sql")),
    };
    let mut described = object! { "kind" => kind };
    if let Cause::Sql { sqlstate, position } = error.cause() {
        described.insert("sqlstate", &**sqlstate);
        if let Some(position) = position {
            described.insert("position", i64::from(*position));
        }
    }
    if let Some(details) = details {
        described.insert("details", details);
    }
    if matches!(
        error.cause(),
        Cause::Conflict | Cause::Unavailable | Cause::NoUserRow | Cause::Held
    ) {
        described.insert("retryable", true);
    }
    (code, described)
}
