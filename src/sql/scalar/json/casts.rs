//! Conversions between `json` and `jsonb`, and from `jsonb` to numbers and booleans.

use super::Json;
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail, unexpected_type};
use crate::sql::scalar::casts::{self, Cast, Context};
use crate::sql::scalar::{Datum, Type};

pub fn find_cast(from: &Type, to: &Type) -> Option<Cast> {
    let context = match (from, to) {
        (Type::Json, Type::Jsonb) | (Type::Jsonb, Type::Json) => Context::Assignment,
        (Type::Jsonb, Type::Bool | Type::Numeric | Type::Float4 | Type::Float8) => Context::Explicit,
        (Type::Jsonb, _) if to.is_integer() => Context::Explicit,
        _ => return None,
    };
    Some(Cast {
        context,
        is_relabel: false,
        can_fail: *to != Type::Json,
    })
}

pub fn convert(datum: &Datum, _from: &Type, to: &Type, budget: &Budget) -> Result<Datum> {
    match (datum, to) {
        (Datum::Text(text), _) => super::parse(to, text, budget),
        (Datum::Jsonb(json), Type::Json) => Ok(json.to_string().into()),
        // PostgreSQL 17 and older refuse JSON's null.
        (Datum::Null | Datum::Jsonb(Json::Null), _) => Ok(Datum::Null),
        (Datum::Jsonb(Json::Bool(flag)), Type::Bool) => Ok((*flag).into()),
        (Datum::Jsonb(Json::Number(number)), Type::Numeric) => Ok(number.clone().into()),
        (Datum::Jsonb(Json::Number(number)), _) if *to != Type::Bool => {
            casts::convert(&number.clone().into(), &Type::Numeric, to, budget)
        }
        (Datum::Jsonb(json), _) => fail!(
            INVALID_PARAMETER_VALUE,
            "cannot cast jsonb {} to type {to}",
            json.type_name()
        ),
        _ => Err(unexpected_type()),
    }
}
