//! Lowers a SELECT to a plan.

use std::ops::Bound;
use std::sync::Arc;

use super::access::{ScanHints, SortColumn};
use super::grants::check_grants;
use super::group::Grouping;
use super::names::{check_columns, check_from};
use super::order::Ordering;
use super::selection::{Selection, Tables};
use crate::catalog::Table;
use crate::error::{Error, Result, bail};
use crate::query::syntax::{Expr, Operator, Projection, RowPaths, Select};
use crate::query::{ColumnTypes, KeyRanges, Kind, Scope};
use crate::value::{Range, RecordId, Text, Value};

#[derive(Debug)]
pub struct Plan {
    /// For the clauses that are evaluated as they were written: the projection, SPLIT, OMIT and FETCH.
    pub select: Arc<Select>,
    /// One after another.
    pub inputs: Vec<Input>,
    pub grouping: Option<Box<Grouping>>,
    pub ordering: Ordering,
    pub limit: Limit,
    pub output: Output,
}

#[derive(Debug)]
pub enum Input {
    Scan {
        selection: Arc<Selection>,
        /// Set if FROM names a record or a range of them.
        ids: Option<KeyRanges>,
    },
    /// Something in FROM that is not stored, such as a subquery's row.
    Value(Value),
}

/// What the plan makes of its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// An array of results or, with `ONLY`, the one result.
    Results,
    /// Their number: `count(SELECT …)`.
    Count,
}

/// START and LIMIT.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub start: usize,
    pub count: usize,
}

impl Limit {
    pub const NONE: Self = Self {
        start: 0,
        count: usize::MAX,
    };

    /// How many rows it takes to fill the result, those that START skips included.
    pub fn end(self) -> usize {
        self.start.saturating_add(self.count)
    }

    fn of(select: &Select, scope: &Scope) -> Result<Self> {
        let number = |clause: &str, expr: &Option<Expr>, absent: usize| {
            let Some(expr) = expr else { return Ok(absent) };
            let value = scope.eval(expr)?;
            let number = value.as_int().and_then(|number| usize::try_from(number).ok());
            number.ok_or_else(|| {
                Error::invalid(format_args!(
                    "{clause} takes a whole number from 0 up, not {}",
                    value.brief()
                ))
            })
        };
        let start = number("START", &select.start, 0)?;
        let count = number("LIMIT", &select.limit, usize::MAX)?;
        // A second row is enough to know that ONLY fails.
        Ok(Self {
            start,
            count: if select.only { count.min(2) } else { count },
        })
    }
}

impl Output {
    /// Whether `count` of this SELECT is the number of rows that it finds: each gives one truthy result.
    pub fn can_count(select: &Select) -> bool {
        let is_field = |expr: &Expr| matches!(expr, Expr::Path(path) if path.len() == 1);
        let is_truthy = match &select.projection {
            Projection::Value(field) => field.expr == Expr::field("id"),
            Projection::Fields { fields, .. } => fields.iter().all(|field| is_field(&field.expr)),
            Projection::Diff => false,
        };
        let has_only_where = select.group.is_none()
            && select.split.is_empty()
            && select.order.is_empty()
            && select.nearest().is_none()
            && select.omit.is_empty()
            && select.fetch.is_empty()
            && select.limit.is_none()
            && select.start.is_none()
            && select.timeout.is_none()
            && !select.only
            && !select.explain;
        is_truthy && has_only_where && select.table().is_some()
    }
}

impl Plan {
    /// `targets` is what FROM gave. `outer` is the scope that the SELECT stands in.
    pub fn lower(
        select: &Arc<Select>,
        targets: &[Value],
        output: Output,
        tables: &dyn Tables,
        outer: &Scope,
    ) -> Result<Self> {
        let scope = outer.inside(select);
        // Inside another query, `FROM a.b` may be a path from its row.
        if outer.row.is_none()
            && !targets
                .iter()
                .any(|target| matches!(target, Value::Table(_) | Value::Record(..)))
        {
            check_from(select, tables)?;
        }
        let limit = Limit::of(
            select,
            &Scope {
                row: outer.row,
                ..scope
            },
        )?;
        // A variable or a link may be missing, but a written NONE is a mistake.
        if select.only
            && let [Expr::Value(written)] = &select.from[..]
            && written.is_nullish()
        {
            bail!("SELECT … FROM ONLY needs a record, but found {written}");
        }
        let (select, limit) = match select.nearest() {
            Some(nearest) => {
                let (select, limit) = super::nearest::rewritten(select, nearest, targets, limit, &scope)?;
                (&Arc::new(select), limit)
            }
            None => (select, limit),
        };
        let grouping = Grouping::of(select)?.map(Box::new);
        let columns = match (output, &select.filter) {
            (Output::Count, filter) => RowPaths::of(filter.as_ref().unwrap_or(&Expr::TRUE)).columns(),
            (Output::Results, _) => select.summary().columns.clone(),
        };
        let inputs = lower_inputs(targets, |name| {
            let table = tables.table(name)?;
            check_grants(tables, select, &table, &scope)?;
            if table.mirror.is_some() {
                check_columns(select, &table, &scope)?;
            }
            Selection::new(tables, table, select.filter.as_ref(), columns.clone(), &scope)
        })?;
        let ordering = if grouping.is_some() {
            Ordering::default()
        } else {
            Ordering::of(select)
        };
        Ok(Self {
            select: select.clone(),
            inputs,
            grouping,
            ordering,
            limit,
            output,
        })
    }

