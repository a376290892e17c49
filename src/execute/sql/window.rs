//! Window functions and DISTINCT ON, each over the rows of one partition.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::AHashMap;

use super::aggregate::{Accumulator, fold, takes};
use super::machine::{Each, Flow, Machine, extract, load, until_stop, weight_of};
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::{self, fail, unexpected_type};
use crate::sql::eval::Environment;
use crate::sql::plan::{
    AggregateCall, AggregateKind, Column, Edge, Exclusion, Row, SortKey, Window, WindowCall, WindowFunction,
};
use crate::sql::scalar::Datum;

#[derive(Clone, Default)]
pub struct Partition {
    /// By their order. Each has the length of the part of its key that its peers share.
    rows: BTreeMap<Vec<u8>, (usize, Row)>,
}

impl Partition {
    /// Adds the frame's row, or takes it out. Gives how much heavier the partition has become.
    pub fn add(&mut self, window: &Window, frame: &[Datum], is_added: bool) -> Result<isize> {
        let mut key = SortKey::bytes(&window.order, frame)?;
        let shared = key.len();
        SortKey::write_all(&window.ties, frame, &mut key)?;
        let row = extract(&window.carried, frame);
        let weight = (key.len() + weight_of(&row)) as isize;
        if is_added {
            self.rows.insert(key, (shared, row));
            return Ok(weight);
        }
        self.rows.remove(&key);
        Ok(-weight)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Fills the frame with each of its rows, and the functions' values for it.
    pub fn run(&self, window: &Window, frame: &mut [Datum], budget: &Budget, each: Each) -> Result<Flow> {
        let wanted = if window.is_first_only { 1 } else { self.rows.len() };
        let mut rows = Sorted {
            columns: &window.carried,
            rows: Vec::with_capacity(wanted),
            groups: Vec::with_capacity(wanted),
            starts: Vec::new(),
            budget,
        };
        let mut last_peer = None;
        for (place, (key, (shared, row))) in self.rows.iter().take(wanted).enumerate() {
            if last_peer.replace(&key[..*shared]) != Some(&key[..*shared]) {
                rows.starts.push(place);
            }
            rows.groups.push(rows.starts.len() - 1);
            rows.rows.push(row);
        }
        rows.starts.push(rows.rows.len());
        let results = window.calls.iter().map(|call| rows.results(call, frame));
        let results: Vec<Vec<Datum>> = results.collect::<Result<_>>()?;
        until_stop(rows.rows.iter().enumerate(), |(place, row)| {
            load(&window.carried, row, frame);
            for (call, values) in window.calls.iter().zip(&results) {
                frame[call.output.0 as usize] = values[place].clone();
            }
            each(frame)
        })
    }
}

/// A partition's rows in their order.
struct Sorted<'a> {
    columns: &'a [Column],
    rows: Vec<&'a Row>,
    /// The number of each row's group of peers.
    groups: Vec<usize>,
    /// Where each group starts, and then where the last one ends.
    starts: Vec<usize>,
    budget: &'a Budget,
}

