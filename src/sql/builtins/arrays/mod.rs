//! The operators and functions of arrays.

mod search;
mod shape;

use super::{Call, Emit, Registry};
use crate::error::Result;
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, DATA_EXCEPTION, NULL_VALUE_NOT_ALLOWED, PROGRAM_LIMIT_EXCEEDED};
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, fail, unexpected_type};
use crate::sql::scalar::order::try_sort;
use crate::sql::scalar::{Array, Datum, Dimension, Type};

pub use shape::{slice, stack, subscript};

/// The most elements that PostgreSQL gives an array.
const MAX_ELEMENTS: usize = (1 << 27) - 1;

pub fn register(registry: &mut Registry) {
    search::register(registry);
    register_dimensions(registry);
    let array = "anycompatiblearray";
    for name in ["||", "array_cat"] {
        registry
            .scalar(&format!("{name}({array}, {array}) -> {array}"), concatenate)
            .takes_nulls();
    }
    for name in ["||", "array_append"] {
        registry
            .scalar(&format!("{name}({array}, anycompatible) -> {array}"), append)
            .takes_nulls();
    }
    for name in ["||", "array_prepend"] {
        registry
            .scalar(&format!("{name}(anycompatible, {array}) -> {array}"), prepend)
            .takes_nulls();
    }
    registry
        .scalar("array_fill(anyelement, int4[]) -> anyarray", fill)
        .takes_nulls();
    registry
        .scalar("array_fill(anyelement, int4[], int4[]) -> anyarray", fill)
        .takes_nulls();
    registry
        .scalar("array_to_string(anyarray, text) -> text", to_string)
        .cannot_fail();
    registry
        .scalar("array_to_string(anyarray, text, text) -> text", to_string)
        .takes_nulls()
        .cannot_fail();
    registry.scalar("trim_array(anyarray, int4) -> anyarray", trim);
    registry
        .scalar("array_reverse(anyarray) -> anyarray", reverse)
        .cannot_fail();
    registry.scalar("array_sort(anyarray) -> anyarray", sort);
    registry.scalar("array_sort(array anyarray, descending bool) -> anyarray", sort);
    registry.scalar(
        "array_sort(array anyarray, descending bool, nulls_first bool) -> anyarray",
        sort,
    );
    registry
        .rows("unnest(anyarray) -> setof anyelement", unnest)
        .cannot_fail();
    registry
        .rows("generate_subscripts(anyarray, int4) -> setof int4", subscripts)
        .cannot_fail();
    registry
        .rows("generate_subscripts(anyarray, int4, bool) -> setof int4", subscripts)
        .cannot_fail();
}

fn register_dimensions(registry: &mut Registry) {
    registry.total("cardinality(anyarray) -> int4", |_, args| {
        Ok(args[0].array()?.elements.len().into())
    });
    registry.total("array_ndims(anyarray) -> int4", |_, args| {
        Ok(Some(args[0].array()?.dimensions.len())
            .filter(|count| *count > 0)
            .into())
    });
    registry.total("array_dims(anyarray) -> text", |_, args| {
        Ok(Some(args[0].array()?.bounds_text())
            .filter(|text| !text.is_empty())
            .into())
    });
    registry.total("array_length(anyarray, int4) -> int4", |_, args| {
        Ok(dimension(args)?.map(|dimension| dimension.length).into())
    });
    registry.total("array_lower(anyarray, int4) -> int4", |_, args| {
        Ok(dimension(args)?.map(|dimension| i64::from(dimension.lower)).into())
    });
    registry.total("array_upper(anyarray, int4) -> int4", |_, args| {
        Ok(dimension(args)?.map(Dimension::upper).into())
    });
}

/// The one that the second argument names, counted from 1.
fn dimension(args: &[Datum]) -> Result<Option<Dimension>> {
    let at = usize::try_from(args[1].int()? - 1).unwrap_or(usize::MAX);
    Ok(args[0].array()?.dimensions.get(at).copied())
}

/// That of the first argument.
fn element_type<'a>(call: &Call<'a>) -> Result<&'a Type> {
    call.types[0].element().ok_or_else(unexpected_type)
}

fn concatenate(call: &Call, args: &[Datum]) -> Result<Datum> {
    call.make_room(args[0].weight() + args[1].weight())?;
    match args {
        [Datum::Null, other] | [other, Datum::Null] => Ok(other.clone()),
        _ => Ok(shape::concatenate(args[0].array()?, args[1].array()?)?.into()),
    }
}

fn append(call: &Call, args: &[Datum]) -> Result<Datum> {
    insert(call, &args[0], &args[1], false)
}

fn prepend(call: &Call, args: &[Datum]) -> Result<Datum> {
    insert(call, &args[1], &args[0], true)
}

