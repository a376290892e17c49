//! What other threads ask of the tail, and where that waits for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::engine::Engine;
use super::flow::Flow;
use super::inspect::Standings;
use super::{Subscriber, Subscription};
use crate::catalog::Place;
use crate::clock;
use crate::store::{Versionstamp, View};

pub enum Command {
    /// A plain subscription or a commit feed, as a flow at its starting point.
    Join(Box<Flow>, View),
    /// A lane's engine. It comes back if it cannot be merged yet.
    Attach(Arc<Subscriber>, Box<Engine>, oneshot::Sender<Option<Box<Engine>>>),
    Park(Arc<Subscriber>),
    Remove(Arc<Subscription>),
    /// These have a new identity.
    Refresh(Vec<Arc<Subscription>>),
    /// For `wait`, or else for a heartbeat.
    Checkpoint(Arc<Subscriber>, Option<oneshot::Sender<()>>),
    Flush(oneshot::Sender<()>),
    Inspect(Place, oneshot::Sender<Standings>),
    Stop,
}

/// A command, and the position and time that must be reached before it.
pub struct Letter {
    pub versionstamp: Versionstamp,
    pub time: Timestamp,
    pub command: Command,
}

/// Bounded by the subscriptions and requests in flight, which each connection bounds.
#[derive(Default)]
pub struct Inbox {
    /// The letters, and whether there is news of any kind.
    state: Mutex<(Vec<Letter>, bool)>,
    bell: Condvar,
}

impl Inbox {
    pub fn send(&self, versionstamp: Versionstamp, command: Command) {
        self.state.lock().0.push(Letter { versionstamp, time: Timestamp::MIN, command });
        self.ring();
    }

    /// The command also waits for the engine's clock to reach the present.
    pub fn send_timed(&self, versionstamp: Versionstamp, command: Command) {
        self.state.lock().0.push(Letter { versionstamp, time: clock::now(), command });
        self.ring();
    }

    pub fn ring(&self) {
        self.state.lock().1 = true;
        self.bell.notify_one();
    }

    pub fn take(&self, patience: Option<Duration>) -> Vec<Letter> {
        let mut state = self.state.lock();
        match patience {
            Some(patience) => drop(self.bell.wait_while_for(&mut state, |state| !state.1, patience)),
            None => self.bell.wait_while(&mut state, |state| !state.1),
        }
        std::mem::take(&mut *state).0
    }
}
