//! Writes one subscription's frames as server-sent events. A checkpoint's `id` is `handle.cursor`.

use std::sync::Arc;
use std::task::Waker;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::object;
use crate::protocol::{Action, Frame};
use crate::router::Outlet;
use crate::server::outbox::Outbox;
use crate::value::Value;

pub struct EventOutlet {
    outbox: Arc<Outbox>,
    /// That of the last `READY`, unless a `RESET` has come since.
    handle: Mutex<Option<String>>,
}

/// What `Last-Event-ID` stands for. One that is malformed leads to a `RESET`.
pub fn since_of(event_id: &str) -> Value {
    if event_id.is_empty() {
        return Value::None;
    }
    let (handle, cursor) = event_id.split_once('.').unwrap_or_default();
    object! { "handle" => handle, "cursor" => cursor }.into()
}

/// A notice may have kept only its bytes, so a field is read from those.
fn text_field(json: &[u8], name: &str) -> Option<String> {
    let frame: serde_json::Value = serde_json::from_slice(json).ok()?;
    frame[name].as_str().map(String::from)
}

impl EventOutlet {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self {
            outbox,
            handle: Mutex::default(),
        }
    }

    /// The `id` of a frame's event, if it has one.
    fn event_id(&self, action: Action, json: &[u8]) -> Option<String> {
        let mut handle = self.handle.lock();
        match action {
            Action::Ready => {
                *handle = text_field(json, "handle");
                None
            }
            // An empty id makes a browser forget the last, whose rows are void now.
            Action::Reset => {
                *handle = None;
                Some(String::new())
            }
            Action::Checkpoint => Some(format!("{}.{}", handle.as_ref()?, text_field(json, "cursor")?)),
            _ => None,
        }
    }
}

#[async_trait]
impl Outlet for EventOutlet {
    fn queued(&self) -> usize {
        self.outbox.queued()
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.outbox.has_room(bytes)
    }

    fn queue(&self, frames: &mut dyn Iterator<Item = Frame>) -> Option<Waker> {
        for frame in frames {
            let action = frame.notice.action;
            // JSON has no line break outside of an escape, so it is one line of `data`.
            let mut event = b"data: ".to_vec();
            let start = event.len();
            frame.write_bare_json(&mut event);
            if let Some(id) = self.event_id(action, &event[start..]) {
                event.extend_from_slice(format!("\nid: {id}").as_bytes());
            }
            event.extend_from_slice(b"\n\n");
            self.outbox.relay(&event);
            if action == Action::Killed {
                self.outbox.close(None);
            }
        }
        None
    }

    async fn drained(&self) -> bool {
        self.outbox.drained().await
    }

    fn shed(&self) {
        self.outbox.close(None);
    }
}
