//! ORDER BY, LIMIT and START: the ids and sort keys of the first rows, with a few to spare.

use std::ops::Bound;
use std::sync::Arc;

use super::Touched;
use super::ranking::{self, Change, Edits, Ranked, Ranking};
use super::rows::Rows;
use super::side::Side;
use crate::catalog::Table;
use crate::error::Result;
use crate::execute::Next;
use crate::execute::order::{Ordering, SortKey, Top};
use crate::execute::plan::Wanted;
use crate::query::syntax::{DefineFunction, Expr, Order, Select};
use crate::query::{Cover, Inputs, Term, Test};
use crate::router::flow::interests::Reader;
use crate::value::{Object, Range, RecordId, Value};

/// Rows kept beyond the window, so that not every row that leaves costs a read.
const SPARE: usize = 8;

pub struct Window {
    ordering: Ordering,
    ranking: Ranking,
    /// Every matching row up to this key is in the ranking. With none, every matching row is.
    horizon: Option<SortKey>,
    /// A row's place depends on the stored row alone, so what a row beyond the horizon read is of no account.
    has_own_keys: bool,
}

impl Window {
    pub fn new(
        select: &Select,
        bounds: (usize, usize),
        table: &Table,
        functions: &dyn Fn(&str) -> Option<Arc<DefineFunction>>,
    ) -> Self {
        let ordering = Ordering::of(select);
        let is_own = |order: &Order| {
            let inputs = Inputs::of(&order.by, functions);
            !inputs.records
                && !inputs.clock
                && !inputs.uses("this")
                && inputs.fields.iter().all(|field| !table.is_computed(field) && !table.is_guarded(field))
        };
        Self { has_own_keys: ordering.0.iter().all(is_own), ordering, ranking: Ranking::new(bounds), horizon: None }
    }

    pub fn weight(&self) -> usize {
        self.ranking.weight()
    }

    fn capacity(&self) -> usize {
        self.ranking.needed().saturating_add(SPARE)
    }

    fn wanted(&self, side: &Side) -> Option<Box<Wanted>> {
        (self.capacity() < usize::MAX)
            .then(|| self.ordering.wanted(side.runner.sight(&side.selection.table, &side.scope())))
    }

    fn is_read_in_order(&self, side: &Side) -> bool {
        self.wanted(side).is_some_and(|order| side.plan(&side.cover(), Some(&order)).is_sorted())
    }

    pub fn describe(&self, side: &Side) -> Object {
        let order = self.wanted(side);
        let mut plan = crate::object! { "shape" => "window", "read" => side.explain(order.as_deref()) };
        if order.is_some() && !self.is_read_in_order(side) {
            plan.insert(
                "reruns",
                "When the window runs short: define an index on the fields that WHERE fixes, then those of ORDER BY",
            );
        }
        plan
    }

    /// After a new fold, whether reading the window afresh costs less than judging every row in `changed`.
    pub fn should_reload(&self, side: &Side, changed: &Cover) -> bool {
        let is_range = |terms: &Vec<Term>| {
            terms.iter().any(|term| matches!(&term.test, Test::Within(range) if range.start != Bound::Unbounded && range.end != Bound::Unbounded))
        };
        let is_narrow = changed.alternatives().iter().all(is_range) && !side.plan(changed, None).reads_all();
        !is_narrow && self.is_read_in_order(side)
    }

    fn key(
        &self,
        side: &Side,
        id: &RecordId,
        stored: Option<&Object>,
        fields: usize,
    ) -> Result<Option<(SortKey, usize)>> {
        side.judge(id, stored, |scope| self.ordering.key(scope, &id.clone().into(), fields))
    }

    fn drop_beyond(&self, side: &Side, id: RecordId) -> Result<()> {
        if self.has_own_keys { side.forget(Reader::Row(id)) } else { Ok(()) }
    }

