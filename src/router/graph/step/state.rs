//! What the phases of a step share: the work that is due, and what has come of the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::AHashSet;

use crate::protocol::Notice;
use crate::router::graph::binding::{Binding, Id, Member};
use crate::router::graph::change::Invalidation;
use crate::router::graph::registry::Graph;
use crate::router::index::Listener;
use crate::router::pace::{Pace, Verdict};
use crate::router::services::Services;
use crate::router::slice::{NetChanges, Slice};
use crate::router::snapshot::Rows;

/// Evaluating a node or a binding costs about as much as this many changes of a plain query.
pub const JOB_WEIGHT: usize = 4;

/// What a slice did to a subscription's result.
pub enum Outcome {
    /// For the node's live members. With no frames, there were more than any of them can take.
    Changed { node: Id, frames: Option<Vec<Notice>> },
    /// The same, for the members of bindings that have switched to another node.
    Moved {
        bindings: Vec<Id>,
        frames: Option<Vec<Notice>>,
    },
    /// The node has now taken enough time to be reported, if no index serves it.
    TurnedCostly { node: Id },
    /// These are no longer in the graph. Those that were live hold the result from before the slice.
    Dropped {
        members: Vec<Member>,
        verdict: Verdict,
        rows: Option<Arc<Rows>>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Rebind,
    Advance,
}

/// Sorts in the order that work is done: the deepest first, and there bindings before nodes.
type Stage = (Reverse<u8>, Phase);

pub struct Step<'a> {
    pub graph: &'a mut Graph,
    pub slice: &'a Slice,
    pub changes: &'a NetChanges,
    pub services: &'a Services,
    pub pace: &'a Pace,
    /// The bindings and nodes that have something to do.
    pub due: BTreeMap<Stage, AHashSet<Id>>,
    pub switches: Vec<Switch>,
    /// The nodes that those lead to. Each must keep its plan, even if all who hold it now leave it.
    pub switch_targets: AHashSet<Id>,
    pub outcomes: Vec<Outcome>,
}

/// Subscriptions' bindings that have left their node for one that others hold already.
pub struct Switch {
    pub bindings: Vec<Id>,
    /// What their members hold.
    pub old_rows: Arc<Rows>,
    pub to: Id,
}

impl Step<'_> {
    pub fn binding(&self, id: Id) -> Option<&Binding> {
        self.graph.bindings.get(&id).map(|binding| &**binding)
    }

    /// Tells a binding or a node that one of its dependencies has been touched.
    pub fn wake(&mut self, Listener { owner, slot }: Listener, change: Option<u32>) {
        if let Some(node) = self.graph.nodes.get_mut(&owner) {
            let depth = node.depth;
            node.invalidations.push(Invalidation { slot, change });
            if node.invalidations.len() == 1 {
                self.schedule(owner, depth, Phase::Advance);
            }
        } else if let Some(binding) = self.binding(owner) {
            self.schedule(owner, binding.request.call.depth, Phase::Rebind);
        }
    }

    pub fn schedule(&mut self, id: Id, depth: u8, phase: Phase) {
        self.due.entry((Reverse(depth), phase)).or_default().insert(id);
    }

    /// Off the tail, work stops when its subscription ends.
    pub fn cancelled(&self, owner: Id) -> Option<Arc<AtomicBool>> {
        if self.pace.is_shared() {
            return None;
        }
        self.graph
            .any_subscription(owner)
            .map(|subscription| subscription.ended.clone())
    }

    pub fn drop_node(&mut self, id: Id, verdict: &Verdict, rows: Option<Arc<Rows>>) {
        let Some(node) = self.graph.remove_node(id) else { return };
        for binding in node.bindings.iter() {
            self.drop_binding(*binding, verdict, rows.clone());
        }
    }

    /// Those who read a subquery that is dropped ask for it again. If it still fails, that is their failure.
    pub fn drop_binding(&mut self, id: Id, verdict: &Verdict, rows: Option<Arc<Rows>>) {
        let Some(binding) = self.graph.remove_binding(id) else {
            return;
        };
        for reader in binding.readers.keys() {
            self.wake(*reader, None);
        }
        if !binding.members.is_empty() {
            let members = binding.members.into_values().collect();
            self.outcomes.push(Outcome::Dropped {
                members,
                verdict: verdict.clone(),
                rows,
            });
        }
    }
}
