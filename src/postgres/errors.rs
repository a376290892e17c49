//! The errors of a PostgreSQL that cannot be reached.

use std::io;

use crate::error::{Cause, Error};

pub fn connection_failed(error: io::Error) -> Error {
    unavailable(format_args!("The connection to PostgreSQL failed: {error}"))
}

/// A failure that a later attempt may not meet.
pub fn unavailable(message: impl std::fmt::Display) -> Error {
    Error::new(Cause::Unavailable, message)
}
