//! Prints statements that read, write and subscribe.

use std::fmt::{Display, Formatter, Result};

use super::print::{apart_from, item, list, spelling, starts_with_word};
use super::print_graph::relate_operand;
use super::{
    Assign, Changes, Data, Expr, Field, Live, Order, Output, Path, PathText, Projection, Rows, Select, Verb, Write,
};
use crate::value::text::{Joined, Name};
use crate::value::{Text, Value};

pub(super) fn clause(f: &mut Formatter, keyword: &str, operand: Option<impl Display>) -> Result {
    operand.map_or(Ok(()), |operand| write!(f, " {keyword} {operand}"))
}

pub(super) fn flag(f: &mut Formatter, keyword: &str, set: bool) -> Result {
    if set { write!(f, " {keyword}") } else { Ok(()) }
}

pub(super) fn paths(paths: &[Path]) -> impl Display {
    Joined(paths.iter().map(|path| PathText(path)), ", ")
}

fn names(names: &[Text]) -> impl Display {
    Joined(names.iter().map(|name| Name(name)), ", ")
}

/// Only here does a bare name mean a table.
fn targets(targets: &[Expr]) -> impl Display {
    let each = targets.iter().map(|target| match target {
        Expr::Value(Value::Table(name)) => Name(name).to_string(),
        _ => item(target).to_string(),
    });
    Joined(each, ", ")
}

fn any<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

fn indexes(f: &mut Formatter, indexes: Option<&[Text]>) -> Result {
    flag(f, "WITH NOINDEX", indexes.is_some_and(<[_]>::is_empty))?;
    clause(f, "WITH INDEX", indexes.and_then(any).map(names))
}

impl Display for Live {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Plain(select) => write!(f, "LIVE {select}"),
            Self::Sync(select) => write!(f, "LIVE {select} SYNC"),
            Self::Sql(sql) => write!(f, "LIVE {}", sql.text.trim()),
            Self::Changes(Changes {
                tables,
                filter,
                partition,
                cursor,
            }) => {
                f.write_str("LIVE CHANGES FOR")?;
                flag(f, "DATABASE", tables.is_empty())?;
                clause(f, "TABLE", any(tables).map(names))?;
                clause(f, "WHERE", filter.as_ref().map(item))?;
                if let Some(partition) = partition {
                    write!(f, " PARTITION {} OF {}", item(&partition.index), item(&partition.count))?;
                    clause(f, "BY", any(&partition.by).map(paths))?;
                }
                clause(f, "CURSOR", cursor.as_deref().map(Name))
            }
        }
    }
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "SELECT {}", self.projection)?;
        clause(f, "OMIT", any(&self.omit).map(list))?;
        clause(
            f,
            if self.only { "FROM ONLY" } else { "FROM" },
            Some(targets(&self.from)),
        )?;
        indexes(f, self.indexes.as_deref())?;
        row_clauses(f, self)?;
        clause(f, "FETCH", any(&self.fetch).map(list))?;
        clause(f, "TIMEOUT", self.timeout.as_ref().map(item))?;
        flag(f, "EXPLAIN", self.explain)
    }
}

/// From WHERE to START, which a step has too.
pub(super) fn row_clauses(f: &mut Formatter, select: &Select) -> Result {
    clause(f, "WHERE", select.filter.as_ref().map(item))?;
    clause(f, "SPLIT ON", any(&select.split).map(paths))?;
    flag(f, "GROUP ALL", select.group.as_ref().is_some_and(Vec::is_empty))?;
    clause(f, "GROUP BY", select.group.as_deref().and_then(any).map(paths))?;
    clause(f, "ORDER BY", any(&select.order).map(|order| Joined(order, ", ")))?;
    clause(
        f,
        "LIMIT",
        select.limit.as_ref().map(|limit| apart_from(&["BY"], item(limit))),
    )?;
    clause(
        f,
        "START",
        select.start.as_ref().map(|start| apart_from(&["AT"], item(start))),
    )
}

