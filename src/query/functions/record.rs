//! `record::` functions, and their older names in `meta::`.

use super::{Args, Function, Purity, impure, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    impure(Purity::Records, "record::exists", 1..=1, |args| {
        ok(!args.scope.source.record(args.record(0)?, args.scope)?.is_none())
    }),
    impure(Purity::Records, "record::is_edge", 1..=1, |args| {
        ok(args.scope.source.is_edge(args.record(0)?, args.scope)?)
    }),
    pure("record::id", 1..=1, key),
    pure("record::table", 1..=1, table),
    pure("record::tb", 1..=1, table),
    pure("meta::id", 1..=1, key),
    pure("meta::tb", 1..=1, table),
];

fn key(args: &Args) -> Result<Value> {
    ok(args.record(0)?.key().clone())
}

fn table(args: &Args) -> Result<Value> {
    ok(args.record(0)?.table().clone())
}
