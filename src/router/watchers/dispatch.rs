//! Finds the watchers that each write of a slice concerns.

use std::sync::Arc;

use ahash::AHashMap;

use super::set::{WatcherId, Watchers};
use super::watcher::{Kind, Watcher};
use super::work::{Candidate, Work};
use crate::catalog::Space;
use crate::error::{Error, Result};
use crate::protocol::Notice;
use crate::router::dependencies::OWN_TABLE;
use crate::router::index::{Index, Listener, Resolver};
use crate::router::pace::{Pace, Verdict};
use crate::router::reason::Reason;
use crate::router::services::Services;
use crate::router::slice::Slice;
use crate::router::subscriber::Subscription;
use crate::store::{RowVersion, View};
use crate::value::Object;

/// A watcher that a slice has touched.
pub struct Job {
    pub id: WatcherId,
    /// Other users' watchers that the frames are for as well.
    pub alike: Vec<WatcherId>,
    pub frames: Vec<Notice>,
    /// Set if it goes no further.
    pub verdict: Option<Verdict>,
    /// It has now taken enough time to be reported, if no index serves it.
    pub has_turned_costly: bool,
}

struct Dispatch<'a> {
    watchers: &'a mut Watchers,
    slice: &'a Slice,
    services: &'a Services,
    pace: &'a Pace,
    /// The watchers that have something to do, each with its verdict if it goes no further.
    touched: AHashMap<WatcherId, Option<Verdict>>,
    /// What the last probe found.
    found: Vec<Listener>,
    /// How many candidates the watchers hold.
    held: usize,
}

impl Watchers {
    /// The members that must stop before this slice, since it holds a table that they may read.
    pub fn held_by(&self, slice: &Slice) -> Vec<Arc<Subscription>> {
        if !slice.may_hold() {
            return Vec::new();
        }
        let catalog = slice.to.view.definitions();
        let held = self.members().filter(|member| member.query().is_held(catalog));
        held.cloned().collect()
    }

    /// Gives the watchers their candidates, and a job for each that the slice touches. The set then
    /// stands at the end of the slice, once those jobs have run.
    pub fn dispatch(&mut self, slice: &Slice, services: &Services, pace: &Pace) -> Result<Vec<Job>> {
        let mut dispatch = Dispatch {
            watchers: self,
            slice,
            services,
            pace,
            touched: AHashMap::new(),
            found: Vec::new(),
            held: 0,
        };
        if !dispatch.watchers.is_empty() {
            (0..slice.steps.len()).try_for_each(|commit| dispatch.commit(commit))?;
        }
        services.stats.candidates.inc_by(dispatch.held as u64);
        let job = |(id, verdict)| Job {
            id,
            alike: Vec::new(),
            frames: Vec::new(),
            verdict,
            has_turned_costly: false,
        };
        let jobs = dispatch.touched.into_iter().map(job).collect();
        self.at = slice.to.clone();
        Ok(jobs)
    }
}

