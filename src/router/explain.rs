//! `EXPLAIN LIVE` and `INFO FOR LIVE`. They name fields and tables, never a constant: those may come from hidden rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::flow::{Flow, Kind, Work};
use super::index::Links;
use super::query::Query;
use super::reruns::reruns;
use super::tail::Command;
use super::{Moment, Router, Subscriber, Subscription};
use crate::catalog::{Actor, Identity};
use crate::error::Result;
use crate::execute::{Request, Selection};
use crate::object;
use crate::query::Cover;
use crate::query::syntax::{Expr, Live, Role};
use crate::store::Versionstamp;
use crate::value::text::Joined;
use crate::value::{Object, Value};

/// `INFO FOR LIVE` lists this many subscriptions, the costliest first, and as many connections.
const MOST_LISTED: usize = 1000;

/// A subscription that the tail holds.
pub struct Standing {
    subscription: Arc<Subscription>,
    cost: Duration,
    state: usize,
    members: usize,
    filed_under: Option<Value>,
}

impl Standing {
    pub(super) fn of_all(engine: &Engine) -> Vec<Self> {
        let mut flows: Vec<&Flow> = engine.flows().map(|(_, flow)| flow).collect();
        flows.sort_unstable_by_key(|flow| std::cmp::Reverse(flow.cost));
        let members = flows.into_iter().flat_map(|flow| flow.members.iter().map(move |member| (flow, member)));
        let standing = |(flow, member): (&Flow, &Arc<Subscription>)| Self {
            subscription: member.clone(),
            cost: flow.cost,
            state: flow.charge.bytes(),
            members: flow.members.len(),
            filed_under: filed_under(flow),
        };
        members.take(MOST_LISTED).map(standing).collect()
    }
}

/// The shapes that it is filed under, or `None` if it is on the scan list.
fn filed_under(flow: &Flow) -> Option<Value> {
    let mut shapes = BTreeSet::new();
    for filing in flow.interests.main() {
        for terms in filing.cover.alternatives().iter().take(64) {
            let through = if filing.links == Links::None || terms.iter().all(|term| term.path.len() == 1) {
                ""
            } else {
                " (through links)"
            };
            shapes.insert(format!("{}{through}", Joined(Some(terms).filter(|terms| !terms.is_empty())?, " AND ")));
        }
    }
    Some(shapes.into_iter().map(Value::from).collect())
}

fn kind_name(query: &Query) -> &'static str {
    match *query.live {
        Live::Plain(_) => "plain",
        Live::Sync(_) => "sync",
        Live::Changes(_) => "changes",
    }
}

fn why_scanned(selection: Option<&Selection>) -> &'static str {
    let Some(Selection { rule, filter, .. }) =
        selection.filter(|selection| selection.filter != Expr::TRUE || *selection.rule != Expr::TRUE)
    else {
        return "Nothing narrows it: every change of the table concerns it";
    };
    if Cover::of(rule, &|_| true).and(Cover::of(filter, &|_| true)).is_everything() {
        "Neither WHERE nor the table's rule compares a field with a constant by =, IN, CONTAINS, a range or string::starts_with. Under OR, every branch must"
    } else {
        "Its tests are of computed fields, or would pass for a hidden value, or (under SYNC) go through a link whose field is not declared TYPE record<table>"
    }
}

impl Router {
    pub fn explain(&self, request: &Request, at: Versionstamp) -> Result<Value> {
        let (now, budget) = (Moment { view: self.store.view_at(at)?, time: Timestamp::now() }, self.settings.budget());
        let (query, catalog) = (self.query(request, &now.view)?, now.view.definitions());
        let flow = Flow::unseated(query.clone(), request.id, Arc::default(), &now, self, &budget)?;
        let (reach, place) = (query.reach(catalog), &query.caller.place);
        let selection = match &flow.kind {
            Kind::Plain(plain) => Some(plain.selection()),
            Kind::Sync(kept) => Some(kept.selection()),
            Kind::Feed(_) => None,
        };
        let spaces: BTreeSet<_> = flow
            .interests
            .watches()
            .map(|watch| watch.space)
            .chain(flow.interests.main().iter().map(|filing| filing.space))
            .collect();
        let tables = catalog
            .tables(place)
            .filter(|table| spaces.contains(&table.space) || reach.inputs.tables.contains(table.name()));
        let shapes = filed_under(&flow);
        let mut plan = object! {
            "kind" => kind_name(&query),
            "indexed" => shapes.is_some(),
            "depends_on" => tables.map(|table| Value::from(table.name().clone())).collect::<Value>(),
            "follows_links" => reach.inputs.records,
            "clock" => reach.inputs.clock,
            "shared" => reach.basis == Default::default(),
        };
        match shapes {
            Some(shapes) => plan.insert("index", shapes),
            None => plan.insert("reason", why_scanned(selection)),
        }
        if let Kind::Sync(kept) = &flow.kind {
            let shape = kept.describe(Work { router: self, query: &query, budget: &budget }, &now).unwrap_or_default();
            shape.into_vec().into_iter().for_each(|(name, value)| plan.insert(name, value));
            if let Some(why) = reruns(&query, kept.selection(), flow.interests.main(), catalog) {
                plan.insert("reruns", why);
            }
            plan.insert("incremental", plan.get("reruns").is_none());
        }
        Ok(plan.into())
    }

