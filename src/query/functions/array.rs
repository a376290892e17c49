//! `array::` functions.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Bound;

use ahash::{AHashMap, AHashSet};
use rand::seq::SliceRandom;

use super::text_order::sort_key;
use super::{Args, Function, MANY, Purity, impure, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("array::add", 2..=2, |args| {
        let items = args.array(0)?;
        let mut seen = AHashSet::from_iter(items.iter());
        args.copy_all(
            items
                .iter()
                .chain(args[1].elements().iter().filter(|item| seen.insert(item))),
        )
    }),
    pure("array::all", 1..=2, all),
    pure("array::any", 1..=2, any),
    pure("array::append", 2..=2, append),
    pure("array::at", 2..=2, |args| {
        ok(args.array(0)?.get(place(args, 1)?).cloned())
    }),
    pure("array::boolean_and", 2..=2, |args| truths(args, |a, b| a && b)),
    pure("array::boolean_not", 1..=1, |args| {
        Ok(args.array(0)?.iter().map(|item| (!item.is_truthy()).into()).collect())
    }),
    pure("array::boolean_or", 2..=2, |args| truths(args, |a, b| a || b)),
    pure("array::boolean_xor", 2..=2, |args| truths(args, |a, b| a != b)),
    pure("array::clump", 2..=2, |args| {
        let items = args.array(0)?;
        let pieces = items.chunks(args.count(1, 1)?);
        args.reserve(1, items.weight() + pieces.len() * Value::SLOT)?;
        args.collect(pieces.map(list))
    }),
    pure("array::combine", 2..=2, |args| {
        let left = args.array(0)?;
        let right = args.array(1)?;
        let pairs = left.len().saturating_mul(right.len()).saturating_mul(Value::SLOT);
        let copies = left
            .weight()
            .saturating_mul(right.len())
            .saturating_add(right.weight().saturating_mul(left.len()));
        args.reserve(1, pairs.saturating_add(copies))?;
        args.collect(
            left.iter()
                .flat_map(|a| right.iter().map(|b| vec![a.clone(), b.clone()].into())),
        )
    }),
    pure("array::complement", 2..=2, |args| {
        let items = args.array(0)?;
        let others = AHashSet::from_iter(known(args.array(1)?));
        Ok(items
            .iter()
            .filter(|item| !others.contains(item) || item.holds_unknown())
            .cloned()
            .collect())
    }),
    pure("array::concat", 0..=MANY, |args| {
        let arrays = (0..args.values.len())
            .map(|at| Ok(&args.array(at)?[..]))
            .collect::<Result<Vec<_>>>()?;
        args.reserve(
            1,
            Value::SLOT
                + args
                    .values
                    .iter()
                    .map(|array| array.weight() - Value::SLOT)
                    .sum::<usize>(),
        )?;
        ok(arrays.concat())
    }),
    pure("array::difference", 2..=2, |args| {
        let left = args.array(0)?;
        let right = args.array(1)?;
        args.copy_all(pair_off(left, right, false).chain(pair_off(right, left, false)))
    }),
    pure("array::distinct", 1..=1, |args| distinct(args, args.array(0)?.iter())),
    pure("array::every", 1..=2, all),
    pure("array::fill", 2..=4, |args| {
        let span = args.span(2, args.array(0)?.len())?;
        args.reserve(span.len(), args[1].weight())?;
        edited(args, |items| items[span].fill(args[1].clone()))
    }),
    pure("array::filter", 2..=2, |args| {
        matching(args)?.map(|found| Ok(found?.1.clone())).collect()
    }),
    pure("array::filter_index", 2..=2, |args| {
        matching(args)?.map(|found| Ok(Value::from(found?.0))).collect()
    }),
    pure("array::find", 2..=2, |args| {
        ok(matching(args)?.next().transpose()?.map(|(_, item)| item.clone()))
    }),
    pure("array::find_index", 2..=2, find_index),
    pure("array::first", 1..=1, |args| ok(args.array(0)?.first().cloned())),
    pure("array::flatten", 1..=1, |args| {
        Ok(args.array(0)?.iter().flat_map(Value::elements).cloned().collect())
    }),
    pure("array::group", 1..=1, |args| {
        distinct(args, args.array(0)?.iter().flat_map(Value::elements))
    }),
    pure("array::includes", 1..=2, any),
    pure("array::index_of", 2..=2, find_index),
    pure("array::insert", 2..=3, |args| {
        let length = args.array(0)?.len();
        let at = args.optional(2, place)?.unwrap_or(length);
        if at > length {
            ok(args[0].clone())
        } else {
            inserted(args, at)
        }
    }),
    pure("array::intersect", 2..=2, |args| {
        args.copy_all(pair_off(args.array(0)?, args.array(1)?, true))
    }),
    pure("array::is_empty", 1..=1, |args| ok(args.array(0)?.is_empty())),
    pure("array::join", 2..=2, |args| args.join(args.array(0)?, args.text(1)?)),
    pure("array::last", 1..=1, last),
    pure("array::len", 1..=1, |args| ok(args.array(0)?.len())),
    pure("array::logical_and", 2..=2, |args| {
        zipped(args, |[a, b]| if a.is_truthy() { b } else { a }.clone())
    }),
    pure("array::logical_or", 2..=2, |args| {
        zipped(args, |[a, b]| if a.is_truthy() { a } else { b }.clone())
    }),
    pure("array::logical_xor", 2..=2, |args| operands(args, |a, b| a != b)),
    pure("array::matches", 2..=2, |args| {
        Ok(args.array(0)?.iter().map(|item| item.equals(&args[1]).into()).collect())
    }),
    pure("array::max", 1..=1, |args| {
        ok(with_sort_keys(args)?
            .into_iter()
            .max_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, item)| item.clone()))
    }),
    pure("array::min", 1..=1, |args| {
        ok(with_sort_keys(args)?
            .into_iter()
            .min_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, item)| item.clone()))
    }),
    pure("array::pop", 1..=1, last),
    pure("array::prepend", 2..=2, |args| inserted(args, 0)),
    pure("array::push", 2..=2, append),
    pure("array::range", 1..=2, |args| {
        let [start, end] = args.bounds(0)?;
        let edge = |bound: Bound<i64>, included: i128| match bound {
            Bound::Included(n) => Ok(i128::from(n) + included),
            Bound::Excluded(n) => Ok(i128::from(n) + 1 - included),
            Bound::Unbounded => Err(args.error("the range needs a start and an end")),
        };
        integers(args, edge(start, 0)?, edge(end, 1)?)
    }),
    pure("array::remove", 2..=2, |args| {
        let removed = place(args, 1)?;
        Ok(args
            .array(0)?
            .iter()
            .enumerate()
            .filter(|(at, _)| *at != removed)
            .map(|(_, item)| item.clone())
            .collect())
    }),
    pure("array::repeat", 2..=2, |args| {
        let count = args.count(1, 0)?;
        args.reserve(count, args[0].weight())?;
        ok(vec![args[0].clone(); count])
    }),
    pure("array::reverse", 1..=1, |args| edited(args, |items| items.reverse())),
    pure("array::sequence", 1..=2, |args| {
        let start = if args.values.len() == 2 { args.int(0)?.into() } else { 0 };
        integers(args, start, start + i128::from(args.int(args.values.len() - 1)?))
    }),
    impure(Purity::Random, "array::shuffle", 1..=1, |args| {
        edited(args, |items| items.shuffle(&mut rand::rng()))
    }),
    pure("array::slice", 1..=3, |args| {
        let items = args.array(0)?;
        Ok(list(&items[args.span(1, items.len())?]))
    }),
    pure("array::some", 1..=2, any),
    pure("array::sort", 1..=2, |args| sorted(args, Value::cmp)),
    pure("array::sort::asc", 1..=1, |args| sorted(args, Value::cmp)),
    pure("array::sort::desc", 1..=1, |args| sorted(args, |a, b| b.cmp(a))),
    pure("array::sort_lexical", 1..=2, |args| sorted_as_text(args, true, false)),
    pure("array::sort_natural", 1..=2, |args| sorted_as_text(args, false, true)),
    pure("array::sort_natural_lexical", 1..=2, |args| {
        sorted_as_text(args, true, true)
    }),
    pure("array::swap", 3..=3, |args| {
        let length = args.array(0)?.len();
        let inside = |at| match place(args, at)? {
            place if place < length => Ok(place),
            _ => Err(args.wants(at, format_args!("an index into an array of {length}"))),
        };
        let a = inside(1)?;
        let b = inside(2)?;
        edited(args, |items| items.swap(a, b))
    }),
    pure("array::transpose", 1..=1, |args| {
        let rows = args.array(0)?;
        let width = rows.iter().map(|row| row.elements().len()).max().unwrap_or(0);
        args.reserve(width, (rows.len() + 1) * Value::SLOT)?;
        args.collect((0..width).map(|at| rows.iter().map(|row| row.elements().get(at).cloned().into()).collect()))
    }),
    pure("array::union", 2..=2, |args| {
        distinct(args, args.array(0)?.iter().chain(args.array(1)?.iter()))
    }),
    pure("array::windows", 2..=2, |args| {
        let size = args.count(1, 1)?;
        let windows = args.array(0)?.windows(size);
        args.reserve(windows.len(), size.saturating_add(1).saturating_mul(Value::SLOT))?;
        args.collect(windows.map(list))
    }),
];

