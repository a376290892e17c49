//! `INFO FOR LIVE`: the connections and subscriptions, those that most need looking at first.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::engine::Engine;
use super::explain::{filed_under, kind_name, why_scanned};
use super::flow::Flow;
use super::inbox::Command;
use super::{Router, Subscriber, Subscription};
use crate::catalog::{Actor, Identity, Place};
use crate::clock;
use crate::error::Result;
use crate::execute::Caller;
use crate::object;
use crate::store::Versionstamp;
use crate::value::{Object, Value};

/// This many subscriptions are listed, and as many connections.
const MOST_LISTED: usize = 1000;

/// A connection, and who its own session is.
pub struct Connected {
    pub subscriber: Arc<Subscriber>,
    pub caller: Caller,
}

/// What only the tail knows of the costliest subscriptions: their flow's cost, and its description.
#[derive(Default)]
pub struct Standings(AHashMap<Uuid, Arc<(Duration, Object)>>);

impl Standings {
    pub(super) fn of(engine: &Engine, within: &Place) -> Self {
        let flows = engine.flows().map(|(_, flow)| flow).filter(|flow| within.contains(&flow.query.caller.place));
        let costliest = first_listed(flows.map(|flow| (Reverse(flow.cost), flow)));
        let members = costliest.flat_map(|flow| {
            let standing = Arc::new((flow.cost, describe_flow(flow)));
            flow.members.iter().map(move |member| (member.id, standing.clone()))
        });
        Self(members.take(MOST_LISTED).collect())
    }
}

/// The items with the least keys, in order. The rest are not sorted, since the tail waits for this.
fn first_listed<K: Ord + Copy, T>(keyed: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = T> {
    let mut keyed: Vec<_> = keyed.collect();
    if keyed.len() > MOST_LISTED {
        keyed.select_nth_unstable_by_key(MOST_LISTED, |(key, _)| *key);
        keyed.truncate(MOST_LISTED);
    }
    keyed.sort_by_key(|(key, _)| *key);
    keyed.into_iter().map(|(_, item)| item)
}

fn describe_flow(flow: &Flow) -> Object {
    let index = filed_under(flow);
    object! {
        "indexed" => index.is_some(),
        "reason" => index.is_none().then(|| why_scanned(flow)),
        "index" => index,
        "evaluation_time" => flow.cost,
        "state_bytes" => flow.charge.bytes(),
        "shared_by" => flow.members.len(),
    }
}

impl Router {
    /// Lists what is in the places that `viewer` has a role in.
    pub async fn describe(&self, viewer: &Identity, connected: impl FnOnce() -> Vec<Connected>) -> Result<Value> {
        let Actor::System { place: within, .. } = &viewer.actor else {
            return Err(viewer.refusal("View", "Subscription"));
        };
        let (reply, standings) = oneshot::channel();
        self.inbox.send(0, Command::Inspect(within.clone(), reply));
        let Standings(standings) = standings.await.unwrap_or_default();
        let (mut connections, mut subscriptions) = (Vec::new(), Vec::new());
        for Connected { subscriber, caller } in connected() {
            let mut visible = subscriber.all();
            visible.retain(|subscription| within.contains(&subscription.query().caller.place));
            // Its own session may be another tenant's, which the viewer must not learn of.
            let caller = Some(caller).filter(|caller| within.contains(&caller.place));
            let Some(caller) = caller.or_else(|| visible.first().map(|first| first.query().caller.clone())) else {
                continue;
            };
            let (is_parked, count) = (subscriber.is_parked(), visible.len());
            subscriptions.extend(visible.into_iter().map(|subscription| {
                let cost = standings.get(&subscription.id).map(|standing| standing.0);
                ((Reverse((is_parked, cost)), subscription.id), subscription)
            }));
            let urgency = Reverse((is_parked, subscriber.outlet.queued(), count));
            connections.push(((urgency, subscriber.id), (subscriber, caller, count)));
        }
        let mut lags = Lags::new(self);
        let mut info = object! {
            "versionstamp" => lags.watermark,
            "total_connections" => connections.len(),
            "total_subscriptions" => subscriptions.len(),
        };
        let connections = first_listed(connections.into_iter()).map(|(subscriber, caller, count)| {
            let own = object! { "id" => subscriber.id, "subscriptions" => count };
            joined([own, describe_caller(&caller), lags.describe(&subscriber, count > 0)])
        });
        info.insert("connections", connections.collect::<Value>());
        let subscriptions = first_listed(subscriptions.into_iter()).map(|subscription| {
            let flow = standings.get(&subscription.id).map(|standing| standing.1.clone()).unwrap_or_default();
            let caller = describe_caller(&subscription.query().caller);
            joined([describe_subscription(&subscription), flow, caller, lags.describe(&subscription.subscriber, true)])
        });
        info.insert("subscriptions", subscriptions.collect::<Value>());
        Ok(info.into())
    }

    /// The age of the oldest durable commit after `position`. It reads the store, so it belongs on the pool.
    pub fn time_behind(&self, position: Versionstamp) -> Duration {
        let is_behind = position < self.store.durable().versionstamp();
        let oldest = is_behind.then(|| self.store.view_at(position + 1).ok()).flatten();
        let age = oldest.map_or(0, |view| clock::now().as_nanosecond() as i64 - view.envelope().time);
        Duration::from_nanos(age.max(0) as u64)
    }
}

/// How far connections are behind. Most stand at one position, so its age is read once.
struct Lags<'a> {
    router: &'a Router,
    routed: Versionstamp,
    watermark: Versionstamp,
    times: AHashMap<Versionstamp, Duration>,
}

impl<'a> Lags<'a> {
    fn new(router: &'a Router) -> Self {
        let (routed, watermark) = (router.position().versionstamp(), router.store.durable().versionstamp());
        Self { router, routed, watermark, times: AHashMap::from([(watermark, Duration::ZERO)]) }
    }

    fn describe(&mut self, subscriber: &Subscriber, is_subscribed: bool) -> Object {
        let is_parked = subscriber.is_parked();
        let position = match (is_subscribed, is_parked) {
            (false, _) => self.watermark,
            (true, false) => self.routed,
            (true, true) => subscriber.lane.lock().position.min(self.watermark),
        };
        object! {
            "address" => subscriber.address.clone(),
            "outbox" => subscriber.outlet.queued(),
            "parked" => is_parked,
            "lag" => self.watermark.saturating_sub(position),
            "lag_time" => *self.times.entry(position).or_insert_with(|| self.router.time_behind(position)),
        }
    }
}

fn describe_caller(Caller { identity, place, .. }: &Caller) -> Object {
    object! {
        "identity" => identity.actor.to_string(),
        "namespace" => place.namespace.clone(),
        "database" => place.database.clone(),
    }
}

fn describe_subscription(subscription: &Subscription) -> Object {
    let query = subscription.query();
    object! {
        "id" => subscription.id,
        "connection" => subscription.subscriber.id,
        "kind" => kind_name(&query),
        "query" => query.live.to_string(),
    }
}

fn joined<const N: usize>(parts: [Object; N]) -> Value {
    Value::Object(parts.into_iter().flat_map(Object::into_vec).collect())
}
