//! Counts the time that flows take, and warns of a costly one that an index could have spared.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Router;
use super::explain::{filed_under, narrowing, why_scanned};
use super::flow::Flow;
use crate::query::syntax::without_text;

/// Many users hold the same query, and their flows turn costly together.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// When the last warning was logged.
#[derive(Default)]
pub struct Warned(Mutex<Option<Instant>>);

impl Warned {
    fn take_turn(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}

impl Router {
    pub(super) fn add_cost(&self, flow: &mut Flow, spent: Duration) {
        let turns_costly = (flow.cost..flow.cost + spent).contains(&self.options.costly_scan);
        flow.cost += spent;
        if turns_costly && narrowing(flow).is_some() && filed_under(flow).is_none() {
            self.stats.costly_scans.inc();
            if self.warned.take_turn() {
                tracing::warn!(
                    time = ?flow.cost,
                    identity = ?flow.query.caller.identity.actor.to_string(),
                    query = ?without_text(&flow.query.live),
                    reason = why_scanned(flow),
                    "a costly subscription is not indexed"
                );
            }
        }
    }
}
