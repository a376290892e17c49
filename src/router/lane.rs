//! A connection's own way to the router's position. Joining, resuming and unparking all go through it.
//!
//! A lane has a private engine. Each round takes it one slice further and brings waiting subscriptions
//! to where it stands, sending as fast as the connection reads. When it is close behind the tail, the
//! tail merges it. A *parked* connection has all its subscriptions here, so the lane sends its checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::dispatch::next_slice;
use super::engine::Engine;
use super::flow::sync::Held;
use super::flow::{Flow, Kind, Work};
use super::frame::Notice;
use super::tail::{Command, WITHIN_REACH, fail_all};
use super::workers::{Pace, Verdict};
use super::{Moment, Reason, Router, Subscriber, Subscription};
use crate::error::{Cause, Error, Result};
use crate::query::Budget;
use crate::store::{Versionstamp, View};

/// A connection that ran out of time on the tail stays off it for this long, and twice as long each
/// further time, up to 64 times.
const PENALTY: Duration = Duration::from_millis(500);
/// A lane that has not caught up in this many rounds parks its connection, so that `READY` need not wait for it to.
const PATIENT_ROUNDS: usize = 16;
/// After this long a round admits no more subscriptions, so that other lanes get their turn.
const ROUND: Duration = Duration::from_millis(100);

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

/// Waits for a turn, and runs one round on a thread that may block.
async fn round(router: &Arc<Router>, subscriber: &Arc<Subscriber>, mut engine: Box<Engine>) -> Option<Box<Engine>> {
    let waiting = subscriber.lane.lock().joiners.first().map(|joiner| joiner.subscription.account.clone());
    let account = waiting
        .or_else(|| engine.flows().next().map(|(_, flow)| flow.charge.account.clone()))
        .unwrap_or_else(|| subscriber.account.clone());
    // Threads come first: a turn held while waiting for one would starve the lanes that have one.
    let _own_thread = account.lane_threads.clone().acquire_owned().await.ok()?;
    let _thread = router.lane_threads.clone().acquire_owned().await.ok()?;
    let own_turn = account.lanes.clone().acquire_owned().await.ok()?;
    let turn = router.lanes.clone().acquire_owned().await.ok()?;
    let (router, subscriber) = (router.clone(), subscriber.clone());
    let worked = tokio::task::spawn_blocking(move || {
        let stream = Stream {
            router: &router,
            subscriber: &subscriber,
            account: &account,
            turns: Mutex::new(Some([own_turn, turn])),
        };
        stream.round(&mut engine);
        engine
    });
    worked.await.ok()
}

/// One round of a lane, which sends straight to its connection.
pub struct Stream<'a> {
    router: &'a Router,
    subscriber: &'a Subscriber,
    account: &'a super::account::Account,
    turns: Mutex<Option<[OwnedSemaphorePermit; 2]>>,
}

