//! SELECT: streams rows from its targets into groups, an order or straight into the result.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::group::{Group, Grouping};
use super::order::{Ordering, SortKey, Top};
use super::plan::{Plan, Sorted, Wishes};
use super::{Next, Runner, Selection, Watch};
use crate::error::{Error, Result, bail};
use crate::object;
use crate::query::projection::render;
use crate::query::syntax::{Expr, Operator, Path, Projection, Select};
use crate::query::{Cover, Scope, edit};
use crate::value::{Range, RecordId, Text, Value};

type Each<'a> = &'a mut dyn FnMut(Value, Sorted, usize) -> Result<Next>;

/// START, and LIMIT (`usize::MAX` for none).
pub fn window_bounds(select: &Select, scope: &Scope) -> Result<(usize, usize)> {
    let number = |clause: &str, expr: &Option<Expr>, absent: usize| match expr
        .as_ref()
        .map(|expr| scope.eval(expr))
        .transpose()?
    {
        None => Ok(absent),
        Some(value) => value.as_int().and_then(|n| n.try_into().ok()).ok_or_else(|| {
            Error::invalid(format_args!("{clause} takes a whole number from 0 up, not {}", value.brief()))
        }),
    };
    Ok((number("START", &select.start, 0)?, number("LIMIT", &select.limit, usize::MAX)?))
}

/// Covers one id, or a range of them.
pub(super) fn id_cover(id: &RecordId) -> Cover {
    let Value::Range(keys) = id.key() else { return Cover::equals("id", id.clone().into()) };
    let bound = |bound: &Bound<Value>| bound.as_ref().map(|key| RecordId::new(id.table().clone(), key.clone()).into());
    let ids = Range { start: bound(&keys.start), end: bound(&keys.end) };
    Cover::of(&Expr::binary(Expr::field("id"), Operator::In, Expr::Value(ids.into())), &|_| true)
}

/// A target's table and, if it names ids, their cover.
fn stored_target(target: &Value) -> Option<(&Text, Option<Cover>)> {
    match target {
        Value::Table(name) => Some((name, None)),
        Value::Record(id, _) => Some((id.table(), Some(id_cover(id)))),
        _ => None,
    }
}

/// What a statement acts on, with arrays spread out.
pub(super) fn targets(exprs: &[Expr], outer: &Scope) -> Result<Vec<Value>> {
    let scope = Scope { parent: outer.row, ..*outer };
    let mut targets = Vec::with_capacity(exprs.len());
    for expr in exprs {
        targets.extend_from_slice(scope.eval(expr)?.elements());
    }
    Ok(targets)
}

/// The result of a statement with `ONLY`.
pub(super) fn only(mut results: Vec<Value>) -> Result<Value> {
    if results.len() > 1 {
        bail!("Expected a single result output when using the ONLY keyword");
    }
    Ok(results.pop().unwrap_or_default())
}

/// Whether only the first rows of one table's order are wanted.
fn stops_early(select: &Select, targets: &[Value]) -> bool {
    select.limit.is_some()
        && !select.order.is_empty()
        && select.group.is_none()
        && select.split.is_empty()
        && targets.len() == 1
}

