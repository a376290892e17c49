//! GROUP BY: what each row adds to its group, and a group's result. What was added can be taken out
//! again, exactly, which is how SYNC keeps groups up to date.

use std::collections::BTreeMap;

use super::access::Presorted;
use super::order::{Ordering, resolve_alias};
use crate::error::{Result, bail};
use crate::query::functions::Sum;
use crate::query::projection::{finish, output_name, project};
use crate::query::syntax::{Expr, Field, Order, Part, Projection, Select};
use crate::query::{GroupSlots, Inputs, Scope, Vars};
use crate::value::{Object, Text, Value};

/// About what a value costs in a `BTreeMap`, besides its own weight.
const ENTRY_WEIGHT: usize = 48;

/// A grouped SELECT, with its keys and aggregates replaced by params.
#[derive(Debug)]
pub struct Grouping {
    /// The table that it reads, if it names one.
    table: Option<Text>,
    keys: Vec<Expr>,
    aggregates: Vec<(Aggregate, Expr)>,
    projection: Projection,
    ordering: Ordering,
    /// A named view works out a variance from sums, where a query collects the values.
    is_view: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregate {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    /// `array::len(array::distinct(x))`
    CountDistinct,
    /// Only in a named view.
    Variance,
    Deviation,
    /// Any other use of a field that is not a key: the array of its values.
    Collect,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub rows: usize,
    states: Vec<State>,
}

#[derive(Clone, Debug)]
enum State {
    Count(usize),
    Sum(Sum),
    /// How often each value occurs, or only the extreme one if nothing will be taken out.
    Values(BTreeMap<Value, usize>),
    Collected(Vec<Value>),
}

/// One row's key, and its input to each aggregate.
#[derive(Debug)]
pub struct Contribution {
    pub key: Value,
    pub inputs: Vec<Value>,
}

fn slot(kind: &str, at: usize) -> Text {
    compact_str::format_compact!("#{kind}{at}")
}

impl Grouping {
    pub fn of(select: &Select) -> Result<Option<Self>> {
        Self::new(select, false)
    }

    pub fn of_view(select: &Select) -> Result<Option<Self>> {
        Self::new(select, true)
    }

    fn new(select: &Select, is_view: bool) -> Result<Option<Self>> {
        let Some(paths) = &select.group else { return Ok(None) };
        let keys = paths
            .iter()
            .map(|path| resolve_alias(select, &Expr::Path(path.clone())))
            .collect();
        let mut grouping = Self {
            table: select.table().cloned(),
            keys,
            aggregates: Vec::new(),
            projection: Projection::default(),
            ordering: Ordering::default(),
            is_view,
        };
        let mut field = |field: &Field| Field {
            expr: grouping.rewrite(&field.expr),
            alias: Some(output_name(field)),
        };
        grouping.projection = match &select.projection {
            Projection::Fields { all: false, fields } => Projection::Fields {
                all: false,
                fields: fields.iter().map(field).collect(),
            },
            Projection::Value(value) => Projection::Value(field(value)),
            _ => bail!(
                "GROUP needs a list of fields, not `*` or DIFF: name the group's fields, and aggregates such as count()"
            ),
        };
        let order = Ordering::of(select).0.into_iter().map(|order| Order {
            by: grouping.rewrite(&order.by),
            ..order
        });
        grouping.ordering = Ordering(order.collect());
        Ok(Some(grouping))
    }

