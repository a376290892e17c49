//! `rand::` functions.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use rand::seq::IndexedRandom;
use rand::{random, random_range};
use ulid::Ulid;
use uuid::{ContextV7, Uuid};

use super::Purity::Random;
use super::{Args, Function, MANY, impure, ok};
use crate::error::Result;
use crate::value::time::duration_from_nanos;
use crate::value::{RecordId, Value};

pub const FUNCTIONS: &[Function] = &[
    impure(Random, "rand", 0..=0, |_| ok(random::<f64>())),
    impure(Random, "rand::bool", 0..=0, |_| ok(random::<bool>())),
    impure(Random, "rand::duration", 2..=2, |args| {
        let range = between(args, |args, at| Ok(args.duration(at)?.as_nanos()))?;
        args.in_range(range.map(random_range).and_then(duration_from_nanos))
    }),
    impure(Random, "rand::enum", 1..=MANY, |args| {
        let choices = if args.values.len() == 1 {
            args[0].elements()
        } else {
            args.values
        };
        ok(choices.choose(&mut rand::rng()).cloned())
    }),
    impure(Random, "rand::float", 0..=2, |args| {
        let (least, most) = between(args, Args::float)?.unwrap_or(0.0..=1.0).into_inner();
        args.in_range(
            (most - least)
                .is_finite()
                .then(|| (least + (most - least) * random::<f64>()).min(most)),
        )
    }),
    impure(Random, "rand::id", 0..=2, |args| {
        let alphabet = RecordId::ALPHABET;
        let letters = (0..length(args, 20, 64)?).map(|_| char::from(alphabet[random_range(..alphabet.len())]));
        ok(letters.collect::<String>())
    }),
    impure(Random, "rand::int", 0..=2, |args| {
        ok(between(args, Args::int)?.map_or_else(random::<i64>, random_range))
    }),
    impure(Random, "rand::string", 0..=2, |args| {
        ok(Alphanumeric.sample_string(&mut rand::rng(), length(args, 32, 1 << 16)?))
    }),
    impure(Random, "rand::time", 0..=2, |args| {
        let seconds = between(args, |args, at| match args[at] {
            Value::Datetime(time, _) => Ok(time.as_second()),
            _ => args.int(at),
        })?;
        args.in_range(Timestamp::from_second(random_range(seconds.unwrap_or(0..=Timestamp::MAX.as_second()))).ok())
    }),
    impure(Random, "rand::ulid", 0..=1, |args| {
        ok(Ulid::from_parts(millis(args)?, random()).to_string())
    }),
    impure(Random, "rand::uuid", 0..=1, uuid_v7),
    impure(Random, "rand::uuid::v4", 0..=0, |_| ok(Uuid::new_v4())),
    impure(Random, "rand::uuid::v7", 0..=1, uuid_v7),
];

/// The range between two arguments, or none without arguments.
fn between<'a, T: PartialOrd>(
    args: &Args<'a>,
    read: impl Fn(&Args<'a>, usize) -> Result<T>,
) -> Result<Option<RangeInclusive<T>>> {
    if args.values.is_empty() {
        return Ok(None);
    }
    let range = read(args, 0)?..=read(args, 1)?;
    if range.is_empty() {
        Err(args.wants(1, "no less than argument 1"))
    } else {
        Ok(Some(range))
    }
}

/// A length that is left out, given, or drawn from between two arguments.
fn length(args: &Args, usual: usize, most: usize) -> Result<usize> {
    let read = |args: &Args, at| match args.count(at, 0)? {
        length if length <= most => Ok(length),
        _ => Err(args.wants(at, format_args!("at most {most}"))),
    };
    if args.values.len() == 1 {
        read(args, 0)
    } else {
        Ok(between(args, read)?.map_or(usual, random_range))
    }
}

/// The time that an id holds: the argument, or now.
fn millis(args: &Args) -> Result<u64> {
    let time = args
        .optional(0, Args::datetime)?
        .unwrap_or_else(|| args.scope.source.now());
    u64::try_from(time.as_millisecond()).map_err(|_| args.wants(0, "in 1970 or later"))
}

/// Ids for now sort in the order they were made, also within a millisecond.
fn uuid_v7(args: &Args) -> Result<Value> {
    static COUNTER: Mutex<ContextV7> = Mutex::new(ContextV7::new());
    let time = Duration::from_millis(millis(args)?);
    let at =
        |counter: &ContextV7| Uuid::new_v7(uuid::Timestamp::from_unix(counter, time.as_secs(), time.subsec_nanos()));
    ok(if args.values.is_empty() {
        at(&COUNTER.lock())
    } else {
        at(&ContextV7::new())
    })
}
