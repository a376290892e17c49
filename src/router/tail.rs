//! The router's thread: steps the main engine up to the watermark, and between slices takes in the
//! subscriptions that come, go and catch up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatch::next_slice;
use super::engine::Engine;
use super::flow::Flow;
use super::inbox::{Command, Letter};
use super::inspect::Standings;
use super::lane::Joiner;
use super::workers::{Pace, Verdict};
use super::{Moment, Router, Subscriber, Subscription};
use crate::clock;
use crate::error::Result;
use crate::store::{Versionstamp, View};

/// While some result depends on `time::now()`, the clock moves in steps of this much, or of the
/// shorter one for a client that is waiting.
const TICK: Duration = Duration::from_millis(500);
const QUICK_TICK: Duration = Duration::from_millis(50);
/// An engine that is further behind than this is not brought up to date on the tail.
pub const WITHIN_REACH: Versionstamp = 1024;
/// How long commands may keep the tail from the next slice.
const COMMAND_TIME: Duration = Duration::from_millis(20);

/// After a slice for this many connections, the tail rests for about as long as writing to them takes.
/// What is committed meanwhile then shares one write to each socket, not one for each sync.
const WIDE_SLICE: u64 = 128;
const FLUSH_TIME: Duration = Duration::from_micros(30);
const LONGEST_REST: Duration = Duration::from_millis(50);

struct Tail<'a> {
    router: &'a Arc<Router>,
    engine: Engine,
    waiting: std::collections::VecDeque<Letter>,
    ticked: Instant,
}

pub fn run(router: &Arc<Router>) {
    let mut tail =
        Tail { router, engine: Engine::new(router.position()), waiting: Default::default(), ticked: Instant::now() };
    let mut is_behind = false;
    loop {
        let patience = if is_behind { Some(Duration::ZERO) } else { tail.until_tick() };
        tail.waiting.extend(router.inbox.take(patience));
        let Some(has_backlog) = tail.obey() else { return };
        let watermark = router.store.durable();
        let flushed = router.stats.flushes.get();
        tail.advance(&watermark);
        let flushed = router.stats.flushes.get() - flushed;
        let Some(has_more) = tail.obey() else { return };
        is_behind = has_backlog || has_more || tail.engine.at.versionstamp() < watermark.versionstamp();
        tail.report();
        if !is_behind && flushed >= WIDE_SLICE {
            std::thread::sleep(LONGEST_REST.min(FLUSH_TIME * flushed as u32));
        }
    }
}

