//! ORDER BY: a row's sort key, and the first so many rows by it. Ties always go by ascending id.

use std::collections::BTreeMap;

use super::Next;
use super::plan::{Sorted, Wanted};
use crate::catalog::permit::Sight;
use crate::error::Result;
use crate::query::Scope;
use crate::query::projection::output_name;
use crate::query::syntax::{Expr, Order, Select};
use crate::value::{Value, key};

/// Bytes that sort as the rows should.
pub type SortKey = Vec<u8>;

#[derive(Debug, Default)]
pub struct Ordering(pub Vec<Order>);

/// What a path in ORDER BY or GROUP BY stands for: a field of the result, if one has that name.
pub fn resolve_alias(select: &Select, named: &Expr) -> Expr {
    let Expr::Path(path) = named else { return named.clone() };
    let mut aliased = select
        .projection
        .fields()
        .iter()
        .rev()
        .filter(|field| field.alias.is_some() || !matches!(field.expr, Expr::Path(_)));
    match aliased.find_map(|field| Some((&field.expr, path.strip_prefix(&output_name(field)[..])?))) {
        None => named.clone(),
        Some((expr, [])) => expr.clone(),
        Some((Expr::Path(start), rest)) => Expr::Path([start, rest].concat()),
        Some((expr, rest)) => Expr::Access(Box::new(expr.clone()), rest.to_vec()),
    }
}

impl Ordering {
    pub fn of(select: &Select) -> Self {
        Self(
            select
                .order
                .iter()
                .map(|order| Order { by: resolve_alias(select, &order.by), descending: order.descending })
                .collect(),
        )
    }

    /// The order as the planner takes it.
    pub fn wanted(&self, sight: Sight) -> Box<Wanted> {
        self.0
            .iter()
            .map(|order| (order.by.field_names().filter(|path| sight.shows_stored(path)), order.descending))
            .collect()
    }

    /// The key of the scope's row, and how long its part for the first `fields` fields is.
    pub fn key(&self, scope: &Scope, id: &Value, fields: usize) -> Result<(SortKey, usize)> {
        let (mut bytes, mut mark) = (Vec::with_capacity(48), 0);
        for (at, order) in self.0.iter().enumerate() {
            let start = bytes.len();
            key::write(&scope.eval(&order.by)?, &mut bytes);
            if order.descending {
                bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
            mark = if at < fields { bytes.len() } else { mark };
        }
        key::write(id, &mut bytes);
        Ok((bytes, mark))
    }
}

/// Keeps the first `room` items by key, and tells a scan when it has no more to offer.
pub struct Top<T> {
    pub items: BTreeMap<SortKey, T>,
    room: usize,
    /// The leg that the last item came from, and how many it has given.
    leg: (usize, usize),
    /// Whether anything was left out, or left unread.
    pub is_cut: bool,
}

impl<T> Top<T> {
    pub fn new(room: usize) -> Self {
        Self { items: BTreeMap::new(), room, leg: (0, 0), is_cut: false }
    }

    /// Gives what to read next, and the item that has no place, if any.
    pub fn offer(&mut self, (key, mark): (SortKey, usize), item: T, sorted: Sorted, leg: usize) -> (Next, Option<T>) {
        self.leg = (leg, if self.leg.0 == leg { self.leg.1 + 1 } else { 1 });
        let is_past =
            |last: &SortKey| if sorted.wholly { key > *last } else { key[..mark] > last[..mark.min(last.len())] };
        let past = self.items.len() >= self.room && self.items.last_key_value().is_none_or(|(last, _)| is_past(last));
        self.items.insert(key, item);
        let dropped = if self.items.len() > self.room { self.items.pop_last().map(|(_, item)| item) } else { None };
        let done = past || (sorted.wholly && self.leg.1 >= self.room);
        self.is_cut |= done || dropped.is_some();
        (if done { Next::Leg } else { Next::Row }, dropped)
    }
}
