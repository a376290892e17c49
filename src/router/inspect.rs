//! `INFO FOR LIVE`: the connections and subscriptions, those that most need looking at first.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;

use super::profile::{Costliest, first_listed};
use super::subscriber::{Subscriber, Subscription};
use crate::catalog::Place;
use crate::clock;
use crate::execute::Caller;
use crate::object;
use crate::store::{Store, Versionstamp};
use crate::value::{Object, Value};

/// A connection, and who its own session is.
pub struct Connected {
    pub subscriber: Arc<Subscriber>,
    pub caller: Caller,
}

/// Lists what is in the places `within`. `routed` is the tail's position.
pub fn describe(
    connected: Vec<Connected>,
    costliest: &Costliest,
    within: &Place,
    store: &Store,
    routed: Versionstamp,
) -> Value {
    let mut connections = Vec::new();
    let mut subscriptions = Vec::new();
    for Connected { subscriber, caller } in connected {
        let mut visible = subscriber.all();
        visible.retain(|subscription| within.contains(&subscription.query().caller.place));
        // Its own session may be another tenant's, which the viewer must not learn of.
        let caller = match visible.first() {
            _ if within.contains(&caller.place) => caller,
            Some(first) => first.query().caller.clone(),
            None => continue,
        };
        let is_parked = subscriber.is_parked();
        let count = visible.len();
        for subscription in visible {
            let cost = costliest.0.get(&subscription.id).map(|described| described.cost);
            subscriptions.push(((Reverse((is_parked, cost)), subscription.id), subscription));
        }
        let urgency = Reverse((is_parked, subscriber.outlet.queued(), count));
        connections.push(((urgency, subscriber.id), (subscriber, caller, count)));
    }
    let mut lags = Lags::new(store, routed);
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
        let profile = costliest
            .0
            .get(&subscription.id)
            .map(|described| described.fields.clone())
            .unwrap_or_default();
        let caller = describe_caller(&subscription.query().caller);
        joined([
            describe_subscription(&subscription),
            profile,
            caller,
            lags.describe(&subscription.subscriber, true),
        ])
    });
    info.insert("subscriptions", subscriptions.collect::<Value>());
    info.into()
}

/// The age of the oldest durable commit after `position`. It reads the store, so it belongs on the pool.
pub fn time_behind(store: &Store, position: Versionstamp) -> Duration {
    if position >= store.durable().versionstamp() {
        return Duration::ZERO;
    }
    let Ok(oldest) = store.view_at(position + 1) else {
        return Duration::ZERO;
    };
    let age = clock::now().as_nanosecond() as i64 - oldest.header().time;
    Duration::from_nanos(age.max(0) as u64)
}

/// How far connections are behind. Most stand at one position, so its age is read once.
struct Lags<'a> {
    store: &'a Store,
    routed: Versionstamp,
    watermark: Versionstamp,
    times: AHashMap<Versionstamp, Duration>,
}

impl<'a> Lags<'a> {
    fn new(store: &'a Store, routed: Versionstamp) -> Self {
        let watermark = store.durable().versionstamp();
        Self {
            store,
            routed,
            watermark,
            times: AHashMap::from([(watermark, Duration::ZERO)]),
        }
    }

    fn describe(&mut self, subscriber: &Subscriber, is_subscribed: bool) -> Object {
        let is_parked = subscriber.is_parked();
        let position = match (is_subscribed, is_parked) {
            (false, _) => self.watermark,
            (true, false) => self.routed,
            (true, true) => subscriber.catching_up.lock().position.min(self.watermark),
        };
        object! {
            "address" => subscriber.address.clone(),
            "outbox" => subscriber.outlet.queued(),
            "parked" => is_parked,
            "lag" => self.watermark.saturating_sub(position),
            "lag_time" => *self.times.entry(position).or_insert_with(|| time_behind(self.store, position)),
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
        "kind" => query.kind_name(),
        "query" => query.live.to_string(),
    }
}

fn joined<const N: usize>(parts: [Object; N]) -> Value {
    Value::Object(parts.into_iter().flat_map(Object::into_vec).collect())
}