impl Sorted<'_> {
    fn value(&self, place: usize, column: Column) -> Result<&Datum> {
        let within = self.columns.iter().position(|own| *own == column);
        Ok(&self.rows[place][within.ok_or_else(unexpected_type)?])
    }

    fn peers(&self, place: usize) -> Range<usize> {
        self.starts[self.groups[place]]..self.starts[self.groups[place] + 1]
    }

    fn results(&self, call: &WindowCall, frame: &mut [Datum]) -> Result<Vec<Datum>> {
        if let WindowFunction::Aggregate(aggregate) = &call.function {
            return self.aggregates(call, aggregate, frame);
        }
        (0..self.rows.len()).map(|place| self.result(call, place)).collect()
    }

    fn result(&self, call: &WindowCall, place: usize) -> Result<Datum> {
        self.budget.step()?;
        let length = self.rows.len();
        let argument = |number: usize| self.value(place, call.args[number]);
        let value_at = |other: Option<usize>| match other {
            Some(other) => self.value(other, call.args[0]).cloned(),
            None => Ok(Datum::Null),
        };
        let number = |number: usize| Ok(Datum::Int(number as i64));
        match call.function {
            WindowFunction::RowNumber => number(place + 1),
            WindowFunction::Rank => number(self.peers(place).start + 1),
            WindowFunction::DenseRank => number(self.groups[place] + 1),
            WindowFunction::PercentRank => Ok((self.peers(place).start as f64 / (length - 1).max(1) as f64).into()),
            WindowFunction::CumeDist => Ok((self.peers(place).end as f64 / length as f64).into()),
            WindowFunction::Ntile => match positive(self.value(0, call.args[0])?, "ntile", "22014")? {
                Some(tiles) => number(tile_of(place, length, tiles)),
                None => Ok(Datum::Null),
            },
            WindowFunction::Lag | WindowFunction::Lead if argument(1)?.is_null() => Ok(Datum::Null),
            WindowFunction::Lag | WindowFunction::Lead => {
                let distance = argument(1)?.int()? as isize;
                let distance = if call.function == WindowFunction::Lag {
                    -distance
                } else {
                    distance
                };
                match place.checked_add_signed(distance).filter(|other| *other < length) {
                    Some(other) => value_at(Some(other)),
                    None => argument(2).cloned(),
                }
            }
            WindowFunction::FirstValue => value_at(self.members(call, place)?.next()),
            WindowFunction::LastValue => value_at(self.members(call, place)?.next_back()),
            WindowFunction::NthValue => match positive(argument(1)?, "nth_value", "22016")? {
                Some(nth) => value_at(self.members(call, place)?.nth(nth - 1)),
                None => Ok(Datum::Null),
            },
            WindowFunction::Aggregate(_) => Err(unexpected_type()),
        }
    }

    /// The frame moves forward from row to row, so most aggregates need only the rows that enter and leave it.
    fn aggregates(&self, call: &WindowCall, aggregate: &AggregateCall, frame: &mut [Datum]) -> Result<Vec<Datum>> {
        let slides = aggregate.kind != AggregateKind::Fold && call.frame.exclusion == Exclusion::None;
        let mut accumulator = Accumulator::new(aggregate);
        let mut held = 0..0;
        let mut results: Vec<Datum> = Vec::with_capacity(self.rows.len());
        for place in 0..self.rows.len() {
            self.budget.step()?;
            let extent = self.extent(call, place)?;
            let result = match results.last() {
                Some(last) if extent == held && call.frame.exclusion == Exclusion::None => last.clone(),
                _ if slides => {
                    let leaving = (held.start..extent.start.min(held.end)).chain(extent.end.max(held.start)..held.end);
                    let entering =
                        (extent.start..held.start.min(extent.end)).chain(held.end.max(extent.start)..extent.end);
                    for (other, times) in entering.map(|other| (other, 1)).chain(leaving.map(|other| (other, -1))) {
                        load(self.columns, self.rows[other], frame);
                        accumulator.add(aggregate, frame, times)?;
                    }
                    accumulator.result(aggregate, self.budget)?
                }
                _ => {
                    let mut taken = Vec::new();
                    for other in self.members(call, place)? {
                        self.budget.step()?;
                        load(self.columns, self.rows[other], frame);
                        if takes(aggregate, frame) {
                            taken.push(extract(&aggregate.args, frame));
                        }
                    }
                    fold(aggregate, taken.iter(), self.budget)?
                }
            };
            held = extent;
            results.push(result);
        }
        Ok(results)
    }

    /// The places of the rows in a row's frame.
    fn members(&self, call: &WindowCall, place: usize) -> Result<impl DoubleEndedIterator<Item = usize> + use<>> {
        let extent = self.extent(call, place)?;
        let excluded = match call.frame.exclusion {
            Exclusion::None => 0..0,
            Exclusion::CurrentRow => place..place + 1,
            Exclusion::Group | Exclusion::Ties => self.peers(place),
        };
        let itself = (call.frame.exclusion == Exclusion::Ties && extent.contains(&place)).then_some(place);
        let before = extent.start..extent.end.min(excluded.start);
        let after = extent.start.max(excluded.end)..extent.end;
        Ok(before.chain(itself).chain(after))
    }

    fn extent(&self, call: &WindowCall, place: usize) -> Result<Range<usize>> {
        let start = self.edge(&call.frame.start, place, false)?;
        Ok(start..self.edge(&call.frame.end, place, true)?.max(start))
    }

    /// The place of a frame's first row or, for its end, of the row after its last.
    fn edge(&self, edge: &Edge, place: usize, is_end: bool) -> Result<usize> {
        let past = usize::from(is_end);
        let moved = |from: usize, offset: Column, is_preceding: bool| {
            let offset = self.value(place, offset)?;
            let Some(offset) = offset.int().ok().and_then(|offset| usize::try_from(offset).ok()) else {
                fail!("22013", "a frame's offset must not be null or negative");
            };
            Ok(if is_preceding {
                from.saturating_sub(offset)
            } else {
                from.saturating_add(offset)
            })
        };
        Ok(match edge {
            Edge::Unbounded => past * self.rows.len(),
            Edge::CurrentRow => place + past,
            Edge::Peers => self.starts[self.groups[place] + past],
            Edge::Rows { offset, is_preceding } => moved(place + past, *offset, *is_preceding)?.min(self.rows.len()),
            Edge::Groups { offset, is_preceding } => {
                let group = moved(self.groups[place] + past, *offset, *is_preceding)?;
                self.starts[group.min(self.starts.len() - 1)]
            }
            Edge::Value { key, limit } => {
                let bytes = |place: usize, column: Column| -> Result<Vec<u8>> {
                    let mut bytes = Vec::new();
                    key.write(self.value(place, column)?, &mut bytes)?;
                    Ok(bytes)
                };
                let limit = bytes(place, *limit)?;
                let mut undecided = 0..self.rows.len();
                while !undecided.is_empty() {
                    let middle = undecided.start.midpoint(undecided.end);
                    let own = bytes(middle, key.column)?;
                    if own < limit || (is_end && own == limit) {
                        undecided.start = middle + 1;
                    } else {
                        undecided.end = middle;
                    }
                }
                undecided.start
            }
        })
    }
}

