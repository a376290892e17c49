//! How text is ordered, and which letters have a case.

use std::hash::{Hash, Hasher};

use crate::catalog::postgres::LetterCase;
use crate::value::postgres;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Collation {
    pub order: postgres::Collation,
    pub case: LetterCase,
}

impl Collation {
    pub const C: Self = Self {
        order: postgres::Collation::CODE_POINTS,
        case: LetterCase::Ascii,
    };

    /// One under which the same texts are equal, and whose keys are cheap to make.
    #[must_use]
    pub fn for_equality(self) -> Self {
        if !self.order.is_deterministic() {
            return self;
        }
        Self {
            order: postgres::Collation::CODE_POINTS,
            ..self
        }
    }
}

impl Eq for Collation {}

impl Hash for Collation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.order.to_string().hash(state);
        self.case.hash(state);
    }
}