impl Tail<'_> {
    /// `None` if nothing waits for the clock.
    fn until_tick(&self) -> Option<Duration> {
        let is_awaited = self.waiting.iter().any(|letter| letter.time > self.engine.at.time);
        let tick = match (self.engine.clocked.is_empty(), is_awaited) {
            (true, false) => return None,
            (true, true) => Duration::ZERO,
            (false, true) => QUICK_TICK,
            (false, false) => TICK,
        };
        Some(tick.saturating_sub(self.ticked.elapsed()))
    }

    fn advance(&mut self, watermark: &View) {
        let router = self.router;
        let ticks = self.until_tick().is_none_or(|left| left.is_zero());
        if !ticks && watermark.versionstamp() == self.engine.at.versionstamp() {
            return;
        }
        let goal = Moment { view: watermark.clone(), time: if ticks { clock::now() } else { self.engine.at.time } };
        self.ticked = if ticks { Instant::now() } else { self.ticked };
        let from = self.engine.at.clone();
        let stepped = next_slice(router, &from, &goal).and_then(|(steps, to)| {
            let jobs = self.engine.step(&steps, to, router, &Pace::shared())?;
            for behind in router.deliver(&mut self.engine, &jobs, true) {
                self.park(&behind.subscriber, &from, behind.is_costly);
            }
            // A member that has just ended would keep a half-run flow there for others to join.
            jobs.iter().filter(|job| job.verdict.is_some()).for_each(|job| drop(self.engine.remove_flow(job.id)));
            router.stats.changes.inc_by(steps.iter().map(|step| step.commit.events.len() as u64).sum());
            steps.first().inspect(|first| {
                router
                    .stats
                    .delay_seconds
                    .observe((clock::now().as_nanosecond() as i64 - first.commit.envelope.time).max(0) as f64 / 1e9)
            });
            Ok(())
        });
        if let Err(error) = stepped {
            // With `capture = "on-demand"` and nobody listening, there may be no events to read.
            if !self.engine.is_empty() {
                tracing::error!(%error, "the router could not read its commits; ending every subscription");
            }
            fail_all(router, &mut self.engine, &error);
            self.engine.at = goal;
        }
        router.store.hold(self.engine.at.versionstamp());
        router.position.send_replace(self.engine.at.clone());
    }

    /// Moves all of a connection's subscriptions, which stand at `at`, to its lane.
    fn park(&mut self, subscriber: &Arc<Subscriber>, at: &Moment, is_costly: bool) {
        let joiners = subscriber.all().iter().filter_map(|subscription| self.engine.unseat(subscription, at)).collect();
        self.router.enqueue(subscriber, joiners, Some(is_costly));
    }

    /// Carries out the commands that are due. Says whether some are left for lack of time; `None` means stop.
    fn obey(&mut self) -> Option<bool> {
        let started = Instant::now();
        let mut later = std::collections::VecDeque::new();
        while started.elapsed() < COMMAND_TIME
            && let Some(letter) = self.waiting.pop_front()
        {
            match letter.command {
                _ if letter.versionstamp > self.engine.at.versionstamp() || letter.time > self.engine.at.time => {
                    later.push_back(letter)
                }
                Command::Stop => return None,
                command => self.carry_out(command),
            }
        }
        let has_backlog = !self.waiting.is_empty();
        later.into_iter().rev().for_each(|letter| self.waiting.push_front(letter));
        Some(has_backlog)
    }

    fn carry_out(&mut self, command: Command) {
        let at = self.engine.at.clone();
        match command {
            Command::Join(flow, start) => self.join(flow, start),
            Command::Attach(subscriber, engine, reply) => drop(reply.send(self.attach(&subscriber, engine))),
            Command::Park(subscriber) => self.park(&subscriber, &at, false),
            Command::Remove(subscription) => drop(self.engine.unseat(&subscription, &at)),
            Command::Refresh(subscriptions) => {
                let differs = |member: &&Arc<Subscription>| {
                    self.engine
                        .flow_of(member)
                        .is_some_and(|flow| member.query().key(&flow.basis) != flow.query.key(&flow.basis))
                };
                subscriptions
                    .iter()
                    .find(differs)
                    .into_iter()
                    .for_each(|member| self.park(&member.subscriber, &at, false));
            }
            Command::Checkpoint(subscriber, done) => {
                let is_heartbeat = done.is_none();
                if let Some(done) = subscriber.defer_checkpoint(&at, done) {
                    self.router.send_checkpoint(&subscriber, &self.engine, Vec::new(), is_heartbeat);
                    done.into_iter().for_each(|done| _ = done.send(()));
                }
            }
            Command::Flush(done) => _ = done.send(()),
            Command::Inspect(within, reply) => drop(reply.send(Standings::of(&self.engine, &within))),
            Command::Stop => {}
        }
    }

    fn join(&mut self, flow: Box<Flow>, start: View) {
        let Some(member) = flow.members.first().cloned() else { return };
        let from = Moment { view: start, time: self.engine.at.time };
        if from.versionstamp() == self.engine.at.versionstamp() && !member.subscriber.is_parked() {
            return self.seat(flow);
        }
        let mut engine = Engine::new(from.clone());
        engine.add(flow, None);
        if member.subscriber.is_parked() || self.engine.at.versionstamp() - from.versionstamp() > WITHIN_REACH {
            return self.router.enqueue(&member.subscriber, engine.unseat(&member, &from).into_iter().collect(), None);
        }
        self.bring_up(&member.subscriber, &mut engine);
        engine.drain().for_each(|flow| self.seat(flow));
    }

    /// Adds a flow of one member that stands where the main engine does.
    fn seat(&mut self, flow: Box<Flow>) {
        let Some(member) = flow.members.first().filter(|member| !member.has_ended()).cloned() else { return };
        let key = flow.query.key(&flow.basis);
        let is_outdated = !Arc::ptr_eq(&member.query(), &flow.query) && member.query().key(&flow.basis) != key;
        // A named cursor has one consumer.
        let key = flow.query.cursor().is_none().then_some(key);
        self.engine.add(flow, key);
        if is_outdated {
            self.park(&member.subscriber, &self.engine.at.clone(), false);
        }
    }

    /// Steps one connection's engine to the main one's position. What does not get there goes to its lane.
    fn bring_up(&mut self, subscriber: &Arc<Subscriber>, engine: &mut Engine) {
        let (router, goal, pace) = (self.router, &self.engine.at, Pace::shared());
        while !engine.is_empty() && (engine.at.versionstamp() < goal.versionstamp() || engine.at.time < goal.time) {
            let from = engine.at.clone();
            let stepped: Result<_> =
                next_slice(router, &from, goal).and_then(|(steps, to)| engine.step(&steps, to, router, &pace));
            if stepped.map_or(true, |jobs| !router.deliver(engine, &jobs, false).is_empty()) {
                let members: Vec<_> = engine.flows().flat_map(|(_, flow)| flow.members.clone()).collect();
                let joiners: Vec<Joiner> = members.iter().filter_map(|member| engine.unseat(member, &from)).collect();
                router.enqueue(subscriber, joiners, None);
            }
        }
    }

    fn attach(&mut self, subscriber: &Arc<Subscriber>, mut engine: Box<Engine>) -> Option<Box<Engine>> {
        if self.engine.at.versionstamp() - engine.at.versionstamp() > WITHIN_REACH || subscriber.is_held_back() {
            return Some(engine);
        }
        self.bring_up(subscriber, &mut engine);
        if !self.router.unpark(subscriber) {
            return Some(engine);
        }
        let flows: Vec<_> = engine.drain().collect();
        let arrivals: Vec<_> = flows.iter().flat_map(|flow| flow.members.clone()).collect();
        // Seating may park the connection again, which must find all of these in the engine.
        let (current, outdated): (Vec<_>, Vec<_>) = flows
            .into_iter()
            .partition(|flow| flow.members.iter().all(|member| Arc::ptr_eq(&member.query(), &flow.query)));
        current.into_iter().for_each(|flow| self.seat(flow));
        let is_outdated = !outdated.is_empty();
        outdated.into_iter().for_each(|flow| self.engine.add(flow, None));
        if is_outdated {
            self.park(subscriber, &self.engine.at.clone(), false);
        } else if !subscriber.is_parked() {
            self.router.send_checkpoint(subscriber, &self.engine, arrivals, false);
            subscriber.answer_waits(&self.engine.at);
        }
        None
    }

    fn report(&self) {
        let (stats, engine) = (&self.router.stats, &self.engine);
        stats.flows.set(engine.len() as i64);
        stats.scanned_flows.set(engine.scanned as i64);
        stats.index_entries.set((engine.each_write.len() + engine.each_commit.len() + engine.each_slice.len()) as i64);
    }
}

pub fn fail_all(router: &Router, engine: &mut Engine, error: &crate::error::Error) {
    if let Verdict::End(reason, message) = Verdict::of(error) {
        engine
            .drain()
            .flat_map(|flow| flow.members)
            .for_each(|member| _ = router.end(&member, Some((reason, &message))));
    }
}
