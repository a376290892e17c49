//! Joins. An inner one is the steps of both sides and then a filter.

use std::collections::BTreeMap;

use pg_query::protobuf::{JoinExpr, JoinType};

use super::ast;
use super::binder::Binder;
use super::from::FromItem;
use super::names::{only_named, shown_columns};
use super::relation::{Output, Relation};
use super::scope::{Item, Named, Scope};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::builtins::Comparison;
use crate::sql::error::{self, fail};
use crate::sql::plan::{Column, Columns, Expr, Step, Tree};
use crate::value::Text;

/// Whether the condition leaves at most one row of `side` for each row of the other.
fn matches_once(side: &Relation, condition: &Expr) -> bool {
    let Some(unique) = &side.unique else { return false };
    let own: Columns = side.steps.iter().flat_map(Step::outputs).collect();
    let gives_value = |term: &Expr, column: Column| match term {
        Expr::Compare(compare) if compare.comparison == Comparison::Equal && compare.comparator.is_exact() => {
            let mut ways = compare.both_ways().into_iter();
            ways.any(|(near, _, far)| near.as_column() == Some(column) && far.free().is_disjoint(&own))
        }
        _ => false,
    };
    let terms = condition.conjuncts();
    unique
        .iter()
        .all(|column| terms.iter().any(|term| gives_value(term, *column)))
}

fn check_aliases(left: &[Item], right: &[Item]) -> Result<()> {
    for item in right {
        let clashes = |other: &Item| {
            let are_other_tables =
                other.namespace.is_some() && item.namespace.is_some() && other.namespace != item.namespace;
            other.alias == item.alias && !are_other_tables
        };
        if let Some(alias) = &item.alias
            && left.iter().any(clashes)
        {
            fail!(
                error::DUPLICATE_ALIAS,
                "table name \"{alias}\" specified more than once"
            );
        }
    }
    Ok(())
}

fn using_column<'i>(items: &'i [Item], name: &str, side: &str) -> Result<&'i Named> {
    match only_named(shown_columns(items), name)? {
        Some(named) => Ok(named),
        None => fail!(
            error::UNDEFINED_COLUMN,
            "column \"{name}\" specified in USING clause does not exist in {side} table"
        ),
    }
}

