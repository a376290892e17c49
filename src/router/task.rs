//! The task that carries out what a connection's state machine decides, while the connection is not live.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{oneshot, watch};

use super::catch_up::{Backlog, EarlierResults};
use super::graph::SharedStates;
use super::inbox::{Command, Inbox};
use super::progress::{Action, Event, State, Visit};
use super::services::Services;
use super::slice::Moment;
use super::subscriber::{Joiner, Subscriber};
use super::subscriptions::Subscriptions;
use super::watchers::Backpressure;
use crate::budget::{Places, UserKind};
use crate::store::Versionstamp;

/// How long a connection that must stay off the tail waits for a commit, before it looks whether it may go back.
const REST: Duration = Duration::from_millis(125);
/// How often one that stands still looks whether a heartbeat is due, or what it waits for has ended.
const STANDING_STILL: Duration = Duration::from_millis(250);

/// What the tasks of all connections share.
pub struct Tasks {
    pub services: Arc<Services>,
    pub subscriptions: Arc<Subscriptions>,
    pub inbox: Arc<Inbox>,
    /// Where the tail stands.
    pub position: watch::Sender<Moment>,
    /// The last commit up to there that changed a definition.
    pub redefined_at: watch::Sender<Versionstamp>,
    pub earlier: EarlierResults,
    pub states: Arc<SharedStates>,
    /// Its threads are all that catching up ever uses, however many connections are behind.
    pub pool: rayon::ThreadPool,
    pub runtime: tokio::runtime::Handle,
}

impl Tasks {
    /// Has subscriptions catch up, while the tail goes on serving the connection's others.
    pub fn join(self: &Arc<Self>, subscriber: &Arc<Subscriber>, joiners: Vec<Joiner>) {
        let mut catching_up = subscriber.catching_up.lock();
        if catching_up.progress.state() == State::Closed {
            return;
        }
        catching_up.joiners.extend(joiners);
        if catching_up.progress.handle_join() {
            self.runtime.spawn(self.clone().run(subscriber.clone()));
        }
    }

    /// `joiners` is all that the tail was serving for the connection.
    pub fn park(self: &Arc<Self>, subscriber: &Arc<Subscriber>, joiners: Vec<Joiner>, has_overrun: bool) {
        let mut catching_up = subscriber.catching_up.lock();
        match catching_up.progress.state() {
            State::Closed => return,
            State::Parked => {}
            State::Live | State::Loading | State::CatchingUp => {
                self.services.stats.parked.inc();
                self.services.stats.parkings.inc();
                let least = joiners.iter().map(|joiner| joiner.least).min();
                catching_up.position = least.unwrap_or_else(|| self.position.borrow().versionstamp());
            }
        }
        if has_overrun {
            catching_up.progress.handle_overrun(Instant::now());
            tracing::warn!(
                connection = subscriber.id,
                address = %subscriber.address,
                "parked a connection whose subscriptions take too long; EXPLAIN LIVE says why they are not indexed"
            );
        }
        catching_up.joiners.extend(joiners);
        if catching_up.progress.handle_park() {
            self.runtime.spawn(self.clone().run(subscriber.clone()));
        }
    }

    pub fn unpark(&self, subscriber: &Subscriber) {
        let progress = &mut subscriber.catching_up.lock().progress;
        if progress.state() == State::Parked {
            self.services.stats.parked.dec();
            progress.handle_unpark();
        }
    }

    async fn run(self: Arc<Self>, subscriber: Arc<Subscriber>) {
        let mut backlog = Box::new(Backlog::new(subscriber.clone(), self.position.borrow().clone()));
        let mut event = Event::Started;
        let mut is_penalised = false;
        loop {
            let done = match self.next_action(&subscriber, event) {
                Action::Stop => return,
                Action::Visit(visit) => {
                    is_penalised = visit.is_penalised;
                    self.visit(backlog, visit).await
                }
                Action::Load => self.load(backlog, is_penalised).await,
                Action::Send => self.send(backlog).await,
                Action::Rest => self.rest(backlog).await,
                Action::StandStill => self.stand_still(backlog).await,
            };
            match done {
                Some(done) => (backlog, event) = done,
                None => {
                    // If a job was lost and not the client, only closing can tell it.
                    subscriber.outlet.shed();
                    self.next_action(&subscriber, Event::Closed);
                    return;
                }
            }
        }
    }

