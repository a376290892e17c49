//! ORDER BY, LIMIT and START: the first rows of an order, with a few in reserve.

use std::ops::Bound;
use std::sync::Arc;

use ahash::AHashMap;

use super::change::{AffectedRows, Emit, RowChange, Transition};
use super::evaluator::Evaluator;
use super::kept::KeptResults;
use super::ranking::{self, Edits, Entry, Placement, Ranking, Row};
use crate::error::Result;
use crate::plan::access::{Presorted, SortColumn};
use crate::plan::order::{Found, Next, SortKey, TopK, write_sort_field};
use crate::query::syntax::{Expr, FieldPath, Order, RowPaths};
use crate::query::{ColumnTypes, Inputs, KeyRanges, Source, Term, Test};
use crate::router::dependencies::Reader;
use crate::value::postgres::Type;
use crate::value::{Object, Range, RecordId, Text, Value};

/// Rows kept beyond the window, so that not every row that leaves costs a read. A short window keeps fewer.
const MAX_IN_RESERVE: usize = 8;
/// Up to so many rows are cheap to read again by their ids.
const MAX_DISPENSABLE: usize = 256;

#[derive(Clone)]
pub struct Window {
    ranking: Ranking,
    /// The key of each row in the ranking.
    keys: AHashMap<RecordId, Arc<[u8]>>,
    /// Every matching row up to this key is in the ranking. With none, every matching row is.
    horizon: Option<Arc<[u8]>>,
    /// How many rows the ranking holds at most.
    capacity: usize,
    /// A row's place depends on the stored row alone, so what a row past the horizon read is of no account.
    has_stored_keys: bool,
    /// The order's first field, if `has_stored_keys` and it is a top-level one.
    first_field: Option<FirstField>,
    /// Of the rows that are shown.
    kept: KeptResults,
}

#[derive(Clone)]
struct FirstField {
    name: Text,
    order: Order,
    collation: Option<Type>,
}

/// Rows with no ORDER BY go by id.
fn first_order(evaluator: &Evaluator) -> Order {
    let by_id = || Order::ascending(Expr::field("id"));
    evaluator.plan.ordering.0.first().cloned().unwrap_or_else(by_id)
}

fn is_stored_order(order: &Order, evaluator: &Evaluator) -> bool {
    let inputs = Inputs::of(&order.by, &|name| {
        evaluator.runner.function(name, &evaluator.scope.for_rule()).ok()
    });
    let read = RowPaths::of(&order.by);
    let is_stored = !read.is_whole && read.paths.iter().all(|path| evaluator.visibility().shows_stored(path));
    is_stored && !inputs.records && !inputs.clock
}

fn sort_key(
    evaluator: &Evaluator,
    id: &RecordId,
    stored: Option<&Object>,
    presorted: Presorted,
) -> Result<Option<SortKey>> {
    evaluator.matching(id, stored, |scope| {
        evaluator.plan.ordering.key(scope, &id.clone().into(), presorted)
    })
}

impl Window {
    pub fn load(evaluator: &Evaluator) -> Result<Self> {
        let limit = evaluator.plan.limit;
        let has_stored_keys = evaluator
            .plan
            .ordering
            .0
            .iter()
            .all(|order| is_stored_order(order, evaluator));
        let first = first_order(evaluator);
        // With no ORDER BY, ids go as they are stored.
        let has_own_order = |path: &[Text]| {
            !evaluator.plan.ordering.0.is_empty() && !evaluator.selection.table.is_stored_in_order(path)
        };
        let first_field = match first.by.field_names().as_deref() {
            Some(path @ [name]) if has_stored_keys && !has_own_order(path) => Some(FirstField {
                name: name.clone(),
                order: first.clone(),
                collation: evaluator.selection.table.type_at(path).cloned(),
            }),
            _ => None,
        };
        let mut window = Self {
            ranking: Ranking::new(limit),
            keys: AHashMap::new(),
            horizon: None,
            capacity: limit.end().saturating_add(limit.count.clamp(1, MAX_IN_RESERVE)),
            has_stored_keys,
            first_field,
            kept: KeptResults::new(),
        };
        let mut found = window.fill(evaluator)?;
        for Entry { id, .. } in window.ranking.shown() {
            let result = evaluator.show(id, found.remove(id).as_ref())?;
            window.kept.insert(id, &result, evaluator)?;
            evaluator.scope.budget().extend();
        }
        let is_subscription = evaluator.recorder.is_some_and(|recorder| !recorder.is_subquery);
        if is_subscription && limit.count <= MAX_DISPENSABLE && evaluator.is_local() {
            window.kept.make_dispensable();
        }
        Ok(window)
    }

