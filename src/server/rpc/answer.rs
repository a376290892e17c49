//! What answering a request gives. A lone statement's reply is encoded while its commit is being synced.

use uuid::Uuid;

use super::turn::Turn;
use crate::error::Error;
use crate::protocol::{Format, Reply, StatementResult};

use crate::router::Pending;
use crate::server::unsent::ReservedReply;
use crate::store::{Store, Versionstamp};
use crate::value::Value;

pub enum Answer {
    Now(ReadyReply),
    Early(EarlyReply),
}

/// A reply that can be sent at once.
pub struct ReadyReply {
    pub frame: ReservedReply,
    /// To be activated once the frame is in the outbox.
    pub subscriptions: Vec<Pending>,
    /// Kept until then too, so that the next request finds the outbox as full as it is.
    pub(super) _turn: Turn,
}

/// A short reply that tells of a commit which a crash could still take back. Only waiting for that gives its frame.
pub struct EarlyReply {
    pub(super) frame: ReservedReply,
    pub(super) unsynced: Versionstamp,
    pub(super) id: Option<Value>,
    pub(super) session: Option<Uuid>,
    pub(super) format: Format,
    /// `query` reports a failure in the statement's entry, and other methods as their own.
    pub(super) is_query: bool,
}

impl Answer {
    pub async fn frame(self, store: &Store) -> ReservedReply {
        match self {
            Self::Now(reply) => reply.frame,
            Self::Early(reply) => reply.once_durable(store).await,
        }
    }
}

impl EarlyReply {
    pub async fn once_durable(self, store: &Store) -> ReservedReply {
        let result = match store.wait_durable(self.unsynced).await {
            Ok(()) => return self.frame,
            Err(error) if self.is_query => Ok(vec![Value::from(StatementResult::failed(error))].into()),
            Err(error) => Err(error),
        };
        let reply = Reply {
            id: self.id,
            session: self.session,
            result,
        };
        self.frame.replaced(reply.encode(self.format))
    }
}

/// What a client is told of a panic.
pub fn bug() -> Error {
    Error::invalid("The server hit a bug while it served this request. Its log has the details")
}
