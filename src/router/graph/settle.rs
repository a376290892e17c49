//! Tidies a graph between slices: drops what nobody holds, and has the rest paid for by those who do.

use std::time::{Duration, Instant};

use super::binding::{Binding, Id};
use super::registry::{Graph, Kind};
use crate::router::account::{Charge, choose_payers};
use crate::router::services::Services;

/// How long a result outlives its last subscription, so that a client that reconnects finds it.
const LINGER: Duration = Duration::from_secs(2);
const MAX_LINGERING: usize = 4096;

impl Graph {
    /// When [`Self::settle`] next has something to drop.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.lingering.front().map(|(until, _)| *until)
    }

    /// Merges equal nodes, drops what nobody holds, and has the rest paid for by those who do.
    /// With `now`, a result that was costly to load lingers first.
    pub fn settle(&mut self, now: Option<Instant>, services: &Services) {
        for (binding, node) in std::mem::take(&mut self.arrivals) {
            self.move_binding(binding, node);
        }
        for id in std::mem::take(&mut self.duplicates) {
            self.merge_duplicate(id);
        }
        while let Some((until, id)) = self.lingering.front().copied()
            && (now.is_none_or(|now| until <= now) || self.lingering.len() > MAX_LINGERING)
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
            for binding in node.bindings.iter().copied().collect::<Vec<Id>>() {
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

    fn charge_of(&self, owner: Id) -> Option<&Charge> {
        match self.nodes.get(&owner) {
            Some(node) => Some(&node.charge),
            None => self.bindings.get(&owner).map(|binding| &binding.charge),
        }
    }
}