    pub fn weight(&self) -> usize {
        self.ranking.weight() + self.kept.weight()
    }

    pub fn keeps_results(&self) -> bool {
        self.kept.all().is_some()
    }

    pub fn are_results_dispensable(&self) -> bool {
        self.kept.are_dispensable()
    }

    pub fn give_up_results(&mut self) {
        self.kept.give_up();
    }

    /// Keeps its results from now on, for those who share it.
    pub fn keep_results(&mut self, evaluator: &Evaluator) -> Result<()> {
        let mut kept = KeptResults::new();
        for Entry { id, .. } in self.ranking.shown() {
            let result = match self.kept.get(id) {
                Some(result) => result.clone(),
                None => evaluator.show(id, None)?,
            };
            kept.insert(id, &result, evaluator)?;
        }
        self.kept = kept;
        Ok(())
    }

    pub fn rows(&self) -> Vec<Row> {
        let row = |entry: &Entry| Row {
            entry: entry.clone(),
            result: self.kept.get(&entry.id).cloned(),
        };
        self.ranking.shown().iter().map(row).collect()
    }

    /// Whether the order's first field alone puts a row past the horizon.
    pub fn is_past_horizon(&self, stored: &Object) -> bool {
        let (Some(horizon), Some(first)) = (&self.horizon, &self.first_field) else {
            return false;
        };
        let mut key = Vec::with_capacity(32);
        let value = stored.field(&first.name);
        match &first.collation {
            Some(collation) => write_sort_field(&collation.apply(value), &first.order, &mut key),
            None => write_sort_field(value, &first.order, &mut key),
        }
        key[..] > horizon[..key.len().min(horizon.len())]
    }

    /// The order to read in, if the read can then stop early.
    fn scan_order(&self, evaluator: &Evaluator) -> Option<Vec<SortColumn>> {
        (self.capacity < usize::MAX).then(|| evaluator.plan.ordering.columns(evaluator.visibility()))
    }

    fn drop_past_horizon(&self, id: RecordId, evaluator: &Evaluator) {
        if self.has_stored_keys {
            evaluator.forget(Reader::Row(id));
        }
    }