    fn rewrite(&mut self, expr: &Expr) -> Expr {
        if let Some(at) = self.keys.iter().position(|key| key == expr) {
            return Expr::Param(slot("key", at));
        }
        let uses_row = |expr: &Expr| Inputs::of(expr, &|_| None).row;
        match expr {
            _ if let Some(input) = distinct_count_of(expr) => self.aggregate(Aggregate::CountDistinct, input),
            Expr::Call(function, args) if let Some(aggregate) = aggregate_named(function.name) => {
                match (aggregate, &args[..]) {
                    (_, [input]) if self.is_view && function.name == "math::variance" => {
                        self.aggregate(Aggregate::Variance, input)
                    }
                    (_, [input]) if self.is_view && function.name == "math::stddev" => {
                        self.aggregate(Aggregate::Deviation, input)
                    }
                    (Aggregate::Count, []) => self.aggregate(aggregate, &Expr::TRUE),
                    (Aggregate::Collect, [input]) if function.name == "array::group" => {
                        self.aggregate(aggregate, input)
                    }
                    (Aggregate::Collect, [input, rest @ ..]) if !has_aggregate(input) => Expr::Call(
                        function,
                        [vec![self.aggregate(aggregate, input)], self.each(rest)].concat(),
                    ),
                    (_, [input]) if aggregate != Aggregate::Collect => self.aggregate(aggregate, input),
                    _ => Expr::Call(function, self.each(args)),
                }
            }
            _ if !has_aggregate(expr) && !self.follows_from_keys(expr) => self.aggregate(Aggregate::Collect, expr),
            Expr::Call(function, args) => Expr::Call(function, self.each(args)),
            Expr::Custom(name, args) => Expr::Custom(name.clone(), self.each(args)),
            Expr::Binary(operator, pair) => Expr::binary(self.rewrite(&pair[0]), *operator, self.rewrite(&pair[1])),
            Expr::And(terms) => Expr::And(self.each(terms)),
            Expr::Or(terms) => Expr::Or(self.each(terms)),
            Expr::Array(items) => Expr::Array(self.each(items)),
            Expr::Block(items) => Expr::Block(self.each(items)),
            Expr::Object(entries) => Expr::Object(
                entries
                    .iter()
                    .map(|(name, value)| (name.clone(), self.rewrite(value)))
                    .collect(),
            ),
            Expr::Not(inner) => Expr::Not(Box::new(self.rewrite(inner))),
            Expr::Negate(inner) => Expr::Negate(Box::new(self.rewrite(inner))),
            Expr::Cast(cast) => Expr::Cast(Box::new((cast.0.clone(), self.rewrite(&cast.1)))),
            Expr::Access(start, path) if has_aggregate(start) => {
                Expr::Access(Box::new(self.rewrite(start)), path.clone())
            }
            Expr::If(branches, otherwise) => {
                let branches = branches
                    .iter()
                    .map(|(condition, body)| (self.rewrite(condition), self.rewrite(body)))
                    .collect();
                Expr::If(branches, otherwise.as_ref().map(|body| Box::new(self.rewrite(body))))
            }
            Expr::Path(path) if let Some(from_key) = self.path_from_key(path) => from_key,
            _ if uses_row(expr) => self.aggregate(Aggregate::Collect, expr),
            _ => expr.clone(),
        }
    }

    /// Whether an expression reads no field but those that the keys start with.
    fn follows_from_keys(&self, expr: &Expr) -> bool {
        let keyed: Vec<_> = self
            .keys
            .iter()
            .flat_map(|key| Inputs::of(key, &|_| None).fields)
            .collect();
        let inputs = Inputs::of(expr, &|_| None);
        !inputs.whole_row && inputs.fields.iter().all(|field| keyed.contains(field))
    }

    fn each(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.rewrite(expr)).collect()
    }

    /// `author.name`, where the rows are grouped by `author`.
    fn path_from_key(&self, path: &[Part]) -> Option<Expr> {
        self.keys.iter().enumerate().find_map(|(at, key)| match key {
            Expr::Path(key) => Some(Expr::Access(
                Box::new(Expr::Param(slot("key", at))),
                path.strip_prefix(&key[..])?.to_vec(),
            )),
            _ => None,
        })
    }

    fn aggregate(&mut self, aggregate: Aggregate, input: &Expr) -> Expr {
        let known = self
            .aggregates
            .iter()
            .position(|(other, expr)| *other == aggregate && expr == input);
        let at = known.unwrap_or_else(|| {
            self.aggregates.push((aggregate, input.clone()));
            self.aggregates.len() - 1
        });
        Expr::Param(slot("aggregate", at))
    }

    /// An expression whose every value the result needs, so that no row can be taken out alone.
    pub fn collected(&self) -> Option<&Expr> {
        self.aggregates
            .iter()
            .find(|(aggregate, _)| *aggregate == Aggregate::Collect)
            .map(|(_, input)| input)
    }

    pub fn aggregates(&self) -> impl Iterator<Item = Aggregate> {
        self.aggregates.iter().map(|(aggregate, _)| *aggregate)
    }

    /// Whether its result follows from the number of rows alone.
    pub fn only_counts(&self) -> bool {
        self.is_total() && self.aggregates == [(Aggregate::Count, Expr::TRUE)]
    }

