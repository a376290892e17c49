//! Rewrites the nearest-neighbour operator as an order and a limit, which makes the search exact.
//!
//! `WHERE kind = 'a' AND v <|3, COSINE|> $q` becomes `WHERE kind = 'a' AND distance != NONE ORDER BY distance LIMIT 3`.
//! So rules and the rest of WHERE come first, and SYNC keeps the result as it keeps any window.

use std::sync::{Arc, OnceLock};

use super::Limit;
use super::order::Ordering;
use crate::error::{Result, bail};
use crate::query::syntax::{Expr, Field, Nearest, Operator, Order, Outcome, Projection, Search, Select};
use crate::query::{Inputs, Scope, functions};
use crate::value::Value;

/// A SELECT and a limit that say the same without the operator. `scope` is that of the SELECT.
pub(super) fn rewritten(
    select: &Select,
    nearest: &Nearest,
    targets: &[Value],
    limit: Limit,
    scope: &Scope,
) -> Result<(Select, Limit)> {
    let is_ordered_otherwise = Ordering::of(select).0.first().is_some_and(|first| {
        let is_distance = matches!(&first.by, Expr::Search(search) if matches!(&**search, Search::Outcome(outcome) if outcome.is_distance()));
        first.descending || !is_distance
    });
    if is_ordered_otherwise || select.group.is_some() || !select.split.is_empty() {
        return Ok((among_nearest(select, targets)?, limit));
    }
    let distance = distance_to(nearest, scope)?;
    let has_vector = Expr::binary(distance.clone(), Operator::NotEqual, Expr::Value(Value::None));
    let terms = select.filter.iter().flat_map(Expr::conjuncts);
    let is_other = |term: &&Expr| !term.as_nearest().is_some_and(|own| std::ptr::eq(own, nearest));
    let count = limit.count.min((nearest.count as usize).saturating_sub(limit.start));
    let mut order = vec![Order::ascending(distance)];
    order.extend(select.order.iter().skip(1).cloned());
    let select = Select {
        filter: Some(Expr::And(terms.filter(is_other).cloned().chain([has_vector]).collect())),
        order,
        limit: Some(Expr::Value(count.into())),
        ..select.clone()
    };
    Ok((select, Limit { count, ..limit }))
}

/// The vector is worked out once, and not for each row.
fn distance_to(nearest: &Nearest, scope: &Scope) -> Result<Expr> {
    let mut nearest = nearest.clone();
    if !Inputs::of(&nearest.vector, &|_| None).row {
        nearest.vector = Expr::Value(scope.eval(&nearest.vector)?);
    }
    let outcome = Outcome {
        function: functions::find("vector::distance::knn").expect("it is a function"),
        args: Vec::new(),
        of: OnceLock::from(Arc::new(Search::Nearest(nearest))),
    };
    Ok(Search::Outcome(outcome).into())
}

/// The other clauses apply to the nearest rows, so a subquery finds those first.
fn among_nearest(select: &Select, targets: &[Value]) -> Result<Select> {
    let is_correlated = select
        .filter
        .iter()
        .any(|filter| Inputs::of(filter, &|_| None).uses("parent"));
    let ([table @ Value::Table(_)], false) = (targets, is_correlated) else {
        bail!(
            "To group, split or reorder these nearest rows, find them in a subquery: SELECT … FROM (SELECT * FROM …)"
        );
    };
    let ids = Select {
        projection: Projection::Value(Field {
            expr: Expr::field("id"),
            alias: None,
        }),
        from: vec![Expr::Value(table.clone())],
        filter: select.filter.clone(),
        ..Select::default()
    };
    Ok(Select {
        filter: Some(Expr::binary(Expr::field("id"), Operator::In, Expr::Select(ids.into()))),
        ..select.clone()
    })
}
