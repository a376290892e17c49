//! A block's steps, cut into the stages that a live result keeps up to date.
//!
//! Rows flow from stage to stage with a sign. A stage remembers what each of its rows gave, so a change
//! costs only the rows that it concerns. The steps within one stage run again together.

use super::expr::Column;
use super::step::{Aggregate, Bound, Limit, Permissions, Scan, Step, Steps, Window};
use super::walk::{Columns, Part, Tree};

#[derive(Debug)]
pub struct Stage {
    /// Tells it from the block's other stages. It is greater than those of its inputs.
    pub number: u32,
    /// The columns of its rows.
    pub outputs: Vec<Column>,
    /// The answers that it reads, and that can change while it is kept.
    pub changing: Vec<Column>,
    pub kind: StageKind,
}

/// The steps of a blocking stage have no input of their own: the stage before has it.
#[derive(Debug)]
pub enum StageKind {
    /// One row with no columns.
    Unit,
    Table(TableStage),
    Join(Box<Stage>, JoinStage),
    /// Runs the steps on each row. With `is_stateless`, the row alone decides what they give.
    Map {
        input: Box<Stage>,
        steps: Steps,
        is_stateless: bool,
    },
    Union(Vec<Stage>),
    Aggregate(Box<Stage>, Aggregate),
    Limit(Box<Stage>, Limit),
    Window(Box<Stage>, Window),
}

/// The first scan, and steps that run on each of its rows.
#[derive(Debug)]
pub struct TableStage {
    pub scan: Scan,
    pub steps: Steps,
    /// Set if a later limit says how far it has to be read.
    pub bound: Option<Bound>,
    /// What a row gives depends on no other row.
    pub is_local: bool,
    /// The answers that can change and that `steps` read.
    pub changing_in_steps: Vec<Column>,
}

/// A scan that may give many rows for each row of the input, and steps that run on each pair.
#[derive(Debug)]
pub struct JoinStage {
    /// They prepare values for the scan.
    pub prelude: Steps,
    pub scan: Scan,
    pub steps: Steps,
    /// For a left join, the columns that are NULL if nothing matches.
    pub optional: Option<Vec<Column>>,
}

impl Stage {
    /// The body's first `answers` columns are its answers, of which those in `changing` can change.
    pub fn of(steps: &[Step], outputs: &[Column], answers: usize, changing: &Columns) -> Self {
        let mut builder = Builder {
            answers: answers as u32,
            changing,
            stages: 0,
        };
        builder.stage(steps, outputs.to_vec(), None)
    }

    pub fn inputs(&self) -> &[Self] {
        match &self.kind {
            StageKind::Unit | StageKind::Table(_) => &[],
            StageKind::Union(branches) => branches,
            StageKind::Join(input, _)
            | StageKind::Map { input, .. }
            | StageKind::Aggregate(input, _)
            | StageKind::Limit(input, _)
            | StageKind::Window(input, _) => std::slice::from_ref(input),
        }
    }
}

impl Scan {
    /// Whether a row alone decides if it passes.
    pub fn is_local(&self) -> bool {
        self.permissions != Permissions::Rules && !self.condition.reads_rows()
    }
}

struct Builder<'a> {
    answers: u32,
    changing: &'a Columns,
    stages: u32,
}

/// The place of the scan, if these steps start with one that may give many rows.
fn leading_fan_out(steps: &[Step]) -> Option<usize> {
    let place = steps.iter().position(|step| !matches!(step, Step::Prepare(..)))?;
    matches!(&steps[place], Step::Scan(scan) if !scan.is_unique).then_some(place)
}

fn is_left_join(step: &Step) -> bool {
    matches!(step, Step::Optional(inner, _) if leading_fan_out(inner).is_some())
}

/// Whether the first step is a stage by itself.
fn is_own_stage(first: &Step) -> bool {
    first.input().is_some() || matches!(first, Step::Union(_))
}

