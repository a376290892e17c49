//! `encoding::` and `bytes::` functions, and the `value::` functions for patches.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::{Function, ok, pure};
use crate::query::{edit, parse_record_id};
use crate::value::{Value, cbor, json, surrealdb_diff};

pub const FUNCTIONS: &[Function] = &[
    pure("bytes::len", 1..=1, |args| ok(args.bytes(0)?.len())),
    pure("encoding::base64::decode", 1..=1, |args| {
        let bytes = STANDARD_NO_PAD.decode(args.text(0)?.trim_end_matches('='));
        Ok(Value::Bytes(bytes.map_err(|_| args.wants(0, "base64"))?.into()))
    }),
    pure("encoding::base64::encode", 1..=2, |args| match args[1] {
        Value::Bool(true) => ok(STANDARD.encode(args.bytes(0)?)),
        Value::Bool(false) | Value::None => ok(STANDARD_NO_PAD.encode(args.bytes(0)?)),
        _ => Err(args.wants(1, "a bool")),
    }),
    pure("encoding::cbor::decode", 1..=1, |args| {
        cbor::read(args.bytes(0)?, args.scope.budget().limits, parse_record_id).map_err(|error| args.error(error))
    }),
    pure("encoding::cbor::encode", 1..=1, |args| {
        let mut bytes = Vec::new();
        cbor::write_shortest(&args[0], &mut bytes);
        Ok(Value::Bytes(bytes.into()))
    }),
    pure("encoding::json::decode", 1..=1, |args| {
        json::read_plain(args.text(0)?.as_bytes(), args.scope.budget().limits).map_err(|error| args.error(error))
    }),
    pure("encoding::json::encode", 1..=1, |args| ok(json::to_string(&args[0]))),
    pure("value::diff", 2..=2, |args| {
        // Comparing texts is slow.
        args.scope
            .budget()
            .afford(args[0].weight().min(args[1].weight()) * 1000)?;
        Ok(surrealdb_diff(&args[0], &args[1]))
    }),
    pure("value::patch", 2..=2, |args| {
        edit::patch(args[0].clone(), &args[1], args.scope)
    }),
];
