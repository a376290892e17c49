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

use std::sync::Arc;

use super::postgres::Collation;
use super::{Text, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub of_identity: bool,
    pub of_mirror: bool,
    /// It is SQL's *unknown*: the result of an operation on a mirror's NULL.
    pub is_computed: bool,
    /// Its column holds ranges or networks, so whether it contains something is unknown too.
    pub is_range: bool,
    /// That of its column, which text in its place takes on.
    pub collation: Option<Collation>,
    /// The column that it was read from, whose type a fallback takes.
    pub column: Option<Arc<ColumnName>>,
}

#[derive(Debug, PartialEq)]
pub struct ColumnName {
    pub table: Text,
    pub column: Text,
}

impl Marks {
    pub fn bits(&self) -> u8 {
        let flags = [
            self.column.is_some(),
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
            Self::Missing { marks, .. } => marks.clone(),
            _ => Marks {
                of_identity: self.is_of_identity(),
                of_mirror: match self {
                    Self::Array(items) => items.is_of_column(),
                    Self::Object(fields) => fields.is_partial_row(),
                    _ => self.origin().is_some(),
                },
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
                column: None,
                ..self.marks()
            },
        }
    }
}