fn all(args: &Args) -> Result<Value> {
    for item in args.array(0)?.iter() {
        if !passes(args, item)? {
            return ok(false);
        }
    }
    ok(true)
}

fn any(args: &Args) -> Result<Value> {
    ok(matching(args)?.next().transpose()?.is_some())
}

/// Whether an element passes the second argument: a closure, or a value to equal. Without one, whether it is truthy.
fn passes(args: &Args, item: &Value) -> Result<bool> {
    Ok(match args.values.get(1) {
        Some(test @ Value::Closure(_)) => args.scope.call_closure(test, std::slice::from_ref(item))?.is_truthy(),
        Some(wanted) => item.equals(wanted),
        None => item.is_truthy(),
    })
}

/// The elements that pass, each after its index.
fn matching<'a>(args: &'a Args) -> Result<impl Iterator<Item = Result<(usize, &'a Value)>>> {
    let tested = |(at, item)| passes(args, item).map(|passes| passes.then_some((at, item)));
    Ok(args
        .array(0)?
        .iter()
        .enumerate()
        .map(tested)
        .filter_map(Result::transpose))
}

fn find_index(args: &Args) -> Result<Value> {
    ok(matching(args)?.next().transpose()?.map(|(at, _)| at))
}

fn append(args: &Args) -> Result<Value> {
    inserted(args, args.array(0)?.len())
}