impl Binder<'_> {
    pub(super) fn written_join(&mut self, join: &JoinExpr, earlier: &[Item], outer: &Scope) -> Result<FromItem> {
        let kind = join.jointype();
        let left = self.bind_from_item(ast::required(&join.larg)?, earlier, outer)?;
        let mut visible = earlier.to_vec();
        if matches!(kind, JoinType::JoinInner | JoinType::JoinLeft) {
            visible.extend_from_slice(&left.items);
        }
        self.grow(visible.iter().map(|item| item.columns.len()).sum())?;
        let right = self.bind_from_item(ast::required(&join.rarg)?, &visible, outer)?;

        let mut using: Vec<Text> = ast::names(&join.using_clause).into_iter().map(Text::from).collect();
        if join.is_natural {
            let is_shared = |named: &&Named| shown_columns(&right.items).any(|other| other.name == named.name);
            using.extend(
                shown_columns(&left.items)
                    .filter(is_shared)
                    .map(|named| named.name.clone()),
            );
        }
        let mut terms = Vec::new();
        for name in &using {
            let of_left = using_column(&left.items, name, "left")?.read()?;
            let of_right = using_column(&right.items, name, "right")?.read()?;
            terms.push(self.binary("=", of_left, of_right)?.expr);
        }
        if let Some(condition) = &join.quals {
            let items = [&left.items[..], &right.items].concat();
            terms.push(self.condition(condition, &outer.inner(&items, "JOIN conditions"), "JOIN/ON")?);
        }

        let left_items = left.items.len();
        let mut joined = self.join(left, right, kind, Expr::all(terms))?;
        if !using.is_empty() {
            self.merge_columns(&mut joined.items, left_items, &using, join)?;
        }
        if join.alias.is_some() {
            let mut whole = Item {
                columns: shown_columns(&joined.items).cloned().collect(),
                ..Item::default()
            };
            whole.rename(&join.alias)?;
            joined.items = vec![whole];
        }
        Ok(joined)
    }

    /// Shows each column of USING once, and first.
    fn merge_columns(
        &mut self,
        items: &mut Vec<Item>,
        left_items: usize,
        using: &[Text],
        join: &JoinExpr,
    ) -> Result<()> {
        let (left, right) = items.split_at(left_items);
        let mut merged = Vec::new();
        for name in using {
            let both = vec![
                using_column(left, name, "left")?.read()?,
                using_column(right, name, "right")?.read()?,
            ];
            let (both, common) = self.unify(both, "JOIN/USING")?;
            let mut both: Vec<Expr> = both.into_iter().map(|value| value.expr).collect();
            let value = common.with(match join.jointype() {
                JoinType::JoinFull => Expr::Coalesce(both),
                JoinType::JoinRight => both.remove(1),
                _ => both.remove(0),
            });
            let name = name.clone();
            merged.push(Output { name, value });
        }
        let mut whole = Item::of(None, merged.clone());
        let others = shown_columns(items).filter(|named| !using.contains(&named.name));
        whole.columns.extend(others.cloned());
        if let Some(alias) = &join.join_using_alias {
            items.push(Item::of(Some(alias.aliasname.as_str().into()), merged));
        }
        items.iter_mut().for_each(|item| item.hides_columns = true);
        items.push(whole);
        Ok(())
    }

    pub(super) fn join(
        &mut self,
        mut left: FromItem,
        mut right: FromItem,
        kind: JoinType,
        condition: Expr,
    ) -> Result<FromItem> {
        check_aliases(&left.items, &right.items)?;
        if matches!(kind, JoinType::JoinLeft | JoinType::JoinFull) {
            self.make_optional(&mut right);
        }
        if matches!(kind, JoinType::JoinRight | JoinType::JoinFull) {
            self.make_optional(&mut left);
        }
        let mut items = [left.items, right.items].concat();
        let relation = match kind {
            JoinType::JoinLeft => left_join(left.relation, right.relation, condition),
            JoinType::JoinRight => left_join(right.relation, left.relation, condition),
            JoinType::JoinFull => self.full_join(left.relation, right.relation, condition, &mut items)?,
            _ => inner_join(left.relation, right.relation, condition),
        };
        Ok(FromItem { relation, items })
    }

    /// Where a side has no row, its whole row is NULL, and not a row of NULLs.
    fn make_optional(&mut self, side: &mut FromItem) {
        for item in side.items.iter_mut().filter(|item| item.presence.is_none()) {
            let presence = self.new_column();
            side.relation.steps.push(Step::Compute(presence, Expr::TRUE));
            item.presence = Some(presence);
        }
    }

    /// The left join, and then the rows of the right that match nothing.
    fn full_join(&mut self, left: Relation, right: Relation, condition: Expr, items: &mut [Item]) -> Result<Relation> {
        self.grow(left.steps.size() + right.steps.size() + condition.size())?;
        let of_left: Columns = left.steps.iter().flat_map(Step::outputs).collect();
        let matching = [&left.steps[..], &[Step::Filter(condition.clone())]].concat();
        let mut unmatched = right.clone();
        unmatched.steps.push(Step::Filter(Expr::exists(matching).negated()));
        let mut matched = left_join(left, right, condition);

        let mut values: Vec<&mut Typed> = Vec::new();
        let mut presences: Vec<Column> = Vec::new();
        for item in items.iter_mut() {
            presences.extend(item.presence);
            values.extend(item.columns.iter_mut().map(|named| &mut named.value));
        }
        let read: Columns = values
            .iter()
            .flat_map(|value| value.expr.free())
            .chain(presences)
            .collect();
        // The union only passes values on, so any one type will do for all of them.
        let output = |expr| Output {
            name: Text::default(),
            value: Typed::bool(expr),
        };
        matched.outputs = read.iter().map(|column| output(Expr::Column(*column))).collect();
        let or_null = |column: &Column| {
            if of_left.contains(column) {
                Expr::NULL
            } else {
                Expr::Column(*column)
            }
        };
        unmatched.outputs = read.iter().map(|column| output(or_null(column))).collect();
        let mut both = self.union_all(vec![matched, unmatched])?;

        let new_columns = both
            .outputs
            .drain(..)
            .filter_map(|output| output.value.expr.as_column());
        let renamed: BTreeMap<Column, Column> = read.into_iter().zip(new_columns).collect();
        let mut rename = |column: Column| renamed.get(&column).copied().unwrap_or(column);
        values.into_iter().for_each(|value| value.expr.rename(&mut rename));
        for item in items {
            for column in item.primary_key.iter_mut().chain(&mut item.presence) {
                *column = rename(*column);
            }
        }
        Ok(both)
    }
}

/// If each row of one side meets at most one of the other, it stays the same row whichever that is.
fn inner_join(mut left: Relation, mut right: Relation, condition: Expr) -> Relation {
    if left.identity.is_empty() || !matches_once(&right, &condition) {
        if matches_once(&left, &condition) && right.steps.free().is_disjoint(&left.steps.defined()) {
            left.identity.clear();
            left.unique = Some(Vec::new());
        }
        left.pair_with(&right);
    }
    left.steps.append(&mut right.steps);
    left.steps.push(Step::Filter(condition));
    left.steps.pop_if(|step| *step == Step::Filter(Expr::TRUE));
    left
}

fn left_join(mut left: Relation, mut right: Relation, condition: Expr) -> Relation {
    if !matches_once(&right, &condition) {
        left.pair_with(&right);
    }
    right.steps.push(Step::Filter(condition));
    left.steps.push(Step::Optional(right.steps, Vec::new()));
    left
}
