//! The subscriptions of one connection that are behind, and the two jobs that bring them forward:
//! loading and sending. Each job is short, and runs on a thread of the catch-up pool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::earlier::EarlierResults;
use super::replay::{Replay, Restart};
use super::result::{BehindResult, NextStep, attempt};
use super::shared_load::{LoadGuard, SharedLoad, Turn};
use crate::budget::Work;
use crate::error::Error;
use crate::protocol::Notice;
use crate::router::account::{Account, retryable_if_crowded};
use crate::router::deliver::Checkpoint;
use crate::router::graph::{Graph, Member, Outcome, SharedStates};
use crate::router::pace::{Pace, Verdict};
use crate::router::services::Services;
use crate::router::slice::{Moment, Slice};
use crate::router::subscriber::{Joiner, Start, Subscriber, Subscription};
use crate::router::subscriptions::Subscriptions;
use crate::router::watchers::{Backpressure, Watcher, Watchers};

/// After this long a job gives its thread to the next connection.
const JOB_TIME: Duration = Duration::from_millis(100);
/// Sending a result stops sooner, after a frame or two. The system lets a thread that never sleeps keep its core for several
/// milliseconds, and a commit that needs that core would wait.
const SEND_TIME: Duration = Duration::from_micros(500);

pub struct Backlog {
    pub subscriber: Arc<Subscriber>,
    /// The tail's position at the last visit. A round brings everything here.
    pub target: Moment,
    /// The connection was parked at that visit, so the round ends with a checkpoint.
    pub is_parked: bool,
    pub results: Vec<BehindResult>,
    /// Nodes that it has loaded, and that the main graph has not taken yet.
    pub own_graph: Option<Box<Graph>>,
    /// Others wait for those until the next visit.
    pub guards: Vec<LoadGuard>,
    pub restarts: Vec<Restart>,
    /// Plain queries and feeds that have come to a commit which holds a table that they may read.
    pub before_holds: Vec<Restart>,
    pub replays: Vec<Replay>,
}

