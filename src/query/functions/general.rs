//! `count` and `not`.

use super::{Function, ok, pure};
use crate::query::operators;

pub const FUNCTIONS: &[Function] = &[
    pure("count", 0..=1, |args| match args.values {
        [value] => ok(value.members().iter().filter(|item| item.is_truthy()).count()),
        _ => ok(1i64),
    }),
    pure("not", 1..=1, |args| Ok(operators::not(args[0].clone()))),
];
