//! GROUP BY and HAVING.

use pg_query::NodeEnum;
use pg_query::protobuf::{Node, SelectStmt};

use super::binder::Binder;
use super::relation::Relation;
use super::scope::{Allowed, Collected, Item, Scope};
use super::select::Targets;
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{AggregateCall, AggregateKind, Column, Columns, Expr, SortKey, Step, Tree};

#[derive(Default)]
pub struct Grouping {
    keys: Vec<Typed>,
    having: Option<Expr>,
}

impl Collected {
    /// A query with an aggregate and no GROUP BY has one group.
    pub fn implied_grouping(&self) -> Option<Grouping> {
        (!self.aggregates.is_empty()).then(Grouping::default)
    }
}

/// The items of GROUP BY, where `(a, b)` is two.
fn flatten<'n>(nodes: &'n [Node], items: &mut Vec<&'n Node>) -> Result<()> {
    for node in nodes {
        match &node.node {
            Some(NodeEnum::RowExpr(row)) => flatten(&row.args, items)?,
            Some(NodeEnum::GroupingSet(set)) if set.content.is_empty() => {}
            Some(NodeEnum::GroupingSet(_)) => return Err(unsupported("ROLLUP, CUBE or GROUPING SETS")),
            _ => items.push(node),
        }
    }
    Ok(())
}

impl Binder<'_> {
    pub(super) fn grouping(
        &mut self,
        select: &SelectStmt,
        targets: &mut Targets,
        scope: &Scope,
    ) -> Result<Option<Grouping>> {
        if select.group_clause.is_empty() && select.having_clause.is_none() {
            return Ok(None);
        }
        let mut nodes = Vec::new();
        flatten(&select.group_clause, &mut nodes)?;
        let mut grouping = Grouping::default();
        for node in nodes {
            let output = match Self::names_input(node, scope)? {
                true => None,
                false => targets.referred_to(node, "GROUP BY")?,
            };
            let key = match output {
                Some(place) => {
                    targets.values[place] = self.known(targets.values[place].take())?;
                    self.copy(&targets.values[place])?
                }
                None => self.expr(node, &scope.allowing(Allowed::None, "GROUP BY"))?,
            };
            grouping.keys.push(self.known(key)?);
        }
        if let Some(having) = &select.having_clause {
            let scope = scope.allowing(Allowed::Aggregates, "HAVING");
            grouping.having = Some(self.condition(having, &scope, "HAVING")?);
        }
        Ok(Some(grouping))
    }

    /// Adds the step that groups, and makes all that comes after it read the groups.
    pub(super) fn group(
        &mut self,
        relation: &mut Relation,
        items: &[Item],
        mut grouping: Grouping,
        targets: &mut Targets,
        collected: &mut Collected,
    ) -> Result<()> {
        let of_rows: Columns = relation.steps.iter().flat_map(Step::outputs).collect();
        let mut keys = Vec::new();
        for key in &grouping.keys {
            let is_later = |column: &Column| collected.is_own(*column) && !of_rows.contains(column);
            if key.expr.free().iter().any(is_later) {
                fail!(
                    error::GROUPING_ERROR,
                    "aggregate, window and set-returning functions are not allowed in GROUP BY"
                );
            }
            let column = self.compute(&mut relation.steps, key.expr.clone());
            keys.push(SortKey::ascending(column, self.comparator(key)?));
        }
        let mut use_keys = |expr: &mut Expr| {
            let place = grouping
                .keys
                .iter()
                .position(|key| !key.expr.is_trivial() && key.expr.is_same_as(expr));
            if let Some(place) = place {
                *expr = Expr::Column(keys[place].column);
            }
            place.is_some()
        };
        let mut read = Columns::new();
        let later = (targets.values.iter_mut().map(|value| &mut value.expr))
            .chain(&mut grouping.having)
            .chain(collected.window_inputs.iter_mut().map(|(_, expr)| expr))
            .chain(collected.set_calls.iter_mut().flat_map(|(call, _)| &mut call.args));
        for expr in later {
            expr.rewrite(&mut use_keys);
            read.extend(expr.free());
        }
        for rows in &mut collected.set_relations {
            rows.steps.rewrite(&mut use_keys);
            read.extend(rows.steps.free());
        }
        read.retain(|column| of_rows.contains(column) && keys.iter().all(|key| key.column != *column));
        for column in &read {
            check_follows_from_keys(*column, items, &keys)?;
        }

        relation.compute_inputs(std::mem::take(&mut collected.aggregate_inputs));
        let mut calls = std::mem::take(&mut collected.aggregates);
        for call in &mut calls {
            if call.kind == AggregateKind::Fold && !call.is_distinct {
                call.order.extend(relation.total_order());
            }
        }
        if let ([], [call]) = (&keys[..], &calls[..]) {
            keep_only_extreme(relation, call, &of_rows);
        }
        relation.aggregate(keys, read.into_iter().collect(), calls);
        relation.steps.extend(grouping.having.map(Step::Filter));
        self.add_barrier(relation);
        Ok(())
    }
}

/// A column that is not grouped by can be used if its table's primary key is.
fn check_follows_from_keys(column: Column, items: &[Item], keys: &[SortKey]) -> Result<()> {
    let name_in = |item: &Item| {
        let named = item
            .columns
            .iter()
            .find(|named| named.value.expr == Expr::Column(column));
        named
            .map(|named| named.name.clone())
            .or((item.presence == Some(column)).then(|| "*".into()))
    };
    let is_grouped = |part: &Column| keys.iter().any(|key| key.column == *part);
    let mut owners = items.iter().filter(|item| name_in(item).is_some());
    if owners
        .clone()
        .any(|item| !item.primary_key.is_empty() && item.primary_key.iter().all(is_grouped))
    {
        return Ok(());
    }
    let owner = owners.next();
    let table = owner.and_then(|item| item.alias.clone()).unwrap_or_default();
    let name = owner.and_then(name_in).unwrap_or_default();
    fail!(
        error::GROUPING_ERROR,
        "column \"{table}.{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
    )
}

/// A lone `min` or `max` of a column needs only the first row in its order, which an index can find.
fn keep_only_extreme(relation: &mut Relation, call: &AggregateCall, of_rows: &Columns) {
    let is_extreme = matches!(call.kind, AggregateKind::Least | AggregateKind::Greatest);
    let ([key], None) = (&call.order[..], call.filter) else {
        return;
    };
    if !is_extreme || !of_rows.contains(&key.column) {
        return;
    }
    let descending = call.kind == AggregateKind::Greatest;
    relation
        .steps
        .push(Step::Filter(Expr::Column(key.column).null_test().negated()));
    relation.order = vec![SortKey {
        descending,
        nulls_first: !descending,
        ..key.clone()
    }];
    relation.keep_first_row();
}
