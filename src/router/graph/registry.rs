//! A graph's bindings and nodes: finding them by key, and wiring up what they listen for.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use ahash::{AHashMap, AHashSet};
use uuid::Uuid;

use super::binding::{Binding, Id};
use super::node::Node;
use super::states::SharedStates;
use crate::few::{FewMap, FewSet};
use crate::router::account::Account;
use crate::router::dependencies::{Edit, OWN_TABLE, Source};
use crate::router::index::{Index, Listener};
use crate::router::prefetch::prefetch;
use crate::router::slice::Moment;

/// The memory of more nodes than this would be out of the cache again before their turn.
const MAX_PREFETCHED: usize = 512;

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
    pub(super) memberships: AHashMap<Uuid, Id>,
    pub(super) index: Index,
    pub(super) clock_listeners: AHashSet<Listener>,
    /// Nodes that were given a key that another has. They are merged once their changes have been delivered.
    pub(super) duplicates: Vec<Id>,
    /// Bindings that are switching nodes, each with its new one. They hold it once its changes have been delivered.
    pub(super) arrivals: Vec<(Id, Id)>,
    /// Where the main graph offers the states of its subqueries.
    offers: Option<Arc<SharedStates>>,
    /// Bindings and nodes whose holders have changed, outermost first.
    pub(super) unsettled: BTreeSet<(u8, Kind, Id)>,
    pub(super) lingering: VecDeque<(Instant, Id)>,
    /// Pays for what lingers.
    pub(super) nobody: Arc<Account>,
    /// The nodes of subscriptions' queries, and those of them that every change of their table concerns.
    results: usize,
    unindexed: AHashSet<Id>,
}

/// A binding holds a node of its own depth.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Binding,
    Node,
}

/// What was made during an evaluation, and is not in the graph yet.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "the graph keeps them in these boxes")]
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
            memberships: AHashMap::new(),
            index: Index::default(),
            clock_listeners: AHashSet::new(),
            duplicates: Vec::new(),
            arrivals: Vec::new(),
            offers: None,
            unsettled: BTreeSet::new(),
            lingering: VecDeque::new(),
            nobody: Arc::default(),
            results: 0,
            unindexed: AHashSet::new(),
        }
    }

    /// The graph that the tail steps.
    pub fn main(at: Moment, states: Arc<SharedStates>) -> Self {
        states.withdraw_all();
        Self {
            offers: Some(states),
            ..Self::new(at)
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

    /// Asks for the memory of the nodes among these listeners, which are about to be woken.
    pub(super) fn prefetch_nodes(&self, listeners: &[Listener]) {
        for listener in listeners.iter().take(MAX_PREFETCHED) {
            if let Some(node) = self.node(listener.owner) {
                prefetch(node);
            }
        }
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
            self.memberships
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
            node.bindings = FewSet::default();
            node.dependencies.get_mut().mark_unregistered();
            additions.nodes.push(node);
        }
        for mut binding in other.bindings.into_values() {
            binding.readers = FewMap::default();
            binding.lingers_until = None;
            binding.members.retain(|member| !member.subscription.has_ended());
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
            if let Some(states) = &self.offers
                && node.is_worth_keeping
                && node.bound.call.is_subquery()
                && self.node_ids.get(&node.bound.key) == Some(&owner)
            {
                node.offer_state(states, self.at.versionstamp());
            }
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
            self.memberships.remove(subscription);
        }
        self.release_node(binding.node, id);
        self.apply(id, binding.dependencies.unregister(), 0);
        Some(binding)
    }

    /// Its bindings must go too, or move.
    pub(super) fn remove_node(&mut self, id: Id) -> Option<Box<Node>> {
        self.forget_key(id);
        let mut node = self.nodes.remove(&id)?;
        self.results -= usize::from(!node.bound.call.is_subquery());
        self.unindexed.remove(&id);
        self.apply(id, node.dependencies.get_mut().unregister(), 0);
        Some(node)
    }

    /// Nobody finds the node by its key any more.
    pub(super) fn forget_key(&mut self, id: Id) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        if self.node_ids.get(&node.bound.key) == Some(&id) {
            self.node_ids.remove(&node.bound.key);
        }
        if let Some(states) = &self.offers {
            node.withdraw_state(states);
        }
    }
}
