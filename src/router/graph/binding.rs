//! One query for one user, and the node that it is bound to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use uuid::Uuid;

use crate::few::FewMap;
use crate::router::account::Charge;
use crate::router::bind::{Call, Sharing, Viewer};
use crate::router::dependencies::Dependencies;
use crate::router::index::Listener;
use crate::router::prepared::Prepared;
use crate::router::subscriber::Subscription;
use crate::value::Value;
use crate::value::digest::Digest;

/// Names a binding or a node. None is used twice, also not in another graph.
pub type Id = u64;

pub fn new_id() -> Id {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// What is to be bound.
#[derive(Clone)]
pub struct Request {
    pub call: Arc<Call>,
    pub viewer: Arc<Viewer>,
    pub sharing: Sharing,
}

impl Request {
    pub fn of(member: &Member) -> Self {
        Self {
            call: member.prepared.call.clone(),
            viewer: member.prepared.viewer.clone(),
            sharing: if member.subscription.needs_identity() {
                Sharing::OneUser
            } else {
                Sharing::BetweenUsers
            },
        }
    }

    pub fn key(&self) -> u128 {
        let mut key = Digest::default();
        key.number(self.call.key);
        key.number(self.viewer.key);
        key.flag(self.sharing == Sharing::OneUser);
        key.finish()
    }
}

pub struct Binding {
    pub id: Id,
    pub key: u128,
    pub request: Request,
    pub node: Id,
    /// What binding it read.
    pub dependencies: Dependencies,
    /// For a subscription's query.
    pub members: FewMap<Uuid, Member>,
    /// For a subquery: who has read its result, each with the one element that it looked for, if that is all.
    pub readers: FewMap<Listener, Option<Value>>,
    /// Nobody holds it, but it is kept for a little while in case someone comes back.
    pub lingers_until: Option<Instant>,
    pub charge: Charge,
}

/// A subscription in the graph.
#[derive(Clone)]
pub struct Member {
    pub subscription: Arc<Subscription>,
    pub prepared: Arc<Prepared>,
    /// It gets each slice's changes. One that is catching up only keeps the node alive.
    pub is_live: bool,
}

impl Binding {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.request.call.weight() + self.dependencies.weight()
    }
}
