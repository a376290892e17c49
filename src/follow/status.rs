//! What each table is doing, for `/ready` and the metrics.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;

use super::blocker::Blocker;
use super::settings::FollowedTable;
use crate::metrics::Gauge;

#[derive(Clone, PartialEq)]
pub enum Phase {
    Streaming,
    /// Its copy is yet to start. With the reason why the last one failed.
    Queued(Option<String>),
    Waiting(Blocker),
    Copying {
        rows: u64,
        expected: u64,
    },
    /// It has been read, and takes in what has changed since.
    CatchingUp,
}

struct Status {
    phase: Phase,
    /// When it stopped streaming.
    since: Instant,
}

/// By each table's name in PostgreSQL.
#[derive(Default)]
pub struct Statuses {
    followed: Mutex<BTreeMap<String, Status>>,
    /// The tables that are wanted and cannot be followed, each with the reason.
    refused: Mutex<BTreeMap<String, String>>,
}

type ByLabels = Family<Vec<(&'static str, String)>, Gauge>;

#[derive(Default)]
pub struct TableMetrics {
    pub state: ByLabels,
    pub held_seconds: ByLabels,
    pub rows: ByLabels,
    pub expected_rows: ByLabels,
    pub blocker: ByLabels,
}

impl Statuses {
    pub fn set(&self, table: &FollowedTable, phase: Phase) {
        let mut followed = self.followed.lock();
        let name = table.to_string();
        let since = match followed.get(&name) {
            Some(old) if old.phase != Phase::Streaming => old.since,
            _ => Instant::now(),
        };
        followed.insert(name, Status { phase, since });
    }

    pub fn set_all(&self, tables: &[FollowedTable], phase: &Phase) {
        for table in tables {
            self.set(table, phase.clone());
        }
    }

    pub fn keep_only(&self, tables: &[FollowedTable]) {
        let mut names: Vec<String> = tables.iter().map(ToString::to_string).collect();
        names.sort();
        self.followed.lock().retain(|name, _| names.binary_search(name).is_ok());
    }

    /// Logs the reasons that are new.
    pub fn set_refused(&self, refused: BTreeMap<String, String>) {
        let mut known = self.refused.lock();
        for (table, reason) in &refused {
            if known.get(table) != Some(reason) {
                tracing::error!(table, reason, "cannot follow the table, and will keep trying");
            }
        }
        *known = refused;
    }

    /// A line for each table that is not simply streaming.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (table, Status { phase, .. }) in &*self.followed.lock() {
            if *phase != Phase::Streaming {
                _ = writeln!(text, "{table}: {phase}");
            }
        }
        for (table, reason) in &*self.refused.lock() {
            _ = writeln!(text, "{table}: refused: {reason}");
        }
        text
    }

    pub fn measure(&self, metrics: &TableMetrics) {
        let TableMetrics {
            state,
            held_seconds,
            rows,
            expected_rows,
            blocker,
        } = metrics;
        for family in [state, held_seconds, rows, expected_rows, blocker] {
            family.clear();
        }
        for (table, Status { phase, since }) in &*self.followed.lock() {
            set(state, table, vec![("state", phase.name().into())], 1);
            let is_held = *phase != Phase::Streaming;
            let seconds = if is_held { since.elapsed().as_secs() } else { 0 };
            set(held_seconds, table, Vec::new(), seconds);
            let (read, expected) = match phase {
                Phase::Copying { rows, expected } => (*rows, *expected),
                _ => (0, 0),
            };
            set(rows, table, Vec::new(), read);
            set(expected_rows, table, Vec::new(), expected);
            match phase {
                Phase::Waiting(found) => set(blocker, table, found.labels(), 1),
                _ => set(blocker, table, Vec::new(), 0),
            }
        }
        for table in self.refused.lock().keys() {
            set(state, table, vec![("state", "refused".into())], 1);
        }
    }
}

fn set(family: &ByLabels, table: &str, mut labels: Vec<(&'static str, String)>, value: u64) {
    // The encoder writes a label as it is given, and a table's name may have any character.
    let escaped = table.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    labels.insert(0, ("table", escaped));
    family.get_or_create(&labels).set(value.cast_signed());
}

impl Phase {
    fn name(&self) -> &'static str {
        match self {
            Self::Streaming => "streaming",
            Self::Queued(_) => "queued",
            Self::Waiting(_) => "waiting",
            Self::Copying { .. } => "copying",
            Self::CatchingUp => "catching_up",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Streaming => f.write_str("streaming"),
            Self::Queued(None) => f.write_str("queued for a copy"),
            Self::Queued(Some(error)) => write!(f, "queued for a copy, after one that failed: {error}"),
            Self::Waiting(blocker) => write!(f, "waiting for {blocker}"),
            Self::Copying { rows, expected } => write!(f, "copying, {rows} of about {expected} rows"),
            Self::CatchingUp => f.write_str("copied, and catching up"),
        }
    }
}