impl Backlog {
    pub fn new(subscriber: Arc<Subscriber>, at: Moment) -> Self {
        Self {
            subscriber,
            target: at,
            is_parked: false,
            results: Vec::new(),
            own_graph: None,
            guards: Vec::new(),
            restarts: Vec::new(),
            before_holds: Vec::new(),
            replays: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        Joiner {
            subscription, start, ..
        }: Joiner,
    ) {
        let (prepared, held, reset) = match start {
            Start::After(view) => return self.restarts.push((subscription, view)),
            Start::Held(view) => return self.before_holds.push((subscription, view)),
            Start::Afresh(prepared, reset) => (prepared, None, reset),
            Start::Holding(held) => (held.prepared.clone(), Some(held), None),
        };
        let member = Member {
            subscription,
            prepared,
            is_live: false,
        };
        self.results.push(BehindResult {
            member,
            held,
            reset,
            next: NextStep::Visit,
            waits: 0,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty() && self.restarts.is_empty() && self.before_holds.is_empty() && self.replays.is_empty()
    }

    /// Whose turn on the pool its next job takes.
    pub fn account(&self) -> Arc<Account> {
        let of_results = self.results.iter().map(|result| &result.member.subscription);
        let of_restarts = self
            .restarts
            .iter()
            .chain(&self.before_holds)
            .map(|(subscription, _)| subscription);
        let of_replays = self.replays.iter().flat_map(|replay| replay.watchers.members());
        let first = of_results.chain(of_restarts).chain(of_replays).next();
        first
            .map_or(&self.subscriber.account, |subscription| &subscription.account)
            .clone()
    }

    /// Ends the new results that wait to be loaded.
    pub fn refuse_new_loads(&mut self, error: &Error, subscriptions: &Subscriptions) {
        for result in self.results.iter_mut().filter(|result| result.is_new_load()) {
            subscriptions.fail(&result.member.subscription, error);
            result.next = NextStep::Visit;
        }
    }

    /// Forgets the subscriptions that have ended.
    pub fn prune(&mut self, services: &Services) {
        for ended in self
            .results
            .extract_if(.., |result| result.member.subscription.has_ended())
        {
            if let Some(graph) = &mut self.own_graph {
                graph.remove_member(&ended.member.subscription);
            }
        }
        if let Some(graph) = &mut self.own_graph {
            graph.settle(None, services);
        }
        self.own_graph.take_if(|graph| graph.is_empty());
        for replay in &mut self.replays {
            replay.take_outdated(&mut self.restarts);
        }
        self.replays.retain(|replay| !replay.watchers.is_empty());
        self.restarts.retain(|(subscription, _)| !subscription.has_ended());
        self.before_holds.retain(|(subscription, _)| !subscription.has_ended());
    }

    /// Loads missing nodes into its own graph, at the round's target. It then follows the tail, which
    /// `latest` gives the position of, so that the graph can be merged.
    pub fn load(
        &mut self,
        latest: Option<&dyn Fn() -> Moment>,
        states: &SharedStates,
        subscriptions: &Subscriptions,
        services: &Services,
    ) {
        let started = Instant::now();
        let target = self.target.clone();
        while self.step_own_graph(&target, subscriptions, services) {}
        for result in &mut self.results {
            let NextStep::Load(shared) = &result.next else { continue };
            let guard = match shared.begin() {
                Turn::Ours(guard) => guard,
                Turn::Theirs => {
                    result.next = NextStep::Wait(shared.clone());
                    continue;
                }
            };
            let is_new = result.is_new_load();
            result.next = NextStep::Visit;
            let graph = self.own_graph.get_or_insert_with(|| Graph::new(target.clone()).into());
            let subscription = &result.member.subscription;
            let loaded = attempt(subscription, services, |budget| {
                if is_new {
                    budget.set_work(Work::New);
                }
                match graph.load(&result.member, states, services, budget) {
                    Err(error) if error.is_held() => Ok(NextStep::Held(target.versionstamp())),
                    Err(error) if is_new => Err(retryable_if_crowded(error, services)),
                    // Its size is known only now.
                    Ok(()) if is_new => subscription.account.admit(services).map(|()| NextStep::Visit),
                    loaded => loaded.map(|()| NextStep::Visit),
                }
            });
            match loaded {
                Ok(next) => result.next = next,
                Err((reason, message)) => _ = subscriptions.end(subscription, Some((reason, &message))),
            }
            guard.mark_loaded();
            self.guards.push(guard);
            if started.elapsed() > JOB_TIME {
                break;
            }
        }
        // Catching up may take about as long as loading did.
        let patience = started.elapsed() * 2 + JOB_TIME;
        while let Some(latest) = latest
            && started.elapsed() < patience
            && self
                .own_graph
                .as_ref()
                .is_some_and(|graph| !graph.at.is_near(&latest()))
            && self.step_own_graph(&latest(), subscriptions, services)
        {}
    }

    /// Takes its own graph one slice towards `goal`. False if there was nothing to do.
    fn step_own_graph(&mut self, goal: &Moment, subscriptions: &Subscriptions, services: &Services) -> bool {
        let Some(graph) = self.own_graph.as_mut().filter(|graph| graph.at.is_before(goal)) else {
            return false;
        };
        match Slice::next(&services.store, &graph.at, goal).and_then(|slice| graph.step(&slice, services, &Pace::Own)) {
            Ok(outcomes) => {
                end_failed(&outcomes, subscriptions);
                graph.settle(None, services);
            }
            // A result needs no commits: it can be loaded again.
            Err(_) => self.own_graph = None,
        }
        true
    }

    /// The loads of other connections that it has to wait for. It waits only if nobody waits for it.
    pub fn take_waits(&mut self) -> Vec<Arc<SharedLoad>> {
        let mut waits = Vec::new();
        for result in &mut self.results {
            if let NextStep::Wait(shared) = &result.next
                && self.guards.is_empty()
            {
                waits.push(shared.clone());
                result.waits += 1;
            }
        }
        waits
    }

    /// Sends what the client lacks of the round's target, until its outbox is full or the job's time is up.
    pub fn send(
        &mut self,
        earlier: &EarlierResults,
        subscriptions: &Subscriptions,
        services: &Services,
    ) -> Backpressure {
        let started = Instant::now();
        let subscriber = self.subscriber.clone();
        // A replay looks through all that is left of its commit each time that it goes on, so it pauses less often.
        let has_only_results = self.replays.is_empty() && self.restarts.is_empty() && self.before_holds.is_empty();
        let most_time = if has_only_results { SEND_TIME } else { JOB_TIME };
        let mut send = |to: &Subscription, frame: Notice| {
            subscriber.send([(Some(to), &frame)]);
            services.stats.notifications.inc();
            let has_room = subscriber.outlet.has_room(frame.size(subscriber.format));
            if has_room && started.elapsed() < most_time {
                Backpressure::Continue
            } else {
                Backpressure::Pause
            }
        };
        let target = self.target.clone();
        while self.step_own_graph(&target, subscriptions, services) {
            if started.elapsed() > JOB_TIME {
                return Backpressure::Pause;
            }
        }
        for result in &mut self.results {
            let backpressure = result.send(
                self.own_graph.as_deref_mut(),
                earlier,
                subscriptions,
                services,
                &mut send,
            );
            if backpressure == Backpressure::Pause {
                return Backpressure::Pause;
            }
        }
        loop {
            self.start_replays(subscriptions, services);
            self.start_spans(subscriptions, services);
            let mut has_met_hold = false;
            for replay in &mut self.replays {
                let backpressure = replay.run(&target, subscriptions, services, &mut self.restarts, &mut send);
                has_met_hold |= !replay.before_holds.is_empty();
                self.before_holds.append(&mut replay.before_holds);
                if backpressure == Backpressure::Pause {
                    return Backpressure::Pause;
                }
            }
            if self.restarts.is_empty() && !has_met_hold {
                self.merge_replays();
                return Backpressure::Continue;
            }
        }
    }

    /// Makes a watcher for each subscription that needs one, in one replay for each position.
    fn start_replays(&mut self, subscriptions: &Subscriptions, services: &Services) {
        let mut by_position = BTreeMap::new();
        for (subscription, view) in self
            .restarts
            .drain(..)
            .filter(|(subscription, _)| !subscription.has_ended())
        {
            match attempt(&subscription, services, |budget| {
                Watcher::new(&subscription, &view, services, budget)
            }) {
                Ok(watcher) => {
                    let at = Moment {
                        view,
                        time: self.target.time,
                    };
                    by_position
                        .entry(at.versionstamp())
                        .or_insert_with(|| Watchers::new(at))
                        .insert(watcher);
                }
                Err((reason, message)) => _ = subscriptions.end(&subscription, Some((reason, &message))),
            }
        }
        self.replays.extend(by_position.into_values().map(Replay::new));
    }

    /// Makes a replay for each subscription whose hold is over by the target.
    fn start_spans(&mut self, subscriptions: &Subscriptions, services: &Services) {
        let catalog = self.target.view.definitions();
        let is_over = |(subscription, _): &mut Restart| !subscription.query().is_held(catalog);
        for (subscription, view) in self.before_holds.extract_if(.., is_over) {
            let watcher = attempt(&subscription, services, |budget| {
                Watcher::new(&subscription, &view, services, budget)
            });
            let time = self.target.time;
            match watcher {
                Ok(watcher) => self
                    .replays
                    .push(Replay::across_hold(watcher, Moment { view, time }, services)),
                Err((reason, message)) => _ = subscriptions.end(&subscription, Some((reason, &message))),
            }
        }
    }

    /// Whether a result waits for a copy, and so keeps the others where it is.
    pub fn must_stand_still(&self) -> bool {
        let is_held =
            |result: &BehindResult| matches!(result.next, NextStep::Held(_)) && !result.member.subscription.has_ended();
        self.results.iter().any(is_held)
    }

    /// Sends a checkpoint for where the ready results stand, if that is one position.
    pub fn repeat_checkpoint(&self, services: &Services) {
        let ready = self
            .results
            .iter()
            .filter(|result| result.member.subscription.is_ready());
        let mut positions = ready.map(|result| result.held.as_ref().map(|held| &held.at));
        let Some(Some(first)) = positions.next() else { return };
        let is_there = |at: &Moment| !at.is_before(first) && !first.is_before(at);
        if positions.all(|at| at.is_some_and(is_there)) && !self.subscriber.is_held_back() {
            let checkpoint = Checkpoint {
                is_stale: true,
                ..Checkpoint::default()
            };
            checkpoint.send(&self.subscriber, first, services);
        }
    }

    /// They all stand at the target now.
    fn merge_replays(&mut self) {
        self.replays.retain(|replay| !replay.watchers.is_empty());
        while let [first, .., last] = &mut self.replays[..] {
            last.watchers
                .drain()
                .into_iter()
                .for_each(|watcher| first.watchers.insert(watcher));
            self.replays.pop();
        }
    }

    /// Ends a round of a parked connection with a checkpoint, if that is true of all its ready subscriptions.
    pub fn finish_round(&mut self, services: &Services) {
        let is_lagging = |result: &BehindResult| {
            let subscription = &result.member.subscription;
            !matches!(result.next, NextStep::Sent) && subscription.is_ready() && !subscription.has_ended()
        };
        if !self.is_parked || self.results.iter().any(is_lagging) || self.subscriber.is_held_back() {
            return;
        }
        let mut checkpoint = Checkpoint::default();
        for result in self
            .results
            .iter()
            .filter(|result| matches!(result.next, NextStep::Sent))
        {
            checkpoint
                .arrivals
                .push((result.member.subscription.clone(), result.member.prepared.clone()));
        }
        let mut catching_up = self.subscriber.catching_up.lock();
        catching_up.position = self.target.versionstamp();
        if std::mem::take(&mut catching_up.is_heartbeat_due) {
            let watchers = self.replays.iter().flat_map(|replay| replay.watchers.iter());
            let feeds = watchers.filter(|(_, watcher)| watcher.is_feed());
            checkpoint.idle_feeds = feeds.flat_map(|(_, feed)| feed.members.clone()).collect();
        }
        drop(catching_up);
        for member in self.replays.iter().flat_map(|replay| replay.watchers.members()) {
            member.release();
        }
        checkpoint.send(&self.subscriber, &self.target, services);
        self.subscriber.answer_waits(&self.target);
    }
}

/// Deals with what a step dropped from a connection's own graph. The rest of it is loaded again.
pub fn end_failed(outcomes: &[Outcome], subscriptions: &Subscriptions) {
    for outcome in outcomes {
        let Outcome::Dropped { members, verdict, .. } = outcome else {
            continue;
        };
        for Member { subscription, .. } in members {
            match verdict {
                Verdict::End(reason, message) => _ = subscriptions.end(subscription, Some((*reason, message))),
                Verdict::NeedsIdentity => subscription.set_needs_identity(),
                Verdict::Rejoin | Verdict::Costly | Verdict::Starved => {}
            }
        }
    }
}
