//! One round of a lane: steps its engine, admits those who wait, and sends as fast as the connection reads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Joiner, Start};
use crate::error::{Cause, Error, Result};
use crate::execute::revocation::REVOKED;
use crate::query::Budget;
use crate::router::account::Account;
use crate::router::dispatch::next_slice;
use crate::router::engine::Engine;
use crate::router::flow::{Flow, Kind, Work};
use crate::router::frame::Notice;
use crate::router::subscribe::START_AFRESH;
use crate::router::tail::fail_all;
use crate::router::workers::{Pace, Verdict};
use crate::router::{Moment, Reason, Router, Subscriber, Subscription};
use crate::store::Versionstamp;

/// After this long a round admits no more subscriptions, so that other lanes get their turn.
const ROUND: Duration = Duration::from_millis(100);

/// Waits for a turn, and runs one round on a thread that may block.
pub async fn round(router: &Arc<Router>, subscriber: &Arc<Subscriber>, mut engine: Box<Engine>) -> Option<Box<Engine>> {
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

/// A round's way to its connection, and the turns that it holds.
pub struct Stream<'a> {
    router: &'a Router,
    subscriber: &'a Subscriber,
    account: &'a Account,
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
            router.send_checkpoint(self.subscriber, engine, engine.members().cloned().collect(), is_heartbeat);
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
                let advice = format!("TRUNCATED: the changes after the cursor are no longer kept. {START_AFRESH}");
                for member in feeds.flat_map(|(_, flow)| &flow.members) {
                    router.end(member, Some((Reason::Truncated, &advice)));
                }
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
        if router.is_revoked_at(subscription, &at.view).map_err(|error| Verdict::of(&error))? {
            return Err(Verdict::End(Reason::Revoked, REVOKED.into()));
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
