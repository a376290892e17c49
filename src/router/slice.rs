//! Positions, and the slices of commits that lead from one to the next.

use std::sync::atomic::{AtomicU64, Ordering};

use ahash::AHashMap;
use jiff::Timestamp;

use crate::catalog::{Address, Class, Place, Space};
use crate::error::Result;
use crate::execute::revocation::revoked_user;
use crate::store::{AppliedCommit, Commit, Event, RowVersion, Store, Versionstamp, View};
use crate::value::{Object, RecordId};

/// The state after a commit, and what `time::now()` is taken to be there.
#[derive(Clone)]
pub struct Moment {
    pub view: View,
    pub time: Timestamp,
}

impl Moment {
    pub fn versionstamp(&self) -> Versionstamp {
        self.view.versionstamp()
    }

    /// Whether the tail may itself take what stands here to `goal`.
    pub fn is_near(&self, goal: &Self) -> bool {
        const MAX_COMMITS: Versionstamp = 1024;
        goal.versionstamp().saturating_sub(self.versionstamp()) <= MAX_COMMITS
    }

    pub fn is_before(&self, other: &Self) -> bool {
        self.versionstamp() < other.versionstamp() || self.time < other.time
    }
}

/// When the commit was made that `view` is the state after.
pub fn commit_time(view: &View) -> Timestamp {
    view.header().timestamp()
}

/// Whole commits that lead from one position to the next. There may be none, if only time passes.
pub struct Slice {
    /// Each slice gets a higher one than all that were made before it.
    pub number: u64,
    pub from: Moment,
    pub to: Moment,
    pub steps: Vec<AppliedCommit>,
}

impl Slice {
    /// The next slice on the way to `goal`.
    pub fn next(store: &Store, from: &Moment, goal: &Moment) -> Result<Self> {
        let mut steps = Vec::new();
        if from.versionstamp() < goal.versionstamp() {
            steps = store.commits_after(&from.view, goal.versionstamp())?;
        }
        if let Some(at) = steps.iter().position(|step| stands_alone(&step.commit)) {
            steps.truncate(at.max(1));
        }
        let view = steps.last().map_or(&from.view, |step| &step.view).clone();
        let time = if view.versionstamp() >= goal.versionstamp() {
            goal.time
        } else {
            commit_time(&view).min(goal.time)
        };
        let to = Moment {
            view,
            time: time.max(from.time),
        };
        Ok(Self {
            number: next_number(),
            from: from.clone(),
            to,
            steps,
        })
    }

    /// The states before and after one of the commits.
    pub fn around(&self, commit: usize) -> (&View, &View) {
        let before = if commit == 0 {
            &self.from.view
        } else {
            &self.steps[commit - 1].view
        };
        (before, &self.steps[commit].view)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.steps.iter().flat_map(|step| &step.commit.events)
    }

    /// Whether it changes definitions, and leaves a table held. Only such a slice can make a query wait.
    pub fn may_hold(&self) -> bool {
        self.to.view.definitions().has_held() && self.steps.first().is_some_and(|step| step.commit.changes_catalog())
    }

    /// The definitions that it adds, changes or removes.
    pub fn redefined(&self) -> Result<Redefined> {
        let commits = self
            .steps
            .iter()
            .map(|step| &step.commit)
            .take(1)
            .filter(|commit| commit.changes_catalog());
        let events = commits
            .flat_map(|commit| &commit.events)
            .filter(|event| event.space == Space::CATALOG);
        events
            .filter_map(Event::row)
            .map(Address::of)
            .collect::<Result<_>>()
            .map(Redefined)
    }
}

pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Such a commit is a slice by itself. One catalog then holds for all of any other slice, and a user
/// whom it signs out still gets all that came before it.
fn stands_alone(commit: &Commit) -> bool {
    commit.changes_catalog() || commit.events.iter().any(|event| revoked_user(event).is_some())
}

pub struct Redefined(Vec<Address>);

impl Redefined {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a user or an access method is among them.
    pub fn may_revoke(&self) -> bool {
        self.0.iter().any(is_grant)
    }

    /// Whether they concern a query on this table. One that `reads_other_tables` also uses other definitions.
    pub fn concern(&self, place: &Place, table: &str, reads_other_tables: bool) -> bool {
        self.0.iter().filter(|address| !is_grant(address)).any(|address| {
            let is_used = address.place == *place && (reads_other_tables || address.name == table);
            is_used || (address.class == Class::Database && place.own_address().as_ref() == Some(address))
        })
    }
}

fn is_grant(address: &Address) -> bool {
    matches!(address.class, Class::User | Class::Access)
}

/// One row's change over a whole slice.
pub struct NetChange {
    pub space: Space,
    pub id: RecordId,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

#[derive(Default)]
pub struct NetChanges {
    pub all: Vec<NetChange>,
    places: AHashMap<(Space, RecordId), u32>,
}

impl NetChanges {
    pub fn of<'a>(events: impl Iterator<Item = &'a Event>) -> Self {
        let mut changes = Self::default();
        for Event {
            space,
            id,
            before,
            after,
            ..
        } in events.filter(|event| !matches!(event.version, RowVersion::Dropped))
        {
            let next = changes.all.len() as u32;
            let place = *changes.places.entry((*space, id.clone())).or_insert(next);
            if place == next {
                changes.all.push(NetChange {
                    space: *space,
                    id: id.clone(),
                    before: before.clone(),
                    after: None,
                });
            }
            changes.all[place as usize].after.clone_from(after);
        }
        changes
    }

    pub fn get(&self, space: Space, id: &RecordId) -> Option<&NetChange> {
        self.places
            .get(&(space, id.clone()))
            .map(|place| &self.all[*place as usize])
    }
}
