//! Prints statements that read, write and subscribe.

use std::fmt::{Display, Formatter, Result};

use super::print::{item, list, spelling};
use super::{Assign, Changes, Data, Field, Live, Order, Output, Path, PathText, Projection, Rows, Select, Verb, Write};
use crate::value::Text;
use crate::value::text::{Joined, Name};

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
            Self::Changes(Changes { tables, filter, partition, cursor }) => {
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
        clause(f, if self.only { "FROM ONLY" } else { "FROM" }, Some(list(&self.from)))?;
        indexes(f, self.indexes.as_deref())?;
        clause(f, "WHERE", self.filter.as_ref().map(item))?;
        clause(f, "SPLIT ON", any(&self.split).map(paths))?;
        flag(f, "GROUP ALL", self.group.as_ref().is_some_and(Vec::is_empty))?;
        clause(f, "GROUP BY", self.group.as_deref().and_then(any).map(paths))?;
        clause(f, "ORDER BY", any(&self.order).map(|order| Joined(order, ", ")))?;
        clause(f, "LIMIT", self.limit.as_ref().map(item))?;
        clause(f, "START", self.start.as_ref().map(item))?;
        clause(f, "FETCH", any(&self.fetch).map(list))?;
        clause(f, "TIMEOUT", self.timeout.as_ref().map(item))?;
        flag(f, "EXPLAIN", self.explain)
    }
}

impl Display for Projection {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Fields { all: true, fields } if fields.is_empty() => f.write_str("*"),
            Self::Fields { all, fields } => write!(f, "{}{}", if *all { "*, " } else { "" }, Joined(fields, ", ")),
            Self::Value(field) => write!(f, "VALUE {field}"),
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
        flag(f, "DESC", self.descending)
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
        })?;
        let mut set = "SET";
        if let Verb::Insert { rows, ignore } = &self.verb {
            flag(f, "IGNORE", *ignore)?;
            clause(f, "INTO", self.targets.first())?;
            match rows {
                Rows::Objects(objects) => write!(f, " {}", item(objects))?,
                Rows::Values(columns, rows) => {
                    let rows = rows.iter().map(|row| format!("({})", list(row)));
                    write!(f, " ({}) VALUES {}", paths(columns), Joined(rows, ", "))?;
                }
            }
            set = "ON DUPLICATE KEY UPDATE";
        } else {
            flag(f, "ONLY", self.only)?;
            write!(f, " {}", list(&self.targets))?;
        }
        indexes(f, self.indexes.as_deref())?;
        match &self.data {
            Data::Empty => {}
            Data::Set(assignments) => {
                let each = assignments.iter().map(|(path, how, value)| {
                    format!("{} {} {}", PathText(path), spelling(&Assign::SPELLINGS, how), item(value))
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
            // These would read back as keywords.
            Self::Projected(projection) => match projection.to_string() {
                text if ["before", "after"].iter().any(|word| text.eq_ignore_ascii_case(word)) => write!(f, "`{text}`"),
                text => f.write_str(&text),
            },
        }
    }
}
