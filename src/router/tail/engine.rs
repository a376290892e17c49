//! What the tail owns: the main graph and the main watchers, which always stand at the same position.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use super::held::Held;
use crate::clock;
use crate::error::{Error, Result};
use crate::router::catch_up::SharedLoads;
use crate::router::deliver::{Behind, Checkpoint, Delivery};
use crate::router::graph::{Graph, Member, Outcome};
use crate::router::pace::Pace;
use crate::router::prepared::Prepared;
use crate::router::profile::{Profile, report_if_unindexed};
use crate::router::progress::State;
use crate::router::slice::{Moment, Slice, next_number};
use crate::router::subscriber::{Joiner, Start, Subscriber, Subscription};
use crate::router::task::Tasks;
use crate::router::watchers::{Job, Watcher, Watchers};
use crate::store::View;

pub struct Engine {
    pub graph: Graph,
    pub watchers: Watchers,
    pub held: Held,
    pub loads: SharedLoads,
    pub tasks: Arc<Tasks>,
}

impl Engine {
    pub fn new(tasks: Arc<Tasks>) -> Self {
        let at = tasks.position.borrow().clone();
        Self {
            graph: Graph::main(at.clone(), tasks.states.clone()),
            watchers: Watchers::new(at),
            held: Held::default(),
            loads: SharedLoads::default(),
            tasks,
        }
    }

    pub fn at(&self) -> &Moment {
        &self.graph.at
    }

    /// Takes everything one slice further, and delivers what that gives.
    pub fn step_towards(&mut self, goal: &Moment) {
        let tasks = self.tasks.clone();
        let catalog = self.at().view.definitions().clone();
        let stepped = Slice::next(&tasks.services.store, self.at(), goal).and_then(|slice| self.step(&slice));
        if let Err(error) = stepped {
            let members = self
                .graph
                .members()
                .map(|member| &member.subscription)
                .chain(self.watchers.members());
            let members: Vec<_> = members.cloned().collect();
            // With `capture = "on-demand"` and nobody listening, there may be no events to read.
            if !members.is_empty() {
                tracing::error!(%error, "the router could not read its commits; ending every subscription");
            }
            members
                .iter()
                .for_each(|member| tasks.subscriptions.fail(member, &error));
            self.graph = Graph::main(goal.clone(), tasks.states.clone());
            self.watchers = Watchers::new(goal.clone());
        }
        tasks.services.store.retain_after(self.at().versionstamp());
        tasks.position.send_replace(self.at().clone());
        if !Arc::ptr_eq(&catalog, self.at().view.definitions()) {
            tasks.redefined_at.send_replace(self.at().versionstamp());
            for joiner in self.held.take_all() {
                tasks.join(&joiner.subscription.subscriber.clone(), vec![joiner]);
            }
        }
    }

    /// Parks the connections that have a subscription which must stop before this slice. A result that only reads
    /// the held table needs none of this, since its node is dropped as after any change of definitions.
    fn park_held(&mut self, slice: &Slice) {
        let catalog = slice.to.view.definitions();
        let results = self.graph.members().map(|member| &member.subscription);
        let mut held = self.watchers.held_by(slice);
        held.extend(
            results
                .filter(|own| catalog.is_user_held(&own.query().caller.identity))
                .cloned(),
        );
        held.sort_by_key(|member| member.subscriber.id);
        held.dedup_by_key(|member| member.subscriber.id);
        for member in held {
            self.park(&member.subscriber, false);
        }
    }

    fn step(&mut self, slice: &Slice) -> Result<()> {
        let tasks = self.tasks.clone();
        let services = &*tasks.services;
        if slice.may_hold() {
            self.park_held(slice);
        }
        let members = self
            .graph
            .members()
            .map(|member| &member.subscription)
            .chain(self.watchers.members())
            .chain(self.held.members());
        let is_member = |member: &Subscription| {
            self.graph.member(member).is_some()
                || self.watchers.watcher_of(member).is_some()
                || self.held.contains(member)
        };
        tasks.subscriptions.end_revoked(slice, members, is_member)?;

        let pace = Pace::shared(slice.number);
        let jobs = self.watchers.step(slice, services, &pace)?;
        let outcomes = self.graph.step(slice, services, &pace)?;
        let mut delivery = Delivery::new(slice, jobs.len() + outcomes.len());
        delivery.add_watchers(&self.watchers, &jobs);
        delivery.add_results(&self.graph, &outcomes);
        for behind in delivery.send(&tasks.subscriptions, services) {
            self.park_behind(behind, slice);
        }
        self.report_costly(&jobs, &outcomes);
        // A member that has just ended would keep a half-run watcher there for others to join.
        for job in jobs.iter().filter(|job| job.verdict.is_some()) {
            self.watchers.remove(job.id);
        }
        self.graph.settle(Some(Instant::now()), services);

        services
            .stats
            .changes
            .inc_by(slice.steps.iter().map(|step| step.commit.events.len() as u64).sum());
        if let Some(first) = slice.steps.first() {
            let nanos = clock::now().as_nanosecond() as i64 - first.commit.header.time;
            services.stats.delay_seconds.observe(nanos.max(0) as f64 / 1e9);
        }
        Ok(())
    }

