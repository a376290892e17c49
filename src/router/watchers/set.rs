//! A set of watchers at one position, with the indexes that find them.

use std::sync::Arc;

use ahash::AHashMap;
use slab::Slab;
use uuid::Uuid;

use super::watcher::Watcher;
use crate::router::account::choose_payers;
use crate::router::dependencies::{Edit, OWN_TABLE, Source};
use crate::router::index::{Index, Listener};
use crate::router::slice::Moment;
use crate::router::subscriber::Subscription;

pub type WatcherId = usize;

/// While a watcher has no more members than this, each one who comes or goes changes who pays for it.
const FEW_MEMBERS: usize = 64;

pub struct Watchers {
    pub at: Moment,
    /// Probed with every write: plain queries.
    pub(super) each_write: Index,
    /// Probed with each commit's net changes: commit feeds, and what plain queries were planned from.
    pub(super) each_commit: Index,
    slots: Slab<Slot>,
    /// The watchers that others may join.
    by_key: AHashMap<u128, WatcherId>,
    memberships: AHashMap<Uuid, Membership>,
    /// How many every change of their table concerns.
    unindexed: usize,
}

struct Slot {
    /// `None` while a worker has it.
    watcher: Option<Box<Watcher>>,
    key: Option<u128>,
    is_unindexed: bool,
}

/// A subscription's watcher, and its place among the members.
#[derive(Clone, Copy)]
struct Membership {
    watcher: u32,
    place: u32,
}

