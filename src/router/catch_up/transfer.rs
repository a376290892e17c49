//! Sends a client the difference between the SYNC result that it holds and a later one.
//!
//! It takes the cheapest way that is open: nothing, if nothing changed; two lists of rows compared in
//! memory; the rows that are known to have changed; or else both results read from the store. It can
//! stop after any frame, and go on later.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::earlier::EarlierResults;
use crate::error::{Error, Result};
use crate::execute::ScanPosition;
use crate::plan::order::Next;
use crate::protocol::Notice;
use crate::query::Budget;
use crate::router::bind::{Binder, BoundPlan};
use crate::router::result::{Evaluator, Placement, Row, RowChange, Shape, compare_row, placements};
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;
use crate::router::snapshot::{Changed, Rows, Snapshot};
use crate::router::watchers::Flow;
use crate::store::Rows as _;
use crate::value::{Object, RecordId, Value};

/// A resume reads the commits that it missed only up to this many writes. Past that, reading the
/// result at both positions is likely to cost less. Through an index that is so much sooner.
const MOST_REPLAYED: u64 = 20_000;
const MOST_REPLAYED_IF_INDEXED: u64 = 500;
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
    held: Option<BoundPlan>,
    target: BoundPlan,
}

enum Stage {
    /// The way has yet to be chosen, which takes reading.
    Undecided,
    /// Every row of the target, from this one on.
    AllRows {
        rows: Arc<Rows>,
        next: usize,
    },
    /// The steps between two lists of rows.
    Steps {
        old: Arc<Rows>,
        new: Arc<Rows>,
        steps: VecDeque<Placement>,
    },
    /// Rows of a filter that may have changed.
    Candidates(VecDeque<RecordId>),
    /// Reading the held filter, for the rows that have left it.
    FindingLeavers(ScanPosition),
    /// Reading the target filter, for the rows that are new or changed.
    FindingOthers(ScanPosition),
    Done,
}

/// Gathers changes into frames, and remembers whether the reader has asked for a pause.
struct Sink<'a> {
    frames: RowFrames,
    send: &'a mut dyn FnMut(Notice) -> Flow,
    budget: &'a Budget,
    is_paused: bool,
}

/// How to evaluate rows at the two positions.
#[derive(Clone, Copy)]
struct Evaluators<'a> {
    held: Option<&'a Evaluator<'a>>,
    target: &'a Evaluator<'a>,
}

impl Transfer {
    /// It does no I/O, so the tail can call it.
    pub fn new(held: Option<Snapshot>, target: Snapshot, changed: Changed) -> Self {
        let held_rows = held.as_ref().and_then(|held| held.rows.as_ref());
        let stage = match (changed, held_rows, &target.rows) {
            (Changed::Nothing, ..) => Stage::Done,
            (_, Some(old), Some(new)) => steps_between(old, new),
            (_, _, Some(rows)) if held.is_none() => Stage::AllRows {
                rows: rows.clone(),
                next: 0,
            },
            (_, _, None) if held.is_none() => Stage::FindingOthers(ScanPosition::default()),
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
        send: &mut dyn FnMut(Notice) -> Flow,
    ) -> Result<Flow> {
        if matches!(self.stage, Stage::Undecided) {
            self.stage = self.choose_way(earlier, services, budget)?;
        }
        let mut sink = Sink {
            frames: RowFrames::new(&self.target.prepared.call.select),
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
            Flow::Continue
        } else {
            Flow::Pause
        })
    }

