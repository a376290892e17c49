//! Turns a bound query into blocks that can be run, kept and shared. The passes are:
//!
//! 1. `simplify` makes plain expressions of subqueries that read no table, and plain conditions of CASE.
//! 2. `prune` drops what nothing reads.
//! 3. `arrange` orders the joins, and moves each condition to the scan that it can narrow.
//! 4. `close` makes a block of each result that is kept, and lifts its questions out of it.
//!
//! There are no statistics. Each choice goes by the shape of the conditions and by the indexes, so a query has
//! the same plan on a small database as on a large one.

mod arrange;
mod close;
mod finish;
mod hoist;
mod known;
mod narrowing;
mod pipeline;
mod prune;
mod scan;
mod simplify;

use std::sync::Arc;

use super::plan::{Block, Column, Expr, Steps};
use crate::budget::Budget;
use crate::catalog::postgres::Schema;
use crate::error::Result;

pub use finish::renumber;
pub use narrowing::lookup_columns;

pub struct Optimizer<'a> {
    pub schema: &'a Schema,
    pub budget: &'a Budget,
    /// How many columns have been given out.
    pub width: u32,
}

/// A block, and how to get its arguments from the user's settings and the parameters.
pub struct Optimized {
    pub block: Arc<Block>,
    pub constants: Vec<Expr>,
}

impl Optimizer<'_> {
    pub fn optimize(&mut self, steps: Steps, outputs: &[Column]) -> Result<Optimized> {
        let mut steps = self.arranged(steps, outputs)?;
        let mut constants = self.hoist_constants(&mut steps);
        let (block, args) = self.close(steps, outputs.to_vec(), Vec::new())?;
        let value_of = |arg: &Column| constants.take(*arg);
        let constants = args.iter().map(value_of).collect();
        Ok(Optimized { block, constants })
    }

    /// The first three passes.
    pub fn arranged(&mut self, mut steps: Steps, outputs: &[Column]) -> Result<Steps> {
        let needed = outputs.iter().copied().collect();
        simplify::steps(&mut steps);
        prune::steps(&mut steps, &needed, prune::ScanColumns::Keep);
        let goal = arrange::Goal {
            is_head: true,
            ..arrange::Goal::default()
        };
        let mut steps = self.arrange(steps, &mut known::Known::default(), goal)?;
        prune::steps(&mut steps, &needed, prune::ScanColumns::Drop);
        Ok(steps)
    }

    fn new_column(&mut self) -> Column {
        self.width += 1;
        Column(self.width - 1)
    }
}
