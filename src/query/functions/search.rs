//! `search::` functions.

use ahash::AHashMap;

use super::Purity::Records;
use super::{Args, Function, impure, ok, pure};
use crate::error::Result;
use crate::query::analyzer::NANOS_PER_BYTE;
use crate::query::syntax::{DefineAnalyzer, Expr};
use crate::value::{Object, Value};

pub const FUNCTIONS: &[Function] = &[
    impure(Records, "search::analyze", 2..=2, |args| {
        let text = args.text(1)?;
        args.scope.budget().afford(text.len() * NANOS_PER_BYTE)?;
        let tokens = args.scope.source.analyzer(args.text(0)?)?.tokens(text)?;
        args.collect(tokens.into_iter().map(|token| token.term.into()))
    }),
    pure("search::linear", 4..=4, linear),
    pure("search::rrf", 2..=3, reciprocal_ranks),
];

/// They ask about an operator of their SELECT. The parser ties them to it, and the evaluator then does their work.
pub const OUTCOMES: &[Function] = &[
    pure("search::highlight", 3..=4, outside_select),
    pure("search::offsets", 1..=2, outside_select),
    // A score depends on all the other rows.
    impure(Records, "search::score", 1..=1, outside_select),
    pure("vector::distance::knn", 0..=1, outside_select),
];

pub fn is_outcome(function: &Function) -> bool {
    OUTCOMES.contains(function)
}

fn outside_select(args: &Args) -> Result<Value> {
    Err(args.error("it can be called only in a SELECT that searches"))
}

/// It has no place in a family, so no query can name it.
static TERM_COUNT: Function = pure("search::term_count", 2..=2, |args| {
    args.scope.budget().afford(args[0].weight() * NANOS_PER_BYTE)?;
    ok(args.scope.source.analyzer(args.text(1)?)?.terms(&args[0])?.len())
});

/// An expression that gives how many terms another has. A mirror's NULL gives NULL.
pub fn call_of_term_count(of: Expr, analyzer: &DefineAnalyzer) -> Expr {
    Expr::Call(&TERM_COUNT, vec![of, Expr::Value(analyzer.name.clone().into())])
}

fn lists<'a>(args: &'a Args) -> Result<&'a [Value]> {
    args.array_of(0, "results", |list| matches!(list, Value::Array(_)))
}

fn reciprocal_ranks(args: &Args) -> Result<Value> {
    let damping = args.optional(2, |args, at| args.count(at, 0))?.unwrap_or(60) as f64;
    let mut scored = Vec::new();
    for list in lists(args)? {
        let ranked = list.elements().iter().enumerate();
        scored.extend(ranked.map(|(rank, row)| (row, 1.0 / (damping + rank as f64 + 1.0))));
    }
    Ok(fused(scored, "rrf_score", args.count(1, 1)?))
}

fn linear(args: &Args) -> Result<Value> {
    let weights = args.array_of(1, "numbers", Value::is_number)?;
    if weights.len() != lists(args)?.len() {
        return Err(args.wants(1, "one weight for each result"));
    }
    let scale = match args.text(3)? {
        "minmax" => least_and_spread,
        "zscore" => mean_and_deviation,
        _ => return Err(args.wants(3, "'minmax' or 'zscore'")),
    };
    let mut scored = Vec::new();
    for (list, weight) in lists(args)?.iter().zip(weights) {
        let rows = list.elements();
        let scores: Vec<f64> = rows
            .iter()
            .enumerate()
            .map(|(rank, row)| own_score(row, rank))
            .collect();
        let (zero, unit) = scale(&scores);
        let factor = if unit > 0.0 {
            weight.as_f64().unwrap_or_default()
        } else {
            0.0
        };
        let weighted = |score: f64| {
            if factor == 0.0 {
                0.0
            } else {
                factor * ((score - zero) / unit)
            }
        };
        scored.extend(rows.iter().zip(scores.into_iter().map(weighted)));
    }
    Ok(fused(scored, "linear_score", args.count(2, 1)?))
}

/// Higher is better.
fn own_score(row: &Value, rank: usize) -> f64 {
    let number = |name| row.field(name).as_f64();
    let nearness = number("distance").map(|distance| 1.0 / (1.0 + distance));
    let stated = nearness.or_else(|| number("ft_score")).or_else(|| number("score"));
    stated.unwrap_or(1.0 / (1.0 + rank as f64))
}

fn least_and_spread(scores: &[f64]) -> (f64, f64) {
    let least = scores.iter().copied().fold(f64::INFINITY, f64::min);
    let most = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    (least, most - least)
}

fn mean_and_deviation(scores: &[f64]) -> (f64, f64) {
    let count = scores.len() as f64;
    let mean = scores.iter().sum::<f64>() / count;
    let variance = scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / count;
    (mean, variance.sqrt())
}

/// One row for each id, with the fields of all that have it and the sum of their scores. The best come first.
fn fused(scored: Vec<(&Value, f64)>, score_name: &str, limit: usize) -> Value {
    let mut rows: Vec<(Object, f64)> = Vec::new();
    let mut places = AHashMap::new();
    for (row, score) in scored {
        let (Value::Object(fields), false) = (row, row.field("id").is_none()) else {
            continue;
        };
        let place = *places.entry(row.field("id")).or_insert(rows.len());
        if place == rows.len() {
            rows.push((Object::default(), 0.0));
        }
        let (merged, total) = &mut rows[place];
        *total += score;
        for (name, value) in fields.iter() {
            merged.insert(name.clone(), value.clone());
        }
    }
    rows.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let with_score = |(mut row, score): (Object, f64)| {
        row.insert(score_name, score);
        Value::from(row)
    };
    rows.into_iter().take(limit).map(with_score).collect()
}