/// Where the last stage of these steps starts.
fn last_cut(steps: &[Step]) -> usize {
    let is_cut = |place: &usize| {
        let before = &steps[place - 1];
        let step = &steps[*place];
        if matches!(before, Step::Prepare(..)) {
            return false;
        }
        // A subquery's result changes more often than what came before it, which then need not run again.
        let has_lookup = step.contains(|part| matches!(part, Part::Step(Step::Lookup(_))));
        let follows_own_stage = is_left_join(before) || (*place == 1 && is_own_stage(before));
        follows_own_stage || has_lookup || is_left_join(step) || leading_fan_out(&steps[*place..]).is_some()
    };
    (1..steps.len()).rev().find(is_cut).unwrap_or(0)
}

impl Builder<'_> {
    fn stage(&mut self, steps: &[Step], outputs: Vec<Column>, bound: Option<&Bound>) -> Stage {
        let (before, own) = steps.split_at(last_cut(steps));
        let kind = match own {
            [] => StageKind::Unit,
            [Step::Scan(scan), rest @ ..] if before.is_empty() => StageKind::Table(TableStage {
                scan: Scan::clone(scan),
                steps: rest.to_vec(),
                bound: bound.cloned(),
                is_local: scan.is_local() && !rest.reads_rows(),
                changing_in_steps: self.changing_in(rest),
            }),
            [first] if before.is_empty() && is_own_stage(first) => self.own_stage(first, &outputs),
            _ => {
                let mut needed: Columns = outputs.iter().copied().chain(own.free()).collect();
                let defined = own.defined();
                needed.retain(|column| !defined.contains(column));
                let input = self.input(before, needed, bound);
                self.row_by_row(input, own)
            }
        };
        let changing = match &kind {
            StageKind::Table(_) | StageKind::Join(..) | StageKind::Map { .. } => self.changing_in(own),
            _ => Vec::new(),
        };
        self.stages += 1;
        Stage {
            number: self.stages,
            outputs,
            changing,
            kind,
        }
    }

    fn changing_in(&self, steps: &[Step]) -> Vec<Column> {
        steps.free().intersection(self.changing).copied().collect()
    }

    /// The answers are in every frame, so no row carries them.
    fn input(&mut self, steps: &[Step], needed: Columns, bound: Option<&Bound>) -> Box<Stage> {
        let outputs = needed.into_iter().filter(|column| column.0 >= self.answers).collect();
        self.stage(steps, outputs, bound).into()
    }

    fn row_by_row(&self, input: Box<Stage>, own: &[Step]) -> StageKind {
        let (steps, optional) = match own {
            [step @ Step::Optional(inner, nulls)] if is_left_join(step) => (&inner[..], Some(nulls.clone())),
            _ => (own, None),
        };
        if let Some(place) = leading_fan_out(steps)
            && let Step::Scan(scan) = &steps[place]
        {
            let join = JoinStage {
                prelude: steps[..place].to_vec(),
                scan: Scan::clone(scan),
                steps: steps[place + 1..].to_vec(),
                optional,
            };
            return StageKind::Join(input, join);
        }
        StageKind::Map {
            input,
            steps: own.to_vec(),
            is_stateless: !own.reads_rows() && self.changing_in(own).is_empty(),
        }
    }

    fn own_stage(&mut self, step: &Step, outputs: &[Column]) -> StageKind {
        if let Step::Union(branches) = step {
            let stages = branches.iter().map(|branch| self.stage(branch, outputs.to_vec(), None));
            return StageKind::Union(stages.collect());
        }
        let mut step = step.clone();
        let steps = step.input_mut().map(std::mem::take).unwrap_or_default();
        let needed = step.own_reads();
        match step {
            Step::Aggregate(aggregate) => StageKind::Aggregate(self.input(&steps, needed, None), *aggregate),
            Step::Limit(limit) => StageKind::Limit(self.input(&steps, needed, limit.bound.as_ref()), *limit),
            Step::Window(window) => StageKind::Window(self.input(&steps, needed, None), *window),
            _ => StageKind::Unit,
        }
    }
}
