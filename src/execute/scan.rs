//! Streams the stored rows that an access path finds.

use std::collections::VecDeque;

use ahash::AHashSet;

use super::Runner;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::plan::access::{AccessPath, Keys, RangeScan};
use crate::plan::order::{Found, Next};
use crate::store::{Entries, Key, KeyRange, Rows, layout};
use crate::value::{Object, cbor, key};

/// A run of equal values up to this long is turned round in memory; a longer one is read again, forwards.
const SHORT_RUN: usize = 8;

/// How far a scan has come. One that reads forwards can be stopped, and taken up again from here.
#[derive(Default)]
pub struct ScanPosition {
    range: usize,
    /// The last key that was read in that range.
    last_key: Option<Key>,
    /// The rows so far, if the access path can meet one twice.
    seen: AHashSet<Key>,
}

impl Runner<'_> {
    /// Calls `each` with every row once. Says whether `each` stopped the scan.
    pub fn scan(&self, path: &AccessPath, each: impl FnMut(Object, Found) -> Result<Next>) -> Result<bool> {
        self.scan_from(path, &mut ScanPosition::default(), each)
    }

    pub fn scan_from(
        &self,
        path: &AccessPath,
        position: &mut ScanPosition,
        mut each: impl FnMut(Object, Found) -> Result<Next>,
    ) -> Result<bool> {
        self.refuse_held(path.table)?;
        // A row that the statement rewrites may move into a later range.
        let may_repeat = path.may_repeat() || (self.tried_to_write() && path.ranges.len() > 1);
        let revision = self.revision();
        while let Some(range) = path.ranges.get(position.range) {
            let found = Found {
                range: position.range,
                presorted: range.presorted,
            };
            for entry in entries(self.rows, range, position.last_key.take()) {
                let (entry_key, value) = entry?;
                self.count_read()?;
                // An index entry's value is the key of its row, within the table.
                let (row_key, bytes) = match range.index {
                    Some(_) => ([layout::prefix(path.table.space), value].concat(), None),
                    None => (entry_key.clone(), Some(value)),
                };
                if may_repeat && !position.seen.insert(row_key.clone()) {
                    continue;
                }
                let is_rewritten = self.revision() != revision && self.has_written(&row_key);
                let row = match bytes {
                    Some(bytes) if !is_rewritten => Some(cbor::load(&bytes)?),
                    _ => self.rows.row_with_key(&row_key)?,
                };
                let row = match row {
                    Some(row) => row,
                    None if is_rewritten => continue,
                    None => return Err(broken_index(path.table)),
                };
                match each(row, found)? {
                    Next::Row => {}
                    Next::Range => break,
                    Next::Stop => {
                        position.last_key = Some(entry_key);
                        return Ok(true);
                    }
                }
            }
            position.range += 1;
        }
        Ok(false)
    }
}

fn broken_index(table: &Table) -> Error {
    Error::storage(format_args!(
        "An index of table '{}' names a row that is missing. Define it again with OVERWRITE",
        table.name()
    ))
}

/// A range's entries or, with `after`, those that follow that key.
fn entries<'a>(rows: &'a dyn Rows, range: &RangeScan, after: Option<Key>) -> Entries<'a> {
    match (&range.keys, after) {
        (Keys::One(_), Some(_)) => Box::new(std::iter::empty()),
        (Keys::One(key), None) => {
            let entry = rows.get(key).map(|value| Some((key.clone(), value?)));
            Box::new(entry.transpose().into_iter())
        }
        (Keys::Range(keys), Some(after)) => rows.scan(
            &KeyRange {
                start: key::after(&after),
                end: keys.end.clone(),
            },
            false,
        ),
        (Keys::Range(keys), None) if range.presorted.regroup => regrouped(rows, keys.clone()),
        (Keys::Range(keys), None) => rows.scan(keys, range.presorted.reverse),
    }
}

/// An index's entries with values descending and ids ascending.
fn regrouped<'a>(rows: &'a dyn Rows, range: KeyRange) -> Entries<'a> {
    // An entry's key ends with its value, which is the row's id.
    let columns = |(key, id): &(Key, Vec<u8>)| key[..key.len().saturating_sub(id.len())].to_vec();
    let mut backwards = rows.scan(&range, true).peekable();
    let mut run: Entries = Box::new(std::iter::empty());
    Box::new(std::iter::from_fn(move || {
        if let Some(entry) = run.next() {
            return Some(entry);
        }
        let Ok(first) = backwards.peek()? else {
            return backwards.next();
        };
        let prefix = columns(first);
        let mut short = VecDeque::new();
        while short.len() <= SHORT_RUN
            && let Some(entry) = backwards.next_if(|entry| entry.as_ref().is_ok_and(|entry| columns(entry) == prefix))
        {
            short.push_front(entry);
        }
        if short.len() <= SHORT_RUN {
            run = Box::new(short.into_iter());
        } else {
            backwards = rows
                .scan(
                    &KeyRange {
                        start: range.start.clone(),
                        end: prefix.clone(),
                    },
                    true,
                )
                .peekable();
            run = rows.scan(&KeyRange::prefixed(prefix), false);
        }
        run.next()
    }))
}