    fn choose_way(&mut self, earlier: &EarlierResults, services: &Services, budget: &Budget) -> Result<Stage> {
        let Some(held) = self.held.clone() else {
            return Ok(Stage::FindingOthers(ScanPosition::default()));
        };
        self.bind(services, budget)?;
        let is_same_plan = self.plans.as_ref().is_some_and(|plans| {
            plans.held.as_ref().is_some_and(|held| {
                held.key == plans.target.key && held.selection.table.space == plans.target.selection.table.space
            })
        });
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
            (Some(old), Some(new)) => steps_between(old, new),
            _ => Stage::FindingLeavers(ScanPosition::default()),
        })
    }

    fn bind(&mut self, services: &Services, budget: &Budget) -> Result<()> {
        let bind = |snapshot: &Snapshot| {
            let binder = Binder::new(&snapshot.at, services, budget);
            binder
                .bind(&snapshot.prepared.call, &snapshot.prepared.viewer, true)
                .map(|(bound, _)| bound)
        };
        if self.plans.is_none() {
            let held = self.held.as_ref().map(bind).transpose()?;
            self.plans = Some(
                Plans {
                    held,
                    target: bind(&self.target)?,
                }
                .into(),
            );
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

fn lost() -> Error {
    Error::invalid("A result that is being sent lost track of its rows")
}

/// The rows that were written between two positions. `None` if they are too many, or if other writes
/// can change the result too.
fn written_rows(held: &Snapshot, target: &Evaluator, services: &Services) -> Result<Option<BTreeSet<RecordId>>> {
    if Shape::of(target.plan) != Shape::Filter || !target.is_local() {
        return Ok(None);
    }
    let is_indexed = !target.access_path(&target.key_ranges()?, None).reads_all();
    let most = if is_indexed {
        MOST_REPLAYED_IF_INDEXED
    } else {
        MOST_REPLAYED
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

/// Compares two lists that are in the same order. The steps' places are in those lists.
fn steps_between(old: &Arc<Rows>, new: &Arc<Rows>) -> Stage {
    let is_same =
        |old: &Row, new: &Row| matches!((&old.result, &new.result), (Some(old), Some(new)) if old.is_identical(new));
    let mut gone = Vec::new();
    let mut come = Vec::new();
    let mut old_rows = old.rows.iter().enumerate().peekable();
    for (place, row) in new.rows.iter().enumerate() {
        while let Some((old_place, _)) = old_rows.next_if(|(_, old)| old.entry < row.entry) {
            gone.push(old_place);
        }
        match old_rows.next_if(|(_, old)| old.entry == row.entry) {
            Some((_, old)) if is_same(old, row) => continue,
            Some((old_place, _)) => gone.push(old_place),
            None => {}
        }
        come.push((place, &row.entry));
    }
    gone.extend(old_rows.map(|(old_place, _)| old_place));

    let gone_entries: Vec<_> = gone.iter().map(|place| &old.rows[*place].entry).collect();
    let steps = placements(&gone_entries, &come).into_iter().map(|step| match step {
        Placement::Leave { old } => Placement::Leave { old: gone[old] },
        Placement::Enter { new, index } => Placement::Enter {
            new: come[new].0,
            index,
        },
        Placement::Stay { old, new, index } => Placement::Stay {
            old: gone[old],
            new: come[new].0,
            index,
        },
    });
    Stage::Steps {
        steps: steps.collect(),
        old: old.clone(),
        new: new.clone(),
    }
}

impl Stage {
    fn needs_evaluation(&self) -> bool {
        // A list has all of its results, or none.
        let lacks_results = |rows: &Rows| rows.rows.first().is_some_and(|row| row.result.is_none());
        match self {
            Self::Done | Self::Undecided => false,
            Self::AllRows { rows, .. } => lacks_results(rows),
            Self::Steps { old, new, .. } => lacks_results(old) || lacks_results(new),
            Self::Candidates(ids) => !ids.is_empty(),
            Self::FindingLeavers(_) | Self::FindingOthers(_) => true,
        }
    }

    fn run(
        &mut self,
        evaluators: Option<Evaluators>,
        target: &Snapshot,
        services: &Services,
        sink: &mut Sink,
    ) -> Result<()> {
        let at_target = evaluators.map(|evaluators| evaluators.target);
        let at_held = evaluators.and_then(|evaluators| evaluators.held);
        while !sink.is_paused {
            match self {
                Self::Done | Self::Undecided => break,
                Self::AllRows { rows, next } => match rows.rows.get(*next) {
                    Some(row) => {
                        sink.push(RowChange::Enter {
                            id: &row.entry.id,
                            result: result_of(row, at_target)?,
                            index: *next,
                        });
                        *next += 1;
                    }
                    None => *self = Self::Done,
                },
                Self::Steps { old, new, steps } => match steps.pop_front() {
                    Some(Placement::Leave { old: place }) => {
                        let id = &old.rows[place].entry.id;
                        sink.push(RowChange::Leave {
                            id,
                            is_deleted: is_deleted(id, target, services)?,
                        });
                    }
                    Some(Placement::Enter { new: place, index }) => {
                        let row = &new.rows[place];
                        sink.push(RowChange::Enter {
                            id: &row.entry.id,
                            result: result_of(row, at_target)?,
                            index,
                        });
                    }
                    Some(Placement::Stay {
                        old: old_place,
                        new: new_place,
                        index,
                    }) => {
                        let was = &old.rows[old_place];
                        let is = &new.rows[new_place];
                        let old = result_of(was, at_held)?;
                        let new = result_of(is, at_target)?;
                        if was.entry.key != is.entry.key || !old.is_identical(&new) {
                            sink.push(RowChange::Update {
                                id: &is.entry.id,
                                old: &old,
                                new,
                                index,
                            });
                        }
                    }
                    None => *self = Self::Done,
                },
                Self::Candidates(ids) => match ids.pop_front() {
                    Some(id) => {
                        let evaluators = evaluators.ok_or_else(lost)?;
                        evaluators.compare(&id, evaluators.target.stored(&id)?.as_ref(), true, sink)?;
                    }
                    None => *self = Self::Done,
                },
                Self::FindingLeavers(position) => {
                    if !evaluators.ok_or_else(lost)?.send_leavers(position, sink)? {
                        *self = Self::FindingOthers(ScanPosition::default());
                    }
                }
                Self::FindingOthers(position) => {
                    if !evaluators.ok_or_else(lost)?.send_others(position, sink)? {
                        *self = Self::Done;
                    }
                }
            }
        }
        Ok(())
    }
}

fn result_of(row: &Row, evaluator: Option<&Evaluator>) -> Result<Value> {
    match &row.result {
        Some(result) => Ok(result.clone()),
        None => evaluator.ok_or_else(lost)?.show(&row.entry.id, None),
    }
}

/// Whether a row that has left no longer exists. A group is never said to be deleted.
fn is_deleted(id: &RecordId, target: &Snapshot, services: &Services) -> Result<bool> {
    let call = &target.prepared.call;
    let table = target
        .at
        .view
        .definitions()
        .table(&target.prepared.query.caller.place, &call.table);
    let Some(table) = table.filter(|_| call.select.group.is_none()) else {
        return Ok(false);
    };
    services.settings.rows_read.inc();
    Ok(target.at.view.row(table.space, id)?.is_none())
}

impl Evaluators<'_> {
    /// Sends what has become of one row of a filter. `stored` is the row at the target.
    fn compare(&self, id: &RecordId, stored: Option<&Object>, reports_leaving: bool, sink: &mut Sink) -> Result<()> {
        let new = self.target_result(stored)?;
        if new.is_none() && !reports_leaving {
            return Ok(());
        }
        let old = match self.held {
            Some(held) => held.matching(id, held.stored(id)?.as_ref(), |scope| held.render(scope))?,
            None => None,
        };
        if let Some(change) = compare_row(id, old.as_ref(), new, stored.is_none()) {
            sink.push(change);
        }
        Ok(())
    }

    fn target_result(&self, stored: Option<&Object>) -> Result<Option<Value>> {
        let target = self.target;
        let Some(stored) = stored else { return Ok(None) };
        let could_match = || target.selection.key_ranges(target.visibility()).may_pass(stored);
        match target.evaluate(stored, |scope| target.render(scope)) {
            // The node has evaluated every row that may fail the query, unless it keeps nothing of them.
            Err(error) if !error.is_fatal() && !(target.is_local() && could_match()) => Ok(None),
            result => result,
        }
    }

    /// Says whether it paused.
    fn send_leavers(&self, position: &mut ScanPosition, sink: &mut Sink) -> Result<bool> {
        let held = self.held.ok_or_else(lost)?;
        scan(held, position, sink, |id, before, sink| {
            if held.matching(id, Some(before), |_| Ok(()))?.is_none() {
                return Ok(());
            }
            let after = self.target.stored(id)?;
            if self.target.matching(id, after.as_ref(), |_| Ok(()))?.is_none() {
                sink.push(RowChange::Leave {
                    id,
                    is_deleted: after.is_none(),
                });
            }
            Ok(())
        })
    }

    /// Says whether it paused.
    fn send_others(&self, position: &mut ScanPosition, sink: &mut Sink) -> Result<bool> {
        scan(self.target, position, sink, |id, after, sink| {
            self.compare(id, Some(after), false, sink)
        })
    }
}

/// Reads a filter's rows from `position` on. Says whether it paused.
fn scan(
    evaluator: &Evaluator,
    position: &mut ScanPosition,
    sink: &mut Sink,
    mut each: impl FnMut(&RecordId, &Object, &mut Sink) -> Result<()>,
) -> Result<bool> {
    let key_ranges = evaluator.key_ranges()?;
    let path = evaluator.access_path(&key_ranges, None);
    evaluator.runner.scan_from(&path, position, |stored, _| {
        if let Some(id) = stored.id() {
            each(id, &stored, sink)?;
        }
        Ok(if sink.is_paused { Next::Stop } else { Next::Row })
    })
}

impl Sink<'_> {
    fn push(&mut self, change: RowChange) {
        if let Some(frame) = self.frames.push(change) {
            self.is_paused = (self.send)(frame) == Flow::Pause;
            // The time limit is on work that yields nothing, not on the size of a result.
            self.budget.renew();
        }
    }
}
