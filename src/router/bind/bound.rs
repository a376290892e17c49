//! A plan with all that does not depend on the row worked out, and the key that it is shared under.

use std::sync::Arc;

use super::call::Call;
use super::sharing::answers;
use super::viewer::{Viewer, add_selection};
use crate::budget::Budget;
use crate::error::{Error, Result, bail, unless_row_fails};
use crate::execute::{Runner, Subqueries, Trace, needs_identity};
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Ordering;
use crate::plan::semi_join::SemiJoins;
use crate::plan::subquery_fields::SubqueryFields;
use crate::plan::{Input, Output, Plan, Selection, Tables};
use crate::query::syntax::{Expr, FieldPath, Order};
use crate::query::{ColumnTypes, Scope};
use crate::router::result::{Evaluator, Recorder};
use crate::router::services::Services;
use crate::router::slice::Moment;
use crate::value::Value;
use crate::value::digest::Digest;

pub struct BoundPlan {
    pub call: Arc<Call>,
    pub plan: Plan,
    /// The one that `plan` reads.
    pub selection: Arc<Selection>,
    pub subquery_fields: SubqueryFields,
    pub viewer: Arc<Viewer>,
    /// Equal for plans that give the same result.
    pub key: u128,
}

/// Whom a plan may serve.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Every user whose rules come to the same, if it needs no more of them than that.
    BetweenUsers,
    OneUser,
}

/// Binds and evaluates plans at one position.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub at: &'a Moment,
    pub services: &'a Services,
    pub budget: &'a Budget,
    /// Without it, each subquery is run when it is met.
    pub subqueries: Option<&'a dyn Subqueries>,
}

impl<'a> Binder<'a> {
    pub fn new(at: &'a Moment, services: &'a Services, budget: &'a Budget) -> Self {
        Self {
            at,
            services,
            budget,
            subqueries: None,
        }
    }

    fn runner(&self, viewer: &'a Viewer) -> Runner<'a> {
        viewer
            .runner(self.at, self.services, self.budget)
            .with_subqueries(self.subqueries)
    }

    /// Gives the plan, and what was read to make it.
    pub fn bind(&self, call: &Arc<Call>, viewer: &'a Arc<Viewer>, sharing: Sharing) -> Result<(BoundPlan, Trace)> {
        let runner = self.runner(viewer);
        call.in_scope(&runner, |outer| {
            let (plan, mut reads) = runner.traced(|| lower(call, &runner, outer));
            let (plan, selection) = plan?;
            let mut shared = None;
            if sharing == Sharing::BetweenUsers {
                let (answers, more_reads) =
                    runner.traced(|| answers(&plan.select, &selection, &runner, &outer.inner()));
                if let Some(answers) = answers? {
                    shared = Some(Arc::new(Viewer::anyone_like(&viewer.caller, answers)));
                    reads.extend(more_reads);
                }
            }
            let viewer = match shared {
                Some(anyone) => anyone,
                None if viewer.is_shared() => return Err(needs_identity()),
                None => viewer.clone(),
            };
            let key = key(call, &plan, &selection, &viewer);
            Ok((
                BoundPlan {
                    call: call.clone(),
                    subquery_fields: SubqueryFields::of(&call.select),
                    plan,
                    selection,
                    viewer,
                    key,
                },
                reads,
            ))
        })
    }

    pub fn evaluate<T>(
        &self,
        bound: &'a BoundPlan,
        recorder: Option<Recorder>,
        work: impl FnOnce(&Evaluator) -> T,
    ) -> T {
        let runner = self.runner(&bound.viewer);
        bound.call.in_scope(&runner, |outer| {
            work(&Evaluator {
                runner: &runner,
                plan: &bound.plan,
                selection: &bound.selection,
                subquery_fields: &bound.subquery_fields,
                scope: outer.inner(),
                view: &self.at.view,
                recorder,
            })
        })
    }
}

/// Finds the mistakes in a query that show without reading a row.
pub fn check(call: &Call, viewer: &Viewer, at: &Moment, services: &Services, budget: &Budget) -> Result<()> {
    let runner = viewer.runner(at, services, budget).without_reads();
    call.in_scope(&runner, |outer| lower_checked(call, &runner, outer).map(drop))
}

/// Lowers a call, unless no node could keep its result.
fn lower_checked(call: &Call, runner: &Runner, outer: &Scope) -> Result<Plan> {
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

fn lower(call: &Call, runner: &Runner, outer: &Scope) -> Result<(Plan, Arc<Selection>)> {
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
            |path: &FieldPath| visibility.shows_stored(path) && selection.table.key_order(path).is_none();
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

fn key(call: &Call, plan: &Plan, selection: &Selection, viewer: &Viewer) -> u128 {
    let mut key = Digest::default();
    key.number(call.key);
    key.number(viewer.key);
    key.number(plan.limit.start as u128);
    key.number(plan.limit.count as u128);
    add_selection(&mut key, selection);
    key.finish()
}

impl BoundPlan {
    /// Whether a node of this plan can be turned into one of the other, by evaluating the rows between them.
    pub fn can_become(&self, other: &Self) -> bool {
        self.plan.limit == other.plan.limit && self.plan.ordering == other.plan.ordering
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.selection.filter.constants() + self.selection.rule.residual.constants()
    }
}
