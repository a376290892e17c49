//! Ids for the rows of a table with no key, whose changes come with the whole old row (`REPLICA IDENTITY FULL`).
//!
//! A row's *fingerprint* is a hash of its columns. Equal rows are numbered from 0 with no gap, and an id is a hash of
//! the fingerprint and the number. So sidecars agree on the ids, and an id tells nothing of a hidden column.

use crate::catalog::Space;
use crate::error::Result;
use crate::store::{Rows, Transaction, layout};
use crate::value::RecordId;
use crate::value::digest::sha256;

/// `texts` has each column's, with `None` for NULL. It stands in for the id until the row has its number.
pub fn fingerprint<'a>(table: &str, texts: impl Iterator<Item = Option<&'a str>>, salt: i64) -> RecordId {
    let mut bytes = salt.to_be_bytes().to_vec();
    for text in texts {
        let length = text.map_or(u64::MAX, |text| text.len() as u64);
        bytes.extend(length.to_be_bytes());
        bytes.extend(text.unwrap_or_default().as_bytes());
    }
    hashed(table, &bytes)
}

pub fn id(fingerprint: &RecordId, number: u64) -> RecordId {
    let text = fingerprint.key().as_text().unwrap_or_default();
    hashed(fingerprint.table(), &[text.as_bytes(), &number.to_be_bytes()].concat())
}

fn hashed(table: &str, bytes: &[u8]) -> RecordId {
    RecordId::new(table, format!("{:032x}", u128::from_be_bytes(sha256(bytes))))
}

/// How many rows have this fingerprint. It finds the first number that is free, by doubling and then halving.
pub fn count(transaction: &Transaction, space: Space, fingerprint: &RecordId) -> Result<u64> {
    let is_taken = |number| {
        let row = transaction.get(&layout::row_key(space, &id(fingerprint, number)));
        row.map(|row| row.is_some())
    };
    // All below `low` are taken, and `high` is free.
    let mut low = 0;
    let mut high = 0;
    while is_taken(high)? {
        low = high + 1;
        high = 2 * high + 1;
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_taken(middle)? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}
