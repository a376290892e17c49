//! The text of `bytea`: hexadecimal after `\x`, or else bytes with octal escapes.

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};

use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, INVALID_TEXT_REPRESENTATION, fail};

pub fn parse(text: &str) -> Result<Vec<u8>> {
    match text.strip_prefix("\\x") {
        Some(digits) => parse_hex(digits),
        None => parse_escapes(text),
    }
}

pub fn print(bytes: &[u8]) -> String {
    format!("\\x{}", HEXLOWER.encode(bytes))
}

/// There may be spaces between pairs of digits.
pub fn parse_hex(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for digits in text.split([' ', '\t', '\n', '\r']) {
        match HEXLOWER_PERMISSIVE.decode(digits.as_bytes()) {
            Ok(decoded) => bytes.extend(decoded),
            Err(_) => fail!(
                INVALID_PARAMETER_VALUE,
                "invalid hexadecimal data: it must be pairs of the digits 0 to 9 and a to f"
            ),
        }
    }
    Ok(bytes)
}

pub fn parse_escapes(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, length) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', ..] => fail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea"),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

pub fn print_escapes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for byte in bytes {
        match byte {
            b'\\' => text += "\\\\",
            1..128 => text.push(char::from(*byte)),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text
}
