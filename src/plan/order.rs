//! ORDER BY: a row's sort key, and the first so many rows by it. Ties always go by ascending id.

use std::collections::BTreeMap;

use super::access::{Presorted, SortColumn};
use crate::catalog::visibility::Visibility;
use crate::error::{Result, bail};
use crate::query::projection::output_name;
use crate::query::syntax::{Expr, Field, Order, Select};
use crate::query::{Scope, functions};
use crate::value::{Text, Value, key};

/// Bytes that sort as the rows should.
pub struct SortKey {
    pub bytes: Vec<u8>,
    /// How many of them stand for the fields that the scan already gives in order.
    presorted_length: usize,
    pub texts: Texts,
}

/// The fields of an order that have held plain text, and those that have held collated text, as bits.
#[derive(Clone, Copy, Default)]
pub struct Texts {
    plain: u64,
    collated: u64,
}

impl Texts {
    fn note(&mut self, field: usize, value: &Value) {
        let bit = 1u64.unbounded_shl(field as u32);
        match value {
            Value::String(_) => self.plain |= bit,
            Value::Typed(typed) if typed.column_type.is_text() => self.collated |= bit,
            _ => {}
        }
    }

    /// Adds those of one more row. Fails if a field then has both, since they have no order in common.
    pub fn add(&mut self, other: Self) -> Result<()> {
        self.plain |= other.plain;
        self.collated |= other.collated;
        if self.plain & self.collated != 0 {
            bail!(
                "ORDER BY cannot mix a mirror's collated text with other text. Order them apart, or select `<bytes> field` and order by that"
            );
        }
        Ok(())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Ordering(pub Vec<Order>);

/// Where a scan found a row.
#[derive(Clone, Copy, Default)]
pub struct Found {
    /// Which of the access path's ranges.
    pub range: usize,
    pub presorted: Presorted,
}

/// What a scan should read next.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Row,
    /// The rest of this range is of no use.
    Range,
    Stop,
}

/// What a path in ORDER BY or GROUP BY stands for: a field of the result, if one has that name.
pub fn resolve_alias(select: &Select, named: &Expr) -> Expr {
    let Expr::Path(path) = named else { return named.clone() };
    let has_own_name = |field: &&Field| field.alias.is_some() || !matches!(field.expr, Expr::Path(_));
    for field in select.projection.fields().iter().rev().filter(has_own_name) {
        let Some(rest) = path.strip_prefix(&output_name(field)[..]) else {
            continue;
        };
        return match &field.expr {
            expr if rest.is_empty() => expr.clone(),
            Expr::Path(start) => Expr::Path([start, rest].concat()),
            expr => Expr::Access(Box::new(expr.clone()), rest.to_vec()),
        };
    }
    named.clone()
}

/// Appends the part of a sort key that stands for one field.
pub fn write_sort_field(value: &Value, order: &Order, bytes: &mut Vec<u8>) {
    /// No value's key starts as high.
    const AFTER_ALL: u8 = 0xfe;
    let start = bytes.len();
    if order.nulls_are_greatest && value.is_nullish() {
        bytes.push(AFTER_ALL);
    }
    key::write(value, bytes);
    if order.descending {
        bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

impl Ordering {
    pub fn of(select: &Select) -> Self {
        let mut orders = Vec::new();
        for order in &select.order {
            let by = resolve_alias(select, &order.by);
            if order.collate || order.numeric {
                // Texts with the same key then go in their plain order.
                let by = functions::call_of_sort_key(by.clone(), order.collate, order.numeric);
                orders.push(Order { by, ..*order });
            }
            orders.push(Order { by, ..*order });
        }
        Self(orders)
    }

    /// The order, for the choice of an index.
    pub fn columns(&self, visibility: Visibility) -> Vec<SortColumn> {
        let is_stored_in_order =
            |path: &[Text]| visibility.shows_stored(path) && visibility.table.is_stored_in_order(path);
        let column = |order: &Order| SortColumn {
            path: order.by.field_names().filter(|path| is_stored_in_order(path)),
            descending: order.descending,
            nulls_are_greatest: order.nulls_are_greatest,
        };
        self.0.iter().map(column).collect()
    }

    /// The key of the scope's row.
    pub fn key(&self, scope: &Scope, id: &Value, presorted: Presorted) -> Result<SortKey> {
        let mut bytes = Vec::with_capacity(48);
        let mut presorted_length = 0;
        let mut texts = Texts::default();
        for (at, order) in self.0.iter().enumerate() {
            let value = scope.for_ordering(&order.by)?;
            texts.note(at, &value);
            write_sort_field(&value, order, &mut bytes);
            if at < presorted.fields {
                presorted_length = bytes.len();
            }
        }
        key::write(id, &mut bytes);
        Ok(SortKey {
            bytes,
            presorted_length,
            texts,
        })
    }
}

/// Keeps the first `capacity` items by key, and tells a scan when it has no more to offer.
pub struct TopK<T> {
    pub items: BTreeMap<Vec<u8>, T>,
    /// Whether anything was left out, or left unread.
    pub is_cut: bool,
    capacity: usize,
    /// The range that the last item came from.
    range: usize,
    items_from_range: usize,
}

impl<T> TopK<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            items: BTreeMap::new(),
            is_cut: false,
            capacity,
            range: 0,
            items_from_range: 0,
        }
    }

    /// Gives what to read next, and the item that has no place, if any.
    pub fn offer(&mut self, key: SortKey, item: T, found: Found) -> (Next, Option<T>) {
        if self.range != found.range {
            self.range = found.range;
            self.items_from_range = 0;
        }
        self.items_from_range += 1;
        let has_enough = found.presorted.wholly && self.items_from_range >= self.capacity;
        let is_range_done = has_enough || self.is_past_end(&key, found.presorted);

        self.items.insert(key.bytes, item);
        let mut dropped = None;
        if self.items.len() > self.capacity {
            dropped = self.items.pop_last().map(|(_, item)| item);
        }
        self.is_cut |= is_range_done || dropped.is_some();
        (if is_range_done { Next::Range } else { Next::Row }, dropped)
    }

    /// Whether this row, and so every later one of its range, comes after all the items of a full list.
    fn is_past_end(&self, key: &SortKey, presorted: Presorted) -> bool {
        if self.items.len() < self.capacity {
            return false;
        }
        let Some((last, _)) = self.items.last_key_value() else {
            return true;
        };
        if presorted.wholly {
            return key.bytes > *last;
        }
        let length = key.presorted_length;
        key.bytes[..length] > last[..length.min(last.len())]
    }
}
