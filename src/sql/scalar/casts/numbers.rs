//! Casts among the types of numbers, and between integers and `bool`, `oid` or `bytea`.

use bigdecimal::RoundingMode;

use super::{Cast, Context};
use crate::error::Result;
use crate::sql::error::{FEATURE_NOT_SUPPORTED, fail, unexpected_type};
use crate::sql::scalar::{Datum, Type, float, integer, numeric};
use crate::value::postgres::Numeric;

/// A cast to a type further on in this list is implicit.
fn rank(data_type: &Type) -> Option<usize> {
    use Type::{Float4, Float8, Int2, Int4, Int8, Numeric};
    [Int2, Int4, Int8, Numeric, Float4, Float8]
        .iter()
        .position(|own| own == data_type)
}

pub fn find(from: &Type, to: &Type) -> Option<Cast> {
    use Type::{Bool, Bytea, Float4, Float8, Int2, Int4, Int8, Money, Numeric, Oid};
    let (context, can_fail) = match (from, to) {
        (Int2 | Int4 | Int8, Oid) => (Context::Implicit, *from == Int8),
        (Oid, Int4 | Int8) | (Money, Numeric) | (Int4, Money) => (Context::Assignment, false),
        (Int8 | Numeric, Money) => (Context::Assignment, true),
        (Int4, Bool) | (Bool, Int4) | (Int2 | Int4 | Int8, Bytea) => (Context::Explicit, false),
        (Bytea, Int2 | Int4 | Int8) => (Context::Explicit, true),
        _ if rank(from)? < rank(to)? => (Context::Implicit, *from == Numeric),
        _ => (Context::Assignment, *to != Numeric),
    };
    Some(Cast {
        context,
        is_relabel: matches!((from, to), (Int2, Int4) | (Int2 | Int4 | Oid, Int8) | (Float4, Float8)),
        can_fail,
    })
}

pub fn convert(datum: &Datum, from: &Type, to: &Type) -> Result<Datum> {
    match datum {
        Datum::Int(number) => from_int(*number, from, to),
        Datum::Float(number) => from_float(*number, from, to),
        Datum::Numeric(number) => from_numeric(number, to),
        Datum::Bool(flag) => Ok(i64::from(*flag).into()),
        Datum::Bytes(bytes) if bytes.len() > size(to) => Err(integer::out_of_range(to)),
        Datum::Bytes(bytes) => {
            let bits = bytes.iter().fold(0, |bits, byte| bits << 8 | i64::from(*byte));
            Ok(integer::wrap(bits, to).into())
        }
        _ => Err(unexpected_type()),
    }
}

fn size(integer_type: &Type) -> usize {
    integer::width(integer_type) as usize / 8
}

fn from_int(number: i64, from: &Type, to: &Type) -> Result<Datum> {
    Ok(match (from, to) {
        (Type::Money, _) => numeric::from_parts(number.into(), 2)?.into(),
        (Type::Int2 | Type::Int4, Type::Oid) => i64::from(number as u32).into(),
        (Type::Oid, Type::Int4) => integer::wrap(number, to).into(),
        (_, Type::Numeric) => numeric::from_int(number).into(),
        (_, Type::Float4) => f64::from(number as f32).into(),
        (_, Type::Float8) => (number as f64).into(),
        (_, Type::Bool) => (number != 0).into(),
        (_, Type::Money) => integer::fit(number.checked_mul(100), to)?,
        (_, Type::Bytea) => Datum::Bytes(number.to_be_bytes()[8 - size(from)..].into()),
        _ => integer::fit(Some(number), to)?,
    })
}

fn from_float(number: f64, from: &Type, to: &Type) -> Result<Datum> {
    Ok(match (from, to) {
        (Type::Float4, Type::Numeric) => numeric::from_float4(number).into(),
        (_, Type::Numeric) => numeric::from_float(number).into(),
        (_, Type::Float4 | Type::Float8) => float::fit(number, to, number.is_infinite(), number == 0.0)?.into(),
        _ => integer::fit(float::to_int(number), to)?,
    })
}

fn from_numeric(number: &Numeric, to: &Type) -> Result<Datum> {
    let whole = match to {
        Type::Float4 | Type::Float8 => return Ok(float::parse(&numeric::print(number), to)?.into()),
        _ if matches!(number, Numeric::Special(_)) => fail!(FEATURE_NOT_SUPPORTED, "cannot convert {number} to {to}"),
        Type::Money => &numeric::multiply(number, &numeric::from_int(100))?,
        _ => number,
    };
    integer::fit(numeric::round(whole, 0, RoundingMode::HalfUp)?.as_int(), to)
}
