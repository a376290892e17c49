//! A connection's own way to the router's position. Joining, resuming and unparking all go through it.
//!
//! A lane has a private engine. Each round takes it one slice further and brings waiting subscriptions
//! to where it stands, sending as fast as the connection reads. When it is close behind the tail, the
//! tail merges it. A *parked* connection has all its subscriptions here, so the lane sends its checkpoints.

mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use stream::Stream;
use stream::round;
use tokio::sync::oneshot;

use super::engine::Engine;
use super::flow::sync::Held;
use super::inbox::Command;
use super::tail::WITHIN_REACH;
use super::{Moment, Router, Subscriber, Subscription};
use crate::store::{Versionstamp, View};

/// A connection that ran out of time on the tail stays off it for this long, and twice as long each
/// further time, up to 64 times.
const PENALTY: Duration = Duration::from_millis(500);
/// A lane that has not caught up in this many rounds parks its connection, so that `READY` need not wait for it to.
const PATIENT_ROUNDS: usize = 16;

pub struct Joiner {
    pub subscription: Arc<Subscription>,
    /// The lane must stand at least here.
    pub least: Versionstamp,
    pub start: Start,
}

/// What the client has.
pub enum Start {
    /// A plain query or a commit feed: everything up to this commit.
    After(View),
    /// SYNC: nothing. It is first sent a `RESET` with this reason and message, if there are any.
    Afresh(Option<(&'static str, String)>),
    Holding(Held),
}

#[derive(Default)]
pub struct Queue {
    joiners: Vec<Joiner>,
    pub parked: bool,
    /// Where its subscriptions stand, while parked.
    pub position: Versionstamp,
    is_running: bool,
    /// `wait` calls and heartbeats that came while parked.
    waits: Vec<(Moment, oneshot::Sender<()>)>,
    heartbeat_due: bool,
    strikes: u32,
    penalty_ends: Option<Instant>,
}

impl Subscriber {
    /// While parked, leaves a checkpoint to the lane. Otherwise gives `done` back, for the caller to send it.
    pub(super) fn defer_checkpoint(
        &self,
        at: &Moment,
        done: Option<oneshot::Sender<()>>,
    ) -> Option<Option<oneshot::Sender<()>>> {
        let mut queue = self.lane.lock();
        if !queue.parked {
            return Some(done);
        }
        queue.heartbeat_due |= done.is_none();
        queue.waits.extend(done.map(|done| (at.clone(), done)));
        None
    }

    pub(super) fn answer_waits(&self, at: &Moment) {
        let mut queue = self.lane.lock();
        queue
            .waits
            .extract_if(.., |(wanted, _)| wanted.versionstamp() <= at.versionstamp() && wanted.time <= at.time)
            .for_each(|(_, done)| _ = done.send(()));
    }

    /// Whether it is parked, and some subscription that checkpoints must speak for is not in the lane's engine.
    pub(super) fn is_held_back(&self) -> bool {
        let queue = self.lane.lock();
        queue.parked
            && queue
                .joiners
                .iter()
                .any(|joiner| matches!(joiner.start, Start::After(_)) || joiner.subscription.is_ready())
    }
}

impl Router {
    /// `parks` is given if the connection is now parked, and says whether that is for its cost.
    pub(super) fn enqueue(self: &Arc<Self>, subscriber: &Arc<Subscriber>, joiners: Vec<Joiner>, parks: Option<bool>) {
        let mut queue = subscriber.lane.lock();
        queue.position =
            joiners.iter().map(|joiner| joiner.least).min().filter(|_| parks.is_some()).unwrap_or(queue.position);
        queue.joiners.extend(joiners);
        if parks.is_some() && !std::mem::replace(&mut queue.parked, true) {
            self.stats.parked.inc();
            self.stats.parkings.inc();
        }
        if parks == Some(true) {
            queue.penalty_ends = Some(Instant::now() + PENALTY * (1 << queue.strikes.min(6)));
            queue.strikes += 1;
            tracing::warn!(connection = subscriber.id, address = %subscriber.address, "parked a connection whose subscriptions take too long; EXPLAIN LIVE says why they are not indexed");
        }
        if !std::mem::replace(&mut queue.is_running, true) {
            self.runtime.spawn(run(self.clone(), subscriber.clone()));
        }
    }

    /// False if it has to stay parked.
    pub(super) fn unpark(&self, subscriber: &Subscriber) -> bool {
        let is_free = !subscriber.is_held_back();
        if is_free && std::mem::take(&mut subscriber.lane.lock().parked) {
            self.stats.parked.dec();
        }
        is_free
    }
}

async fn run(router: Arc<Router>, subscriber: Arc<Subscriber>) {
    let (mut engine, mut rounds) = (Box::new(Engine::new(router.position())), 0);
    while subscriber.outlet.drained().await {
        if engine.is_empty() {
            let least = subscriber.lane.lock().joiners.iter().map(|joiner| joiner.least).max().unwrap_or(0);
            let (done, reached) = oneshot::channel();
            router.inbox.send_timed(least, Command::Flush(done));
            if reached.await.is_err() {
                break;
            }
        }
        let Some(stepped) = round(&router, &subscriber, engine).await else {
            // The round panicked and took its engine with it, so only closing can tell the client.
            subscriber.outlet.shed();
            break;
        };
        (engine, rounds) = (stepped, rounds + 1);
        let (is_penalised, has_joiners) = {
            let queue = subscriber.lane.lock();
            (queue.penalty_ends.is_some_and(|end| Instant::now() < end), !queue.joiners.is_empty())
        };
        let mut position = router.position.subscribe();
        let lag = position.borrow_and_update().versionstamp() - engine.at.versionstamp();
        if is_penalised && !engine.is_empty() {
            if lag == 0 && !has_joiners {
                _ = tokio::time::timeout(PENALTY / 4, position.changed()).await;
            }
        } else if (lag <= WITHIN_REACH || engine.is_empty())
            && !subscriber.is_held_back()
            && subscriber.outlet.drained().await
        {
            let (reply, answer) = oneshot::channel();
            router.inbox.send(0, Command::Attach(subscriber.clone(), engine, reply));
            let Ok(answer) = answer.await else { break };
            let mut queue = subscriber.lane.lock();
            if answer.is_none() && queue.joiners.is_empty() && !queue.parked {
                queue.is_running = false;
                return;
            }
            engine = answer.unwrap_or_else(|| Box::new(Engine::new(router.position())));
        }
        if rounds % PATIENT_ROUNDS == 0 && !subscriber.is_parked() {
            router.inbox.send(0, Command::Park(subscriber.clone()));
        }
    }
    let mut queue = subscriber.lane.lock();
    router.stats.parked.dec_by(std::mem::take(&mut queue.parked).into());
    (queue.joiners, queue.waits) = Default::default();
    queue.is_running = false;
}
