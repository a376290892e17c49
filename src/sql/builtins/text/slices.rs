//! Parts of a text or a `bytea` by position, padding, and trimming.

use ahash::AHashSet;

use crate::error::Result;
use crate::sql::builtins::{Call, Registry, bytes_of};
use crate::sql::error::{SUBSTRING_ERROR, fail, unexpected_type};
use crate::sql::scalar::{Datum, Type, integer};

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Start,
    End,
    Both,
}

pub fn register(registry: &mut Registry) {
    for name in ["text", "bytea"] {
        for function in ["substr", "substring"] {
            registry.total(&format!("{function}({name}, int4) -> {name}"), substring);
            registry.scalar(&format!("{function}({name}, int4, int4) -> {name}"), substring);
        }
        registry.scalar(&format!("overlay({name}, {name}, int4) -> {name}"), overlay);
        registry.scalar(&format!("overlay({name}, {name}, int4, int4) -> {name}"), overlay);
    }
    for (parameters, result) in [("text", "text"), ("text, text", "text"), ("bytea, bytea", "bytea")] {
        registry.total(&format!("ltrim({parameters}) -> {result}"), |call, args| {
            trim(call, args, Side::Start)
        });
        registry.total(&format!("rtrim({parameters}) -> {result}"), |call, args| {
            trim(call, args, Side::End)
        });
        registry.total(&format!("btrim({parameters}) -> {result}"), |call, args| {
            trim(call, args, Side::Both)
        });
    }
    for parameters in ["text, int4", "text, int4, text"] {
        registry.scalar(&format!("lpad({parameters}) -> text"), |call, args| {
            pad(call, args, Side::Start)
        });
        registry.scalar(&format!("rpad({parameters}) -> text"), |call, args| {
            pad(call, args, Side::End)
        });
    }
    registry.total("left(text, int4) -> text", |call, args| match args[1].int()? {
        count @ 0.. => part(call, &args[0], 0, count),
        count => part(call, &args[0], 0, length(&args[0])? + count),
    });
    registry.total("right(text, int4) -> text", |call, args| match args[1].int()? {
        count @ 0.. => part(call, &args[0], length(&args[0])? - count, i64::MAX),
        // The least integer is its own negative in PostgreSQL, and so drops nothing.
        count => part(call, &args[0], integer::wrap(-count, &Type::Int4), i64::MAX),
    });
}

/// In characters, or in bytes for a `bytea`.
fn length(datum: &Datum) -> Result<i64> {
    Ok(match datum {
        Datum::Text(text) => text.chars().count(),
        _ => datum.bytes()?.len(),
    } as i64)
}

/// How many bytes the first `count` characters take, or as many as there are.
fn offset(datum: &Datum, count: i64) -> Result<usize> {
    let count = count.max(0) as usize;
    Ok(match datum {
        Datum::Text(text) => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        _ => count.min(datum.bytes()?.len()),
    })
}

/// Text or a `bytea`, as the call's result is.
fn result(call: &Call, bytes: &[u8]) -> Result<Datum> {
    match call.result {
        Type::Bytea => Ok(Datum::Bytes(bytes.into())),
        _ => Ok(str::from_utf8(bytes).map_err(|_| unexpected_type())?.into()),
    }
}

/// From `start` up to before `end`, counted from 0.
fn part(call: &Call, datum: &Datum, start: i64, end: i64) -> Result<Datum> {
    call.budget.weigh(datum.weight())?;
    result(
        call,
        &bytes_of(datum)?[offset(datum, start)?..offset(datum, end.max(start))?],
    )
}

fn substring(call: &Call, args: &[Datum]) -> Result<Datum> {
    let start = args[1].int()? - 1;
    let end = match args.get(2).map(Datum::int).transpose()? {
        Some(..0) => fail!(SUBSTRING_ERROR, "negative substring length not allowed"),
        Some(count) => start + count,
        None => i64::MAX,
    };
    part(call, &args[0], start, end)
}

fn overlay(call: &Call, args: &[Datum]) -> Result<Datum> {
    call.make_room(args[0].weight() + args[1].weight())?;
    let start = args[2].int()?;
    if start <= 0 {
        fail!(SUBSTRING_ERROR, "negative substring length not allowed");
    }
    let count = args.get(3).map_or_else(|| length(&args[1]), Datum::int)?;
    let end = integer::fit(Some(start + count), &Type::Int4)?.int()?;
    let whole = bytes_of(&args[0])?;
    let before = &whole[..offset(&args[0], start - 1)?];
    let after = &whole[offset(&args[0], end - 1)?..];
    result(call, &[before, bytes_of(&args[1])?, after].concat())
}

fn trim(call: &Call, args: &[Datum], side: Side) -> Result<Datum> {
    call.budget.weigh(args.iter().map(Datum::weight).sum())?;
    if let Datum::Bytes(bytes) = &args[0] {
        let unwanted: AHashSet<_> = args[1].bytes()?.iter().collect();
        let mut kept = &bytes[..];
        while side != Side::End && kept.first().is_some_and(|byte| unwanted.contains(byte)) {
            kept = &kept[1..];
        }
        while side != Side::Start && kept.last().is_some_and(|byte| unwanted.contains(byte)) {
            kept = &kept[..kept.len() - 1];
        }
        return result(call, kept);
    }
    let mut unwanted: Vec<_> = args.get(1).map_or(Ok(" "), Datum::text)?.chars().collect();
    unwanted.sort_unstable();
    let is_unwanted = |c| unwanted.binary_search(&c).is_ok();
    let text = args[0].text()?;
    Ok(match side {
        Side::Start => text.trim_start_matches(is_unwanted),
        Side::End => text.trim_end_matches(is_unwanted),
        Side::Both => text.trim_matches(is_unwanted),
    }
    .into())
}

fn pad(call: &Call, args: &[Datum], side: Side) -> Result<Datum> {
    let wanted = args[1].int()?;
    let text = &call.read(&args[0])?[..offset(&args[0], wanted)?];
    let filler = args.get(2).map_or(Ok(" "), Datum::text)?;
    if filler.is_empty() {
        return Ok(text.into());
    }
    let missing = (wanted - length(&args[0])?).max(0) as usize;
    let widest = filler.chars().map(char::len_utf8).max().unwrap_or(1);
    call.make_room(text.len() + missing * widest)?;
    let padding: String = filler.chars().cycle().take(missing).collect();
    Ok(if side == Side::Start {
        [&padding, text]
    } else {
        [text, &padding]
    }
    .concat()
    .into())
}
