//! What answering a request gives. A lone statement's reply is encoded while its commit is being synced.

use std::time::Duration;

use uuid::Uuid;

use super::Turn;
use crate::protocol::Format;
use crate::protocol::envelope;
use crate::router::Pending;
use crate::server::unsent::Counted;
use crate::store::{Store, Versionstamp};
use crate::value::Value;

pub enum Answer {
    Now(Reply),
    Early(EarlyReply),
}

pub struct Reply {
    pub frame: Counted,
    /// To be activated once the frame is in the outbox.
    pub subscriptions: Vec<Pending>,
    /// Kept until then too, so that the next request finds the outbox as full as it is.
    pub(super) _turn: Turn,
}

/// A short reply that tells of a commit which a crash could still take back. Only waiting for that gives its frame.
pub struct EarlyReply {
    pub(super) frame: Counted,
    pub(super) unsynced: Versionstamp,
    pub(super) id: Option<Value>,
    pub(super) session: Option<Uuid>,
    pub(super) format: Format,
    /// `query` reports a failure in the statement's entry, and other methods as their own.
    pub(super) is_query: bool,
}

impl Answer {
    pub async fn frame(self, store: &Store) -> Counted {
        match self {
            Self::Now(reply) => reply.frame,
            Self::Early(reply) => reply.once_durable(store).await,
        }
    }
}

impl EarlyReply {
    pub async fn once_durable(self, store: &Store) -> Counted {
        let result = match store.wait_durable(self.unsynced).await {
            Ok(()) => return self.frame,
            Err(error) if self.is_query => Ok(vec![envelope::statement(Err(error), Duration::ZERO, None, None)].into()),
            Err(error) => Err(error),
        };
        self.frame
            .replaced(envelope::reply(self.id, self.session, result, self.format, false))
    }
}
