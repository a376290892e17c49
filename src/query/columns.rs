//! What the language needs to know of a table's columns, and how a path finds the column that it ends at.

use std::sync::Arc;

use super::syntax::{DefineAnalyzer, Expr, FullText, Hnsw, Operator, RowPaths};
use super::{Kind, Source};
use crate::error::Result;
use crate::value::postgres::Type;
use crate::value::{KeyOrder, Object, RecordId, Text, Value};

/// What a table's indexes say about searching one of its fields.
#[derive(Default)]
pub struct IndexedForSearch {
    /// With the analyzer, unless that has not been defined.
    pub full_text: Option<(FullText, Option<Arc<DefineAnalyzer>>)>,
    pub hnsw: Option<Hnsw>,
}

pub trait ColumnTypes {
    fn table_name(&self) -> &Text;
    /// Whether its rows are a copy of PostgreSQL's, and so mean what they mean there.
    fn is_mirror(&self) -> bool;
    /// The declared type at a path, without NONE and NULL.
    fn kind_at(&self, path: &[Text]) -> Option<&Kind>;
    /// How a mirrored column is ordered, if not as its plain values are.
    fn type_at(&self, path: &[Text]) -> Option<&Type>;
    /// How a mirror's id or link is ordered, if not as it is stored. No range of keys has that order.
    fn key_order(&self, path: &[Text]) -> Option<&KeyOrder>;
    /// Marks a value as read from this column of a mirror or, with `is_entered`, from an object in it.
    fn mark(&self, column: &Text, is_entered: bool, value: Value) -> Value;
    fn indexed_for_search(&self, path: &[Text]) -> IndexedForSearch;
    /// The expression of a COMPUTED field.
    fn computed_as(&self, name: &str) -> Option<&Expr>;
    /// What a value stands for in `path operator value`, if not for itself.
    fn conform(&self, path: &[Text], operator: Operator, value: &Value) -> Result<Option<Value>>;
    /// Fails if it is a mirror, and has no such column.
    fn check_column(&self, name: &str) -> Result<()>;
    /// Whether it is a mirror, and the object has every column that no permission can hide.
    fn is_whole_row(&self, row: &Object) -> bool;
    /// The id under which the row is stored that `id` names.
    fn stored_id(&self, id: &RecordId) -> RecordId;
    /// The id of the row that `WHERE id = …` would find.
    fn matching_id(&self, id: &RecordId) -> RecordId;
    /// The fields that a permission can hide.
    fn restricted_fields(&self) -> Vec<&str>;
}

/// Follows the declared links that a path starts with. Gives the last table that they lead to, if
/// any, and the rest of the path. `visit` is given each table on the way with the path from there.
pub fn follow_links<'p>(
    source: &dyn Source,
    start: &dyn ColumnTypes,
    mut path: &'p [Text],
    mut visit: impl FnMut(&dyn ColumnTypes, &[Text]),
) -> (Option<Arc<dyn ColumnTypes>>, &'p [Text]) {
    let mut linked: Option<Arc<dyn ColumnTypes>> = None;
    visit(start, path);
    while path.len() > 1
        && let Some(Kind::Record(tables)) = linked.as_deref().unwrap_or(start).kind_at(&path[..1])
        && let [name] = &tables[..]
        && let Some(target) = source.columns(name)
    {
        path = &path[1..];
        visit(&*target, path);
        linked = Some(target);
    }
    (linked, path)
}

/// Fails if a path from a row of this table names a column that a mirror lacks. It would read as NONE in
/// silence, so that a misspelt `!banned` would be true of every row.
pub fn check_path(source: &dyn Source, table: &dyn ColumnTypes, path: &[Text]) -> Result<()> {
    let mut checked = Ok(());
    follow_links(source, table, path, |table, rest| {
        if checked.is_ok() {
            checked = table.check_column(&rest[0]);
        }
    });
    checked
}

pub fn check_paths(source: &dyn Source, table: &dyn ColumnTypes, read: &RowPaths) -> Result<()> {
    read.paths.iter().try_for_each(|path| check_path(source, table, path))
}
