//! What a stage can ask of the stage before it.

use super::pass::{Changes, Pass, Sink};
use super::table::TableState;
use crate::error::Result;
use crate::execute::sql::extract;
use crate::sql::plan::Stage;

pub trait Upstream {
    /// Gives the rows that have come and gone since the last call. The first gives all.
    fn advance(&mut self, stage: &Stage, pass: &mut Pass, sink: Sink) -> Result<()>;
    /// The table that its rows start from, if only joins and maps lie between. The next call of `advance` reaches it.
    fn wake_first_table(&mut self) -> Option<&mut TableState>;
}

pub struct Input<'a> {
    pub stage: &'a Stage,
    pub state: &'a mut dyn Upstream,
}

impl Input<'_> {
    /// The rows that have come and gone. One that has done both is left out.
    pub fn changes(&mut self, pass: &mut Pass) -> Result<Changes> {
        let mut changes = Changes::default();
        let columns = &self.stage.outputs;
        self.state.advance(self.stage, pass, &mut |frame, times| {
            changes.add(extract(columns, frame), times);
            Ok(())
        })?;
        Ok(changes)
    }
}
