//! The stage that runs steps on each row of its input.

use super::changes::Changes;
use super::entries::Inputs;
use super::input::Input;
use super::pass::{FewRows, Pass, Sink, rows_of};
use crate::error::Result;
use crate::execute::Dependency;
use crate::execute::sql::{Flow, KeptBlock, load, weight_of};
use crate::router::dependencies::StagePart;
use crate::sql::plan::{Stage, Step};

/// For steps whose result the row alone decides.
pub fn advance_stateless(steps: &[Step], mut input: Input, pass: &mut Pass, sink: Sink) -> Result<()> {
    for (row, times) in input.changes(pass)?.all() {
        load(&input.stage.outputs, row, &mut pass.frame);
        pass.machine.run(steps, &mut pass.frame, &mut |frame| {
            sink(frame, times).map(|()| Flow::Next)
        })?;
    }
    Ok(())
}

#[derive(Clone, Default)]
pub struct MapState(Inputs<Given>);

/// What one row of the input has given.
#[derive(Clone, Default)]
struct Given {
    rows: FewRows,
    /// Set if the whole result of this subquery is all that it read, as for a count beside each row.
    only_read: Option<KeptBlock>,
}

impl MapState {
    /// Rows that have gone are dealt with first, so that none of them is evaluated again.
    pub fn advance(&mut self, stage: &Stage, steps: &[Step], mut input: Input, pass: &mut Pass) -> Result<Changes> {
        let of_input = input.changes(pass)?;
        let mut changes = Changes::default();
        for (row, times) in of_input.gone() {
            let Some((number, entry)) = self.0.find(row) else {
                continue;
            };
            changes.add_all(&entry.given.rows, times);
            entry.times += times;
            if entry.times == 0 {
                pass.weight = pass.weight.saturating_sub(entry.given.weight());
                pass.record(stage, number, StagePart::Whole, Vec::new());
                self.0.remove(number, pass);
            }
        }
        let mut due = self.0.outdated(&pass.take_outdated(stage));
        for (row, times) in of_input.come() {
            match self.0.find(row) {
                Some((_, entry)) => {
                    changes.add_all(&entry.given.rows, times);
                    entry.times += times;
                }
                None => due.push(self.0.insert(row, times, pass).0),
            }
        }
        for number in due {
            let entry = &mut self.0.entries[number as usize];
            load(&input.stage.outputs, &entry.row, &mut pass.frame);
            let new = entry.given.evaluate_again(stage, steps, number, pass)?;
            pass.weight = (pass.weight + new.weight()).saturating_sub(entry.given.weight());
            changes.add_all(&entry.given.rows, -entry.times);
            changes.add_all(&new.rows, entry.times);
            entry.given = new;
        }
        Ok(changes)
    }
}

impl Given {
    /// The frame must have the input's row, which has this number.
    fn evaluate_again(&self, stage: &Stage, steps: &[Step], number: u32, pass: &mut Pass) -> Result<Self> {
        pass.machine.last_kept.set(self.only_read.clone());
        let (rows, reads) = pass.traced(|machine, frame| rows_of(stage, steps, machine, frame))?;
        let is_all_that_was_read =
            |kept: &KeptBlock| matches!(reads[..], [Dependency::Subquery { id, searched_for: None }] if id == kept.id);
        let only_read = pass.machine.last_kept.take().filter(is_all_that_was_read);
        let are_reads_same = matches!((&self.only_read, &only_read), (Some(old), Some(new)) if old.id == new.id);
        if !are_reads_same {
            pass.record(stage, number, StagePart::Whole, reads);
        }
        Ok(Self { rows, only_read })
    }

    fn weight(&self) -> usize {
        let args = self.only_read.iter().map(|kept| &kept.args);
        self.rows.iter().chain(args).map(|row| weight_of(row)).sum()
    }
}