/// The first argument, with the second at this index.
fn inserted(args: &Args, at: usize) -> Result<Value> {
    let items = args.array(0)?;
    args.reserve(1, args[0].weight() + args[1].weight())?;
    ok([&items[..at], &args.values[1..2], &items[at..]].concat())
}

/// The elements that can equal something.
fn known(items: &[Value]) -> impl Iterator<Item = &Value> {
    items.iter().filter(|item| !item.holds_unknown())
}

fn last(args: &Args) -> Result<Value> {
    ok(args.array(0)?.last().cloned())
}

fn list(items: &[Value]) -> Value {
    items.to_vec().into()
}

fn edited(args: &Args, edit: impl FnOnce(&mut Vec<Value>)) -> Result<Value> {
    let mut items = args.array(0)?.to_vec();
    edit(&mut items);
    ok(items)
}

/// An index into the first argument. A negative one counts from the end; one before the start is past any end.
fn place(args: &Args, at: usize) -> Result<usize> {
    let length = args.array(0)?.len();
    let index = args.int(at)?;
    Ok(usize::try_from(if index < 0 { index + length as i64 } else { index }).unwrap_or(usize::MAX))
}

fn integers(args: &Args, start: i128, end: i128) -> Result<Value> {
    args.reserve(usize::try_from((end - start).max(0)).unwrap_or(usize::MAX), Value::SLOT)?;
    (start..end).map(|n| args.in_range(i64::try_from(n).ok())).collect()
}

