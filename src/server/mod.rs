//! The daemon's outside: listeners, HTTP routes, WebSockets, sessions and RPC. It puts the other
//! layers together.

mod auth;
mod boot;
mod console;
mod head_timeout;
mod http;
mod listener;
mod metrics;
pub mod migrations;
mod outbox;
mod parsed;
mod peer;
mod proxies;
pub mod queries;
mod replies;
mod rpc;
mod shared;
mod socket;
mod tls;
mod transport;
mod unsent;
mod wire;

pub use boot::{Daemon, expected_catalog};

use crate::config::Config;

/// Loads the certificates and the providers' keys as a start would.
pub fn check_keys(config: &Config) -> crate::error::Result<()> {
    tls::acceptor(config)?;
    auth::Authenticator::new(config).map(drop)
}
