//! A graph's bindings and nodes: finding them by key, wiring up what they listen for, and dropping
//! those that nobody holds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use uuid::Uuid;

use super::binding::{Binding, Id};
use super::node::Node;
use crate::router::account::{Account, Charge, choose_payers};
use crate::router::dependencies::{Edit, OWN_TABLE, Source};
use crate::router::index::{Index, Listener};
use crate::router::services::Services;
use crate::router::slice::Moment;

/// How long a result outlives its last subscription, so that a client that reconnects finds it.
const LINGER: Duration = Duration::from_secs(2);
const MOST_LINGERING: usize = 4096;

pub struct Graph {
    pub at: Moment,
    /// The number of the slice that brought it there.
    pub(super) slice: u64,
    pub(super) bindings: AHashMap<Id, Box<Binding>>,
    /// A node is missing here while a worker has it.
    pub(super) nodes: AHashMap<Id, Box<Node>>,
    pub(super) binding_ids: AHashMap<u128, Id>,
    pub(super) node_ids: AHashMap<u128, Id>,
    /// Each subscription's binding.
    pub(super) seats: AHashMap<Uuid, Id>,
    pub(super) index: Index,
    pub(super) clock_listeners: AHashSet<Listener>,
    /// Nodes that were given a key that another has. They are merged once their changes have been delivered.
    pub(super) duplicates: Vec<Id>,
    /// Bindings and nodes whose holders have changed, outermost first.
    unsettled: BTreeSet<(u8, Kind, Id)>,
    lingering: VecDeque<(Instant, Id)>,
    /// Pays for what lingers.
    nobody: Arc<Account>,
    /// The nodes of subscriptions' queries, and those of them that every change of their table concerns.
    results: usize,
    unindexed: AHashSet<Id>,
}

/// A binding holds a node of its own depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Binding,
    Node,
}

/// What was made during an evaluation, and is not in the graph yet.
#[derive(Default)]
pub struct Additions {
    pub bindings: Vec<Box<Binding>>,
    pub nodes: Vec<Box<Node>>,
}

/// For the metrics.
pub struct Size {
    pub results: usize,
    pub unindexed_results: usize,
    pub nodes: usize,
    pub index_entries: usize,
}

impl Graph {
    pub fn new(at: Moment) -> Self {
        Self {
            at,
            slice: 0,
            bindings: AHashMap::new(),
            nodes: AHashMap::new(),
            binding_ids: AHashMap::new(),
            node_ids: AHashMap::new(),
            seats: AHashMap::new(),
            index: Index::default(),
            clock_listeners: AHashSet::new(),
            duplicates: Vec::new(),
            unsettled: BTreeSet::new(),
            lingering: VecDeque::new(),
            nobody: Arc::default(),
            results: 0,
            unindexed: AHashSet::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    pub fn reads_clock(&self) -> bool {
        !self.clock_listeners.is_empty()
    }

    pub fn size(&self) -> Size {
        Size {
            results: self.results,
            unindexed_results: self.unindexed.len(),
            nodes: self.nodes.len(),
            index_entries: self.index.len(),
        }
    }

    pub fn node(&self, id: Id) -> Option<&Node> {
        self.nodes.get(&id).map(|node| &**node)
    }

    /// The nodes of subscriptions' queries.
    pub fn results(&self) -> impl Iterator<Item = &Node> {
        self.nodes
            .values()
            .map(|node| &**node)
            .filter(|node| !node.bound.call.is_subquery())
    }

    /// Takes in bindings and nodes that stand at its position. A node that it already has is used instead of a new one.
    pub(super) fn adopt(&mut self, additions: Additions) {
        let mut replaced = AHashMap::new();
        let mut adopted = Vec::new();
        for node in additions.nodes {
            match self.node_ids.get(&node.bound.key) {
                Some(existing) => _ = replaced.insert(node.id, *existing),
                None => {
                    self.node_ids.insert(node.bound.key, node.id);
                    adopted.push(node.id);
                    self.insert_node(node);
                }
            }
        }
        for mut binding in additions.bindings {
            binding.node = replaced.get(&binding.node).copied().unwrap_or(binding.node);
            self.hold_node(binding.node, binding.id);
            self.binding_ids.entry(binding.key).or_insert(binding.id);
            self.unsettled
                .insert((binding.request.call.depth, Kind::Binding, binding.id));
            self.seats
                .extend(binding.members.keys().map(|subscription| (*subscription, binding.id)));
            adopted.push(binding.id);
            self.bindings.insert(binding.id, binding);
        }
        // Only now is everything there that they may have read.
        adopted.into_iter().for_each(|id| self.register(id));
    }

    /// Takes in all of another graph that stands at the same position.
    pub fn merge(&mut self, other: Self) {
        let mut additions = Additions::default();
        for mut node in other.nodes.into_values() {
            node.bindings.clear();
            node.dependencies.get_mut().mark_unregistered();
            additions.nodes.push(node);
        }
        for mut binding in other.bindings.into_values() {
            binding.readers.clear();
            binding.lingers_until = None;
            binding.members.retain(|_, member| !member.subscription.has_ended());
            binding.dependencies.mark_unregistered();
            additions.bindings.push(binding);
        }
        self.adopt(additions);
    }

    /// It is not yet registered, nor found by its key.
    pub(super) fn insert_node(&mut self, node: Box<Node>) {
        self.results += usize::from(!node.bound.call.is_subquery());
        self.unsettled.insert((node.bound.call.depth, Kind::Node, node.id));
        self.nodes.insert(node.id, node);
    }

    pub(super) fn hold_node(&mut self, node: Id, binding: Id) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.bindings.insert(binding);
            self.unsettled.insert((node.bound.call.depth, Kind::Node, node.id));
        }
    }

