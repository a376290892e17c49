//! The constructors, operators and functions of ranges and multiranges. A range is treated as a multirange of one.

mod sets;

use super::aggregates::fold;
use super::registry::ScalarBody;
use super::{Call, Registry};
use crate::error::Result;
use crate::sql::error::{DATA_EXCEPTION, NULL_VALUE_NOT_ALLOWED, SYNTAX_ERROR, fail, unexpected_type};
use crate::sql::scalar::range::Edge;
use crate::sql::scalar::{Bound, Datum, Range, RangeType, Type};

/// The start of each built-in range type's name, and its element.
const BUILT_IN: [(&str, &str); 6] = [
    ("int4", "int4"),
    ("int8", "int8"),
    ("num", "numeric"),
    ("ts", "timestamp"),
    ("tstz", "timestamptz"),
    ("date", "date"),
];
const KINDS: [&str; 2] = ["anyrange", "anymultirange"];

/// Each takes a range or a multirange on either side.
const TESTS: &[(&str, ScalarBody)] = &[
    ("@>", |call, args| contains(call, &args[0], &args[1])),
    ("<@", |call, args| contains(call, &args[1], &args[0])),
    ("&&", |call, args| {
        Ok((!combine(call, &args[0], &args[1], sets::intersection)?.is_empty()).into())
    }),
    ("<<", |call, args| {
        test_spans(call, args, |of, a, b| of.ends_before(a.1, b.0))
    }),
    (">>", |call, args| {
        test_spans(call, args, |of, a, b| of.ends_before(b.1, a.0))
    }),
    ("&<", |call, args| {
        test_spans(call, args, |of, a, b| Ok(of.compare_uppers(a.1, b.1)?.is_le()))
    }),
    ("&>", |call, args| {
        test_spans(call, args, |of, a, b| Ok(of.compare_lowers(a.0, b.0)?.is_ge()))
    }),
    ("-|-", |call, args| {
        test_spans(call, args, |of, a, b| Ok(of.meets(a.1, b.0)? || of.meets(b.1, a.0)?))
    }),
];

const PROPERTIES: &[(&str, &str, ScalarBody)] = &[
    ("isempty", "bool", |_, args| Ok(span(&args[0])?.is_none().into())),
    ("lower", "anyelement", |_, args| {
        Ok(span(&args[0])?
            .and_then(|span| Edge::lower(span.0).value)
            .cloned()
            .into())
    }),
    ("upper", "anyelement", |_, args| {
        Ok(span(&args[0])?
            .and_then(|span| Edge::upper(span.1).value)
            .cloned()
            .into())
    }),
    ("lower_inc", "bool", |_, args| {
        Ok(matches!(span(&args[0])?, Some((Bound::Included(_), _))).into())
    }),
    ("upper_inc", "bool", |_, args| {
        Ok(matches!(span(&args[0])?, Some((_, Bound::Included(_)))).into())
    }),
    ("lower_inf", "bool", |_, args| {
        Ok(matches!(span(&args[0])?, Some((Bound::Unbounded, _))).into())
    }),
    ("upper_inf", "bool", |_, args| {
        Ok(matches!(span(&args[0])?, Some((_, Bound::Unbounded))).into())
    }),
];

pub fn register(registry: &mut Registry) {
    for (start, element) in BUILT_IN {
        let range = format!("{start}range");
        let multirange = format!("{start}multirange");
        registry
            .scalar(&format!("{range}({element}, {element}) -> {range}"), construct)
            .takes_nulls();
        registry
            .scalar(&format!("{range}({element}, {element}, text) -> {range}"), construct)
            .takes_nulls();
        registry.total(&format!("{multirange}() -> {multirange}"), gather);
        registry.total(&format!("{multirange}({range}) -> {multirange}"), gather);
        registry
            .scalar(&format!("{multirange}(variadic {range}) -> {multirange}"), gather)
            .takes_nulls();
    }
    for kind in KINDS {
        register_kind(registry, kind);
    }
    registry.total("multirange(anyrange) -> anymultirange", gather);
    registry.total("range_merge(anymultirange) -> anyrange", |_, args| {
        Ok(hull(ranges(&args[0])?))
    });
    registry.total("range_merge(anyrange, anyrange) -> anyrange", enclose);
    registry
        .rows("unnest(anymultirange) -> setof anyrange", |_, args, emit| {
            ranges(&args[0])?
                .iter()
                .try_for_each(|range| emit(&[range.clone().into()]))
        })
        .cannot_fail();
}

fn register_kind(registry: &mut Registry, kind: &str) {
    for (symbol, body) in TESTS {
        for other in KINDS {
            registry.total(&format!("{symbol}({kind}, {other}) -> bool"), *body);
        }
    }
    for (name, result, body) in PROPERTIES {
        registry.total(&format!("{name}({kind}) -> {result}"), *body);
    }
    registry.total(&format!("@>({kind}, anyelement) -> bool"), |call, args| {
        has_element(&call.types[0], &args[0], &args[1])
    });
    registry.total(&format!("<@(anyelement, {kind}) -> bool"), |call, args| {
        has_element(&call.types[1], &args[1], &args[0])
    });
    registry.scalar(&format!("+({kind}, {kind}) -> {kind}"), union);
    registry.scalar(&format!("-({kind}, {kind}) -> {kind}"), |call, args| {
        result(call, combine(call, &args[0], &args[1], sets::difference)?)
    });
    registry.total(&format!("*({kind}, {kind}) -> {kind}"), |call, args| {
        result(call, combine(call, &args[0], &args[1], sets::intersection)?)
    });
    registry.aggregate(&format!("range_agg({kind}) -> anymultirange"), |call, rows| {
        if rows.is_empty() {
            return Ok(Datum::Null);
        }
        gather(call, &rows.concat())
    });
    registry.aggregate(&format!("range_intersect_agg({kind}) -> {kind}"), |call, rows| {
        fold(call, rows, |a, b| {
            result(call, combine(call, &a, b, sets::intersection)?)
        })
    });
}

