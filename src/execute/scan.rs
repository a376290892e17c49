//! Streams the stored rows that a plan finds.

use std::collections::VecDeque;

use ahash::AHashSet;

use super::Runner;
use super::plan::{Keys, Leg, Plan, Sorted};
use crate::error::{Error, Result};
use crate::store::{Entries, Key, KeyRange, Rows, layout};
use crate::value::{Object, cbor};

/// A run of equal values up to this long is turned round in memory; a longer one is read again, forwards.
const SHORT_RUN: usize = 8;

pub enum Next {
    Row,
    /// The rest of this leg is of no use.
    Leg,
    Stop,
}

impl Runner<'_> {
    /// Calls `each` with every row once. It also gets how its leg is sorted, and that leg's number.
    /// Says whether the scan was stopped.
    pub fn scan(&self, plan: &Plan, mut each: impl FnMut(Object, Sorted, usize) -> Result<Next>) -> Result<bool> {
        // A row that the statement rewrites may move into a later leg.
        let may_move = self.met_write() && plan.legs.len() > 1;
        let mut seen = (may_move || plan.may_repeat()).then(AHashSet::<Key>::new);
        let revision = self.revision();
        for (number, leg) in plan.legs.iter().enumerate() {
            for entry in entries(self.rows, leg) {
                let (key, value) = entry?;
                let (key, known) = match leg.index {
                    Some(_) => ([layout::prefix(plan.table.space), value].concat(), None),
                    None => (key, Some(value)),
                };
                self.count_read()?;
                if seen.as_mut().is_some_and(|seen| !seen.insert(key.clone())) {
                    continue;
                }
                let rewritten = self.revision() != revision && self.has_written(&key);
                let bytes =
                    match known.filter(|_| !rewritten).map_or_else(|| self.rows.get(&key), |known| Ok(Some(known)))? {
                        Some(bytes) => bytes,
                        None if rewritten => continue,
                        None => {
                            return Err(Error::storage(format_args!(
                                "An index of table '{}' names a row that is missing. Define it again with OVERWRITE",
                                plan.table.name()
                            )));
                        }
                    };
                match each(cbor::load(&bytes)?, leg.sorted, number)? {
                    Next::Row => {}
                    Next::Leg => break,
                    Next::Stop => return Ok(true),
                }
            }
        }
        Ok(false)
    }
}

fn entries<'a>(rows: &'a dyn Rows, leg: &Leg) -> Entries<'a> {
    match &leg.keys {
        Keys::One(key) => Box::new(rows.get(key).map(|value| Some((key.clone(), value?))).transpose().into_iter()),
        Keys::Range(range) if leg.sorted.regroup => regrouped(rows, range.clone()),
        Keys::Range(range) => rows.scan(range, leg.sorted.reverse),
    }
}

/// An index's entries with values descending and ids ascending.
fn regrouped<'a>(rows: &'a dyn Rows, range: KeyRange) -> Entries<'a> {
    let columns = |(key, id): &(Key, Vec<u8>)| key[..key.len().saturating_sub(id.len())].to_vec();
    let mut backwards = rows.scan(&range, true).peekable();
    let mut run: Entries = Box::new(std::iter::empty());
    Box::new(std::iter::from_fn(move || {
        if let Some(entry) = run.next() {
            return Some(entry);
        }
        let Ok(first) = backwards.peek()? else { return backwards.next() };
        let (prefix, mut short) = (columns(first), VecDeque::new());
        while short.len() <= SHORT_RUN
            && let Some(entry) = backwards.next_if(|entry| entry.as_ref().is_ok_and(|entry| columns(entry) == prefix))
        {
            short.push_front(entry);
        }
        if short.len() <= SHORT_RUN {
            run = Box::new(short.into_iter());
        } else {
            backwards = rows.scan(&KeyRange { start: range.start.clone(), end: prefix.clone() }, true).peekable();
            run = rows.scan(&KeyRange::prefixed(prefix), false);
        }
        run.next()
    }))
}
