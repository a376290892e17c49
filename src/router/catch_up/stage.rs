//! The ways to find the difference between two results, each of which can stop after any frame.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::execute::ScanPosition;
use crate::plan::order::Next;
use crate::protocol::Notice;
use crate::router::result::{Evaluator, Images, Lists, Placement, Row, RowChange, compare_row, steps_between};
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;
use crate::router::snapshot::{Rows, Snapshot};
use crate::router::watchers::Backpressure;
use crate::store::Rows as _;
use crate::value::{Object, RecordId, Value};

/// The way that a transfer has taken, and how far it has come.
pub enum Stage {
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
pub struct Sink<'a> {
    pub frames: RowFrames,
    pub send: &'a mut dyn FnMut(Notice) -> Backpressure,
    pub budget: &'a Budget,
    pub is_paused: bool,
}

/// How to evaluate rows at the two positions.
#[derive(Clone, Copy)]
pub struct Evaluators<'a> {
    pub held: Option<&'a Evaluator<'a>>,
    pub target: &'a Evaluator<'a>,
}

pub fn lost() -> Error {
    Error::invalid("A result that is being sent lost track of its rows")
}

pub fn stage_between(old: &Arc<Rows>, new: &Arc<Rows>) -> Stage {
    Stage::Steps {
        steps: steps_between(&old.rows, &new.rows),
        old: old.clone(),
        new: new.clone(),
    }
}

impl Stage {
    pub fn needs_evaluation(&self) -> bool {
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

    /// Goes on until it is done, or the sink asks for a pause.
    pub fn run(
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
                    Some(step) => {
                        let lists = Lists {
                            old: &old.rows,
                            new: &new.rows,
                            old_result: &|row| result_of(row, at_held),
                            new_result: &|row| result_of(row, at_target),
                            is_deleted: &|id| is_deleted(id, target, services),
                        };
                        lists.emit(step, &mut |change| {
                            sink.push(change);
                            Ok(())
                        })?;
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

/// Whether a row that has left no longer exists. A group, or a row of a result in SQL, is never said to be deleted.
fn is_deleted(id: &RecordId, target: &Snapshot, services: &Services) -> Result<bool> {
    let Some(call) = target.prepared.call.select() else {
        return Ok(false);
    };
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
        let new = self.target_result(id, stored)?;
        if new.is_none() && !reports_leaving {
            return Ok(());
        }
        let mut images = Images {
            before: None,
            after: stored.cloned(),
        };
        let mut old = None;
        if let Some(held) = self.held {
            images.before = held.stored(id)?;
            old = held.matching(id, images.before.as_ref(), |scope| held.render(id, scope))?;
        }
        if let Some(change) = compare_row(id, &images, old.as_ref(), new) {
            sink.push(change);
        }
        Ok(())
    }

    fn target_result(&self, id: &RecordId, stored: Option<&Object>) -> Result<Option<Value>> {
        let target = self.target;
        let Some(stored) = stored else { return Ok(None) };
        let may_fail_query = || target.is_local() && target.selection.key_ranges(target.visibility()).may_pass(stored);
        match target.evaluate(stored, |scope| target.render(id, scope)) {
            // The node has evaluated every row that may fail the query, unless it keeps nothing of them.
            Err(error) if !error.is_fatal() && !may_fail_query() => Ok(None),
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
            self.is_paused = (self.send)(frame) == Backpressure::Pause;
            // The time limit is on work that yields nothing, not on the size of a result.
            self.budget.renew();
        }
    }
}