    fn report_costly(&self, jobs: &[Job], outcomes: &[Outcome]) {
        let watchers = jobs
            .iter()
            .filter(|job| job.has_turned_costly)
            .filter_map(|job| self.watchers.get(job.id));
        let nodes = outcomes.iter().filter_map(|outcome| match outcome {
            Outcome::TurnedCostly { node } => Profile::of_node(&self.graph, self.graph.node(*node)?),
            _ => None,
        });
        for profile in watchers.map(Profile::of_watcher).chain(nodes) {
            report_if_unindexed(&profile, &self.tasks.services);
        }
    }

    /// Drops what nobody holds any more, and brings the gauges up to date.
    pub fn settle(&mut self) {
        let services = &self.tasks.services;
        self.graph.settle(Some(Instant::now()), services);
        let size = self.graph.size();
        let stats = &services.stats;
        stats.flows.set((self.watchers.len() + size.results) as i64);
        stats
            .scanned_flows
            .set((self.watchers.unindexed() + size.unindexed_results) as i64);
        stats.nodes.set(size.nodes as i64);
        stats.held.set(self.held.count() as i64);
        stats
            .index_entries
            .set((self.watchers.index_entries() + size.index_entries) as i64);
    }

    /// Parks a connection that did not get its frames of this slice.
    fn park_behind(
        &mut self,
        Behind {
            subscriber,
            has_overrun,
            mut dropped,
        }: Behind,
        slice: &Slice,
    ) {
        dropped.extend(self.suspend(&subscriber, Some(slice)));
        self.tasks.park(&subscriber, dropped, has_overrun);
    }

    /// Parks a connection that has had all its frames.
    pub fn park(&mut self, subscriber: &Arc<Subscriber>, has_overrun: bool) {
        let joiners = self.suspend(subscriber, None);
        self.tasks.park(subscriber, joiners, has_overrun);
    }

    /// Stops serving a connection's subscriptions, and gives what each holds.
    fn suspend(&mut self, subscriber: &Subscriber, unsent: Option<&Slice>) -> Vec<Joiner> {
        let view = unsent.map_or(self.at(), |slice| &slice.from).view.clone();
        let mut joiners = Vec::new();
        for subscription in subscriber.all() {
            if self.watchers.remove_member(&subscription) {
                joiners.push(Joiner::left_behind(subscription, Start::After(view.clone())));
            } else if let Some(held) = self.graph.suspend(&subscription, unsent) {
                joiners.push(Joiner::left_behind(subscription, Start::Holding(held)));
            }
        }
        joiners
    }

    /// Takes in a new plain query or commit feed, which starts after `start`.
    pub fn join(&mut self, watcher: Box<Watcher>, start: View) {
        let Some(member) = watcher.members.first().filter(|member| !member.has_ended()).cloned() else {
            return;
        };
        let from = Moment {
            view: start.clone(),
            time: self.at().time,
        };
        if member.subscriber.is_parked() || !watcher.serves(&member) || !from.is_near(self.at()) {
            return self.tasks.join(
                &member.subscriber.clone(),
                vec![Joiner::left_behind(member, Start::After(start))],
            );
        }
        if from.versionstamp() == self.at().versionstamp() {
            return self.watchers.share(watcher);
        }
        let mut own = Watchers::new(from);
        own.insert(watcher);
        let left_behind = self.bring_up(&mut own, &member.subscriber);
        if !left_behind.is_empty() {
            self.tasks.join(&member.subscriber, left_behind);
        }
        self.adopt_watchers(&mut own);
    }

