//! Lowers a step of a path to subqueries.
//!
//! From `person:ann`, the step `->(likes WHERE stars > 3)` is
//! `SELECT id, in, out FROM likes WHERE in = person:ann AND stars > 3 ORDER BY id`. It is planned, kept and
//! shared as any subquery is, under the rules of `likes`. The next step, to an edge's end, is a link.

use std::sync::Arc;

use super::order::resolve_alias;
use super::selection::Tables;
use crate::catalog::{Table, top_field};
use crate::error::Result;
use crate::query::syntax::{Direction, Expr, Field, Operator, Order, Part, Projection, Select, Step, target_table};
use crate::query::{Kind, functions};
use crate::value::{Text, Value};

/// One direction of a step, to one of its targets.
pub struct Branch<'a> {
    /// A table or a range of ids. `None` for `?`.
    pub target: Option<&'a Expr>,
    /// The end of an edge that it leads to. `None` for `<~`.
    pub end: Option<&'static str>,
    pub joins: Vec<Join>,
}

/// The rows of a table that link to a given record in one field.
pub struct Join {
    pub table: Arc<Table>,
    field: Text,
    /// The rows are edges, and not rows with a reference.
    pub finds_edges: bool,
}

/// In the order of the step's result.
pub fn branches<'a>(step: &'a Step, tables: &dyn Tables) -> Result<Vec<Branch<'a>>> {
    let mut branches = Vec::new();
    for &direction in step.direction.each() {
        let end = match direction {
            Direction::Out => Some("out"),
            Direction::In => Some("in"),
            Direction::Both | Direction::Referrers => None,
        };
        let targets = &step.select().from;
        if targets.is_empty() {
            let all = tables.all_tables();
            branches.push(Branch {
                target: None,
                end,
                joins: all.iter().flat_map(|table| joins(table, direction, None)).collect(),
            });
        }
        for (target, field) in targets.iter().zip(&step.fields) {
            let table = match target_table(target) {
                Some(name) => tables.find_table(name)?,
                None => None,
            };
            branches.push(Branch {
                target: Some(target),
                end,
                joins: table.map_or_else(Vec::new, |table| joins(&table, direction, field.as_ref())),
            });
        }
    }
    Ok(branches)
}

fn joins(table: &Arc<Table>, direction: Direction, only_field: Option<&Text>) -> Vec<Join> {
    let join = |field: &str| Join {
        table: table.clone(),
        field: field.into(),
        finds_edges: direction != Direction::Referrers,
    };
    match direction {
        Direction::Referrers => table
            .references()
            .map(|(field, _)| top_field(field))
            .filter(|name| only_field.is_none_or(|only| only == name))
            .map(join)
            .collect(),
        Direction::Out if table.holds_edges() => vec![join("in")],
        Direction::In if table.holds_edges() => vec![join("out")],
        _ => Vec::new(),
    }
}

impl Join {
    /// Whether the field's type allows a record of this table.
    pub fn may_link_to(&self, table: &Text) -> bool {
        match self.table.kind_at(std::slice::from_ref(&self.field)) {
            Some(Kind::Record(tables)) => tables.is_empty() || tables.contains(table),
            _ => true,
        }
    }

    /// The rows that link to `record` and pass the step's WHERE: their ids and, of edges, their ends.
    pub fn rows(&self, step: &Step, record: Expr) -> Select {
        let names: &[&str] = if self.finds_edges {
            &["id", "in", "out"]
        } else {
            &["id"]
        };
        let field = |name: &&str| Field {
            expr: Expr::field(*name),
            alias: None,
        };
        let ids = Select {
            projection: Projection::Fields {
                all: false,
                fields: names.iter().map(field).collect(),
            },
            filter: step.select().filter.clone(),
            ..Select::default()
        };
        self.narrowed(ids, record)
    }

    /// `select`, on the rows that link to `record`.
    pub fn narrowed(&self, mut select: Select, record: Expr) -> Select {
        let mut terms = vec![links_to(&self.table, &self.field, record)];
        if self.finds_edges
            && self.table.plain_rows.is_some()
            && let Some(is_edge) = functions::find("record::is_edge")
        {
            terms.push(Expr::Call(is_edge, vec![Expr::field("id")]));
        }
        terms.extend(select.filter.take());
        select.filter = Some(if terms.len() == 1 {
            terms.remove(0)
        } else {
            Expr::And(terms)
        });
        select.from = vec![Expr::Value(Value::Table(self.table.name().clone()))];
        if select.order.is_empty() && select.group.is_none() {
            // The order must not depend on which index is chosen.
            select.order.push(Order::ascending(stored_id(&select)));
        }
        select
    }
}

/// The row's own id, even if a field of the result has that name.
fn stored_id(select: &Select) -> Expr {
    let id = Expr::field("id");
    if resolve_alias(select, &id) == id {
        id
    } else {
        Expr::Access(Expr::Param("this".into()).into(), vec![Part::Field("id".into())])
    }
}

/// The condition that a field links to `record`, itself or in a list.
pub fn links_to(table: &Table, field: &Text, record: Expr) -> Expr {
    let test = |operator| Expr::binary(Expr::field(field.clone()), operator, record.clone());
    let is_reference = table.references().any(|(defined, _)| top_field(defined) == field);
    match table.kind_at(std::slice::from_ref(field)) {
        _ if !is_reference => test(Operator::Equal),
        Some(Kind::Record(_)) => test(Operator::Equal),
        Some(Kind::Array(..) | Kind::Set(..)) => test(Operator::Contains),
        _ => Expr::Or(vec![test(Operator::Equal), test(Operator::Contains)]),
    }
}
