//! Lowers a SELECT in SurrealQL to a plan that a node can keep.

use std::sync::Arc;

use super::select_call::SelectCall;
use super::viewer::Viewer;
use crate::budget::Budget;
use crate::error::{Error, Result, bail, unless_row_fails};
use crate::execute::Runner;
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Ordering;
use crate::plan::semi_join::SemiJoins;
use crate::plan::{Input, Output, Plan, Selection, Tables};
use crate::query::Scope;
use crate::query::syntax::{Expr, FieldPath, Order};
use crate::router::services::Services;
use crate::router::slice::Moment;
use crate::value::Value;

/// Finds the mistakes in a query that show without reading a row.
pub fn check(call: &SelectCall, viewer: &Viewer, at: &Moment, services: &Services, budget: &Budget) -> Result<()> {
    let runner = viewer.runner(at, services, budget).without_reads();
    call.in_scope(&runner, |outer| lower_checked(call, &runner, outer).map(drop))
}

/// Lowers a call, unless no node could keep its result.
fn lower_checked(call: &SelectCall, runner: &Runner, outer: &Scope) -> Result<Plan> {
    let plan = Plan::lower(
        &call.select,
        &[Value::Table(call.table.clone())],
        call.output,
        runner,
        outer,
    )?;
    if let Some(expr) = plan.grouping.as_ref().and_then(|grouping| grouping.collected()) {
        bail!(
            "SYNC cannot keep `{expr}` up to date for a group, since that takes every value of it. Name it in GROUP BY, or use count, math::sum, math::mean, math::min, math::max or array::len(array::distinct(…))"
        );
    }
    Ok(plan)
}

pub(super) fn lower(call: &SelectCall, runner: &Runner, outer: &Scope) -> Result<(Plan, Arc<Selection>)> {
    let mut plan = lower_checked(call, runner, outer)?;
    let mut selection = plan
        .selection()
        .cloned()
        .ok_or_else(|| Error::invalid("A live query runs on one table"))?;
    let scope = outer.inner();
    let key_ranges = selection.key_ranges(runner.visibility(&selection.table, &scope));
    if call.is_subquery() && call.output == Output::Results && plan.grouping.is_none() && plan.ordering.0.is_empty() {
        // The subquery gives an array, which must be in the order that running it would give.
        let natural = AccessPath::new(&selection.table, &key_ranges, ScanHints::default()).natural_order();
        let visibility = runner.visibility(&selection.table, &scope);
        let is_stored_in_order =
            |path: &FieldPath| visibility.shows_stored(path) && selection.table.is_stored_in_order(path);
        let Some(paths) = natural.filter(|paths| !key_ranges.has_nested_path() && paths.iter().all(is_stored_in_order))
        else {
            bail!("This subquery's rows come in no order that can be kept");
        };
        plan.ordering = Ordering(paths.iter().map(|path| Order::ascending(Expr::path(path))).collect());
    }
    let has_subquery = |condition: &Expr| condition.contains(|part| matches!(part, Expr::Select(_)));
    if key_ranges.has_nested_path() || has_subquery(&selection.rule.residual) || has_subquery(&selection.filter) {
        let run = |subquery: Expr, scope: &Scope| Ok(unless_row_fails(scope.eval(&subquery))?.map(Expr::Value));
        selection = with_semi_joins(&selection, runner, &scope, &run)?.into();
        plan.inputs = vec![Input::Scan {
            selection: selection.clone(),
            ids: None,
        }];
    }
    Ok((plan, selection))
}

/// Applies [`SemiJoins`] to the rule and to WHERE. `run` gets each subquery with the scope that it is for.
pub fn with_semi_joins(
    selection: &Selection,
    tables: &dyn Tables,
    scope: &Scope,
    run: &dyn Fn(Expr, &Scope) -> Result<Option<Expr>>,
) -> Result<Selection> {
    let table = &selection.table;
    let rewrite = |condition: &Expr, scope: &Scope| {
        let run = &|subquery| run(subquery, scope);
        SemiJoins { tables, table, run }.rewrite(condition)
    };
    let mut rule = selection.rule.clone();
    rule.residual = rewrite(&rule.residual, &scope.for_rule())?.into();
    let filter = rewrite(&selection.filter, scope)?;
    Ok(Selection {
        table: table.clone(),
        rule,
        filter,
        columns: selection.columns.clone(),
    })
}