    fn next_action(&self, subscriber: &Subscriber, event: Event) -> Action {
        let mut catching_up = subscriber.catching_up.lock();
        if event == Event::Closed {
            if catching_up.progress.state() == State::Parked {
                self.services.stats.parked.dec();
            }
            catching_up.joiners.clear();
            catching_up.waits.clear();
        }
        let has_joiners = !catching_up.joiners.is_empty();
        catching_up.progress.next(event, has_joiners, Instant::now())
    }

    async fn visit(&self, backlog: Box<Backlog>, visit: Visit) -> Option<(Box<Backlog>, Event)> {
        let mut versionstamp = 0;
        let mut time = Timestamp::MIN;
        if visit.begins_round {
            if !backlog.subscriber.outlet.drained().await {
                return None;
            }
            for joiner in &backlog.subscriber.catching_up.lock().joiners {
                versionstamp = versionstamp.max(joiner.least);
                time = time.max(joiner.least_time);
            }
        }
        let (reply, answer) = oneshot::channel();
        self.inbox
            .send_at(versionstamp, time, Command::Visit(backlog, visit, reply));
        let (backlog, need) = answer.await.ok()?;
        Some((backlog, Event::Visited(need)))
    }

    async fn load(self: &Arc<Self>, backlog: Box<Backlog>, is_penalised: bool) -> Option<(Box<Backlog>, Event)> {
        let new_loads = backlog.results.iter().filter(|result| result.is_new_load());
        let crowd = new_loads.map(|result| result.member.subscription.account.kind).min();
        let (mut backlog, ()) = self
            .on_pool(backlog, crowd, move |backlog, tasks| {
                let latest = || tasks.position.borrow().clone();
                // What will not be merged need not keep up with the tail.
                let latest = if is_penalised {
                    None
                } else {
                    Some(&latest as &dyn Fn() -> Moment)
                };
                backlog.load(latest, &tasks.states, &tasks.subscriptions, &tasks.services);
            })
            .await?;
        for load in backlog.take_waits() {
            load.finished().await;
        }
        Some((backlog, Event::Loaded))
    }

    async fn send(self: &Arc<Self>, mut backlog: Box<Backlog>) -> Option<(Box<Backlog>, Event)> {
        let mut backpressure = Backpressure::Pause;
        while backpressure == Backpressure::Pause {
            if !backlog.subscriber.outlet.drained().await {
                return None;
            }
            let job = |backlog: &mut Backlog, tasks: &Self| {
                backlog.send(&tasks.earlier, &tasks.subscriptions, &tasks.services)
            };
            (backlog, backpressure) = self.on_pool(backlog, None, job).await?;
        }
        backlog.finish_round(&self.services);
        Some((backlog, Event::Sent))
    }

    async fn rest(&self, backlog: Box<Backlog>) -> Option<(Box<Backlog>, Event)> {
        let mut position = self.position.subscribe();
        if position.borrow_and_update().versionstamp() == backlog.target.versionstamp() {
            _ = tokio::time::timeout(REST, position.changed()).await;
        }
        Some((backlog, Event::Rested))
    }

    async fn stand_still(&self, backlog: Box<Backlog>) -> Option<(Box<Backlog>, Event)> {
        let mut redefined_at = self.redefined_at.subscribe();
        while *redefined_at.borrow_and_update() <= backlog.target.versionstamp() && backlog.must_stand_still() {
            if std::mem::take(&mut backlog.subscriber.catching_up.lock().is_heartbeat_due) {
                backlog.repeat_checkpoint(&self.services);
                // A visit ends the subscriptions of a session that has been revoked meanwhile.
                break;
            }
            _ = tokio::time::timeout(STANDING_STILL, redefined_at.changed()).await;
        }
        Some((backlog, Event::Rested))
    }

    /// Runs a job when its account has a turn, and so has the `crowd` whose new results it loads. `None` if it panicked.
    async fn on_pool<T: Send + 'static>(
        self: &Arc<Self>,
        mut backlog: Box<Backlog>,
        crowd: Option<UserKind>,
        job: impl FnOnce(&mut Backlog, &Self) -> T + Send + 'static,
    ) -> Option<(Box<Backlog>, T)> {
        let _turn = backlog.account().jobs.clone().acquire_owned().await.ok()?;
        let mut places = Places::new();
        if let Some(crowd) = crowd {
            match self.services.settings.crowds.thread_for_load(crowd).await {
                Ok(given) => places = given,
                Err(error) => backlog.refuse_new_loads(&error, &self.subscriptions),
            }
        }
        let (reply, answer) = oneshot::channel();
        let tasks = self.clone();
        self.pool.spawn(move || {
            let result = job(&mut backlog, &tasks);
            drop(places);
            _ = reply.send((backlog, result));
        });
        answer.await.ok()
    }
}