impl Runner<'_> {
    pub(super) fn run_select(&self, select: &Select, outer: &Scope) -> Result<Value> {
        let targets = targets(&select.from, outer)?;
        let scope = Scope { on_identity: outer.selects_identity(select), ..outer.inner() };
        let (start, limit) = window_bounds(select, &Scope { row: outer.row, ..scope })?;
        // A second row is enough to know that ONLY fails.
        let room = start.saturating_add(if select.only { limit.min(2) } else { limit });
        if select.only && matches!(&targets[..], [target] if target.is_nullish()) {
            bail!("SELECT … FROM ONLY needs a record, but found {}", targets[0]);
        }
        if select.explain {
            let ordering = stops_early(select, &targets).then(|| Ordering::of(select));
            let selection = |name: &str| Selection::new(self, self.table(name)?, select.filter.as_ref(), &scope);
            return self.explain(&targets, selection, ordering.as_ref(), select.indexes.as_deref(), &scope);
        }
        let results = match Grouping::of(select)? {
            Some(grouping) => {
                self.grouped(select, &grouping, &targets, &scope)?.into_values().take(room).skip(start).collect()
            }
            None if room == 0 => {
                self.each_row(select, &targets, None, &scope, &mut |_, _, _| Ok(Next::Stop)).map(|()| Vec::new())?
            }
            None if select.order.is_empty() => self.in_stored_order(select, &targets, start, room, &scope)?,
            None => self.in_order(select, &targets, start, room, &scope)?,
        };
        if select.only { only(results) } else { Ok(results.into()) }
    }

    /// Counts against what one statement may hold.
    pub(super) fn hold(&self, held: &mut usize, more: usize) -> Result<()> {
        *held = held.saturating_add(more);
        if *held > self.settings.transaction_size {
            return Err(Error::limit(
                "The statement holds too many rows at once. Add a LIMIT, or RETURN NONE",
                "limits.transaction_size",
            ));
        }
        Ok(())
    }

    fn in_stored_order(
        &self,
        select: &Select,
        targets: &[Value],
        start: usize,
        room: usize,
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let (mut results, mut seen, mut held) = (Vec::new(), 0, 0);
        self.each_row(select, targets, None, scope, &mut |row, _, _| {
            seen += 1;
            if seen > start {
                let result = render(select, &scope.on(&row))?;
                self.hold(&mut held, result.weight())?;
                results.push(result);
            }
            Ok(if seen < room { Next::Row } else { Next::Stop })
        })?;
        Ok(results)
    }

    fn in_order(
        &self,
        select: &Select,
        targets: &[Value],
        start: usize,
        room: usize,
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let (ordering, mut top, mut held, mut arrival) = (Ordering::of(select), Top::new(room), 0, 0u64);
        self.each_row(
            select,
            targets,
            Some(&ordering).filter(|_| stops_early(select, targets)),
            scope,
            &mut |row, sorted, leg| {
                let (mut key, mark) = ordering.key(&scope.on(&row), row.field("id"), sorted.fields)?;
                // Rows that are not records, or that are listed twice, keep the order that they came in.
                arrival += 1;
                key.extend(arrival.to_be_bytes());
                self.hold(&mut held, row.weight())?;
                let (next, dropped) = top.offer((key, mark), row, sorted, leg);
                held -= dropped.map_or(0, |row| row.weight());
                Ok(next)
            },
        )?;
        held = 0;
        let rendered = top.items.into_values().skip(start).map(|row| {
            render(select, &scope.on(&row)).and_then(|result| self.hold(&mut held, result.weight()).map(|()| result))
        });
        rendered.collect()
    }

    fn grouped(
        &self,
        select: &Select,
        grouping: &Grouping,
        targets: &[Value],
        scope: &Scope,
    ) -> Result<BTreeMap<SortKey, Value>> {
        let (mut groups, mut held) = (BTreeMap::<Value, Group>::new(), 0);
        let total = || Value::from(Vec::new());
        match targets {
            [Value::Table(table)] if grouping.only_counts() && select.split.is_empty() => {
                drop(groups.insert(total(), grouping.counted(self.tally(select, table, scope)?)))
            }
            _ => self.each_row(select, targets, None, scope, &mut |row, _, _| {
                let contribution = grouping.contribution(&scope.on(&row))?;
                let new = if groups.contains_key(&contribution.key) { 0 } else { 128 + contribution.key.weight() };
                let group = groups.entry(contribution.key).or_insert_with(|| grouping.new_group());
                self.hold(&mut held, new + grouping.add(group, &contribution.inputs, false)).map(|()| Next::Row)
            })?,
        }
        if grouping.is_total() {
            groups.entry(total()).or_insert_with(|| grouping.new_group());
        }
        groups.iter().map(|(key, group)| grouping.result(select, key, group, scope)).collect()
    }

    /// For `count(SELECT …)`, where every row gives one truthy result.
    pub(super) fn count_rows(&self, select: &Select, outer: &Scope) -> Result<Option<usize>> {
        let truthy = match &select.projection {
            Projection::Value(field) => field.expr == Expr::field("id"),
            Projection::Fields { fields, .. } => {
                fields.iter().all(|field| matches!(&field.expr, Expr::Path(path) if path.len() == 1))
            }
            Projection::Diff => false,
        };
        let bare = || Select {
            projection: select.projection.clone(),
            from: select.from.clone(),
            filter: select.filter.clone(),
            ..Select::default()
        };
        match &select.from[..] {
            [Expr::Value(Value::Table(table))] if truthy && *select == bare() => {
                self.tally(select, table, &outer.inner()).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn tally(&self, select: &Select, table: &str, scope: &Scope) -> Result<usize> {
        let selection = Selection::new(self, self.table(table)?, select.filter.as_ref(), scope)?;
        let counted = self.tallies.and_then(|_| selection.closed(self, scope)).map(Arc::new);
        let watch = Watch { space: selection.table.space, cover: selection.cover(self, scope), counted };
        let counting = || {
            let (plan, mut count) = (
                Plan::new(&selection.table, &watch.cover, Wishes { order: None, indexes: select.indexes.as_deref() }),
                0,
            );
            let scanned = self.scan(&plan, |stored, _, _| {
                count += usize::from(selection.admit(self, &stored, scope)?.is_some());
                Ok(Next::Row)
            });
            scanned.map(|_| count)
        };
        let count =
            self.tallies.filter(|_| watch.counted.is_some()).and_then(|known| known(&watch)).map_or_else(counting, Ok);
        // A count that failed must still be watched, as plain rows.
        self.watch(|| (Watch { counted: watch.counted.filter(|_| count.is_ok()), ..watch }, count.clone().ok()))?;
        count
    }

    /// Calls `each` with every permitted row that passes WHERE. `limited` is the order, if only its first rows are wanted.
    fn each_row(
        &self,
        select: &Select,
        targets: &[Value],
        limited: Option<&Ordering>,
        scope: &Scope,
        each: Each,
    ) -> Result<()> {
        let mut each = |row: Value, sorted, leg| {
            if select.split.is_empty() { each(row, sorted, leg) } else { split(row, &select.split, scope, each) }
        };
        let mut last: Option<Selection> = None;
        for target in targets.iter().filter(|target| !target.is_nullish()) {
            let Some((name, ids)) = stored_target(target) else {
                let passes = select.filter.as_ref().map_or(Ok(true), |filter| scope.on(target).test(filter))?;
                if passes && matches!(each(target.clone(), Sorted::default(), 0)?, Next::Stop) {
                    break;
                }
                continue;
            };
            let selection = match last.take().filter(|last| last.table.name() == name) {
                Some(selection) => selection,
                None => Selection::new(self, self.table(name)?, select.filter.as_ref(), scope)?,
            };
            let cover = ids.unwrap_or_else(|| selection.cover(self, scope));
            let order = limited.map(|ordering| ordering.wanted(self.sight(&selection.table, scope)));
            let plan = Plan::new(
                &selection.table,
                &cover,
                Wishes { order: order.as_deref(), indexes: select.indexes.as_deref() },
            );
            self.watch(|| (Watch { space: selection.table.space, cover, counted: None }, None))?;
            let stopped = self.scan(&plan, |stored, sorted, leg| match selection.admit(self, &stored, scope)? {
                Some(row) => each(row, if order.is_some() { sorted } else { Sorted::default() }, leg),
                None => Ok(Next::Row),
            })?;
            if stopped {
                break;
            }
            last = Some(selection);
        }
        Ok(())
    }

    /// How each target would be read.
    pub(super) fn explain(
        &self,
        targets: &[Value],
        selection: impl Fn(&str) -> Result<Selection>,
        limited: Option<&Ordering>,
        indexes: Option<&[Text]>,
        scope: &Scope,
    ) -> Result<Value> {
        let mut ways = Vec::new();
        for target in targets {
            let Some((name, ids)) = stored_target(target) else {
                ways.push(object! { "operation" => "Iterate Value" });
                continue;
            };
            let selection = selection(name)?;
            let cover = ids.unwrap_or_else(|| selection.cover(self, scope));
            let order = limited.map(|ordering| ordering.wanted(self.sight(&selection.table, scope)));
            ways.extend(Plan::new(&selection.table, &cover, Wishes { order: order.as_deref(), indexes }).explain());
        }
        Ok(ways.into_iter().map(Value::from).collect())
    }
}

/// One row for each element of the arrays at `paths`.
fn split(row: Value, paths: &[Path], scope: &Scope, each: Each) -> Result<Next> {
    let Some((path, rest)) = paths.split_first() else { return each(row, Sorted::default(), 0) };
    let whole = scope.walk(&row, path)?;
    // An empty array keeps its row.
    let elements = if whole.elements().is_empty() { std::slice::from_ref(&whole) } else { whole.elements() };
    for element in elements {
        let next =
            scope.budget().descend(|| split(edit::set(row.clone(), path, element, scope)?, rest, scope, each))?;
        if matches!(next, Next::Stop) {
            return Ok(next);
        }
    }
    Ok(Next::Row)
}
