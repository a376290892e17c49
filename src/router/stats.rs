//! What the router counts.

use strum::VariantArray;

use super::reason::Reason;
use crate::metrics::{Counter, Gauge, Histogram, Labelled, seconds};

pub struct Stats {
    pub subscriptions: Gauge,
    /// Watchers, and the nodes of SYNC results. The metrics call both a flow.
    pub flows: Gauge,
    /// Those that no term narrows, so that each change of their table is tested against them.
    pub scanned_flows: Gauge,
    /// Those of them whose evaluation has added up to `Options::costly_scan`.
    pub costly_scans: Counter,
    /// Of SYNC results and of their subqueries.
    pub nodes: Gauge,
    pub node_loads: Counter,
    /// Times that a slice made a node do anything.
    pub node_evaluations: Counter,
    /// Frames that slices have made, each once for all who share it.
    pub encodings: Counter,
    pub index_entries: Gauge,
    pub state_bytes: Gauge,
    /// The part of that which guests pay for.
    pub guest_state_bytes: Gauge,
    pub held: Gauge,
    pub parked: Gauge,
    pub parkings: Counter,
    pub changes: Counter,
    /// Pairs of a change and a live query that the index could not rule out.
    pub candidates: Counter,
    pub refolds: Counter,
    pub notifications: Counter,
    /// Times that a slice had frames for a connection.
    pub flushes: Counter,
    pub resets: Counter,
    pub endings: Labelled<&'static str>,
    /// Partitions run, by worker.
    pub partitions: Labelled<usize>,
    /// From a slice's first commit to its frames being in the outboxes.
    pub delay_seconds: Histogram,
}

impl Stats {
    pub fn new(workers: usize) -> Self {
        Self {
            subscriptions: Gauge::default(),
            flows: Gauge::default(),
            scanned_flows: Gauge::default(),
            costly_scans: Counter::default(),
            nodes: Gauge::default(),
            node_loads: Counter::default(),
            node_evaluations: Counter::default(),
            encodings: Counter::default(),
            index_entries: Gauge::default(),
            state_bytes: Gauge::default(),
            guest_state_bytes: Gauge::default(),
            held: Gauge::default(),
            parked: Gauge::default(),
            parkings: Counter::default(),
            changes: Counter::default(),
            candidates: Counter::default(),
            refolds: Counter::default(),
            notifications: Counter::default(),
            flushes: Counter::default(),
            resets: Counter::default(),
            endings: zeroed("reason", Reason::VARIANTS.iter().map(|reason| reason.name())),
            partitions: zeroed("worker", 0..workers),
            delay_seconds: seconds(),
        }
    }
}

/// So that each series exists before its first event.
fn zeroed<L: Clone + Eq + std::hash::Hash>(label: &'static str, values: impl IntoIterator<Item = L>) -> Labelled<L> {
    let counters = Labelled::default();
    values
        .into_iter()
        .for_each(|value| drop(counters.get_or_create(&[(label, value)])));
    counters
}
