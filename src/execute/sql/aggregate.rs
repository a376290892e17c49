//! Groups and their aggregates, to which rows can be added and from which they can be taken again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use smallvec::SmallVec;

use super::bag::Bag;
use super::machine::{Each, Flow, Machine, extract, load, until_stop};
use super::row_set::KeyBytes;
use crate::budget::Budget;
use crate::error::Result;
use crate::few::FewMap;
use crate::sql::builtins::{self, Body, RunningSum};
use crate::sql::error::unexpected_type;
use crate::sql::eval::{Environment, withheld};
use crate::sql::plan::{Aggregate, AggregateCall, AggregateKind, Column, Row, SortKey};
use crate::sql::scalar::Datum;

/// About what a group takes, and each of its aggregates.
const GROUP_WEIGHT: usize = 128;

#[derive(Clone)]
pub struct Groups {
    by_key: FewMap<KeyBytes, Group>,
    /// The keys' columns, and the carried ones.
    columns: Vec<Column>,
    /// If not, `min` and `max` need keep only one value.
    may_take_out: bool,
    weight: usize,
}

#[derive(Clone)]
struct Group {
    rows: Bag,
    accumulators: SmallVec<[Accumulator; 1]>,
}

/// The running state of one aggregate.
#[derive(Clone)]
pub(super) enum Accumulator {
    Count(i64),
    Sum(RunningSum),
    /// The arguments of all rows, by the aggregate's order.
    Sorted(BTreeMap<Vec<u8>, Bag>),
}

impl Groups {
    pub fn new(aggregate: &Aggregate, may_take_out: bool) -> Self {
        let keys = aggregate.keys.iter().map(|key| key.column);
        let mut groups = Self {
            by_key: FewMap::default(),
            columns: keys.chain(aggregate.carried.iter().copied()).collect(),
            may_take_out,
            weight: 0,
        };
        if aggregate.keys.is_empty() {
            groups.by_key.insert(KeyBytes::new(), Group::new(aggregate));
        }
        groups
    }

    /// Adds the frame's row to the group with this key or, with `times` below zero, takes it out.
    pub fn add(&mut self, aggregate: &Aggregate, key: &KeyBytes, frame: &[Datum], times: i64) -> Result<()> {
        let group_weight = (GROUP_WEIGHT * (1 + aggregate.calls.len()) + key.len()) as isize;
        let mut growth = 0;
        let group = self.by_key.get_or_insert_with(key.clone(), || {
            growth += group_weight;
            Group::new(aggregate)
        });
        for (accumulator, call) in group.accumulators.iter_mut().zip(&aggregate.calls) {
            growth += accumulator.add(call, frame, times)?;
            if !self.may_take_out {
                accumulator.keep_only_extreme(call);
            }
        }
        if !aggregate.keys.is_empty() {
            growth += group.rows.add(extract(&self.columns, frame), times);
            if group.rows.is_empty() {
                self.by_key.remove(key);
                growth -= group_weight;
            }
        }
        self.weight = self.weight.saturating_add_signed(growth);
        Ok(())
    }

