//! Conversions between types, as `pg_cast` has them, with those through text and of arrays' elements.

mod modifiers;
mod numbers;

use super::{Datum, Type, json, temporal};
use crate::budget::Budget;
use crate::error::Result;

pub use modifiers::{apply_modifier, modifier};

/// Where a cast may be made without being written. Each allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Context {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy, Debug)]
pub struct Cast {
    pub context: Context,
    /// The datum stays as it is, as from `int4` to `int8` or from `varchar` to `text`.
    pub is_relabel: bool,
    pub can_fail: bool,
}

/// The types differ, and neither is unknown. Records are converted by the binder.
pub fn find(from: &Type, to: &Type) -> Option<Cast> {
    if let Some(cast) = temporal::find_cast(from, to).or_else(|| json::find_cast(from, to)) {
        return Some(cast);
    }
    if let Some(cast) = numbers::find(from, to) {
        return Some(cast);
    }
    let (context, is_relabel, can_fail) = match (from, to) {
        (Type::Array(from), Type::Array(to)) => return find(from, to),
        (Type::Range(range), Type::Multirange(of)) if range == of => (Context::Explicit, false, false),
        (Type::Cidr, Type::Inet) => (Context::Implicit, true, false),
        (Type::Inet, Type::Cidr) => (Context::Assignment, false, false),
        (Type::Text | Type::Varchar, Type::Text | Type::Varchar | Type::Char)
        | (Type::Citext, Type::Text | Type::Varchar)
        | (Type::Name, Type::Text) => (Context::Implicit, true, false),
        (Type::Char, Type::Text | Type::Varchar) | (Type::Text | Type::Varchar | Type::Char, Type::Name) => {
            (Context::Implicit, false, false)
        }
        (Type::Text | Type::Varchar | Type::Name | Type::Citext, Type::Varchar | Type::Char | Type::Citext) => {
            (Context::Assignment, true, false)
        }
        // Any type can be written as text, and read from it.
        _ if to.is_string() => (Context::Assignment, false, false),
        (_, Type::Other(_)) => return None,
        _ if from.is_string() => (Context::Explicit, false, true),
        _ => return None,
    };
    Some(Cast {
        context,
        is_relabel,
        can_fail,
    })
}

/// For types that [`find`] has a cast for. NULL stays NULL.
pub fn convert(datum: &Datum, from: &Type, to: &Type, budget: &Budget) -> Result<Datum> {
    if datum.is_null() || from == to {
        return Ok(datum.clone());
    }
    match (from, to) {
        (_, Type::Name) if from.is_string() => to.parse(to_text(datum, from)?.text()?, budget),
        (_, Type::Name) => to.parse(&from.print(datum)?, budget),
        _ if to.is_string() => {
            let text = to_text(datum, from)?;
            budget.limits.check_size(text.weight())?;
            budget.weigh(text.weight())?;
            Ok(text)
        }
        _ if from.is_string() || *from == Type::Unknown => to.parse(datum.text()?, budget),
        (Type::Array(from), Type::Array(to)) => {
            budget.weigh(datum.weight())?;
            Ok(datum.array()?.map(|element| convert(element, from, to, budget))?.into())
        }
        (Type::Range(_), Type::Multirange(of)) => Ok(Datum::Multirange(of.merge(vec![datum.range()?.clone()])?.into())),
        (Type::Cidr, Type::Inet) => Ok(datum.clone()),
        (Type::Inet, Type::Cidr) => Ok(Datum::Inet(datum.inet()?.network())),
        (Type::Json | Type::Jsonb, _) => json::convert(datum, from, to, budget),
        _ if temporal::find_cast(from, to).is_some() => temporal::convert(datum, from, to),
        _ => numbers::convert(datum, from, to),
    }
}

/// The cast to `text`. For a few types it differs from how they are printed.
pub fn to_text(datum: &Datum, from: &Type) -> Result<Datum> {
    Ok(match datum {
        Datum::Text(text) if *from == Type::Char => text.trim_end_matches(' ').into(),
        Datum::Text(_) | Datum::Null => datum.clone(),
        Datum::Bool(flag) => flag.to_string().into(),
        Datum::Inet(inet) => inet.with_mask().into(),
        _ => from.print(datum)?.into(),
    })
}
