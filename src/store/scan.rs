//! Reads a range of a snapshot's data. It jumps over the gaps that are known, and reports those that it meets.

use rocksdb::{DBRawIterator, ErrorKind};

use super::disk::Snapshot;
use super::layout::{self, Key, KeyRange};
use crate::error::Result;

/// So many deleted keys in a row make a gap.
const GAP_LENGTH: u64 = 128;

type Entry = (Key, Vec<u8>);

pub struct Scan<'a> {
    snapshot: &'a Snapshot,
    reverse: bool,
    /// What is left of the part that is being read.
    rest: KeyRange,
    /// It stands at the last key that was read. It gives up at a gap.
    iterator: Option<DBRawIterator<'a>>,
    /// The other parts between the known gaps, with the next one last.
    parts: Vec<KeyRange>,
}

impl<'a> Scan<'a> {
    pub fn new(snapshot: &'a Snapshot, range: &KeyRange, reverse: bool) -> Self {
        let mut parts = snapshot.disk.gaps.parts_to_read(range, snapshot.sequence());
        if !reverse {
            parts.reverse();
        }
        Self {
            snapshot,
            reverse,
            rest: KeyRange::default(),
            iterator: None,
            parts,
        }
    }

    /// An iterator at the first key of the rest.
    fn open(&self, most_skipped: Option<u64>) -> DBRawIterator<'a> {
        let mut iterator = self.snapshot.data_iterator(&self.rest, most_skipped);
        if self.reverse {
            iterator.seek_to_last();
        } else {
            iterator.seek_to_first();
        }
        iterator
    }

    /// The next entry of the rest.
    fn step(&mut self) -> Result<Option<Entry>> {
        let iterator = match self.iterator.take() {
            Some(mut iterator) if self.reverse => {
                iterator.prev();
                iterator
            }
            Some(mut iterator) => {
                iterator.next();
                iterator
            }
            None => self.open(Some(GAP_LENGTH)),
        };
        match entry_at(&iterator) {
            Ok(Some(entry)) => {
                self.iterator = Some(iterator);
                Ok(Some(entry))
            }
            Err(error) if error.kind() == ErrorKind::Incomplete => self.cross_gap(),
            ended => Ok(ended?),
        }
    }

    /// The entry on the far side of the gap that the rest starts with.
    fn cross_gap(&self) -> Result<Option<Entry>> {
        let entry = entry_at(&self.open(None))?;
        let mut gap = self.rest.clone();
        match &entry {
            Some((key, _)) if self.reverse => gap.start = layout::just_after(key),
            Some((key, _)) => gap.end = key.clone(),
            None => {}
        }
        if !gap.is_empty() {
            let disk = &self.snapshot.disk;
            let latest = || disk.db.latest_sequence_number();
            disk.gaps.report(gap, self.snapshot.sequence(), latest);
        }
        Ok(entry)
    }

    /// Takes all up to this key out of the rest. It runs for every row, so it reuses the bound's memory.
    fn pass(&mut self, key: &Key) {
        if self.reverse {
            self.rest.end.clone_from(key);
        } else {
            self.rest.start.clone_from(key);
            self.rest.start.push(0);
        }
    }
}

fn entry_at(iterator: &DBRawIterator) -> Result<Option<Entry>, rocksdb::Error> {
    match iterator.item() {
        Some((key, value)) => Ok(Some((key.to_vec(), value.to_vec()))),
        None => iterator.status().map(|()| None),
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if self.rest.is_empty() {
                self.iterator = None;
                self.rest = self.parts.pop()?;
            }
            match self.step() {
                Ok(Some(entry)) => {
                    self.pass(&entry.0);
                    return Some(Ok(entry));
                }
                Ok(None) => self.rest = KeyRange::default(),
                Err(error) => {
                    self.rest = KeyRange::default();
                    self.parts.clear();
                    return Some(Err(error));
                }
            }
        }
    }
}
