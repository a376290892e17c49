//! A connection and its subscriptions, as the router knows them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use ahash::{AHashMap, AHashSet};
use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use uuid::Uuid;

use super::account::{Account, Charge};
use super::cursor::Cursor;
use super::prepared::Prepared;
use super::progress::{Progress, State};
use super::query::Query;
use super::reason::{Reason, Reset};
use super::slice::Moment;
use super::snapshot::Snapshot;
use crate::budget::UserKind;
use crate::catalog::Identity;
use crate::error::Error;
use crate::named::NamedQuery;
use crate::protocol::{Action, Format, Frame, Notice};
use crate::store::{Versionstamp, View};
use crate::value::{RecordId, Text, Value};

const MAX_SQL_HANDLES: usize = 1024;

/// Where a connection's frames go.
#[async_trait]
pub trait Outlet: Send + Sync {
    /// The bytes that are waiting to be sent.
    fn queued(&self) -> usize;
    fn has_room(&self, bytes: usize) -> bool;
    /// Queues the frames whether or not there is room.
    /// Gives the socket's writer, if it is asleep, for the caller to wake.
    #[must_use]
    fn queue(&self, frames: &mut dyn Iterator<Item = Frame>) -> Option<Waker>;
    /// Waits until there is good room. False if the connection has closed.
    async fn drained(&self) -> bool;
    /// Closes the connection with "try again later".
    fn shed(&self);
}

pub struct Subscriber {
    pub id: u64,
    pub address: Text,
    pub format: Format,
    pub outlet: Arc<dyn Outlet>,
    /// Has called `hello`, and so understands every frame.
    pub greeted: AtomicBool,
    /// Has said in `hello` that it understands `HELD`.
    pub takes_held: AtomicBool,
    /// Notified when a subscription that was held has caught up or ended.
    pub(super) released: Notify,
    /// For its guests' sessions.
    pub(super) account: Arc<Account>,
    pub(super) system_account: Arc<Account>,
    /// Also held while frames are sent, so that none follows its subscription's end.
    pub(super) subscriptions: Mutex<AHashMap<Uuid, Arc<Subscription>>>,
    pub(super) catching_up: Mutex<CatchingUp>,
    /// The versionstamp of the last checkpoint.
    pub(super) checkpointed: AtomicU64,
    /// Random. Its cursors have it, so that it knows them again.
    mark: u64,
    /// Those of the results in SQL that have had `READY` here.
    sql_handles: Mutex<AHashSet<u128>>,
}

/// What others leave for a connection that is catching up.
#[derive(Default)]
pub struct CatchingUp {
    pub progress: Progress,
    pub joiners: Vec<Joiner>,
    /// Where its subscriptions stand, while it is parked.
    pub position: Versionstamp,
    /// `wait` calls that came while it was parked, each with the position that it is for.
    pub waits: Vec<(Moment, oneshot::Sender<()>)>,
    pub is_heartbeat_due: bool,
}

/// A subscription that has to catch up.
pub struct Joiner {
    pub subscription: Arc<Subscription>,
    pub start: Start,
    /// It must be brought at least to this commit and this time.
    pub least: Versionstamp,
    pub least_time: Timestamp,
}

/// What the client has.
pub enum Start {
    /// A plain query or a commit feed: everything up to this commit.
    After(View),
    /// The same, where the next commit holds a table that it may read.
    Held(View),
    /// SYNC: nothing, or rows that a `RESET` must void first.
    Afresh(Arc<Prepared>, Option<Reset>),
    Holding(Snapshot),
}

impl Joiner {
    /// For a subscription that was being served until now.
    pub fn left_behind(subscription: Arc<Subscription>, start: Start) -> Self {
        let least = match &start {
            Start::After(view) | Start::Held(view) => view.versionstamp(),
            Start::Holding(held) => held.at.versionstamp(),
            Start::Afresh(..) => 0,
        };
        Self {
            subscription,
            start,
            least,
            least_time: Timestamp::MIN,
        }
    }

    /// Whether a checkpoint speaks for it, so that none may be sent before it has caught up.
    pub fn holds_checkpoints_back(&self) -> bool {
        matches!(self.start, Start::After(_)) || self.subscription.is_ready()
    }
}

