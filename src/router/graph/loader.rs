//! Finds the binding for a query or a subquery, and makes it and its node if the graph lacks them.
//!
//! Workers do this side by side while the graph stays as it is. What they make is collected, and
//! adopted when they are done.

use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::binding::{Binding, Id, Request, new_id};
use super::node::{self, Node};
use super::registry::{Additions, Graph};
use super::states::SharedStates;
use crate::budget::Budget;
use crate::error::{Cause, Result};
use crate::execute::sql::RowSet;
use crate::execute::{Subqueries, Trace};
use crate::few::FewMap;
use crate::plan::Output;
use crate::query::Scope;
use crate::query::syntax::Select;
use crate::router::account::{Account, Charge};
use crate::router::bind::{Binder, BlockCall, BoundPlan, Call, SelectCall, Sharing, Viewer};
use crate::router::dependencies::{Dependencies, Reader};
use crate::router::services::Services;
use crate::sql::plan::{Block, Row};
use crate::value::Value;

/// What has been made so far, and how to find it.
#[derive(Default)]
pub struct NewlyMade {
    pub additions: Additions,
    bindings_by_key: AHashMap<u128, Found>,
    nodes_by_key: AHashMap<u128, Found>,
}

/// A binding or a node, with the result of the subquery that it stands for.
#[derive(Clone)]
pub struct Found {
    pub id: Id,
    output: node::Output,
}

#[derive(Clone, Copy)]
pub struct Loader<'a> {
    /// What it has of the depths that are asked for stands at its position.
    graph: &'a Graph,
    pending: &'a Mutex<NewlyMade>,
    /// They pay for what is made, until the graph knows who holds it.
    payers: &'a [Arc<Account>],
    services: &'a Services,
    budget: &'a Budget,
    states: Option<&'a SharedStates>,
}

/// The subqueries of one binding or node.
struct SubqueriesOf<'a> {
    loader: Loader<'a>,
    viewer: &'a Arc<Viewer>,
    depth: u8,
}

impl<'a> Loader<'a> {
    pub fn new(
        graph: &'a Graph,
        pending: &'a Mutex<NewlyMade>,
        payers: &'a [Arc<Account>],
        services: &'a Services,
        budget: &'a Budget,
    ) -> Self {
        Self {
            graph,
            pending,
            payers,
            services,
            budget,
            states: None,
        }
    }

    /// Takes the states of subqueries that others have read. It may wait for them, so it is not for the tail.
    pub fn with_states(self, states: &'a SharedStates) -> Self {
        Self {
            states: Some(states),
            ..self
        }
    }

    /// Calls `work` with a binder that keeps the subqueries of this call as nodes.
    pub fn with_binder<T>(&self, call: &Call, viewer: &Arc<Viewer>, work: impl FnOnce(&Binder) -> T) -> T {
        let subqueries = SubqueriesOf {
            loader: *self,
            viewer,
            depth: call.depth,
        };
        work(&Binder {
            subqueries: Some(&subqueries),
            ..Binder::new(&self.graph.at, self.services, self.budget)
        })
    }

    pub fn bind(&self, request: &Request) -> Result<(BoundPlan, Trace)> {
        let Request { call, viewer, sharing } = request;
        self.with_binder(call, viewer, |binder| binder.bind(call, viewer, *sharing))
    }

    fn output_of(&self, binding: Id) -> Option<node::Output> {
        let binding = self.graph.bindings.get(&binding)?;
        Some(self.graph.nodes.get(&binding.node)?.output())
    }

    pub fn find_binding(&self, key: u128) -> Option<Found> {
        let in_graph = || {
            let id = *self.graph.binding_ids.get(&key)?;
            let output = self.output_of(id)?;
            Some(Found { id, output })
        };
        in_graph().or_else(|| self.pending.lock().bindings_by_key.get(&key).cloned())
    }

    pub fn find_node(&self, key: u128) -> Option<Found> {
        let in_graph = || {
            let node = self.graph.nodes.get(self.graph.node_ids.get(&key)?)?;
            Some(Found {
                id: node.id,
                output: node.output(),
            })
        };
        in_graph().or_else(|| self.pending.lock().nodes_by_key.get(&key).cloned())
    }

