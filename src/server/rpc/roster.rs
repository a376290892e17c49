//! The open WebSockets, for `INFO FOR LIVE`. The router knows only of those that have subscribed.

use std::sync::Arc;

use parking_lot::Mutex;
use slab::Slab;

use super::state::State;
use crate::router::{Connected, Subscriber};

/// Bounded by `limits.connections`.
#[derive(Default)]
pub struct Roster(Mutex<Slab<Entry>>);

#[derive(Clone)]
struct Entry {
    subscriber: Arc<Subscriber>,
    state: Arc<Mutex<State>>,
}

/// Takes a connection off the roster when it is dropped.
pub struct Listed<'a> {
    roster: &'a Roster,
    key: usize,
}

impl Roster {
    pub(super) fn add(&self, subscriber: Arc<Subscriber>, state: Arc<Mutex<State>>) -> Listed<'_> {
        let key = self.0.lock().insert(Entry { subscriber, state });
        Listed { roster: self, key }
    }

    pub(super) fn all(&self) -> Vec<Connected> {
        // Copied out, so that the roster is not locked while this waits for a connection's lock.
        let entries: Vec<Entry> = self.0.lock().iter().map(|(_, entry)| entry.clone()).collect();
        let connected = |entry: Entry| {
            let caller = entry.state.lock().own.caller.clone();
            Connected {
                subscriber: entry.subscriber,
                caller,
            }
        };
        entries.into_iter().map(connected).collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.roster.0.lock().remove(self.key);
    }
}