fn range_type(data_type: &Type) -> Result<&RangeType> {
    match data_type {
        Type::Range(of) | Type::Multirange(of) => Ok(of),
        _ => Err(unexpected_type()),
    }
}

fn ranges(datum: &Datum) -> Result<&[Range]> {
    match datum {
        Datum::Range(range) if **range == Range::Empty => Ok(&[]),
        Datum::Range(range) => Ok(std::slice::from_ref(range)),
        _ => datum.multirange(),
    }
}

type Span<'a> = (&'a Bound, &'a Bound);

fn span(datum: &Datum) -> Result<Option<Span<'_>>> {
    Ok(sets::span(ranges(datum)?))
}

/// The least range that holds them all.
fn hull(ranges: &[Range]) -> Datum {
    match sets::span(ranges) {
        Some((lower, upper)) => Range::Between(lower.clone(), upper.clone()).into(),
        None => Range::Empty.into(),
    }
}

/// The least range that holds both. Of two equal bounds, such as `1` and `1.0`, it has the second.
fn enclose(call: &Call, args: &[Datum]) -> Result<Datum> {
    let of = range_type(call.result)?;
    let (a, b) = match (span(&args[0])?, span(&args[1])?) {
        (Some(a), Some(b)) => (a, b),
        (None, _) => return Ok(args[1].clone()),
        (_, None) => return Ok(args[0].clone()),
    };
    let lower = if of.compare_lowers(a.0, b.0)?.is_lt() { a.0 } else { b.0 };
    let upper = if of.compare_uppers(a.1, b.1)?.is_gt() { a.1 } else { b.1 };
    Ok(Range::Between(lower.clone(), upper.clone()).into())
}

fn union(call: &Call, args: &[Datum]) -> Result<Datum> {
    let ranges = combine(call, &args[0], &args[1], sets::union)?;
    match call.result {
        Type::Range(_) if ranges.len() == 1 => enclose(call, args),
        _ => result(call, ranges),
    }
}

/// As the call's type of result.
fn result(call: &Call, ranges: Vec<Range>) -> Result<Datum> {
    match call.result {
        Type::Multirange(_) => Ok(Datum::Multirange(ranges.into())),
        _ if ranges.len() > 1 => fail!(DATA_EXCEPTION, "result of range operation would not be contiguous"),
        _ => Ok(hull(&ranges)),
    }
}

type Operation = fn(&RangeType, &[Range], &[Range]) -> Result<Vec<Range>>;

fn combine(call: &Call, a: &Datum, b: &Datum, operation: Operation) -> Result<Vec<Range>> {
    call.make_room(a.weight() + b.weight())?;
    operation(range_type(&call.types[0])?, ranges(a)?, ranges(b)?)
}

fn contains(call: &Call, outer: &Datum, inner: &Datum) -> Result<Datum> {
    Ok(combine(call, inner, outer, sets::difference)?.is_empty().into())
}

/// It is false if either side is empty.
fn test_spans(call: &Call, args: &[Datum], test: fn(&RangeType, Span, Span) -> Result<bool>) -> Result<Datum> {
    match span(&args[0])?.zip(span(&args[1])?) {
        Some((a, b)) => Ok(test(range_type(&call.types[0])?, a, b)?.into()),
        None => Ok(false.into()),
    }
}

fn has_element(data_type: &Type, datum: &Datum, element: &Datum) -> Result<Datum> {
    let of = range_type(data_type)?;
    let element = Edge::at(element);
    for (lower, upper) in ranges(datum)?.iter().filter_map(Range::bounds) {
        if of.compare_edges(element, Edge::upper(upper))?.is_le() {
            return Ok(of.compare_edges(element, Edge::lower(lower))?.is_ge().into());
        }
    }
    Ok(false.into())
}

fn construct(call: &Call, args: &[Datum]) -> Result<Datum> {
    let brackets = match args.get(2) {
        Some(Datum::Null) => fail!(DATA_EXCEPTION, "range constructor flags argument must not be null"),
        Some(brackets) => brackets.text()?,
        None => "[)",
    };
    if !["[)", "[]", "(]", "()"].contains(&brackets) {
        fail!(
            SYNTAX_ERROR,
            "invalid range bound flags: use \"[]\", \"[)\", \"(]\" or \"()\""
        );
    }
    let lower = Range::bound(args[0].clone(), brackets.starts_with('['));
    let upper = Range::bound(args[1].clone(), brackets.ends_with(']'));
    Ok(range_type(call.result)?.range(lower, upper)?.into())
}

/// The multirange that covers all of the arguments.
fn gather(call: &Call, args: &[Datum]) -> Result<Datum> {
    call.make_room(args.iter().map(Datum::weight).sum())?;
    let mut all = Vec::new();
    for argument in args {
        if argument.is_null() {
            fail!(NULL_VALUE_NOT_ALLOWED, "multirange values cannot contain null members");
        }
        all.extend_from_slice(ranges(argument)?);
    }
    result(call, range_type(call.result)?.merge(all)?)
}
