//! `EXPLAIN LIVE`: binds a query as a subscription would, and describes the plan that comes out.

use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::bind::{Binder, Bound, CallForm, SelectCall, Sharing, with_semi_joins};
use super::graph::Listening;
use super::index::IndexEntry;
use super::prepared::Prepared;
use super::profile::Indexing;
use super::query::Query;
use super::result::{Evaluator, ResultKind};
use super::services::Services;
use super::slice::Moment;
use super::watchers::{Watcher, Work};
use crate::budget::Budget;
use crate::catalog::{Space, Table};
use crate::error::Result;
use crate::execute::{Caller, Dependency, Runner};
use crate::object;
use crate::plan::access::{SortColumn, needs_full_scan};
use crate::plan::applies::{Apply, applies};
use crate::plan::explain::{Reread, full_reread, operators};
use crate::plan::links::{Links, likely_target};
use crate::plan::{Limit, Output, Plan, Selection, Tables};
use crate::query::syntax::{Action, Expr, Live};
use crate::query::{Inputs, KeyRanges, Kind, Source, Term};
use crate::sql::error::unexpected_type;
use crate::value::{Object, Text, Value};

pub fn explain(query: Arc<Query>, at: &Moment, services: &Services) -> Result<Value> {
    let budget = services.settings.budget_of(&query.caller);
    let catalog = at.view.definitions();
    if matches!(*query.live, Live::Sql(_)) {
        return explain_sql(&Prepared::new(query, catalog, services)?);
    }
    let footprint = query.footprint(catalog);
    let mut explained = object! {
        "kind" => query.kind_name(),
        "follows_links" => footprint.inputs.records,
        "clock" => footprint.inputs.clock,
        "shared" => footprint.identity_parts == Default::default(),
    };
    let (indexing, spaces) = if query.is_sync() {
        explain_result(
            &Prepared::new(query.clone(), catalog, services)?,
            at,
            services,
            &budget,
            &mut explained,
        )?
    } else {
        explain_watcher(&query, at, services, &budget, &mut explained)?
    };
    let is_read = |table: &&Arc<Table>| spaces.contains(&table.space) || footprint.inputs.tables.contains(table.name());
    let tables = catalog.tables(&query.caller.place).filter(is_read);
    explained.insert(
        "depends_on",
        tables.map(|table| Value::from(table.name().clone())).collect::<Value>(),
    );
    explained.insert("indexed", indexing.shapes.is_some());
    match indexing.shapes {
        Some(shapes) => explained.insert("index", shapes),
        None => explained.insert("reason", indexing.reason),
    }
    Ok(explained.into())
}

fn explain_sql(prepared: &Prepared) -> Result<Value> {
    let CallForm::Block(call) = &prepared.call.form else {
        return Err(unexpected_type());
    };
    let explained = object! {
        "kind" => prepared.query.kind_name(),
        "shared" => prepared.viewer.is_shared(),
        "plan" => call.block.explain(),
    };
    Ok(explained.into())
}

fn spaces<'a>(entries: &[IndexEntry], reads: impl Iterator<Item = &'a Dependency>) -> BTreeSet<Space> {
    let read = reads.filter_map(|dependency| match dependency {
        Dependency::Rows { space, .. } => Some(*space),
        _ => None,
    });
    entries.iter().map(|entry| entry.space).chain(read).collect()
}

