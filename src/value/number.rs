//! One order for integers, floats and decimals, shared by comparison, hashing and keys.
//!
//! A number is taken as its decimal digits. A float counts as the shortest text that reads back as it
//! (so `0.1` equals `0.1dec`), or as its exact integer if it is whole. NaN is above everything.

use std::cmp::Ordering;

use compact_str::{ToCompactString, format_compact};

use super::Value;
use super::postgres::Numeric;

pub fn compare(a: &Value, b: &Value) -> Ordering {
    const EXACT: u64 = 1 << 53;
    let floats = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => floats(*a, *b),
        (Value::Real(a), _) => compare(&Value::Float((*a).into()), b),
        (_, Value::Real(b)) => compare(a, &Value::Float((*b).into())),
        (
            Value::Decimal(a) | Value::Numeric(Numeric::Short(a)),
            Value::Decimal(b) | Value::Numeric(Numeric::Short(b)),
        ) => a.cmp(b),
        (Value::Numeric(Numeric::Short(a)), Value::Int(b)) => a.cmp(&(*b).into()),
        (Value::Int(a), Value::Float(b)) if a.unsigned_abs() < EXACT => floats(*a as f64, *b),
        (Value::Float(a), Value::Int(b)) if b.unsigned_abs() < EXACT => floats(*a, *b as f64),
        _ => ordered_bytes(a).cmp(&ordered_bytes(b)),
    }
}

pub fn ordered_bytes(number: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(24);
    write_ordered(number, &mut bytes);
    bytes
}

const NEGATIVE_INFINITY: u8 = 1;
const NEGATIVE: u8 = 2;
const ZERO: u8 = 3;
const POSITIVE: u8 = 4;
const INFINITY: u8 = 5;
const NAN: u8 = 6;

/// Writes a class byte and, for other finite numbers than zero, the exponent (2 bytes, biased), the
/// digits in pairs (each plus 1) and a 0. These are inverted for a negative number. An exponent that is too
/// large for that is written `ff ff` and 4 more bytes.
pub fn write_ordered(number: &Value, out: &mut Vec<u8>) {
    let (mantissa, exponent): (i128, i32) = match *number.plain() {
        Value::Real(n) => return write_ordered(&Value::Float(n.into()), out),
        Value::Int(n) => return write_digits(&n.to_compact_string(), 0, out),
        Value::Decimal(n) | Value::Numeric(Numeric::Short(n)) => (n.mantissa(), -(n.scale() as i32)),
        Value::Numeric(Numeric::Special(n)) => return write_ordered(&n.into(), out),
        Value::Numeric(Numeric::Long(ref n) | Numeric::InJson(ref n)) => {
            let (mantissa, scale) = n.as_bigint_and_scale();
            return write_digits(&mantissa.to_string(), -scale as i32, out);
        }
        Value::Float(n) if n.is_nan() => return out.push(NAN),
        Value::Float(n) if n.is_infinite() => return out.push(if n < 0.0 { NEGATIVE_INFINITY } else { INFINITY }),
        Value::Float(n) if n.fract() == 0.0 && n.abs() < 1e30 => (n as i128, 0),
        Value::Float(n) => shortest(n),
        _ => (0, 0),
    };
    write_digits(&format_compact!("{mantissa}"), exponent, out);
}

/// Writes `mantissa` times 10 to the `exponent`.
fn write_digits(mantissa: &str, exponent: i32, out: &mut Vec<u8>) {
    if mantissa == "0" {
        return out.push(ZERO);
    }
    let is_negative = mantissa.starts_with('-');
    let digits = mantissa.trim_start_matches('-');
    out.push(if is_negative { NEGATIVE } else { POSITIVE });
    let start = out.len();
    let biased = exponent + digits.len() as i32 + 0x8000;
    out.extend((biased.min(0xffff) as u16).to_be_bytes());
    if biased >= 0xffff {
        out.extend(biased.to_be_bytes());
    }
    let pairs = digits.trim_end_matches('0').as_bytes().chunks(2);
    out.extend(pairs.map(|pair| (pair[0] - b'0') * 10 + pair.get(1).map_or(0, |low| low - b'0') + 1));
    out.push(0);
    if is_negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

fn shortest(n: f64) -> (i128, i32) {
    let text = format_compact!("{:e}", n.abs());
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (mantissa, count) = digits
        .bytes()
        .filter(u8::is_ascii_digit)
        .fold((0, 0), |(sum, count), digit| {
            (sum * 10 + i128::from(digit - b'0'), count + 1)
        });
    (
        if n < 0.0 { -mantissa } else { mantissa },
        exponent.parse().unwrap_or(0) + 1 - count,
    )
}
