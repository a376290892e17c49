//! Runs a plan once: streams rows from its inputs into groups, an order or straight into the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Dependency, Runner};
use crate::error::{Error, Result, bail};
use crate::object;
use crate::plan::group::{Group, Grouping};
use crate::plan::names::check_result_fields;
use crate::plan::order::{Found, Next, Texts, TopK};
use crate::plan::{Input, Output, Plan, Selection, Tables, targets};
use crate::query::projection::render;
use crate::query::syntax::{Path, Select};
use crate::query::{KeyRanges, Scope, edit};
use crate::value::Value;

/// About what a group takes, besides its key and its values.
const GROUP_WEIGHT: usize = 128;

type EachRow<'a> = &'a mut dyn FnMut(Value, Found) -> Result<Next>;

/// The result of a statement with `ONLY`.
pub fn only(mut results: Vec<Value>) -> Result<Value> {
    if results.len() > 1 {
        bail!("Expected a single result output when using the ONLY keyword");
    }
    Ok(results.pop().unwrap_or_default())
}

impl Runner<'_> {
    pub(super) fn run_select(&self, select: &Arc<Select>, output: Output, outer: &Scope) -> Result<Value> {
        let targets = targets(&select.from, outer)?;
        let plan = Plan::lower(select, &targets, output, self, outer)?;
        let scope = Scope {
            on_result: plan.inputs.iter().any(|input| matches!(input, Input::Value(_))),
            row_source: select.subquery(),
            ..outer.inside(select)
        };
        if let Some(Input::Value(row)) = plan.inputs.first() {
            check_result_fields(select, row, &scope)?;
        }
        if select.explain {
            return self.explain(&plan, &scope);
        }
        let results = match &plan.grouping {
            _ if output == Output::Count => return self.count_rows(&plan, &scope).map(Value::from),
            Some(grouping) => self.in_groups(&plan, grouping, &scope)?,
            None if plan.limit.end() == 0 => Vec::new(),
            None if plan.ordering.0.is_empty() => self.in_stored_order(&plan, &scope)?,
            None => self.in_order(&plan, &scope)?,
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

    fn count_rows(&self, plan: &Plan, scope: &Scope) -> Result<usize> {
        if let Some(count) = self.indexed_count(plan, scope)? {
            return Ok(count);
        }
        let mut count = 0;
        self.each_row(plan, scope, &mut |_, _| {
            count += 1;
            Ok(Next::Row)
        })?;
        Ok(count)
    }

    fn in_stored_order(&self, plan: &Plan, scope: &Scope) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        let mut seen = 0;
        let mut held = 0;
        self.each_row(plan, scope, &mut |row, _| {
            seen += 1;
            if seen > plan.limit.start {
                let result = render(&plan.select, &scope.on(&row))?;
                self.hold(&mut held, result.weight())?;
                results.push(result);
            }
            Ok(if seen < plan.limit.end() { Next::Row } else { Next::Stop })
        })?;
        Ok(results)
    }

    fn in_order(&self, plan: &Plan, scope: &Scope) -> Result<Vec<Value>> {
        let mut top = TopK::new(plan.limit.end());
        let mut held = 0;
        let mut arrivals = 0u64;
        let mut texts = Texts::default();
        self.each_row(plan, scope, &mut |row, found| {
            let mut key = plan.ordering.key(&scope.on(&row), row.field("id"), found.presorted)?;
            texts.add(key.texts)?;
            // Rows that are not records, or that are listed twice, keep the order that they came in.
            arrivals += 1;
            key.bytes.extend(arrivals.to_be_bytes());
            self.hold(&mut held, row.weight())?;
            let (next, dropped) = top.offer(key, row, found);
            held -= dropped.map_or(0, |row| row.weight());
            Ok(next)
        })?;
        let mut results = Vec::new();
        let mut held = 0;
        for row in top.items.into_values().skip(plan.limit.start) {
            let result = render(&plan.select, &scope.on(&row))?;
            self.hold(&mut held, result.weight())?;
            results.push(result);
        }
        Ok(results)
    }

    fn in_groups(&self, plan: &Plan, grouping: &Grouping, scope: &Scope) -> Result<Vec<Value>> {
        if let Some(results) = self.indexed_total(plan, grouping, scope)? {
            return Ok(results);
        }
        let mut groups = BTreeMap::<Value, Group>::new();
        let mut held = 0;
        if grouping.is_total() {
            groups.insert(Vec::new().into(), grouping.new_group());
        }
        self.each_row(plan, scope, &mut |row, _| {
            let contribution = grouping.contribution(&scope.on(&row))?;
            if !groups.contains_key(&contribution.key) {
                self.hold(&mut held, GROUP_WEIGHT + contribution.key.weight())?;
            }
            let group = groups.entry(contribution.key).or_insert_with(|| grouping.new_group());
            self.hold(&mut held, grouping.add(group, &contribution.inputs, false))?;
            Ok(Next::Row)
        })?;
        let results = groups
            .iter()
            .map(|(key, group)| grouping.result(&plan.select, key, group, scope));
        let sorted: BTreeMap<Vec<u8>, Value> = results.collect::<Result<_>>()?;
        Ok(sorted
            .into_values()
            .take(plan.limit.end())
            .skip(plan.limit.start)
            .collect())
    }

    /// Calls `each` with every permitted row that passes WHERE.
    fn each_row(&self, plan: &Plan, scope: &Scope, each: EachRow) -> Result<()> {
        let select = &plan.select;
        let mut each = |row: Value, found| {
            if select.split.is_empty() {
                each(row, found)
            } else {
                split(row, &select.split, scope, each)
            }
        };
        for input in &plan.inputs {
            let is_stopped = match input {
                Input::Scan { selection, ids } => self.each_stored_row(plan, selection, ids, scope, &mut each)?,
                Input::Value(row) => match &select.filter {
                    Some(filter) if !scope.on(row).test(filter)? => false,
                    _ => each(row.clone(), Found::default())? == Next::Stop,
                },
            };
            if is_stopped {
                break;
            }
        }
        Ok(())
    }

    /// Says whether `each` stopped it.
    fn each_stored_row(
        &self,
        plan: &Plan,
        selection: &Selection,
        ids: &Option<KeyRanges>,
        scope: &Scope,
        each: EachRow,
    ) -> Result<bool> {
        let visibility = self.visibility(&selection.table, scope);
        let key_ranges = ids.clone().unwrap_or_else(|| selection.key_ranges(visibility));
        let order = plan.early_stop().map(|ordering| ordering.columns(visibility));
        let path = self.access_path(&selection.table, &key_ranges, plan.hints(order.as_deref()), plan.limit)?;
        self.depend_on(|| Dependency::rows(selection.table.space, key_ranges, selection.stored_columns(visibility)))?;
        self.scan(&path, |stored, found| match selection.admit(self, &stored, scope)? {
            Some(row) if order.is_some() => each(row, found),
            Some(row) => each(
                row,
                Found {
                    range: found.range,
                    ..Found::default()
                },
            ),
            None => Ok(Next::Row),
        })
    }

    /// How each input would be read.
    pub(super) fn explain(&self, plan: &Plan, scope: &Scope) -> Result<Value> {
        if let Some(way) = self.explain_count(plan, scope)? {
            return Ok(vec![way].into());
        }
        let mut ways = Vec::new();
        for input in &plan.inputs {
            let Input::Scan { selection, ids } = input else {
                ways.push(object! { "operation" => "Iterate Value" });
                continue;
            };
            let visibility = self.visibility(&selection.table, scope);
            let key_ranges = ids.clone().unwrap_or_else(|| selection.key_ranges(visibility));
            let order = plan.early_stop().map(|ordering| ordering.columns(visibility));
            ways.extend(
                self.access_path(&selection.table, &key_ranges, plan.hints(order.as_deref()), plan.limit)?
                    .explain(),
            );
        }
        Ok(ways.into_iter().map(Value::from).collect())
    }
}

/// One row for each element of the arrays at `paths`.
fn split(row: Value, paths: &[Path], scope: &Scope, each: EachRow) -> Result<Next> {
    let Some((path, rest)) = paths.split_first() else {
        return each(row, Found::default());
    };
    let whole = scope.walk(&row, path)?;
    if whole.is_none() {
        return scope.budget().descend(|| split(row, rest, scope, each));
    }
    // An empty array keeps its row.
    let elements = if whole.members().is_empty() {
        std::slice::from_ref(&whole)
    } else {
        whole.members()
    };
    for element in elements {
        let with_element = edit::set(row.clone(), path, element, scope)?;
        if scope.budget().descend(|| split(with_element, rest, scope, each))? == Next::Stop {
            return Ok(Next::Stop);
        }
    }
    Ok(Next::Row)
}
