//! The methods that are each a single statement.

use std::sync::Arc;

use super::methods::{invalid_params, take};
use crate::error::{Cause, Error, Result};
use crate::query::syntax::{Command, Data, Expr, Live, Output, Projection, Rows, Select, Statement, Verb, Write};
use crate::value::Value;

pub fn statement(method: &str, params: Vec<Value>) -> Result<Statement> {
    let data = |value: Value, whole: fn(Expr) -> Data| {
        if value.is_nullish() {
            Data::Empty
        } else {
            whole(Expr::Value(value))
        }
    };
    let write = |verb, what: Value, data, output| {
        let only = is_one(&what) || (verb == Verb::Create && matches!(what, Value::String(_)));
        Statement::Expr(Expr::Command(Box::new(Command::Write(Write {
            only,
            output,
            ..Write::new(verb, targets(what), data)
        }))))
    };
    let select = |projection, what: Value| Select {
        projection,
        only: is_one(&what),
        from: targets(what),
        ..Select::default()
    };
    let diff_if = |wanted: Value| {
        if wanted == Value::Bool(true) {
            Projection::Diff
        } else {
            Projection::default()
        }
    };
    Ok(match method {
        "info" => {
            let rows = Expr::Select(Arc::new(Select {
                from: vec![Expr::Param("auth".into())],
                ..Select::default()
            }));
            Statement::Expr(Expr::Access(
                Box::new(rows),
                vec![crate::query::syntax::Part::Index(Expr::Value(Value::Int(0)))],
            ))
        }
        "select" => take(params, 1, "[what]")
            .map(|[what]| Statement::Expr(Expr::Select(Arc::new(select(Projection::default(), what)))))?,
        "live" => take(params, 1, "[table, diff?]").map(|[table, diff]| {
            Statement::Live(
                Live::Plain(
                    Select {
                        only: false,
                        ..select(diff_if(diff), table)
                    }
                    .into(),
                )
                .into(),
                None,
            )
        })?,
        "create" => take(params, 1, "[what, data?]")
            .map(|[what, value]| write(Verb::Create, what, data(value, Data::Content), None))?,
        "update" => take(params, 1, "[what, data?]")
            .map(|[what, value]| write(Verb::Update, what, data(value, Data::Content), None))?,
        "upsert" => take(params, 1, "[what, data?]")
            .map(|[what, value]| write(Verb::Upsert, what, data(value, Data::Content), None))?,
        "merge" => take(params, 1, "[what, data?]")
            .map(|[what, value]| write(Verb::Update, what, data(value, Data::Merge), None))?,
        "patch" => take(params, 2, "[what, patch, diff?]").map(|[what, patch, diff]| {
            write(
                Verb::Update,
                what,
                data(patch, Data::Patch),
                Some(Output::Projected(diff_if(diff))),
            )
        })?,
        "delete" => {
            take(params, 1, "[what]").map(|[what]| write(Verb::Delete, what, Data::Empty, Some(Output::Before)))?
        }
        "insert" => match take(params, 2, "[table or null, rows]")? {
            [Value::Record(..), _] => return Err(invalid_params("[table or null, rows]")),
            [table, rows] => write(
                Verb::Insert {
                    rows: Rows::Objects(Expr::Value(rows)),
                    ignore: false,
                },
                table,
                Data::Empty,
                None,
            ),
        },
        "relate" | "insert_relation" => {
            return Err(Error::new(Cause::UnknownMethod, "Unsupported feature: graph edges"));
        }
        _ => {
            return Err(Error::new(
                Cause::UnknownMethod,
                format_args!("Method not found: {method:.40}"),
            ));
        }
    })
}

fn is_one(what: &Value) -> bool {
    matches!(what, Value::Record(id, _) if !matches!(id.key(), Value::Range(_)))
}

/// Text names a table.
fn targets(what: Value) -> Vec<Expr> {
    match what {
        Value::String(table) => vec![Expr::Value(Value::Table(table))],
        other => vec![Expr::Value(other)],
    }
}
