//! Holds a query to PostgreSQL's grants before it reads a row, so that a refusal does not depend on the data.
//!
//! What the text does not show, such as a link of no declared type, is checked when it is followed.

use super::applies::{Apply, ApplyKind, applies};
use super::links::{declared_target, likely_target};
use super::selection::Tables;
use crate::catalog::Table;
use crate::error::{Result, unless_row_fails};
use crate::query::Scope;
use crate::query::syntax::{Columns, Expr, RowPaths, Select};
use crate::value::Text;

/// Fails unless the caller may read all that `select` names: in `table`, through its links and in its subqueries.
pub fn check_grants(tables: &dyn Tables, select: &Select, table: &Table, scope: &Scope) -> Result<()> {
    if !tables.applies_grants(scope) {
        return Ok(());
    }
    tables.check_grant(table, &select.summary().columns, scope)?;
    let found = applies(tables, select, select.filter.as_ref(), table, &[], scope);
    check_applies(tables, table, &found, scope)
}

fn check_applies(tables: &dyn Tables, table: &Table, applies: &[Apply], scope: &Scope) -> Result<()> {
    for apply in applies {
        // The field may hold an object, and only be named like a table.
        if let ApplyKind::Link(field) = &apply.kind
            && declared_target(tables, table, field).is_none()
        {
            continue;
        }
        tables.check_grant(&apply.table, &apply.columns, scope)?;
        check_applies(tables, &apply.table, &apply.children, scope)?;
    }
    Ok(())
}

/// Keeps a folded WHERE from the indexes if it may test a linked column that the caller may not read. An index
/// would bring up only the rows that match, and so the refusal would tell whether there is one.
pub(super) fn shield_from_indexes(tables: &dyn Tables, table: &Table, filter: Expr, scope: &Scope) -> Result<Expr> {
    if !tables.applies_grants(scope) {
        return Ok(filter);
    }
    for path in RowPaths::of(&filter).paths {
        if unless_row_fails(check_links(tables, table, &path, scope))?.is_none() {
            return Ok(Expr::Block(vec![filter]));
        }
    }
    Ok(filter)
}

fn check_links(tables: &dyn Tables, table: &Table, path: &[Text], scope: &Scope) -> Result<()> {
    let [_, column, ..] = path else { return Ok(()) };
    let Some(target) = likely_target(tables, table, path) else {
        return Ok(());
    };
    tables.check_grant(&target, &Columns::named([column.clone()]), scope)?;
    check_links(tables, &target, &path[1..], scope)
}
