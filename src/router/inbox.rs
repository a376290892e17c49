//! What other threads ask of the tail, and where that waits for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::catch_up::Backlog;
use super::profile::Costliest;
use super::progress::{Need, Visit};
use super::subscriber::{Subscriber, Subscription};
use super::watchers::Watcher;
use crate::catalog::Place;
use crate::store::{Versionstamp, View};

pub enum Command {
    /// A new plain query or commit feed, and the commit that it starts after.
    Join(Box<Watcher>, View),
    /// A connection that is catching up. It gets its backlog back, with what is left of it.
    Visit(Box<Backlog>, Visit, oneshot::Sender<(Box<Backlog>, Need)>),
    Remove(Arc<Subscription>),
    /// These have a new identity.
    Refresh(Vec<Arc<Subscription>>),
    Wait(Arc<Subscriber>, oneshot::Sender<()>),
    Heartbeat(Arc<Subscriber>),
    Flush(oneshot::Sender<()>),
    Inspect(Place, oneshot::Sender<Costliest>),
    Stop,
}

/// A command, and the commit and the time that the tail must reach before it.
pub struct Message {
    pub versionstamp: Versionstamp,
    pub time: Timestamp,
    pub command: Command,
}

/// Bounded by the subscriptions and requests in flight, which each connection bounds.
#[derive(Default)]
pub struct Inbox {
    state: Mutex<State>,
    wakeup: Condvar,
}

#[derive(Default)]
struct State {
    messages: Vec<Message>,
    /// There is a message, or a commit.
    has_news: bool,
}

impl Inbox {
    pub fn send(&self, command: Command) {
        self.send_at(0, Timestamp::MIN, command);
    }

    pub fn send_at(&self, versionstamp: Versionstamp, time: Timestamp, command: Command) {
        self.state.lock().messages.push(Message {
            versionstamp,
            time,
            command,
        });
        self.wake();
    }

    pub fn wake(&self) {
        self.state.lock().has_news = true;
        self.wakeup.notify_one();
    }

    /// Waits for news, but no longer than `patience`.
    pub fn take(&self, patience: Option<Duration>) -> Vec<Message> {
        let mut state = self.state.lock();
        match patience {
            Some(patience) => {
                _ = self
                    .wakeup
                    .wait_while_for(&mut state, |state| !state.has_news, patience)
            }
            None => self.wakeup.wait_while(&mut state, |state| !state.has_news),
        }
        std::mem::take(&mut *state).messages
    }
}
