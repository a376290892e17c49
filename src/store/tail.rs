//! Reads durable commits in order: recent ones from the ring, older ones from the event keyspace.

use std::sync::{Arc, Weak};

use super::commit::{Commit, CommitHeader, Event};
use super::disk::Family;
use super::handle::Store;
use super::layout::{self, Key, KeyRange, Versionstamp};
use super::ring::AppliedCommit;
use super::view::{Rows, View};
use crate::error::{Cause, Error, Result};
use crate::value::cbor;

/// A batch ends with the commit that takes it past either bound.
const BATCH_EVENTS: usize = 1024;
const BATCH_WEIGHT: usize = 4 << 20;

#[derive(Default)]
struct Batch {
    commits: Vec<AppliedCommit>,
    events: usize,
    weight: usize,
}

impl Batch {
    fn push(&mut self, applied: AppliedCommit) {
        self.events += applied.commit.events.len().max(1);
        self.weight += applied.weight;
        self.commits.push(applied);
    }

    fn is_full(&self) -> bool {
        self.events >= BATCH_EVENTS || self.weight >= BATCH_WEIGHT
    }
}

impl Store {
    /// The state at a durable commit.
    pub fn view_at(&self, versionstamp: Versionstamp) -> Result<View> {
        let durable = self.durable();
        if versionstamp > durable.versionstamp() {
            let message = "TRUNCATED: that position is ahead of this server's history";
            return Err(Error::new(Cause::Truncated, message));
        }
        if let Some(applied) = self.head.ring().get(versionstamp) {
            return Ok(applied.view.clone());
        }
        if versionstamp == durable.versionstamp() {
            Ok(durable)
        } else {
            durable.rewound(versionstamp)
        }
    }

    /// A bounded batch of the commits in `(after, until]`; at least one if there is any. `until` is durable.
    pub fn commits_after(&self, after: &View, until: Versionstamp) -> Result<Vec<AppliedCommit>> {
        let mut batch = Batch::default();
        if let Some(recent) = self.head.ring().after(after.versionstamp()) {
            for applied in recent {
                if applied.commit.versionstamp > until || batch.is_full() {
                    break;
                }
                batch.push(applied.clone());
            }
            return Ok(batch.commits);
        }

        let durable = self.durable();
        let mut view = after.clone();
        while view.versionstamp() < until && !batch.is_full() {
            let commit = self.read_commit(&durable, view.versionstamp() + 1)?;
            let catalog = view.catalog_after(&commit.events)?;
            view = View::new(durable.snapshot().clone(), commit.versionstamp, commit.header, catalog);
            batch.push(AppliedCommit::new(commit, view.clone()));
        }
        Ok(batch.commits)
    }

    fn read_commit(&self, durable: &View, versionstamp: Versionstamp) -> Result<Arc<Commit>> {
        let range = KeyRange {
            start: layout::event_key(versionstamp, 0).into(),
            end: layout::event_key(versionstamp + 1, 0).into(),
        };
        let mut pieces = durable.snapshot().scan(Family::Events, &range, false).peekable();
        self.disk.check_history(versionstamp - 1)?;
        let Some((_, first)) = pieces.next().transpose()? else {
            return Err(Error::storage(format_args!(
                "Commit {versionstamp} is missing from the event keyspace"
            )));
        };
        if pieces.peek().is_none() {
            return decode(durable, versionstamp, &first, pieces);
        }

        // The lock is held while a large commit is decoded, so that it is decoded once.
        let mut large = self.large_commits.lock();
        large.retain(|commit| commit.strong_count() > 0);
        let mut held = large.iter().filter_map(Weak::upgrade);
        if let Some(commit) = held.find(|commit| commit.versionstamp == versionstamp) {
            return Ok(commit);
        }
        let commit = decode(durable, versionstamp, &first, pieces)?;
        large.push(Arc::downgrade(&commit));
        Ok(commit)
    }
}

/// The first piece of a commit starts with its header.
fn decode(
    durable: &View,
    versionstamp: Versionstamp,
    mut first: &[u8],
    rest: impl Iterator<Item = Result<(Key, Vec<u8>)>>,
) -> Result<Arc<Commit>> {
    let header = CommitHeader::decode(&mut first)?;
    let mut events = Vec::new();
    let row_at = |at: Versionstamp, key: &[u8]| {
        // Only keys are read from it, so its header and its catalog do not matter.
        let view = View::new(durable.snapshot().clone(), at, header, durable.definitions().clone());
        view.get(key)?.map(|bytes| cbor::load(&bytes)).transpose()
    };
    let images = |key: &[u8]| Ok((row_at(versionstamp - 1, key)?, row_at(versionstamp, key)?));
    Event::decode_with_references(first, &mut events, &images)?;
    for entry in rest {
        let (_, piece) = entry?;
        Event::decode_with_references(&piece, &mut events, &images)?;
    }
    Ok(Arc::new(Commit {
        versionstamp,
        header,
        events,
        keys: Vec::new(),
    }))
}
