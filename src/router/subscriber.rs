//! A connection and its subscriptions, as the router knows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ahash::AHashMap;
use async_trait::async_trait;
use parking_lot::Mutex;
use uuid::Uuid;

use super::account::{Account, Charge};
use super::frame::{Format, Frame, Notice};
use super::lane::Queue;
use super::query::Query;
use crate::catalog::Identity;
use crate::value::{Text, Value};

/// Where a connection's frames go.
#[async_trait]
pub trait Outlet: Send + Sync {
    /// The bytes that are waiting to be sent.
    fn queued(&self) -> usize;
    fn has_room(&self, bytes: usize) -> bool;
    /// Queues the frames whether or not there is room.
    fn send(&self, frames: &mut dyn Iterator<Item = Frame>);
    /// Waits until there is good room. False if the connection has closed.
    async fn drained(&self) -> bool;
    /// Closes the connection with "try again later".
    fn shed(&self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Killed,
    Removed,
    Expired,
    Revoked,
    Lagged,
    Truncated,
    TooCostly,
    Failed,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::Killed,
        Self::Removed,
        Self::Expired,
        Self::Revoked,
        Self::Lagged,
        Self::Truncated,
        Self::TooCostly,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        ["KILLED", "REMOVED", "EXPIRED", "REVOKED", "LAGGED", "TRUNCATED", "TOO_COSTLY", "FAILED"][self as usize]
    }
}

pub struct Subscriber {
    pub id: u64,
    pub address: Text,
    pub format: Format,
    pub outlet: Arc<dyn Outlet>,
    /// Has called `hello`, and so understands every frame.
    pub greeted: AtomicBool,
    pub(super) account: Arc<Account>,
    /// Also held while frames are sent, so that none follows its subscription's end.
    pub(super) subscriptions: Mutex<AHashMap<Uuid, Arc<Subscription>>>,
    pub(super) lane: Mutex<Queue>,
    /// The versionstamp of the last checkpoint.
    pub(super) checkpointed: AtomicU64,
}

pub struct Subscription {
    pub id: Uuid,
    pub session: Option<Uuid>,
    pub subscriber: Arc<Subscriber>,
    pub(super) account: Arc<Account>,
    /// Shared with the budget of its initial read, which it cancels.
    pub(super) ended: Arc<AtomicBool>,
    state: Mutex<State>,
    /// For its own copy of the query.
    _charge: Charge,
}

struct State {
    query: Arc<Query>,
    /// The handle of the result that it was last brought to.
    handle: u128,
    /// The handle in the last `READY`.
    announced: Option<u128>,
}

impl Subscriber {
    pub fn new(address: Text, format: Format, outlet: Arc<dyn Outlet>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            address,
            format,
            outlet,
            greeted: false.into(),
            account: Arc::default(),
            subscriptions: Mutex::default(),
            lane: Mutex::default(),
            checkpointed: 0.into(),
        })
    }

    pub fn all(&self) -> Vec<Arc<Subscription>> {
        self.subscriptions.lock().values().cloned().collect()
    }

    pub fn of_session(&self, session: Option<Uuid>) -> Vec<Arc<Subscription>> {
        self.subscriptions.lock().values().filter(|subscription| subscription.session == session).cloned().collect()
    }

    pub fn is_greeted(&self) -> bool {
        self.greeted.load(Ordering::Relaxed)
    }

    pub fn is_parked(&self) -> bool {
        self.lane.lock().parked
    }

    /// Queues notices in one go, but for those whose subscription has ended.
    pub(super) fn send<'a>(&self, notices: impl IntoIterator<Item = (Option<&'a Subscription>, &'a Notice)>) {
        let _sending = self.subscriptions.lock();
        let live = notices.into_iter().filter(|(to, _)| !to.is_some_and(Subscription::has_ended));
        self.outlet.send(&mut live.map(|(to, notice)| Frame {
            notice,
            id: to.map(|to| to.id),
            session: to.and_then(|to| to.session),
        }));
    }

    /// False if it had already ended.
    pub(super) fn end(&self, subscription: &Subscription, ending: Option<(Reason, &str)>) -> bool {
        let mut subscriptions = self.subscriptions.lock();
        if subscriptions.remove(&subscription.id).is_none() {
            return false;
        }
        subscription.ended.store(true, Ordering::Relaxed);
        match ending {
            // The official SDKs subscribe again after a close, but never after `KILLED`.
            Some((Reason::Lagged, _)) if !self.is_greeted() => self.outlet.shed(),
            Some((reason, message)) => self.send_killed(subscription.id, subscription.session, reason, message),
            None => {}
        }
        true
    }

    /// Ends a subscription whose id the client has been given, though it could not be opened.
    pub fn refuse(&self, id: Uuid, session: Option<Uuid>, error: &crate::error::Error) {
        self.send_killed(id, session, Reason::Failed, error.message());
    }

    fn send_killed(&self, id: Uuid, session: Option<Uuid>, reason: Reason, message: &str) {
        let notice = Notice::new(
            "KILLED",
            [
                ("record", Value::None),
                ("result", Value::None),
                ("reason", reason.name().into()),
                ("message", message.into()),
            ],
        );
        self.outlet.send(&mut std::iter::once(Frame { notice: &notice, id: Some(id), session }));
    }
}

impl Subscription {
    pub(super) fn new(
        id: Uuid,
        session: Option<Uuid>,
        subscriber: Arc<Subscriber>,
        account: Arc<Account>,
        query: Arc<Query>,
        charge: Charge,
    ) -> Self {
        Self {
            id,
            session,
            subscriber,
            account,
            ended: Arc::default(),
            state: Mutex::new(State { query, handle: 0, announced: None }),
            _charge: charge,
        }
    }

    pub fn query(&self) -> Arc<Query> {
        self.state.lock().query.clone()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    /// Has had `READY`, so that checkpoints speak for it.
    pub fn is_ready(&self) -> bool {
        self.state.lock().announced.is_some()
    }

    /// The `READY` to send, unless the client already has this handle.
    pub(super) fn announce(&self) -> Option<Notice> {
        let State { handle, announced, .. } = &mut *self.state.lock();
        (announced.replace(*handle) != Some(*handle))
            .then(|| Notice::new("READY", [("handle", format!("{handle:032x}").into())]))
    }

    pub(super) fn set_handle(&self, handle: u128) {
        self.state.lock().handle = handle;
    }

    /// The `RESET` to send.
    pub(super) fn reset(&self, reason: &str, message: &str) -> Notice {
        self.state.lock().announced = None;
        Notice::new("RESET", [("reason", reason.into()), ("message", message.into())])
    }

    pub fn set_identity(&self, identity: &Arc<Identity>) {
        let query = &mut self.state.lock().query;
        Arc::make_mut(query).caller.identity = identity.clone();
    }
}
