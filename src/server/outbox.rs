//! The frames that wait to be written to one socket, counted in bytes, inside one bound for all sockets.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::router::Outlet;

/// A frame costs this much beyond its bytes.
const OVERHEAD: usize = 48;
/// When all outboxes together are full, one may still take this much, so that a connection that keeps
/// up is not parked for those that do not.
const ALWAYS: usize = 16 << 10;

/// A WebSocket close code, and why.
pub type Closing = (u16, &'static str);

pub struct Outbox {
    state: Mutex<State>,
    bytes: AtomicUsize,
    limit: usize,
    total: (Arc<AtomicUsize>, usize),
    emptied: Notify,
}

#[derive(Default)]
struct State {
    frames: Vec<Vec<u8>>,
    ping: bool,
    closing: Option<Closing>,
    writer: Option<Waker>,
}

pub struct Batch {
    pub frames: Vec<Vec<u8>>,
    pub ping: bool,
    /// To be sent after the frames.
    pub closing: Option<Closing>,
}

impl Outbox {
    pub fn new(limit: usize, total: (Arc<AtomicUsize>, usize)) -> Self {
        Self { state: Mutex::default(), bytes: 0.into(), limit, total, emptied: Notify::new() }
    }

    fn tell_writer(&self, change: impl FnOnce(&mut State)) {
        let writer = {
            let mut state = self.state.lock();
            change(&mut state);
            state.writer.take()
        };
        writer.into_iter().for_each(Waker::wake);
    }

    pub fn ping(&self) {
        self.tell_writer(|state| state.ping = true);
    }

    /// What is queued is still written; nothing more is taken.
    pub fn close(&self, closing: Closing) {
        self.tell_writer(|state| _ = state.closing.get_or_insert(closing));
        self.emptied.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closing.is_some()
    }

    /// Waits for something to write. Its bytes count until they are `written`.
    pub async fn take(&self) -> Batch {
        std::future::poll_fn(|context| {
            let mut state = self.state.lock();
            if state.frames.is_empty() && !state.ping && state.closing.is_none() {
                state.writer = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(Batch {
                frames: std::mem::take(&mut state.frames),
                ping: std::mem::take(&mut state.ping),
                closing: state.closing,
            })
        })
        .await
    }

    pub fn written(&self, length: usize) {
        let before = self.bytes.fetch_sub(length + OVERHEAD, Ordering::Relaxed);
        self.total.0.fetch_sub(length + OVERHEAD, Ordering::Relaxed);
        if before > self.limit / 2 && before - length - OVERHEAD <= self.limit / 2 {
            self.emptied.notify_waiters();
        }
    }

    /// Gives back the bytes of whatever was never written. The socket is gone.
    pub fn abandon(&self) {
        self.close((1006, ""));
        self.state.lock().frames = Vec::new();
        self.total.0.fetch_sub(self.bytes.swap(0, Ordering::Relaxed), Ordering::Relaxed);
    }

    fn fits_total(&self, bytes: usize) -> bool {
        self.queued() + bytes <= ALWAYS || self.total.0.load(Ordering::Relaxed) + bytes <= self.total.1
    }
}

#[async_trait]
impl Outlet for Outbox {
    fn queued(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.queued() + bytes <= self.limit && self.fits_total(bytes)
    }

    fn send(&self, frames: &mut dyn Iterator<Item = Vec<u8>>) {
        self.tell_writer(|state| {
            if state.closing.is_none() {
                let mut bytes = 0;
                state.frames.extend(frames.inspect(|frame| bytes += frame.len() + OVERHEAD));
                self.bytes.fetch_add(bytes, Ordering::Relaxed);
                self.total.0.fetch_add(bytes, Ordering::Relaxed);
            }
        });
    }

    async fn drained(&self) -> bool {
        loop {
            let emptied = self.emptied.notified();
            match (self.is_closed(), self.queued() <= self.limit / 2) {
                (true, _) => return false,
                (false, true) if self.fits_total(0) => return true,
                // Room in the other outboxes is not announced here.
                (false, true) => tokio::time::sleep(Duration::from_millis(20)).await,
                (false, false) => emptied.await,
            }
        }
    }

    fn shed(&self) {
        self.close((1013, "This connection fell too far behind. Connect and subscribe again"));
    }
}
