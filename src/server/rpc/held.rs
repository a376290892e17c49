//! Lets a statement wait for the copy of a table that it reads.

use tokio::time::{Instant, timeout_at};

use super::client::Client;
use super::context::Context;
use crate::store::Versionstamp;

/// One request's patience with held tables.
#[derive(Default)]
pub struct Patience {
    /// A commit that the last attempt has seen. It starts at 0, so the first wait may end at once.
    seen: Versionstamp,
    /// Set at the first wait.
    deadline: Option<Instant>,
}

impl Client {
    /// After an attempt that met a held table. True once another may go better, and false after `limits.query_timeout`.
    pub(super) async fn wait_for_copy(&self, patience: &mut Patience, context: &mut Context<'_>) -> bool {
        let server = &self.server;
        let time_limit = server.config.limits.query_timeout;
        let deadline = *patience.deadline.get_or_insert_with(|| Instant::now() + time_limit);
        // The user's other statements must not wait with it.
        context.turn.leave();
        let waited = timeout_at(deadline, server.router.redefined_after(patience.seen)).await;
        patience.seen = server.executor.store.durable().versionstamp();
        waited.is_ok()
    }
}