impl Watchers {
    pub fn new(at: Moment) -> Self {
        Self {
            at,
            each_write: Index::default(),
            each_commit: Index::default(),
            slots: Slab::new(),
            by_key: AHashMap::new(),
            memberships: AHashMap::new(),
            unindexed: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn unindexed(&self) -> usize {
        self.unindexed
    }

    pub fn index_entries(&self) -> usize {
        self.each_write.len() + self.each_commit.len()
    }

    pub fn get(&self, id: WatcherId) -> Option<&Watcher> {
        self.slots.get(id)?.watcher.as_deref()
    }

    pub fn get_mut(&mut self, id: WatcherId) -> Option<&mut Watcher> {
        self.slots.get_mut(id)?.watcher.as_deref_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (WatcherId, &Watcher)> {
        self.slots
            .iter()
            .filter_map(|(id, slot)| Some((id, slot.watcher.as_deref()?)))
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        self.iter().flat_map(|(_, watcher)| &watcher.members)
    }

    pub fn watcher_of(&self, subscription: &Subscription) -> Option<&Watcher> {
        self.get(self.memberships.get(&subscription.id)?.watcher as usize)
    }

    pub(super) fn is_shared(&self, id: WatcherId) -> bool {
        self.slots[id].key.is_some()
    }

    /// Adds a watcher that stands at this position, or its members to an equal one.
    pub fn share(&mut self, watcher: Box<Watcher>) {
        // A named cursor has one consumer.
        let key = watcher
            .query
            .cursor()
            .is_none()
            .then(|| watcher.query.key(&watcher.identity_parts));
        self.add(watcher, key);
    }

    /// Adds a watcher that stands at this position, for its members alone.
    pub fn insert(&mut self, watcher: Box<Watcher>) {
        self.add(watcher, None);
    }

    fn add(&mut self, mut watcher: Box<Watcher>, key: Option<u128>) {
        let members = std::mem::take(&mut watcher.members);
        let id = match key.and_then(|key| self.by_key.get(&key)) {
            Some(existing) => *existing,
            None => {
                watcher.members.reserve_exact(members.len());
                let id = self.slots.insert(Slot {
                    watcher: None,
                    key,
                    is_unindexed: false,
                });
                self.by_key.extend(key.map(|key| (key, id)));
                self.give_back(id, watcher);
                id
            }
        };
        let Some(watcher) = &mut self.slots[id].watcher else {
            return;
        };
        for member in members {
            self.memberships.insert(
                member.id,
                Membership {
                    watcher: id as u32,
                    place: watcher.members.len() as u32,
                },
            );
            watcher.members.push(member);
        }
        if (2..=FEW_MEMBERS).contains(&watcher.members.len()) {
            share_cost(watcher);
        }
    }

    /// Lends a watcher out. It stays in the indexes.
    pub(super) fn lend(&mut self, id: WatcherId) -> Option<Box<Watcher>> {
        self.slots.get_mut(id)?.watcher.take()
    }

    /// Takes a watcher back, and registers what it has come to listen for.
    pub(super) fn give_back(&mut self, id: WatcherId, mut watcher: Box<Watcher>) {
        let edits = watcher.dependencies.register();
        if !edits.is_empty() {
            self.set_unindexed(id, watcher.dependencies.is_unindexed());
            self.apply(id, &watcher, edits);
        }
        self.put_back(id, watcher);
    }

    pub(super) fn put_back(&mut self, id: WatcherId, watcher: Box<Watcher>) {
        self.slots[id].watcher = Some(watcher);
    }

    /// Takes a watcher that is about to be removed out of the indexes, so that no more changes find it.
    pub(super) fn unregister(&mut self, id: WatcherId) {
        let Some(mut watcher) = self.lend(id) else { return };
        let edits = watcher.dependencies.unregister();
        self.set_unindexed(id, false);
        self.apply(id, &watcher, edits);
        self.slots[id].watcher = Some(watcher);
    }

    fn set_unindexed(&mut self, id: WatcherId, is_unindexed: bool) {
        self.unindexed -= usize::from(self.slots[id].is_unindexed);
        self.unindexed += usize::from(is_unindexed);
        self.slots[id].is_unindexed = is_unindexed;
    }

    fn apply(&mut self, id: WatcherId, watcher: &Watcher, edits: Vec<Edit>) {
        for Edit { is_added, slot, source } in edits {
            // A watcher runs its subqueries itself, and its clock is that of each commit.
            let Source::Index(entry) = source else { continue };
            let is_for_writes = slot == OWN_TABLE && !watcher.is_feed();
            let index = if is_for_writes {
                &mut self.each_write
            } else {
                &mut self.each_commit
            };
            let listener = Listener { owner: id as u64, slot };
            if is_added {
                index.insert(&entry, listener, watcher.charge.payers()[0].id);
            } else {
                index.remove(&entry, listener);
            }
        }
    }

    pub fn remove(&mut self, id: WatcherId) -> Option<Box<Watcher>> {
        self.unregister(id);
        let slot = self.slots.try_remove(id)?;
        if let Some(key) = slot.key {
            self.by_key.remove(&key);
        }
        let watcher = slot.watcher?;
        for member in &watcher.members {
            self.memberships.remove(&member.id);
        }
        Some(watcher)
    }

    /// Takes a subscription out, and its watcher if it was the last. Says whether it was here.
    pub fn remove_member(&mut self, subscription: &Subscription) -> bool {
        let Some(membership) = self.memberships.remove(&subscription.id) else {
            return false;
        };
        let id = membership.watcher as usize;
        let Some(watcher) = &mut self.slots[id].watcher else {
            return false;
        };
        watcher.members.swap_remove(membership.place as usize);
        if let Some(moved) = watcher.members.get(membership.place as usize) {
            self.memberships.insert(moved.id, membership);
        }
        if watcher.members.is_empty() {
            self.remove(id);
        } else if watcher
            .charge
            .payers()
            .iter()
            .any(|payer| payer.id == subscription.account.id)
        {
            share_cost(watcher);
        }
        true
    }

    /// Empties the set. The watchers can be added to another at the same position.
    #[expect(clippy::vec_box, reason = "a set keeps them in these boxes")]
    pub fn drain(&mut self) -> Vec<Box<Watcher>> {
        let ids: Vec<WatcherId> = self.slots.iter().map(|(id, _)| id).collect();
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }
}

fn share_cost(watcher: &mut Watcher) {
    watcher
        .charge
        .set_payers(choose_payers(watcher.members.iter().map(|member| &member.account)));
}
