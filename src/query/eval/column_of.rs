//! Finds the mirrored column that an expression reads, for the values that cannot say so themselves.
//!
//! Documents and their numbers carry no mark, and nor does the constant in `name ?? 'nobody'`.

use std::sync::Arc;

use super::Scope;
use super::origin::table_of;
use super::projection::output_name;
use crate::error::Result;
use crate::query::columns::{ColumnTypes, follow_links};
use crate::query::syntax::{Expr, Nesting, Operator, Part, Projection, RowPaths, Select};
use crate::value::Text;

/// What the params of a group's result stand for.
pub trait GroupSlots {
    /// The table whose rows were grouped.
    fn table(&self) -> Option<&Text>;
    /// The expression on those rows that a param has the value of.
    fn expr_of(&self, name: &str) -> Option<&Expr>;
}

pub struct Column {
    pub table: Arc<dyn ColumnTypes>,
    pub path: Vec<Text>,
    /// The value is the column's own, or stands in for it. Otherwise it was worked out from it.
    pub is_own_value: bool,
}

/// The rows that an expression is evaluated on.
#[derive(Clone, Copy)]
enum Rows<'a> {
    Of(Option<&'a Text>),
    ResultsOf(&'a Select),
}

impl<'a> Rows<'a> {
    fn read_by(select: &'a Select) -> Self {
        select.subquery().map_or(Self::Of(select.table()), Self::ResultsOf)
    }
}

impl Scope<'_> {
    /// The first mirrored column that an expression reads.
    pub(super) fn column_of(&self, expr: &Expr) -> Option<Column> {
        let through_subquery = self
            .row_source
            .and_then(|select| self.column_on(Rows::ResultsOf(select), expr));
        through_subquery.or_else(|| self.column_on(Rows::Of(table_of(self.row)), expr))
    }

    fn column_on(&self, rows: Rows, expr: &Expr) -> Option<Column> {
        match expr {
            Expr::Value(_) => None,
            Expr::Path(path) => self.column_in(rows, path),
            Expr::Param(name) => {
                let slots = self.group_slots?;
                self.column_on(Rows::Of(slots.table()), slots.expr_of(name)?)
            }
            Expr::Access(start, path) if let Expr::Param(name) = &**start => self.column_in_param(name, path),
            Expr::Access(start, path) if let Expr::Value(value) = &**start => self.column_at(table_of(value)?, path),
            Expr::Select(select) => match &select.projection {
                Projection::Value(field) => self.column_on(Rows::read_by(select), &field.expr),
                _ => None,
            },
            Expr::If(branches, otherwise) => {
                let mut bodies = branches.iter().map(|(_, body)| body).chain(otherwise.as_deref());
                bodies.find_map(|body| self.column_on(rows, body))
            }
            _ => {
                let mut first = None;
                expr.for_each_child(&mut |child, nesting| {
                    if first.is_none() && (nesting == Nesting::Same || matches!(child, Expr::Select(_))) {
                        first = self.column_on(rows, child);
                    }
                });
                // In `['a', 'b'][n]`, the column only picks the value.
                let only_picks = matches!(expr, Expr::Access(start, _) if !matches!(**start, Expr::Select(_)) && RowPaths::of(start).paths.is_empty());
                first.map(|column| Column {
                    is_own_value: column.is_own_value && passes_value_on(expr) && !only_picks,
                    ..column
                })
            }
        }
    }

    /// A field of a subquery's result is traced back to the expression that gave it.
    fn column_in(&self, rows: Rows, path: &[Part]) -> Option<Column> {
        let select = match rows {
            Rows::Of(table) => return self.column_at(table?, path),
            Rows::ResultsOf(select) => select,
        };
        let Projection::Fields { all, fields } = &select.projection else {
            return None;
        };
        let rows = Rows::read_by(select);
        for field in fields.iter().rev() {
            let name = output_name(field);
            match (path.strip_prefix(&name[..]), &field.expr) {
                (Some(rest), Expr::Path(start)) => return self.column_in(rows, &[&start[..], rest].concat()),
                (Some([]), expr) => return self.column_on(rows, expr),
                (Some(_), _) => return None,
                (None, _) => {}
            }
        }
        if *all { self.column_in(rows, path) } else { None }
    }

    fn column_in_param(&self, name: &str, path: &[Part]) -> Option<Column> {
        if let Some(slots) = self.group_slots
            && let Some(Expr::Path(key)) = slots.expr_of(name)
        {
            return self.column_at(slots.table()?, &[key, path].concat());
        }
        self.column_at(table_of(&self.param(name).ok()?)?, path)
    }

    fn column_at(&self, table: &str, path: &[Part]) -> Option<Column> {
        let mut names = Vec::new();
        for part in path {
            match part {
                Part::Field(name) => names.push(name.clone()),
                Part::Method(..) | Part::Pick(_) => break,
                Part::Step(_) | Part::Recurse(_) => return None,
                _ => {}
            }
        }
        let start = self.source.columns(table).filter(|_| !names.is_empty())?;
        let (linked, column) = follow_links(self.source, &*start, &names, |_, _| {});
        let table = linked.unwrap_or(start);
        let is_own_value = !path.iter().any(|part| matches!(part, Part::Method(..) | Part::Pick(_)));
        if let Some(expr) = table.computed_as(&column[0]) {
            // A computed field may read itself in another row, so the depth is bounded.
            let read = self
                .budget()
                .descend(|| Result::<_>::Ok(self.column_on(Rows::Of(Some(table.table_name())), expr)))
                .ok()??;
            return Some(Column {
                is_own_value: is_own_value && read.is_own_value && column.len() == 1,
                ..read
            });
        }
        table.is_mirror().then(|| Column {
            table,
            path: column.to_vec(),
            is_own_value,
        })
    }
}

/// Whether an expression gives one of its operands as it is, as `a ?? b` does.
fn passes_value_on(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(operator, _) => matches!(operator, Operator::IfNullish | Operator::IfFalsy),
        Expr::Access(_, path) => path
            .iter()
            .all(|part| matches!(part, Part::Index(_) | Part::Last | Part::Where(_))),
        Expr::Or(_) | Expr::Block(_) | Expr::Coerce(_) | Expr::Array(_) => true,
        _ => false,
    }
}
