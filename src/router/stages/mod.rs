//! What a node keeps of a SQL block, and how a change moves that.
//!
//! The block's plan is cut into [`Stage`]s, and each has a state here. A stage is told which of its reads are
//! outdated. It asks its input for the rows that have come and gone, and passes on those of its own.
//!
//! | Stage | Keeps | A change costs |
//! |---|---|---|
//! | Table | Nothing, if a row alone decides what it gives. Or else what each row gave | That row |
//! | Join | Its input's rows, and what each pair gave | That pair, or one lookup for a new row of the input |
//! | Map | Its input's rows and what each gave, unless the row alone decides | That row |
//! | Aggregate | Each group's running values | That row, or the group's rows for `json_agg` and its like |
//! | Limit | The first rows and a few in reserve, if it can stop its table early. Or else all | The rows that are shown |
//! | Window | All rows, by partition | The partition's rows |

mod blocking;
mod join;
mod matches;
mod pass;
mod result;
mod shown;
mod table;

pub use pass::StageReader;
pub use result::{BlockResult, Difference};
pub use shown::Shown;

use self::blocking::{AggregateState, LimitState, WindowState};
use self::join::{JoinState, MapState};
use self::pass::{Changes, Pass, Sink};
use self::table::TableState;
use crate::error::Result;
use crate::execute::sql::extract;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{Stage, StageKind};

/// A stage's own state, and those of its inputs.
#[derive(Clone)]
struct State {
    own: Own,
    inputs: Vec<State>,
}

#[derive(Clone)]
enum Own {
    /// Whether it has given its row.
    Unit(bool),
    Union,
    Table(Box<TableState>),
    Join(Box<JoinState>),
    Map(Box<MapState>),
    Aggregate(Box<AggregateState>),
    Limit(Box<LimitState>),
    Window(Box<WindowState>),
}

/// The one input of a stage.
struct Input<'a> {
    stage: &'a Stage,
    state: &'a mut State,
}

impl State {
    fn new(stage: &Stage) -> Self {
        let own = match &stage.kind {
            StageKind::Unit => Own::Unit(false),
            StageKind::Union(_) => Own::Union,
            StageKind::Table(_) => Own::Table(Box::default()),
            StageKind::Join(..) => Own::Join(Box::default()),
            StageKind::Map { .. } => Own::Map(Box::default()),
            StageKind::Aggregate(_, aggregate) => Own::Aggregate(AggregateState::new(aggregate).into()),
            StageKind::Limit(..) => Own::Limit(Box::default()),
            StageKind::Window(..) => Own::Window(Box::default()),
        };
        let inputs = stage.inputs().iter().map(Self::new).collect();
        Self { own, inputs }
    }

    /// Gives the rows that have come and gone since the last call. The first gives all.
    fn advance(&mut self, stage: &Stage, pass: &mut Pass, sink: Sink) -> Result<()> {
        let mut inputs = (stage.inputs().iter().zip(&mut self.inputs)).map(|(stage, state)| Input { stage, state });
        let mut only = || inputs.next().ok_or_else(unexpected_type);
        match (&mut self.own, &stage.kind) {
            (Own::Unit(true), _) => Ok(()),
            (Own::Unit(is_given), _) => {
                *is_given = true;
                sink(&pass.frame, 1)
            }
            (Own::Union, _) => inputs.try_for_each(|input| input.state.advance(input.stage, pass, sink)),
            (Own::Table(state), StageKind::Table(table)) => state.advance(stage, table, pass, sink),
            (Own::Join(state), StageKind::Join(_, join)) => state.advance(stage, join, only()?, pass, sink),
            (
                Own::Map(_),
                StageKind::Map {
                    steps,
                    is_stateless: true,
                    ..
                },
            ) => join::map(steps, only()?, pass, sink),
            (Own::Map(state), StageKind::Map { steps, .. }) => state.advance(stage, steps, only()?, pass, sink),
            (Own::Aggregate(state), StageKind::Aggregate(_, own)) => state.advance(stage, own, only()?, pass, sink),
            (Own::Limit(state), StageKind::Limit(_, limit)) => state.advance(limit, only()?, pass, sink),
            (Own::Window(state), StageKind::Window(_, window)) => state.advance(stage, window, only()?, pass, sink),
            _ => Err(unexpected_type()),
        }
    }

    /// The table that its rows start from, if only joins and maps lie between.
    fn first_table(&mut self) -> Option<&mut TableState> {
        match &mut self.own {
            Own::Table(table) => Some(table),
            Own::Join(_) | Own::Map(_) => self.inputs.first_mut()?.first_table(),
            _ => None,
        }
    }
}

impl Input<'_> {
    /// The rows that have come and gone. One that has done both is left out.
    fn changes(&mut self, pass: &mut Pass) -> Result<Changes> {
        let mut changes = Changes::default();
        let columns = &self.stage.outputs;
        self.state.advance(self.stage, pass, &mut |frame, times| {
            changes.add(extract(columns, frame), times);
            Ok(())
        })?;
        Ok(changes)
    }
}
