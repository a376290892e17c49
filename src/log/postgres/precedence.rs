//! Keeps one node's writes to a hot row from starving another's.
//!
//! The winner of a conflict has the newer state first, so it would win the next one too. It is therefore
//! the winners that back off: a request that keeps losing *pleads*, by a notification, and for a moment
//! other nodes hold back writes to its tables that have lost less often. The moment doubles with each loss.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::proposal::Proposal;
use crate::catalog::Space;
use crate::store::{Transaction, layout};

/// A request pleads when it loses after this many conflicts.
const LEAST_CONFLICTS: usize = 2;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Bounds both the spaces of a plea, which must fit a notification, and the pleas that are kept.
const MOST: usize = 64;

pub struct Precedence {
    node: u64,
    unsent: Mutex<Option<Plea>>,
    heard: Mutex<Vec<(Plea, Instant)>>,
}

#[derive(Deserialize, Serialize)]
pub struct Plea {
    node: u64,
    conflicts: usize,
    spaces: Vec<u64>,
}

impl Default for Precedence {
    fn default() -> Self {
        Self { node: rand::random(), unsent: Mutex::default(), heard: Mutex::default() }
    }
}

impl Precedence {
    /// What to plead if this attempt conflicts too.
    pub fn plea(&self, proposal: &Proposal, conflicts: usize) -> Option<Plea> {
        let spaces = proposal.read_spaces.iter().filter(|space| **space != Space::CATALOG).take(MOST);
        (conflicts >= LEAST_CONFLICTS).then(|| Plea {
            node: self.node,
            conflicts: conflicts + 1,
            spaces: spaces.map(|space| space.0).collect(),
        })
    }

    pub fn plead(&self, plea: Plea) {
        let mut unsent = self.unsent.lock();
        *unsent = unsent.take().into_iter().chain([plea]).max_by_key(|plea| plea.conflicts);
    }

    /// The payload of a notification that is due.
    pub fn take_unsent(&self) -> Option<String> {
        serde_json::to_string(&self.unsent.lock().take()?).ok()
    }

    pub fn hear(&self, payload: &str) {
        let Some(plea) = serde_json::from_str::<Plea>(payload).ok().filter(|plea| plea.node != self.node) else {
            return;
        };
        let pause = Duration::from_millis(1 << plea.conflicts.saturating_sub(LEAST_CONFLICTS).min(16));
        let (now, mut heard) = (Instant::now(), self.heard.lock());
        heard.retain(|(_, until)| *until > now);
        if heard.len() < MOST {
            heard.push((plea, now + pause.min(LONGEST_PAUSE)));
        }
    }

    pub async fn give_way(&self, transaction: &Transaction, conflicts: usize) {
        let (now, writes) = (Instant::now(), &transaction.changes.writes);
        let is_ahead = |(plea, until): &&(Plea, Instant)| {
            *until > now
                && plea.conflicts > conflicts
                && writes.iter().any(|write| plea.spaces.contains(&layout::space_of(&write.key).0))
        };
        let until = self.heard.lock().iter().filter(is_ahead).map(|(_, until)| *until).max();
        if let Some(until) = until {
            tokio::time::sleep_until(until.into()).await;
        }
    }
}