impl Dispatch<'_> {
    fn commit(&mut self, at: usize) -> Result<()> {
        let slice = self.slice;
        let commit = &slice.steps[at].commit;
        let (before, after) = slice.around(at);
        let candidate = |event: usize| Candidate {
            commit: at as u32,
            event: event as u32,
        };
        let mut to_replan = if commit.changes_catalog() {
            self.follow_catalog()?
        } else {
            Vec::new()
        };

        for (place, event) in commit.events.iter().enumerate() {
            if self.watchers.each_commit.watches(event.space)
                && let Some((old, new)) = event.net_change()
            {
                let images = [old.map(|row| (row, before)), new.map(|row| (row, after))];
                probe(&self.watchers.each_commit, event.space, images, &mut self.found)?;
                for Listener { owner, slot } in self.found.extract_if(.., |listener| listener.slot != OWN_TABLE) {
                    let watcher = self.watchers.get(owner as usize);
                    if watcher.is_some_and(|watcher| watcher.dependencies.is_concerned(slot, old, new)) {
                        self.services.stats.candidates.inc();
                        to_replan.push(owner as usize);
                    }
                }
                self.assign(candidate(place));
            }
            // A deleted row is judged by the state before its commit, so by the plans of before it.
            if let (Some(row), None) = (&event.before, &event.after) {
                probe(
                    &self.watchers.each_write,
                    event.space,
                    [Some((row, before)), None],
                    &mut self.found,
                )?;
                self.assign(candidate(place));
            }
        }

        to_replan.sort_unstable();
        to_replan.dedup();
        for id in to_replan {
            self.services.stats.refolds.inc();
            self.adjust(id, |watcher, work| match &mut watcher.kind {
                Kind::Plain(plain) => plain.replan(work, at as u32, after, &mut watcher.dependencies),
                Kind::Feed(_) => Ok(()),
            });
        }

        for (place, event) in commit.events.iter().enumerate() {
            // A row that this commit both wrote and deleted may only be visible under the new plans.
            let deleted = if matches!(event.version, RowVersion::Last(_)) {
                event.before.as_ref()
            } else {
                None
            };
            if let Some(row) = event.after.as_ref().or(deleted) {
                probe(
                    &self.watchers.each_write,
                    event.space,
                    [Some((row, after)), None],
                    &mut self.found,
                )?;
                self.assign(candidate(place));
            }
        }
        Ok(())
    }

    /// Hands a write to the watchers that the last probe found.
    fn assign(&mut self, candidate: Candidate) {
        for listener in self.found.drain(..) {
            let id = listener.owner as usize;
            let Some(watcher) = self.watchers.get_mut(id) else {
                continue;
            };
            if watcher.candidates.is_empty() {
                self.touched.entry(id).or_default();
            }
            watcher.candidates.push(candidate);
            self.held += 1;
            let own = watcher.candidates.len();
            if let Some(verdict) = self
                .pace
                .charge_dispatch(watcher.charge.payers(), own, self.held, self.services)
            {
                watcher.candidates = Vec::new();
                self.held -= own;
                self.touched.entry(id).or_default().get_or_insert(verdict);
                self.watchers.unregister(id);
            }
        }
    }

    /// Changes what a watcher listens for, here and now, at its users' expense.
    fn adjust(&mut self, id: WatcherId, change: impl FnOnce(&mut Watcher, Work) -> Result<()>) {
        let verdict = self.touched.entry(id).or_default();
        if verdict.is_some() {
            return;
        }
        let Some(mut watcher) = self.watchers.lend(id) else {
            return;
        };
        let services = self.services;
        let query = watcher.query.clone();
        let payers = watcher.charge.shared_payers();
        let cancelled = watcher.members.first().map(|member| member.ended.clone());
        let attempt = self.pace.attempt(&payers, cancelled, services, |budget| {
            change(&mut watcher, Work::new(&query, services, budget))?;
            watcher.charge_for_state(services)
        });
        watcher.cost.add(attempt.time, services);
        *verdict = attempt.result.err();
        self.watchers.give_back(id, watcher);
    }

    /// Deals with the watchers that a change of definitions concerns. Gives the plain ones to plan again.
    fn follow_catalog(&mut self) -> Result<Vec<WatcherId>> {
        let redefined = self.slice.redefined()?;
        let after = &self.slice.to.view;
        let is_concerned = |watcher: &Watcher| {
            redefined.concern(
                &watcher.query.caller.place,
                &watcher.query.table,
                watcher.reads_other_tables,
            )
        };
        let concerned: Vec<WatcherId> = self
            .watchers
            .iter()
            .filter(|(_, watcher)| is_concerned(watcher))
            .map(|(id, _)| id)
            .collect();
        let mut to_replan = Vec::new();
        for id in concerned {
            let is_shared = self.watchers.is_shared(id);
            let Some(watcher) = self.watchers.get_mut(id) else {
                continue;
            };
            let Kind::Plain(plain) = &watcher.kind else {
                self.adjust(id, |watcher, work| match &mut watcher.kind {
                    Kind::Feed(feed) => feed.follow_catalog(work, after, &mut watcher.dependencies),
                    Kind::Plain(_) => Ok(()),
                });
                continue;
            };
            let query = &watcher.query;
            let verdict = match after.definitions().table(&query.caller.place, &query.table) {
                Some(table) if table.space == plain.space() => {
                    let footprint = query.footprint(after.definitions());
                    if !is_shared || watcher.identity_parts.includes(&footprint.identity_parts) {
                        watcher.reads_other_tables |= query.reads_other_tables(&footprint);
                        watcher.identity_parts.absorb(footprint.identity_parts);
                        to_replan.push(id);
                        continue;
                    }
                    // Its members may no longer see the same.
                    Verdict::Rejoin
                }
                Some(table) if table.is_replaceable() => Verdict::End(
                    Reason::Truncated,
                    format!(
                        "Table '{}' was truncated or copied afresh. Read it again, or use SYNC",
                        query.table
                    ),
                ),
                _ => Verdict::of(&Error::not_found("Table", &query.table)),
            };
            self.touched.insert(id, Some(verdict));
        }
        Ok(to_replan)
    }
}

/// Finds the listeners of the images of one change, each once.
fn probe(index: &Index, space: Space, images: [Option<(&Object, &View)>; 2], found: &mut Vec<Listener>) -> Result<()> {
    found.clear();
    for (image, view) in images.into_iter().flatten() {
        index.probe(space, image, &Resolver::new(view), found)?;
    }
    if found.len() > 1 {
        found.sort_unstable();
        found.dedup();
    }
    Ok(())
}
