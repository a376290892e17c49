//! Takes an engine through one slice: finds the flows that each change concerns, and has them run.

use std::sync::Arc;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};

use super::engine::{Engine, FlowId};
use super::flow::{Flow, Kind, MAIN, NetChange, Slice, Task, Work, reaches_out};
use super::index::{Index, Listener, Resolver};
use super::revocation::deletes_user;
use super::workers::{Job, Pace, Verdict};
use super::{Moment, Reason, Router, commit_time};
use crate::catalog::{Address, Class, Space};
use crate::error::{Error, Result};
use crate::store::{Net, Step, View};
use crate::value::Object;

/// A slice has one task for each so many bytes of `limits.state_per_identity`. Past that, flows are left out of it.
const TASK_MEMORY: usize = 64;
/// Finding a flow for so many changes takes about this much of its account's time.
const TASKS_PER_CHARGE: usize = 32;
const CHARGE: Duration = Duration::from_micros(2);

/// The next slice of an engine that is on its way to `goal`, and where that leaves it.
pub fn next_slice(router: &Router, from: &Moment, goal: &Moment) -> Result<(Vec<Step>, Moment)> {
    let mut steps = if from.versionstamp() < goal.versionstamp() {
        router.store.slice(&from.view, goal.versionstamp())?
    } else {
        Vec::new()
    };
    // A change to the catalog is a slice by itself, so that one catalog holds for all of any other.
    if let Some(at) = steps.iter().position(|step| step.commit.changes_catalog() || deletes_user(&step.commit)) {
        steps.truncate(at.max(1));
    }
    let view = steps.last().map_or(&from.view, |step| &step.view).clone();
    let time = if view.versionstamp() >= goal.versionstamp() { goal.time } else { commit_time(&view).min(goal.time) };
    Ok((steps, Moment { view, time: time.max(from.time) }))
}

struct Dispatch<'a> {
    engine: &'a mut Engine,
    router: &'a Router,
    pace: &'a Pace<'a>,
    /// The flows that have something to do.
    touched: AHashSet<FlowId>,
    /// Flows that go no further.
    verdicts: AHashMap<FlowId, Verdict>,
    found: Vec<Listener>,
    candidates: u64,
    /// How many the flows hold.
    tasks: usize,
}

impl Engine {
    /// Gives one job for each flow that the slice touched. Each has run, or has a verdict that says why not.
    pub fn step(&mut self, steps: &[Step], to: Moment, router: &Router, pace: &Pace) -> Result<Vec<Job>> {
        let from = self.at.clone();
        let mut slice = Slice { from: &from, to: &to, steps, net: Vec::new(), written: AHashSet::default() };
        let mut dispatch = Dispatch {
            engine: self,
            router,
            pace,
            touched: AHashSet::default(),
            verdicts: AHashMap::default(),
            found: Vec::new(),
            candidates: 0,
            tasks: 0,
        };
        (0..steps.len() as u32).try_for_each(|commit| dispatch.commit(&slice, commit))?;
        dispatch.net_changes(&mut slice)?;
        let Dispatch { mut touched, mut verdicts, candidates, .. } = dispatch;
        if to.time != from.time {
            touched.extend(&self.clocked);
        }
        router.stats.candidates.inc_by(candidates);
        let mut jobs: Vec<Job> =
            touched.into_iter().filter_map(|id| Some(Job::new(id, self.lend(id)?, verdicts.remove(&id)))).collect();
        pace.run_all(&mut jobs, &slice, router, candidates);
        for job in &mut jobs {
            job.flow.take().into_iter().for_each(|flow| self.give_back(job.id, flow));
        }
        self.at = to;
        Ok(jobs)
    }
}

