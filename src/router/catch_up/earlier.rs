//! Reads the result that a client holds. After a restart or an outage many clients resume from the same
//! commit, so what was read for one is kept for the others.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::{Cause, Error, Result};
use crate::router::bind::{Binder, Sharing};
use crate::router::result::ResultState;
use crate::router::snapshot::{Rows, Snapshot};
use crate::store::Versionstamp;

const CAPACITY: u64 = 64 << 20;
const EXPECTED_RESULTS: usize = 4096;
const ROW_WEIGHT: usize = 128;

type Key = (u128, Versionstamp);

pub struct EarlierResults(Cache<Key, Arc<Rows>, RowWeights>);

#[derive(Clone)]
struct RowWeights;

impl Weighter<Key, Arc<Rows>> for RowWeights {
    fn weight(&self, _: &Key, rows: &Arc<Rows>) -> u64 {
        let results: usize = rows
            .rows
            .iter()
            .filter_map(|row| row.result.as_ref())
            .map(|result| result.weight())
            .sum();
        (results + (1 + rows.rows.len()) * ROW_WEIGHT) as u64
    }
}

/// Why a result was not put into the cache.
enum Uncached {
    /// It depends on the time, or has no rows to keep.
    Rows(Option<Arc<Rows>>),
    Error(Error),
}

impl Default for EarlierResults {
    fn default() -> Self {
        Self(Cache::with_weighter(EXPECTED_RESULTS, CAPACITY, RowWeights))
    }
}

impl EarlierResults {
    /// The rows of a snapshot, unless it is a filter that is too large to keep. `binder` stands at its position.
    pub fn read(&self, held: &Snapshot, binder: &Binder) -> Result<Option<Arc<Rows>>> {
        match self.read_as(held, Sharing::BetweenUsers, binder) {
            Err(error) if *error.cause() == Cause::NeedsIdentity => self.read_as(held, Sharing::OneUser, binder),
            rows => rows,
        }
    }

    fn read_as(&self, held: &Snapshot, sharing: Sharing, binder: &Binder) -> Result<Option<Arc<Rows>>> {
        let (bound, _) = binder.bind(&held.prepared.call, &held.prepared.viewer, sharing)?;
        let read = self.0.get_or_insert_with(&(bound.key, held.at.versionstamp()), || {
            binder.evaluate(&bound, None, |evaluator| {
                let state = ResultState::load(evaluator).map_err(Uncached::Error)?;
                let rows = state.rows().map(|rows| Arc::new(Rows { rows, _charge: None }));
                match rows {
                    Some(rows) if !evaluator.runner.has_read_clock() => Ok(rows),
                    rows => Err(Uncached::Rows(rows)),
                }
            })
        });
        match read {
            Ok(rows) => Ok(Some(rows)),
            Err(Uncached::Rows(rows)) => Ok(rows),
            Err(Uncached::Error(error)) => Err(error),
        }
    }
}