impl Stream<'_> {
    /// Waits for room in the outbox, giving up its turn meanwhile.
    pub fn send(&self, to: &Subscription, notice: &Notice, budget: &Budget) -> Result<()> {
        let (outlet, router) = (&self.subscriber.outlet, self.router);
        if outlet.queued() > 0 && !outlet.has_room(notice.size(self.subscriber.format)) {
            let mut turns = self.turns.lock();
            *turns = None;
            *turns = router.runtime.block_on(async {
                outlet.drained().await.then_some(())?;
                Some([
                    self.account.lanes.clone().acquire_owned().await.ok()?,
                    router.lanes.clone().acquire_owned().await.ok()?,
                ])
            });
            if turns.is_none() {
                return Err(Error::new(Cause::Interrupted, "The connection closed"));
            }
        }
        self.subscriber.send([(Some(to), notice)]);
        router.stats.notifications.inc();
        // The time limit is on work that yields nothing, not on the size of a result.
        budget.renew();
        Ok(())
    }

    fn round(&self, engine: &mut Engine) {
        let (router, goal, at) = (self.router, self.router.position(), engine.at.clone());
        let is_current =
            |flow: &Flow, member: &Arc<Subscription>| !member.has_ended() && Arc::ptr_eq(&member.query(), &flow.query);
        let outdated: Vec<_> = engine
            .flows()
            .flat_map(|(_, flow)| flow.members.iter().filter(move |member| !is_current(flow, member)).cloned())
            .collect();
        self.requeue(outdated.iter().filter_map(|member| engine.unseat(member, &at)));
        if engine.is_empty() {
            engine.at = goal;
        } else {
            self.step(engine, &goal);
        }
        self.admit(engine);
        let is_heartbeat = {
            let mut queue = self.subscriber.lane.lock();
            queue.position = queue.position.max(engine.at.versionstamp());
            queue.parked.then(|| std::mem::take(&mut queue.heartbeat_due))
        };
        if let Some(is_heartbeat) = is_heartbeat.filter(|_| !self.subscriber.is_held_back()) {
            router.send_checkpoint(
                self.subscriber,
                engine,
                engine.flows().flat_map(|(_, flow)| flow.members.clone()).collect(),
                is_heartbeat,
            );
            self.subscriber.answer_waits(&engine.at);
        }
    }

    fn requeue(&self, joiners: impl Iterator<Item = Joiner>) {
        let joiners: Vec<_> = joiners.filter(|joiner| !joiner.subscription.has_ended()).collect();
        self.subscriber.lane.lock().joiners.extend(joiners);
    }

    /// Takes an engine one slice towards `goal`.
    fn step(&self, engine: &mut Engine, goal: &Moment) {
        let (router, from) = (self.router, engine.at.clone());
        let rejoining: Vec<_> = match next_slice(router, &from, goal)
            .and_then(|(steps, to)| engine.step(&steps, to, router, &Pace::Own(self)))
        {
            Ok(jobs) => {
                router.end_failed(engine, &jobs);
                jobs.iter()
                    .filter(|job| job.verdict.is_some())
                    .filter_map(|job| engine.flow(job.id))
                    .flat_map(|flow| flow.members.clone())
                    .collect()
            }
            Err(error) => {
                // A result needs no events: it can be compared with a later one.
                let results: Vec<_> = engine
                    .flows()
                    .filter(|(_, flow)| matches!(flow.kind, Kind::Sync(_)))
                    .flat_map(|(_, flow)| flow.members.clone())
                    .collect();
                self.requeue(results.iter().filter_map(|member| engine.unseat(member, &from)));
                let feeds = engine
                    .flows()
                    .filter(|(_, flow)| matches!(flow.kind, Kind::Feed(_)) && *error.cause() == Cause::Truncated);
                feeds.flat_map(|(_, flow)| &flow.members).for_each(|member| {
                    _ = router.end(member, Some((Reason::Truncated, super::subscribe::TRUNCATED_ADVICE)))
                });
                fail_all(router, engine, &error);
                engine.at = goal.clone();
                Vec::new()
            }
        };
        self.requeue(rejoining.iter().filter_map(|member| engine.unseat(member, &from)));
    }

    /// Brings the subscriptions that are waiting to the engine's position.
    fn admit(&self, engine: &mut Engine) {
        let (at, started) = (engine.at.clone(), Instant::now());
        let due: Vec<Joiner> =
            self.subscriber.lane.lock().joiners.extract_if(.., |joiner| joiner.least <= at.versionstamp()).collect();
        let (mut replays, mut due) = (BTreeMap::<Versionstamp, Engine>::new(), due.into_iter());
        for Joiner { subscription, start, .. } in due.by_ref().filter(|joiner| !joiner.subscription.has_ended()) {
            let admitted = match start {
                Start::After(view) => {
                    let replay = replays
                        .entry(view.versionstamp())
                        .or_insert_with(|| Engine::new(Moment { view, time: at.time }));
                    self.build(&subscription, &replay.at).map(|flow| replay.add(flow, None))
                }
                start => self.load(&subscription, start, &at).map(|flow| engine.add(flow, None)),
            };
            if let Err(Verdict::End(reason, message)) = admitted {
                self.router.end(&subscription, Some((reason, &message)));
            }
            if replays.is_empty() && started.elapsed() > ROUND {
                break;
            }
        }
        self.requeue(due);
        for mut replay in replays.into_values() {
            while !replay.is_empty() && replay.at.versionstamp() < at.versionstamp() {
                self.step(&mut replay, &at);
            }
            replay.drain().for_each(|flow| engine.add(flow, None));
        }
    }

    fn build(&self, subscription: &Arc<Subscription>, at: &Moment) -> Result<Box<Flow>, Verdict> {
        let budget = self.router.budget(Some(subscription.ended.clone()));
        Flow::new(subscription, at, self.router, &budget).map(Box::new).map_err(|error| Verdict::of(&error))
    }

    /// A SYNC flow at `at`, whose member has been sent all that it lacked.
    fn load(&self, subscription: &Arc<Subscription>, start: Start, at: &Moment) -> Result<Box<Flow>, Verdict> {
        let router = self.router;
        if subscription.query().caller.identity.is_revoked(at.view.definitions()) {
            return Err(Verdict::End(Reason::Revoked, super::subscribe::REVOKED.into()));
        }
        let held = match start {
            Start::Holding(held) => Some(held),
            Start::Afresh(Some((reason, message))) => {
                router.stats.resets.inc();
                self.subscriber.send([(Some(&**subscription), &subscription.reset(reason, &message))]);
                None
            }
            Start::Afresh(None) | Start::After(_) => None,
        };
        let mut flow = self.build(subscription, at)?;
        let verdict = Pace::Own(self).attempt(&mut flow, router, |flow, budget| {
            let Kind::Sync(kept) = &mut flow.kind else { return Ok(()) };
            subscription.set_handle(kept.handle);
            let work = Work { router, query: &flow.query, budget };
            kept.load(work, at, held.as_ref(), &mut flow.interests, &mut flow.charge, &mut |notice| {
                self.send(subscription, &notice, budget)
            })?;
            flow.settle(router)
        });
        match verdict {
            None => Ok(flow),
            // Whatever kept the earlier result from being read, the present one may still be.
            Some(Verdict::End(reason, message)) if held.is_some() && reason != Reason::TooCostly => {
                drop(flow);
                self.load(
                    subscription,
                    Start::Afresh(Some((if reason == Reason::Lagged { "TRUNCATED" } else { "FAILED" }, message))),
                    at,
                )
            }
            Some(verdict) => Err(verdict),
        }
    }
}
