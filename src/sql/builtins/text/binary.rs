//! What only a `bytea` has: its bytes and bits, digests, and encodings.

use data_encoding::{BASE64, HEXLOWER};
use openssl::hash::{MessageDigest, hash};

use crate::error::Result;
use crate::sql::builtins::{Call, Registry, bytes_of};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, INVALID_PARAMETER_VALUE, error, fail, unsupported};
use crate::sql::scalar::Datum;
use crate::sql::scalar::text::{CHARACTER_NOT_IN_REPERTOIRE, bytea};

/// PostgreSQL breaks base64 into lines of 76 characters, which hold so many bytes.
const BASE64_LINE: usize = 57;

pub fn register(registry: &mut Registry) {
    registry.total("||(bytea, bytea) -> bytea", |call, args| {
        call.make_room(args[0].weight() + args[1].weight())?;
        Ok([args[0].bytes()?, args[1].bytes()?].concat().into())
    });
    registry.total("position(bytea, bytea) -> int4", position);
    registry.total("reverse(bytea) -> bytea", |call, args| {
        Ok(read(call, args)?.iter().rev().copied().collect::<Vec<_>>().into())
    });
    registry.total("bit_count(bytea) -> int8", |call, args| {
        Ok(Datum::Int(
            read(call, args)?.iter().map(|byte| i64::from(byte.count_ones())).sum(),
        ))
    });
    registry.scalar("get_byte(bytea, int4) -> int4", |_, args| {
        Ok(Datum::Int(args[0].bytes()?[index(args, 1)?].into()))
    });
    registry.scalar("get_bit(bytea, int8) -> int4", |_, args| {
        let at = index(args, 8)?;
        Ok(Datum::Int((args[0].bytes()?[at / 8] >> (at % 8) & 1).into()))
    });
    registry.scalar("set_byte(bytea, int4, int4) -> bytea", |call, args| {
        let mut bytes = read(call, args)?.to_vec();
        bytes[index(args, 1)?] = args[2].int()? as u8;
        Ok(bytes.into())
    });
    registry.scalar("set_bit(bytea, int8, int4) -> bytea", set_bit);

    for name in ["text", "bytea"] {
        registry.total(&format!("md5({name}) -> text"), |call, args| {
            Ok(HEXLOWER
                .encode(digest(call, args, MessageDigest::md5())?.bytes()?)
                .into())
        });
    }
    registry.total("sha224(bytea) -> bytea", |call, args| {
        digest(call, args, MessageDigest::sha224())
    });
    registry.total("sha256(bytea) -> bytea", |call, args| {
        digest(call, args, MessageDigest::sha256())
    });
    registry.total("sha384(bytea) -> bytea", |call, args| {
        digest(call, args, MessageDigest::sha384())
    });
    registry.total("sha512(bytea) -> bytea", |call, args| {
        digest(call, args, MessageDigest::sha512())
    });

    registry.scalar("encode(bytea, text) -> text", encode);
    registry.scalar("decode(text, text) -> bytea", decode);
    registry.scalar("convert_to(text, name) -> bytea", |call, args| {
        check_utf8(&args[1])?;
        Ok(read(call, args)?.to_vec().into())
    });
    registry.scalar("convert_from(bytea, name) -> text", |call, args| {
        Ok(as_text(call, args)?.into())
    });
    registry.scalar("length(bytea, name) -> int4", |call, args| {
        Ok(as_text(call, args)?.chars().count().into())
    });
}

/// The first argument's bytes, once the budget allows for work on them.
fn read<'a>(call: &Call, args: &'a [Datum]) -> Result<&'a [u8]> {
    call.budget.weigh(args[0].weight())?;
    bytes_of(&args[0])
}

fn position(call: &Call, args: &[Datum]) -> Result<Datum> {
    let wanted = args[1].bytes()?;
    if wanted.is_empty() {
        return Ok(Datum::Int(1));
    }
    let bytes = read(call, args)?;
    call.budget.afford(bytes.len() * wanted.len() / 16)?;
    let found = bytes.windows(wanted.len()).position(|window| window == wanted);
    Ok(found.map_or(0, |at| at + 1).into())
}

/// The second argument, as an index among the first one's bytes or bits.
fn index(args: &[Datum], per_byte: i64) -> Result<usize> {
    let count = args[0].bytes()?.len() as i64 * per_byte;
    match args[1].int()? {
        index if (0..count).contains(&index) => Ok(index as usize),
        index => fail!(
            ARRAY_SUBSCRIPT_ERROR,
            "index {index} out of valid range, 0..{}",
            count - 1
        ),
    }
}

fn set_bit(call: &Call, args: &[Datum]) -> Result<Datum> {
    let mut bytes = read(call, args)?.to_vec();
    let at = index(args, 8)?;
    match args[2].int()? {
        0 => bytes[at / 8] &= !(1 << (at % 8)),
        1 => bytes[at / 8] |= 1 << (at % 8),
        _ => fail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1"),
    }
    Ok(bytes.into())
}

fn digest(call: &Call, args: &[Datum], algorithm: MessageDigest) -> Result<Datum> {
    let digest =
        hash(algorithm, read(call, args)?).map_err(|_| unsupported("A digest that this system's OpenSSL forbids"))?;
    Ok(digest.to_vec().into())
}

fn encode(call: &Call, args: &[Datum]) -> Result<Datum> {
    let bytes = read(call, args)?;
    let text = match args[1].text()?.to_ascii_lowercase().as_str() {
        "hex" => HEXLOWER.encode(bytes),
        "escape" => bytea::print_escapes(bytes),
        "base64" => {
            let line = |bytes: &[u8]| BASE64.encode(bytes) + if bytes.len() == BASE64_LINE { "\n" } else { "" };
            bytes.chunks(BASE64_LINE).map(line).collect()
        }
        other => fail!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{other}\""),
    };
    call.budget.limits.check_size(text.len())?;
    Ok(text.into())
}

fn decode(call: &Call, args: &[Datum]) -> Result<Datum> {
    let text = call.read(&args[0])?;
    let bytes = match args[1].text()?.to_ascii_lowercase().as_str() {
        "hex" => bytea::parse_hex(text)?,
        "escape" => bytea::parse_escapes(text)?,
        "base64" => data_encoding::BASE64_MIME_PERMISSIVE
            .decode(text.replace([' ', '\t'], "").as_bytes())
            .map_err(|_| error(INVALID_PARAMETER_VALUE, "invalid base64 sequence"))?,
        other => fail!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{other}\""),
    };
    Ok(bytes.into())
}

fn check_utf8(encoding: &Datum) -> Result<()> {
    let name = encoding.text()?;
    let letters = name
        .replace(|c: char| !c.is_ascii_alphanumeric(), "")
        .to_ascii_lowercase();
    if letters != "utf8" && letters != "unicode" {
        return Err(unsupported(format_args!("The encoding \"{name}\"")));
    }
    Ok(())
}

fn as_text<'a>(call: &Call, args: &'a [Datum]) -> Result<&'a str> {
    check_utf8(&args[1])?;
    match str::from_utf8(read(call, args)?) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => fail!(
            CHARACTER_NOT_IN_REPERTOIRE,
            "invalid byte sequence for encoding \"UTF8\""
        ),
    }
}
