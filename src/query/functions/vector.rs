//! `vector::` functions, on arrays of numbers.

use ahash::AHashSet;

use super::{Args, Function, ok, pure};
use crate::error::Result;
use crate::query::operators::apply;
use crate::query::syntax::Operator::{self, Add, Divide, Multiply, Subtract};
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("vector::add", 2..=2, |args| zipped(args, Add)),
    pure("vector::angle", 2..=2, |args| ok(cosine(args)?.acos())),
    pure("vector::cross", 2..=2, cross),
    pure("vector::divide", 2..=2, |args| zipped(args, Divide)),
    pure("vector::dot", 2..=2, |args| {
        total(args, zipped(args, Multiply)?.elements())
    }),
    pure("vector::magnitude", 1..=1, |args| {
        ok(magnitude(&floats(vector(args, 0)?)))
    }),
    pure("vector::multiply", 2..=2, |args| zipped(args, Multiply)),
    pure("vector::normalize", 1..=1, |args| {
        let vector = floats(vector(args, 0)?);
        let magnitude = magnitude(&vector);
        Ok(vector.iter().map(|n| (n / magnitude).into()).collect())
    }),
    pure("vector::project", 2..=2, |args| {
        let [a, b] = pair(args)?.map(floats);
        let share = dot(&a, &b) / dot(&b, &b);
        Ok(b.iter().map(|n| (n * share).into()).collect())
    }),
    pure("vector::scale", 2..=2, |args| {
        let factor = args.number(1)?;
        vector(args, 0)?
            .iter()
            .map(|n| compute(args, Multiply, n, factor))
            .collect()
    }),
    pure("vector::subtract", 2..=2, |args| zipped(args, Subtract)),
    pure("vector::distance::chebyshev", 2..=2, |args| {
        ok(gaps(args)?.fold(0.0, f64::max))
    }),
    pure("vector::distance::euclidean", 2..=2, |args| {
        ok(gaps(args)?.map(|gap| gap * gap).sum::<f64>().sqrt())
    }),
    pure("vector::distance::hamming", 2..=2, |args| {
        let [a, b] = pair(args)?;
        ok(a.iter().zip(b).filter(|(a, b)| a != b).count())
    }),
    pure("vector::distance::manhattan", 2..=2, |args| {
        let [a, b] = pair(args)?;
        let gaps = a
            .iter()
            .zip(b)
            .map(|(a, b)| compute(args, Subtract, a.max(b), a.min(b)));
        total(args, &gaps.collect::<Result<Vec<_>>>()?)
    }),
    pure("vector::distance::minkowski", 3..=3, |args| {
        let order = args.float(2)?;
        ok(gaps(args)?.map(|gap| gap.powf(order)).sum::<f64>().powf(1.0 / order))
    }),
    pure("vector::similarity::cosine", 2..=2, |args| ok(cosine(args)?)),
    pure("vector::similarity::jaccard", 2..=2, |args| {
        let a = AHashSet::from_iter(vector(args, 0)?);
        let b = AHashSet::from_iter(vector(args, 1)?);
        ok(a.intersection(&b).count() as f64 / a.union(&b).count() as f64)
    }),
    pure("vector::similarity::pearson", 2..=2, |args| {
        let [a, b] = pair(args)?.map(|vector| centred(&floats(vector)));
        let count = a.len() as f64;
        let deviation = |vector: &[f64]| (dot(vector, vector) / count).sqrt();
        ok(dot(&a, &b) / count / (deviation(&a) * deviation(&b)))
    }),
];

fn vector<'a>(args: &'a Args, at: usize) -> Result<&'a [Value]> {
    args.array_of(at, "numbers", Value::is_number)
}

fn pair<'a>(args: &'a Args) -> Result<[&'a [Value]; 2]> {
    let (a, b) = (vector(args, 0)?, vector(args, 1)?);
    if a.len() != b.len() {
        return Err(args.error(format_args!(
            "the vectors must be equally long, but have {} and {} numbers",
            a.len(),
            b.len()
        )));
    }
    Ok([a, b])
}

fn floats(vector: &[Value]) -> Vec<f64> {
    vector.iter().map(|n| n.as_f64().unwrap_or(f64::NAN)).collect()
}

/// As the operator does, so that integers and decimals stay what they are.
fn compute(args: &Args, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
    if operator == Divide && !b.is_truthy() {
        return ok(f64::NAN);
    }
    apply(operator, a, b, args.scope.budget())
}

fn zipped(args: &Args, operator: Operator) -> Result<Value> {
    let [a, b] = pair(args)?;
    a.iter().zip(b).map(|(a, b)| compute(args, operator, a, b)).collect()
}

fn total(args: &Args, numbers: &[Value]) -> Result<Value> {
    numbers
        .iter()
        .try_fold(Value::Int(0), |sum, n| compute(args, Add, &sum, n))
}

fn cross(args: &Args) -> Result<Value> {
    let [a @ [_, _, _], b] = pair(args)? else {
        return Err(args.wants(0, "three numbers"));
    };
    let product = |i: usize, j: usize| compute(args, Multiply, &a[i], &b[j]);
    let part = |(i, j)| compute(args, Subtract, &product(i, j)?, &product(j, i)?);
    [(1, 2), (2, 0), (0, 1)].into_iter().map(part).collect()
}

/// How far the two vectors are apart in each dimension.
fn gaps(args: &Args) -> Result<impl Iterator<Item = f64>> {
    let [a, b] = pair(args)?.map(floats);
    Ok(a.into_iter().zip(b).map(|(a, b)| (a - b).abs()))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn magnitude(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

fn cosine(args: &Args) -> Result<f64> {
    let [a, b] = pair(args)?.map(floats);
    Ok(dot(&a, &b) / (magnitude(&a) * magnitude(&b)))
}

fn centred(vector: &[f64]) -> Vec<f64> {
    let mean = vector.iter().sum::<f64>() / vector.len() as f64;
    vector.iter().map(|n| n - mean).collect()
}
