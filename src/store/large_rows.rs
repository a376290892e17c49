//! Keeps a small change to a large row from storing the row again, in its event and in its history.
//!
//! The history gets a [`delta`] that leads from the new value back to the old, and the event only names the row. Going
//! back takes each later delta in turn, so now and then the history gets a whole value, which ends the chain.

use ahash::AHashSet;
use rocksdb::DBRawIterator;

use super::commit::{Changes, Event, RowVersion};
use super::delta;
use super::disk::{Disk, Snapshot};
use super::layout;
use crate::catalog::Space;
use crate::error::Result;

/// A smaller value is stored whole, which is quicker.
const LARGE: usize = 4 << 10;
/// How many deltas follow each other on average. Drawing lots needs no count for each row.
const CHAIN: u32 = 64;

/// Leaves in `changes` what is to be stored of it: afterwards, a write's `before` may be a delta.
pub fn shrink(changes: &mut Changes, disk: &Disk) -> Result<()> {
    let mut updated = AHashSet::new();
    for write in &mut changes.writes {
        let is_large = write.before.as_ref().is_some_and(|before| before.len() >= LARGE);
        if !is_large || layout::space_of(&write.key) == Space::CATALOG {
            continue;
        }
        // The last delta rests on the very bytes that are stored, and the writer may have encoded its own copy.
        let Some(stored) = disk.db.get(&write.key)? else {
            continue;
        };
        let mut history = None;
        if let Some(after) = &write.after {
            updated.insert(write.key.clone());
            if after.len() >= LARGE && !rand::random_ratio(1, CHAIN) {
                history = Some(delta::encode(after, &stored)).filter(|delta| delta.len() < stored.len() / 2);
            }
        }
        write.before = Some(history.unwrap_or(stored));
    }
    if !updated.is_empty() {
        changes.pieces = Event::encode_with_references(&changes.events, |event| {
            let key = layout::row_key(event.space, &event.id);
            (matches!(event.version, RowVersion::Only) && updated.contains(&key)).then_some(key)
        });
    }
    Ok(())
}

/// The value that the entry under `history` stands for, or `None` if the key had none. It may move `history` on.
pub fn earlier_value(history: &mut DBRawIterator, key: &[u8], snapshot: &Snapshot) -> Result<Option<Vec<u8>>> {
    let mut deltas = Vec::new();
    let whole = loop {
        history.status()?;
        match history
            .item()
            .filter(|(entry, _)| layout::split_history_key(entry).0 == key)
        {
            Some((_, stored)) if delta::is_delta(stored) => deltas.push(stored.to_vec()),
            Some((_, [])) => break None,
            Some((_, stored)) => break Some(stored.to_vec()),
            None => break snapshot.get(key)?,
        }
        history.next();
    };
    if deltas.is_empty() {
        return Ok(whole);
    }
    let mut value = whole.ok_or_else(delta::damaged)?;
    for step in deltas.iter().rev() {
        value = delta::apply(&value, step)?;
    }
    Ok(Some(value))
}
