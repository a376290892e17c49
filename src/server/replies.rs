//! Sends the replies that were encoded ahead of their sync, once it is done.
//!
//! This is one task on a socket thread. So a sync wakes that thread once for its whole group, and the pool not at all.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::outbox::Outbox;
use super::rpc::EarlyReply;
use crate::store::Store;

/// Bounded by the requests in flight: each reply keeps its place among those of its connection.
pub struct Replies(mpsc::UnboundedSender<(EarlyReply, Arc<Outbox>, OwnedSemaphorePermit)>);

impl Replies {
    pub fn start(store: Arc<Store>) -> Self {
        let (sender, mut held) = mpsc::unbounded_channel();
        let replies = Self(sender);
        tokio::spawn(async move {
            while let Some((reply, outbox, permit)) = held.recv().await {
                outbox.reply(&reply.once_durable(&store).await);
                drop(permit);
            }
        });
        replies
    }

    pub fn hold(&self, reply: EarlyReply, outbox: Arc<Outbox>, permit: OwnedSemaphorePermit) {
        _ = self.0.send((reply, outbox, permit));
    }
}
