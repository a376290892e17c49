//! Checks named queries against the definitions, and writes their types as TypeScript.

use std::collections::BTreeSet;

use super::folder::{Queries, in_file};
use super::parameter_types::ParameterTypes;
use super::query::{Body, Database, NamedQuery, SurrealQl, budget};
use super::row_types::{Typer, is_closed};
use super::sql_types;
use super::types::{Type, quoted};
use crate::catalog::top_field;
use crate::error::{Result, bail};
use crate::query::Inputs;
use crate::query::syntax::{Command, Data, Expr, Part};
use crate::value::{Limits, Text};

const HEADER: &str = "// Written by `lqrouter generate`. Do not edit.\n";
const JSON: &str = "export type Json = null | boolean | number | string | Json[] | { [field: string]: Json };\n";
/// Those that the client's package exports.
const CLASSES: [&str; 7] = ["Datetime", "Decimal", "Duration", "Range", "RecordId", "Table", "Uuid"];

struct Signature {
    /// `live`, `read` or `write`.
    kind: &'static str,
    values: Type,
    row: Type,
}

/// Fails if the query names something that the database does not have.
pub fn check(query: &NamedQuery, database: Database, limits: Limits) -> Result<()> {
    signature(query, database, limits).map(drop)
}

pub fn typescript(queries: &Queries, database: Database, limits: Limits) -> Result<String> {
    let mut names = BTreeSet::new();
    let mut members = String::new();
    for query in queries.iter() {
        let Signature { kind, values, row } = signature(query, database, limits)?;
        values.collect_names(&mut names);
        row.collect_names(&mut names);
        let name = quoted(&query.name);
        let language = query.language();
        members += &format!(
            "  {name}: {{\n    language: \"{language}\";\n    kind: \"{kind}\";\n    values: {values};\n    row: {row};\n  }};\n"
        );
    }
    let mut text = String::from(HEADER);
    let classes: Vec<&str> = CLASSES.into_iter().filter(|class| names.contains(class)).collect();
    if !classes.is_empty() {
        text += &format!("import type {{ {} }} from \"lqrouter\";\n", classes.join(", "));
    }
    if names.contains("Json") {
        text += "\n";
        text += JSON;
    }
    Ok(format!("{text}\nexport interface Queries {{\n{members}}}\n"))
}

fn signature(query: &NamedQuery, database: Database, limits: Limits) -> Result<Signature> {
    let signature = match &query.body {
        Body::Sql(text) => of_sql(text, database, limits),
        Body::SurrealQl(script) => of_surrealql(script, database),
    };
    signature.map_err(|error| in_file(error, &query.file_name, &query.text))
}

fn of_sql(text: &str, database: Database, limits: Limits) -> Result<Signature> {
    let description = database.viewpoint()?.describe(text, &budget(limits))?;
    Ok(Signature {
        kind: "live",
        values: sql_types::values(&description),
        row: sql_types::row(&description),
    })
}

fn of_surrealql(script: &SurrealQl, database: Database) -> Result<Signature> {
    let mut typer = Typer::new(database);
    let mut parameters = ParameterTypes::default();
    let mut result = Type::Unknown;
    let mut may_have_returned = false;
    for statement in script.expressions() {
        check_fields(statement, &typer)?;
        parameters.visit(statement, &Type::Unknown, &typer);
        result = typer.statement(statement);
        if may_have_returned {
            result = Type::Unknown;
        }
        may_have_returned |= statement.contains(|part| matches!(part, Expr::Return(_)));
    }
    let inputs = script.inputs(database);
    let kind = match &script.select {
        _ if inputs.writes => "write",
        Some(select) if select.table().is_some() && inputs.random.is_none() => "live",
        _ => "read",
    };
    let names = script.parameters(database).into_iter();
    Ok(Signature {
        kind,
        values: Type::object(names.map(|name| (name.clone(), parameters.of(name))).collect()),
        // A reply's rows are always a list.
        row: result.map(|member| match member {
            Type::List(row) => (**row).clone(),
            Type::Tuple(rows) => Type::any_of(rows.clone()),
            Type::Named("undefined") => Type::NEVER,
            _ => member.clone(),
        }),
    })
}

/// A field that a SCHEMAFULL table or a mirror lacks would read as NONE, so it is a slip.
fn check_fields(expr: &Expr, typer: &Typer) -> Result<()> {
    let mut parts = Vec::new();
    expr.walk(&mut |part| parts.push(part));
    for part in parts {
        let Some((targets, named)) = named_fields(part) else {
            continue;
        };
        let Some(table) = typer.table(targets).filter(|table| is_closed(table)) else {
            continue;
        };
        let is_implied = |name: &str| name == "id" || (table.is_relation() && matches!(name, "in" | "out"));
        let is_known = |name: &str| is_implied(name) || table.fields.iter().any(|field| top_field(field) == name);
        if let Some(name) = named.iter().find(|name| !is_known(name)) {
            bail!("The table '{}' has no field `{name}`", table.name());
        }
    }
    Ok(())
}

/// Of a SELECT or a write: what it runs on, and the fields of that which it names.
fn named_fields(statement: &Expr) -> Option<(&[Expr], BTreeSet<Text>)> {
    let mut inputs = Inputs::default();
    match statement {
        Expr::Select(select) => {
            let selected = select.projection.fields().iter().map(|field| &field.expr);
            for clause in selected.chain(&select.filter) {
                inputs.add(clause, &|_| None);
            }
            Some((&select.from, inputs.fields))
        }
        Expr::Command(command) if let Command::Write(write) = &**command => {
            if let Some(filter) = &write.filter {
                inputs.add(filter, &|_| None);
            }
            if let Data::Set(assignments) = &write.data {
                for (path, ..) in assignments {
                    if let Some(Part::Field(name)) = path.first() {
                        inputs.fields.insert(name.clone());
                    }
                }
            }
            Some((&write.targets, inputs.fields))
        }
        _ => None,
    }
}