fn explain_watcher(
    query: &Arc<Query>,
    at: &Moment,
    services: &Services,
    budget: &Budget,
    explained: &mut Object,
) -> Result<(Indexing, BTreeSet<Space>)> {
    let watcher = Watcher::without_members(query.clone(), Uuid::nil(), &Arc::default(), &at.view, services, budget)?;
    if watcher.shared_plan().is_some() {
        explained.insert(
            "shared",
            !watcher
                .narrowing()
                .is_some_and(|selection| names_user(selection, &query.caller)),
        );
    }
    if let Some(select) = query.select() {
        let runner = Work::new(query, services, budget).runner(&at.view, &at.view);
        let scope = runner.scope(&query.vars);
        let plan = Plan::lower(
            select,
            &[Value::Table(query.table.clone())],
            Output::Results,
            &runner,
            &scope,
        )?;
        if let Some(selection) = plan.selection() {
            let applies = applies(&runner, select, Some(&selection.filter), &selection.table, &[], &scope);
            // It is given each changed row, and reads none.
            let read = Vec::<Value>::new().into();
            explained.insert(
                "plan",
                operators(
                    &plan,
                    selection,
                    runner.visibility(&selection.table, &scope),
                    read,
                    &applies,
                ),
            );
        }
    }
    let dependencies = &watcher.dependencies;
    Ok((
        Indexing::of_watcher(&watcher),
        spaces(dependencies.own_table(), dependencies.traced()),
    ))
}

fn explain_result(
    prepared: &Prepared,
    at: &Moment,
    services: &Services,
    budget: &Budget,
    explained: &mut Object,
) -> Result<(Indexing, BTreeSet<Space>)> {
    let binder = Binder::new(at, services, budget);
    let bind = |sharing| {
        let (bound, reads) = binder.bind(&prepared.call, &prepared.viewer, sharing)?;
        match bound.form {
            Bound::Select(select) => Ok((select, reads)),
            Bound::Block(_) => Err(unexpected_type()),
        }
    };
    let (bound, reads) = bind(Sharing::BetweenUsers)?;
    let is_shared = bound.viewer.is_shared() && !names_user(&bound.selection, &prepared.query.caller);
    explained.insert("shared", is_shared);
    let (own, _) = bind(Sharing::OneUser)?;
    binder.evaluate(&own, None, |evaluator| {
        let Evaluator {
            plan,
            selection,
            runner,
            scope,
            ..
        } = *evaluator;
        let Listening {
            own_table: entries,
            linked: links,
        } = Listening::of(evaluator);
        let order = (plan.grouping.is_none() && plan.limit.count < usize::MAX)
            .then(|| plan.ordering.columns(evaluator.visibility()));
        let path = evaluator.access_path(&evaluator.key_ranges()?, order.as_deref());
        let read: Value = path.explain().into_iter().map(Value::from).collect();
        let pins = selection.pins(runner, &scope)?;
        let applies = applies(
            runner,
            &plan.select,
            Some(&selection.filter),
            &selection.table,
            &pins,
            &scope,
        );

        let shape: &str = ResultKind::of(plan).into();
        explained.insert("shape", shape);
        explained.insert("read", read.clone());
        explained.insert(
            "plan",
            operators(plan, selection, evaluator.visibility(), read, &applies),
        );
        let symbolic = prepared.viewer.runner(at, services, budget).without_reads();
        let rerun = rerun_after_rebinding(evaluator, &symbolic, &own.call)?
            .or_else(|| rerun_after_link_change(&selection.table, links.keys().map(|path| path[0].field.as_str())))
            .or_else(|| rerun_to_refill(evaluator, order.as_deref()));
        explained.insert("incremental", rerun.is_none());
        if let Some(rerun) = rerun {
            explained.insert("reruns", rerun);
        }
        if let Some(hint) = undeclared_link(&selection.table, &entries) {
            explained.insert("hint", hint);
        }
        let mut spaces = spaces(&entries, reads.iter().chain(links.values().flatten()));
        applies
            .iter()
            .for_each(|apply| apply.walk(&mut |apply: &Apply| _ = spaces.insert(apply.table.space)));
        Ok((
            Indexing::of(&entries, selection.narrows().then_some(selection), true),
            spaces,
        ))
    })
}

/// Whether the rule or WHERE has this user's id in it, so that no other user gets the same plan.
fn names_user(selection: &Selection, caller: &Caller) -> bool {
    let Some(user) = caller
        .identity
        .param("auth", &caller.place)
        .filter(|user| !user.is_none())
    else {
        return false;
    };
    let is_user = |part: &Expr| matches!(part, Expr::Value(value) if value.any_part(&mut |part| *part == user));
    selection.rule.residual.contains(is_user) || selection.filter.contains(is_user)
}

