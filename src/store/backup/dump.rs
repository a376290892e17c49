//! Reads a backup's entries out of a view, a piece at a time, while commits go on.

use ahash::AHashSet;

use super::manifest::{Checksum, Manifest};
use crate::catalog::Space;
use crate::error::Result;
use crate::store::commit::floor_record;
use crate::store::disk::Family;
use crate::store::layout::{self, Key, KeyRange};
use crate::store::view::View;

/// A piece ends with the entry that takes it past this size.
const PIECE: usize = 1 << 20;
/// Metadata about this folder's history, which a restored one does not continue.
const LEFT_OUT: [&str; 4] = [layout::FLOOR, layout::EPOCH, layout::UNSYNCED, layout::RETIRED];

pub struct Dump {
    view: View,
    /// Where the next piece starts, if there is one.
    next: Option<Key>,
    /// What was removed, and is kept only for readers of earlier commits.
    retired: AHashSet<Space>,
    checksum: Checksum,
}

impl Dump {
    /// `view` is the durable one, which has a snapshot of its own.
    pub fn of(view: View) -> Result<Self> {
        assert_eq!(
            view.snapshot().versionstamp,
            view.versionstamp(),
            "a backup is of one commit"
        );
        let mut retired = AHashSet::new();
        let records = KeyRange::prefixed(layout::metadata_key(layout::RETIRED));
        // Not through the view, whose scans know only of the writes of commits.
        for entry in view.snapshot().scan(Family::Data, &records, false) {
            let (key, _) = entry?;
            retired.insert(layout::retired_space(&key));
        }
        Ok(Self {
            view,
            next: Some(Key::new()),
            retired,
            checksum: Checksum::new(),
        })
    }

    /// The bytes given so far.
    pub fn offset(&self) -> u64 {
        self.checksum.bytes
    }

    pub fn piece(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(start) = self.next.take() else { return Ok(None) };
        let mut piece = Vec::new();
        let left_out = LEFT_OUT.map(layout::metadata_key);
        if start.is_empty() {
            let floor = floor_record(self.view.versionstamp(), self.view.header());
            write_entry(&layout::metadata_key(layout::FLOOR), &floor, &mut piece);
        }
        let rest = KeyRange {
            start,
            end: KeyRange::space(Space(u64::MAX)).end,
        };
        for entry in self.view.snapshot().scan(Family::Data, &rest, false) {
            let (key, value) = entry?;
            if piece.len() >= PIECE {
                self.next = Some(key);
                break;
            }
            let is_retired = self.retired.contains(&layout::space_of(&key));
            let is_left_out = left_out.iter().any(|prefix| key.starts_with(prefix));
            if !is_retired && !is_left_out {
                write_entry(&key, &value, &mut piece);
            }
        }
        self.checksum.add(&piece);
        Ok(Some(piece))
    }

    /// Describes the pieces given so far.
    pub fn manifest(&self) -> Result<Manifest> {
        Ok(Manifest {
            format: layout::FORMAT,
            versionstamp: self.view.versionstamp(),
            time: self.view.header().timestamp(),
            bytes: self.checksum.bytes,
            sha256: self.checksum.sha256(),
        })
    }
}

fn write_entry(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    for part in [key, value] {
        out.extend((part.len() as u32).to_be_bytes());
        out.extend(part);
    }
}