    pub fn load_node(&self, bound: BoundPlan) -> Result<Found> {
        let bound = Arc::new(bound);
        let node = self.with_binder(&bound.call, &bound.viewer, |binder| {
            Node::load(bound.clone(), self.payers, binder, self.states)
        })?;
        let found = Found {
            id: node.id,
            output: node.output(),
        };
        let mut pending = self.pending.lock();
        pending.nodes_by_key.insert(bound.key, found.clone());
        pending.additions.nodes.push(node);
        Ok(found)
    }

    /// `reads` is what binding the request to `node` read.
    pub fn add_binding(&self, request: Request, reads: Trace, node: Found) -> Result<Found> {
        let mut dependencies = Dependencies::default();
        dependencies.record(Reader::Plan, reads);
        let mut binding = Box::new(Binding {
            id: new_id(),
            key: request.key(),
            request,
            node: node.id,
            dependencies,
            members: FewMap::default(),
            readers: FewMap::default(),
            lingers_until: None,
            charge: Charge::new(self.payers, self.services),
        });
        let weight = binding.weight();
        binding.charge.set(weight, &self.services.options)?;
        let found = Found {
            id: binding.id,
            output: node.output,
        };
        let mut pending = self.pending.lock();
        pending.bindings_by_key.insert(binding.key, found.clone());
        pending.additions.bindings.push(binding);
        Ok(found)
    }

    pub fn find_or_load(&self, request: Request) -> Result<Found> {
        if let Some(found) = self.find_binding(request.key()) {
            return Ok(found);
        }
        let (bound, reads) = self.bind(&request)?;
        let node = match self.find_node(bound.key) {
            Some(node) => node,
            None => self.load_node(bound)?,
        };
        self.add_binding(request, reads, node)
    }
}

impl SubqueriesOf<'_> {
    /// `None` if the subquery has to be run where it is met.
    fn find_or_load(&self, call: Call) -> Result<Option<(Id, node::Output)>> {
        let request = Request {
            call: call.into(),
            viewer: self.viewer.clone(),
            sharing: Sharing::BetweenUsers,
        };
        match self.loader.find_or_load(request) {
            Ok(Found { id, output }) => Ok(Some((id, output))),
            Err(error) if error.is_fatal() && *error.cause() != Cause::NeedsIdentity => Err(error),
            // Running it gives the very result, or error, that a SELECT would, and notes what that rests on.
            Err(_) => Ok(None),
        }
    }
}

impl Subqueries for SubqueriesOf<'_> {
    fn result(&self, select: &Arc<Select>, output: Output, scope: &Scope) -> Result<Option<(u64, Value)>> {
        let catalog = self.loader.graph.at.view.definitions();
        let place = &self.viewer.caller.place;
        // The depths of SurrealQL's subqueries lie above those of SQL's, so a rule that a block meets is run there.
        let Some(call) = SelectCall::of_subquery(select, output, scope, self.depth, catalog, place) else {
            return Ok(None);
        };
        Ok(match self.find_or_load(call.into())? {
            Some((id, node::Output::Value(value))) => Some((id, value)),
            _ => None,
        })
    }

    fn result_by_id(&self, id: Id, select: &Select, output: Output) -> Option<Value> {
        let Request { call, viewer, .. } = &self.loader.graph.bindings.get(&id)?.request;
        let call = call.select()?;
        if viewer.key != self.viewer.key || call.select.digest() != select.digest() || call.output != output {
            return None;
        }
        match self.loader.output_of(id)? {
            node::Output::Value(value) => Some(value),
            node::Output::Rows(_) => None,
        }
    }

    fn rows(&self, block: &Arc<Block>, args: &Row) -> Result<Option<(u64, Arc<RowSet>)>> {
        let call = BlockCall {
            block: block.clone(),
            args: args.clone(),
            shape: None,
        };
        Ok(match self.find_or_load(call.into())? {
            Some((id, node::Output::Rows(rows))) => Some((id, rows)),
            _ => None,
        })
    }

    fn rows_by_id(&self, id: Id) -> Option<Arc<RowSet>> {
        match self.loader.output_of(id)? {
            node::Output::Rows(rows) => Some(rows),
            node::Output::Value(_) => None,
        }
    }
}
