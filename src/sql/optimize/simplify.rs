//! Rewrites that make a plan plainer, so that the later passes see what is there.

use std::collections::BTreeMap;

use super::pipeline::{is_constant, is_leakproof_given_constants};
use crate::sql::builtins::Comparison;
use crate::sql::plan::{Column, Expr, Part, PartMut, Step, Steps, Subquery, Tree};
use crate::sql::scalar::Datum;

/// A subquery that reads no table is not put in place if that would make an expression larger than this.
const MAX_INLINED: usize = 4096;

/// Whether the parts of an AND will be tested in the order that they stand in.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Kept,
    Free,
}

pub fn steps(steps: &mut Steps) {
    for step in steps {
        parts(step);
        match step {
            Step::Filter(filter) => *filter = condition(filter.take(), Order::Free),
            Step::Scan(scan) => scan.condition = condition(scan.condition.take(), Order::Kept),
            _ => {}
        }
    }
}

fn parts(tree: &mut impl Tree) {
    tree.parts_mut(&mut |part| match part {
        PartMut::Expr(inner) => {
            parts(inner);
            *inner = outermost(inner.take());
        }
        PartMut::Steps(inner) => steps(inner),
        _ => {}
    });
}

/// Simplifies an expression whose parts are simple already.
pub fn outermost(expr: Expr) -> Expr {
    match expr {
        Expr::And(terms) => junction(terms, false),
        Expr::Or(terms) => junction(terms, true),
        Expr::Not(inner) => negation(*inner),
        Expr::IsNull(ref inner) if let Expr::Constant(datum) = &**inner => Expr::Constant(datum.is_null().into()),
        Expr::Subquery(subquery) => without_tables(&subquery).unwrap_or(Expr::Subquery(subquery)),
        Expr::Case(mut branches, mut otherwise) => {
            branches.retain(|(when, _)| !is_never_true(when));
            if let Some(place) = branches.iter().position(|(when, _)| *when == Expr::TRUE) {
                *otherwise = branches.swap_remove(place).1;
                branches.truncate(place);
            }
            if branches.is_empty() {
                *otherwise
            } else {
                Expr::Case(branches, otherwise)
            }
        }
        other => other,
    }
}

/// An OR if `decisive` is true, and else an AND.
fn junction(terms: Vec<Expr>, decisive: bool) -> Expr {
    let mut flat: Vec<Expr> = Vec::new();
    for term in terms {
        match (term, decisive) {
            (Expr::Constant(Datum::Bool(value)), _) if value == decisive => {
                // Only a RAISE ahead of it can still change the outcome.
                flat.truncate(flat.iter().rposition(Tree::raises).map_or(0, |last| last + 1));
                flat.push(Expr::Constant(decisive.into()));
                break;
            }
            (Expr::Constant(Datum::Bool(_)), _) => {}
            (Expr::Or(inner), true) | (Expr::And(inner), false) => flat.extend(inner),
            (other, _) => flat.push(other),
        }
    }
    if decisive { Expr::any(flat) } else { Expr::all(flat) }
}

fn negation(inner: Expr) -> Expr {
    match inner {
        Expr::Constant(Datum::Bool(value)) => Expr::Constant((!value).into()),
        Expr::Constant(Datum::Null) => Expr::NULL,
        Expr::Case(branches, otherwise) => {
            let branches = branches.into_iter().map(|(when, then)| (when, negation(then)));
            Expr::Case(branches.collect(), negation(*otherwise).into())
        }
        other => other.negated(),
    }
}

fn is_never_true(expr: &Expr) -> bool {
    matches!(expr, Expr::Constant(Datum::Null | Datum::Bool(false)))
}

fn is_never_null(expr: &Expr) -> bool {
    match expr {
        Expr::IsNull(_) => true,
        Expr::Subquery(subquery) => subquery.result.is_none(),
        Expr::Not(inner) => is_never_null(inner),
        Expr::And(terms) | Expr::Or(terms) => terms.iter().all(is_never_null),
        _ => false,
    }
}