/// When what a plan was bound with changes, the rows between the old plan and the new are read.
fn rerun_after_rebinding(evaluator: &Evaluator, symbolic: &Runner, call: &SelectCall) -> Result<Option<String>> {
    let table = &evaluator.selection.table;
    let pins = evaluator.selection.pins(evaluator.runner, &evaluator.scope)?;
    let reread = call.in_scope(symbolic, |outer| {
        let scope = outer.inner();
        let rule = symbolic.visibility(table, &scope).fold_rule(Action::Select, &scope)?;
        let selection = Selection::under(
            symbolic,
            rule,
            table.clone(),
            evaluator.plan.select.filter.as_ref(),
            &scope,
        )?;
        let selection = with_semi_joins(&selection, symbolic, &scope, &|subquery, _| Ok(Some(subquery)))?;
        let can_change = |expr: &Expr| {
            let inputs = Inputs::of(expr, &|name| symbolic.function(name, &scope.for_rule()).ok());
            !inputs.row && (inputs.records || inputs.clock)
        };
        Result::<_>::Ok(full_reread(
            evaluator.runner,
            &selection,
            &pins,
            evaluator.visibility(),
            &can_change,
        ))
    })?;
    let when = "When the clock, a subquery or a record that a condition reads changes";
    Ok(reread.map(|reread| match reread {
        Reread::NeedsIndex(path) if path.len() == 1 => format!("{when}: define an index on {}", path[0]),
        Reread::NeedsIndex(path) => format!("{when}: define an index on each step of {}, in its own table", path.join(".")),
        Reread::Everything => format!(
            "{when}: that part is not a comparison of a field with a value. Make it one, or read the value from a param or $token"
        ),
    }))
}

/// When a linked record changes, the rows that link to it are read.
fn rerun_after_link_change<'a>(table: &Table, mut links: impl Iterator<Item = &'a str>) -> Option<String> {
    let field = links.find(|field| needs_full_scan(table, &KeyRanges::equals(field, Value::Null)))?;
    Some(format!("When a linked record changes: define an index on {field}"))
}

fn rerun_to_refill(evaluator: &Evaluator, order: Option<&[SortColumn]>) -> Option<String> {
    let key_ranges = evaluator.selection.key_ranges(evaluator.visibility());
    let is_read_in_order = evaluator.access_path(&key_ranges, Some(order?)).is_presorted();
    if is_read_in_order || evaluator.plan.limit == Limit::NONE {
        return None;
    }
    let is_linked = |path: &Vec<Text>| {
        path.len() > 1 && likely_target(evaluator.runner, &evaluator.selection.table, path).is_some()
    };
    if order?.iter().any(|column| column.path.as_ref().is_none_or(is_linked)) {
        return Some(
            "When the window runs short: no index serves this order. Order by fields of the row itself that are stored, and that no rule hides".into(),
        );
    }
    Some("When the window runs short: define an index on the fields that WHERE fixes, then those of ORDER BY".into())
}

/// The index follows only links whose table is known, and takes a row with any other link as a match.
fn undeclared_link(table: &Table, entries: &[IndexEntry]) -> Option<String> {
    let may_be_link = |term: &Term| {
        term.path.len() > 1 && !matches!(table.kind_at(&term.path[..1]), Some(Kind::Object | Kind::Shape(_)))
    };
    let unfollowed = entries.iter().filter(|entry| entry.links == Links::None);
    let mut branches = unfollowed.flat_map(|entry| entry.key_ranges.alternatives());
    let field = &branches.find(|terms| !terms.is_empty() && terms.iter().all(may_be_link))?[0].path[0];
    Some(format!(
        "Every change of a row whose {field} holds a link is tested, unless {field} is declared TYPE record<table>"
    ))
}
