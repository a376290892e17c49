//! What is certain of every row at some point of a plan.

use std::collections::BTreeMap;

use super::pipeline::MAX_COPIED;
use crate::catalog::postgres::Oid;
use crate::sql::plan::{Column, Columns, Expr, Permissions, SETTINGS, Scan, Tree};

/// A value from the settings, such as `auth.uid()`, may be larger.
const MAX_CONSTANT: usize = 4 * MAX_COPIED;

#[derive(Clone, Default)]
pub struct Known {
    /// Columns that a condition has *pinned* to a value from further out.
    pins: BTreeMap<Column, Expr>,
    /// The rows that have been read, and have passed their policies.
    rows: Vec<KnownRow>,
    /// Columns that have one value in the whole query, since they come from a row that a parameter names.
    constants: Columns,
}

#[derive(Clone)]
pub struct KnownRow {
    relation: Oid,
    permissions: Permissions,
    /// Each with its place in the key.
    columns: Vec<(Column, Option<usize>)>,
}

impl Known {
    /// Puts each pinned column's value in its place. That lets a policy be decided once, and not for each row.
    pub fn apply(&self, expr: &mut Expr) {
        if !self.pins.is_empty() {
            expr.substitute(&|column| self.pins.get(&column));
        }
    }

    pub fn pin(&mut self, column: Column, mut value: Expr) {
        self.apply(&mut value);
        // Pins are put into pins, so large ones would multiply.
        let is_small = value.size()
            <= if self.is_constant(&value) {
                MAX_CONSTANT
            } else {
                MAX_COPIED
            };
        if is_small && (!value.has_subquery() || self.is_constant(&value)) {
            self.pins.entry(column).or_insert(value);
        }
    }

    pub fn is_constant(&self, expr: &(impl Tree + ?Sized)) -> bool {
        let is_constant = |column: &Column| *column >= SETTINGS || self.constants.contains(column);
        expr.free().iter().all(is_constant)
    }

    /// Whether it is a part of the key of a row that has been read, and so not NULL.
    pub fn is_key(&self, expr: &Expr) -> bool {
        let mut columns = self.rows.iter().flat_map(|row| &row.columns);
        columns.any(|(column, place)| place.is_some() && expr.as_column() == Some(*column))
    }

    pub fn add_constants(&mut self, columns: Columns) {
        self.constants.extend(columns);
    }

    pub fn add_row(&mut self, scan: &Scan) {
        let columns = scan.columns.iter();
        self.rows.push(KnownRow {
            relation: scan.relation,
            permissions: scan.permissions,
            columns: columns.map(|own| (own.column, own.key_place)).collect(),
        });
    }

    /// The row that a scan would find again, given the value that each part of its key must have.
    ///
    /// So a reaction's policy, which asks whether its message is visible, is answered by the message that the
    /// query came from.
    pub fn same_row<'v>(&self, scan: &Scan, key: &dyn Fn(usize) -> Option<&'v Expr>) -> Option<&KnownRow> {
        if scan.table.key_length == 0 {
            return None;
        }
        let resolved = |mut expr: Expr| {
            self.apply(&mut expr);
            expr
        };
        let has_key = |row: &KnownRow| {
            let mut parts = row
                .columns
                .iter()
                .filter_map(|(column, place)| Some((*column, (*place)?)));
            parts.all(|(column, place)| {
                key(place).is_some_and(|value| resolved(value.clone()).is_same_as(&resolved(Expr::Column(column))))
            })
        };
        let is_as_visible = |row: &KnownRow| match scan.permissions {
            Permissions::None => row.permissions != Permissions::Rules,
            Permissions::Policies(_) => row.permissions == scan.permissions,
            Permissions::Rules => false,
        };
        (self.rows.iter()).find(|row| row.relation == scan.relation && is_as_visible(row) && has_key(row))
    }
}

impl KnownRow {
    /// In the order of the table's columns.
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.columns.iter().map(|(column, _)| *column)
    }
}
