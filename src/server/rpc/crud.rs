//! The methods that are each a single statement: `["item:1", {…}]` to `merge` is `UPDATE ONLY item:1 MERGE {…}`.

use std::sync::Arc;

use super::params::{invalid_params, take, text};
use crate::error::{Cause, Error, Result};
use crate::protocol::Method;
use crate::query::functions;
use crate::query::syntax::{Command, Data, Expr, Live, Output, Part, Projection, Rows, Select, Statement, Verb, Write};
use crate::value::Value;

pub fn statement(method: &Method, params: Vec<Value>) -> Result<Statement> {
    match method {
        // (SELECT * FROM $auth)[0]
        Method::Info => {
            let select = Select {
                from: vec![Expr::Param("auth".into())],
                ..Select::default()
            };
            let rows = Expr::Select(Arc::new(select));
            let first = Part::Index(Expr::Value(Value::Int(0)));
            Ok(Statement::Expr(Expr::Access(Box::new(rows), vec![first])))
        }
        Method::Select => {
            let [what] = take(params, 1, "[what]")?;
            let select = Select {
                only: is_one(&what),
                from: targets(what),
                ..Select::default()
            };
            Ok(Statement::Expr(Expr::Select(Arc::new(select))))
        }
        Method::Run => run(params),
        Method::Live => {
            let [table, diff] = take(params, 1, "[table, diff?]")?;
            let select = Select {
                projection: projection(&diff),
                from: targets(table),
                ..Select::default()
            };
            Ok(Statement::Live(Live::Plain(select.into()).into(), None))
        }
        Method::Create => write_data(Verb::Create, Data::Content, params),
        Method::Update => write_data(Verb::Update, Data::Content, params),
        Method::Upsert => write_data(Verb::Upsert, Data::Content, params),
        Method::Merge => write_data(Verb::Update, Data::Merge, params),
        Method::Patch => {
            let [what, patch, diff] = take(params, 2, "[what, patch, diff?]")?;
            let output = Output::Projected(projection(&diff));
            Ok(write(Verb::Update, what, data(Data::Patch, patch), Some(output)))
        }
        Method::Delete => {
            let [what] = take(params, 1, "[what]")?;
            Ok(write(Verb::Delete, what, Data::Empty, Some(Output::Before)))
        }
        Method::Insert | Method::InsertRelation => {
            const USAGE: &str = "[table or null, rows]";
            let [table, rows] = take(params, 2, USAGE)?;
            if matches!(table, Value::Record(..)) {
                return Err(invalid_params(USAGE));
            }
            let verb = Verb::Insert {
                rows: Rows::Objects(Expr::Value(rows)),
                ignore: false,
                relation: *method == Method::InsertRelation,
            };
            Ok(write(verb, table, Data::Empty, None))
        }
        Method::Relate => {
            let [from, edge, to, content] = take(params, 3, "[in, table or id, out, data?]")?;
            let only = is_one(&from) && is_one(&to);
            let verb = Verb::Relate {
                from: Expr::Value(from),
                to: Expr::Value(to),
            };
            let write = Write {
                only,
                ..Write::new(verb, targets(edge), data(Data::Content, content))
            };
            Ok(Statement::Expr(Expr::Command(Box::new(Command::Write(write)))))
        }
        _ => Err(Error::new(
            Cause::UnknownMethod,
            format_args!("Method not found: {method:.40}"),
        )),
    }
}

/// A call of a defined or a built-in function. Only models have versions, so that param is not read.
fn run(params: Vec<Value>) -> Result<Statement> {
    const USAGE: &str = "[function's name, version or null?, array of arguments?]";
    let [name, version, args] = take(params, 1, USAGE)?;
    let name = text(&name, USAGE)?;
    let mut args: Vec<Expr> = match args {
        _ if !version.is_nullish() && version.as_text().is_none() => return Err(invalid_params(USAGE)),
        Value::Array(args) => args.iter().cloned().map(Expr::Value).collect(),
        Value::None | Value::Null => Vec::new(),
        _ => return Err(invalid_params(USAGE)),
    };
    if let Some(name) = name.strip_prefix("fn::") {
        return Ok(Statement::Expr(Expr::Custom(name.into(), args)));
    }
    let function =
        functions::find(name).ok_or_else(|| Error::invalid(functions::why_unknown(&format!("{name:.100}"))))?;
    if args.is_empty() {
        args.extend(functions::implied_argument(function).map(|implied| Expr::Call(implied, Vec::new())));
    }
    Ok(Statement::Expr(Expr::Call(function, args)))
}

fn write_data(verb: Verb, clause: fn(Expr) -> Data, params: Vec<Value>) -> Result<Statement> {
    let [what, value] = take(params, 1, "[what, data?]")?;
    Ok(write(verb, what, data(clause, value), None))
}

fn write(verb: Verb, what: Value, data: Data, output: Option<Output>) -> Statement {
    // Creating in a table makes one record, so that too gives a row and not a list.
    let only = is_one(&what) || (verb == Verb::Create && matches!(what, Value::String(_)));
    let write = Write {
        only,
        output,
        ..Write::new(verb, targets(what), data)
    };
    Statement::Expr(Expr::Command(Box::new(Command::Write(write))))
}

fn data(clause: fn(Expr) -> Data, value: Value) -> Data {
    if value.is_nullish() {
        Data::Empty
    } else {
        clause(Expr::Value(value))
    }
}

fn projection(diff: &Value) -> Projection {
    if *diff == Value::Bool(true) {
        Projection::Diff
    } else {
        Projection::default()
    }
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