    /// `GROUP ALL`, whose one group is there even with no rows.
    pub fn is_total(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn new_group(&self) -> Group {
        let state = |(aggregate, _): &(Aggregate, Expr)| match aggregate {
            Aggregate::Count => State::Count(0),
            Aggregate::Sum | Aggregate::Mean => State::Sum(Sum::default()),
            Aggregate::Min | Aggregate::Max | Aggregate::CountDistinct => State::Values(BTreeMap::new()),
            Aggregate::Variance | Aggregate::Deviation | Aggregate::Collect => State::Collected(Vec::new()),
        };
        Group {
            rows: 0,
            states: self.aggregates.iter().map(state).collect(),
        }
    }

    /// Of the scope's row.
    pub fn contribution(&self, scope: &Scope) -> Result<Contribution> {
        Ok(Contribution {
            key: self
                .keys
                .iter()
                .map(|key| scope.for_grouping(key))
                .collect::<Result<_>>()?,
            inputs: self
                .aggregates
                .iter()
                .map(|(aggregate, input)| match aggregate {
                    Aggregate::Min | Aggregate::Max => scope.for_extremes(input),
                    _ => scope.eval(input),
                })
                .collect::<Result<_>>()?,
        })
    }

    /// Adds a row, and gives about how many bytes the group grew by. A missing value counts only as a distinct value.
    pub fn add(&self, group: &mut Group, inputs: &[Value], reversible: bool) -> usize {
        group.rows += 1;
        let mut grown = 0;
        for ((state, input), (aggregate, _)) in group.states.iter_mut().zip(inputs).zip(&self.aggregates) {
            match state {
                State::Count(count) => *count += usize::from(input.is_truthy()),
                State::Sum(sum) => sum.add(input),
                State::Values(values) if *aggregate == Aggregate::CountDistinct => {
                    let count = values.entry(input.clone()).or_default();
                    if *count == 0 {
                        grown += ENTRY_WEIGHT + input.weight();
                    }
                    *count += 1;
                }
                State::Values(values) if may_be_extreme(input) => {
                    let count = values.entry(input.clone()).or_default();
                    grown += if *count == 0 && reversible {
                        ENTRY_WEIGHT + input.weight()
                    } else {
                        0
                    };
                    *count += 1;
                    if !reversible && values.len() > 1 {
                        _ = if *aggregate == Aggregate::Min {
                            values.pop_last()
                        } else {
                            values.pop_first()
                        };
                    }
                }
                State::Collected(values) => {
                    grown += input.weight();
                    values.push(input.clone());
                }
                State::Values(_) => {}
            }
        }
        grown
    }

    /// Undoes [`Self::add`], and gives about how many bytes the group shrank by.
    pub fn remove(&self, group: &mut Group, inputs: &[Value]) -> usize {
        group.rows -= 1;
        let mut shrunk = 0;
        for (state, input) in group.states.iter_mut().zip(inputs) {
            match state {
                State::Count(count) => *count -= usize::from(input.is_truthy()),
                State::Sum(sum) => sum.remove(input),
                State::Values(values) => match values.get_mut(input) {
                    Some(1) => shrunk += values.remove(input).map_or(0, |_| ENTRY_WEIGHT + input.weight()),
                    Some(count) => *count -= 1,
                    None => {}
                },
                State::Collected(_) => {}
            }
        }
        shrunk
    }

    /// The group's sort key and its result.
    pub fn result(&self, select: &Select, key: &Value, group: &Group, scope: &Scope) -> Result<(Vec<u8>, Value)> {
        let is_of_mirror = self.is_of_mirror(scope);
        let value = |(state, aggregate): (&State, Aggregate)| {
            Ok(match (state, aggregate) {
                (State::Count(count), _) => (*count).into(),
                (State::Sum(sum), _) => sum_or_mean(sum, aggregate, is_of_mirror, group.rows)?,
                (State::Values(values), Aggregate::CountDistinct) => values.len().into(),
                (State::Values(values), Aggregate::Min) => values.keys().next().cloned().into(),
                (State::Values(values), _) => values.keys().next_back().cloned().into(),
                (State::Collected(values), _) => values.clone().into(),
            })
        };
        let values = group.states.iter().zip(self.aggregates()).map(value);
        self.result_from(select, key, values.collect::<Result<_>>()?, scope)
    }

    pub fn is_of_mirror(&self, scope: &Scope) -> bool {
        let columns = self.table.as_ref().and_then(|table| scope.source.columns(table));
        columns.is_some_and(|columns| columns.is_mirror())
    }

    /// The same as [`Self::result`], from the value of each aggregate.
    pub fn result_from(
        &self,
        select: &Select,
        key: &Value,
        values: Vec<Value>,
        scope: &Scope,
    ) -> Result<(Vec<u8>, Value)> {
        let mut slots: Vec<(Text, Value)> = key
            .elements()
            .iter()
            .enumerate()
            .map(|(at, value)| (slot("key", at), value.clone()))
            .collect();
        let is_of_mirror = self.is_of_mirror(scope);
        for (at, value) in values.into_iter().enumerate() {
            let value = if is_of_mirror { marked_as_mirrored(value) } else { value };
            slots.push((slot("aggregate", at), value));
        }
        let slots = Object::from(slots);
        let scope = Scope {
            group_slots: is_of_mirror.then_some(self),
            vars: Vars::Map(&slots, &scope.vars),
            ..*scope
        };
        let sort_key = self.ordering.key(&scope, key, Presorted::default())?;
        let mut result = finish(select, project(&self.projection, &scope)?, &scope)?;
        if is_of_mirror && matches!(self.projection, Projection::Fields { .. }) {
            result = result.into_partial_row();
        }
        Ok((sort_key.bytes, result))
    }
}

impl GroupSlots for Grouping {
    fn table(&self) -> Option<&Text> {
        self.table.as_ref()
    }

