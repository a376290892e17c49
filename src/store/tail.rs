//! Reads durable commits in order: recent ones from the ring, older ones from the event keyspace.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::disk::Family;
use super::view::entries;
use super::{Commit, CommitHeader, Event, KeyRange, Store, Versionstamp, View, layout};
use crate::error::{Cause, Error, Result};

/// A slice ends with the commit that takes it past either bound.
const SLICE_EVENTS: usize = 1024;
const SLICE_WEIGHT: usize = 4 << 20;

/// A commit, and the state after it.
#[derive(Clone)]
pub struct AppliedCommit {
    pub commit: Arc<Commit>,
    pub view: View,
    pub(super) weight: usize,
}

/// Large commits that some reader holds, so that a thousand slow readers share one copy.
#[derive(Default)]
pub(super) struct LargeCommits(Mutex<Vec<Weak<Commit>>>);

impl Store {
    /// The state at a durable commit.
    pub fn view_at(&self, versionstamp: Versionstamp) -> Result<View> {
        let durable = {
            let state = self.state.lock();
            if versionstamp > state.durable.versionstamp() {
                return Err(Error::new(
                    Cause::Truncated,
                    "TRUNCATED: that position is ahead of this server's history",
                ));
            }
            let first = state.tip.versionstamp() + 1 - state.ring.len() as u64;
            if let Some(applied) = versionstamp
                .checked_sub(first)
                .and_then(|at| state.ring.get(at as usize))
            {
                return Ok(applied.view.clone());
            }
            state.durable.clone()
        };
        if versionstamp == durable.versionstamp() {
            Ok(durable)
        } else {
            durable.rewound(versionstamp)
        }
    }

    /// A bounded slice of the commits in `(after, until]`; at least one if there is any. `until` is durable.
    pub fn commits_after(&self, after: &View, until: Versionstamp) -> Result<Vec<AppliedCommit>> {
        let (first, mut events, mut weight) = (after.versionstamp() + 1, 0, 0);
        let mut has_room = |applied: &AppliedCommit| {
            let room = events < SLICE_EVENTS && weight < SLICE_WEIGHT;
            (events, weight) = (events + applied.commit.events.len().max(1), weight + applied.weight);
            room
        };
        let durable = {
            let state = self.state.lock();
            if let Some(at) = state
                .ring
                .len()
                .checked_sub((state.tip.versionstamp() + 1 - first) as usize)
            {
                return Ok(state
                    .ring
                    .range(at..)
                    .take_while(|applied| applied.commit.versionstamp <= until && has_room(applied))
                    .cloned()
                    .collect());
            }
            state.durable.clone()
        };
        let mut commits: Vec<AppliedCommit> = Vec::new();
        for versionstamp in first..=until {
            let commit = self.read_commit(&durable, versionstamp)?;
            let catalog = commits
                .last()
                .map_or(after, |applied| &applied.view)
                .catalog_after(&commit.events)?;
            let applied = AppliedCommit {
                view: View::new(durable.snapshot().clone(), versionstamp, commit.header, catalog),
                weight: commit.weight(),
                commit,
            };
            if !has_room(&applied) {
                break;
            }
            commits.push(applied);
        }
        Ok(commits)
    }

    fn read_commit(&self, durable: &View, versionstamp: Versionstamp) -> Result<Arc<Commit>> {
        let range = KeyRange {
            start: layout::event_key(versionstamp, 0).into(),
            end: layout::event_key(versionstamp + 1, 0).into(),
        };
        let mut pieces = entries(durable.snapshot().iterator(Family::Events, &range), false).peekable();
        self.disk.check_history(versionstamp - 1)?;
        let (_, head) = pieces.next().ok_or_else(|| {
            Error::storage(format_args!("Commit {versionstamp} is missing from the event keyspace"))
        })??;
        // Held while a large commit is decoded, so that it is decoded once.
        let mut large = pieces.peek().map(|_| self.large.0.lock());
        if let Some(held) = &mut large {
            held.retain(|commit| commit.strong_count() > 0);
            if let Some(commit) = held
                .iter()
                .filter_map(Weak::upgrade)
                .find(|commit| commit.versionstamp == versionstamp)
            {
                return Ok(commit);
            }
        }
        let (mut head, mut events) = (&head[..], Vec::new());
        let header = CommitHeader::decode(&mut head)?;
        Event::decode_piece(head, &mut events)?;
        pieces.try_for_each(|piece| Event::decode_piece(&piece?.1, &mut events))?;
        let commit = Arc::new(Commit {
            versionstamp,
            header,
            events,
            keys: Vec::new(),
        });
        large.iter_mut().for_each(|held| held.push(Arc::downgrade(&commit)));
        Ok(commit)
    }

    /// Keeps every commit after `versionstamp` from being trimmed.
    pub fn retain_after(&self, versionstamp: Versionstamp) {
        self.retain_after.store(versionstamp, Ordering::Relaxed);
    }

    /// The earliest versionstamp that can be read as of, and resumed from.
    pub fn floor(&self) -> Versionstamp {
        self.disk.floor.load(Ordering::SeqCst)
    }

    /// The last durable commit whose header passes `test`, which holds up to some commit and not after it.
    /// It is the floor if none after the floor does.
    pub fn last_commit_where(&self, test: impl Fn(&CommitHeader) -> bool) -> Result<Versionstamp> {
        let (mut low, mut high) = (self.floor(), self.durable().versionstamp());
        while low < high {
            let middle = high - (high - low) / 2;
            (low, high) = if test(&self.disk.header(middle)?) {
                (middle, high)
            } else {
                (low, middle - 1)
            };
        }
        Ok(low)
    }
}
