//! Steps along edges and references, recursive paths, and the clauses that define both.

use std::sync::Arc;

use super::{Expr, Part, Path, Select};
use crate::value::{Text, Value};

/// `->likes`, `<-(likes WHERE stars > 3)` or `<~(comment FIELD author)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub direction: Direction,
    /// Its tables and clauses, as a subquery. So every analysis that knows subqueries knows steps too.
    subquery: Expr,
    /// For each table, the name after `FIELD`.
    pub fields: Vec<Option<Text>>,
    /// It was written with `SELECT`. Otherwise it gives ids.
    pub has_projection: bool,
    /// Names the whole path in a result.
    pub alias: Option<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Out,
    In,
    Both,
    /// To the rows that refer to this one.
    Referrers,
}

impl Direction {
    pub const SPELLINGS: [(&str, Self); 4] = [
        ("->", Self::Out),
        ("<->", Self::Both),
        ("<-", Self::In),
        ("<~", Self::Referrers),
    ];

    /// `<->` is `<-` and then `->`.
    pub fn each(self) -> &'static [Self] {
        match self {
            Self::Out => &[Self::Out],
            Self::In => &[Self::In],
            Self::Both => &[Self::In, Self::Out],
            Self::Referrers => &[Self::Referrers],
        }
    }
}

impl Step {
    /// FROM holds tables and ranges of ids, or nothing for `?`.
    pub fn new(direction: Direction, select: Select, fields: Vec<Option<Text>>) -> Self {
        Self {
            direction,
            subquery: Expr::Select(Arc::new(select)),
            fields,
            has_projection: false,
            alias: None,
        }
    }

    pub fn subquery(&self) -> &Expr {
        &self.subquery
    }

    pub fn select(&self) -> &Select {
        let Expr::Select(select) = &self.subquery else {
            unreachable!("a step is made from a SELECT")
        };
        select
    }

    /// Whether it has clauses that act on all of its rows together, and not only a WHERE.
    pub fn shapes_result(&self) -> bool {
        self.has_projection || self.select().limit.is_some() || self.select().start.is_some()
    }
}

/// The table that one of a step's targets names.
pub fn target_table(target: &Expr) -> Option<&Text> {
    match target {
        Expr::Value(Value::Table(name)) | Expr::Record(name, _) => Some(name),
        Expr::Value(Value::Record(ids, _)) => Some(ids.table()),
        _ => None,
    }
}

/// `.{1..3}(->knows->person)`: a path that is followed again from where it has led.
#[derive(Clone, Debug, PartialEq)]
pub struct Recursion {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub algorithm: Option<Algorithm>,
    /// `+inclusive`: the result starts with the record that the path does.
    pub inclusive: bool,
    pub path: Path,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Algorithm {
    /// Each record that is reached, once.
    Collect,
    /// Each way that there is.
    Path,
    Shortest(Expr),
}

impl Part {
    /// Whether this is `.@`, or a pick that has one of the same recursion.
    pub fn repeats(&self) -> bool {
        match self {
            Self::Repeat => true,
            Self::Pick(picks) => picks
                .iter()
                .any(|(_, pick)| matches!(pick, Expr::Path(path) if path.iter().any(Self::repeats))),
            _ => false,
        }
    }
}

/// Which rows a table takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TableType {
    #[default]
    Any,
    /// No edges.
    Normal,
    /// Only edges.
    Relation(Relation),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relation {
    /// The tables that `in` may link to, and those that `out` may. Empty for any.
    pub from: Vec<Text>,
    pub to: Vec<Text>,
    /// Both ends must exist when an edge is made.
    pub enforced: bool,
}

/// What happens to a row when the record that it refers to is deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum OnDelete {
    Ignore,
    Reject,
    Cascade,
    Unset,
    Then(Expr),
}

impl OnDelete {
    pub const KEYWORDS: [(&str, Self); 4] = [
        ("IGNORE", Self::Ignore),
        ("REJECT", Self::Reject),
        ("CASCADE", Self::Cascade),
        ("UNSET", Self::Unset),
    ];
}
