//! Counts every byte that waits for a client against `limits.outbox_total`: frames in outboxes, the results of
//! requests that are still running, and replies over HTTP.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// When the total is used up, an outbox or a request may still take this much, so that a client that keeps
/// up does not wait for those that do not.
pub const GUARANTEED: usize = 16 << 10;
/// Freed room is not announced, as that would cost every write to a socket.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct OutboxBudget {
    pub bytes: AtomicUsize,
    pub most: usize,
    /// Requests wait for room in the order that they came.
    queue: tokio::sync::Mutex<()>,
}

/// Bytes that count for as long as this lives.
pub struct Reservation {
    total: Arc<OutboxBudget>,
    bytes: usize,
}

/// An encoded reply that counts for as long as it lives.
pub struct ReservedReply {
    reply: Vec<u8>,
    reservation: Reservation,
}

impl OutboxBudget {
    pub fn new(most: usize) -> Self {
        Self {
            bytes: 0.into(),
            most,
            queue: Default::default(),
        }
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation {
            total: self.clone(),
            bytes: 0,
        }
    }
}

impl Reservation {
    /// False if others have used up the total. So one reply may pass it, and none is too large ever to be sent.
    pub fn try_grow_to(&mut self, bytes: usize) -> bool {
        if bytes <= GUARANTEED.max(self.bytes) {
            self.grow_to(bytes);
            return true;
        }
        let grown = |total: usize| {
            let others = total - self.bytes;
            if others < self.total.most {
                Some(others + bytes)
            } else {
                None
            }
        };
        let has_room = self
            .total
            .bytes
            .try_update(Ordering::Relaxed, Ordering::Relaxed, grown)
            .is_ok();
        if has_room {
            self.bytes = bytes;
        }
        has_room
    }

    /// Grows whether or not there is room.
    pub fn grow_to(&mut self, bytes: usize) {
        self.resize(bytes.max(self.bytes));
    }

    /// Gives back what it has, so that those who wait cannot block each other, and waits until it can have `bytes`.
    pub async fn wait_for(&mut self, bytes: usize) {
        self.resize(0);
        let total = self.total.clone();
        let _first_in_queue = total.queue.lock().await;
        while !self.try_grow_to(bytes) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Counts a reply in place of the results that it encodes.
    pub fn exchange(&mut self, reply: Vec<u8>) -> ReservedReply {
        self.resize(reply.len());
        let reservation = Reservation {
            total: self.total.clone(),
            bytes: std::mem::take(&mut self.bytes),
        };
        ReservedReply { reply, reservation }
    }

    fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.total
                .bytes
                .fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl ReservedReply {
    pub fn replaced(mut self, reply: Vec<u8>) -> Self {
        self.reservation.exchange(reply)
    }
}

impl Deref for ReservedReply {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.reply
    }
}

impl AsRef<[u8]> for ReservedReply {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}
