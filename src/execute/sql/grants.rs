//! Which fields of a mirror PostgreSQL's grants let SurrealQL read.

use crate::catalog::Table;
use crate::catalog::postgres::{Column, Role};
use crate::error::Result;
use crate::query::syntax::Columns;
use crate::sql::error::{INSUFFICIENT_PRIVILEGE, fail};
use crate::sql::{Reader, Viewpoint};
use crate::value::Text;

/// It fails if the role may not read the table at all.
pub(super) fn granted_fields(viewpoint: &Viewpoint, table: &Table) -> Result<Columns> {
    let schema = viewpoint.schema;
    let role = match viewpoint.reader() {
        Reader::Role(oid) => schema.roles.get(&oid).unwrap_or(Role::NOBODY),
        Reader::System | Reader::Rules => Role::NOBODY,
    };
    let name = table.name();
    let Some((_, relation)) = schema.mirrored_as(name) else {
        fail!(
            INSUFFICIENT_PRIVILEGE,
            "permission denied for table {name}, which is not yet copied"
        );
    };
    let namespace = &relation.namespace;
    if !schema
        .namespaces
        .get(namespace)
        .is_some_and(|users| role.has_privilege(users))
    {
        fail!(INSUFFICIENT_PRIVILEGE, "permission denied for schema {namespace}");
    }
    if role.has_privilege(&relation.readers) {
        return Ok(Columns::All);
    }

    let is_granted = |column: &&Column| role.has_privilege(&column.readers);
    let granted: Vec<&Column> = relation.columns.iter().filter(is_granted).collect();
    if granted.is_empty() {
        fail!(INSUFFICIENT_PRIVILEGE, "permission denied for table {name}");
    }
    let key = relation.mirror.iter().flat_map(|mirror| &mirror.key);
    let mut key_columns = key.filter_map(|place| relation.columns.get(*place));
    if let Some(Column { name: column, .. }) = key_columns.find(|column| !is_granted(column)) {
        fail!(
            INSUFFICIENT_PRIVILEGE,
            "permission denied for table {name}: its record ids show the column \"{column}\". Grant that too, or use SQL"
        );
    }
    let fields = granted.iter().filter_map(|column| column.field.clone());
    let fields = Columns::named(fields.chain([Text::from("id")]));
    let has_all = table.mirror_types.columns.keys().all(|field| fields.includes(field));
    Ok(if has_all { Columns::All } else { fields })
}

/// Fails if a query that reads `wanted` needs a column outside `granted`.
pub(super) fn require_fields(table: &Table, granted: &Columns, wanted: &Columns) -> Result<()> {
    let mut fields = table.mirror_types.columns.keys();
    if let Some(field) = fields.find(|field| wanted.includes(field) && !granted.includes(field)) {
        fail!(
            INSUFFICIENT_PRIVILEGE,
            "permission denied for table {}: the query reads the column `{field}`",
            table.name()
        );
    }
    Ok(())
}