fn distinct<'a>(args: &Args, items: impl Iterator<Item = &'a Value>) -> Result<Value> {
    let mut seen = AHashSet::new();
    args.copy_all(items.filter(|item| seen.insert(*item)))
}

/// The items that do, or do not, find a partner among `others`, each of which can be taken once.
fn pair_off<'a>(items: &'a [Value], others: &'a [Value], paired: bool) -> impl Iterator<Item = &'a Value> {
    let mut free = AHashMap::<&Value, isize>::new();
    for other in known(others) {
        *free.entry(other).or_default() += 1;
    }
    items.iter().filter(move |item| {
        if item.holds_unknown() {
            return !paired;
        }
        let left = free.entry(item).or_default();
        *left -= 1;
        (*left >= 0) == paired
    })
}

/// Combines two arrays place by place. The shorter one is padded with NULL.
fn zipped(args: &Args, combine: impl Fn([&Value; 2]) -> Value) -> Result<Value> {
    let arrays = [args.array(0)?, args.array(1)?];
    let places = 0..arrays[0].len().max(arrays[1].len());
    Ok(places
        .map(|at| combine(arrays.map(|array| array.get(at).unwrap_or(&Value::Null))))
        .collect())
}

fn truths(args: &Args, gate: fn(bool, bool) -> bool) -> Result<Value> {
    zipped(args, |[a, b]| gate(a.is_truthy(), b.is_truthy()).into())
}

/// Like `truths`, but gives the first operand that has the resulting truth, if one has.
fn operands(args: &Args, gate: fn(bool, bool) -> bool) -> Result<Value> {
    zipped(args, |pair| {
        let truth = gate(pair[0].is_truthy(), pair[1].is_truthy());
        pair.into_iter()
            .find(|operand| operand.is_truthy() == truth)
            .cloned()
            .unwrap_or(truth.into())
    })
}

fn is_descending(args: &Args) -> bool {
    args[1] == Value::Bool(false) || args[1].as_text() == Some("desc")
}

fn sorted(args: &Args, order: fn(&Value, &Value) -> Ordering) -> Result<Value> {
    let descending = is_descending(args);
    let mut items = with_sort_keys(args)?;
    items.sort_by(|(a, _), (b, _)| if descending { order(b, a) } else { order(a, b) });
    Ok(items.into_iter().map(|(_, item)| item.clone()).collect())
}

/// Each element after what it sorts by. If one is a mirror's text, all text goes by its collation.
fn with_sort_keys<'a>(args: &'a Args) -> Result<Vec<(Cow<'a, Value>, &'a Value)>> {
    let items = args.array(0)?;
    let has_mirrors = args.scope.source.has_mirrors();
    let example = items.iter().find(|item| item.has_own_order());
    let key = |item: &'a Value| match example {
        Some(example) => item.in_order_of(example).map(Cow::Owned),
        None if has_mirrors => item.in_order().map(Cow::Owned),
        None => Ok(Cow::Borrowed(item)),
    };
    items.iter().map(|item| Ok((key(item)?, item))).collect()
}

/// Sorts strings without regard to case and accents (`lexical`), and with digits as numbers (`natural`).
fn sorted_as_text(args: &Args, lexical: bool, natural: bool) -> Result<Value> {
    edited(args, |items| {
        items.sort_by_cached_key(|item| (sort_key(item, lexical, natural), item.clone()));
        if is_descending(args) {
            items.reverse();
        }
    })
}
