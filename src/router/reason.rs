//! Why the server ends a subscription, or sends a result afresh.

use strum::{IntoStaticStr, VariantArray};

use crate::error::{Cause, Error};
use crate::sql::error as sql_error;

/// The `reason` of a `KILLED` frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    Killed,
    Removed,
    /// Its named query has another text now.
    Changed,
    Expired,
    Revoked,
    Lagged,
    Truncated,
    TooCostly,
    Busy,
    Failed,
}

impl Reason {
    pub fn of(error: &Error) -> Self {
        match error.cause() {
            Cause::NotFound("Namespace" | "Database" | "Table" | "Cursor", _) => Self::Removed,
            Cause::Sql { sqlstate, .. } if **sqlstate == *sql_error::INSUFFICIENT_PRIVILEGE => Self::Revoked,
            Cause::Sql { sqlstate, .. } if **sqlstate == *sql_error::UNDEFINED_TABLE => Self::Removed,
            Cause::Cancelled => Self::Killed,
            Cause::Truncated => Self::Lagged,
            Cause::TimedOut(_) | Cause::Interrupted | Cause::Limit | Cause::Exhausted => Self::TooCostly,
            Cause::Unavailable => Self::Busy,
            _ => Self::Failed,
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What a `RESET` frame says.
pub struct Reset {
    pub reason: ResetReason,
    pub message: String,
}

#[derive(Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ResetReason {
    Changed,
    Truncated,
    Failed,
}

/// What to do about a commit feed's cursor that cannot be resumed from.
pub const START_AFRESH: &str = "Subscribe with no cursor (REMOVE CURSOR a named one), then read the tables afresh";