fn insert(call: &Call, array: &Datum, element: &Datum, is_first: bool) -> Result<Datum> {
    call.make_room(array.weight() + element.weight())?;
    let mut array = if array.is_null() {
        Array::default()
    } else {
        array.array()?.clone()
    };
    let lower = match array.dimensions[..] {
        [] => 1,
        [Dimension { lower: i32::MIN, .. }] if is_first => fail!(NUMERIC_VALUE_OUT_OF_RANGE, "integer out of range"),
        [only] => only.lower,
        _ => fail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array"),
    };
    let length = array.elements.len() + 1;
    array
        .elements
        .insert(if is_first { 0 } else { length - 1 }, element.clone());
    Ok(Array::new(vec![Dimension { lower, length }], array.elements)?.into())
}

fn fill(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[1..].iter().any(Datum::is_null) {
        fail!(
            NULL_VALUE_NOT_ALLOWED,
            "dimension array or low bound array cannot be null"
        );
    }
    let lengths = dimension_numbers(&args[1])?;
    Array::check_dimensions(lengths.len())?;
    let lowers = args.get(2).map_or(Ok(vec![1; lengths.len()]), dimension_numbers)?;
    if lowers.len() != lengths.len() {
        fail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    let mut count = usize::from(!lengths.is_empty());
    let mut dimensions = Vec::new();
    for (length, lower) in lengths.into_iter().zip(lowers) {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        count = count.saturating_mul(length);
        if count > MAX_ELEMENTS || length == usize::MAX {
            fail!(
                PROGRAM_LIMIT_EXCEEDED,
                "array size exceeds the maximum allowed ({MAX_ELEMENTS})"
            );
        }
        dimensions.push(Dimension {
            lower: lower as i32,
            length,
        });
    }
    call.make_room(count.saturating_mul(args[0].weight()))?;
    Ok(Array::new(dimensions, vec![args[0].clone(); count])?.into())
}

fn dimension_numbers(list: &Datum) -> Result<Vec<i64>> {
    let list = list.array()?;
    if list.dimensions.len() > 1 {
        fail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    if list.elements.iter().any(Datum::is_null) {
        fail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null");
    }
    list.elements.iter().map(Datum::int).collect()
}

fn to_string(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() || args[1].is_null() {
        return Ok(Datum::Null);
    }
    let element_type = element_type(call)?;
    let null_text = args.get(2).and_then(|text| text.text().ok());
    let elements = args[0].array()?.elements.iter();
    let texts = elements.filter_map(|element| match element {
        Datum::Null => null_text.map(|text| Ok(text.to_owned())),
        _ => Some(element_type.print(element)),
    });
    super::text::join(call, texts, args[1].text()?)
}

fn trim(call: &Call, args: &[Datum]) -> Result<Datum> {
    call.budget.weigh(args[0].weight())?;
    let array = args[0].array()?;
    let count = args[1].int()?;
    let outer = array.dimensions.first();
    let length = outer.map_or(0, |outer| outer.length as i64);
    if !(0..=length).contains(&count) {
        fail!(
            ARRAY_SUBSCRIPT_ERROR,
            "number of elements to trim must be between 0 and {length}"
        );
    }
    Ok(slice(array, &[(None, outer.map(|outer| outer.upper() - count))]))
}

/// Changes the order of the items along the first dimension.
fn rearrange(call: &Call, datum: &Datum, change: impl FnOnce(&mut Vec<&[Datum]>) -> Result<()>) -> Result<Datum> {
    call.budget.weigh(datum.weight())?;
    let array = datum.array()?;
    let Some(outer) = array.dimensions.first() else {
        return Ok(datum.clone());
    };
    let mut items: Vec<_> = array.elements.chunks(array.elements.len() / outer.length).collect();
    change(&mut items)?;
    Ok(Array::new(array.dimensions.clone(), items.concat())?.into())
}

fn reverse(call: &Call, args: &[Datum]) -> Result<Datum> {
    rearrange(call, &args[0], |items| {
        items.reverse();
        Ok(())
    })
}

fn sort(call: &Call, args: &[Datum]) -> Result<Datum> {
    let is_descending = args.get(1).is_some_and(Datum::is_true);
    let nulls_first = args.get(2).map_or(is_descending, Datum::is_true);
    let is_flat = args[0].array()?.dimensions.len() == 1;
    let element_type = element_type(call)?;
    let compare = |a: &&[Datum], b: &&[Datum]| {
        call.budget.step()?;
        let mut ordering = std::cmp::Ordering::Equal;
        for (a, b) in a.iter().zip(*b) {
            ordering = ordering.then(element_type.compare(a, b, call.collation)?);
        }
        let has_null = is_flat && (a[0].is_null() || b[0].is_null());
        let is_reversed = if has_null { nulls_first } else { is_descending };
        Ok(if is_reversed { ordering.reverse() } else { ordering })
    };
    rearrange(call, &args[0], |items| try_sort(items, compare))
}

fn unnest(_: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    args[0].array()?.elements.chunks(1).try_for_each(emit)
}

fn subscripts(_: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    let Some(dimension) = dimension(args)? else {
        return Ok(());
    };
    let mut indexes = i64::from(dimension.lower)..=dimension.upper();
    if args.get(2).is_some_and(Datum::is_true) {
        return indexes.rev().try_for_each(|index| emit(&[index.into()]));
    }
    indexes.try_for_each(|index| emit(&[index.into()]))
}
