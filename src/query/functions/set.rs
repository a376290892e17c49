//! `set::` functions. Most do what the `array::` function of the same name does with the set's elements.

use super::{Args, Function, find, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("set::add", 2..=2, |args| {
        args.reserve(1, args[0].weight() + args[1].weight())?;
        Ok(Value::set(args.set(0)?.iter().chain(args[1].members()).cloned()))
    }),
    pure("set::all", 1..=2, as_array),
    pure("set::any", 1..=2, as_array),
    pure("set::at", 2..=2, as_array),
    pure("set::complement", 2..=2, of_two_sets),
    pure("set::contains", 2..=2, |args| {
        ok(args.set(0)?.iter().any(|item| item.equals(&args[1])))
    }),
    pure("set::difference", 2..=2, of_two_sets),
    pure("set::filter", 2..=2, |args| as_array(args).map(into_set)),
    pure("set::find", 2..=2, as_array),
    pure("set::first", 1..=1, as_array),
    pure("set::flatten", 1..=1, |args| {
        Ok(Value::set(args.set(0)?.iter().flat_map(Value::members).cloned()))
    }),
    pure("set::intersect", 2..=2, of_two_sets),
    pure("set::is_empty", 1..=1, as_array),
    pure("set::join", 2..=2, as_array),
    pure("set::last", 1..=1, as_array),
    pure("set::len", 1..=1, as_array),
    pure("set::max", 1..=1, as_array),
    pure("set::min", 1..=1, as_array),
    pure("set::remove", 2..=2, |args| {
        let values = [args.set(0)?.clone().into(), args[1].members().to_vec().into()];
        call_for_arrays("complement", args, &values).map(into_set)
    }),
    pure("set::slice", 1..=3, |args| as_array(args).map(into_set)),
    pure("set::union", 2..=2, of_two_sets),
];

fn into_set(array: Value) -> Value {
    Value::set(array.elements().iter().cloned())
}

fn as_array(args: &Args) -> Result<Value> {
    let mut values = args.values.to_vec();
    values[0] = args.set(0)?.clone().into();
    call_for_arrays(args.name.trim_start_matches("set::"), args, &values)
}

fn of_two_sets(args: &Args) -> Result<Value> {
    let values = [args.set(0)?.clone().into(), args.set(1)?.clone().into()];
    call_for_arrays(args.name.trim_start_matches("set::"), args, &values).map(into_set)
}

/// Runs `array::name` on other values. Its errors still name the function that was called.
fn call_for_arrays(name: &str, args: &Args, values: &[Value]) -> Result<Value> {
    let function = find(&format!("array::{name}")).expect("each has a function for arrays");
    (function.body)(&Args { values, ..*args })
}
