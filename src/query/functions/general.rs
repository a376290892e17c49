//! `count`, `not` and password hashing.

use super::{Args, Function, Purity, impure, ok, pure};
use crate::error::Result;
use crate::password;
use crate::query::operators;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("count", 0..=1, |args| match args.values {
        [value] => ok(value.elements().iter().filter(|item| item.is_truthy()).count()),
        _ => ok(1i64),
    }),
    pure("not", 1..=1, |args| Ok(operators::not(args[0].clone()))),
    impure(Purity::Slow, "crypto::argon2::compare", 2..=2, |args| {
        timed(args, || ok(password::verify(args.text(0)?, args.text(1)?)))
    }),
    impure(Purity::Slow, "crypto::argon2::generate", 1..=1, |args| {
        timed(args, || ok(password::hash(args.text(0)?)?))
    }),
];

/// A hash counts as the heaviest of steps, since it also waits for its turn. The clock is read after each.
fn timed(args: &Args, hash: impl FnOnce() -> Result<Value>) -> Result<Value> {
    args.scope.budget().weigh(usize::MAX)?;
    let result = hash();
    args.scope.budget().check().and(result)
}
