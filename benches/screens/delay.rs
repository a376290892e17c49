//! The delay from writing a row, such as a message, to each screen that shows it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::app::TimedRows;
use crate::postgres::Postgres;
use crate::rows::Row;

/// One state of a user's timed result.
pub struct Shown {
    at: Timestamp,
    /// The latest time that it shows for each key.
    newest: BTreeMap<String, Timestamp>,
}

impl Shown {
    pub fn new(timed: &TimedRows, at: Timestamp, rows: &[Row]) -> Self {
        let mut newest = BTreeMap::new();
        for row in rows {
            let time = row.get(timed.time).map_or(Timestamp::MIN, |text| text.parse().unwrap());
            let latest = newest.entry(row[timed.key].clone()).or_insert(time);
            *latest = time.max(*latest);
        }
        Self { at, newest }
    }
}

/// Every delay of every user, the shortest first.
///
/// A server that is behind may skip a message and send only a later one. The skipped one counts as arriving with it.
pub fn all(postgres: &Postgres, shown: &[Vec<Shown>]) -> Vec<Duration> {
    let timed = &postgres.app.timed_rows;
    let mut written: BTreeMap<String, Vec<Timestamp>> = BTreeMap::new();
    for row in postgres.rows(timed.written) {
        written
            .entry(row[timed.key].clone())
            .or_default()
            .push(row[timed.time].parse().unwrap());
    }
    let mut delays: Vec<Duration> = shown.iter().flat_map(|states| of_user(states, &written)).collect();
    delays.sort();
    delays
}

fn of_user(states: &[Shown], written: &BTreeMap<String, Vec<Timestamp>>) -> Vec<Duration> {
    let mut delays = Vec::new();
    // The latest time so far, since a result goes back to an earlier one when its newest row leaves.
    let mut reached: BTreeMap<&String, Timestamp> = BTreeMap::new();
    for state in states {
        // A key that is new to the screen is a channel or a team just joined. Its rows were not on their way.
        reached.retain(|key, _| state.newest.contains_key(*key));
        for (key, &newest) in &state.newest {
            let previous = reached.entry(key).or_insert(newest);
            for &time in written.get(key).into_iter().flatten() {
                if *previous < time && time <= newest {
                    delays.push(state.at.duration_since(time).unsigned_abs());
                }
            }
            *previous = newest.max(*previous);
        }
    }
    delays
}
