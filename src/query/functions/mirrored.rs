//! How the functions take a mirror's values: NULL gives NULL, and a typed value is mostly its text.

use jiff::tz::Offset;

use super::{Args, Function};
use crate::error::Result;
use crate::query::Scope;
use crate::query::eval::{first_typed, map_items};
use crate::query::syntax::{Expr, Operator};
use crate::value::Value;
use crate::value::postgres::FarDate;

/// They leave out a NULL in their array, as SQL's aggregates do.
fn is_aggregate(name: &str, args: &[Value]) -> bool {
    (name.starts_with("math::") || name.starts_with("time::")) && matches!(args.first(), Some(Value::Array(_)))
}

/// Whether a function's body cannot be given these arguments as they are.
fn needs_care(function: &Function, args: &[Value]) -> bool {
    let is_mirrored = |arg: &Value| arg.is_mirrored_null() || arg.has_type() || matches!(arg, Value::FarDate(_));
    args.iter().any(is_mirrored) || (is_aggregate(function.name, args) && args[0].elements().iter().any(is_mirrored))
}

/// The functions that compare their second argument, or its elements, with the elements of their first.
fn searches_array(name: &str) -> bool {
    const SEARCHES: [&str; 16] = [
        "add",
        "all",
        "any",
        "complement",
        "difference",
        "every",
        "filter",
        "filter_index",
        "find",
        "find_index",
        "includes",
        "index_of",
        "intersect",
        "matches",
        "some",
        "union",
    ];
    name.strip_prefix("array::")
        .is_some_and(|name| SEARCHES.contains(&name))
}

/// Functions of arrays and objects pass marked values on. The others get plain ones, and their result is marked.
pub fn call_with_marks(function: &Function, mut args: Vec<Value>, scope: &Scope) -> Result<Value> {
    let name = function.name;
    if let ("record::id" | "meta::id", [Value::Record(id, _)]) = (name, &args[..]) {
        return Ok(scope.key_of(id));
    }
    if name.starts_with("object::") {
        args = args.into_iter().map(|arg| scope.marked_row(arg)).collect();
    }
    if let [array, wanted] = &mut args[..]
        && searches_array(name)
        && array
            .elements()
            .iter()
            .chain(wanted.elements())
            .any(|item| item.origin().is_some())
    {
        let unknown = Expr::TRUE;
        (*array, *wanted) = scope.in_one_type(Operator::Contains, [&unknown; 2], array.clone(), wanted.clone())?;
    }
    if ["set::", "value::", "order::"]
        .iter()
        .any(|family| name.starts_with(family))
    {
        return call(function, &args, scope);
    }
    if name == "count" || name.starts_with("object::") || (name.starts_with("array::") && name != "array::join") {
        let result = call(function, &args, scope)?;
        return Ok(match args.first() {
            Some(first) if first.is_column_array() && result.is_number() => result.with_origin(None),
            Some(first) => result.ordered_like(first),
            None => result,
        });
    }
    let plain: Vec<Value> = args.iter().map(Value::without_origin).collect();
    let result = call(function, &plain, scope)?.derived_from(&args);
    Ok(if name == "type::record" {
        scope.with_mirrors_key(result)
    } else {
        result
    })
}

pub fn call(function: &Function, args: &[Value], scope: &Scope) -> Result<Value> {
    let name = function.name;
    let run = |values: &[Value]| (function.body)(&Args { name, values, scope });
    if !needs_care(function, args) {
        return run(args);
    }
    let tells_null = matches!(name, "count" | "not" | "type::of") || name.starts_with("type::is_");
    let is_of_array = name.starts_with("array::") || name.starts_with("set::");
    if let Some(null) = args.iter().find(|arg| arg.is_mirrored_null())
        && !tells_null
    {
        // A NULL can be put into an array, or looked for in one.
        let may_take_null = is_of_array && !args[0].is_nullish();
        let result = if may_take_null { run(args).ok() } else { None };
        return Ok(result.unwrap_or_else(|| null.undetermined()));
    }

    let mut args = args.to_vec();
    if is_aggregate(name, &args) {
        args[0] = args[0]
            .elements()
            .iter()
            .filter(|item| !item.is_mirrored_null())
            .cloned()
            .collect();
        if args[0].elements().is_empty() {
            return Ok(Value::Null.undetermined());
        }
    } else if is_of_array {
        in_one_type(&mut args, scope);
    } else {
        for arg in &mut args {
            let amount = arg
                .as_typed()
                .and_then(|typed| typed.as_amount())
                .filter(|_| name.starts_with("math::"));
            *arg = amount.unwrap_or_else(|| arg.untyped());
        }
    }
    match args.first() {
        Some(Value::FarDate(at)) if name.starts_with("time::") => of_far_date(name, *at, args, &run),
        _ => run(&args),
    }
}

/// So that `array::union(levels, ['low'])` has that label once.
fn in_one_type(args: &mut [Value], scope: &Scope) {
    let Some(example) = args.iter().find_map(first_typed).cloned() else {
        return;
    };
    let convert = |item: &Value| match item.plain() {
        Value::String(_) | Value::Record(..) => scope.convert_like(&example, item).or_else(|_| Ok(item.clone())),
        _ => Ok(item.clone()),
    };
    for arg in args {
        if let Ok(converted) = map_items(arg, &convert) {
            *arg = converted;
        }
    }
}

/// Runs a function of time on a date with the same calendar, and puts the years back.
fn of_far_date(
    name: &str,
    at: FarDate,
    mut args: Vec<Value>,
    run: &dyn Fn(&[Value]) -> Result<Value>,
) -> Result<Value> {
    let (nearby, years_later) = at.in_calendar();
    let nanos_later = at.as_nanos() - nearby.as_nanosecond();
    args[0] = nearby.into();
    if let ("time::format", Some(format)) = (name, args.get(1).and_then(Value::as_text)) {
        let year = i64::from(Offset::UTC.to_datetime(nearby).year()) + years_later;
        let with_year = |part: &str| {
            part.replace("%+", "%FT%T%.f+00:00")
                .replace("%F", "%Y-%m-%d")
                .replace("%Y", &year.to_string())
        };
        args[1] = format.split("%%").map(with_year).collect::<Vec<_>>().join("%%").into();
    }
    let result = run(&args)?;
    let since_epoch = |unit: i128| {
        i64::try_from(at.as_nanos().div_euclid(unit)).map_or_else(|_| Value::Null.undetermined(), Value::from)
    };
    Ok(match (name, &result) {
        // As in PostgreSQL, an infinity rounds to itself and has no parts.
        (_, Value::Datetime(..)) if at.is_infinite() => Value::FarDate(at),
        ("time::format", _) if at.is_infinite() => at.to_string().into(),
        _ if at.is_infinite() => Value::Null.undetermined(),
        ("time::year", Value::Int(year)) => (year + years_later).into(),
        ("time::unix", _) => since_epoch(1_000_000_000),
        ("time::millis", _) => since_epoch(1_000_000),
        ("time::micros", _) => since_epoch(1000),
        ("time::nano", _) => since_epoch(1),
        ("time::set_year", _) => result,
        (_, Value::Datetime(rounded, _)) => Value::from_nanos(rounded.as_nanosecond() + nanos_later).into(),
        _ => result,
    })
}
