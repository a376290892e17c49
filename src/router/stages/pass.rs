//! One pass through a block's stages: what is outdated, and what the stages work with.

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};
use smallvec::SmallVec;

use super::changes::Changes;
use crate::error::Result;
use crate::execute::sql::{Flow, Machine, extract, load, weight_of};
use crate::execute::{Dependency, Trace};
use crate::router::dependencies::{Dependencies, Reader, StagePart, StageReader};
use crate::router::slice::{NetChange, NetChanges};
use crate::sql::plan::{Column, Row, Stage, Step};
use crate::sql::scalar::Datum;
use crate::value::RecordId;

/// Takes a row that has come, or with a number below zero one that has gone. The frame has its columns.
pub type Sink<'a> = &'a mut dyn FnMut(&[Datum], i64) -> Result<()>;

/// Most often one.
pub type FewRows = SmallVec<[Row; 1]>;

/// What a stage has to do again. Each is for a row of its input.
#[derive(Default)]
pub struct Outdated<'a> {
    /// An answer that it reads has changed.
    pub is_replanned: bool,
    pub whole: AHashSet<u32>,
    /// Rows of its scan, each with its change if it was written.
    pub rows: AHashMap<(u32, RecordId), Option<&'a NetChange>>,
}

/// A block's answers before they changed.
pub struct Replanned {
    pub old_frame: Vec<Datum>,
    pub changed: Vec<Column>,
}

pub struct Pass<'a> {
    pub machine: &'a Machine<'a>,
    pub frame: Vec<Datum>,
    pub dependencies: &'a mut Dependencies,
    /// The slice's, unless the block is being loaded.
    pub changes: Option<&'a NetChanges>,
    pub replanned: Option<Replanned>,
    /// By stage.
    pub outdated: BTreeMap<u32, Outdated<'a>>,
    /// What the stages keep.
    pub weight: usize,
}

impl<'a> Pass<'a> {
    /// Notes that what a reader has read is outdated, by this change of a row if that is known.
    pub fn outdate(&mut self, reader: &StageReader, change: Option<&'a NetChange>) {
        let outdated = self.outdated.entry(reader.stage).or_default();
        match (&reader.part, change) {
            (StagePart::Scan, Some(change)) => {
                _ = outdated.rows.insert((reader.input, change.id.clone()), Some(change))
            }
            (StagePart::Row(id), _) => _ = outdated.rows.entry((reader.input, id.clone())).or_default(),
            (StagePart::Whole | StagePart::Scan, _) => _ = outdated.whole.insert(reader.input),
        }
    }

    /// Tells the stages that read an answer which has changed.
    pub fn replan(&mut self, stage: &Stage, changed: &[Column]) {
        if stage.changing.iter().any(|column| changed.contains(column)) {
            self.outdated.entry(stage.number).or_default().is_replanned = true;
        }
        stage.inputs().iter().for_each(|input| self.replan(input, changed));
    }

    /// Whether a stage or one of its inputs may have something to do. Inputs have lower numbers.
    pub fn may_concern(&self, stage: &Stage) -> bool {
        self.replanned.is_some() || self.outdated.range(..=stage.number).next().is_some()
    }

    pub fn take_outdated(&mut self, stage: &Stage) -> Outdated<'a> {
        self.outdated.remove(&stage.number).unwrap_or_default()
    }

    /// Runs `work`, and gives what it read.
    pub fn traced<T>(&mut self, work: impl FnOnce(&Machine, &mut [Datum]) -> Result<T>) -> Result<(T, Trace)> {
        let (result, reads) = self.machine.runner.traced(|| work(self.machine, &mut self.frame));
        Ok((result?, reads))
    }

    /// Replaces what a reader is known to have read.
    pub fn record(&mut self, stage: &Stage, input: u32, part: StagePart, reads: Vec<Dependency>) {
        let stage = stage.number;
        self.dependencies
            .record(Reader::Stage(StageReader { stage, input, part }), reads);
    }

    pub fn keep(&mut self, rows: &[Row]) {
        self.weight += rows.iter().map(|row| weight_of(row)).sum::<usize>();
    }

    pub fn release(&mut self, rows: &[Row]) {
        self.weight = self.weight.saturating_sub(rows.iter().map(|row| weight_of(row)).sum());
    }

    /// Passes on a stage's changes.
    pub fn emit(&mut self, stage: &Stage, changes: &Changes, sink: Sink) -> Result<()> {
        for (row, times) in changes.all() {
            load(&stage.outputs, row, &mut self.frame);
            sink(&self.frame, times)?;
        }
        Ok(())
    }
}

/// The stage's rows that these steps give for a frame.
pub fn rows_of(stage: &Stage, steps: &[Step], machine: &Machine, frame: &mut [Datum]) -> Result<FewRows> {
    let mut rows = FewRows::new();
    machine.run(steps, frame, &mut |frame| {
        rows.push(extract(&stage.outputs, frame));
        Ok(Flow::Next)
    })?;
    Ok(rows)
}
