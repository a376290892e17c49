//! How a table holds edges and references.
//!
//! An edge is a row whose `in` and `out` link to its ends. A table *holds edges* from the moment that it is
//! defined as a relation or is given its first one, and then has an internal index on each end. A field with
//! `REFERENCE` has one too. So a step in either direction is an indexed read, like any other.

use super::{Index, Table, top_field};
use crate::query::syntax::{DefineField, DefineIndex, OnDelete, Part, TableType};
use crate::value::{Object, Value};

/// The fields of an edge that link to its ends.
pub const ENDS: [&str; 2] = ["in", "out"];

/// The comment of the indexes that nobody has defined, and that `INFO` leaves out.
const INTERNAL: &str = "Internal: serves the steps of paths";

impl DefineIndex {
    pub fn is_internal(&self) -> bool {
        self.comment.as_deref() == Some(INTERNAL)
    }
}

impl Table {
    pub fn holds_edges(&self) -> bool {
        let is_on_end = |index: &Index| index.definition.is_internal() && index.definition.name == "->";
        self.indexes.iter().any(is_on_end)
    }

    pub fn is_relation(&self) -> bool {
        matches!(self.definition.table_type, TableType::Relation(_))
    }

    /// The fields with `REFERENCE`.
    pub fn references(&self) -> impl Iterator<Item = (&DefineField, &OnDelete)> {
        self.fields
            .iter()
            .filter_map(|field| Some((field, field.reference.as_ref()?)))
    }

    /// Whether steps find the same rows in both versions of a table, and in the same way.
    pub fn steps_alike(&self, other: &Self) -> bool {
        let typed = |(field, _): (&DefineField, &OnDelete)| (field.path.clone(), field.kind.clone());
        self.holds_edges() == other.holds_edges()
            && self.plain_rows == other.plain_rows
            && self.references().map(typed).eq(other.references().map(typed))
    }

    /// The internal indexes that it needs.
    pub fn internal_indexes(&self, holds_edges: bool) -> Vec<DefineIndex> {
        let index = |name: &str, field: &str| DefineIndex {
            name: name.into(),
            table: self.name().clone(),
            columns: vec![vec![Part::Field(field.into())]],
            comment: Some(INTERNAL.into()),
            ..DefineIndex::default()
        };
        let mut indexes = Vec::new();
        if holds_edges {
            indexes.extend([index("->", "in"), index("<-", "out")]);
        }
        for (field, _) in self.references() {
            indexes.push(index(&format!("<~{}", top_field(field)), top_field(field)));
        }
        indexes
    }
}

/// Whether the index on an end would find this row, as it finds an edge.
pub fn looks_like_edge(row: &Object) -> bool {
    ENDS.iter().any(|end| matches!(row.field(end), Value::Record(..)))
}

/// Whether a row of a schemafull table has this field without a definition.
pub fn is_built_in(field: &str, is_edge: bool) -> bool {
    field == "id" || (is_edge && ENDS.contains(&field))
}
