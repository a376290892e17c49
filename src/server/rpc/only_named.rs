//! `queries.only_named`: users and guests reach data through named queries alone.

use super::client::Client;
use crate::error::{Cause, Error, Result};
use crate::execute::Caller;
use crate::protocol::Method;

/// A method that is not listed here is refused, also one that is added later.
fn is_allowed(method: &Method) -> bool {
    matches!(
        method,
        Method::Named
            | Method::Ping
            | Method::Version
            | Method::Hello
            | Method::Use
            | Method::Signin
            | Method::Signup
            | Method::Authenticate
            | Method::Whoami
            | Method::Invalidate
            | Method::Reset
            | Method::Attach
            | Method::Detach
            | Method::Sessions
            | Method::Wait
            | Method::Kill
            | Method::Unknown(_)
    )
}

impl Client {
    pub(super) fn check_method(&self, method: &Method, Caller { identity, .. }: &Caller) -> Result<()> {
        if !self.server.config.queries.only_named || identity.is_system() || is_allowed(method) {
            return Ok(());
        }
        Err(Error::new(
            Cause::NotAllowed(identity.actor.to_string(), "Process", "Query".into()),
            format_args!(
                "`{method}` is not allowed: this server has `queries.only_named`. Call a named query, with the method `named`"
            ),
        ))
    }
}
