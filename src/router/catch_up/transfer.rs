//! Sends a client the difference between the SYNC result that it holds and a later one.
//!
//! It takes the cheapest way that is open: nothing, if nothing changed; two lists of rows compared in
//! memory; the rows that are known to have changed; or else both results read from the store. It can
//! stop after any frame, and go on later.

use std::collections::BTreeSet;

use super::earlier::EarlierResults;
use super::stage::{Evaluators, Sink, Stage, lost, stage_between};
use crate::budget::Budget;
use crate::error::{Result, bail};
use crate::execute::ScanPosition;
use crate::protocol::Notice;
use crate::router::bind::{Binder, Bound, BoundSelect, Sharing};
use crate::router::result::{Evaluator, ResultKind};
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;
use crate::router::snapshot::{Changed, Snapshot};
use crate::router::watchers::Backpressure;
use crate::value::RecordId;

/// A resume reads the commits that it missed only up to this many writes. Past that, reading the
/// result at both positions is likely to cost less. Through an index that is so much sooner.
const MAX_REPLAYED: u64 = 20_000;
const MAX_REPLAYED_IF_INDEXED: u64 = 500;
/// The tail sends up to so many changes itself, which spares the connection a round.
const FEW_CHANGES: usize = 256;

pub struct Transfer {
    held: Option<Snapshot>,
    target: Snapshot,
    stage: Stage,
    /// The plans at the two positions, once a row has had to be evaluated.
    plans: Option<Box<Plans>>,
}

struct Plans {
    held: Option<BoundSelect>,
    target: BoundSelect,
    are_same: bool,
}

impl Transfer {
    /// It does no I/O, so the tail can call it.
    pub fn new(held: Option<Snapshot>, target: Snapshot, changed: Changed) -> Self {
        let held_rows = held.as_ref().and_then(|held| held.rows.as_ref());
        let stage = match (changed, held_rows, &target.rows) {
            (Changed::Nothing, ..) => Stage::Done,
            (_, Some(old), Some(new)) => stage_between(old, new),
            (_, _, Some(rows)) if held.is_none() => Stage::AllRows {
                rows: rows.clone(),
                next: 0,
            },
            (_, _, None) if held.is_none() => Stage::FindingOthers(ScanPosition::default()),
            // Windows and groups always keep their rows, so from here on it is a filter.
            (Changed::AtMost(ids), ..) => Stage::Candidates(BTreeSet::from_iter(ids).into_iter().collect()),
            (Changed::Unknown, ..) => Stage::Undecided,
        };
        Self {
            held,
            target,
            stage,
            plans: None,
        }
    }

    /// Whether it is so little work that the tail may do it.
    pub fn is_small(&self) -> bool {
        match &self.stage {
            Stage::Done => true,
            Stage::AllRows { rows, .. } => rows.rows.len() <= FEW_CHANGES && !self.stage.needs_evaluation(),
            Stage::Steps { steps, .. } => steps.len() <= FEW_CHANGES,
            Stage::Candidates(ids) => ids.len() <= FEW_CHANGES,
            Stage::Undecided | Stage::FindingLeavers(_) | Stage::FindingOthers(_) => false,
        }
    }

    /// A copy of a small transfer that has not begun, for a try whose frames may be thrown away.
    pub fn duplicate(&self) -> Self {
        let stage = match &self.stage {
            Stage::AllRows { rows, next } => Stage::AllRows {
                rows: rows.clone(),
                next: *next,
            },
            Stage::Steps { old, new, steps } => Stage::Steps {
                old: old.clone(),
                new: new.clone(),
                steps: steps.clone(),
            },
            Stage::Candidates(ids) => Stage::Candidates(ids.clone()),
            Stage::Done => Stage::Done,
            Stage::Undecided | Stage::FindingLeavers(_) | Stage::FindingOthers(_) => Stage::Undecided,
        };
        Self {
            held: self.held.clone(),
            target: self.target.clone(),
            stage,
            plans: None,
        }
    }

    /// What the client holds once it is done.
    pub fn into_target(self) -> Snapshot {
        self.target
    }

    /// Sends frames until it is done, or `send` asks for a pause.
    pub fn run(
        &mut self,
        earlier: &EarlierResults,
        services: &Services,
        budget: &Budget,
        send: &mut dyn FnMut(Notice) -> Backpressure,
    ) -> Result<Backpressure> {
        if matches!(self.stage, Stage::Undecided) {
            self.stage = self.choose_way(earlier, services, budget)?;
        }
        let mut sink = Sink {
            frames: RowFrames::new(&self.target.prepared.call),
            send,
            budget,
            is_paused: false,
        };
        let mut stage = std::mem::replace(&mut self.stage, Stage::Undecided);
        let target = self.target.clone();
        if stage.needs_evaluation() {
            self.evaluate(services, budget, |evaluators| {
                stage.run(Some(evaluators), &target, services, &mut sink)
            })?;
        } else {
            stage.run(None, &target, services, &mut sink)?;
        }
        if let Some(frame) = sink.frames.finish() {
            (sink.send)(frame);
        }
        self.stage = stage;
        Ok(if matches!(self.stage, Stage::Done) {
            Backpressure::Continue
        } else {
            Backpressure::Pause
        })
    }

