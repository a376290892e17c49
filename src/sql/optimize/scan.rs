//! Places a scan: gives it the conditions that narrow it, and decides its policy as far as they allow.

use super::arrange::{Arranging, shared};
use super::known::KnownRow;
use super::narrowing::{
    self, IsValue, LOOKUP, LOOKUPS_FROM_SUBQUERY, Membership, ONE_ROW, RANGE, SEVERAL_LOOKUPS, Score,
};
use super::pipeline::{Item, exact_equality};
use super::{Optimizer, simplify};
use crate::error::Result;
use crate::sql::builtins;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{
    Aggregate, AggregateCall, AggregateKind, Column, Columns, Expr, Failures, Permissions, Scan, SortKey, Step, Tree,
};

impl Arranging<'_> {
    /// The row that has been read already, if that is the only one that the scan can find.
    pub fn known_row(&self, scan: &Scan) -> Option<&KnownRow> {
        let is_value = |expr: &Expr| expr.free().is_disjoint(&self.pipeline.unplaced);
        let filters = self
            .pipeline
            .pending()
            .filter(|(_, item)| !item.is_hint && item.is_leakproof);
        let exact = filters.filter_map(|(_, item)| item.condition().filter(|term| exact_equality(term).is_some()));
        let pins: Vec<_> = exact
            .filter_map(|term| narrowing::equality(scan, term, &is_value))
            .collect();
        let value_at = |place: usize| {
            let pin = pins.iter().find(|(own, _)| own.key_place == Some(place));
            pin.map(|(_, value)| *value)
        };
        self.known.same_row(scan, &value_at)
    }

    fn score(&self, scan: &Scan, is_value: IsValue) -> narrowing::Score {
        let around = self.pipeline.conditions().map(|(_, condition)| condition);
        let conditions: Vec<&Expr> = around.chain(scan.condition.conjuncts()).collect();
        narrowing::of_scan(scan, &conditions, is_value, None)
    }
}

/// Whether a condition may be tested ahead of the policy. Either it is leakproof, or all that is not is a value
/// that the scan works out before it reads a row.
fn may_precede_policy(item: &Item, condition: &Expr, scan: &Scan, is_value: IsValue) -> bool {
    let is_against_value = |near: &Expr, far: &Expr| scan.column_in(near).is_some() && is_value(far);
    match condition {
        _ if item.is_leakproof => true,
        // It comes from outside, where it may stand behind a barrier.
        _ if item.is_hint => false,
        _ if is_value(condition) => true,
        _ if scan.permissions == Permissions::None && !condition.can_fail() && !condition.has_subquery() => true,
        Expr::Compare(compare) => (compare.both_ways().iter()).any(|(near, _, far)| is_against_value(near, far)),
        Expr::In(test) => is_against_value(&test.value, &test.set),
        _ => false,
    }
}

/// Visits a policy whole or, if it can fail on a row, term by term. It tells `visit` whether the part can.
fn each_part_of_policy(
    policy: &mut Expr,
    scan: &Scan,
    visit: &mut dyn FnMut(&mut Expr, bool) -> Result<()>,
) -> Result<()> {
    let fails_on_rows = |part: &Expr| Failures::of_policy(part, scan).depend_on_rows;
    if !fails_on_rows(policy) {
        return visit(policy, false);
    }
    // PostgreSQL tests the cheap terms first, and so hides their rows from the others.
    if let Expr::And(terms) = policy {
        terms.sort_by_cached_key(fails_on_rows);
    }
    match policy {
        Expr::And(terms) | Expr::Or(terms) => terms
            .iter_mut()
            .try_for_each(|term| each_part_of_policy(term, scan, visit)),
        _ => visit(policy, true),
    }
}

