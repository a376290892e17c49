//! The outcome of authenticating: who the session is, or why it was refused.

use crate::catalog::{Identity, Place};
use crate::error::{Cause, Error};

pub struct Granted {
    pub identity: Identity,
    /// The namespace and database that the session now selects.
    pub place: Place,
    /// Issued by a sign-in.
    pub token: Option<String>,
}

pub fn refused(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::InvalidAuth,
        format_args!("There was a problem with authentication: {why}"),
    )
}