    /// Steps one connection's watchers to the tail's position, and sends their frames. Those that do not
    /// get there are taken out, and given back.
    pub fn bring_up(&mut self, own: &mut Watchers, subscriber: &Arc<Subscriber>) -> Vec<Joiner> {
        let tasks = self.tasks.clone();
        let (services, subscriptions) = (&*tasks.services, &*tasks.subscriptions);
        let pace = Pace::shared(next_number());
        while !own.is_empty() && own.at.versionstamp() < self.at().versionstamp() {
            let from = own.at.clone();
            let stepped = Slice::next(&services.store, &from, self.at()).and_then(|slice| {
                if !own.held_by(&slice).is_empty() {
                    return Err(Error::held());
                }
                subscriptions.end_revoked(&slice, own.members(), |member| own.watcher_of(member).is_some())?;
                let jobs = own.step(&slice, services, &pace)?;
                let mut delivery = Delivery::new(&slice, 1);
                delivery.add_watchers(own, &jobs);
                let behind = delivery.send(subscriptions, services).pop();
                if behind.is_none() {
                    jobs.iter()
                        .filter(|job| job.verdict.is_some())
                        .for_each(|job| drop(own.remove(job.id)));
                }
                Ok(behind)
            });
            match stepped {
                Ok(None) => continue,
                Ok(Some(behind)) if behind.has_overrun => self.park(subscriber, true),
                Ok(Some(_)) | Err(_) => {}
            }
            let members = own.drain().into_iter().flat_map(|watcher| watcher.members);
            return members
                .map(|member| Joiner::left_behind(member, Start::After(from.view.clone())))
                .collect();
        }
        Vec::new()
    }

    /// Serves watchers that stand at the tail's position from now on.
    pub fn adopt_watchers(&mut self, own: &mut Watchers) {
        for watcher in own.drain() {
            watcher.members.iter().for_each(|member| member.release());
            if !watcher.members.iter().all(|member| member.has_ended()) {
                self.watchers.share(watcher);
            }
        }
    }

    pub fn remove(&mut self, subscription: &Subscription) {
        self.held.remove(subscription);
        subscription.release();
        if !self.watchers.remove_member(subscription) {
            self.graph.remove_member(subscription);
        }
    }

    /// Parks the connection of these subscriptions, if a new identity changes what one of them is to be sent.
    pub fn refresh(&mut self, subscriptions: &[Arc<Subscription>]) {
        let is_outdated = |subscription: &&Arc<Subscription>| {
            if let Some(watcher) = self.watchers.watcher_of(subscription) {
                return !watcher.serves(subscription);
            }
            let Some(member) = self.graph.member(subscription).filter(|member| member.is_live) else {
                return false;
            };
            match Prepared::new(subscription.query(), self.at().view.definitions(), &self.tasks.services) {
                Ok(prepared) => !self.graph.has_member(&Member {
                    prepared: prepared.into(),
                    ..member.clone()
                }),
                Err(_) => true,
            }
        };
        if let Some(outdated) = subscriptions.iter().find(is_outdated) {
            self.park(&outdated.subscriber, false);
        }
    }

    /// Sends a checkpoint and then answers, or leaves both to the connection if it is parked.
    pub fn wait(&self, subscriber: &Subscriber, done: oneshot::Sender<()>) {
        let mut catching_up = subscriber.catching_up.lock();
        if catching_up.progress.state() == State::Parked {
            return catching_up.waits.push((self.at().clone(), done));
        }
        let is_closed = catching_up.progress.state() == State::Closed;
        drop(catching_up);
        if !is_closed {
            Checkpoint::default().send(subscriber, self.at(), &self.tasks.services);
        }
        _ = done.send(());
    }

    /// Sends a checkpoint, and moves the cursors of idle commit feeds.
    pub fn heartbeat(&self, subscriber: &Subscriber) {
        let mut catching_up = subscriber.catching_up.lock();
        if matches!(catching_up.progress.state(), State::Parked | State::Closed) {
            catching_up.is_heartbeat_due = true;
            return;
        }
        drop(catching_up);
        let mut idle_feeds = subscriber.all();
        idle_feeds.retain(|member| self.watchers.watcher_of(member).is_some_and(Watcher::is_feed));
        Checkpoint {
            idle_feeds,
            ..Checkpoint::default()
        }
        .send(subscriber, self.at(), &self.tasks.services);
    }
}
