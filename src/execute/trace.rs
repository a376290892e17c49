//! What an evaluation read, so that whoever keeps its result knows which changes can alter it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::catalog::Space;
use crate::query::Cover;
use crate::query::syntax::Expr;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Each with the count that was found, if it is a tally.
    pub watches: Vec<(Watch, Option<usize>)>,
    pub clock: bool,
}

/// Rows that were read, or looked for. Only a change with an image inside the cover matters.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub space: Space,
    pub cover: Cover,
    /// Set if all that was taken from the rows is how many pass this test, which reads nothing but the
    /// stored row. Such a *tally* can be moved by one for each change, with no need to count again.
    pub counted: Option<Arc<Expr>>,
}

impl Eq for Watch {}

impl Hash for Watch {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.space, &self.cover).hash(state);
    }
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        self.watches.is_empty() && !self.clock
    }

    pub fn absorb(&mut self, other: &Self) {
        self.clock |= other.clock;
        self.watches.extend_from_slice(&other.watches);
    }
}
