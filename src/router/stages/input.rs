//! What a stage can ask of the stage before it.

use super::changes::Changes;
use super::pass::{Pass, Sink};
use super::table::TableState;
use crate::error::Result;
use crate::sql::plan::Stage;

pub trait Upstream {
    /// Gives the rows that have come and gone since the last call. The first gives all.
    fn advance(&mut self, stage: &Stage, pass: &mut Pass, sink: Sink) -> Result<()>;
    /// The same, gathered. A row that has both come and gone is left out.
    fn changes(&mut self, stage: &Stage, pass: &mut Pass) -> Result<Changes>;
    /// The table that its rows start from, if only joins and maps lie between. The next call of `advance` reaches it.
    fn wake_first_table(&mut self) -> Option<&mut TableState>;
}

pub struct Input<'a> {
    pub stage: &'a Stage,
    pub state: &'a mut dyn Upstream,
}

impl Input<'_> {
    pub fn changes(&mut self, pass: &mut Pass) -> Result<Changes> {
        self.state.changes(self.stage, pass)
    }
}