    /// Fills the frame with a group's row. False if there is no such group.
    pub fn load(&self, aggregate: &Aggregate, key: &KeyBytes, frame: &mut [Datum], budget: &Budget) -> Result<bool> {
        let Some(group) = self.by_key.get(key) else {
            return Ok(false);
        };
        if let Some(row) = group.rows.first() {
            load(&self.columns, row, frame);
        }
        for (accumulator, call) in group.accumulators.iter().zip(&aggregate.calls) {
            frame[call.output.0 as usize] = accumulator.result(call, budget)?;
        }
        Ok(true)
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

impl Group {
    fn new(aggregate: &Aggregate) -> Self {
        Self {
            rows: Bag::default(),
            accumulators: aggregate.calls.iter().map(Accumulator::new).collect(),
        }
    }
}

/// Whether the aggregate takes the frame's row.
pub(super) fn takes(call: &AggregateCall, frame: &[Datum]) -> bool {
    let value = |column: &Column| &frame[column.0 as usize];
    let is_skipped = call.builtin.is_strict && call.args.first().is_some_and(|first| value(first).is_null());
    !is_skipped && call.filter.iter().all(|filter| value(filter).is_true())
}

/// Works an aggregate out from the arguments of all its rows.
pub(super) fn fold<'r>(call: &AggregateCall, rows: impl Iterator<Item = &'r Row>, budget: &Budget) -> Result<Datum> {
    let Body::Aggregate(body) = call.builtin.body else {
        return Err(unexpected_type());
    };
    let rows: Vec<&[Datum]> = rows.map(|row| &**row).collect();
    budget.weigh(rows.len() * size_of::<Datum>())?;
    let site = builtins::Call {
        types: &call.types,
        result: &call.result,
        collation: call.collation,
        budget,
    };
    body(&site, &rows).map_err(|error| if call.hides_errors { withheld(error) } else { error })
}

impl Accumulator {
    pub fn new(call: &AggregateCall) -> Self {
        match call.kind {
            AggregateKind::Count if !call.is_distinct => Self::Count(0),
            AggregateKind::Sum | AggregateKind::Average => Self::Sum(RunningSum::default()),
            _ => Self::Sorted(BTreeMap::new()),
        }
    }

    /// Gives how much heavier it has become.
    pub fn add(&mut self, call: &AggregateCall, frame: &[Datum], times: i64) -> Result<isize> {
        if !takes(call, frame) {
            return Ok(0);
        }
        match self {
            Self::Count(count) => *count += times,
            Self::Sum(sum) => sum.add(&frame[call.args[0].0 as usize], times)?,
            Self::Sorted(sorted) => {
                let mut entry = match sorted.entry(SortKey::bytes(&call.order, frame)?) {
                    Entry::Occupied(entry) => entry,
                    Entry::Vacant(entry) => entry.insert_entry(Bag::default()),
                };
                let growth = entry.get_mut().add(extract(&call.args, frame), times);
                let growth = growth + growth.signum() * (GROUP_WEIGHT + entry.key().len()) as isize;
                if entry.get().is_empty() {
                    entry.remove();
                }
                return Ok(growth);
            }
        }
        Ok(0)
    }

    fn keep_only_extreme(&mut self, call: &AggregateCall) {
        match (self, call.kind) {
            (Self::Sorted(sorted), AggregateKind::Least) if sorted.len() > 1 => _ = sorted.pop_last(),
            (Self::Sorted(sorted), AggregateKind::Greatest) if sorted.len() > 1 => _ = sorted.pop_first(),
            _ => {}
        }
    }

    pub fn result(&self, call: &AggregateCall, budget: &Budget) -> Result<Datum> {
        let first_argument = |bag: Option<&Bag>| bag.and_then(Bag::first).map(|args| args[0].clone()).into();
        match (self, call.kind) {
            (Self::Count(count), _) => Ok((*count).into()),
            (Self::Sum(sum), AggregateKind::Sum) => sum.sum(&call.result),
            (Self::Sum(sum), _) => sum.average(),
            (Self::Sorted(sorted), AggregateKind::Count) => Ok((sorted.len() as i64).into()),
            (Self::Sorted(sorted), AggregateKind::Least) => Ok(first_argument(sorted.values().next())),
            (Self::Sorted(sorted), AggregateKind::Greatest) => Ok(first_argument(sorted.values().next_back())),
            (Self::Sorted(sorted), _) if call.is_distinct => fold(call, sorted.values().filter_map(Bag::first), budget),
            (Self::Sorted(sorted), _) => fold(call, sorted.values().flat_map(Bag::all), budget),
        }
    }
}

impl Machine<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let mut groups = Groups::new(aggregate, false);
        let mut key = Vec::new();
        self.run(&aggregate.input, frame, &mut |frame| {
            key.clear();
            SortKey::write_all(&aggregate.keys, frame, &mut key)?;
            groups.add(aggregate, &key[..].into(), frame, 1)?;
            Ok(Flow::Next)
        })?;
        until_stop(groups.by_key.keys(), |key| {
            groups.load(aggregate, key, frame, self.budget())?;
            each(frame)
        })
    }
}
