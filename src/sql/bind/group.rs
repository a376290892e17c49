//! GROUP BY and HAVING.

use pg_query::protobuf::{Node, SelectStmt};

use super::binder::Binder;
use super::grouping_sets::{self, Groupings, KeySet};
use super::relation::Relation;
use super::scope::{Allowed, Collected, Item, Scope};
use super::select::{MAX_OUTPUTS, Targets, place_among};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{AggregateCall, AggregateKind, Column, Columns, Expr, SortKey, Step, Tree};

pub struct Grouping {
    /// Each is there once.
    keys: Vec<Typed>,
    /// There is just one, with all keys, unless the query has ROLLUP, CUBE or GROUPING SETS.
    sets: Vec<KeySet>,
    having: Option<Expr>,
}

impl Collected {
    /// A query with an aggregate and no GROUP BY has one group.
    pub fn implied_grouping(&self) -> Option<Grouping> {
        let is_grouped = !self.aggregates.is_empty() || !self.grouping_calls.is_empty();
        is_grouped.then(|| Grouping {
            keys: Vec::new(),
            sets: vec![KeySet::new()],
            having: None,
        })
    }
}

impl Grouping {
    fn is_in_every_set(&self, place: usize) -> bool {
        self.sets.iter().all(|set| set.contains(&place))
    }

    /// The places among the keys of the arguments of a `GROUPING(…)`.
    fn places_of(&self, arguments: &[Expr]) -> Result<Vec<usize>> {
        let place_of = |argument| self.keys.iter().position(|key| key.expr.is_same_as(argument));
        match arguments.iter().map(place_of).collect() {
            Some(places) => Ok(places),
            None => fail!(
                error::GROUPING_ERROR,
                "arguments to GROUPING must be grouping expressions of the associated query level"
            ),
        }
    }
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
        let mut keys = Vec::new();
        let budget = self.budget;
        let mut place_of = |node: &Node| {
            let key = self.group_key(node, targets, scope)?;
            if keys.len() == MAX_OUTPUTS {
                fail!(error::PROGRAM_LIMIT_EXCEEDED, "GROUP BY may have {MAX_OUTPUTS} keys");
            }
            Ok(place_among(&mut keys, key))
        };
        let mut sets = grouping_sets::expand(&select.group_clause, &mut place_of, budget)?;
        if select.group_distinct {
            sets.sort();
            sets.dedup();
        }
        let mut having = None;
        if let Some(condition) = &select.having_clause {
            let scope = scope.allowing(Allowed::Aggregates, "HAVING");
            having = Some(self.condition(condition, &scope, "HAVING")?);
        }
        Ok(Some(Grouping { keys, sets, having }))
    }

    fn group_key(&mut self, node: &Node, targets: &mut Targets, scope: &Scope) -> Result<Typed> {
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
        self.known(key)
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
        let mut common_keys = Vec::new();
        for (place, key) in grouping.keys.iter().enumerate() {
            let is_later = |column: &Column| collected.is_own(*column) && !of_rows.contains(column);
            if key.expr.free().iter().any(is_later) {
                fail!(
                    error::GROUPING_ERROR,
                    "aggregate, window and set-returning functions are not allowed in GROUP BY"
                );
            }
            let column = self.compute(&mut relation.steps, key.expr.clone());
            if grouping.is_in_every_set(place) {
                common_keys.push(column);
            } else {
                grouping_sets::check_key(&key.expr, column)?;
            }
            keys.push(SortKey::ascending(column, self.comparator(key)?));
        }
        let is_repeated = |place: usize| keys[..place].iter().any(|other| other.column == keys[place].column);
        if grouping.sets.len() > 1 && (0..keys.len()).any(is_repeated) {
            return Err(unsupported(
                "One column under two types or collations, in grouping sets,",
            ));
        }
        let mut masks = Vec::new();
        for (column, arguments) in &collected.grouping_calls {
            masks.push((*column, grouping.places_of(arguments)?));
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
            check_follows_from_keys(*column, items, &common_keys)?;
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
        let carried = read.into_iter().collect();
        if let [set] = &grouping.sets[..] {
            relation.aggregate(keys, carried, calls);
            for (column, arguments) in masks {
                let mask = grouping_sets::mask(&arguments, set);
                relation.steps.push(Step::Compute(column, mask));
            }
        } else {
            let groupings = Groupings {
                keys,
                sets: grouping.sets,
                carried,
                calls,
                masks,
            };
            *relation = self.unite_groupings(relation, &groupings)?;
        }
        relation.steps.extend(grouping.having.map(Step::Filter));
        self.add_barrier(relation, collected.first_column);
        Ok(())
    }
}

/// A column that is not grouped by can be used if its table's primary key is.
fn check_follows_from_keys(column: Column, items: &[Item], keys: &[Column]) -> Result<()> {
    let name_in = |item: &Item| {
        let named = item
            .columns
            .iter()
            .find(|named| named.value.expr == Expr::Column(column));
        named
            .map(|named| named.name.clone())
            .or((item.presence == Some(column)).then(|| "*".into()))
    };
    let is_grouped = |part: &Column| keys.contains(part);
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
