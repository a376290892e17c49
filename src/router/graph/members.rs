//! Subscriptions in a graph: making them members of a binding, and telling them where their result stands.

use std::sync::Arc;

use ahash::AHashSet;
use parking_lot::Mutex;

use super::binding::{Binding, Id, Member, Request};
use super::loader::{Loader, NewlyMade};
use super::registry::Graph;
use super::states::SharedStates;
use crate::budget::Budget;
use crate::catalog::Space;
use crate::error::{Cause, Result};
use crate::execute::Dependency;
use crate::router::bind::Binder;
use crate::router::services::Services;
use crate::router::slice::Slice;
use crate::router::snapshot::{Changed, Snapshot, Version};
use crate::router::subscriber::Subscription;

/// Finding out whether a resume has anything to send looks at no more of the graph than this.
const MAX_VISITED: usize = 2048;

pub enum Lookup {
    Found,
    /// The node with this key has to be loaded first.
    Missing(u128),
}

impl Graph {
    /// Makes a subscription a member, if the node for its query is there. Only the subqueries that
    /// binding it needs are loaded.
    pub fn try_add_member(&mut self, member: &Member, services: &Services, budget: &Budget) -> Result<Lookup> {
        let request = Request::of(member);
        let mut missing = None;
        let binding = self.with_loader(member, services, budget, |loader| {
            if let Some(found) = loader.find_binding(request.key()) {
                return Ok(Some(found.id));
            }
            let (bound, reads) = loader.bind(&request)?;
            let Some(node) = loader.find_node(bound.key) else {
                missing = Some(bound.key);
                return Ok(None);
            };
            loader.add_binding(request, reads, node).map(|found| Some(found.id))
        })?;
        if let Some(binding) = binding {
            let node = self.bindings.get(&binding).map(|binding| binding.node);
            if let Some(node) = node.and_then(|id| self.nodes.get_mut(&id)) {
                node.prepare_to_share(&Binder::new(&self.at, services, budget))?;
            }
            self.add_member(binding, member);
        }
        Ok(missing.map_or(Lookup::Found, Lookup::Missing))
    }

    /// Makes a subscription a member, and loads whatever that takes.
    pub fn load(&mut self, member: &Member, states: &SharedStates, services: &Services, budget: &Budget) -> Result<()> {
        let load = |loader: &Loader| loader.with_states(states).find_or_load(Request::of(member));
        let found = match self.with_loader(member, services, budget, load) {
            Err(error) if *error.cause() == Cause::NeedsIdentity => {
                member.subscription.set_needs_identity();
                self.with_loader(member, services, budget, load)?
            }
            found => found?,
        };
        self.add_member(found.id, member);
        Ok(())
    }

    fn with_loader<T>(
        &mut self,
        member: &Member,
        services: &Services,
        budget: &Budget,
        work: impl FnOnce(&Loader) -> Result<T>,
    ) -> Result<T> {
        let pending = Mutex::new(NewlyMade::default());
        let payers = std::slice::from_ref(&member.subscription.account);
        let result = work(&Loader::new(self, &pending, payers, services, budget))?;
        self.adopt(pending.into_inner().additions);
        Ok(result)
    }

    fn add_member(&mut self, binding: Id, member: &Member) {
        self.remove_member(&member.subscription);
        if let Some(binding) = self.bindings.get_mut(&binding) {
            binding.members.insert(member.subscription.id, member.clone());
            self.memberships.insert(member.subscription.id, binding.id);
        }
        self.holders_changed(binding);
    }

    pub fn remove_member(&mut self, subscription: &Subscription) {
        let Some(id) = self.memberships.remove(&subscription.id) else {
            return;
        };
        if let Some(binding) = self.bindings.get_mut(&id) {
            binding.members.remove(&subscription.id);
        }
        self.holders_changed(id);
    }

    fn binding_of(&self, subscription: &Subscription) -> Option<&Binding> {
        self.bindings
            .get(self.memberships.get(&subscription.id)?)
            .map(|binding| &**binding)
    }

    pub fn member(&self, subscription: &Subscription) -> Option<&Member> {
        self.binding_of(subscription)?.members.get(&subscription.id)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.bindings.values().flat_map(|binding| binding.members.values())
    }

    /// The subscriptions whose result a node keeps.
    pub fn members_of(&self, node: Id) -> impl Iterator<Item = &Member> {
        let bindings = self.node(node).into_iter().flat_map(|node| node.bindings.iter());
        bindings.flat_map(|binding| self.members_of_binding(*binding))
    }

    pub fn members_of_binding(&self, binding: Id) -> impl Iterator<Item = &Member> {
        self.bindings
            .get(&binding)
            .into_iter()
            .flat_map(|binding| binding.members.values())
    }