impl Optimizer<'_> {
    pub(super) fn place_scan(&mut self, mut scan: Scan, list: &mut Arranging) -> Result<()> {
        if let Some(row) = list.known_row(&scan) {
            let same: Vec<(Column, Column)> = scan.columns.iter().map(|own| own.column).zip(row.columns()).collect();
            for (own, known) in same {
                list.known.pin(own, Expr::Column(known));
                list.push(Step::Compute(own, Expr::Column(known)));
            }
            list.pipeline.apply(list.known);
            return Ok(());
        }
        let own: Columns = scan.columns.iter().map(|own| own.column).collect();
        let unplaced = list.pipeline.unplaced.clone();
        let outer = list.known.clone();
        let is_available = |expr: &Expr| expr.free().is_disjoint(&unplaced);
        let is_constant = |expr: &Expr| is_available(expr) && outer.is_constant(expr);

        // With no index for the join, the table is read once and its rows are found by a hash.
        let key = self.hash_key(&own, list);
        let without_join = list.score(&scan, &is_constant);
        let is_hashed =
            !key.parts.is_empty() && without_join < ONE_ROW && list.score(&scan, &is_available) <= without_join;
        let is_value: IsValue = if is_hashed { &is_constant } else { &is_available };

        let wants_lists = list.score(&scan, is_value) < LOOKUP;
        if wants_lists {
            self.use_lists_around(&scan, list, is_value)?;
        }
        let mut tests = take_conditions(&mut scan, list, is_value);
        let mut policy = scan.condition.take();
        for test in &mut tests {
            let pin = exact_equality(test).and_then(|_| narrowing::equality(&scan, test, is_value));
            let pin = pin.map(|(own, value)| (own.column, value.clone()));
            self.arrange_expr(test, &outer)?;
            if let Some((column, value)) = pin {
                list.known.pin(column, value);
            }
        }
        // A list that itself comes from a list, such as all messages of my rooms, is long. It is not worth
        // reading if an index serves the query's own conditions.
        let is_served = narrowing::of_scan(&scan, &Vec::from_iter(&tests), is_value, None) >= RANGE;
        let least = if is_served {
            SEVERAL_LOOKUPS
        } else {
            LOOKUPS_FROM_SUBQUERY
        };
        each_part_of_policy(&mut policy, &scan, &mut |part, fails_on_rows| {
            // With the query's value in the place of a column, it could fail for a row that it never meets.
            let known = if fails_on_rows { &outer } else { &*list.known };
            known.apply(part);
            if wants_lists {
                self.use_lists(part, &scan, is_value, least)?;
            }
            self.arrange_expr(part, known)
        })?;
        tests.push(policy);
        scan.condition = simplify::condition(Expr::And(tests), simplify::Order::Kept);

        let conditions = Vec::from_iter(scan.condition.conjuncts());
        let is_one_for_all = narrowing::is_unique(&scan, &conditions, &is_constant);
        scan.is_unique = narrowing::is_unique(&scan, &conditions, is_value);
        if is_one_for_all {
            list.known.add_constants(own);
        }
        list.known.add_row(&scan);
        let step = Step::Scan(scan.into());
        list.push(if is_hashed { shared(step, Some(key)) } else { step });
        Ok(())
    }

    fn use_lists_around(&mut self, scan: &Scan, list: &mut Arranging, is_value: IsValue) -> Result<()> {
        let with_subquery = list
            .pipeline
            .conditions()
            .filter(|(_, condition)| condition.has_subquery());
        let with_subquery: Vec<(usize, Expr)> = with_subquery.map(|(place, own)| (place, own.clone())).collect();
        for (place, mut condition) in with_subquery {
            // A range in the query is there to narrow it. One in a policy, such as "not expired", seldom does.
            self.use_lists(&mut condition, scan, is_value, RANGE)?;
            list.pipeline.replace(place, condition);
        }
        Ok(())
    }

    /// Turns each EXISTS that can be into a test against a list.
    fn use_lists(&mut self, condition: &mut Expr, scan: &Scan, is_value: IsValue, least: Score) -> Result<()> {
        if let Expr::And(terms) | Expr::Or(terms) = condition {
            return terms
                .iter_mut()
                .try_for_each(|term| self.use_lists(term, scan, is_value, least));
        }
        if let Some(membership) = narrowing::narrow_membership(scan, condition, is_value, least) {
            *condition = self.list_test(membership)?;
        }
        Ok(())
    }

    fn list_test(&mut self, membership: Membership) -> Result<Expr> {
        let Membership {
            column,
            mut steps,
            value,
            comparator,
        } = membership;
        let mut overloads = builtins::named("array_agg").iter();
        let builtin = overloads.find(|builtin| builtin.text.contains("anynonarray"));
        let element = self.new_column();
        let output = self.new_column();
        steps.push(Step::Compute(element, value));
        let call = AggregateCall {
            output,
            kind: AggregateKind::Fold,
            builtin: builtin.ok_or_else(unexpected_type)?,
            args: vec![element],
            types: [comparator.data_type.clone()].into(),
            result: comparator.data_type.array(),
            collation: comparator.collation,
            filter: None,
            is_distinct: true,
            order: vec![SortKey::ascending(element, comparator.clone())],
            hides_errors: true,
        };
        let aggregate = Aggregate {
            input: steps,
            keys: Vec::new(),
            carried: Vec::new(),
            calls: vec![call],
        };
        let array = Expr::scalar(vec![Step::Aggregate(aggregate.into())], output);
        Ok(Expr::is_in(Expr::Column(column), array, comparator))
    }
}

/// Takes the conditions that the scan can test itself. Others that concern only it become its hints.
fn take_conditions(scan: &mut Scan, list: &mut Arranging, is_value: IsValue) -> Vec<Expr> {
    let mut taken = Vec::new();
    let mut places = Vec::new();
    let columns: Columns = scan.columns.iter().map(|own| own.column).collect();
    for (place, item) in list.pipeline.pending() {
        let Some(condition) = item.condition() else { continue };
        let (own, other): (Vec<Column>, Vec<Column>) =
            item.needs.iter().partition(|column| scan.column(**column).is_some());
        if !other.into_iter().all(|column| is_value(&Expr::Column(column))) {
            continue;
        }
        if list.pipeline.is_safe(item) && may_precede_policy(item, condition, scan, is_value) {
            taken.push(condition.clone());
            places.push(place);
        } else if !own.is_empty() && !condition.has_subquery() && list.pipeline.may_narrow(item, &columns) {
            scan.hints.push(condition.clone());
        }
    }
    for place in places {
        list.pipeline.take(place);
    }
    taken
}
