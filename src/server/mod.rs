//! The daemon's outside: listeners, HTTP routes, WebSockets, sessions and RPC. It puts the other
//! layers together, and is the only one that knows the protocol.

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
mod replies;
mod rpc;
mod socket;
mod tls;
mod unsent;
mod wire;

use std::sync::Arc;

pub use boot::Daemon;
use tokio::sync::watch;

use crate::catalog::PerUser;
use crate::config::Config;
use crate::execute::Executor;
use crate::health::Health;
use crate::pool::Pool;
use crate::router::Router;

/// What `version` says. The official SDKs accept only this prefix and range.
pub const VERSION: &str = concat!("surrealdb-3.2.3+lqrouter.", env!("CARGO_PKG_VERSION"));

/// What every connection shares.
pub struct Server {
    config: Config,
    executor: Arc<Executor>,
    cluster: Option<Arc<crate::log::postgres::PostgresLog>>,
    follower: Option<crate::follow::Follower>,
    router: Arc<Router>,
    health: Arc<Health>,
    pool: Pool,
    auth: auth::Authenticator,
    parsed: parsed::Cache,
    seats: PerUser<rpc::Seats>,
    metrics: metrics::Metrics,
    roster: rpc::Roster,
    replies: replies::Replies,
    outboxes: Arc<unsent::Total>,
    /// Set once the daemon is shutting down.
    draining: watch::Sender<bool>,
}

/// Loads the certificates and the providers' keys as a start would.
pub fn check_keys(config: &Config) -> crate::error::Result<()> {
    tls::acceptor(config)?;
    auth::Authenticator::new(config).map(drop)
}
