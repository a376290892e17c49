//! The fields of a result that hold a subquery, and can be brought up to date by themselves.
//!
//! When a channel's latest message changes, only that field of each member's list is worked out again.
//! The row is not read, tested or sorted, and its other fields follow no links.

use crate::query::projection::{names_fields, output_name};
use crate::query::syntax::{Columns, Expr, Field, Part, Projection, RowPaths, Select};
use crate::value::Text;

#[derive(Debug, Default)]
pub struct SubqueryFields {
    pub fields: Vec<SubqueryField>,
    /// What they read of the row.
    pub columns: Columns,
}

#[derive(Debug)]
pub struct SubqueryField {
    /// In the SELECT's list of fields.
    pub place: usize,
    /// In the result.
    pub name: Text,
    /// It has no block, filter, closure or function that could meet one SELECT with several inputs.
    pub meets_each_select_once: bool,
}

fn may_repeat(expr: &Expr) -> bool {
    let filters = |path: &[Part]| {
        path.iter()
            .any(|part| !matches!(part, Part::Field(_) | Part::Index(Expr::Value(_))))
    };
    match expr {
        Expr::Path(path) | Expr::Access(_, path) => filters(path),
        _ => matches!(
            expr,
            Expr::Block(_) | Expr::For(..) | Expr::Closure(_) | Expr::Custom(..)
        ),
    }
}

impl SubqueryFields {
    pub fn of(select: &Select) -> Self {
        let Projection::Fields { fields, .. } = &select.projection else {
            return Self::default();
        };
        let has_subquery = |field: &Field| {
            field
                .expr
                .contains(|part| matches!(part, Expr::Select(_) | Expr::Custom(..)))
        };
        // These clauses and `type::field` change the result by name, so they may touch any field.
        let is_edited =
            !select.omit.is_empty() || !select.fetch.is_empty() || fields.iter().any(|field| names_fields(&field.expr));
        if is_edited || select.group.is_some() || !fields.iter().any(has_subquery) {
            return Self::default();
        }
        let names: Vec<_> = fields.iter().map(output_name).collect();
        let mut separate = Vec::new();
        let mut read = RowPaths::of(&Expr::field("id"));
        for (place, field) in fields.iter().enumerate().filter(|(_, field)| has_subquery(field)) {
            let [first @ Part::Field(name)] = &names[place][..] else {
                continue;
            };
            let writers = names
                .iter()
                .filter(|other| other.first().is_none_or(|other| other == first));
            if writers.count() == 1 {
                separate.push(SubqueryField {
                    place,
                    name: name.clone(),
                    meets_each_select_once: !field.expr.contains(may_repeat),
                });
                read.add(&field.expr);
            }
        }
        Self {
            fields: separate,
            columns: read.columns(),
        }
    }

    pub fn at(&self, place: usize) -> Option<&SubqueryField> {
        self.fields.iter().find(|field| field.place == place)
    }
}
