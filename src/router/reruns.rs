//! For `EXPLAIN LIVE`: whether some change makes a SYNC query read its whole table again.
//!
//! When what a condition was folded from changes, the flow reads the rows between the old fold and the
//! new (`Cover::of_difference`). This works out the shape of that read, and asks the planner about it.

use std::ops::Bound;

use super::index::{Filing, Links};
use super::query::Query;
use crate::catalog::Catalog;
use crate::execute::Selection;
use crate::execute::plan::{Plan, Wishes};
use crate::query::syntax::{Action, Expr, Operator, Rule};
use crate::query::{Cover, Inputs, Term, Test};
use crate::value::{Range, Value};

/// Says when it does, and what would help.
pub fn reruns(query: &Query, selection: &Selection, filings: &[Filing], catalog: &Catalog) -> Option<String> {
    let table = &selection.table;
    let reads_all = |cover: &Cover| Plan::new(table, cover, Wishes::default()).reads_all();
    let inputs = |expr: &Expr| Inputs::of(expr, &|name| catalog.function(&query.caller.place, name));
    let rule = match table.rule(Action::Select) {
        Rule::Where(rule) if !query.caller.identity.is_system() => Some(rule),
        _ => None,
    };
    let conditions =
        [(query.filter(), &selection.filter, &*selection.rule), (rule, &*selection.rule, &selection.filter)];
    for (written, folded, other) in conditions {
        let moved = written.map_or(Cover::nothing(), |condition| moved(condition, &inputs));
        let moved_terms = || moved.alternatives().iter().flatten();
        // A list that is empty now covers nothing, by itself or under OR, and says nothing about later.
        let steady = |condition: &Expr, moves: bool| {
            let parts = if let Expr::And(parts) = condition { &parts[..] } else { std::slice::from_ref(condition) };
            let parts = parts.iter().filter(|part| !(moves && matches!(part, Expr::Or(_))));
            let covers = parts.map(|part| Cover::of(part, &|term| moved_terms().all(|moved| moved.path != term.path)));
            covers.filter(|cover| *cover != Cover::nothing()).fold(Cover::everything(), Cover::and)
        };
        let when = "When the clock, a subquery or a record that a condition reads changes";
        if moved.is_everything() && reads_all(&steady(other, false)) {
            return Some(format!(
                "{when}: that part is not a comparison of a field with a value. Make it one, or read the value from a param or $token"
            ));
        }
        let rest = steady(other, false).and(steady(folded, true));
        if let Some(term) =
            moved_terms().find(|term| reads_all(&Cover::all_of(vec![(*term).clone()]).and(rest.clone())))
        {
            return Some(format!("{when}: define an index on {}", term.path.join(".")));
        }
    }
    let followed = filings.iter().filter(|filing| filing.links != Links::None);
    followed
        .filter_map(|filing| filing.cover.alternatives().first()?.first()?.path.first())
        .find(|field| reads_all(&Cover::equals(field, Value::Null)))
        .map(|field| format!("When a linked record changes: define an index on {field}"))
}

/// Covers, with made-up constants, the rows for which a new fold of `condition` may differ.
fn moved(condition: &Expr, inputs: &dyn Fn(&Expr) -> Inputs) -> Cover {
    let moves = |expr: &Expr| {
        let inputs = inputs(expr);
        inputs.clock || (inputs.records && !inputs.row) || (!inputs.tables.is_empty() && !inputs.uses("parent"))
    };
    match condition {
        Expr::And(terms) | Expr::Or(terms) => Cover::any(terms.iter().map(|term| moved(term, inputs))),
        Expr::Binary(operator, pair) if pair.iter().any(moves) => {
            let compared = match &**pair {
                [field, value] if !inputs(value).row => field.field_names().zip(Some(*operator)),
                [value, field] if !inputs(value).row => field.field_names().zip(operator.mirrored()),
                _ => None,
            };
            let test = |operator| match operator {
                Operator::Equal | Operator::Exact | Operator::In | Operator::NotIn => Some(Test::Equals(Value::Null)),
                Operator::Contains | Operator::ContainsAny | Operator::AnyIn => Some(Test::Holds(Value::Null)),
                Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual => {
                    Some(Test::Within(Range { start: Bound::Included(Value::Null), end: Bound::Unbounded }.into()))
                }
                _ => None,
            };
            let term = compared.and_then(|(path, operator)| Some(Term { path: path.into(), test: test(operator)? }));
            Cover::all_of(term.into_iter().collect())
        }
        _ if moves(condition) => Cover::everything(),
        _ => Cover::nothing(),
    }
}
