//! The stages that need more than one row of their input to give one: groups, limits and windows.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::{AHashMap, AHashSet};

use super::changes::Changes;
use super::input::Input;
use super::pass::{Pass, Sink};
use super::table::Request;
use crate::error::Result;
use crate::execute::sql::{Flow, GROWTH, Groups, KeyBytes, Partition, extract, load};
use crate::few::FewMap;
use crate::sql::eval::Environment;
use crate::sql::plan::{Aggregate, Limit, Row, SortKey, Stage, Window};

/// Rows kept beyond a limit, so that not every row that leaves costs a read. A short limit keeps fewer.
const MAX_IN_RESERVE: usize = 8;

#[derive(Clone)]
pub struct AggregateState {
    groups: Groups,
    /// The row that each group has given.
    given: FewMap<KeyBytes, Row>,
}

impl AggregateState {
    pub fn new(aggregate: &Aggregate) -> Self {
        Self {
            groups: Groups::new(aggregate, true),
            given: FewMap::default(),
        }
    }

    pub fn advance(
        &mut self,
        stage: &Stage,
        aggregate: &Aggregate,
        input: Input,
        pass: &mut Pass,
        sink: Sink,
    ) -> Result<()> {
        let mut touched = AHashSet::new();
        if aggregate.keys.is_empty() && self.given.is_empty() {
            touched.insert(KeyBytes::new());
        }
        let old_weight = self.groups.weight();
        let mut bytes = Vec::new();
        input.state.advance(input.stage, pass, &mut |frame, times| {
            bytes.clear();
            SortKey::write_all(&aggregate.keys, frame, &mut bytes)?;
            let key = KeyBytes::from(&bytes[..]);
            self.groups.add(aggregate, &key, frame, times)?;
            touched.insert(key);
            Ok(())
        })?;
        pass.weight = (pass.weight + self.groups.weight()).saturating_sub(old_weight);

        for key in touched {
            let is_there = self
                .groups
                .load(aggregate, &key, &mut pass.frame, pass.machine.budget())?;
            let new = is_there.then(|| extract(&stage.outputs, &pass.frame));
            let old = match &new {
                Some(new) => self.given.insert(key, new.clone()),
                None => self.given.remove(&key),
            };
            if old == new {
                continue;
            }
            pass.release(old.as_slice());
            pass.keep(new.as_slice());
            for (row, times) in [(old, -1), (new, 1)] {
                if let Some(row) = row {
                    load(&stage.outputs, &row, &mut pass.frame);
                    sink(&pass.frame, times)?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct LimitState {
    /// The input's rows, in order.
    rows: BTreeMap<Vec<u8>, Row>,
    /// Those that it has given, and their places.
    given: Vec<Row>,
    places: Range<usize>,
}

impl LimitState {
    pub fn advance(&mut self, limit: &Limit, mut input: Input, pass: &mut Pass, sink: Sink) -> Result<()> {
        let places = pass.machine.kept_places(limit, &mut pass.frame)?;
        let mut has_changed = self.take_changes(limit, &mut input, pass)? || places != self.places;
        if limit.bound.is_some() && !places.is_empty() {
            has_changed |= self.move_horizon(limit, &places, &mut input, pass)?;
        }
        if !has_changed {
            return Ok(());
        }
        let shown: Vec<Row> = self
            .rows
            .values()
            .take(places.end)
            .skip(places.start)
            .cloned()
            .collect();
        // Most are the very rows that were given before, which spares comparing their values.
        let old: AHashSet<_> = self.given.iter().map(|row| row.as_ptr()).collect();
        let new: AHashSet<_> = shown.iter().map(|row| row.as_ptr()).collect();
        let mut changes = Changes::default();
        changes.add_all(self.given.iter().filter(|row| !new.contains(&row.as_ptr())), -1);
        changes.add_all(shown.iter().filter(|row| !old.contains(&row.as_ptr())), 1);
        self.given = shown;
        self.places = places;
        pass.emit(input.stage, &changes, sink)
    }

    /// Says whether there were any.
    fn take_changes(&mut self, limit: &Limit, input: &mut Input, pass: &mut Pass) -> Result<bool> {
        let mut has_changed = false;
        for (row, times) in input.changes(pass)?.all() {
            load(&input.stage.outputs, row, &mut pass.frame);
            let key = SortKey::bytes(&limit.order, &pass.frame)?;
            if times > 0 {
                pass.keep(std::slice::from_ref(row));
                self.rows.insert(key, row.clone());
            } else {
                pass.release(self.rows.remove(&key).as_slice());
            }
            has_changed = true;
        }
        Ok(has_changed)
    }

    /// Has the table read on until the limit is full, or forget rows that are far beyond it.
    fn move_horizon(
        &mut self,
        limit: &Limit,
        places: &Range<usize>,
        input: &mut Input,
        pass: &mut Pass,
    ) -> Result<bool> {
        let reserve = places.len().min(MAX_IN_RESERVE);
        let wanted = places.end.saturating_add(reserve);
        let mut count = wanted.saturating_sub(self.rows.len());
        let mut has_changed = false;
        while self.rows.len() < places.end
            && let Some(table) = input.state.wake_first_table().filter(|table| table.has_more())
        {
            table.request(Request::Widen(count));
            has_changed |= self.take_changes(limit, input, pass)?;
            count = count.saturating_mul(GROWTH);
        }
        if self.rows.len() > wanted.saturating_add(reserve)
            && let Some((table, last)) = input.state.wake_first_table().zip(self.rows.keys().nth(wanted - 1))
        {
            table.request(Request::Narrow(last.clone()));
            self.take_changes(limit, input, pass)?;
        }
        Ok(has_changed)
    }
}

/// Each partition, with the rows that it has given.
#[derive(Clone, Default)]
pub struct WindowState(AHashMap<Vec<u8>, (Partition, Vec<Row>)>);

impl WindowState {
    pub fn advance(
        &mut self,
        stage: &Stage,
        window: &Window,
        mut input: Input,
        pass: &mut Pass,
        sink: Sink,
    ) -> Result<()> {
        let mut touched = AHashSet::new();
        for (row, times) in input.changes(pass)?.all() {
            load(&input.stage.outputs, row, &mut pass.frame);
            let key = SortKey::bytes(&window.partition, &pass.frame)?;
            let (partition, _) = self.0.entry(key.clone()).or_default();
            pass.weight = pass
                .weight
                .saturating_add_signed(partition.add(window, &pass.frame, times > 0)?);
            touched.insert(key);
        }
        let mut changes = Changes::default();
        for key in touched {
            let Some((partition, given)) = self.0.get_mut(&key) else {
                continue;
            };
            let mut rows = Vec::new();
            partition.run(window, &mut pass.frame, pass.machine.budget(), &mut |frame| {
                rows.push(extract(&stage.outputs, frame));
                Ok(Flow::Next)
            })?;
            pass.release(given);
            pass.keep(&rows);
            changes.add_all(&*given, -1);
            changes.add_all(&rows, 1);
            *given = rows;
            if partition.is_empty() {
                self.0.remove(&key);
            }
        }
        pass.emit(stage, &changes, sink)
    }
}
