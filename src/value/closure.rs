//! A function as a value. It lasts only while a request runs, or in a live query's variables, and is never stored.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use super::{Object, Value};
use crate::error::{Result, bail};

/// A closure's parameters and body, which only the language can read. It prints as it is written.
pub trait Code: Any + Debug + Display + Send + Sync {}

#[derive(Debug)]
pub struct Closure {
    pub code: Arc<dyn Code>,
    /// What it can see of the place where it was written.
    pub captured: Object,
}

impl Closure {
    /// A value that is equal for closures that do the same.
    pub fn as_data(&self) -> Value {
        vec![self.code.to_string().into(), self.captured.clone().into()].into()
    }
}

impl Value {
    pub fn holds_closure(&self) -> bool {
        self.any_part(&mut |part| matches!(part, Self::Closure(_)))
    }

    pub fn check_storable(&self) -> Result<()> {
        if self.holds_closure() {
            bail!("A closure cannot be stored. Store its result, or use DEFINE FUNCTION");
        }
        Ok(())
    }
}