    pub(super) fn release_node(&mut self, node: Id, binding: Id) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.bindings.remove(&binding);
            self.unsettled.insert((node.bound.call.depth, Kind::Node, node.id));
        }
    }

    pub(super) fn move_binding(&mut self, id: Id, node: Id) {
        let Some(binding) = self.bindings.get_mut(&id) else {
            return;
        };
        let old = std::mem::replace(&mut binding.node, node);
        self.release_node(old, id);
        self.hold_node(node, id);
    }

    /// Notes that a binding has gained or lost a member or a reader.
    pub(super) fn holders_changed(&mut self, id: Id) {
        if let Some(binding) = self.bindings.get(&id) {
            self.unsettled.insert((binding.request.call.depth, Kind::Binding, id));
        }
    }

    /// Brings what a binding or a node listens for up to date with what it has read.
    pub(super) fn register(&mut self, owner: Id) {
        let (edits, account) = if let Some(node) = self.nodes.get_mut(&owner) {
            let dependencies = node.dependencies.get_mut();
            let edits = dependencies.register();
            if edits.iter().any(|edit| edit.slot == OWN_TABLE) {
                if dependencies.is_unindexed() && !node.bound.call.is_subquery() {
                    self.unindexed.insert(owner);
                } else {
                    self.unindexed.remove(&owner);
                }
            }
            (edits, node.charge.payers()[0].id)
        } else if let Some(binding) = self.bindings.get_mut(&owner) {
            (binding.dependencies.register(), binding.charge.payers()[0].id)
        } else {
            return;
        };
        self.apply(owner, edits, account);
    }

    fn apply(&mut self, owner: Id, edits: Vec<Edit>, account: u64) {
        for Edit { is_added, slot, source } in edits {
            let listener = Listener { owner, slot };
            match source {
                Source::Index(entry) if is_added => self.index.insert(&entry, listener, account),
                Source::Index(entry) => self.index.remove(&entry, listener),
                Source::Clock if is_added => _ = self.clock_listeners.insert(listener),
                Source::Clock => _ = self.clock_listeners.remove(&listener),
                Source::Subquery { id, searched_for } => {
                    let Some(binding) = self.bindings.get_mut(&id) else {
                        continue;
                    };
                    if is_added {
                        binding.readers.insert(listener, searched_for);
                    } else {
                        binding.readers.remove(&listener);
                    }
                    self.holders_changed(id);
                }
            }
        }
    }

    pub(super) fn remove_binding(&mut self, id: Id) -> Option<Box<Binding>> {
        let mut binding = self.bindings.remove(&id)?;
        if self.binding_ids.get(&binding.key) == Some(&id) {
            self.binding_ids.remove(&binding.key);
        }
        for subscription in binding.members.keys() {
            self.seats.remove(subscription);
        }
        self.release_node(binding.node, id);
        self.apply(id, binding.dependencies.unregister(), 0);
        Some(binding)
    }

    /// Its bindings must go too, or move.
    pub(super) fn remove_node(&mut self, id: Id) -> Option<Box<Node>> {
        let mut node = self.nodes.remove(&id)?;
        self.forget_key(node.bound.key, id);
        self.results -= usize::from(!node.bound.call.is_subquery());
        self.unindexed.remove(&id);
        self.apply(id, node.dependencies.get_mut().unregister(), 0);
        Some(node)
    }

    pub(super) fn forget_key(&mut self, key: u128, node: Id) {
        if self.node_ids.get(&key) == Some(&node) {
            self.node_ids.remove(&key);
        }
    }

    /// When [`Self::settle`] next has something to drop.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.lingering.front().map(|(until, _)| *until)
    }

    /// Merges equal nodes, drops what nobody holds, and has the rest paid for by those who do.
    /// With `now`, a result that was costly to load lingers first.
    pub fn settle(&mut self, now: Option<Instant>, services: &Services) {
        for id in std::mem::take(&mut self.duplicates) {
            self.merge_duplicate(id);
        }
        while let Some((until, id)) = self.lingering.front().copied()
            && (now.is_none_or(|now| until <= now) || self.lingering.len() > MOST_LINGERING)
        {
            self.lingering.pop_front();
            if self
                .bindings
                .get(&id)
                .is_some_and(|binding| binding.lingers_until == Some(until))
            {
                self.remove_binding(id);
            }
        }
        while let Some((_, kind, id)) = self.unsettled.pop_first() {
            match kind {
                Kind::Binding => self.settle_binding(id, now, services),
                Kind::Node => self.settle_node(id),
            }
        }
    }

    fn merge_duplicate(&mut self, id: Id) {
        let Some(node) = self.nodes.get(&id) else { return };
        let original = *self.node_ids.entry(node.bound.key).or_insert(id);
        if original != id {
            for binding in node.bindings.clone() {
                self.move_binding(binding, original);
            }
        }
    }

    fn settle_binding(&mut self, id: Id, now: Option<Instant>, services: &Services) {
        let Some(binding) = self.bindings.get(&id) else { return };
        let of_members = binding.members.values().map(|member| &member.subscription.account);
        let of_readers = binding
            .readers
            .keys()
            .filter_map(|reader| self.charge_of(reader.owner))
            .flat_map(Charge::payers);
        let mut payers = choose_payers(of_members.chain(of_readers));
        let mut lingers_until = None;
        if payers.is_empty() {
            let Some(now) = now.filter(|_| self.should_linger(binding, services)) else {
                self.remove_binding(id);
                return;
            };
            lingers_until = binding.lingers_until.or(Some(now + LINGER));
            if binding.lingers_until.is_none() {
                self.lingering.push_back((now + LINGER, id));
            }
            payers = [self.nobody.clone()].into();
        }
        let Some(binding) = self.bindings.get_mut(&id) else {
            return;
        };
        binding.lingers_until = lingers_until;
        if binding.charge.set_payers(payers) {
            self.unsettled
                .insert((binding.request.call.depth, Kind::Node, binding.node));
            let subqueries: Vec<Id> = binding.dependencies.subqueries().collect();
            subqueries
                .into_iter()
                .for_each(|subquery| self.holders_changed(subquery));
        }
    }

    fn should_linger(&self, binding: &Binding, services: &Services) -> bool {
        let Some(node) = self.nodes.get(&binding.node) else {
            return false;
        };
        let is_last_holder = node.bindings.len() == 1;
        let has_room = Charge::new(std::slice::from_ref(&self.nobody), services)
            .has_spare_room(node.charge.bytes(), &services.options);
        !binding.request.call.is_subquery() && node.is_worth_keeping && is_last_holder && has_room
    }

    fn settle_node(&mut self, id: Id) {
        let Some(node) = self.nodes.get(&id) else { return };
        if node.bindings.is_empty() {
            self.remove_node(id);
            return;
        }
        let charges = node.bindings.iter().filter_map(|binding| self.charge_of(*binding));
        let payers = choose_payers(charges.flat_map(Charge::payers));
        let Some(node) = self.nodes.get_mut(&id) else { return };
        if node.charge.set_payers(payers) {
            let subqueries: Vec<Id> = node.dependencies.get_mut().subqueries().collect();
            subqueries
                .into_iter()
                .for_each(|subquery| self.holders_changed(subquery));
        }
    }

    pub(super) fn charge_of(&self, owner: Id) -> Option<&Charge> {
        match self.nodes.get(&owner) {
            Some(node) => Some(&node.charge),
            None => self.bindings.get(&owner).map(|binding| &binding.charge),
        }
    }
}
