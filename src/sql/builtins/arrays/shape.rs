//! Taking arrays apart and putting them together, by their dimensions.

use crate::error::{Error, Result};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, error};
use crate::sql::scalar::{Array, Datum, Dimension};

/// `array[i][j]`. It is NULL unless there is an index within bounds for each dimension.
pub fn subscript(array: &Array, indexes: &[i64]) -> Datum {
    if indexes.len() != array.dimensions.len() {
        return Datum::Null;
    }
    let mut offset = 0;
    for (dimension, index) in array.dimensions.iter().zip(indexes) {
        if !(dimension.lower.into()..=dimension.upper()).contains(index) {
            return Datum::Null;
        }
        offset = offset * dimension.length + (index - i64::from(dimension.lower)) as usize;
    }
    array.elements.get(offset).cloned().unwrap_or_default()
}

/// `array[a:b][c:d]`. A bound that is left out, or lies outside, is the array's own.
pub fn slice(array: &Array, bounds: &[(Option<i64>, Option<i64>)]) -> Datum {
    if bounds.len() > array.dimensions.len() || array.elements.is_empty() {
        return Array::default().into();
    }
    let mut dimensions = Vec::new();
    let mut parts = vec![&array.elements[..]];
    for (at, dimension) in array.dimensions.iter().enumerate() {
        let (from, to) = bounds.get(at).copied().unwrap_or_default();
        let lower = i64::from(dimension.lower);
        let from = from.map_or(lower, |from| from.max(lower));
        let to = to.map_or(dimension.upper(), |to| to.min(dimension.upper()));
        if from > to {
            return Array::default().into();
        }
        let length = (to - from + 1) as usize;
        dimensions.push(Dimension { lower: 1, length });
        let rows = parts.into_iter().map(|part| part.chunks(part.len() / dimension.length));
        parts = rows
            .flat_map(|rows| rows.skip((from - lower) as usize).take(length))
            .collect();
    }
    let elements = parts.concat();
    Array { dimensions, elements }.into()
}

/// `ARRAY[a, b]` of arrays, which has one dimension more. They must have one shape, or all be empty or NULL.
pub fn stack(arrays: &[Datum]) -> Result<Datum> {
    let mut inner: Option<&[Dimension]> = None;
    let mut elements = Vec::new();
    for datum in arrays {
        let mut dimensions: &[Dimension] = &[];
        if !datum.is_null() {
            dimensions = &datum.array()?.dimensions;
            elements.extend_from_slice(&datum.array()?.elements);
        }
        if *inner.get_or_insert(dimensions) != dimensions {
            return Err(error(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions",
            ));
        }
    }
    let outer = Dimension {
        lower: 1,
        length: arrays.len(),
    };
    Ok(Array::new([&[outer], inner.unwrap_or_default()].concat(), elements)?.into())
}

/// `a || b`. One of them may have a dimension less, and is then one more item of the other.
pub fn concatenate(a: &Array, b: &Array) -> Result<Array> {
    if a.elements.is_empty() || b.elements.is_empty() {
        return Ok(if a.elements.is_empty() { b } else { a }.clone());
    }
    let (outer, other) = if b.dimensions.len() > a.dimensions.len() {
        (b, a)
    } else {
        (a, b)
    };
    let mut dimensions = outer.dimensions.clone();
    dimensions[0].length += if other.dimensions == dimensions[1..] {
        1
    } else if other.dimensions[1..] == dimensions[1..] {
        other.dimensions[0].length
    } else {
        return Err(incompatible());
    };
    Array::new(dimensions, [&a.elements[..], &b.elements].concat())
}

fn incompatible() -> Error {
    error(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays")
}
