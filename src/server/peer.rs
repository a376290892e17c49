//! The other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

/// Who is on the other end, and through which listener.
#[derive(Clone)]
pub struct Peer {
    pub address: SocketAddr,
    /// May be a system user, and see the metrics and the console.
    pub is_admin: bool,
    /// Its place among `limits.connections`, which a WebSocket keeps.
    pub _permit: Arc<OwnedSemaphorePermit>,
}
