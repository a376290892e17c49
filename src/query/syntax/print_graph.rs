//! Prints steps, recursive paths, and the clauses that define edges and references.

use std::fmt::{Display, Formatter, Result};

use super::print::{item, spelling};
use super::print_statement::{clause, flag, row_clauses};
use super::{Algorithm, Direction, Expr, OnDelete, PathText, Recursion, Step, TableType};
use crate::value::text::{Joined, Name};
use crate::value::{Text, Value};

impl Display for Step {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let select = self.select();
        f.write_str(spelling(&Direction::SPELLINGS, &self.direction))?;
        let has_clauses = self.shapes_result() || select.filter.is_some() || self.alias.is_some();
        match (&select.from[..], &self.fields[..]) {
            ([], _) if !has_clauses => return f.write_str("?"),
            ([Expr::Value(Value::Table(name))], [None]) if !has_clauses => return Name(name).fmt(f),
            _ => f.write_str("(")?,
        }
        if self.has_projection {
            write!(f, "SELECT {} FROM", select.projection)?;
            flag(f, "ONLY", select.only)?;
            f.write_str(" ")?;
        }
        if select.from.is_empty() {
            f.write_str("?")?;
        }
        Joined(select.from.iter().zip(&self.fields).map(target), ", ").fmt(f)?;
        row_clauses(f, select)?;
        clause(f, "AS", self.alias.as_deref().map(PathText))?;
        f.write_str(")")
    }
}

fn target((target, field): (&Expr, &Option<Text>)) -> String {
    let rows = match target {
        Expr::Value(Value::Table(name)) => Name(name).to_string(),
        range => range.to_string(),
    };
    match field {
        Some(field) => format!("{rows} FIELD {}", Name(field)),
        None => rows,
    }
}

impl Display for Recursion {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let bound = |bound: Option<u32>| bound.map(|depth| depth.to_string()).unwrap_or_default();
        write!(f, ".{{{}", bound(self.min))?;
        if self.min.is_none() || self.min != self.max {
            write!(f, "..{}", bound(self.max))?;
        }
        match &self.algorithm {
            None => {}
            Some(Algorithm::Collect) => f.write_str("+collect")?,
            Some(Algorithm::Path) => f.write_str("+path")?,
            Some(Algorithm::Shortest(goal)) => write!(f, "+shortest={goal}")?,
        }
        if self.inclusive {
            f.write_str("+inclusive")?;
        }
        write!(f, "}}({})", Joined(&self.path, ""))
    }
}

impl Display for TableType {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let relation = match self {
            Self::Any => return f.write_str("ANY"),
            Self::Normal => return f.write_str("NORMAL"),
            Self::Relation(relation) => relation,
        };
        f.write_str("RELATION")?;
        for (keyword, tables) in [("IN", &relation.from), ("OUT", &relation.to)] {
            if !tables.is_empty() {
                write!(f, " {keyword} {}", Joined(tables.iter().map(|name| Name(name)), " | "))?;
            }
        }
        flag(f, "ENFORCED", relation.enforced)
    }
}

impl Display for OnDelete {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Then(action) => write!(f, "THEN {}", item(action)),
            keyword => f.write_str(spelling(&Self::KEYWORDS, keyword)),
        }
    }
}

/// One of the three parts of `RELATE a->edge->b`. Anything but a name, an id or a param needs brackets there.
pub(super) fn relate_operand(operand: &Expr) -> String {
    match operand {
        Expr::Param(_) | Expr::Array(_) | Expr::Value(Value::Array(_)) => operand.to_string(),
        Expr::Value(Value::Record(id, _)) if !matches!(id.key(), Value::Range(_)) => operand.to_string(),
        _ => format!("({operand})"),
    }
}
