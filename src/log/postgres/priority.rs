//! Keeps one node's stream of writes from starving a request on another.
//!
//! The winner of a conflict has the newer state first, so it would win the next one too, and a slow
//! transaction would never win. It is therefore the winners that back off. A node whose request keeps losing
//! *pleads*, by a notification, and the others hold back their writes to the tables that it reads. A plea
//! is renewed while its request runs, so that of a frozen node runs out. Pleas are ranked, and a node gives
//! way only to those above its own, so nodes never wait for each other. No commit's correctness rests on this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::timeout_at;

use crate::catalog::Space;
use crate::log::Attempts;
use crate::store::{FinishedTransaction, layout};

const LIFETIME: Duration = Duration::from_secs(1);
const RENEWAL: Duration = Duration::from_millis(250);
/// Bounds both the spaces of a plea, which must fit a notification, and the pleas that are kept.
const MOST: usize = 256;

pub struct Priorities {
    node: u64,
    own: Mutex<Own>,
    has_news: Notify,
    /// The other nodes' pleas, each with its end.
    heard: watch::Sender<BTreeMap<u64, (Plea, Instant)>>,
}

#[derive(Default)]
struct Own {
    /// Each request that pleads, with its conflicts and what it reads.
    requests: Vec<(Weak<()>, usize, Vec<Space>)>,
    /// When the others are next to be told.
    due: Option<Instant>,
}

/// For all requests of a node. One with no spaces takes the last back.
#[derive(Deserialize, Serialize)]
struct Plea {
    conflicts: usize,
    node: u64,
    spaces: BTreeSet<u64>,
}

impl Default for Priorities {
    fn default() -> Self {
        Self {
            node: rand::random(),
            own: Mutex::default(),
            has_news: Notify::new(),
            heard: Default::default(),
        }
    }
}

impl Own {
    fn conflicts(&self) -> usize {
        self.requests
            .iter()
            .map(|(_, conflicts, _)| *conflicts)
            .max()
            .unwrap_or(0)
    }
}

impl Priorities {
    /// Takes the outcome of an attempt that was not its request's first. `lost` has what it read, if it conflicted.
    pub fn settle(&self, attempts: &Attempts, lost: Option<Vec<Space>>) {
        let request = Arc::downgrade(attempts.life());
        let mut own = self.own.lock();
        let had_pleaded = own
            .requests
            .extract_if(.., |(other, ..)| other.ptr_eq(&request))
            .count()
            > 0;
        if had_pleaded || lost.is_some() {
            own.requests
                .extend(lost.map(|spaces| (request, attempts.conflicts, spaces)));
            own.due = Some(Instant::now());
            drop(own);
            self.has_news.notify_one();
            // Those that wait here may now rank higher.
            self.heard.send_modify(|_| {});
        }
    }

    /// Returns when [`Self::take_due`] may have something.
    pub async fn until_due(&self) {
        let due = self.own.lock().due;
        match due {
            Some(due) => drop(timeout_at(due.into(), self.has_news.notified()).await),
            None => self.has_news.notified().await,
        }
    }

    /// The payload of a notification to send now.
    pub fn take_due(&self) -> Option<String> {
        let now = Instant::now();
        let mut own = self.own.lock();
        own.due.filter(|due| *due <= now)?;
        own.requests.retain(|(request, ..)| request.strong_count() > 0);
        own.due = (!own.requests.is_empty()).then(|| now + RENEWAL);
        let read = own
            .requests
            .iter()
            .flat_map(|(.., spaces)| spaces)
            .filter(|space| **space != Space::CATALOG);
        let spaces = read.map(|space| space.0).take(MOST).collect();
        serde_json::to_string(&Plea {
            conflicts: own.conflicts(),
            node: self.node,
            spaces,
        })
        .ok()
    }

    pub fn hear(&self, payload: &str) {
        let Some(plea) = serde_json::from_str::<Plea>(payload)
            .ok()
            .filter(|plea| plea.node != self.node)
        else {
            return;
        };
        let now = Instant::now();
        self.heard.send_modify(|heard| {
            heard.retain(|node, (_, end)| *end > now && *node != plea.node);
            if heard.len() < MOST && !plea.spaces.is_empty() {
                heard.insert(plea.node, (plea, now + LIFETIME));
            }
        });
    }

    pub async fn give_way(&self, transaction: &FinishedTransaction) {
        if self.heard.borrow().is_empty() {
            return;
        }
        let written: BTreeSet<u64> = transaction
            .changes
            .writes
            .iter()
            .map(|write| layout::space_of(&write.key).0)
            .collect();
        let mut heard = self.heard.subscribe();
        loop {
            let now = Instant::now();
            let rank = (self.own.lock().conflicts(), self.node);
            let is_ahead = |(plea, end): &&(Plea, Instant)| {
                *end > now && (plea.conflicts, plea.node) > rank && !plea.spaces.is_disjoint(&written)
            };
            let Some(end) = heard.borrow().values().filter(is_ahead).map(|(_, end)| *end).max() else {
                return;
            };
            _ = timeout_at(end.into(), heard.changed()).await;
        }
    }
}
