//! The types that generated columns and expressions have, and their values.
//!
//! Each has few values, so that rows often match, tie and fall into one group. Every `numeric` has two decimals:
//! of `1.5` and `1.50`, PostgreSQL may show either for a group.

use super::dice::Dice;
use crate::sql::app::person;

pub const TEAMS: usize = 4;
pub const PEOPLE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int,
    Numeric,
    Text,
    /// An enum, whose order is not that of the alphabet.
    Level,
    Time,
    Bool,
    Ints,
    Json,
    Person,
}

const TEXTS: &[&str] = &["", "a", "A", "ab", "Ab", "b", "B c", "é", "z%"];
const TIMES: &[&str] = &[
    "1999-12-31 23:59:59.5+00",
    "2024-02-29 00:00:00+00",
    "2024-02-29 12:30:00+00",
    "2024-03-01 01:00:00+02",
    "2024-03-01 00:00:00+00",
    "2031-07-04 08:00:00.000001+00",
];
const ARRAYS: &[&str] = &["{}", "{1}", "{2}", "{1,2}", "{3,1,3}", "{2,NULL}", "{4,5,6}"];
/// `k` is always a whole number, or missing.
const DOCUMENTS: &[&str] = &[
    "{}",
    "[]",
    "null",
    r#"{"k": 1}"#,
    r#"{"k": 2, "s": "a"}"#,
    r#"{"k": 1, "s": "b"}"#,
    r#"{"k": null, "s": "ab"}"#,
    r#"[1, "s"]"#,
];

impl Kind {
    /// Whole numbers are what tables are joined by, so they come up most.
    pub fn random(dice: &Dice) -> Self {
        use Kind::*;
        *dice.pick(&[
            Int, Int, Int, Int, Int, Numeric, Text, Text, Level, Time, Bool, Ints, Json, Person,
        ])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Numeric => "numeric",
            Self::Text => "text",
            Self::Level => "level",
            Self::Time => "timestamptz",
            Self::Bool => "bool",
            Self::Ints => "int[]",
            Self::Json => "jsonb",
            Self::Person => "uuid",
        }
    }

    /// As text, which has no quote in it.
    pub fn value(self, dice: &Dice) -> String {
        match self {
            Self::Int => dice
                .word(&["-1", "0", "1", "1", "2", "2", "3", "3", "4", "5", "7"])
                .into(),
            Self::Numeric => dice
                .word(&["-2.50", "0.00", "0.01", "1.00", "2.00", "2.75", "99.99"])
                .into(),
            Self::Text => dice.word(TEXTS).into(),
            Self::Level => dice.word(&["low", "mid", "high"]).into(),
            Self::Time => dice.word(TIMES).into(),
            Self::Bool => dice.word(&["true", "false"]).into(),
            Self::Ints => dice.word(ARRAYS).into(),
            Self::Json => dice.word(DOCUMENTS).into(),
            Self::Person => person(dice.between(1, PEOPLE)),
        }
    }
}
