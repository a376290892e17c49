//! The shape of an array: its dimensions and their bounds.

use super::{Array, Datum, Dimension};
use crate::error::Result;
use crate::sql::error::{PROGRAM_LIMIT_EXCEEDED, fail};

const MAX_DIMENSIONS: usize = 6;

impl Dimension {
    pub fn upper(self) -> i64 {
        i64::from(self.lower) + self.length as i64 - 1
    }
}

impl Array {
    /// Fails on a shape that PostgreSQL cannot hold.
    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Datum>) -> Result<Self> {
        Self::check_dimensions(dimensions.len())?;
        if let Some(dimension) = dimensions.iter().find(|dimension| dimension.upper() >= i32::MAX.into()) {
            fail!(
                PROGRAM_LIMIT_EXCEEDED,
                "array lower bound is too large: {}",
                dimension.lower
            );
        }
        if elements.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self { dimensions, elements })
    }

    pub fn check_dimensions(count: usize) -> Result<()> {
        if count > MAX_DIMENSIONS {
            fail!(
                PROGRAM_LIMIT_EXCEEDED,
                "number of array dimensions ({count}) exceeds the maximum allowed ({MAX_DIMENSIONS})"
            );
        }
        Ok(())
    }

    /// The same shape, with each element replaced.
    pub fn map(&self, replace: impl FnMut(&Datum) -> Result<Datum>) -> Result<Self> {
        Ok(Self {
            dimensions: self.dimensions.clone(),
            elements: self.elements.iter().map(replace).collect::<Result<_>>()?,
        })
    }

    /// Such as `[1:2][0:3]`.
    pub fn bounds_text(&self) -> String {
        let text = |dimension: &Dimension| format!("[{}:{}]", dimension.lower, dimension.upper());
        self.dimensions.iter().map(text).collect()
    }
}
