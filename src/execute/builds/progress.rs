//! How far a build has come, and its next batch of rows.
//!
//! A build's space holds one row, with the fields of [`Progress`], and at most one other key: see [`note_failure`].

use std::time::{Duration, Instant};

use crate::catalog::{Build, Space, Table};
use crate::error::{Error, Result};
use crate::object;
use crate::store::{Key, KeyRange, Rows, Transaction, View, layout};
use crate::value::{Object, RecordId, Value, cbor, key};

/// A batch ends at the first of these. A writer that conflicts with one may have to wait for it.
const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;
const BATCH_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    /// The builder that took the last step. 0 before the first.
    pub builder: i64,
    pub rows: i64,
    /// The place in a view's FROM of the table that is being read.
    pub source: usize,
    /// The record key of the last row that was read from it, if any.
    pub after: Key,
}

fn row_id() -> RecordId {
    RecordId::new("build", Value::Int(0))
}

impl Progress {
    pub fn load(rows: &dyn Rows, build: Space) -> Result<Self> {
        let row = rows.row(build, &row_id())?.unwrap_or_default();
        let number = |name: &str| row.field(name).as_int().unwrap_or(0);
        Ok(Self {
            builder: number("builder"),
            rows: number("rows"),
            source: number("source") as usize,
            after: match row.field("after") {
                Value::Bytes(after) => after.to_vec(),
                _ => Key::new(),
            },
        })
    }

    pub fn save(&self, transaction: &Transaction, build: Space) -> Result<()> {
        let row = object! {
            "id" => row_id(),
            "builder" => self.builder,
            "rows" => self.rows,
            "source" => self.source,
            "after" => Value::Bytes(self.after.clone().into()),
        };
        transaction.put_row(build, row_id(), transaction.row(build, &row_id())?, Some(row))
    }

    /// Calls `each` with the next batch of a table's rows, and moves past them.
    pub fn read_batch(
        &mut self,
        view: &View,
        table: &Table,
        mut each: impl FnMut(&RecordId, &Object) -> Result<()>,
    ) -> Result<Batch> {
        let started = Instant::now();
        let prefix = layout::prefix(table.space);
        let mut keys = KeyRange::space(table.space);
        if !self.after.is_empty() {
            keys.start = key::after(&[&prefix[..], &self.after[..]].concat());
        }
        let mut size = 0;
        for (count, entry) in (1..).zip(view.scan(&keys, false)) {
            let (row_key, bytes) = entry?;
            let row = cbor::load(&bytes)?;
            each(row.id().ok_or_else(|| Error::storage("A stored row has no id"))?, &row)?;
            self.rows += 1;
            size += bytes.len();
            if count >= BATCH_ROWS || size >= BATCH_BYTES || started.elapsed() >= BATCH_TIME {
                self.after = row_key[prefix.len()..].to_vec();
                keys.end = key::after(&row_key);
                return Ok(Batch { keys, is_last: false });
            }
        }
        self.after.clear();
        Ok(Batch { keys, is_last: true })
    }
}

pub struct Batch {
    keys: KeyRange,
    pub is_last: bool,
}

impl Batch {
    /// Has the transaction conflict with writes to these rows, and to no others of the table.
    pub fn note_read(&self, transaction: &Transaction) {
        drop(transaction.scan(&self.keys, false));
    }
}

/// Whether a table has more than a batch, and so is too large to go through while others wait.
pub fn is_large(view: &View, table: &Table) -> Result<bool> {
    let mut size = 0;
    for (count, entry) in (1..).zip(view.scan(&KeyRange::space(table.space), false)) {
        size += entry?.1.len();
        if count > BATCH_ROWS || size > BATCH_BYTES {
            return Ok(true);
        }
    }
    Ok(false)
}

fn failure_key(build: Space) -> Key {
    layout::extended(layout::prefix(build), &Value::Int(1))
}

/// For a writer that cannot be refused: has the build fail at its next step. `None` takes that back.
pub fn note_failure(transaction: &Transaction, build: Space, error: Option<&Error>) -> Result<()> {
    let before = transaction.get(&failure_key(build))?;
    transaction.put(failure_key(build), before, error.map(|error| error.message().into()))
}

pub fn check_no_failure(transaction: &Transaction, build: Space) -> Result<()> {
    match transaction.get(&failure_key(build))? {
        Some(message) => Err(Error::invalid(String::from_utf8_lossy(&message))),
        None => Ok(()),
    }
}

/// What INFO says of a build. The names are SurrealDB's.
pub fn describe(rows: &dyn Rows, build: &Build) -> Result<Value> {
    let building = match &build.failure {
        Some(failure) => object! { "status" => "error", "error" => failure.clone() },
        None => object! { "status" => "indexing", "initial" => Progress::load(rows, build.space)?.rows },
    };
    Ok(object! { "building" => building }.into())
}
