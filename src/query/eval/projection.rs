//! Turns a row into a result: fields and aliases, `OMIT` and `FETCH`.

use super::Scope;
use super::edit::{self, Missing};
use crate::error::{Result, bail};
use crate::query::syntax::{Expr, Field, Part, Path, Projection, Search, Select};
use crate::value::{Object, Value};

/// Projects the scope's row, then applies the statement's `OMIT` and `FETCH`.
pub fn render(select: &Select, scope: &Scope) -> Result<Value> {
    // A `VALUE` has no names of its own, so `OMIT` names the row's.
    if let Projection::Value(field) = &select.projection
        && !select.omit.is_empty()
    {
        let row = omit(select, scope.row.clone(), scope)?;
        return fetch_all(select, scope.on(&row).eval(&field.expr)?, scope);
    }
    finish(select, project(&select.projection, scope)?, scope)
}

pub fn finish(select: &Select, result: Value, scope: &Scope) -> Result<Value> {
    fetch_all(select, omit(select, result, scope)?, scope)
}

fn omit(select: &Select, mut result: Value, scope: &Scope) -> Result<Value> {
    for path in paths(&select.omit, scope)? {
        if is_id(&path) {
            result = scope.marked_row(result);
        }
        result = edit::remove(result, &path, scope)?;
    }
    if !select.omit.is_empty() && matches!(select.projection, Projection::Fields { .. }) {
        result = scope.rest_of_row(scope.row, result);
    }
    Ok(result)
}

fn fetch_all(select: &Select, mut result: Value, scope: &Scope) -> Result<Value> {
    for path in paths(&select.fetch, scope)? {
        result = fetch(&result, &path, scope)?;
    }
    Ok(result)
}

/// `DIFF` gives the whole row: the caller compares two of them.
pub fn project(projection: &Projection, scope: &Scope) -> Result<Value> {
    project_by(projection, scope, |_, field| scope.eval(&field.expr))
}

/// The same, with `evaluate` to work out each field of a list. It is given the field's place there.
pub fn project_by(
    projection: &Projection,
    scope: &Scope,
    evaluate: impl Fn(usize, &Field) -> Result<Value>,
) -> Result<Value> {
    let (all, fields) = match projection {
        Projection::Diff => return Ok(scope.row.clone()),
        Projection::Value(field) => return scope.eval(&field.expr),
        Projection::Fields { all: true, fields } if fields.is_empty() => return Ok(scope.row.clone()),
        Projection::Fields { all, fields } => (*all, fields),
    };
    let mut result = match scope.row {
        Value::Object(_) if all => scope.row.clone(),
        _ => scope.part_of_row(scope.row, Object::default().into()),
    };
    for (at, field) in fields.iter().enumerate() {
        if all && field.alias.as_deref().is_some_and(is_id) {
            result = scope.marked_row(result);
        }
        if field.alias.is_none() && names_fields(&field.expr) {
            for path in paths(std::slice::from_ref(&field.expr), scope)? {
                result = place(result, &path_name(&path), &scope.walk(scope.row, &path)?, scope)?;
            }
        } else {
            result = place(result, &output_name(field), &evaluate(at, field)?, scope)?;
        }
    }
    scope.budget().limits.check(&result).map(|()| result)
}

/// A row's id is all that says which table its other fields are from.
fn is_id(path: &[Part]) -> bool {
    matches!(path, [Part::Field(name)] if name == "id")
}

/// Sets a field of the result, over whatever stands in its way.
fn place(result: Value, name: &[Part], value: &Value, scope: &Scope) -> Result<Value> {
    let Some((Part::Field(first), rest)) = name.split_first() else {
        return if name.is_empty() {
            Ok(value.clone())
        } else {
            edit::set(result, name, value, scope)
        };
    };
    let mut object = if let Value::Object(object) = result {
        object
    } else {
        Object::default()
    };
    let inner = match object.remove(first) {
        Some(inner) => inner,
        // What holds `boss.name` is as much a part of a row as what holds `name`.
        None if object.is_partial_row() && matches!(rest.first(), Some(Part::Field(_))) => {
            Value::from(Object::default()).into_partial_row()
        }
        None => Value::None,
    };
    let inner = place(inner, rest, value, scope)?;
    object.insert(first.clone(), inner);
    scope
        .budget()
        .limits
        .check_size(object.weight())
        .map(|()| object.into())
}

