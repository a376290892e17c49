//! The router as the server sees it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::poll_immediate;
use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use super::account::Account;
use super::catch_up::EarlierResults;
use super::inbox::{Command, Inbox};
use super::inspect::{self, Connected};
use super::reason::Reason;
use super::services::{Options, Services};
use super::slice::Moment;
use super::stats::Stats;
use super::subscriber::{Subscriber, Subscription};
use super::subscriptions::Subscriptions;
use super::tail;
use super::task::Tasks;
use crate::catalog::{Actor, Identity, PerUser};
use crate::clock;
use crate::error::{Error, Result};
use crate::execute::Settings;
use crate::health::Health;
use crate::store::{Store, Versionstamp};
use crate::value::Value;

pub struct Router {
    pub(super) services: Arc<Services>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) accounts: PerUser<Account>,
}

/// Threads for catching up that users' new results never take, so that open results and system users go on.
const SPARE_THREADS: usize = 2;

/// How many of users' new results load at once: more than one account can, so a costly user leaves some for the others.
pub fn load_threads(workers: usize) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = if workers == 0 { cores } else { workers };
    (2 * workers).max(4)
}

fn thread_pool(name: &'static str, threads: usize) -> Result<rayon::ThreadPool> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(crate::pool::STACK)
        .thread_name(move |at| format!("{name}-{at}"))
        // A job that panics drops its reply, which closes its connection. The others go on.
        .panic_handler(drop)
        .build()
        .map_err(Error::invalid)
}

impl Router {
    /// Starts the tail at the watermark.
    pub fn start(
        store: Arc<Store>,
        settings: Arc<Settings>,
        health: Arc<Health>,
        options: Options,
    ) -> Result<Arc<Self>> {
        let start = Moment {
            view: store.durable(),
            time: clock::now(),
        };
        store.retain_after(start.versionstamp());
        let inbox = Arc::new(Inbox::default());
        let for_commits = inbox.clone();
        store.on_advance(move || for_commits.wake());

        let workers = thread_pool("router", options.workers)?;
        let threads = workers.current_num_threads();
        let services = Arc::new(Services {
            store,
            settings,
            options,
            health,
            stats: Stats::new(threads),
            workers,
        });
        let for_endings = inbox.clone();
        let on_end = move |ended: &Arc<Subscription>| for_endings.send(Command::Remove(ended.clone()));
        let tasks = Arc::new(Tasks {
            services: services.clone(),
            subscriptions: Subscriptions::new(services.clone(), Box::new(on_end)).into(),
            inbox,
            position: watch::Sender::new(start),
            redefined_at: watch::Sender::new(0),
            earlier: EarlierResults::default(),
            states: Arc::default(),
            pool: thread_pool("catch-up", load_threads(threads) + SPARE_THREADS)?,
            runtime: tokio::runtime::Handle::current(),
        });

        let for_tail = tasks.clone();
        let run_tail = move || {
            // With no tail, subscriptions would fall silent. After a restart, clients resume.
            if catch_unwind(AssertUnwindSafe(|| tail::run(for_tail))).is_err() {
                std::process::abort();
            }
        };
        let thread = std::thread::Builder::new()
            .name("router".into())
            .stack_size(crate::pool::STACK);
        thread.spawn(run_tail).map_err(Error::invalid)?;
        Ok(Arc::new(Self {
            services,
            tasks,
            accounts: PerUser::default(),
        }))
    }

    pub fn stop(&self) {
        self.tasks.inbox.send(Command::Stop);
    }

    pub fn stats(&self) -> &Stats {
        &self.services.stats
    }

    pub fn position(&self) -> Moment {
        self.tasks.position.borrow().clone()
    }

    /// The age of the oldest durable commit after `position`. It reads the store, so it belongs on the pool.
    pub fn time_behind(&self, position: Versionstamp) -> Duration {
        inspect::time_behind(&self.services.store, position)
    }

    /// Waits until everything up to a durable commit, and every earlier command, has been dealt with.
    pub async fn reached(&self, versionstamp: Versionstamp) {
        let (done, reached) = oneshot::channel();
        self.tasks
            .inbox
            .send_at(versionstamp, Timestamp::MIN, Command::Flush(done));
        _ = reached.await;
    }

    /// Sends a checkpoint at or past a durable commit and the present time, and waits until it is in the outbox.
    /// If one of the connection's subscriptions is held, another follows once that has caught up.
    pub async fn checkpoint(&self, subscriber: &Arc<Subscriber>, versionstamp: Versionstamp) {
        loop {
            let releases = subscriber.released.notified();
            let had_held = subscriber.has_held();
            let (done, sent) = oneshot::channel();
            self.tasks
                .inbox
                .send_at(versionstamp, clock::now(), Command::Wait(subscriber.clone(), done));
            _ = sent.await;
            let mut releases = std::pin::pin!(releases);
            if subscriber.has_held() {
                releases.await;
            } else if !had_held && poll_immediate(&mut releases).await.is_none() {
                return;
            }
        }
    }

    /// Waits for a commit after `versionstamp` that changes a definition, as the end of a hold does.
    pub async fn redefined_after(&self, versionstamp: Versionstamp) {
        _ = self
            .tasks
            .redefined_at
            .subscribe()
            .wait_for(|at| *at > versionstamp)
            .await;
    }

    /// Sends a checkpoint, and moves the cursors of idle commit feeds.
    pub fn heartbeat(&self, subscriber: &Arc<Subscriber>) {
        self.tasks.inbox.send(Command::Heartbeat(subscriber.clone()));
    }

    pub fn find(&self, id: Uuid) -> Option<Arc<Subscription>> {
        self.tasks.subscriptions.find(id)
    }

    pub fn all(&self) -> Vec<Arc<Subscription>> {
        self.tasks.subscriptions.all()
    }

    /// Ends a subscription, with a `KILLED` frame if there is a reason. Nothing follows that frame.
    pub fn end(&self, subscription: &Arc<Subscription>, ending: Option<(Reason, &str)>) -> bool {
        self.tasks.subscriptions.end(subscription, ending)
    }

    /// Gives a session's subscriptions a fresh identity of the same user, from the watermark on.
    pub async fn refresh(&self, subscriber: &Arc<Subscriber>, session: Option<Uuid>, identity: &Arc<Identity>) {
        let subscriptions = subscriber.of_session(session);
        if subscriptions.is_empty() {
            return;
        }
        let watermark = self.services.store.durable().versionstamp();
        self.reached(watermark).await;
        subscriptions
            .iter()
            .for_each(|subscription| subscription.set_identity(identity));
        self.tasks.inbox.send(Command::Refresh(subscriptions));
        self.reached(watermark).await;
    }

    /// Lists the connections and subscriptions in the places that `viewer` has a role in.
    pub async fn describe(&self, viewer: &Identity, connected: impl FnOnce() -> Vec<Connected>) -> Result<Value> {
        let Actor::System { place: within, .. } = &viewer.actor else {
            return Err(viewer.refusal("View", "Subscription"));
        };
        let (reply, answer) = oneshot::channel();
        self.tasks.inbox.send(Command::Inspect(within.clone(), reply));
        let costliest = answer.await.unwrap_or_default();
        Ok(inspect::describe(
            connected(),
            &costliest,
            within,
            &self.services.store,
            self.position().versionstamp(),
        ))
    }
}
