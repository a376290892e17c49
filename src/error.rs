//! The one error type, sorted by what the caller does next.

use std::fmt;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause, and a message for a person. Boxed, so that a `Result<Value>` stays small.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<(Cause, String)>);

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A statement or a value is wrong for the data that it met.
    Invalid,
    /// Query text does not parse, or uses an unsupported feature.
    Syntax,
    /// The same, where it was sent as SurrealQL and is SQL.
    LooksLikeSql,
    /// A frame is not JSON or CBOR.
    Undecodable,
    InvalidRequest,
    InvalidParams,
    ProtectedParameter(String),
    UnknownMethod,
    NoNamespace,
    NoDatabase,
    /// A live query was sent over HTTP.
    NeedsSocket,
    InvalidAuth,
    TokenExpired,
    SessionExpired,
    /// The identity lacks the right: who, to do what, to what.
    NotAllowed(String, &'static str, String),
    /// The kind of thing, and its name.
    NotFound(&'static str, String),
    AlreadyExists(&'static str, String),
    Thrown,
    /// Another statement of the transaction failed.
    NotExecuted,
    Cancelled,
    /// A stated limit was passed.
    Limit,
    /// A limit on a whole evaluation was passed, so no one row is to blame.
    Exhausted,
    /// Another transaction came first. Nothing was written; try again.
    Conflict,
    /// The node cannot serve this now. Nothing was written; try again.
    Unavailable,
    /// The token is good, but no row is its user's yet. That may be on its way; try again.
    NoUserRow,
    /// It needs a table that is being copied from PostgreSQL. Nothing was written; try again once that is done.
    Held,
    /// The log could not say whether the write happened.
    OutcomeUnknown,
    TimedOut(Duration),
    /// The work was called off: its client left, or its share of a slice ran out.
    Interrupted,
    /// A result that is shared between users turned out to depend on who asks.
    NeedsIdentity,
    /// The history that a read needs is past retention.
    Truncated,
    /// The disk failed, or holds something that we did not write.
    Storage,
    /// SQL fails, as it would in PostgreSQL. `position` counts the query's characters from 1.
    Sql {
        sqlstate: Box<str>,
        position: Option<u32>,
    },
}

impl Error {
    pub fn new(cause: Cause, message: impl fmt::Display) -> Self {
        Self(Box::new((cause, message.to_string())))
    }

    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Cause::Invalid, message)
    }

    pub fn storage(message: impl fmt::Display) -> Self {
        Self::new(Cause::Storage, message)
    }

    /// `key` is the config key that sets the limit, so that the message names the fix.
    pub fn limit(what: impl fmt::Display, key: &str) -> Self {
        Self::new(Cause::Limit, format!("{what}: this is past the limit set by `{key}`"))
    }

    pub fn not_found(kind: &'static str, name: &str) -> Self {
        let message = format!("The {} '{name}' does not exist", kind.to_lowercase());
        Self::new(Cause::NotFound(kind, name.into()), message)
    }

    /// It names no table, since the one that is held may be known only to a rule.
    pub fn held() -> Self {
        Self::new(
            Cause::Held,
            "A table that this needs is being copied from PostgreSQL. Try again",
        )
    }

    pub fn is_held(&self) -> bool {
        *self.cause() == Cause::Held
    }

    pub fn cause(&self) -> &Cause {
        &self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// The same cause, with what was being done put before the message.
    #[must_use]
    pub fn context(self, doing: impl fmt::Display) -> Self {
        let (cause, message) = *self.0;
        Self::new(cause, format!("{doing}: {message}"))
    }

    /// Whether this says nothing about the row at hand. Such an error must never pass for
    /// "does not match" or "not permitted": that would be a silent gap.
    pub fn is_fatal(&self) -> bool {
        use Cause::{Exhausted, Held, Interrupted, NeedsIdentity, Storage, TimedOut, Truncated, Unavailable};
        matches!(
            self.cause(),
            TimedOut(_) | Exhausted | Interrupted | NeedsIdentity | Truncated | Storage | Unavailable | Held
        )
    }
}

/// Turns an error that concerns only the row at hand into `None`.
pub fn unless_row_fails<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_fatal() => Err(error),
        Err(_) => Ok(None),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error::invalid`] with a formatted message.
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::error::Error::invalid(format_args!($($message)*)).into())
    };
}
pub(crate) use bail;