    /// Whether a subscription is a member of the binding that its present query and identity call for.
    pub fn has_member(&self, member: &Member) -> bool {
        self.binding_of(&member.subscription)
            .is_some_and(|binding| binding.key == Request::of(member).key())
    }

    /// From now on it gets each slice's changes. It must hold the present result.
    pub fn make_live(&mut self, member: &Member, services: &Services) {
        let binding = self
            .memberships
            .get(&member.subscription.id)
            .and_then(|id| self.bindings.get_mut(id));
        if let Some(binding) = binding {
            binding.members.insert(
                member.subscription.id,
                Member {
                    is_live: true,
                    ..member.clone()
                },
            );
            if let Some(node) = self.nodes.get_mut(&binding.node) {
                node.drop_dispensable(services);
            }
        }
    }

    /// Stops sending changes to a live subscription, and gives what it holds. `unsent` is the last
    /// slice, if it did not get that.
    pub fn suspend(&mut self, subscription: &Subscription, unsent: Option<&Slice>) -> Option<Snapshot> {
        let binding = self.bindings.get_mut(self.memberships.get(&subscription.id)?)?;
        let member = binding
            .members
            .get_mut(&subscription.id)
            .filter(|member| member.is_live)?;
        member.is_live = false;
        let (at, slice) = match unsent {
            Some(unsent) => (&unsent.from, unsent.number - 1),
            None => (&self.at, self.slice),
        };
        let version = Some(Version {
            node: binding.node,
            slice,
        });
        Some(Snapshot {
            prepared: member.prepared.clone(),
            at: at.clone(),
            version,
            rows: None,
        })
    }

    /// A member's present result, and what is known of how that differs from `held`.
    pub fn snapshot(
        &mut self,
        member: &Member,
        held: Option<&Snapshot>,
        services: &Services,
    ) -> Option<(Snapshot, Changed)> {
        let binding = self.binding_of(&member.subscription)?;
        let node = self.nodes.get(&binding.node)?;
        let changed = match held {
            Some(Snapshot {
                version: Some(version), ..
            }) if version.node == node.id => node.changed_since(version.slice),
            Some(held) if held.prepared.handle == member.prepared.handle && self.is_untouched(binding, held) => {
                Changed::Nothing
            }
            _ => Changed::Unknown,
        };
        let id = node.id;
        let rows = match (&changed, held) {
            (Changed::Nothing, Some(held)) => held.rows.clone(),
            _ => self.nodes.get_mut(&id)?.rows(self.slice, services),
        };
        let version = Some(Version {
            node: id,
            slice: self.slice,
        });
        Some((
            Snapshot {
                prepared: member.prepared.clone(),
                at: self.at.clone(),
                version,
                rows,
            },
            changed,
        ))
    }

    /// Whether nothing that a result reads has been written since `held`.
    fn is_untouched(&self, binding: &Binding, held: &Snapshot) -> bool {
        let is_same_commit = held.at.versionstamp() == self.at.versionstamp();
        let is_written = |space: Space| !is_same_commit && held.at.view.is_outdated(space);
        if is_written(Space::CATALOG) {
            return false;
        }
        let mut visited = AHashSet::new();
        let mut to_visit = vec![binding.id];
        while let Some(id) = to_visit.pop() {
            if !visited.insert(id) {
                continue;
            }
            let Some(binding) = self.bindings.get(&id) else {
                return false;
            };
            let Some(node) = self
                .nodes
                .get(&binding.node)
                .filter(|node| !node.space().is_some_and(is_written))
            else {
                return false;
            };
            let of_node = node.dependencies.lock();
            for (count, dependency) in binding.dependencies.traced().chain(of_node.traced()).enumerate() {
                match dependency {
                    _ if visited.len() + count > MAX_VISITED => return false,
                    Dependency::Rows { space, .. } if is_written(*space) => return false,
                    Dependency::Clock if held.at.time != self.at.time => return false,
                    Dependency::Subquery { id, .. } => to_visit.push(*id),
                    Dependency::Rows { .. } | Dependency::Clock => {}
                }
            }
        }
        true
    }

    /// A subscription that a binding or a node works for.
    pub(super) fn any_subscription(&self, owner: Id) -> Option<&Arc<Subscription>> {
        let binding = match self.nodes.get(&owner) {
            Some(node) => self.bindings.get(node.bindings.iter().next()?)?,
            None => self.bindings.get(&owner)?,
        };
        match binding.members.values().next() {
            Some(member) => Some(&member.subscription),
            None => self.any_subscription(binding.readers.keys().next()?.owner),
        }
    }
}
