//! Evaluates the watchers that a slice has touched.

use ahash::AHashMap;

use super::dispatch::Job;
use super::set::Watchers;
use super::watcher::Watcher;
use super::work::{Backpressure, Out};
use crate::error::{Cause, Error, Result};
use crate::protocol::Notice;
use crate::router::account::choose_payers;
use crate::router::pace::Pace;
use crate::router::services::Services;
use crate::router::slice::Slice;

/// A job, with its watcher out of the set so that a worker can have it.
struct Lent {
    watcher: Box<Watcher>,
    job: Job,
}

/// Watchers of different users that have the same shared plan.
struct Group {
    watchers: Vec<Lent>,
    /// Set once one evaluation has served them all.
    frames: Option<Vec<Notice>>,
}

impl Watchers {
    /// Takes the set through a slice on the tail. Each job comes back with its frames, or a verdict.
    pub fn step(&mut self, slice: &Slice, services: &Services, pace: &Pace) -> Result<Vec<Job>> {
        let mut alone = Vec::new();
        let mut by_plan = AHashMap::<u128, Vec<Lent>>::new();
        for job in self.dispatch(slice, services, pace)? {
            let Some(watcher) = self.lend(job.id) else { continue };
            match watcher.shared_plan() {
                Some(plan) if job.verdict.is_none() => by_plan.entry(plan.key).or_default().push(Lent { watcher, job }),
                _ => alone.push(Lent { watcher, job }),
            }
        }

        let mut groups: Vec<Group> = by_plan
            .into_values()
            .map(|watchers| Group { watchers, frames: None })
            .collect();
        let candidates = groups
            .iter()
            .map(|group| group.watchers[0].watcher.candidates.len())
            .sum();
        pace.run_all(&mut groups, candidates, services, |group| {
            group.run(slice, services, pace)
        });
        let mut jobs = Vec::with_capacity(groups.len() + alone.len());
        for group in groups {
            match group.frames {
                Some(frames) => jobs.extend(self.take_back_group(group.watchers, frames)),
                None => alone.extend(group.watchers),
            }
        }

        let candidates = alone.iter().map(|lent| lent.watcher.candidates.len()).sum();
        pace.run_all(&mut alone, candidates, services, |Lent { watcher, job }| {
            job.frames = buffer_frames(watcher, services, pace, |watcher, out| {
                run(watcher, job, slice, services, pace, out);
            });
        });
        for Lent { watcher, job } in alone {
            // One that was unregistered stays so.
            if job.verdict.is_some() {
                self.put_back(job.id, watcher);
            } else {
                self.give_back(job.id, watcher);
            }
            jobs.push(job);
        }
        services
            .stats
            .encodings
            .inc_by(jobs.iter().map(|job| job.frames.len() as u64).sum());
        Ok(jobs)
    }

    /// Gives one job for the whole group.
    fn take_back_group(&mut self, group: Vec<Lent>, frames: Vec<Notice>) -> Option<Job> {
        let mut jobs = group.into_iter().map(|Lent { mut watcher, job }| {
            watcher.candidates = Vec::new();
            self.put_back(job.id, watcher);
            job
        });
        let first = jobs.next()?;
        Some(Job {
            alike: jobs.map(|job| job.id).collect(),
            frames,
            ..first
        })
    }

    /// Runs one job off the tail, until `out` asks for a pause.
    pub fn run_job(&mut self, job: &mut Job, slice: &Slice, services: &Services, out: Out) -> Backpressure {
        match self.get_mut(job.id) {
            Some(watcher) => run(watcher, job, slice, services, &Pace::Own, out),
            None => Backpressure::Continue,
        }
    }
}

impl Group {
    /// Evaluates the first watcher with no identity. If that fails in any way, each has to run by itself.
    fn run(&mut self, slice: &Slice, services: &Services, pace: &Pace) {
        let payers = choose_payers(self.watchers.iter().flat_map(|lent| lent.watcher.charge.payers()));
        let [first, _, ..] = &mut self.watchers[..] else { return };
        let mut has_succeeded = false;
        let frames = buffer_frames(&mut first.watcher, services, pace, |watcher, out| {
            let attempt = pace.attempt(&payers, None, services, |budget| {
                watcher.run_for_anyone(slice, services, budget, out)
            });
            first.job.has_turned_costly = watcher.cost.add(attempt.time, services);
            has_succeeded = attempt.result.is_ok();
        });
        if has_succeeded {
            self.frames = Some(frames);
        }
    }
}

/// Gives the frames that `work` makes. It is stopped when they are more than its subscribers can take.
fn buffer_frames(
    watcher: &mut Watcher,
    services: &Services,
    pace: &Pace,
    work: impl FnOnce(&mut Watcher, Out),
) -> Vec<Notice> {
    let mut frames = Vec::new();
    let Some(format) = watcher.members.first().map(|member| member.subscriber.format) else {
        return frames;
    };
    let mut bytes = 0;
    work(watcher, &mut |frame| {
        // This encodes it, on the worker and not on the tail.
        let size = frame.size(format);
        frames.push(frame);
        if !pace.may_buffer(size, bytes, services) {
            return Err(Error::new(Cause::Interrupted, "Too many frames for one slice"));
        }
        bytes += size;
        Ok(Backpressure::Continue)
    });
    frames
}

fn run(
    watcher: &mut Watcher,
    job: &mut Job,
    slice: &Slice,
    services: &Services,
    pace: &Pace,
    out: Out,
) -> Backpressure {
    if job.verdict.is_some() {
        return Backpressure::Continue;
    }
    let payers = watcher.charge.shared_payers();
    let cancelled = watcher
        .members
        .first()
        .filter(|_| !pace.is_shared())
        .map(|member| member.ended.clone());
    let attempt = pace.attempt(&payers, cancelled, services, |budget| {
        watcher.run(slice, services, budget, &mut |frame| {
            // The time limit is on work that yields nothing, not on the number of frames.
            if !pace.is_shared() {
                budget.renew();
            }
            out(frame)
        })
    });
    job.has_turned_costly |= watcher.cost.add(attempt.time, services);
    attempt.result.unwrap_or_else(|verdict| {
        job.verdict = Some(verdict);
        Backpressure::Continue
    })
}
