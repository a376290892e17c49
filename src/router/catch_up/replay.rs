//! Replays commits for one connection's plain queries and feeds, as fast as its client reads.

use std::collections::VecDeque;
use std::sync::Arc;

use super::span::Span;
use crate::error::{Cause, Error, Result};
use crate::protocol::Notice;
use crate::router::account::Charge;
use crate::router::pace::{Pace, Verdict};
use crate::router::profile::{Profile, report_if_unindexed};
use crate::router::reason::{Reason, START_AFRESH};
use crate::router::services::Services;
use crate::router::slice::{Moment, Slice};
use crate::router::subscriber::Subscription;
use crate::router::subscriptions::Subscriptions;
use crate::router::watchers::{Backpressure, Job, Watcher, Watchers};
use crate::store::View;

/// Watchers that stand at one commit. Each has one member.
pub struct Replay {
    pub watchers: Watchers,
    /// The slice that it has paused in, with the jobs that are left of it.
    unfinished: Option<(Slice, VecDeque<Job>)>,
    /// Set until it has gathered the commits of a hold.
    span: Option<Box<Span>>,
    /// Those that it has left before a commit which holds a table that they may read.
    pub before_holds: Vec<Restart>,
}

/// A subscription that has had everything up to a commit, and needs a watcher.
pub type Restart = (Arc<Subscription>, View);

pub type SendFrame<'a> = &'a mut dyn FnMut(&Subscription, Notice) -> Backpressure;

impl Replay {
    pub fn new(watchers: Watchers) -> Self {
        Self {
            watchers,
            unfinished: None,
            span: None,
            before_holds: Vec::new(),
        }
    }

    /// For a watcher that stands just before a hold.
    pub fn across_hold(watcher: Box<Watcher>, at: Moment, services: &Services) -> Self {
        let charge = Charge::new(watcher.charge.payers(), services);
        let span = Span::new(watcher.query.clone(), &at, charge);
        let mut replay = Self::new(Watchers::new(at));
        replay.watchers.insert(watcher);
        replay.span = Some(span.into());
        replay
    }

    pub fn is_between_slices(&self) -> bool {
        self.unfinished.is_none() && self.span.is_none()
    }

    /// Goes on towards `goal` until `send` asks for a pause. Watchers that have to begin a slice again go to `restarts`.
    pub fn run(
        &mut self,
        goal: &Moment,
        subscriptions: &Subscriptions,
        services: &Services,
        restarts: &mut Vec<Restart>,
        send: SendFrame,
    ) -> Backpressure {
        loop {
            if self.finish_slice(subscriptions, services, restarts, send) == Backpressure::Pause {
                return Backpressure::Pause;
            }
            if self.watchers.is_empty() || self.watchers.at.versionstamp() >= goal.versionstamp() {
                return Backpressure::Continue;
            }
            if let Err(error) = self.begin_slice(goal, subscriptions, services) {
                self.fail(&error, subscriptions);
            }
            // One that sends nothing must also give up its thread now and then.
            if self.span.is_some() || self.unfinished.as_ref().is_some_and(|(_, jobs)| jobs.is_empty()) {
                self.unfinished = None;
                return Backpressure::Pause;
            }
        }
    }

    fn begin_slice(&mut self, goal: &Moment, subscriptions: &Subscriptions, services: &Services) -> Result<()> {
        let slice = match self.span.take() {
            None => Slice::next(&services.store, &self.watchers.at, goal)?,
            Some(mut span) => {
                let Some(slice) = span.advance(&self.watchers.at, goal, services)? else {
                    self.span = Some(span);
                    return Ok(());
                };
                for member in self.watchers.members() {
                    subscriptions.end_if_revoked(member, &slice.to.view)?;
                }
                slice
            }
        };
        for member in self.watchers.held_by(&slice) {
            self.watchers.remove_member(&member);
            member.hold();
            self.before_holds.push((member, slice.from.view.clone()));
        }
        subscriptions.end_revoked(&slice, self.watchers.members(), |member| {
            self.watchers.watcher_of(member).is_some()
        })?;
        let jobs = self.watchers.dispatch(&slice, services, &Pace::Own)?;
        self.unfinished = Some((slice, jobs.into()));
        Ok(())
    }

    fn finish_slice(
        &mut self,
        subscriptions: &Subscriptions,
        services: &Services,
        restarts: &mut Vec<Restart>,
        send: SendFrame,
    ) -> Backpressure {
        let Some((slice, jobs)) = &mut self.unfinished else {
            return Backpressure::Continue;
        };
        while let Some(mut job) = jobs.pop_front() {
            let Some(member) = self
                .watchers
                .get(job.id)
                .and_then(|watcher| watcher.members.first().cloned())
            else {
                continue;
            };
            let mut last_answer = Backpressure::Continue;
            let backpressure = self.watchers.run_job(&mut job, slice, services, &mut |frame| {
                last_answer = send(&member, frame);
                Ok(last_answer)
            });
            if std::mem::take(&mut job.has_turned_costly)
                && let Some(watcher) = self.watchers.get(job.id)
            {
                report_if_unindexed(&Profile::of_watcher(watcher), services);
            }
            match &job.verdict {
                Some(Verdict::End(reason, message)) => _ = subscriptions.end(&member, Some((*reason, message))),
                Some(_) => restarts.push((member, slice.from.view.clone())),
                None => {}
            }
            if job.verdict.is_some() {
                self.watchers.remove(job.id);
            } else if backpressure == Backpressure::Pause {
                jobs.push_front(job);
            }
            if backpressure == Backpressure::Pause || last_answer == Backpressure::Pause {
                return Backpressure::Pause;
            }
        }
        self.unfinished = None;
        Backpressure::Continue
    }

    /// The commits cannot be read, most likely because they are past retention.
    fn fail(&mut self, error: &Error, subscriptions: &Subscriptions) {
        let advice = format!("TRUNCATED: the changes after the cursor are no longer kept. {START_AFRESH}");
        for watcher in self.watchers.drain() {
            for member in &watcher.members {
                if watcher.is_feed() && *error.cause() == Cause::Truncated {
                    subscriptions.end(member, Some((Reason::Truncated, &advice)));
                } else {
                    subscriptions.fail(member, error);
                }
            }
        }
    }

    /// Between slices, takes out the subscriptions that have ended, and those that have a new identity.
    pub fn take_outdated(&mut self, restarts: &mut Vec<Restart>) {
        if !self.is_between_slices() {
            return;
        }
        let outdated: Vec<Arc<Subscription>> = self
            .watchers
            .iter()
            .flat_map(|(_, watcher)| {
                watcher
                    .members
                    .iter()
                    .filter(|member| member.has_ended() || !watcher.serves(member))
            })
            .cloned()
            .collect();
        for member in outdated {
            self.watchers.remove_member(&member);
            restarts.push((member, self.watchers.at.view.clone()));
        }
    }
}