pub struct Subscription {
    pub id: Uuid,
    pub session: Option<Uuid>,
    pub subscriber: Arc<Subscriber>,
    /// The named query that it runs, once its client has its id.
    pub named: OnceLock<Arc<NamedQuery>>,
    pub(super) account: Arc<Account>,
    /// The id of its record user's row. A fresh token never changes it.
    pub(super) user: Option<RecordId>,
    /// Shared with the budget of its first read, which it cancels.
    pub(super) ended: Arc<AtomicBool>,
    query: Mutex<Arc<Query>>,
    /// The handle in the last `READY`, unless a `RESET` has come since.
    announced: Mutex<Option<u128>>,
    needs_identity: AtomicBool,
    /// It waits for a copy, or has yet to catch up after one.
    is_held: AtomicBool,
    /// For its own copy of the query.
    _charge: Charge,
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
            account: Account::new(UserKind::Guest).into(),
            system_account: Account::new(UserKind::System).into(),
            takes_held: false.into(),
            released: Notify::new(),
            subscriptions: Mutex::default(),
            catching_up: Mutex::default(),
            checkpointed: 0.into(),
            mark: Uuid::new_v4().as_u64_pair().1,
            sql_handles: Mutex::default(),
        })
    }

    pub fn all(&self) -> Vec<Arc<Subscription>> {
        self.subscriptions.lock().values().cloned().collect()
    }

    pub fn of_session(&self, session: Option<Uuid>) -> Vec<Arc<Subscription>> {
        self.subscriptions
            .lock()
            .values()
            .filter(|subscription| subscription.session == session)
            .cloned()
            .collect()
    }

    pub fn is_greeted(&self) -> bool {
        self.greeted.load(Ordering::Relaxed)
    }

    pub fn is_parked(&self) -> bool {
        self.catching_up.lock().progress.state() == State::Parked
    }

    pub(super) fn has_held(&self) -> bool {
        let subscriptions = self.subscriptions.lock();
        subscriptions.values().any(|own| own.is_held())
    }

    pub(super) fn has_live_sql(&self) -> bool {
        !self.sql_handles.lock().is_empty()
    }

    /// The cursor as this connection is given it. Only a sidecar's is marked, since only that has results in SQL.
    pub(super) fn marked(&self, mut cursor: Cursor) -> Cursor {
        if cursor.lineage != 0 {
            cursor.connection = self.mark;
        }
        cursor
    }

    /// Whether a cursor came from this connection while the result in SQL with this handle was not on it. A client
    /// that resumes its results one by one can pair them so by mistake. Its rows are then older than the cursor.
    pub(super) fn has_mispaired(&self, handle: u128, cursor: &Cursor) -> bool {
        cursor.connection == self.mark && !self.sql_handles.lock().contains(&handle)
    }

    fn note_sql_handle(&self, handle: u128) {
        let mut handles = self.sql_handles.lock();
        // Forgetting a handle only means that its result is sent afresh.
        if handles.len() >= MAX_SQL_HANDLES {
            handles.clear();
        }
        handles.insert(handle);
    }

    /// Whether a subscription that checkpoints must speak for is still waiting to be taken up.
    pub(super) fn is_held_back(&self) -> bool {
        self.catching_up
            .lock()
            .joiners
            .iter()
            .any(Joiner::holds_checkpoints_back)
    }

    /// Answers the `wait` calls that a checkpoint at `at` satisfies.
    pub(super) fn answer_waits(&self, at: &Moment) {
        for (_, done) in self
            .catching_up
            .lock()
            .waits
            .extract_if(.., |(wanted, _)| !at.is_before(wanted))
        {
            _ = done.send(());
        }
    }

    /// Queues notices in one go, but for those whose subscription has ended.
    pub(super) fn send<'a>(&self, notices: impl IntoIterator<Item = (Option<&'a Subscription>, &'a Notice)>) {
        if let Some(writer) = self.queue(notices) {
            writer.wake();
        }
    }

    /// The same, but leaves it to the caller to wake the socket's writer.
    #[must_use]
    pub(super) fn queue<'a>(
        &self,
        notices: impl IntoIterator<Item = (Option<&'a Subscription>, &'a Notice)>,
    ) -> Option<Waker> {
        let _sending = self.subscriptions.lock();
        let wanted = notices
            .into_iter()
            .filter(|(to, _)| !to.is_some_and(Subscription::has_ended));
        self.outlet.queue(&mut wanted.map(|(to, notice)| Frame {
            notice,
            id: to.map(|to| to.id),
            session: to.and_then(|to| to.session),
        }))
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
    pub fn refuse(&self, id: Uuid, session: Option<Uuid>, error: &Error) {
        self.send_killed(id, session, Reason::Failed, error.message());
    }

    fn send_killed(&self, id: Uuid, session: Option<Uuid>, reason: Reason, message: &str) {
        let fields = [
            ("record", Value::None),
            ("result", Value::None),
            ("reason", reason.name().into()),
            ("message", message.into()),
        ];
        let notice = Notice::new(Action::Killed, fields);
        let frame = Frame {
            notice: &notice,
            id: Some(id),
            session,
        };
        if let Some(writer) = self.outlet.queue(&mut std::iter::once(frame)) {
            writer.wake();
        }
    }
}

