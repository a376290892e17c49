//! The functions of text and of `bytea`.

mod binary;
mod format;
mod search;
mod slices;

use super::{Call, Registry, bytes_of};
use crate::catalog::postgres::LetterCase;
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, PROGRAM_LIMIT_EXCEEDED, fail, unsupported};
use crate::sql::scalar::{Datum, Type, casts, integer, letters};

pub use search::{check_deterministic, position_of, translate};

pub fn register(registry: &mut Registry) {
    binary::register(registry);
    format::register(registry);
    search::register(registry);
    slices::register(registry);
    register_lengths(registry);

    for parameters in ["text, text", "text, anynonarray", "anynonarray, text"] {
        registry.total(&format!("||({parameters}) -> text"), concatenate);
    }
    registry
        .total("concat(variadic any) -> text", |call, args| {
            join_arguments(call, args, 0, "")
        })
        .takes_nulls();
    registry
        .total("concat_ws(text, variadic any) -> text", |call, args| match &args[0] {
            Datum::Null => Ok(Datum::Null),
            separator => join_arguments(call, args, 1, separator.text()?),
        })
        .takes_nulls();
    registry.total("lower(text) -> text", |call, args| {
        Ok(letters::lower(call.read(&args[0])?, call.collation.case)?.into())
    });
    registry.total("upper(text) -> text", |call, args| {
        Ok(letters::upper(call.read(&args[0])?, call.collation.case)?.into())
    });
    registry.scalar("initcap(text) -> text", initcap);
    registry.total("reverse(text) -> text", |call, args| {
        Ok(call.read(&args[0])?.chars().rev().collect::<String>().into())
    });
    registry.scalar("repeat(text, int4) -> text", |call, args| {
        let count = args[1].int()?.max(0) as usize;
        call.make_room(args[0].text()?.len().saturating_mul(count))?;
        Ok(args[0].text()?.repeat(count).into())
    });
    registry.total("ascii(text) -> int4", |_, args| {
        Ok(Datum::Int(
            args[0].text()?.chars().next().map_or(0, |c| u32::from(c).into()),
        ))
    });
    registry.scalar("chr(int4) -> text", chr);
    for name in ["int4", "int8"] {
        registry.total(&format!("to_hex({name}) -> text"), |call, args| {
            Ok(format!("{:x}", bits(call, args)?).into())
        });
        registry.total(&format!("to_oct({name}) -> text"), |call, args| {
            Ok(format!("{:o}", bits(call, args)?).into())
        });
        registry.total(&format!("to_bin({name}) -> text"), |call, args| {
            Ok(format!("{:b}", bits(call, args)?).into())
        });
    }
}

fn register_lengths(registry: &mut Registry) {
    for name in ["length", "char_length", "character_length"] {
        registry.total(&format!("{name}(text) -> int4"), |call, args| {
            Ok(call.read(&args[0])?.chars().count().into())
        });
        registry.total(&format!("{name}(bpchar) -> int4"), |call, args| {
            Ok(call.read(&args[0])?.trim_end_matches(' ').chars().count().into())
        });
    }
    for call in [
        "length(bytea)",
        "octet_length(bytea)",
        "octet_length(text)",
        "octet_length(bpchar)",
    ] {
        registry.total(&format!("{call} -> int4"), |_, args| {
            Ok(bytes_of(&args[0])?.len().into())
        });
    }
    for name in ["text", "bytea"] {
        registry.scalar(&format!("bit_length({name}) -> int4"), |_, args| {
            integer::fit(Some(bytes_of(&args[0])?.len() as i64 * 8), &Type::Int4)
        });
    }
}

fn concatenate(call: &Call, args: &[Datum]) -> Result<Datum> {
    let left = casts::to_text(&args[0], &call.types[0])?;
    let right = casts::to_text(&args[1], &call.types[1])?;
    call.make_room(left.text()?.len() + right.text()?.len())?;
    Ok([left.text()?, right.text()?].concat().into())
}

pub fn join<T: AsRef<str>>(call: &Call, parts: impl Iterator<Item = Result<T>>, separator: &str) -> Result<Datum> {
    let mut joined = String::new();
    for (at, part) in parts.enumerate() {
        if at > 0 {
            call.append(&mut joined, separator)?;
        }
        call.append(&mut joined, part?.as_ref())?;
    }
    Ok(joined.into())
}

/// Those from `start` on, without the NULLs.
fn join_arguments(call: &Call, args: &[Datum], start: usize, separator: &str) -> Result<Datum> {
    let typed = args.iter().zip(call.types).skip(start);
    let present = typed.filter(|(argument, _)| !argument.is_null());
    join(
        call,
        present.map(|(argument, data_type)| data_type.print(argument)),
        separator,
    )
}

fn initcap(call: &Call, args: &[Datum]) -> Result<Datum> {
    let text = call.read(&args[0])?;
    let case = call.collation.case;
    letters::check(case)?;
    // ICU has rules of its own for where a word starts. They are the same for Latin letters between spaces or hyphens.
    let is_plain = |c: char| {
        " -,".contains(c) || (c.is_alphabetic() && c != 'ß' && ('A'..='ÿ').contains(&c) && !"ªµº".contains(c))
    };
    if case == LetterCase::Full && !text.chars().all(is_plain) {
        return Err(unsupported(
            "initcap of other text than Latin words under an ICU collation",
        ));
    }
    let mut result = String::new();
    let mut is_in_word = false;
    for c in text.chars() {
        let change = if is_in_word {
            letters::lower_letter
        } else {
            letters::upper_letter
        };
        result.push(change(c, case));
        is_in_word = super::patterns::is_alphanumeric(c, case);
    }
    Ok(result.into())
}

fn chr(_: &Call, args: &[Datum]) -> Result<Datum> {
    let Ok(code) = u32::try_from(args[0].int()?) else {
        fail!(INVALID_PARAMETER_VALUE, "character number must be positive");
    };
    match char::from_u32(code) {
        Some(c) if c != '\0' => Ok(c.to_string().into()),
        _ => fail!(
            PROGRAM_LIMIT_EXCEEDED,
            "requested character not valid for encoding: {code}"
        ),
    }
}

/// An integer's two's complement, in the width of its type.
fn bits(call: &Call, args: &[Datum]) -> Result<u64> {
    Ok(args[0].int()?.cast_unsigned() & u64::MAX >> (64 - integer::width(&call.types[0])))
}