impl Dispatch<'_> {
    /// Finds the listeners of the images of one change, each once.
    fn probe(
        &mut self,
        index: fn(&Engine) -> &Index,
        space: Space,
        images: [Option<(&Object, &View)>; 2],
    ) -> Result<()> {
        self.found.clear();
        for (image, view) in images.into_iter().flatten() {
            index(self.engine).probe(space, image, &Resolver::new(view), &mut self.found)?;
        }
        if self.found.len() > 1 {
            self.found.sort_unstable();
            self.found.dedup();
        }
        self.candidates += self.found.len() as u64;
        Ok(())
    }

    fn assign(&mut self, commit: u32, change: usize) {
        for Listener { flow: id, slot } in self.found.drain(..) {
            let Some(flow) = self.engine.flow_mut(id) else { continue };
            if flow.tasks.is_empty() {
                self.touched.insert(id);
            }
            flow.tasks.push(Task { commit, change: change as u32, slot });
            self.tasks += 1;
            if flow.tasks.len() % TASKS_PER_CHARGE != 0 {
                continue;
            }
            // One flow always goes on, so that a lane gets through a large commit in several passes.
            let is_crowded = self.tasks > flow.tasks.len().max(self.router.options.state_per_identity / TASK_MEMORY);
            if self.pace.charge(flow, CHARGE).is_zero() || is_crowded {
                self.tasks -= std::mem::take(&mut flow.tasks).len();
                self.verdicts.entry(id).or_insert(if self.pace.is_shared() {
                    Verdict::Starved
                } else {
                    Verdict::Rejoin
                });
                self.engine.unfile(id);
            }
        }
    }

    fn commit(&mut self, slice: &Slice, at: u32) -> Result<()> {
        let ((before, after), commit) = (slice.around(at), &slice.steps[at as usize].commit);
        self.router.end_deleted_users(self.engine, commit, after)?;
        let mut refolds = if commit.changes_catalog() {
            self.catalog_changed(
                commit.events.iter().filter(|event| event.space == Space::CATALOG).filter_map(|event| event.row()),
                before,
                after,
            )?
        } else {
            Vec::new()
        };
        for (change, event) in commit.events.iter().enumerate() {
            if self.engine.each_commit.watches(event.space)
                && let Some((old, new)) = event.net_change()
            {
                self.probe(
                    |engine| &engine.each_commit,
                    event.space,
                    [old.map(|row| (row, before)), new.map(|row| (row, after))],
                )?;
                refolds
                    .extend(self.found.extract_if(.., |listener| listener.slot != MAIN).map(|listener| listener.flow));
                self.assign(at, change);
            }
            // A deleted row is judged by the state before its commit, so by the filings of before it.
            if let (Some(row), None) = (&event.before, &event.after) {
                self.probe(|engine| &engine.each_write, event.space, [Some((row, before)), None])?;
                self.assign(at, change);
            }
        }
        refolds.sort_unstable();
        refolds.dedup();
        for id in refolds {
            self.router.stats.refolds.inc();
            self.adjust(id, |flow, work| match &mut flow.kind {
                Kind::Plain(plain) => plain.refold(work, at, after, &mut flow.interests),
                _ => Ok(()),
            });
        }
        for (change, event) in commit.events.iter().enumerate() {
            if let Some(row) =
                event.after.as_ref().or(event.before.as_ref().filter(|_| matches!(event.net, Net::Last(_))))
            {
                self.probe(|engine| &engine.each_write, event.space, [Some((row, after)), None])?;
                self.assign(at, change);
            }
        }
        Ok(())
    }

    /// Changes what a flow listens for, here and now, at its account's expense.
    fn adjust(&mut self, id: FlowId, change: impl FnOnce(&mut Flow, Work) -> Result<()>) {
        let Some(mut flow) = self.engine.lend(id) else { return };
        self.touched.insert(id);
        if !self.verdicts.contains_key(&id) {
            let (router, query) = (self.router, flow.query.clone());
            let verdict = self.pace.attempt(&mut flow, router, |flow, budget| {
                change(flow, Work { router, query: &query, budget }).and_then(|()| flow.settle(router))
            });
            self.verdicts.extend(verdict.map(|verdict| (id, verdict)));
        }
        self.engine.give_back(id, flow);
    }

    /// Deals with the flows that a change of definitions concerns. Gives the plain ones to fold again.
    fn catalog_changed<'r>(
        &mut self,
        rows: impl Iterator<Item = &'r Object>,
        before: &View,
        after: &View,
    ) -> Result<Vec<FlowId>> {
        let changed: Vec<Address> = rows.map(Address::of).collect::<Result<_>>()?;
        let (grants, definitions): (Vec<_>, Vec<_>) =
            changed.iter().partition(|address| matches!(address.class, Class::User | Class::Access));
        if !grants.is_empty() {
            self.engine.members().try_for_each(|member| self.router.end_if_revoked(member, after))?;
        }
        let concerns = |flow: &Flow, address: &&Address| {
            let place = &flow.query.caller.place;
            (address.place == *place && (flow.reaches_out || address.name == flow.query.table))
                || (address.class == Class::Database && place.own_address().as_ref() == Some(*address))
        };
        let concerned: Vec<FlowId> = self
            .engine
            .flows()
            .filter(|(_, flow)| definitions.iter().any(|address| concerns(flow, address)))
            .map(|(id, _)| id)
            .collect();
        let mut refolds = Vec::new();
        for id in concerned {
            let is_shared = self.engine.is_shared(id);
            let Some(flow) = self.engine.flow_mut(id) else { continue };
            let query = Arc::clone(&flow.query);
            let [was, is] = [before, after].map(|view| view.definitions().table(&query.caller.place, &query.table));
            let verdict = match (&flow.kind, is) {
                (Kind::Feed(_), _) => {
                    self.adjust(id, |flow, work| match &mut flow.kind {
                        Kind::Feed(feed) => feed.follow_catalog(work, after, &mut flow.interests),
                        _ => Ok(()),
                    });
                    continue;
                }
                (Kind::Sync(_), Some(is)) if is.mirror.is_some() || was.is_some_and(|was| was.space == is.space) => {
                    Verdict::Rejoin
                }
                (Kind::Plain(plain), Some(is)) if plain.space() == is.space => {
                    let reach = query.reach(after.definitions());
                    if !is_shared || flow.basis.includes(&reach.basis) {
                        flow.reaches_out |= reaches_out(&query, &reach);
                        flow.basis.absorb(reach.basis);
                        refolds.push(id);
                        continue;
                    }
                    // Its members may no longer see the same.
                    Verdict::Rejoin
                }
                (_, Some(is)) if is.mirror.is_some() => Verdict::End(
                    Reason::Truncated,
                    format!("Table '{}' was truncated or copied afresh. Read it again, or use SYNC", query.table),
                ),
                _ => Verdict::of(&Error::not_found("Table", &query.table)),
            };
            self.touched.insert(id);
            self.verdicts.insert(id, verdict);
        }
        Ok(refolds)
    }

    fn net_changes(&mut self, slice: &mut Slice) -> Result<()> {
        if self.engine.each_slice.is_empty() && self.engine.clocked.is_empty() {
            return Ok(());
        }
        let (events, mut places) = (slice.steps.iter().flat_map(|step| &step.commit.events), AHashMap::new());
        slice.written.extend(events.clone().map(|event| event.space));
        for event in events.filter(|event| self.engine.each_slice.watches(event.space)) {
            let at = *places.entry((event.space, &event.id)).or_insert(slice.net.len() as u32);
            match slice.net.get_mut(at as usize) {
                Some(change) => change.after.clone_from(&event.after),
                None => slice.net.push(NetChange {
                    space: event.space,
                    id: event.id.clone(),
                    before: event.before.clone(),
                    after: event.after.clone(),
                }),
            }
        }
        for (at, change) in slice.net.iter().enumerate() {
            self.probe(
                |engine| &engine.each_slice,
                change.space,
                [
                    change.before.as_ref().map(|row| (row, &slice.from.view)),
                    change.after.as_ref().map(|row| (row, &slice.to.view)),
                ],
            )?;
            self.assign(0, at);
        }
        Ok(())
    }
}