/// `(SELECT auth.uid())` is just `auth.uid()`.
///
/// The parts of an expression may be worked out in any order. So the steps stay if a condition may be all that keeps
/// a later one from meeting a hidden value.
fn without_tables(subquery: &Subquery) -> Option<Expr> {
    if !(subquery.steps.iter()).all(|step| matches!(step, Step::Filter(_) | Step::Compute(..) | Step::Barrier(_))) {
        return None;
    }
    let mut values: BTreeMap<Column, (Expr, usize)> = BTreeMap::new();
    let mut conditions = Vec::new();
    for step in &subquery.steps {
        let (Step::Filter(expr) | Step::Compute(_, expr)) = step else {
            continue;
        };
        let follows_condition = !conditions.is_empty();
        let is_from_subquery = |column: &Column| values.get(column).is_some_and(|(value, _)| value.has_subquery());
        // A subquery's result may be a hidden value, which only the conditions before keep this step from meeting.
        if follows_condition && !is_leakproof_given_constants(expr) && expr.free().iter().any(is_from_subquery) {
            return None;
        }
        let mut size = expr.size();
        expr.walk(&mut |part| {
            if let Part::Read(column) = part {
                size += values.get(*column).map_or(0, |(_, size)| *size);
            }
        });
        if size > MAX_INLINED {
            return None;
        }
        let mut expr = expr.clone();
        expr.substitute(&|column| values.get(&column).map(|(value, _)| value));
        match step {
            // Joined by AND, it might be tested before the conditions that it follows.
            Step::Filter(_) if follows_condition && !is_leakproof_given_constants(&expr) => return None,
            Step::Compute(column, _) => _ = values.insert(*column, (expr, size)),
            _ => conditions.push(expr),
        }
    }
    let has_row = junction(conditions, false);
    Some(match subquery.result {
        Some(column) => outermost(Expr::Case(
            vec![(has_row, values.remove(&column)?.0)],
            Expr::NULL.into(),
        )),
        None if is_never_null(&has_row) || has_row == Expr::TRUE => has_row,
        None => has_row.truth_test(),
    })
}

/// Simplifies an expression of which all that matters is whether it is true.
pub fn condition(expr: Expr, order: Order) -> Expr {
    let each = |terms: Vec<Expr>| terms.into_iter().map(|term| condition(term, order)).collect();
    match expr {
        Expr::Constant(Datum::Null) => Expr::FALSE,
        Expr::And(terms) => junction(each(terms), false),
        Expr::Or(terms) => junction(each(terms), true),
        Expr::Coalesce(mut choices) if choices.len() == 2 && is_never_true(&choices[1]) => {
            condition(choices.remove(0), order)
        }
        Expr::Compare(compare) if compare.comparison == Comparison::Equal && compare.right == Expr::TRUE => {
            condition(compare.left, order)
        }
        Expr::Case(branches, otherwise) => {
            let mut rest = condition(*otherwise, order);
            for (when, then) in branches.into_iter().rev() {
                rest = choice(condition(when, order), condition(then, order), rest, order);
            }
            rest
        }
        other => other,
    }
}

fn choice(when: Expr, then: Expr, otherwise: Expr, order: Order) -> Expr {
    let is_guard = when.as_evaluated().is_some() && is_constant(&when);
    // A CASE may be there to keep an expression from failing. Even where the order is kept, a scan works out the
    // terms that need no row first.
    let may_become_conjunct = |later: &Expr| match order {
        _ if is_guard => true,
        Order::Kept => !later.raises(),
        Order::Free => !(later.can_fail() || when.raises()),
    };
    let (may_then_follow, may_otherwise_follow) = (may_become_conjunct(&then), may_become_conjunct(&otherwise));
    if then == Expr::TRUE && !otherwise.raises() {
        junction(vec![when, otherwise], true)
    } else if otherwise == Expr::FALSE && may_then_follow {
        junction(vec![when, then], false)
    } else if then == Expr::FALSE && may_otherwise_follow {
        let is_true = if is_never_null(&when) { when } else { when.truth_test() };
        junction(vec![is_true.negated(), otherwise], false)
    } else {
        Expr::Case(vec![(when, then)], otherwise.into())
    }
}
