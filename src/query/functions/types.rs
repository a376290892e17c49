//! `type::` functions: conversions, tests of a value's type, and fields named by text.

use super::{Args, Function, Purity, impure, ok, pure};
use crate::error::Result;
use crate::query::Kind;
use crate::value::{RecordId, Value};

pub const FUNCTIONS: &[Function] = &[
    pure("type::array", 1..=1, |args| {
        cast(args, &Kind::Array(Kind::Any.into(), None))
    }),
    pure("type::bool", 1..=1, |args| cast(args, &Kind::Bool)),
    pure("type::bytes", 1..=1, |args| cast(args, &Kind::Bytes)),
    pure("type::datetime", 1..=1, |args| cast(args, &Kind::Datetime)),
    pure("type::decimal", 1..=1, |args| cast(args, &Kind::Decimal)),
    pure("type::duration", 1..=1, |args| cast(args, &Kind::Duration)),
    pure("type::float", 1..=1, |args| cast(args, &Kind::Float)),
    pure("type::int", 1..=1, |args| cast(args, &Kind::Int)),
    pure("type::number", 1..=1, |args| cast(args, &Kind::Number)),
    pure("type::range", 1..=1, |args| cast(args, &Kind::Range)),
    pure("type::record", 1..=2, record),
    pure("type::set", 1..=1, |args| {
        cast(args, &Kind::Set(Kind::Any.into(), None))
    }),
    pure("type::string", 1..=1, |args| cast(args, &Kind::String)),
    pure("type::string_lossy", 1..=1, |args| match &args[0] {
        Value::Bytes(bytes) => ok(&*String::from_utf8_lossy(bytes)),
        _ => cast(args, &Kind::String),
    }),
    pure("type::table", 1..=1, |args| match &args[0] {
        Value::Record(id, _) => Ok(Value::Table(id.table().clone())),
        _ => table_name(args, 0).map(|name| Value::Table(name.into())),
    }),
    pure("type::uuid", 1..=1, |args| cast(args, &Kind::Uuid)),
    impure(Purity::Row, "type::field", 1..=1, |args| field(args, args.text(0)?)),
    impure(Purity::Row, "type::fields", 1..=1, |args| {
        let paths = args.array_of(0, "strings", |item| item.as_text().is_some())?;
        args.scope
            .map(paths, |path| field(args, path.as_text().unwrap_or_default()))
    }),
    pure("type::of", 1..=1, |args| ok(args[0].type_name())),
    pure("type::is_array", 1..=1, is_named_type),
    pure("type::is_bool", 1..=1, is_named_type),
    pure("type::is_bytes", 1..=1, is_named_type),
    pure("type::is_datetime", 1..=1, is_named_type),
    pure("type::is_decimal", 1..=1, is_named_type),
    pure("type::is_duration", 1..=1, is_named_type),
    pure("type::is_float", 1..=1, is_named_type),
    pure("type::is_int", 1..=1, is_named_type),
    pure("type::is_none", 1..=1, is_named_type),
    pure("type::is_null", 1..=1, is_named_type),
    pure("type::is_number", 1..=1, |args| ok(args[0].is_number())),
    pure("type::is_object", 1..=1, is_named_type),
    pure("type::is_range", 1..=1, is_named_type),
    pure("type::is_record", 1..=2, |args| {
        ok(Kind::Record(args.optional(1, table_name)?.into_iter().map(Into::into).collect()).holds(&args[0]))
    }),
    pure("type::is_set", 1..=1, is_named_type),
    pure("type::is_string", 1..=1, is_named_type),
    pure("type::is_uuid", 1..=1, is_named_type),
];

fn cast(args: &Args, kind: &Kind) -> Result<Value> {
    if args.scope.keeps_unknown(&args[0]) {
        return Ok(args[0].clone());
    }
    args.scope.budget().afford(kind.effort(&args[0]))?;
    kind.cast(&args[0], args.scope.budget().limits)
}

fn is_named_type(args: &Args) -> Result<Value> {
    ok(args.name.strip_prefix("type::is_") == Some(args[0].type_name()))
}

pub fn table_name<'a>(args: &'a Args, at: usize) -> Result<&'a str> {
    match &args[at] {
        Value::Table(name) => Ok(name),
        other => other.as_text().ok_or_else(|| args.wants(at, "a table's name")),
    }
}

fn record(args: &Args) -> Result<Value> {
    let [table, key] = args.values else {
        return cast(args, &Kind::Record(Vec::new()));
    };
    if args.scope.keeps_unknown(key) {
        return Ok(key.clone());
    }
    if let (Value::Record(_, None), Some(name)) = (table, key.as_text()) {
        return cast(args, &Kind::Record(vec![name.into()]));
    }
    let key = match key {
        Value::Record(id, _) => id.key().clone(),
        Value::Int(_) | Value::Uuid(..) | Value::Array(_) | Value::Object(_) | Value::Range(_) => key.clone(),
        _ if key.is_number() => Kind::String
            .cast(key, args.scope.budget().limits)?
            .to_text()
            .trim_end_matches('f')
            .into(),
        _ => key.to_text().into(),
    };
    match table.to_text() {
        name if name.is_empty() => Err(args.wants(0, "a table's name")),
        _ if key.as_text() == Some("") => Err(args.wants(1, "a record's key")),
        name => ok(RecordId::new(name, key)),
    }
}

fn field(args: &Args, path: &str) -> Result<Value> {
    args.scope.walk(args.scope.row, &args.scope.path_from(path)?)
}