fn positive(datum: &Datum, function: &str, sqlstate: &str) -> Result<Option<usize>> {
    match datum {
        Datum::Null => Ok(None),
        Datum::Int(number @ 1..) => Ok(Some(*number as usize)),
        _ => Err(error::error(
            sqlstate,
            format_args!("argument of {function} must be greater than zero"),
        )),
    }
}

/// The first tiles have one row more than the others.
fn tile_of(place: usize, length: usize, tiles: usize) -> usize {
    let size = length / tiles;
    let in_larger = (length % tiles) * (size + 1);
    if place < in_larger {
        return place / (size + 1) + 1;
    }
    length % tiles + (place - in_larger) / size + 1
}

impl Machine<'_> {
    pub(super) fn window(&self, window: &Window, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let mut partitions: AHashMap<Vec<u8>, Partition> = AHashMap::new();
        self.run(&window.input, frame, &mut |frame| {
            let partition = partitions.entry(SortKey::bytes(&window.partition, frame)?).or_default();
            partition.add(window, frame, true)?;
            if window.is_first_only && partition.rows.len() > 1 {
                partition.rows.pop_last();
            }
            Ok(Flow::Next)
        })?;
        until_stop(partitions.values(), |partition| {
            partition.run(window, frame, self.budget(), each)
        })
    }
}
