//! `object::` functions.

use ahash::AHashSet;

use super::{Function, ok, pure};
use crate::error::Result;
use crate::value::{Object, Value};

pub const FUNCTIONS: &[Function] = &[
    pure("object::entries", 1..=1, |args| {
        args.reserve(1, args[0].weight() + args.object(0)?.len() * Value::SLOT)?;
        Ok(args
            .object(0)?
            .iter()
            .map(|(name, value)| vec![name.clone().into(), value.clone()].into())
            .collect())
    }),
    pure("object::extend", 2..=2, |args| {
        let base = args.object(0)?;
        let added = args.object(1)?;
        let kept = || base.iter().filter(|(name, _)| added.get(name).is_none());
        let kept_weight: usize = kept()
            .map(|(name, value)| Value::SLOT + name.len() + value.weight())
            .sum();
        args.reserve(1, kept_weight + added.weight())?;
        ok(kept().chain(added.iter()).cloned().collect::<Object>())
    }),
    pure("object::from_entries", 1..=1, |args| {
        let entries = args.array(0)?.iter().map(|entry| match entry {
            Value::Array(pair) if let [name, value] = &pair[..] => Ok((name.to_text().into(), value.clone())),
            _ => Err(args.wants(0, "an array of [name, value] pairs")),
        });
        ok(entries.collect::<Result<Object>>()?)
    }),
    pure("object::is_empty", 1..=1, |args| ok(args.object(0)?.is_empty())),
    pure("object::keys", 1..=1, |args| {
        Ok(args.object(0)?.iter().map(|(name, _)| name.clone().into()).collect())
    }),
    pure("object::len", 1..=1, |args| ok(args.object(0)?.len())),
    pure("object::remove", 2..=2, |args| {
        let names: Option<AHashSet<_>> = args[1].elements().iter().map(Value::as_text).collect();
        let names = names.ok_or_else(|| args.wants(1, "a string or an array of strings"))?;
        ok(args
            .object(0)?
            .iter()
            .filter(|(name, _)| !names.contains(name.as_str()))
            .cloned()
            .collect::<Object>())
    }),
    pure("object::values", 1..=1, |args| {
        Ok(args.object(0)?.iter().map(|(_, value)| value.clone()).collect())
    }),
];
