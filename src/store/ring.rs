//! The latest commits, kept decoded in memory, each with its own snapshot.

use std::collections::VecDeque;
use std::sync::Arc;

use super::commit::{Commit, Event};
use super::layout::Versionstamp;
use super::view::View;

/// The ring stays within both of these, and within a quarter of the store's memory.
const MAX_COMMITS: usize = 2048;
const MAX_WEIGHT: usize = 64 << 20;

/// A commit, and the state after it.
#[derive(Clone)]
pub struct AppliedCommit {
    pub commit: Arc<Commit>,
    pub view: View,
    pub(super) weight: usize,
}

impl AppliedCommit {
    pub(super) fn new(commit: Arc<Commit>, view: View) -> Self {
        let weight = commit.weight();
        Self { commit, view, weight }
    }

    /// The same commit and state with other events, for a reader who takes several commits as one.
    #[must_use]
    pub fn with_events(&self, events: Vec<Event>) -> Self {
        let commit = Commit {
            versionstamp: self.commit.versionstamp,
            header: self.commit.header,
            events,
            keys: Vec::new(),
        };
        Self::new(commit.into(), self.view.clone())
    }
}

/// How far to shrink the ring.
pub enum RingSize {
    Full,
    /// Leaves room for the next group, so that its writers need free nothing.
    WithRoom,
    /// Small enough for the processor's cache, so that each commit reuses memory that is warm.
    Small,
}

pub struct Ring {
    /// Consecutive commits, the oldest first.
    commits: VecDeque<AppliedCommit>,
    /// The versionstamp of the first of them or, if there is none, of the next to come.
    first: Versionstamp,
    weight: usize,
    max_weight: usize,
}

impl Ring {
    pub fn new(tip: Versionstamp, memory: usize) -> Self {
        Self {
            commits: VecDeque::new(),
            first: tip + 1,
            weight: 0,
            max_weight: MAX_WEIGHT.min(memory / 4),
        }
    }

    pub fn push(&mut self, applied: AppliedCommit) {
        self.weight += applied.weight;
        self.commits.push_back(applied);
    }

    pub fn get(&self, versionstamp: Versionstamp) -> Option<&AppliedCommit> {
        let index = versionstamp.checked_sub(self.first)?;
        self.commits.get(index as usize)
    }

    /// The commits after this one, or `None` if the ring does not have them all.
    pub fn after(&self, versionstamp: Versionstamp) -> Option<impl Iterator<Item = &AppliedCommit>> {
        let index = (versionstamp + 1).checked_sub(self.first)? as usize;
        if index > self.commits.len() {
            return None;
        }
        Some(self.commits.range(index..))
    }

    /// Takes out the commits before this one, which closes their snapshots once the caller drops them.
    pub fn take_before(&mut self, versionstamp: Versionstamp) -> Vec<AppliedCommit> {
        let count = (versionstamp.saturating_sub(self.first) as usize).min(self.commits.len());
        let taken: Vec<_> = self.commits.drain(..count).collect();
        self.first += count as u64;
        self.weight -= taken.iter().map(|applied| applied.weight).sum::<usize>();
        taken
    }

    /// Gives back the commits that fall out, so that the caller can free them outside its locks.
    pub fn shrink(&mut self, size: RingSize) -> Vec<AppliedCommit> {
        let (max_commits, max_weight) = match size {
            RingSize::Full => (MAX_COMMITS, self.max_weight),
            RingSize::WithRoom => (MAX_COMMITS / 8 * 7, self.max_weight / 8 * 7),
            RingSize::Small => (MAX_COMMITS / 8, self.max_weight / 8 * 7),
        };
        let mut evicted = Vec::new();
        while (self.commits.len() > max_commits || self.weight > max_weight)
            && let Some(oldest) = self.commits.pop_front()
        {
            self.first += 1;
            self.weight -= oldest.weight;
            evicted.push(oldest);
        }
        evicted
    }
}
