//! Takes a graph through one slice.
//!
//! The predicate index finds the bindings and nodes that the slice's changes concern. They are then
//! dealt with from the deepest subqueries up, so that whatever an evaluation reads is already up to
//! date. At each depth the bindings come first: a user who loses a right must leave a node before that
//! node shows the slice's rows. A node whose result did not change wakes nobody.

mod advance;
mod dispatch;
mod frames;
mod moves;
mod rebind;
mod state;

use std::collections::BTreeMap;

use ahash::AHashSet;
pub use state::Outcome;
use state::{Phase, Step};

use super::registry::Graph;
use crate::error::Result;
use crate::router::pace::Pace;
use crate::router::services::Services;
use crate::router::slice::{NetChanges, Slice};

impl Graph {
    /// Call [`Self::settle`] once the outcomes have been dealt with.
    pub fn step(&mut self, slice: &Slice, services: &Services, pace: &Pace) -> Result<Vec<Outcome>> {
        self.at = slice.to.clone();
        let outcomes = if self.is_empty() {
            Vec::new()
        } else {
            self.run_phases(slice, services, pace)?
        };
        self.slice = slice.number;
        Ok(outcomes)
    }

    fn run_phases(&mut self, slice: &Slice, services: &Services, pace: &Pace) -> Result<Vec<Outcome>> {
        let changes = NetChanges::of(slice.events().filter(|event| self.index.watches(event.space)));
        let mut step = Step {
            graph: self,
            slice,
            changes: &changes,
            services,
            pace,
            due: BTreeMap::new(),
            switches: Vec::new(),
            switch_targets: AHashSet::new(),
            outcomes: Vec::new(),
        };
        step.drop_redefined()?;
        step.dispatch()?;
        while let Some(((_, phase), ids)) = step.due.pop_first() {
            match phase {
                Phase::Rebind => step.rebind(ids),
                Phase::Advance => step.advance(ids),
            }
        }
        step.finish_switches();
        Ok(step.outcomes)
    }
}
