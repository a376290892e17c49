//! `string::semver::` functions.

use semver::Version;

use super::{Args, Function, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("string::semver::compare", 2..=2, |args| {
        ok(version(args, 0)?.cmp(&version(args, 1)?) as i64)
    }),
    pure("string::semver::major", 1..=1, |args| ok(version(args, 0)?.major)),
    pure("string::semver::minor", 1..=1, |args| ok(version(args, 0)?.minor)),
    pure("string::semver::patch", 1..=1, |args| ok(version(args, 0)?.patch)),
    pure("string::semver::inc::major", 1..=1, |args| increment(args, 0)),
    pure("string::semver::inc::minor", 1..=1, |args| increment(args, 1)),
    pure("string::semver::inc::patch", 1..=1, |args| increment(args, 2)),
    pure("string::semver::set::major", 2..=2, |args| set(args, 0)),
    pure("string::semver::set::minor", 2..=2, |args| set(args, 1)),
    pure("string::semver::set::patch", 2..=2, |args| set(args, 2)),
];

fn version(args: &Args, at: usize) -> Result<Version> {
    Version::parse(args.text(at)?).map_err(|_| args.wants(at, "a version such as '1.2.3'"))
}

fn numbers(version: &mut Version) -> [&mut u64; 3] {
    [&mut version.major, &mut version.minor, &mut version.patch]
}

fn increment(args: &Args, place: usize) -> Result<Value> {
    let mut version = version(args, 0)?;
    let mut numbers = numbers(&mut version);
    *numbers[place] = numbers[place]
        .checked_add(1)
        .ok_or_else(|| args.error("the result is out of range"))?;
    for lower in &mut numbers[place + 1..] {
        **lower = 0;
    }
    ok(version.to_string())
}

fn set(args: &Args, place: usize) -> Result<Value> {
    let mut version = version(args, 0)?;
    *numbers(&mut version)[place] = args.count(1, 0)? as u64;
    ok(version.to_string())
}