/// Where a field goes in the result.
pub fn output_name(field: &Field) -> Path {
    let named = |name: String| vec![Part::Field(name.into())];
    match (&field.alias, &field.expr) {
        (Some(alias), _) => alias.clone(),
        (_, Expr::Path(path)) => path_name(path),
        (_, Expr::Access(_, path)) if let Some(alias) = step_alias(path) => alias.clone(),
        (_, Expr::Access(start, path)) if matches!(**start, Expr::Param(_)) && !path.iter().any(is_step) => [
            output_name(&Field {
                expr: (**start).clone(),
                alias: None,
            }),
            path_name(path),
        ]
        .concat(),
        (_, Expr::Param(name)) => named(name.to_string()),
        (_, Expr::Call(function, _)) => named(function.name.into()),
        (_, Expr::Search(search)) if let Search::Outcome(outcome) = &**search => named(outcome.function.name.into()),
        (_, Expr::Custom(name, _)) => named(format!("fn::{name}")),
        (_, Expr::Value(value)) => named(value.to_text()),
        (_, other) => named(other.to_string()),
    }
}

fn path_name(path: &[Part]) -> Path {
    if let Some(alias) = step_alias(path) {
        return alias.clone();
    }
    let name = |part: &Part| match part {
        Part::Field(_) => vec![part.clone()],
        Part::Step(step) => vec![Part::Field(step.to_string().into())],
        Part::Recurse(recursion) => path_name(&recursion.path),
        _ => Vec::new(),
    };
    path.iter().flat_map(name).collect()
}

fn is_step(part: &Part) -> bool {
    matches!(part, Part::Step(_))
}

/// The name in `->(likes AS liked)`.
fn step_alias(path: &[Part]) -> Option<&Path> {
    path.iter().find_map(|part| match part {
        Part::Step(step) => step.alias.as_ref(),
        _ => None,
    })
}

pub fn names_fields(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(function, args) if matches!(function.name, "type::field" | "type::fields") && args.len() == 1)
}

/// The paths that a clause lists, itself or as text in params and `type::fields`.
fn paths(exprs: &[Expr], scope: &Scope) -> Result<Vec<Path>> {
    let mut paths = Vec::new();
    for expr in exprs {
        let names = match expr {
            Expr::Path(path) => {
                paths.push(path.clone());
                continue;
            }
            Expr::Call(_, args) if names_fields(expr) => scope.eval(&args[0])?,
            other => scope.eval(other)?,
        };
        for name in names.elements() {
            let Some(name) = name.as_text() else {
                bail!("Expected a field's path, but found {}", name.brief())
            };
            paths.push(scope.path_from(name)?);
        }
    }
    Ok(paths)
}

/// Replaces the links along and at the end of `path` with their rows.
fn fetch(value: &Value, path: &[Part], scope: &Scope) -> Result<Value> {
    scope.budget().step()?;
    match (value, path) {
        (Value::Record(id, _), []) => scope.source.record(id, scope),
        (Value::Record(id, _), _) => fetch(&scope.source.record(id, scope)?, path, scope),
        (Value::Set(items), _) => fetch(&items.clone().into(), path, scope),
        (Value::Array(items), [] | [Part::Field(_), ..]) => scope.map(items, |item| fetch(item, path, scope)),
        (Value::Object(object), [Part::Field(name), ..]) if object.get(name).is_none() => Ok(value.clone()),
        (Value::Object(_) | Value::Array(_), [first, rest @ ..]) => {
            let fetched = edit::at(
                value.clone(),
                std::slice::from_ref(first),
                Missing::Skip,
                scope,
                &mut |inner| fetch(&inner, rest, scope).map(Some),
            )?;
            scope.budget().limits.check(&fetched).map(|()| fetched)
        }
        _ => Ok(value.clone()),
    }
}
