//! The stages that run steps on each row of their input.

use std::collections::BTreeMap;

use ahash::AHashMap;
use slab::Slab;

use super::input::Input;
use super::matches::{Matches, Site};
use super::pass::{Changes, Outdated, Pass, Sink, rows_of};
use crate::error::Result;
use crate::execute::sql::{Flow, extract, load};
use crate::router::dependencies::StagePart;
use crate::sql::plan::{JoinStage, Row, Stage, Step};
use crate::sql::scalar::Datum;

/// The rows of a stage's input, each under a number that its reads are noted by.
#[derive(Clone, Default)]
struct Inputs<T> {
    entries: Slab<Entry<T>>,
    numbers: AHashMap<Row, u32>,
}

#[derive(Clone)]
struct Entry<T> {
    row: Row,
    times: i64,
    given: T,
}

impl<T: Default> Inputs<T> {
    fn find(&mut self, row: &Row) -> Option<(u32, &mut Entry<T>)> {
        let number = *self.numbers.get(row)?;
        Some((number, &mut self.entries[number as usize]))
    }

    fn insert(&mut self, row: &Row, times: i64, pass: &mut Pass) -> (u32, &mut Entry<T>) {
        pass.keep(std::slice::from_ref(row));
        let number = self.entries.insert(Entry {
            row: row.clone(),
            times,
            given: T::default(),
        });
        self.numbers.insert(row.clone(), number as u32);
        (number as u32, &mut self.entries[number])
    }

    fn remove(&mut self, number: u32, pass: &mut Pass) {
        let entry = self.entries.remove(number as usize);
        self.numbers.remove(&entry.row);
        pass.release(&[entry.row]);
    }

    /// The numbers of those that must be evaluated whole again.
    fn outdated(&self, outdated: &Outdated) -> Vec<u32> {
        if outdated.is_replanned {
            return self.entries.iter().map(|(number, _)| number as u32).collect();
        }
        let numbers = outdated.whole.iter().copied();
        numbers
            .filter(|number| self.entries.contains(*number as usize))
            .collect()
    }
}

/// For steps whose result the row alone decides.
pub fn map(steps: &[Step], mut input: Input, pass: &mut Pass, sink: Sink) -> Result<()> {
    for (row, times) in input.changes(pass)?.all() {
        load(&input.stage.outputs, row, &mut pass.frame);
        pass.machine.run(steps, &mut pass.frame, &mut |frame| {
            sink(frame, times).map(|()| Flow::Next)
        })?;
    }
    Ok(())
}

#[derive(Clone, Default)]
pub struct MapState(Inputs<Vec<Row>>);

impl MapState {
    /// Rows that have gone are dealt with first, so that none of them is evaluated again.
    pub fn advance(
        &mut self,
        stage: &Stage,
        steps: &[Step],
        mut input: Input,
        pass: &mut Pass,
        sink: Sink,
    ) -> Result<()> {
        let of_input = input.changes(pass)?;
        let mut changes = Changes::default();
        for (row, times) in of_input.gone() {
            let Some((number, entry)) = self.0.find(row) else {
                continue;
            };
            changes.add_all(&entry.given, times);
            entry.times += times;
            if entry.times == 0 {
                pass.release(&entry.given);
                pass.record(stage, number, StagePart::Whole, Vec::new());
                self.0.remove(number, pass);
            }
        }
        let mut due = self.0.outdated(&pass.take_outdated(stage));
        for (row, times) in of_input.come() {
            match self.0.find(row) {
                Some((_, entry)) => {
                    changes.add_all(&entry.given, times);
                    entry.times += times;
                }
                None => due.push(self.0.insert(row, times, pass).0),
            }
        }
        for number in due {
            let entry = &mut self.0.entries[number as usize];
            load(&input.stage.outputs, &entry.row, &mut pass.frame);
            let (rows, reads) = pass.traced(|machine, frame| rows_of(stage, steps, machine, frame))?;
            pass.record(stage, number, StagePart::Whole, reads);
            if rows != entry.given {
                pass.keep(&rows);
                pass.release(&entry.given);
                changes.add_all(&entry.given, -entry.times);
                changes.add_all(&rows, entry.times);
                entry.given = rows;
            }
        }
        pass.emit(stage, &changes, sink)
    }
}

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