    /// Reads rows that come after those in the ranking, until it is full or there are no more.
    pub fn load(&mut self, side: &Side) -> Result<()> {
        let last = self.ranking.entries().last().cloned();
        let (order, mut top, mut weight) =
            (self.wanted(side), Top::new(self.capacity() - self.ranking.entries().len()), self.weight());
        let cover =
            side.cover().and(last.as_ref().map_or(Ok(Cover::everything()), |last| self.cover_from(side, &last.id))?);
        side.scan(&cover, order.as_deref(), |id, stored, sorted, leg| {
            let key = self.key(side, id, Some(stored), sorted.fields)?;
            let Some(key) = key.filter(|(key, _)| last.as_ref().is_none_or(|last| *key > last.key)) else {
                return Ok(Next::Row);
            };
            let more = ranking::weight(&key.0);
            let (next, dropped) =
                top.offer(key, id.clone(), if order.is_some() { sorted } else { Default::default() }, leg);
            weight += if dropped.is_none() { more } else { 0 };
            dropped.map_or_else(|| side.weigh(weight), |id| self.drop_beyond(side, id)).map(|()| next)
        })?;
        self.ranking.append(top.items.into_iter().map(|(key, id)| Arc::new(Ranked { key, id })));
        self.horizon = self.ranking.entries().last().filter(|_| top.is_cut).map(|last| last.key.clone());
        Ok(())
    }

    /// Covers the rows from this one on, by the first field of the order.
    fn cover_from(&self, side: &Side, id: &RecordId) -> Result<Cover> {
        let by_id = Order { by: Expr::field("id"), descending: false };
        let first = self.ordering.0.first().unwrap_or(&by_id);
        let sight = side.runner.sight(&side.selection.table, &side.scope());
        let (Some(path), Some(row)) =
            (first.by.field_names().filter(|path| sight.shows_stored(path)), side.stored(id)?)
        else {
            return Ok(Cover::everything());
        };
        let edge = Bound::Included(side.scope().on(&Value::from(row)).eval(&first.by)?);
        let range = if first.descending {
            Range { start: Bound::Unbounded, end: edge }
        } else {
            Range { start: edge, end: Bound::Unbounded }
        };
        Ok(Cover::all_of(vec![Term { path: path.into(), test: Test::Within(range.into()) }]))
    }

    pub fn send_since(&self, was: Option<(&Self, &Side)>, new: &Side, rows: &mut Rows) -> Result<()> {
        let edits = Ranking::begin_from(was.map_or(&[], |(was, _)| was.ranking.shown()));
        self.send(edits, &Touched::new(), was.map_or(new, |(_, old)| old), new, rows)
    }

    pub fn advance(&mut self, touched: &Touched, reload: bool, old: &Side, new: &Side, rows: &mut Rows) -> Result<()> {
        let mut edits = self.ranking.begin();
        if reload {
            self.ranking.truncate(0);
            new.tracker.inspect(|tracker| tracker.forget_rows());
            self.load(new)?;
            return self.send(edits, touched, old, new, rows);
        }
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for (id, [before, after]) in touched {
            removed.extend(self.key(old, id, before.as_ref(), 0)?.map(|(key, _)| key));
            match self.key(new, id, after.as_ref(), 0)? {
                Some((key, _)) if self.horizon.as_ref().is_none_or(|horizon| key <= *horizon) => {
                    added.push(Arc::new(Ranked { key, id: id.clone() }))
                }
                Some(_) => self.drop_beyond(new, id.clone())?,
                None => {}
            }
        }
        self.ranking.replace(&removed, added, &mut edits);
        if self.ranking.entries().len() > self.capacity() {
            self.ranking
                .truncate(self.capacity())
                .into_iter()
                .try_for_each(|entry| self.drop_beyond(new, entry.id.clone()))?;
            self.horizon = self.ranking.entries().last().map(|last| last.key.clone());
        } else if self.ranking.entries().len() < self.ranking.needed() && self.horizon.is_some() {
            self.load(new)?;
        }
        self.send(edits, touched, old, new, rows)
    }

    fn send(&self, edits: Edits, touched: &Touched, old: &Side, new: &Side, rows: &mut Rows) -> Result<()> {
        let image = |id: &RecordId, side: usize| touched.get(id).and_then(|images| images[side].as_ref());
        // Only a resume, which names no touched rows, has to look whether a row is still there.
        let is_deleted = |id: &RecordId| {
            touched.get(id).map_or_else(
                || Ok(touched.is_empty() && new.stored(id)?.is_none()),
                |[_, after]| Result::<_>::Ok(after.is_none()),
            )
        };
        self.ranking.changes(edits, |change| match change {
            Change::Leave(id) => new.forget(Reader::Shown(id.clone())).and_then(|()| rows.leave(id, is_deleted(id)?)),
            Change::Enter(id, index) => rows.enter(id, new.show(id, image(id, 1))?, index),
            Change::Stay(id, index, has_moved) => {
                rows.update(id, &old.show(id, image(id, 0))?, new.show(id, image(id, 1))?, index, has_moved)
            }
        })
    }
}