    /// The connections and subscriptions in the places that `viewer` has a role in.
    pub async fn describe(&self, viewer: &Identity) -> Result<Value> {
        if !matches!(viewer.actor, Actor::System { .. }) {
            return Err(viewer.refusal("View", "Subscription"));
        }
        let (reply, standings) = oneshot::channel();
        self.inbox.send(0, Command::Inspect(reply));
        let standings: AHashMap<_, _> = standings
            .await
            .unwrap_or_default()
            .into_iter()
            .map(|standing| (standing.subscription.id, standing))
            .collect();
        let mut all: Vec<_> = self.subscriptions.lock().values().cloned().collect();
        all.retain(|subscription| viewer.has_role(Role::Viewer, &subscription.query().caller.place));
        all.sort_by_cached_key(|subscription| {
            (
                !subscription.subscriber.is_parked(),
                std::cmp::Reverse(standings.get(&subscription.id).map(|standing| standing.cost)),
                subscription.id,
            )
        });
        let (watermark, position) = (self.store.durable().versionstamp(), self.position().versionstamp());
        let lag = |subscriber: &Subscriber| {
            watermark.saturating_sub(if subscriber.is_parked() { subscriber.lane.lock().position } else { position })
        };
        let mut connections = BTreeMap::<u64, (&Subscription, usize)>::new();
        all.iter()
            .for_each(|subscription| connections.entry(subscription.subscriber.id).or_insert((subscription, 0)).1 += 1);
        let connection = |(subscription, count): &(&Subscription, usize)| {
            let subscriber = &subscription.subscriber;
            Value::from(object! {
                "id" => subscriber.id,
                "address" => subscriber.address.clone(),
                "identity" => subscription.query().caller.identity.actor.to_string(),
                "subscriptions" => *count,
                "outbox" => subscriber.outlet.queued(),
                "parked" => subscriber.is_parked(),
                "lag" => lag(subscriber),
            })
        };
        let listed = |subscription: &Arc<Subscription>| {
            Value::from(describe(subscription, standings.get(&subscription.id), lag(&subscription.subscriber)))
        };
        Ok(Value::from(object! {
            "versionstamp" => watermark,
            "total_connections" => connections.len(),
            "total_subscriptions" => all.len(),
            "connections" => connections.values().take(MOST_LISTED).map(connection).collect::<Value>(),
            "subscriptions" => all.iter().take(MOST_LISTED).map(listed).collect::<Value>(),
        }))
    }
}

fn describe(subscription: &Subscription, standing: Option<&Standing>, lag: u64) -> Object {
    let (query, subscriber) = (subscription.query(), &subscription.subscriber);
    object! {
        "id" => subscription.id,
        "connection" => subscriber.id,
        "address" => subscriber.address.clone(),
        "identity" => query.caller.identity.actor.to_string(),
        "namespace" => query.caller.place.namespace.clone(),
        "database" => query.caller.place.database.clone(),
        "kind" => kind_name(&query),
        "query" => query.live.to_string(),
        "indexed" => standing.map(|standing| standing.filed_under.is_some()),
        "index" => standing.and_then(|standing| standing.filed_under.clone()),
        "evaluation_time" => standing.map(|standing| standing.cost),
        "state_bytes" => standing.map(|standing| standing.state),
        "shared_by" => standing.map(|standing| standing.members),
        "outbox" => subscriber.outlet.queued(),
        "lag" => lag,
    }
}