impl Display for Projection {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Fields { all: true, fields } if fields.is_empty() => f.write_str("*"),
            Self::Fields { all, fields } => write!(f, "{}{}", if *all { "*, " } else { "" }, Joined(fields, ", ")),
            Self::Value(field) => {
                write!(f, "VALUE {}", apart_from(&["FROM", "AS"], item(&field.expr)))?;
                clause(f, "AS", field.alias.as_deref().map(PathText))
            }
            Self::Diff => f.write_str("DIFF"),
        }
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter) -> Result {
        item(&self.expr).fmt(f)?;
        clause(f, "AS", self.alias.as_deref().map(PathText))
    }
}

impl Display for Order {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.by.fmt(f)?;
        flag(f, "COLLATE", self.collate)?;
        flag(f, "NUMERIC", self.numeric)?;
        flag(f, "DESC", self.descending)?;
        flag(
            f,
            if self.descending { "NULLS FIRST" } else { "NULLS LAST" },
            self.nulls_are_greatest,
        )
    }
}

impl Display for Write {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self.verb {
            Verb::Create => "CREATE",
            Verb::Update => "UPDATE",
            Verb::Upsert => "UPSERT",
            Verb::Delete => "DELETE",
            Verb::Insert { .. } => "INSERT",
            Verb::Relate { .. } => "RELATE",
        })?;
        let mut set = "SET";
        if let Verb::Insert { rows, ignore, relation } = &self.verb {
            flag(f, "RELATION", *relation)?;
            flag(f, "IGNORE", *ignore)?;
            clause(f, "INTO", any(&self.targets).map(targets))?;
            match rows {
                Rows::Objects(objects) => write!(f, " {}", apart_from(&["IGNORE", "INTO", "RELATION"], item(objects)))?,
                Rows::Values(columns, rows) => {
                    let rows = rows.iter().map(|row| format!("({})", list(row)));
                    write!(f, " ({}) VALUES {}", paths(columns), Joined(rows, ", "))?;
                }
            }
            set = "ON DUPLICATE KEY UPDATE";
        } else if let Verb::Relate { from, to } = &self.verb {
            let edge = self.targets.iter().map(|edge| match edge {
                Expr::Value(Value::Table(name)) => Name(name).to_string(),
                other => relate_operand(other),
            });
            flag(f, "ONLY", self.only)?;
            write!(
                f,
                " {} -> {} -> {}",
                relate_operand(from),
                Joined(edge, ""),
                relate_operand(to)
            )?;
        } else {
            let targets = targets(&self.targets).to_string();
            flag(
                f,
                "FROM",
                self.verb == Verb::Delete && !self.only && starts_with_word(&targets, "FROM"),
            )?;
            flag(f, "ONLY", self.only)?;
            write!(f, " {targets}")?;
        }
        indexes(f, self.indexes.as_deref())?;
        match &self.data {
            Data::Empty => {}
            Data::Set(assignments) => {
                let each = assignments.iter().map(|(path, how, value)| {
                    format!(
                        "{} {} {}",
                        PathText(path),
                        spelling(&Assign::SPELLINGS, how),
                        item(value)
                    )
                });
                write!(f, " {set} {}", Joined(each, ", "))?;
            }
            Data::Unset(fields) => write!(f, " UNSET {}", paths(fields))?,
            Data::Content(value) => write!(f, " CONTENT {}", item(value))?,
            Data::Replace(value) => write!(f, " REPLACE {}", item(value))?,
            Data::Merge(value) => write!(f, " MERGE {}", item(value))?,
            Data::Patch(value) => write!(f, " PATCH {}", item(value))?,
        }
        clause(f, "WHERE", self.filter.as_ref().map(item))?;
        clause(f, "RETURN", self.output.as_ref())?;
        clause(f, "TIMEOUT", self.timeout.as_ref().map(item))?;
        flag(f, "EXPLAIN", self.explain)
    }
}

impl Display for Output {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::None => f.write_str("NONE"),
            Self::Null => f.write_str("NULL"),
            Self::Before => f.write_str("BEFORE"),
            // A field can start with the constant NONE or NULL, which here would be the keyword.
            Self::Projected(Projection::Fields { all: false, fields }) => {
                let Some((first, rest)) = fields.split_first() else {
                    return Ok(());
                };
                f.write_str(&apart_from(&["NONE", "NULL"], item(&first.expr)))?;
                clause(f, "AS", first.alias.as_deref().map(PathText))?;
                rest.iter().try_for_each(|field| write!(f, ", {field}"))
            }
            Self::Projected(projection) => projection.fmt(f),
        }
    }
}