impl Subscription {
    pub(super) fn new(
        id: Uuid,
        session: Option<Uuid>,
        subscriber: Arc<Subscriber>,
        user: Option<RecordId>,
        query: Arc<Query>,
        charge: Charge,
    ) -> Self {
        Self {
            id,
            session,
            subscriber,
            named: OnceLock::new(),
            account: charge.payers()[0].clone(),
            user,
            ended: Arc::default(),
            query: query.into(),
            announced: Mutex::default(),
            needs_identity: false.into(),
            is_held: false.into(),
            _charge: charge,
        }
    }

    pub fn query(&self) -> Arc<Query> {
        self.query.lock().clone()
    }

    pub fn set_identity(&self, identity: &Arc<Identity>) {
        let mut query = self.query.lock();
        let mut renewed = Query::clone(&query);
        renewed.caller.identity = identity.clone();
        *query = renewed.into();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    /// Has had `READY`, so that checkpoints speak for it.
    pub fn is_ready(&self) -> bool {
        self.announced.lock().is_some()
    }

    /// Whether its result has turned out to depend on who asks, so that it cannot be shared between users.
    pub(super) fn needs_identity(&self) -> bool {
        self.needs_identity.load(Ordering::Relaxed)
    }

    pub(super) fn set_needs_identity(&self) {
        self.needs_identity.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_held(&self) -> bool {
        self.is_held.load(Ordering::SeqCst)
    }

    /// Whether checkpoints can go on without it. A client that does not know `HELD` takes them for every ready result.
    pub(super) fn can_be_held_alone(&self) -> bool {
        !self.is_ready() || self.subscriber.takes_held.load(Ordering::Relaxed)
    }

    /// Checkpoints speak for it no more, and its client is told so.
    pub(super) fn hold(&self) {
        let was_held = self.is_held.swap(true, Ordering::SeqCst);
        *self.announced.lock() = None;
        if !was_held && self.query().is_sync() && self.subscriber.takes_held.load(Ordering::Relaxed) {
            let message = "A table that this result reads is being copied from PostgreSQL";
            let notice = Notice::new(Action::Held, [("message", message.into())]);
            self.subscriber.send([(Some(self), &notice)]);
        }
    }

    pub(super) fn release(&self) {
        if self.is_held.swap(false, Ordering::SeqCst) {
            self.subscriber.released.notify_waiters();
        }
    }

    /// The `READY` to send, unless the client already has this handle.
    pub(super) fn announce(&self, prepared: &Prepared) -> Option<Notice> {
        self.release();
        let handle = prepared.handle;
        if self.announced.lock().replace(handle) == Some(handle) {
            return None;
        }
        if prepared.call.shape().is_some() {
            self.subscriber.note_sql_handle(handle);
        }
        let handle = ("handle", format!("{handle:032x}").into());
        Some(match prepared.call.shape() {
            Some(shape) => Notice::new(Action::Ready, [handle, ("columns", shape.describe())]),
            None => Notice::new(Action::Ready, [handle]),
        })
    }

    /// The `RESET` to send.
    pub(super) fn reset(&self, reset: Reset) -> Notice {
        *self.announced.lock() = None;
        let reason: &str = reset.reason.into();
        Notice::new(
            Action::Reset,
            [("reason", reason.into()), ("message", reset.message.into())],
        )
    }
}