    /// Reads rows that come after those in the ranking, until it is full or there are no more.
    /// Gives them as they are stored, unless they are too many to hold.
    fn fill(&mut self, evaluator: &Evaluator) -> Result<AHashMap<RecordId, Object>> {
        const MAX_HELD_ROWS: usize = 1024;
        let last = self.ranking.entries().last().cloned();
        let mut key_ranges = evaluator.key_ranges()?;
        if let Some(last) = &last {
            key_ranges = key_ranges.and(ranges_from(&last.id, evaluator)?);
        }
        let order = self.scan_order(evaluator);
        let mut top = TopK::new(self.capacity - self.ranking.entries().len());
        let mut weight = self.weight();
        evaluator.scan(&key_ranges, order.as_deref(), |id, stored, mut found| {
            if order.is_none() {
                found.presorted = Presorted::default();
            }
            let Some(key) = sort_key(evaluator, id, Some(stored), found.presorted)? else {
                return Ok(Next::Row);
            };
            if last.as_ref().is_some_and(|last| *key.bytes <= *last.key) {
                return Ok(Next::Row);
            }
            let key_weight = ranking::weight(&key.bytes);
            let held = (self.capacity <= MAX_HELD_ROWS).then(|| stored.clone());
            let (next, dropped) = top.offer(key, (id.clone(), held), found);
            match dropped {
                Some((id, _)) => self.drop_past_horizon(id, evaluator),
                None => {
                    weight += key_weight;
                    evaluator.check_weight(weight)?;
                }
            }
            Ok(next)
        })?;
        let mut rows = AHashMap::new();
        for (key, (id, stored)) in top.items {
            let entry = Entry {
                key: key.into(),
                id: id.clone(),
            };
            self.keys.insert(id.clone(), entry.key.clone());
            self.ranking.push(entry);
            rows.extend(stored.map(|stored| (id, stored)));
        }
        self.horizon = if top.is_cut {
            self.ranking.entries().last().map(|last| last.key.clone())
        } else {
            None
        };
        Ok(rows)
    }

    /// Adds the rows that a new plan may treat differently, as far as they can reach the window.
    pub fn find_replanned(&self, step: &Transition, affected: &mut AffectedRows) -> Result<()> {
        if step.replanned.is_nothing() {
            return Ok(());
        }
        let order = self.scan_order(step.new);
        let is_in_order = |found: Found| found.presorted.fields > 0 || found.presorted.wholly;
        let is_past_end =
            |stored: &Object, found| order.is_some() && is_in_order(found) && self.is_past_horizon(stored);
        let mut range = 0;
        let mut matches_in_range = 0;
        step.new
            .scan_until(&step.replanned, order.as_deref(), is_past_end, |id, stored, found| {
                if self.is_past_horizon(stored) {
                    return Ok(Next::Row);
                }
                affected.add_found(id, stored, step);
                if order.is_none() || !found.presorted.wholly || !self.has_stored_keys {
                    return Ok(Next::Row);
                }
                if range != found.range {
                    range = found.range;
                    matches_in_range = 0;
                }
                if step.new.unrecorded().matching(id, Some(stored), |_| Ok(()))?.is_some() {
                    matches_in_range += 1;
                }
                // These alone overfill the ranking, so all that comes after them is cut off anyway.
                Ok(if matches_in_range > self.capacity {
                    Next::Range
                } else {
                    Next::Row
                })
            })
    }

    pub fn advance(&mut self, step: &Transition, affected: &AffectedRows, emit: Emit) -> Result<()> {
        if !affected.rows.is_empty() {
            self.rank_again(step, affected, emit)?;
        }
        let index = |id: &RecordId| self.keys.get(id).map_or(0, |key| self.ranking.shown_place(key));
        self.kept.refresh_fields(step, affected, index, emit)
    }

    fn rank_again(&mut self, step: &Transition, affected: &AffectedRows, emit: Emit) -> Result<()> {
        let mut edits = self.ranking.begin();
        let mut removed = Vec::new();
        let mut added = Vec::new();
        for (id, images) in &affected.rows {
            removed.extend(self.keys.remove(id));
            let Some(key) = sort_key(step.new, id, images.after.as_ref(), Presorted::default())? else {
                continue;
            };
            if self.horizon.as_ref().is_some_and(|horizon| *key.bytes > **horizon) {
                self.drop_past_horizon(id.clone(), step.new);
                continue;
            }
            let entry = Entry {
                key: key.bytes.into(),
                id: images.id_after(id).clone(),
            };
            self.keys.insert(id.clone(), entry.key.clone());
            added.push(entry);
        }
        self.ranking.replace(&removed, added, &mut edits);

        let length = self.ranking.entries().len();
        if length > self.capacity {
            for Entry { id, .. } in self.ranking.truncate(self.capacity) {
                self.keys.remove(&id);
                self.drop_past_horizon(id, step.new);
            }
            self.horizon = self.ranking.entries().last().map(|last| last.key.clone());
        } else if length < step.new.plan.limit.end() && self.horizon.is_some() {
            self.fill(step.new)?;
        }
        self.emit_changes(edits, step, affected, emit)
    }

