//! The bounds that every value is held to while it is read or built.

use super::Value;
use crate::error::{Error, Result};

/// How large and how deep any one value may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub size: usize,
    pub nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            size: 64 << 20,
            nesting: 100,
        }
    }
}

impl Limits {
    pub fn check(&self, value: &Value) -> Result<()> {
        self.check_depth(value.depth())?;
        self.check_size(value.weight())
    }

    /// Call this before allocating, when the size comes from the user.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > self.size {
            return Err(Error::limit(
                format_args!("A value would be larger than {} bytes", self.size),
                "limits.value_size",
            ));
        }
        Ok(())
    }

    pub fn check_depth(&self, depth: usize) -> Result<()> {
        if depth > self.nesting {
            return Err(Error::limit(
                format_args!("Nested more than {} levels deep", self.nesting),
                "limits.nesting",
            ));
        }
        Ok(())
    }
}
