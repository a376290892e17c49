//! Looking for elements in arrays.

use ahash::AHashSet;

use super::element_type;
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, FEATURE_NOT_SUPPORTED, NULL_VALUE_NOT_ALLOWED, fail};
use crate::sql::scalar::{Array, Datum};

/// Up to so many pairs of elements, comparing each pair is quicker than hashing.
const FEW_PAIRS: usize = 256;

pub fn register(registry: &mut Registry) {
    registry.total("@>(anyarray, anyarray) -> bool", |call, args| {
        Ok((count_found(call, &args[1], &args[0])? == args[1].array()?.elements.len()).into())
    });
    registry.total("<@(anyarray, anyarray) -> bool", |call, args| {
        Ok((count_found(call, &args[0], &args[1])? == args[0].array()?.elements.len()).into())
    });
    registry.total("&&(anyarray, anyarray) -> bool", |call, args| {
        Ok((count_found(call, &args[0], &args[1])? > 0).into())
    });
    let pair = "anycompatiblearray, anycompatible";
    registry
        .scalar(&format!("array_position({pair}) -> int4"), position)
        .takes_nulls();
    registry
        .scalar(&format!("array_position({pair}, int4) -> int4"), position)
        .takes_nulls();
    registry
        .scalar(&format!("array_positions({pair}) -> int4[]"), positions)
        .takes_nulls();
    registry
        .scalar(&format!("array_remove({pair}) -> anycompatiblearray"), remove)
        .takes_nulls();
    registry
        .scalar(
            &format!("array_replace({pair}, anycompatible) -> anycompatiblearray"),
            replace,
        )
        .takes_nulls();
    registry.scalar("width_bucket(anycompatible, anycompatiblearray) -> int4", width_bucket);
}

/// How many elements of `wanted` are in `among`. NULL is never found.
fn count_found(call: &Call, wanted: &Datum, among: &Datum) -> Result<usize> {
    call.budget.weigh(wanted.weight() + among.weight())?;
    let element_type = element_type(call)?;
    let collation = call.collation.for_equality();
    let wanted = &wanted.array()?.elements;
    let among = &among.array()?.elements;
    let mut count = 0;
    if wanted.len() * among.len() <= FEW_PAIRS {
        for element in wanted.iter().filter(|element| !element.is_null()) {
            for other in among {
                if element_type.compare(element, other, collation)?.is_eq() {
                    count += 1;
                    break;
                }
            }
        }
        return Ok(count);
    }
    let keys = among.iter().map(|element| element_type.key(element, collation));
    let keys = keys.collect::<Result<AHashSet<_>>>()?;
    for element in wanted.iter().filter(|element| !element.is_null()) {
        count += usize::from(keys.contains(&element_type.key(element, collation)?));
    }
    Ok(count)
}

/// The first argument, which may have one dimension at most.
fn flat<'a>(call: &Call, args: &'a [Datum]) -> Result<&'a Array> {
    call.budget.weigh(args[0].weight())?;
    let array = args[0].array()?;
    if array.dimensions.len() > 1 {
        fail!(
            FEATURE_NOT_SUPPORTED,
            "searching for elements in multidimensional arrays is not supported"
        );
    }
    Ok(array)
}

/// The subscripts at which the first argument has the second.
fn find_all(call: &Call, args: &[Datum]) -> Result<Vec<i64>> {
    let array = flat(call, args)?;
    let lower = array.dimensions.first().map_or(1, |dimension| dimension.lower.into());
    let mut found = Vec::new();
    for (index, element) in (lower..).zip(&array.elements) {
        if element_type(call)?.are_equal(element, &args[1], call.collation)? {
            found.push(index);
        }
    }
    Ok(found)
}

fn position(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() || args[0].array()?.elements.is_empty() {
        return Ok(Datum::Null);
    }
    let found = find_all(call, args)?;
    let start = match args.get(2) {
        Some(Datum::Null) if args[1].is_null() && found.is_empty() => return Ok(Datum::Null),
        Some(Datum::Null) => fail!(NULL_VALUE_NOT_ALLOWED, "initial position must not be null"),
        Some(start) => start.int()?,
        None => i64::MIN,
    };
    Ok(found.into_iter().find(|index| *index >= start).into())
}

fn positions(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    Ok(Datum::list(find_all(call, args)?.into_iter().map(Datum::Int).collect()))
}

fn remove(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    let array = flat(call, args)?;
    let mut kept = Vec::new();
    for element in &array.elements {
        if !element_type(call)?.are_equal(element, &args[1], call.collation)? {
            kept.push(element.clone());
        }
    }
    let mut dimensions = array.dimensions.clone();
    if let Some(only) = dimensions.first_mut() {
        only.length = kept.len();
    }
    Ok(Array::new(dimensions, kept)?.into())
}

fn replace(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    let mut size = 0;
    let replaced = args[0].array()?.map(|element| {
        let is_found = element_type(call)?.are_equal(element, &args[1], call.collation)?;
        let element = if is_found { &args[2] } else { element };
        size += element.weight();
        call.budget.limits.check_size(size)?;
        Ok(element.clone())
    })?;
    call.budget.weigh(size)?;
    Ok(replaced.into())
}

fn width_bucket(call: &Call, args: &[Datum]) -> Result<Datum> {
    let thresholds = args[1].array()?;
    if thresholds.dimensions.len() > 1 {
        fail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
    }
    if thresholds.elements.iter().any(Datum::is_null) {
        fail!(NULL_VALUE_NOT_ALLOWED, "thresholds array must not contain NULLs");
    }
    let mut low = 0;
    let mut high = thresholds.elements.len();
    while low < high {
        let middle = low.midpoint(high);
        let threshold = &thresholds.elements[middle];
        if call.types[0].compare(&args[0], threshold, call.collation)?.is_lt() {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok(low.into())
}