    fn choose_way(&mut self, earlier: &EarlierResults, services: &Services, budget: &Budget) -> Result<Stage> {
        let Some(held) = self.held.clone() else {
            return Ok(Stage::FindingOthers(ScanPosition::default()));
        };
        let is_select = held.prepared.call.select().is_some();
        if is_select {
            self.bind(services, budget)?;
        }
        let is_same_plan = self.plans.as_ref().is_some_and(|plans| plans.are_same);
        if is_same_plan && held.prepared.handle == self.target.prepared.handle {
            let written = self.evaluate(services, budget, |evaluators| {
                written_rows(&held, evaluators.target, services)
            })?;
            if let Some(ids) = written {
                return Ok(Stage::Candidates(ids.into_iter().collect()));
            }
        }
        let mut old = held.rows.clone();
        if old.is_none() && self.target.rows.is_some() {
            old = earlier.read(&held, &Binder::new(&held.at, services, budget))?;
        }
        Ok(match (&old, &self.target.rows) {
            (Some(old), Some(new)) => stage_between(old, new),
            _ if self.are_both_filters() => Stage::FindingLeavers(ScanPosition::default()),
            // With `START $n`, the value 0 gives a filter and any other a window.
            _ => bail!("The earlier result is of another kind, and too large to compare with this one"),
        })
    }

    fn are_both_filters(&self) -> bool {
        let is_filter = |select: &BoundSelect| ResultKind::of(&select.plan) == ResultKind::Filter;
        let plans = self.plans.as_ref();
        plans.is_some_and(|plans| plans.held.iter().all(is_filter) && is_filter(&plans.target))
    }

    /// Only SurrealQL has rows that are evaluated one by one. A result in SQL keeps all of its own.
    fn bind(&mut self, services: &Services, budget: &Budget) -> Result<()> {
        let bind = |snapshot: &Snapshot| {
            let binder = Binder::new(&snapshot.at, services, budget);
            let (bound, _) = binder.bind(&snapshot.prepared.call, &snapshot.prepared.viewer, Sharing::OneUser)?;
            match bound.form {
                Bound::Select(select) => Ok(((bound.key, select.selection.table.space), select)),
                Bound::Block(_) => Err(lost()),
            }
        };
        if self.plans.is_none() {
            let (held_key, held) = self.held.as_ref().map(bind).transpose()?.unzip();
            let (target_key, target) = bind(&self.target)?;
            let are_same = held_key == Some(target_key);
            self.plans = Some(Plans { held, target, are_same }.into());
        }
        Ok(())
    }

    fn evaluate<T>(
        &mut self,
        services: &Services,
        budget: &Budget,
        work: impl FnOnce(Evaluators) -> Result<T>,
    ) -> Result<T> {
        self.bind(services, budget)?;
        let plans = self.plans.as_ref().ok_or_else(lost)?;
        Binder::new(&self.target.at, services, budget).evaluate(&plans.target, None, |target| {
            let (Some(snapshot), Some(plan)) = (&self.held, &plans.held) else {
                return work(Evaluators { held: None, target });
            };
            Binder::new(&snapshot.at, services, budget).evaluate(plan, None, |held| {
                work(Evaluators {
                    held: Some(held),
                    target,
                })
            })
        })
    }
}

/// The rows that were written between two positions. `None` if they are too many, or if other writes
/// can change the result too.
fn written_rows(held: &Snapshot, target: &Evaluator, services: &Services) -> Result<Option<BTreeSet<RecordId>>> {
    if ResultKind::of(target.plan) != ResultKind::Filter || !target.is_local() {
        return Ok(None);
    }
    let is_indexed = !target.access_path(&target.key_ranges()?, None).reads_all();
    let most = if is_indexed {
        MAX_REPLAYED_IF_INDEXED
    } else {
        MAX_REPLAYED
    };
    let until = target.view.versionstamp();
    let mut at = held.at.view.clone();
    if until - at.versionstamp() > most || services.store.floor() > at.versionstamp() {
        return Ok(None);
    }
    let mut written = BTreeSet::new();
    let mut writes = 0;
    while at.versionstamp() < until {
        for step in services.store.commits_after(&at, until)? {
            let own = step
                .commit
                .events
                .iter()
                .filter(|event| event.space == target.selection.table.space);
            written.extend(own.map(|event| event.id.clone()));
            writes += step.commit.events.len() as u64;
            at = step.view;
        }
        if writes > most {
            return Ok(None);
        }
    }
    Ok(Some(written))
}
