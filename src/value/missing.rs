//! A NONE or NULL that remembers where it came from, because that changes how it compares.
//!
//! | From | `x < 5` | `x = y` | `!x` | `x + 1` |
//! |---|---|---|---|---|
//! | Anywhere else | true | true if `y` is missing too | true | An error |
//! | An identity | false | false | true | An error |
//! | A mirror | NULL | true if `y` is missing too | true | NULL |
//! | A comparison, a sum or a function of a mirror's NULL | NULL | true if `y` is missing too | NULL | NULL |
//!
//! So neither `stock < 5` nor `!(stock < 5)` is true of a NULL, as in SQL. A mark lasts only while a
//! statement runs, and no codec writes it.

use super::Value;
use super::postgres::Collation;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub of_identity: bool,
    pub of_mirror: bool,
    /// It is SQL's *unknown*: the result of an operation on a mirror's NULL.
    pub is_computed: bool,
    /// Its column holds ranges or networks, so whether it contains something is unknown too.
    pub is_range: bool,
    /// That of its column, which text in its place takes on.
    pub collation: Option<Collation>,
}

impl Marks {
    pub fn bits(self) -> u8 {
        let flags = [
            self.collation.is_some(),
            self.is_range,
            self.is_computed,
            self.of_mirror,
            self.of_identity,
        ];
        flags.into_iter().fold(0, |bits, flag| bits << 1 | u8::from(flag))
    }
}

impl Value {
    pub fn marks(&self) -> Marks {
        match self {
            Self::Missing { marks, .. } => *marks,
            _ => Marks {
                of_identity: self.is_of_identity(),
                of_mirror: self.origin().is_some(),
                collation: self.origin().and_then(|origin| origin.collation),
                ..Marks::default()
            },
        }
    }

    /// A NONE or NULL as it is when read from a mirror. Any other value stays as it is.
    #[must_use]
    pub fn of_mirror(self) -> Self {
        if !self.is_nullish() {
            return self;
        }
        Self::Missing {
            is_null: !self.is_none(),
            marks: Marks {
                of_mirror: true,
                ..self.marks()
            },
        }
    }

    pub fn is_mirrored_null(&self) -> bool {
        matches!(self, Self::Missing { marks, .. } if marks.of_mirror)
    }

    /// Whether it is neither true nor false.
    pub fn is_undetermined(&self) -> bool {
        matches!(self, Self::Missing { marks, .. } if marks.is_computed)
    }

    /// What an operation gives that has this NULL of a mirror as an operand.
    #[must_use]
    pub fn undetermined(&self) -> Self {
        Self::Missing {
            is_null: true,
            marks: Marks {
                of_mirror: true,
                is_computed: true,
                ..self.marks()
            },
        }
    }
}
