//! The state of a stage of any kind, with those of its inputs.

use super::blocking::{AggregateState, LimitState, WindowState};
use super::changes::Changes;
use super::input::{Input, Upstream};
use super::join::JoinState;
use super::map::{self, MapState};
use super::pass::{Pass, Sink};
use super::table::TableState;
use crate::error::Result;
use crate::execute::sql::extract;
use crate::query::KeyRanges;
use crate::router::prefetch::prefetch;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{Stage, StageKind};

/// A stage's own state, and those of its inputs.
#[derive(Clone)]
pub struct State {
    own: Own,
    inputs: Vec<State>,
    /// It has given all its rows, and nothing has been asked of it since.
    is_settled: bool,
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

impl State {
    pub fn new(stage: &Stage) -> Self {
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
        Self {
            own,
            inputs,
            is_settled: false,
        }
    }

    /// It, its first input, that one's, and so on.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |state| state.inputs.first())
    }

    /// Asks for the memory of its own state.
    pub fn prefetch(&self) {
        match &self.own {
            Own::Unit(_) | Own::Union => {}
            Own::Table(state) => prefetch(&**state),
            Own::Join(state) => prefetch(&**state),
            Own::Map(state) => prefetch(&**state),
            Own::Aggregate(state) => prefetch(&**state),
            Own::Limit(state) => prefetch(&**state),
            Own::Window(state) => prefetch(&**state),
        }
    }

    /// The rows that its first scan listens for.
    pub fn first_ranges(&self) -> Option<&KeyRanges> {
        self.chain().find_map(|state| match &state.own {
            Own::Table(table) => table.ranges(),
            _ => None,
        })
    }
}

fn inputs<'a>(stage: &'a Stage, states: &'a mut [State]) -> impl Iterator<Item = Input<'a>> {
    let pairs = stage.inputs().iter().zip(states);
    pairs.map(|(stage, state)| Input { stage, state })
}

impl Upstream for State {
    fn changes(&mut self, stage: &Stage, pass: &mut Pass) -> Result<Changes> {
        if self.is_settled && !pass.may_concern(stage) {
            return Ok(Changes::default());
        }
        // A map that keeps its rows has gathered them already.
        if let (
            Own::Map(state),
            StageKind::Map {
                steps, is_stateless, ..
            },
        ) = (&mut self.own, &stage.kind)
            && !is_stateless
        {
            self.is_settled = true;
            let input = inputs(stage, &mut self.inputs).next().ok_or_else(unexpected_type)?;
            return state.advance(stage, steps, input, pass);
        }
        let mut changes = Changes::default();
        self.advance(stage, pass, &mut |frame, times| {
            changes.add(extract(&stage.outputs, frame), times);
            Ok(())
        })?;
        Ok(changes)
    }

    fn advance(&mut self, stage: &Stage, pass: &mut Pass, sink: Sink) -> Result<()> {
        if self.is_settled && !pass.may_concern(stage) {
            return Ok(());
        }
        self.is_settled = true;
        let mut inputs = inputs(stage, &mut self.inputs);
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
            ) => map::advance_stateless(steps, only()?, pass, sink),
            (Own::Map(state), StageKind::Map { steps, .. }) => {
                let changes = state.advance(stage, steps, only()?, pass)?;
                pass.emit(stage, &changes, sink)
            }
            (Own::Aggregate(state), StageKind::Aggregate(_, own)) => state.advance(stage, own, only()?, pass, sink),
            (Own::Limit(state), StageKind::Limit(_, limit)) => state.advance(limit, only()?, pass, sink),
            (Own::Window(state), StageKind::Window(_, window)) => state.advance(stage, window, only()?, pass, sink),
            _ => Err(unexpected_type()),
        }
    }

    fn wake_first_table(&mut self) -> Option<&mut TableState> {
        self.is_settled = false;
        match &mut self.own {
            Own::Table(table) => Some(table),
            Own::Join(_) | Own::Map(_) => self.inputs.first_mut()?.wake_first_table(),
            _ => None,
        }
    }
}
