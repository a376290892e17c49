//! Finds the names in a query on a mirror that would give no rows, or a constant, in silence.

use super::selection::Tables;
use crate::catalog::Table;
use crate::error::{Result, bail};
use crate::query::projection::output_name;
use crate::query::syntax::{Expr, Nesting, Part, Projection, RowPaths, Select};
use crate::query::{ColumnTypes, Inputs, Scope, check_path};
use crate::value::text::Name;
use crate::value::{Text, Value};

/// `select` reads the mirror `table`.
pub fn check_columns(select: &Select, table: &Table, scope: &Scope) -> Result<()> {
    check_double_quotes(select, table)?;
    check_names(select, &|path| check_path(scope.source, table, path))
}

/// `select` reads a subquery's result or a variable, of which `row` is the first row.
pub fn check_result_fields(select: &Select, row: &Value, scope: &Scope) -> Result<()> {
    if !scope.source.has_mirrors() {
        return Ok(());
    }
    let is_of_mirror = |subquery: &&Select| {
        let innermost = std::iter::successors(Some(*subquery), |outer| outer.subquery()).last();
        let table = innermost
            .and_then(Select::table)
            .and_then(|name| scope.source.columns(name));
        table.is_some_and(|table| table.is_mirror())
    };
    // With a list of fields, every row has the same ones.
    let has_list = |subquery: &&Select| matches!(subquery.projection, Projection::Fields { all: false, .. });
    match (select.subquery().filter(has_list).filter(is_of_mirror), row) {
        (Some(_), Value::Object(fields)) => check_names(select, &|path| {
            if fields.get(&path[0]).is_none() {
                bail!(
                    "The subquery in FROM has no field `{}`. Add it to the subquery's fields",
                    path[0]
                );
            }
            Ok(())
        }),
        _ if select.from.len() == 1 => check_names(select, &|path| scope.check_field(row, &path[0])),
        _ => Ok(()),
    }
}

/// Checks each path that `select` reads from its rows.
fn check_names(select: &Select, check: &dyn Fn(&[Text]) -> Result<()>) -> Result<()> {
    let is_alias = |name: &Text| {
        let starts_with_it = |field| matches!(output_name(field).first(), Some(Part::Field(own)) if own == name);
        select.projection.fields().iter().any(starts_with_it)
    };
    let mut has_alias = false;
    for path in &select.summary().row.paths {
        match check(path) {
            Err(_) if is_alias(&path[0]) => has_alias = true,
            checked => checked?,
        }
    }
    if !has_alias {
        return Ok(());
    }
    // ORDER BY and GROUP BY may name a field of the result. These may not.
    let mut read = RowPaths::default();
    for clause in select
        .projection
        .fields()
        .iter()
        .map(|field| &field.expr)
        .chain(&select.filter)
    {
        read.add(clause);
    }
    read.paths.iter().try_for_each(|path| check(path))
}

fn check_double_quotes(select: &Select, table: &Table) -> Result<()> {
    let quoted = &select.double_quoted.0;
    if !quoted.iter().any(|text| table.mirror_types.columns.contains_key(text)) {
        return Ok(());
    }
    let mut suspects = Vec::new();
    for field in select.projection.fields() {
        suspects.push(&field.expr);
        in_place_of_column(&field.expr, &mut suspects);
    }
    if let Some(filter) = &select.filter {
        suspects.push(filter);
        in_place_of_column(filter, &mut suspects);
    }
    for suspect in suspects {
        if let Expr::Value(Value::String(text)) = suspect
            && quoted.contains(text)
            && table.mirror_types.columns.contains_key(text)
        {
            bail!(
                "\"{text}\" is text, since double quotes do not make a name here. Write {} for the column, or '{text}' for the text",
                Name(text)
            );
        }
    }
    Ok(())
}

/// Adds the operands that stand where SQL would have a column: `"title" = 'x'`, but not `kind = "title"`.
fn in_place_of_column<'a>(expr: &'a Expr, found: &mut Vec<&'a Expr>) {
    match expr {
        Expr::Binary(operator, pair) if !operator.compares() || !Inputs::of(&pair[1], &|_| None).row => {
            found.push(&pair[0])
        }
        Expr::And(terms) | Expr::Or(terms) => found.extend(terms),
        Expr::Not(operand) => found.push(operand),
        Expr::Call(function, args) if !function.name.starts_with("type::") => found.extend(args.first()),
        _ => {}
    }
    expr.for_each_child(&mut |child, nesting| {
        if nesting == Nesting::Same {
            in_place_of_column(child, found);
        }
    });
}

/// Refuses `FROM public.issues` and `FROM "issues"`, where a mirror is meant.
pub fn check_from(select: &Select, tables: &dyn Tables) -> Result<()> {
    let is_mirror = |name: &str| matches!(tables.find_table(name), Ok(Some(table)) if table.is_mirror());
    for target in &select.from {
        let candidates = match (target, target.field_names().as_deref()) {
            (Expr::Value(Value::String(name)), _) if select.double_quoted.0.contains(name) => vec![name.clone()],
            (_, Some([schema, name])) => vec![format!("{schema}_{name}").into(), name.clone()],
            _ => continue,
        };
        if let Some(name) = candidates.iter().find(|name| is_mirror(name)) {
            bail!(
                "{target} is not a table. A mirror's name has no schema and no double quotes: write FROM {}",
                Name(name)
            );
        }
    }
    Ok(())
}
