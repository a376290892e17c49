//! The bytes that wait to be written to one socket, inside one bound for all sockets.
//!
//! They are kept as finished WebSocket frames, in chunks. So a notification is copied once, into its
//! place, and a slice's frames leave in one write.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::unsent::{GUARANTEED, OutboxBudget};
use crate::protocol::{Format, Frame};
use crate::router::Outlet;

const CHUNK: usize = 64 << 10;
/// A chunk starts with room for a few rows and their checkpoint, so that it seldom has to grow.
const FIRST_ROOM: usize = 1 << 10;

/// A WebSocket close code, and why.
pub type Closing = (u16, &'static str);

pub struct Outbox {
    state: Mutex<State>,
    format: Format,
    bytes: AtomicUsize,
    limit: usize,
    total: Arc<OutboxBudget>,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Vec<u8>>,
    /// Added since the counts were last brought up to date.
    added: usize,
    is_closed: bool,
    writer: Option<Waker>,
}

impl State {
    fn append(&mut self, expected_length: usize, write: impl FnOnce(&mut Vec<u8>)) {
        if self.chunks.back().is_none_or(|chunk| chunk.len() >= CHUNK) {
            self.chunks
                .push_back(Vec::with_capacity(expected_length.max(FIRST_ROOM)));
        }
        if let Some(chunk) = self.chunks.back_mut() {
            let before = chunk.len();
            write(chunk);
            self.added += chunk.len() - before;
        }
    }

    /// Starts a frame, which `write` goes on with.
    fn frame(&mut self, opcode: OpCode, length: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.append(length.min(CHUNK) + 10, |chunk| {
            _ = FrameHeader {
                opcode,
                ..FrameHeader::default()
            }
            .format(length as u64, chunk);
            write(chunk);
        });
    }
}

impl Outbox {
    pub fn new(format: Format, limit: usize, total: Arc<OutboxBudget>) -> Self {
        Self {
            state: Mutex::default(),
            format,
            bytes: 0.into(),
            limit,
            total,
            emptied: Notify::new(),
        }
    }

    fn data_opcode(&self) -> OpCode {
        match self.format {
            Format::Json => OpCode::Data(Data::Text),
            Format::Cbor => OpCode::Data(Data::Binary),
        }
    }

    fn add(&self, add: impl FnOnce(&mut State)) {
        if let Some(writer) = self.add_quietly(add) {
            writer.wake();
        }
    }

    fn add_quietly(&self, add: impl FnOnce(&mut State)) -> Option<Waker> {
        let mut state = self.state.lock();
        if state.is_closed {
            return None;
        }
        add(&mut state);
        let added = std::mem::take(&mut state.added);
        self.bytes.fetch_add(added, Ordering::Relaxed);
        self.total.bytes.fetch_add(added, Ordering::Relaxed);
        state.writer.take()
    }

    pub fn reply(&self, message: &[u8]) {
        if let Some(writer) = self.reply_quietly(message) {
            writer.wake();
        }
    }

    /// Gives the writer, if it is asleep, for the caller to wake.
    #[must_use]
    pub fn reply_quietly(&self, message: &[u8]) -> Option<Waker> {
        self.add_quietly(|state| {
            state.frame(self.data_opcode(), message.len(), |_| {});
            // In pieces, so that the memory goes with the count when a client reads only a part.
            for piece in message.chunks(CHUNK) {
                state.append(piece.len(), |chunk| chunk.extend_from_slice(piece));
            }
        })
    }

    /// Whole frames that are already encoded.
    pub fn relay(&self, frames: &[u8]) {
        self.add(|state| state.append(frames.len(), |chunk| chunk.extend_from_slice(frames)));
    }

    pub fn ping(&self) {
        self.add(|state| state.frame(OpCode::Control(Control::Ping), 0, |_| {}));
    }

    /// What is queued is still written, and then a close frame if there is a reason. Nothing more is taken.
    pub fn close(&self, closing: Option<Closing>) {
        self.add(|state| {
            if let Some((code, reason)) = closing {
                state.frame(OpCode::Control(Control::Close), 2 + reason.len(), |chunk| {
                    chunk.extend(code.to_be_bytes().iter().chain(reason.as_bytes()))
                });
            }
            state.is_closed = true;
        });
        self.emptied.notify_waiters();
    }

    /// Waits for something to write; `None` once it is closed and empty. The bytes count until they are `written`.
    pub async fn take(&self) -> Option<Vec<u8>> {
        std::future::poll_fn(|context| {
            let mut state = self.state.lock();
            if state.chunks.is_empty() && !state.is_closed {
                state.writer = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(state.chunks.pop_front())
        })
        .await
    }

    pub fn written(&self, length: usize) {
        let before = self.bytes.fetch_sub(length, Ordering::Relaxed);
        self.total.bytes.fetch_sub(length, Ordering::Relaxed);
        if before > self.limit / 2 && before - length <= self.limit / 2 {
            self.emptied.notify_waiters();
        }
    }

    /// Gives back the bytes of whatever was never written. The writer has stopped.
    pub fn abandon(&self) {
        self.close(None);
        self.state.lock().chunks = VecDeque::new();
        self.total
            .bytes
            .fetch_sub(self.bytes.swap(0, Ordering::Relaxed), Ordering::Relaxed);
    }

    fn fits_total(&self, bytes: usize) -> bool {
        self.queued() + bytes <= GUARANTEED || self.total.bytes.load(Ordering::Relaxed) + bytes <= self.total.most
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

    fn queue(&self, frames: &mut dyn Iterator<Item = Frame>) -> Option<Waker> {
        self.add_quietly(|state| {
            for frame in frames {
                let length = frame.length(self.format);
                state.frame(self.data_opcode(), length, |chunk| frame.write(self.format, chunk));
            }
        })
    }

    async fn drained(&self) -> bool {
        loop {
            let emptied = self.emptied.notified();
            let is_closed = self.state.lock().is_closed;
            match (is_closed, self.queued() <= self.limit / 2) {
                (true, _) => return false,
                (false, true) if self.fits_total(0) => return true,
                // Room in the other outboxes is not announced here.
                (false, true) => tokio::time::sleep(Duration::from_millis(20)).await,
                (false, false) => emptied.await,
            }
        }
    }

    fn shed(&self) {
        self.close(Some((
            1013,
            "This connection fell too far behind. Connect and subscribe again",
        )));
    }
}
