//! A transaction as `lq.commit` takes it.
//!
//! PostgreSQL's check for conflicts may err towards yes: it sees only the beginning of a key, and only
//! the space where keys are many. The node then judges exactly, once it has the commits in question.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::format;
use super::tail::Position;
use crate::catalog::Space;
use crate::error::{Cause, Error, Result};
use crate::postgres::{array, oid, put_field};
use crate::store::{FinishedTransaction, Key, KeyRange, ReadSet, layout};

/// Comparing two lists in PostgreSQL is quadratic.
const MAX_KEYS: usize = 256;
const KEY_BEGINNING: usize = 128;
/// PostgreSQL takes no message of 1 GiB, and holds several copies of one.
const LARGEST: usize = 512 << 20;
const FIELDS: u32 = 13;

pub struct EncodedTransaction {
    /// The fields of `lq.txn` after the base.
    fields: Vec<u8>,
    pub read_keys: Vec<Key>,
    pub read_spaces: Vec<Space>,
    pub touched: Vec<Key>,
}

impl EncodedTransaction {
    pub fn of(transaction: &FinishedTransaction) -> Result<Self> {
        let FinishedTransaction { reads, changes, .. } = transaction;
        let mut read_keys: Vec<Key> = reads.definition_keys().map(|key| beginning(&key)).collect();
        let read_spaces = distinct(reads.spaces().chain(read_keys.iter().map(|key| layout::space_of(key))));
        let read_ranges = if reads.keys.len() + reads.ranges.len() <= MAX_KEYS {
            read_keys.extend(reads.keys.iter().map(|key| beginning(key)));
            bounds(reads)
        } else {
            distinct(reads.spaces())
                .into_iter()
                .map(KeyRange::space)
                .flat_map(|all| [all.start, all.end])
                .collect()
        };
        let written = changes.writes.iter().map(|write| &write.key);
        let (touched, swept) = if written.len() <= MAX_KEYS {
            (written.map(|key| beginning(key)).collect(), Vec::new())
        } else {
            (Vec::new(), distinct(written.map(|key| layout::space_of(key))))
        };
        let kept = || {
            changes
                .writes
                .iter()
                .filter_map(|write| Some((&write.key, write.after.as_ref()?)))
        };
        let removed = changes.writes.iter().filter(|write| write.after.is_none());
        let keys = |keys: &[Key]| array(oid::BYTEA, keys);
        let spaces = |spaces: &[Space]| array(oid::INT8, spaces.iter().map(|space| space.0.to_be_bytes()));

        let mut fields = Vec::with_capacity(1024);
        let mut add = |oid, value: &[u8]| {
            if fields.len() + value.len() > LARGEST {
                let message = "The transaction takes more than 512MiB in the cluster's log. Split it";
                return Err(Error::new(Cause::Limit, message));
            }
            put_field(&mut fields, oid, value);
            Ok(())
        };
        add(oid::UUID, Uuid::new_v4().as_bytes())?;
        add(oid::BYTEA_ARRAY, &keys(&read_keys))?;
        add(oid::BYTEA_ARRAY, &keys(&read_ranges))?;
        add(oid::INT8_ARRAY, &spaces(&read_spaces))?;
        add(oid::BYTEA_ARRAY, &keys(&touched))?;
        add(oid::INT8_ARRAY, &spaces(&swept))?;
        add(
            oid::BYTEA_ARRAY,
            &array(oid::BYTEA, kept().map(|(key, _)| format::record_key(key))),
        )?;
        add(
            oid::BYTEA_ARRAY,
            &array(oid::BYTEA, kept().map(|(key, value)| format::doc(key, value))),
        )?;
        add(
            oid::BYTEA_ARRAY,
            &array(oid::BYTEA, removed.map(|write| format::record_key(&write.key))),
        )?;
        add(oid::INT8_ARRAY, &spaces(&transaction.retired_spaces()?))?;
        add(oid::BYTEA, &format::entry(changes))?;
        Ok(Self {
            fields,
            read_keys,
            read_spaces,
            touched,
        })
    }

    pub fn size(&self) -> usize {
        self.fields.len()
    }

    /// An `lq.txn`, to be checked against the commits after `base`.
    pub fn on(&self, base: Position) -> Vec<u8> {
        let mut out = Vec::with_capacity(36 + self.fields.len());
        out.extend(FIELDS.to_be_bytes());
        put_field(&mut out, oid::INT8, &base.versionstamp.to_be_bytes());
        put_field(&mut out, oid::INT8, &base.time.to_be_bytes());
        out.extend_from_slice(&self.fields);
        out
    }
}

fn distinct(spaces: impl Iterator<Item = Space>) -> Vec<Space> {
    spaces.collect::<BTreeSet<_>>().into_iter().collect()
}

fn beginning(key: &[u8]) -> Key {
    key[..key.len().min(KEY_BEGINNING)].to_vec()
}

/// Starts and ends, in order, of ranges that hold the beginning of every key in the ranges that were read.
fn bounds(reads: &ReadSet) -> Vec<Key> {
    let mut bounds: Vec<Key> = Vec::new();
    for (start, end) in &reads.ranges {
        // One byte more, so that the end stays above a key that begins as it does.
        let start = beginning(start);
        let end = end[..end.len().min(KEY_BEGINNING + 1)].to_vec();
        match bounds.last_mut() {
            Some(last) if *last >= start => *last = end,
            _ => bounds.extend([start, end]),
        }
    }
    bounds
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..Default::default() })]
        #[test]
        fn bounds_hold_every_key_that_was_read_and_no_other_short_one(
            ends in prop::collection::btree_set(prop::collection::vec(0..3u8, 0..6), 0..12),
            key in prop::collection::vec(0..3u8, 0..6),
        ) {
            let long = |end: &Key| [&[1; KEY_BEGINNING - 3][..], end].concat();
    let ends = ends.iter().map(long).collect::<Vec<_>>();
    let key = long(&key);
            let ranges = ends.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
            let reads = ReadSet { ranges, ..ReadSet::default() };
    let was_read = reads.ranges.iter().any(|(start, end)| (start..end).contains(&&key));
    let bounds = bounds(&reads);
            let is_held = bounds.partition_point(|bound| *bound <= beginning(&key)) % 2 == 1;
            prop_assert!(bounds.is_sorted());
            prop_assert!(is_held == was_read || (is_held && key.len() >= KEY_BEGINNING));
        }
    }
}
