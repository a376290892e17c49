//! The stored format, version 2. Integers are big-endian, rows are stored CBOR, and values in keys
//! are written by `value::key`.
//!
//! | Column family | Key | Value |
//! |---|---|---|
//! | `default` | space 0, name | metadata: `floor`, `epoch`, `unsynced`, `capturing`, `replica`, `follow/…`, `retired/…` |
//! | `default` | space 3, `[table, namespace, database, record key]` | the stamp of a record user who has signed in |
//! | `default` | space 4 | the last versionstamp of the changefeeds |
//! | `default` | space 5, `[user, key]` | the reply to a write that had a key |
//! | `default` | table's space, record key | the row |
//! | `default` | index's space, 1, columns, record key | the record key |
//! | `default` | index's space, 2, one element of each column, record key | the record key |
//! | `default` | FULLTEXT index's space, 1, the row's number of terms as text, record key | the record key |
//! | `default` | FULLTEXT index's space, 2, a term, record key | the record key |
//! | `default` | the space of a `COUNT` index, a view's state or a changefeed | see `execute::counts`, `views::state` and `changefeed` |
//! | `default` | the space of a build | see `execute::builds::progress` |
//! | `events` | versionstamp, piece (4 bytes) | the header (piece 0 only), then events |
//! | `history` | a key of `default`, versionstamp | its value before that commit; empty if it had none; or a `delta` from its value after |
//!
//! Version 1 lacks only the values and keys of `value::postgres`, and what `large_rows` writes. Its folders open as they
//! are, and the follower copies their mirrors again.
//!
//! No key of a space is a prefix of another, so a key's history is contiguous and in order.

use std::ops::Bound;

use crate::catalog::Space;
use crate::value::{RecordId, Value, key};

pub const FORMAT: u32 = 2;

/// A commit's place in the order. They count up from 1 with no gaps.
pub type Versionstamp = u64;

/// The last trimmed versionstamp, and its header.
pub const FLOOR: &str = "floor";
pub const EPOCH: &str = "epoch";
/// Present while a daemon runs with `sync = false`.
pub const UNSYNCED: &str = "unsynced";
pub const CAPTURING: &str = "capturing";
/// The versionstamp up to which events go, whatever their age and size.
pub const PURGE_UP_TO: &str = "unwanted";
/// Followed by the versionstamp that retired a space, and the space.
pub const RETIRED: &str = "retired/";

pub const WHOLE_VALUES: u8 = 1;
pub const ELEMENTS: u8 = 2;

pub type Key = Vec<u8>;

/// From `start`, up to but not including `end`, within one space.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRange {
    pub start: Key,
    pub end: Key,
}

impl KeyRange {
    pub fn prefixed(prefix: Key) -> Self {
        Self {
            end: key::after(&prefix),
            start: prefix,
        }
    }

    pub fn space(space: Space) -> Self {
        Self::prefixed(prefix(space))
    }

    /// The keys that are `prefix`, then a value within the bounds, then anything.
    pub fn between(prefix: &[u8], start: Bound<&Value>, end: Bound<&Value>) -> Self {
        let with = |value| extended(prefix.to_vec(), value);
        Self {
            start: match start {
                Bound::Included(value) => with(value),
                Bound::Excluded(value) => key::after(&with(value)),
                Bound::Unbounded => prefix.to_vec(),
            },
            end: match end {
                Bound::Included(value) => key::after(&with(value)),
                Bound::Excluded(value) => with(value),
                Bound::Unbounded => key::after(prefix),
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}

pub fn prefix(space: Space) -> Key {
    let mut key = Key::with_capacity(48);
    key.extend(space.0.to_be_bytes());
    key
}

/// `part` is [`WHOLE_VALUES`] or [`ELEMENTS`].
pub fn index_prefix(space: Space, part: u8) -> Key {
    let mut key = prefix(space);
    key.push(part);
    key
}

pub fn extended(mut prefix: Key, value: &Value) -> Key {
    key::write(value, &mut prefix);
    prefix
}

pub fn row_key(space: Space, id: &RecordId) -> Key {
    extended(prefix(space), id.key())
}

/// The first key that sorts after this one.
pub(super) fn just_after(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

pub fn space_of(key: &[u8]) -> Space {
    Space(number(key))
}

/// The same key in another space.
pub fn moved(mut key: Key, to: Space) -> Key {
    key[..8].copy_from_slice(&to.0.to_be_bytes());
    key
}

/// The first 8 bytes as a number, or 0.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

pub(super) fn metadata_key(name: &str) -> Key {
    [&[0; 8], name.as_bytes()].concat()
}

/// Says that no definition names `space` from this commit on.
pub(super) fn retired_key(versionstamp: Versionstamp, space: Space) -> Key {
    let mut key = metadata_key(RETIRED);
    key.extend(versionstamp.to_be_bytes());
    key.extend(space.0.to_be_bytes());
    key
}

pub(super) fn retired_at(retired_key: &[u8]) -> Versionstamp {
    number(&retired_key[retired_key.len() - 16..])
}

pub(super) fn retired_space(retired_key: &[u8]) -> Space {
    space_of(&retired_key[retired_key.len() - 8..])
}

pub(super) fn event_key(versionstamp: Versionstamp, piece: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&versionstamp.to_be_bytes());
    key[8..].copy_from_slice(&piece.to_be_bytes());
    key
}

pub(super) fn history_key(key: &[u8], versionstamp: Versionstamp) -> Key {
    [key, &versionstamp.to_be_bytes()].concat()
}

pub(super) fn split_history_key(key: &[u8]) -> (&[u8], Versionstamp) {
    let (key, versionstamp) = key.split_at(key.len().saturating_sub(8));
    (key, number(versionstamp))
}
