//! The functions that need a closure. Those that take a closure or a value are with their families.

use super::{Args, Function, pure};
use crate::error::{Cause, Error, Result};
use crate::value::Value;

/// They count as pure, since what a closure depends on is found in the closure itself.
pub const FUNCTIONS: &[Function] = &[
    pure("array::fold", 3..=3, |args| {
        fold(args, args.array(0)?, args[1].clone(), args.closure(2)?)
    }),
    pure("array::map", 2..=2, |args| map(args, args.array(0)?)),
    pure("array::reduce", 2..=2, |args| reduce(args, args.array(0)?)),
    pure("set::fold", 3..=3, |args| {
        fold(args, args.set(0)?, args[1].clone(), args.closure(2)?)
    }),
    pure("set::map", 2..=2, |args| {
        Ok(Value::set(map(args, args.set(0)?)?.elements().iter().cloned()))
    }),
    pure("set::reduce", 2..=2, |args| reduce(args, args.set(0)?)),
    pure("value::chain", 2..=2, |args| {
        args.scope.call_closure(args.closure(1)?, &args.values[..1])
    }),
    pure("value::expect", 2..=3, expect),
];

/// The last argument of a closure. A set's elements have no index.
fn index(args: &Args, at: usize) -> Value {
    if args[0].is_set() { Value::None } else { at.into() }
}

fn map(args: &Args, items: &[Value]) -> Result<Value> {
    let closure = args.closure(1)?;
    let mut results = Vec::with_capacity(items.len());
    let mut weight = 0;
    for (at, item) in items.iter().enumerate() {
        let result = args.scope.call_closure(closure, &[item.clone(), index(args, at)])?;
        weight += result.weight();
        args.reserve(1, weight)?;
        results.push(result);
    }
    Ok(results.into())
}

fn fold(args: &Args, items: &[Value], start: Value, closure: &Value) -> Result<Value> {
    let mut result = start;
    for (at, item) in items.iter().enumerate() {
        result = args
            .scope
            .call_closure(closure, &[result, item.clone(), index(args, at)])?;
    }
    Ok(result)
}

fn reduce(args: &Args, items: &[Value]) -> Result<Value> {
    let closure = args.closure(1)?;
    match items.split_first() {
        Some((first, rest)) => fold(args, rest, first.clone(), closure),
        None => Ok(Value::None),
    }
}

fn expect(args: &Args) -> Result<Value> {
    let message = args.optional(2, Args::text)?;
    let verdict = args.scope.call_closure(args.closure(1)?, &args.values[..1])?;
    let failure = match (verdict.plain(), message) {
        (Value::Bool(true), _) => return Ok(args[0].clone()),
        (Value::Bool(false), Some(message)) => format!("value::expect assertion failed with message: '{message}'"),
        (Value::Bool(false), None) => "value::expect assertion failed".into(),
        (other, _) => return Err(args.error(format_args!("the closure must give a bool, not {}", other.type_name()))),
    };
    Err(Error::new(Cause::Thrown, format_args!("An error occurred: {failure}")))
}
