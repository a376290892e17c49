//! Reads the result that a client holds. After a restart or an outage many clients resume from the same
//! commit, so what was read for one is kept for the others.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::stage::lost;
use crate::error::{Cause, Error, Result};
use crate::router::bind::{Binder, Bound, BoundPlan, Sharing};
use crate::router::result::{ResultState, Row};
use crate::router::snapshot::{Rows, Snapshot};
use crate::router::stages::Shown;
use crate::store::Versionstamp;

const CAPACITY: u64 = 64 << 20;
/// Most small results are one user's, and are never asked for again. So each counts as a share of the capacity at least.
const MAX_RESULTS: usize = 512;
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
        let weight = (results + rows.rows.len() * ROW_WEIGHT) as u64;
        weight.max(CAPACITY / MAX_RESULTS as u64)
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
        Self(Cache::with_weighter(MAX_RESULTS, CAPACITY, RowWeights))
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
            let (rows, has_read_clock) = rows_of(&bound, binder).map_err(Uncached::Error)?;
            match rows.map(|rows| Arc::new(Rows { rows, _charge: None })) {
                Some(rows) if !has_read_clock => Ok(rows),
                rows => Err(Uncached::Rows(rows)),
            }
        });
        match read {
            Ok(rows) => Ok(Some(rows)),
            Err(Uncached::Rows(rows)) => Ok(rows),
            Err(Uncached::Error(error)) => Err(error),
        }
    }
}

/// Says also whether they depend on the time.
fn rows_of(bound: &BoundPlan, binder: &Binder) -> Result<(Option<Vec<Row>>, bool)> {
    match &bound.form {
        Bound::Select(select) => binder.evaluate(select, None, |evaluator| {
            Ok((ResultState::load(evaluator)?.rows(), evaluator.runner.has_read_clock()))
        }),
        Bound::Block(own) => binder.run(&bound.viewer, |machine| {
            let shape = own.shape.as_ref().ok_or_else(lost)?;
            let mut rows = Vec::new();
            machine.rows(&own.block.body, &own.answers, &mut |row| {
                rows.push(Shown::row_of(shape, &row, binder.budget)?);
                Ok(())
            })?;
            rows.sort_unstable_by(|a, b| a.entry.key.cmp(&b.entry.key));
            Ok((Some(rows), machine.runner.has_read_clock()))
        }),
    }
}
