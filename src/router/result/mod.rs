//! What a node keeps of its result, and how a change moves that.
//!
//! A result goes from one position to the next in one step, however many commits lie between. It is
//! given the rows that *may* have changed, evaluates each at the new position, and emits what differs.
//! What a row gave before is either kept, or found by evaluating it at the old position.

mod change;
mod compare;
mod count;
mod evaluator;
mod filter;
mod groups;
mod kept;
mod ranking;
mod window;

pub use change::{AffectedRows, Emit, Images, RowChange, Transition};
pub use compare::{Lists, steps_between};
use count::Count;
pub use evaluator::{Evaluator, Recorder};
use filter::Filter;
pub use filter::compare_row;
use groups::Groups;
pub use ranking::{Entry, Placement, Ranking, Row};
use window::Window;

use crate::error::Result;
use crate::execute::only;
use crate::plan::{Limit, Output, Plan};
use crate::value::{Object, Value};

#[derive(Clone)]
pub enum ResultState {
    Filter(Filter),
    Window(Box<Window>),
    Groups(Box<Groups>),
    Count(Count),
}

/// Which kind of state a plan needs.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ResultKind {
    Filter,
    Window,
    Groups,
    Count,
}

impl ResultKind {
    pub fn of(plan: &Plan) -> Self {
        if plan.output == Output::Count {
            Self::Count
        } else if plan.grouping.is_some() {
            Self::Groups
        } else if plan.ordering.0.is_empty() && plan.limit == Limit::NONE {
            Self::Filter
        } else {
            Self::Window
        }
    }
}

impl ResultState {
    pub fn load(evaluator: &Evaluator) -> Result<Self> {
        Ok(match ResultKind::of(evaluator.plan) {
            ResultKind::Filter => Self::Filter(Filter::load(evaluator)?),
            ResultKind::Window => Self::Window(Window::load(evaluator)?.into()),
            ResultKind::Groups => Self::Groups(Groups::load(evaluator)?.into()),
            ResultKind::Count => Self::Count(Count::load(evaluator)?),
        })
    }

    pub fn advance(&mut self, step: &Transition, mut affected: AffectedRows, emit: Emit) -> Result<()> {
        match self {
            Self::Window(window) => window.find_replanned(step, &mut affected)?,
            _ => affected.add_matching(&step.replanned, step)?,
        }
        match self {
            Self::Filter(filter) => filter.advance(step, &affected, emit),
            Self::Window(window) => window.advance(step, &affected, emit),
            Self::Groups(groups) => groups.advance(step, &affected, emit),
            Self::Count(count) => count.advance(step, &affected),
        }
    }

    /// Whether a row is so far past the end of the result that no change to it matters.
    pub fn is_out_of_reach(&self, stored: &Object) -> bool {
        matches!(self, Self::Window(window) if window.is_past_horizon(stored))
    }

    /// The rows in their order. A filter that is too large to keep has none.
    pub fn rows(&self) -> Option<Vec<Row>> {
        match self {
            Self::Filter(filter) => filter.rows(),
            Self::Window(window) => Some(window.rows()),
            Self::Groups(groups) => Some(groups.rows()),
            Self::Count(_) => None,
        }
    }

    /// Whether [`Self::rows`] gives every row with its result.
    pub fn keeps_results(&self) -> bool {
        match self {
            Self::Filter(filter) => !filter.is_unkept(),
            Self::Window(window) => window.keeps_results(),
            Self::Groups(_) => true,
            Self::Count(_) => false,
        }
    }

    /// Whether nothing is kept of its rows.
    pub fn is_unkept(&self) -> bool {
        matches!(self, Self::Filter(filter) if filter.is_unkept())
    }

    /// What the plan gives as a subquery. A subquery's results are always kept.
    pub fn value(&self, plan: &Plan) -> Result<Value> {
        if let Self::Count(count) = self {
            return Ok(count.0.into());
        }
        let rows = self.rows().unwrap_or_default();
        let results: Vec<Value> = rows.into_iter().map(|row| row.result.unwrap_or_default()).collect();
        if plan.select.only {
            only(results)
        } else {
            Ok(results.into())
        }
    }

    pub fn weight(&self) -> usize {
        match self {
            Self::Filter(filter) => filter.weight(),
            Self::Window(window) => window.weight(),
            Self::Groups(groups) => groups.weight(),
            Self::Count(_) => 0,
        }
    }
}
