//! Keeps one node's stream of writes from starving a request on another.
//!
//! The winner of a conflict has the newer state first, so it would win the next one too, and a slow
//! transaction would never win. It is therefore the winners that back off. A node whose request keeps losing
//! asks for priority, by a notification, and the others hold back their writes to the tables that it reads.
//!
//! Priority is a lease, renewed while the request runs, so that of a frozen node runs out. Nodes are ranked by their
//! number of conflicts, and yield only to those above them, so they never wait for each other. No commit's
//! correctness rests on any of this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Weak;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::timeout_at;

use crate::catalog::Space;
use crate::log::commit_log::Attempts;
use crate::store::{FinishedTransaction, layout};

const LEASE: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_millis(250);
/// A request's spaces must fit a notification.
const MAX_SPACES: usize = 256;
const MAX_LEASES: usize = 256;

pub struct Priorities {
    node: u64,
    own: Mutex<Own>,
    own_changed: Notify,
    /// Those of the other nodes, by node.
    leases: watch::Sender<BTreeMap<u64, Lease>>,
}

#[derive(Default)]
struct Own {
    starved: Vec<Starved>,
    /// When the other nodes are next to be told.
    due: Option<Instant>,
}

/// A request on this node that has conflicted more than once.
struct Starved {
    handle: Weak<()>,
    conflicts: usize,
    read_spaces: Vec<Space>,
}

/// The notification, which speaks for all requests of a node. One with no spaces withdraws the last.
#[derive(Deserialize, Serialize)]
struct PriorityRequest {
    conflicts: usize,
    node: u64,
    spaces: BTreeSet<u64>,
}

struct Lease {
    request: PriorityRequest,
    expires: Instant,
}

impl Default for Priorities {
    fn default() -> Self {
        Self {
            node: rand::random(),
            own: Mutex::default(),
            own_changed: Notify::new(),
            leases: Default::default(),
        }
    }
}

impl Own {
    fn conflicts(&self) -> usize {
        self.starved.iter().map(|starved| starved.conflicts).max().unwrap_or(0)
    }
}

impl Priorities {
    /// Takes the outcome of an attempt that was not its request's first.
    pub fn record_retry(&self, attempts: &Attempts, read_spaces: Vec<Space>, has_conflicted: bool) {
        let handle = attempts.handle();
        let mut own = self.own.lock();
        let earlier = own.starved.iter().position(|starved| starved.handle.ptr_eq(&handle));
        if earlier.is_none() && !has_conflicted {
            return;
        }
        if let Some(earlier) = earlier {
            own.starved.remove(earlier);
        }
        if has_conflicted {
            own.starved.push(Starved {
                handle,
                conflicts: attempts.conflicts,
                read_spaces,
            });
        }
        own.due = Some(Instant::now());
        drop(own);
        self.own_changed.notify_one();
        // Those that wait here may now rank higher.
        self.leases.send_modify(|_| {});
    }

    /// Returns when [`Self::take_due`] may have something.
    pub async fn until_due(&self) {
        let due = self.own.lock().due;
        match due {
            Some(due) => _ = timeout_at(due.into(), self.own_changed.notified()).await,
            None => self.own_changed.notified().await,
        }
    }

    /// The payload of a notification to send now.
    pub fn take_due(&self) -> Option<String> {
        let now = Instant::now();
        let mut own = self.own.lock();
        if own.due? > now {
            return None;
        }
        own.starved.retain(|starved| starved.handle.strong_count() > 0);
        own.due = if own.starved.is_empty() {
            None
        } else {
            Some(now + RENEWAL)
        };
        let read = own.starved.iter().flat_map(|starved| &starved.read_spaces);
        let tables = read.filter(|space| **space != Space::CATALOG);
        let request = PriorityRequest {
            conflicts: own.conflicts(),
            node: self.node,
            spaces: tables.map(|space| space.0).take(MAX_SPACES).collect(),
        };
        serde_json::to_string(&request).ok()
    }

    pub fn handle_notification(&self, payload: &str) {
        let Ok(request) = serde_json::from_str::<PriorityRequest>(payload) else {
            return;
        };
        if request.node == self.node {
            return;
        }
        let now = Instant::now();
        self.leases.send_modify(|leases| {
            leases.retain(|node, lease| lease.expires > now && *node != request.node);
            if leases.len() < MAX_LEASES && !request.spaces.is_empty() {
                let expires = now + LEASE;
                leases.insert(request.node, Lease { request, expires });
            }
        });
    }

    /// Waits while a node that ranks above this one has priority on a table that the transaction writes.
    pub async fn yield_to_others(&self, transaction: &FinishedTransaction) {
        if self.leases.borrow().is_empty() {
            return;
        }
        let writes = transaction.changes.writes.iter();
        let written: BTreeSet<u64> = writes.map(|write| layout::space_of(&write.key).0).collect();
        let mut leases = self.leases.subscribe();
        loop {
            let now = Instant::now();
            let own_rank = (self.own.lock().conflicts(), self.node);
            let blocks = |Lease { request, expires }: &&Lease| {
                let rank = (request.conflicts, request.node);
                *expires > now && rank > own_rank && !request.spaces.is_disjoint(&written)
            };
            let blocked_until = leases.borrow().values().filter(blocks).map(|lease| lease.expires).max();
            let Some(blocked_until) = blocked_until else { return };
            _ = timeout_at(blocked_until.into(), leases.changed()).await;
        }
    }
}