    fn expr_of(&self, slot: &str) -> Option<&Expr> {
        if let Some(at) = slot.strip_prefix("#key") {
            return self.keys.get(at.parse::<usize>().ok()?);
        }
        let at: usize = slot.strip_prefix("#aggregate")?.parse().ok()?;
        self.aggregates.get(at).map(|(_, input)| input)
    }
}

/// A key or an aggregate of a mirror's group, with the mark that gives it PostgreSQL's meaning.
pub fn marked_as_mirrored(value: Value) -> Value {
    if value.is_number() {
        value.with_origin(None)
    } else {
        value.of_mirror()
    }
}

/// Whether a least or greatest value takes this one into account.
pub fn may_be_extreme(value: &Value) -> bool {
    value.is_number() || value.as_nanos().is_some() || value.as_typed().is_some()
}

/// Of a group that has so many `rows`.
pub fn sum_or_mean(sum: &Sum, aggregate: Aggregate, is_of_mirror: bool, rows: usize) -> Result<Value> {
    match aggregate {
        // As in PostgreSQL, NULLs alone have no sum and no mean.
        _ if is_of_mirror && sum.is_empty() && rows > 0 => Ok(Value::Null),
        Aggregate::Sum if is_of_mirror => sum.total_of_mirror(),
        Aggregate::Sum => sum.total(),
        _ => sum.mean(),
    }
}

/// Functions of a whole column, whose argument is worked out row by row.
fn aggregate_named(name: &str) -> Option<Aggregate> {
    Some(match name {
        "count" => Aggregate::Count,
        "math::sum" => Aggregate::Sum,
        "math::mean" => Aggregate::Mean,
        "math::min" | "time::min" => Aggregate::Min,
        "math::max" | "time::max" => Aggregate::Max,
        "math::stddev" | "math::variance" | "math::median" | "math::mode" | "math::product" | "math::spread" => {
            Aggregate::Collect
        }
        "array::group" | "array::distinct" | "array::join" => Aggregate::Collect,
        _ => return None,
    })
}

/// The `x` of `array::len(array::distinct(x))`, or of `array::distinct(x).len()`.
fn distinct_count_of(expr: &Expr) -> Option<&Expr> {
    let list = match expr {
        Expr::Call(function, args) if function.name == "array::len" && args.len() == 1 => &args[0],
        Expr::Access(list, path) if matches!(&path[..], [Part::Method(name, args)] if name == "len" && args.is_empty()) => {
            list
        }
        _ => return None,
    };
    match list {
        Expr::Call(function, args) if function.name == "array::distinct" && args.len() == 1 => {
            Some(&args[0]).filter(|input| !has_aggregate(input))
        }
        _ => None,
    }
}

fn has_aggregate(expr: &Expr) -> bool {
    match expr {
        Expr::Call(function, args) => aggregate_named(function.name).is_some() || args.iter().any(has_aggregate),
        Expr::Binary(_, pair) => pair.iter().any(has_aggregate),
        Expr::Array(items) | Expr::And(items) | Expr::Or(items) | Expr::Block(items) | Expr::Custom(_, items) => {
            items.iter().any(has_aggregate)
        }
        Expr::Object(entries) => entries.iter().any(|(_, value)| has_aggregate(value)),
        Expr::If(branches, otherwise) => branches
            .iter()
            .flat_map(|(condition, body)| [condition, body])
            .chain(otherwise.as_deref())
            .any(has_aggregate),
        Expr::Access(inner, _) | Expr::Negate(inner) | Expr::Not(inner) => has_aggregate(inner),
        Expr::Cast(cast) => has_aggregate(&cast.1),
        _ => false,
    }
}
