//! Tails the commits up to the watermark and tells each subscription what it may see of them.
//!
//! Subscriptions that must get the same frames share a *flow*. An *engine* is a set of flows at one
//! position, with the predicate index that finds the few a change concerns. One thread, the *tail*,
//! steps the main engine through each slice of commits. Whatever cannot keep that pace (a new SYNC
//! result, a resume, a slow or costly connection) gets a private engine in its connection's *lane*, and
//! is merged back when it has caught up.

mod account;
mod costly;
mod cursor;
mod deliver;
mod dispatch;
mod engine;
mod explain;
mod flow;
mod frame;
mod inbox;
pub mod index;
mod inspect;
mod lane;
mod query;
mod reruns;
mod revocation;
mod stats;
mod subscribe;
mod subscriber;
mod tail;
mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ahash::AHashMap;
pub use cursor::Cursor;
pub use frame::{Format, Frame};
use inbox::{Command, Inbox};
pub use inspect::Connected;
use jiff::Timestamp;
use parking_lot::Mutex;
use query::Query;
use stats::Stats;
pub use subscribe::Pending;
pub use subscriber::{Outlet, Reason, Subscriber, Subscription};
use tokio::sync::{Semaphore, oneshot, watch};
use uuid::Uuid;

use crate::catalog::{Identity, PerUser};
use crate::clock;
use crate::error::{Error, Result};
use crate::execute::Settings;
use crate::health::Health;
use crate::query::Budget;
use crate::store::{Store, Versionstamp, View};

/// A lane keeps its thread while it waits for its reader. The runtime must allow this many blocking threads.
pub const LANE_THREADS: usize = 4096;

pub struct Router {
    store: Arc<Store>,
    settings: Arc<Settings>,
    options: Options,
    health: Arc<Health>,
    inbox: Arc<Inbox>,
    /// Where the main engine stands.
    position: watch::Sender<Moment>,
    subscriptions: Mutex<AHashMap<Uuid, Arc<Subscription>>>,
    by_user: revocation::ByUser,
    warned: costly::Warned,
    accounts: PerUser<account::Account>,
    workers: rayon::ThreadPool,
    /// Bounds how many lanes work at once.
    lanes: Arc<Semaphore>,
    lane_threads: Arc<Semaphore>,
    runtime: tokio::runtime::Handle,
    pub stats: Stats,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub workers: usize,
    /// The bytes that one connection may have waiting.
    pub outbox: usize,
    pub subscriptions_per_connection: usize,
    /// The bytes of state that the flows of one identity, and of all, may keep.
    pub state_per_identity: usize,
    pub state_total: usize,
    /// An unindexed flow is reported once it has taken this long in all.
    pub costly_scan: Duration,
}

/// A position: the state after a commit, and what `time::now()` is taken to be there.
#[derive(Clone)]
pub struct Moment {
    pub view: View,
    pub time: Timestamp,
}

impl Moment {
    pub fn versionstamp(&self) -> Versionstamp {
        self.view.versionstamp()
    }
}

/// When the commit was made that `view` is the state after.
fn commit_time(view: &View) -> Timestamp {
    view.envelope().timestamp()
}

impl Router {
    /// Starts the tail at the watermark.
    pub fn start(
        store: Arc<Store>,
        settings: Arc<Settings>,
        health: Arc<Health>,
        options: Options,
    ) -> Result<Arc<Self>> {
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(options.workers)
            .stack_size(crate::pool::STACK)
            .thread_name(|at| format!("router-{at}"));
        let workers = workers.build().map_err(Error::invalid)?;
        let (inbox, start) = (Arc::new(Inbox::default()), Moment { view: store.durable(), time: clock::now() });
        store.hold(start.versionstamp());
        let bell = inbox.clone();
        store.on_advance(move || bell.ring());
        let router = Arc::new(Self {
            position: watch::Sender::new(start),
            subscriptions: Mutex::default(),
            by_user: revocation::ByUser::default(),
            warned: costly::Warned::default(),
            accounts: PerUser::default(),
            lanes: Semaphore::new(2 * workers.current_num_threads()).into(),
            lane_threads: Semaphore::new(LANE_THREADS).into(),
            runtime: tokio::runtime::Handle::current(),
            stats: Stats::new(workers.current_num_threads()),
            store,
            settings,
            options,
            health,
            inbox,
            workers,
        });
        let own = router.clone();
        std::thread::Builder::new()
            .name("router".into())
            .stack_size(crate::pool::STACK)
            .spawn(move || {
                // With no tail, subscriptions would fall silent. After a restart, clients resume.
                if catch_unwind(AssertUnwindSafe(|| tail::run(&own))).is_err() {
                    std::process::abort();
                }
            })
            .map_err(Error::invalid)?;
        Ok(router)
    }

    /// For evaluating a flow, which may also build its state. `ended` calls the work off.
    fn budget(&self, ended: Option<Arc<AtomicBool>>) -> Budget {
        let most_memory = self.settings.most_memory().saturating_add(self.options.state_per_identity.saturating_mul(4));
        Budget::new(self.settings.limits, self.settings.query_timeout, ended).holding(most_memory)
    }

    pub fn stop(&self) {
        self.inbox.send(0, Command::Stop);
    }

    pub fn position(&self) -> Moment {
        self.position.borrow().clone()
    }

    /// Waits until everything up to a durable commit, and every earlier command, has been dealt with.
    pub async fn reached(&self, versionstamp: Versionstamp) {
        let (done, reached) = oneshot::channel();
        self.inbox.send(versionstamp, Command::Flush(done));
        _ = reached.await;
    }

    /// Sends a checkpoint at or past a durable commit, and waits until it is in the outbox.
    pub async fn checkpoint(self: &Arc<Self>, subscriber: &Arc<Subscriber>, versionstamp: Versionstamp) {
        let (done, sent) = oneshot::channel();
        self.inbox.send_timed(versionstamp, Command::Checkpoint(subscriber.clone(), Some(done)));
        _ = sent.await;
    }

    /// Sends a checkpoint, and moves the cursors of idle commit feeds.
    pub fn heartbeat(&self, subscriber: &Arc<Subscriber>) {
        self.inbox.send(0, Command::Checkpoint(subscriber.clone(), None));
    }

    pub fn find(&self, id: Uuid) -> Option<Arc<Subscription>> {
        self.subscriptions.lock().get(&id).cloned()
    }

    /// Ends a subscription, with a `KILLED` frame if there is a reason. Nothing follows that frame.
    pub fn end(&self, subscription: &Arc<Subscription>, ending: Option<(Reason, &str)>) -> bool {
        let ended = subscription.subscriber.end(subscription, ending);
        if ended {
            self.subscriptions.lock().remove(&subscription.id);
            self.by_user.remove(subscription);
            self.stats.subscriptions.dec();
            ending.inspect(|(reason, _)| _ = self.stats.endings.get_or_create(&[("reason", reason.name())]).inc());
            self.inbox.send(0, Command::Remove(subscription.clone()));
        }
        ended
    }

    /// Gives a session's subscriptions a fresh identity of the same user, from the watermark on.
    pub async fn refresh(&self, subscriber: &Arc<Subscriber>, session: Option<Uuid>, identity: &Arc<Identity>) {
        let (watermark, subscriptions) = (self.store.durable().versionstamp(), subscriber.of_session(session));
        if !subscriptions.is_empty() {
            self.reached(watermark).await;
            subscriptions.iter().for_each(|subscription| subscription.set_identity(identity));
            self.inbox.send(0, Command::Refresh(subscriptions));
            self.reached(watermark).await;
        }
    }
}