    fn emit_changes(&mut self, edits: Edits, step: &Transition, affected: &AffectedRows, emit: Emit) -> Result<()> {
        let difference = self.ranking.finish(edits);
        let before = |id: &RecordId| affected.rows.get(id).and_then(|images| images.before.as_ref());
        let after = |id: &RecordId| affected.rows.get(id).and_then(|images| images.after.as_ref());
        for placement in difference.placements() {
            match placement {
                Placement::Leave { old } => {
                    let id = &difference.gone[old].1.id;
                    step.new.forget(Reader::Shown(id.clone()));
                    step.new.forget_fields(id);
                    self.kept.remove(id);
                    let is_deleted = affected.rows.get(id).is_some_and(|images| images.after.is_none());
                    emit(RowChange::Leave { id, is_deleted })?;
                }
                Placement::Enter { new, index } => {
                    let id = &difference.come[new].1.id;
                    let result = step.new.show(id, after(id))?;
                    self.kept.insert(id, &result, step.new)?;
                    emit(RowChange::Enter { id, result, index })?;
                }
                Placement::Stay {
                    old,
                    new,
                    index,
                    has_moved,
                } => {
                    let id = &difference.come[new].1.id;
                    let old_id = &difference.gone[old].1.id;
                    let old = match self.kept.get(id) {
                        Some(kept) => kept.clone(),
                        None => step.old.show(id, before(id))?,
                    };
                    let new = step.new.show(id, after(id))?;
                    self.kept.insert(id, &new, step.new)?;
                    if has_moved || !old.is_identical(&new) || !old_id.is_identical(id) {
                        emit(RowChange::Update {
                            id,
                            old_id,
                            old: &old,
                            new,
                            index,
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Covers the rows from this one on, by the first field of the order.
fn ranges_from(id: &RecordId, evaluator: &Evaluator) -> Result<KeyRanges> {
    let first = first_order(evaluator);
    let Some(path) = first
        .by
        .field_names()
        .filter(|path| evaluator.visibility().shows_stored(path))
    else {
        return Ok(KeyRanges::everything());
    };
    let Some(row) = evaluator.stored(id)? else {
        return Ok(KeyRanges::everything());
    };
    let row = Value::from(row);
    let scope = evaluator.scope.on(&row);
    let edge = scope.eval(&first.by)?;
    let edge = match edge {
        _ if evaluator.plan.ordering.0.is_empty() => edge.without_origin(),
        // No range of keys has the order of a link's collation, or of an array's NULLs.
        Value::Record(..) if edge.has_own_order() => return Ok(KeyRanges::everything()),
        _ if edge.is_column_array() => return Ok(KeyRanges::everything()),
        _ => edge.in_order()?,
    };
    let path: FieldPath = path.into();
    let within = |start, end| {
        KeyRanges::all_of(vec![Term {
            path: path.clone(),
            test: Test::Within(Range { start, end }.into()),
        }])
    };
    let nulls = || within(Bound::Unbounded, Bound::Included(Value::Null));
    Ok(match (first.descending, first.nulls_are_greatest, edge.is_nullish()) {
        (false, false, _) => within(Bound::Included(edge), Bound::Unbounded),
        (true, false, _) => within(Bound::Unbounded, Bound::Included(edge)),
        (false, true, false) => KeyRanges::any([within(Bound::Included(edge), Bound::Unbounded), nulls()]),
        (false, true, true) => nulls(),
        (true, true, false) => within(Bound::Excluded(Value::Null), Bound::Included(edge)),
        (true, true, true) => KeyRanges::everything(),
    })
}
