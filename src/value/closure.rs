//! A function as a value. It lasts only while a request runs, or in a live query's variables, and is never stored.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::Debug;
use std::sync::Arc;

use super::{Object, Value};
use crate::error::{Result, bail};

/// A closure's parameters and body, which only the language can read.
pub trait Code: Any + Debug + Send + Sync {
    /// As it is written. It is printed only once.
    fn text(&self) -> &str;
}

#[derive(Debug)]
pub struct Closure {
    pub code: Arc<dyn Code>,
    /// What it can see of the place where it was written.
    pub captured: Object,
}

impl Closure {
    /// A value that is equal for closures that do the same.
    pub fn as_data(&self) -> Value {
        vec![self.code.text().into(), self.captured.clone().into()].into()
    }

    /// The order of [`Self::as_data`], with no copy of the text.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let captured = |closure: &Self| Value::from(closure.captured.clone());
        let by_text = self.code.text().cmp(other.code.text());
        by_text.then_with(|| captured(self).cmp(&captured(other)))
    }

    pub(super) fn weight(&self) -> usize {
        self.code.text().len().saturating_add(self.captured.weight())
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
