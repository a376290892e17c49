//! A set of flows at one position, with the indexes that find them. It has no thread and does no I/O
//! of its own: whoever owns it steps it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::AHashMap;
use uuid::Uuid;

use super::flow::sync::Held;
use super::flow::{Edit, Flow, Kind, MAIN};
use super::index::{Index, Listener};
use super::lane::{Joiner, Start};
use super::{Moment, Query, Subscription};

pub type FlowId = u32;

pub struct Engine {
    pub at: Moment,
    places: Vec<Place>,
    free: Vec<FlowId>,
    /// The flows that others may join.
    by_key: AHashMap<u128, FlowId>,
    /// Each subscription's flow, and its place among the members.
    seats: AHashMap<Uuid, (FlowId, u32)>,
    /// Probed with every write: plain queries.
    pub each_write: Index,
    /// Probed with each commit's net changes: commit feeds, and what plain queries were folded from.
    pub each_commit: Index,
    /// Probed with each slice's net changes: SYNC.
    pub each_slice: Index,
    /// Flows that read the clock.
    pub clocked: BTreeSet<FlowId>,
    /// How many flows every change of their table concerns.
    pub scanned: usize,
}

#[derive(Default)]
struct Place {
    /// Empty while a worker has the flow, and when the place is free.
    flow: Option<Box<Flow>>,
    key: Option<u128>,
    is_scanned: bool,
}

impl Engine {
    pub fn new(at: Moment) -> Self {
        let (places, free, by_key, seats, each_write, each_commit, each_slice, clocked, scanned) = Default::default();
        Self { at, places, free, by_key, seats, each_write, each_commit, each_slice, clocked, scanned }
    }

    pub fn len(&self) -> usize {
        self.places.len() - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn flow(&self, id: FlowId) -> Option<&Flow> {
        self.places.get(id as usize)?.flow.as_deref()
    }

    pub fn flow_mut(&mut self, id: FlowId) -> Option<&mut Flow> {
        self.places.get_mut(id as usize)?.flow.as_deref_mut()
    }

    pub fn flows(&self) -> impl Iterator<Item = (FlowId, &Flow)> {
        (0..).zip(&self.places).filter_map(|(id, place)| Some((id, place.flow.as_deref()?)))
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        self.flows().flat_map(|(_, flow)| &flow.members)
    }

    pub fn flow_of(&self, subscription: &Subscription) -> Option<&Flow> {
        self.flow(self.seats.get(&subscription.id)?.0)
    }

    pub fn is_shared(&self, id: FlowId) -> bool {
        self.places[id as usize].key.is_some()
    }

    /// Adds a flow that stands at this position. With a key, its members join the flow that has that key, if one does.
    pub fn add(&mut self, mut flow: Box<Flow>, key: Option<u128>) {
        let members = std::mem::take(&mut flow.members);
        let id = key.and_then(|key| self.by_key.get(&key).copied()).unwrap_or_else(|| {
            let id = self.free.pop().unwrap_or_else(|| {
                self.places.push(Place::default());
                self.places.len() as FlowId - 1
            });
            self.by_key.extend(key.map(|key| (key, id)));
            self.places[id as usize].key = key;
            flow.interests.set_filed(true);
            self.give_back(id, flow);
            id
        });
        if let Some(flow) = &mut self.places[id as usize].flow {
            flow.members.reserve_exact(usize::from(flow.members.is_empty()));
            for member in members {
                self.seats.insert(member.id, (id, flow.members.len() as u32));
                flow.members.push(member);
            }
        }
    }

    /// Lends a flow out. It stays in the indexes.
    pub fn lend(&mut self, id: FlowId) -> Option<Box<Flow>> {
        self.places.get_mut(id as usize)?.flow.take()
    }

    /// Takes a flow back, and files what it has come to listen for.
    pub fn give_back(&mut self, id: FlowId, mut flow: Box<Flow>) {
        self.refile(id, &mut flow, true);
        self.places[id as usize].flow = Some(flow);
    }

    fn refile(&mut self, id: FlowId, flow: &mut Flow, stays: bool) {
        let edits = flow.interests.take_edits();
        if !edits.is_empty() {
            let is_scanned = stays && flow.interests.main().iter().any(|filing| filing.cover.is_everything());
            self.scanned = self.scanned + usize::from(is_scanned)
                - usize::from(std::mem::replace(&mut self.places[id as usize].is_scanned, is_scanned));
        }
        for Edit { is_added, slot, filing } in edits {
            let index = match flow.kind {
                Kind::Plain(_) if slot == MAIN => &mut self.each_write,
                Kind::Plain(_) | Kind::Feed(_) => &mut self.each_commit,
                Kind::Sync(_) => &mut self.each_slice,
            };
            if is_added {
                index.insert(&filing, Listener { flow: id, slot })
            } else {
                index.remove(&filing, Listener { flow: id, slot })
            }
        }
        if matches!(flow.kind, Kind::Sync(_)) {
            _ = if stays && flow.interests.clock_readers().next().is_some() {
                self.clocked.insert(id)
            } else {
                self.clocked.remove(&id)
            };
        }
    }

    /// Takes a flow that is about to be removed out of the indexes, so that no more changes find it.
    pub fn unfile(&mut self, id: FlowId) {
        if let Some(mut flow) = self.lend(id) {
            flow.interests.set_filed(false);
            self.refile(id, &mut flow, false);
            self.places[id as usize].flow = Some(flow);
        }
    }

    pub fn remove_flow(&mut self, id: FlowId) -> Option<Box<Flow>> {
        self.unfile(id);
        let flow = self.lend(id)?;
        self.places[id as usize].key.take().inspect(|key| _ = self.by_key.remove(key));
        flow.members.iter().for_each(|member| _ = self.seats.remove(&member.id));
        self.free.push(id);
        Some(flow)
    }

    /// Takes a subscription out, and its flow if it was the last. Gives what it needs to join again from `at`.
    pub fn unseat(&mut self, subscription: &Arc<Subscription>, at: &Moment) -> Option<Joiner> {
        let (id, seat) = self.seats.remove(&subscription.id)?;
        let flow = self.places[id as usize].flow.as_mut()?;
        flow.members.swap_remove(seat as usize);
        self.seats.extend(flow.members.get(seat as usize).map(|moved| (moved.id, (id, seat))));
        let start = match flow.kind {
            Kind::Sync(_) => {
                // Its own query, where that gave the same result, lets the lane see that nothing was redefined.
                let is_alike =
                    |own: &Arc<Query>| !subscription.has_ended() && own.key(&flow.basis) == flow.query.key(&flow.basis);
                let query = Some(subscription.query()).filter(is_alike).unwrap_or_else(|| flow.query.clone());
                Start::Holding(Held { query, at: at.clone() })
            }
            Kind::Plain(_) | Kind::Feed(_) => Start::After(at.view.clone()),
        };
        if flow.members.is_empty() {
            self.remove_flow(id);
        }
        Some(Joiner { subscription: subscription.clone(), least: at.versionstamp(), start })
    }

    /// Empties the engine. The flows can be added to another at the same position.
    pub fn drain(&mut self) -> impl Iterator<Item = Box<Flow>> + use<> {
        let flows: Vec<_> = (0..self.places.len() as FlowId).filter_map(|id| self.remove_flow(id)).collect();
        *self = Self::new(self.at.clone());
        flows.into_iter()
    }
}
