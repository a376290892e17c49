//! The open WebSockets, for `INFO FOR LIVE`. The router knows only of those that have subscribed.

use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::Client;
use crate::router::Connected;

#[derive(Default)]
pub struct Roster(Mutex<AHashMap<u64, Arc<Client>>>);

/// Takes a connection off the roster when it is dropped.
pub struct Listed<'a>(&'a Roster, u64);

impl Roster {
    pub fn enter(&self, client: &Arc<Client>) -> Option<Listed<'_>> {
        let id = client.subscriber.as_ref()?.id;
        self.0.lock().insert(id, client.clone());
        Some(Listed(self, id))
    }

    pub(super) fn all(&self) -> Vec<Connected> {
        let clients: Vec<_> = self.0.lock().values().cloned().collect();
        let connected = |client: &Arc<Client>| {
            Some(Connected {
                subscriber: client.subscriber.clone()?,
                caller: client.state.lock().own.caller.clone(),
            })
        };
        clients.iter().filter_map(connected).collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}
