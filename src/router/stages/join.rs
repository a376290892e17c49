//! The stage that joins each row of its input with the rows of a scan.

use std::collections::BTreeMap;

use super::changes::Changes;
use super::entries::{Entry, Inputs};
use super::input::Input;
use super::matches::{Matches, Site};
use super::pass::{Pass, Sink};
use crate::error::Result;
use crate::execute::sql::{extract, load};
use crate::sql::plan::{JoinStage, Stage};
use crate::sql::scalar::Datum;

#[derive(Clone, Default)]
pub struct JoinState(Inputs<Matches>);

/// One pass of a join.
struct Joining<'a, 'p> {
    stage: &'a Stage,
    join: &'a JoinStage,
    input: &'a Stage,
    pass: &'a mut Pass<'p>,
    changes: Changes,
}

impl JoinState {
    pub fn advance(
        &mut self,
        stage: &Stage,
        join: &JoinStage,
        mut input: Input,
        pass: &mut Pass,
        sink: Sink,
    ) -> Result<()> {
        let of_input = input.changes(pass)?;
        let outdated = pass.take_outdated(stage);
        let mut joining = Joining {
            stage,
            join,
            input: input.stage,
            pass,
            changes: Changes::default(),
        };
        for (row, times) in of_input.gone() {
            let Some((number, entry)) = self.0.find(row) else {
                continue;
            };
            if entry.times + times > 0 {
                joining.repeat(entry, times);
                continue;
            }
            joining.clear(number, entry);
            joining.site(number, entry).close(joining.pass);
            self.0.remove(number, joining.pass);
        }

        let mut by_input: BTreeMap<u32, Vec<_>> = BTreeMap::new();
        for ((number, id), change) in &outdated.rows {
            by_input.entry(*number).or_default().push((id, *change));
        }
        for number in self.0.outdated(&outdated) {
            by_input.remove(&number);
            let entry = &mut self.0.entries[number as usize];
            joining.clear(number, entry);
            joining.fill(number, entry)?;
        }
        for (number, rows) in by_input {
            let Some(entry) = self.0.entries.get_mut(number as usize) else {
                continue;
            };
            let site = joining.site(number, entry);
            joining.add_unmatched(entry, -entry.times);
            load(&joining.input.outputs, &entry.row, &mut joining.pass.frame);
            let open = site.open(&join.prelude, joining.pass)?;
            for (id, change) in rows {
                entry.given.remove(site, id, joining.pass, &mut joining.changes);
                if let Some(stored) = site.stored(id, change, joining.pass)? {
                    entry
                        .given
                        .add(site, &open, (&stored, &[]), joining.pass, &mut joining.changes)?;
                }
            }
            joining.add_unmatched(entry, entry.times);
        }

        for (row, times) in of_input.come() {
            if let Some((_, entry)) = self.0.find(row) {
                joining.repeat(entry, times);
            } else {
                let (number, entry) = self.0.insert(row, times, joining.pass);
                joining.fill(number, entry)?;
            }
        }
        let changes = joining.changes;
        pass.emit(stage, &changes, sink)
    }
}

impl<'a> Joining<'a, '_> {
    fn site(&self, number: u32, entry: &Entry<Matches>) -> Site<'a> {
        Site {
            stage: self.stage,
            scan: &self.join.scan,
            steps: &self.join.steps,
            input: number,
            times: entry.times,
        }
    }

    /// A left join's row of NULLs, if nothing matches.
    fn add_unmatched(&mut self, entry: &Entry<Matches>, times: i64) {
        let Some(nulls) = self.join.optional.as_ref().filter(|_| entry.given.is_empty()) else {
            return;
        };
        let frame = &mut self.pass.frame;
        load(&self.input.outputs, &entry.row, frame);
        nulls.iter().for_each(|column| frame[column.0 as usize] = Datum::Null);
        self.changes.add(extract(&self.stage.outputs, frame), times);
    }

    /// The input has more or fewer copies of a row.
    fn repeat(&mut self, entry: &mut Entry<Matches>, times: i64) {
        self.changes.add_all(entry.given.rows(), times);
        self.add_unmatched(entry, times);
        entry.times += times;
    }

    fn clear(&mut self, number: u32, entry: &mut Entry<Matches>) {
        self.add_unmatched(entry, -entry.times);
        let site = self.site(number, entry);
        entry.given.remove_all(site, self.pass, &mut self.changes);
    }

    fn fill(&mut self, number: u32, entry: &mut Entry<Matches>) -> Result<()> {
        let site = self.site(number, entry);
        load(&self.input.outputs, &entry.row, &mut self.pass.frame);
        let open = site.open(&self.join.prelude, self.pass)?;
        entry.given.add_all(site, &open, self.pass, &mut self.changes)?;
        self.add_unmatched(entry, entry.times);
        Ok(())
    }
}