    /// A plan that only finds rows, as UPDATE and DELETE do.
    pub fn finding(select: Select, targets: &[Value], selection: impl Fn(&str) -> Result<Selection>) -> Result<Self> {
        Ok(Self {
            select: select.into(),
            inputs: lower_inputs(targets, selection)?,
            grouping: None,
            ordering: Ordering::default(),
            limit: Limit::NONE,
            output: Output::Results,
        })
    }

    /// Its selection, if it reads one table and nothing else.
    pub fn selection(&self) -> Option<&Arc<Selection>> {
        match &self.inputs[..] {
            [Input::Scan { selection, ids: None }] => Some(selection),
            _ => None,
        }
    }

    pub fn hints<'a>(&'a self, order: Option<&'a [SortColumn]>) -> ScanHints<'a> {
        ScanHints {
            order,
            indexes: self.select.indexes.as_deref(),
        }
    }

    /// The order, if reading in it would let the scan stop early.
    pub fn early_stop(&self) -> Option<&Ordering> {
        let is_limited = self.select.limit.is_some() && !self.ordering.0.is_empty();
        let is_one_scan = self.inputs.len() == 1 && self.select.split.is_empty();
        (is_limited && is_one_scan).then_some(&self.ordering)
    }
}

fn lower_inputs(targets: &[Value], selection: impl Fn(&str) -> Result<Selection>) -> Result<Vec<Input>> {
    let mut inputs = Vec::with_capacity(targets.len());
    // A list of records is mostly of one table, which is then planned once.
    let mut selections: Vec<Arc<Selection>> = Vec::new();
    for target in targets {
        let (name, id) = match target {
            _ if target.is_nullish() => continue,
            Value::Table(name) => (name, None),
            Value::Record(id, _) => (id.table(), Some(id)),
            other => {
                inputs.push(Input::Value(other.clone()));
                continue;
            }
        };
        let selection = match selections.iter().find(|known| known.table.name() == name) {
            Some(known) => known.clone(),
            None => {
                let planned = Arc::new(selection(name)?);
                selections.push(planned.clone());
                planned
            }
        };
        let id = id.map(|id| selection.table.matching_id(id));
        inputs.push(match id {
            Some(id) if let Some(test) = test_of_collated_range(&selection.table, &id) => Input::Scan {
                selection: Arc::new(Selection {
                    table: selection.table.clone(),
                    rule: selection.rule.clone(),
                    filter: Expr::And(vec![test, selection.filter.clone()]),
                    columns: selection.columns.clone(),
                }),
                ids: Some(KeyRanges::everything()),
            },
            _ => Input::Scan {
                selection,
                ids: id.as_ref().map(id_ranges),
            },
        });
    }
    Ok(inputs)
}

/// What each row must pass to be in a range of ids, if the range's rows are not stored side by side.
fn test_of_collated_range(table: &Table, id: &RecordId) -> Option<Expr> {
    let Value::Range(keys) = id.key() else { return None };
    let order = table.key_order(&["id".into()])?;
    // The parts that both ends start with are only tested for equality.
    let ends: Vec<&[Value]> = keys.bounds().map(Value::elements).collect();
    let shared = match ends[..] {
        [start, end] => start.iter().zip(end).take_while(|(a, b)| a == b).count(),
        _ => 0,
    };
    let is_collated = |(part, column_type): (&Value, &Option<_>)| column_type.is_some() && part.as_text().is_some();
    let has_collated_part = |end: &&[Value]| end.iter().zip(order.iter()).skip(shared).any(is_collated);
    ends.iter().any(has_collated_part).then(|| {
        let ids = Expr::Coerce((Kind::Any, Expr::Value(ids_in(id.table(), keys))).into());
        Expr::binary(Expr::field("id"), Operator::In, ids)
    })
}

/// What a statement acts on, with arrays spread out.
pub fn targets(exprs: &[Expr], outer: &Scope) -> Result<Vec<Value>> {
    let scope = Scope {
        parent: outer.row,
        ..*outer
    };
    let mut targets = Vec::with_capacity(exprs.len());
    for expr in exprs {
        targets.extend_from_slice(scope.eval(expr)?.elements());
    }
    Ok(targets)
}

/// Covers one id, or a range of them.
pub fn id_ranges(id: &RecordId) -> KeyRanges {
    let Value::Range(keys) = id.key() else {
        return KeyRanges::equals("id", id.clone().into());
    };
    let ids = Expr::Value(ids_in(id.table(), keys));
    KeyRanges::of(&Expr::binary(Expr::field("id"), Operator::In, ids), &|_| true)
}

fn ids_in(table: &Text, keys: &Range) -> Value {
    let bound = |bound: &Bound<Value>| {
        bound
            .as_ref()
            .map(|key| RecordId::new(table.clone(), key.without_origin()).into())
    };
    let ids = Range {
        start: bound(&keys.start),
        end: bound(&keys.end),
    };
    ids.into()
}
