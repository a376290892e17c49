//! Says by which type a column's values are ordered, from what PostgreSQL's catalog has on it.

use super::pg_catalog::{self, PgCatalog};
use super::types::Scalar;
use crate::value::postgres::{Collation, Type};

const TEXT: u32 = 25;
const CIDR: u32 = 650;
const MONEY: u32 = 790;
const INET: u32 = 869;
const CHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const TIME: u32 = 1083;
const INTERVAL: u32 = 1186;
const TIME_WITH_ZONE: u32 = 1266;

/// `None` if its values are in order as they are: numbers, dates, and text that goes by code point.
pub fn of(column: &pg_catalog::Column, catalog: &PgCatalog) -> Option<Type> {
    let base = &column.base_type;
    let collation = collation(base.collation.as_ref().unwrap_or(&catalog.collation));
    let of_element = |oid: u32| match oid {
        _ if let Some(labels) = &base.labels => Some(Type::Enum(labels.clone().into())),
        TEXT | VARCHAR => Some(Type::Text(collation)),
        CHAR => Some(Type::Char(collation)),
        MONEY => Some(Type::Money(catalog.money_places)),
        INET | CIDR => Some(Type::Inet),
        TIME => Some(Type::Time),
        TIME_WITH_ZONE => Some(Type::TimeWithZone),
        INTERVAL => Some(Type::Interval),
        _ => None,
    };
    if base.is_citext {
        return Some(if catalog.has_ascii_case {
            Type::AsciiCitext(collation)
        } else {
            Type::Citext(collation)
        });
    }
    let Some(element) = base.range_of else {
        return of_element(column.base).filter(|found| *found != Type::Text(Collation::CODE_POINTS));
    };
    let element = match Scalar::of(element) {
        Scalar::Int if base.is_discrete => Type::Integer,
        Scalar::Date if base.is_discrete => Type::Date,
        Scalar::Int => Type::Number,
        scalar => scalar.as_type().or_else(|| of_element(element))?,
    };
    Some(Type::Range(element.into()))
}

pub fn collation(of_catalog: &pg_catalog::Collation) -> Collation {
    let libc = of_catalog.libc.as_deref().unwrap_or("C");
    let icu = of_catalog.icu.as_deref().unwrap_or_default();
    // No locale has this name, so text under such a collation is not ordered wrongly, but refused.
    let rules = if of_catalog.has_rules { " with rules" } else { "" };
    match of_catalog.provider {
        'c' => Collation::named(&format!("libc:{libc}")),
        'i' if of_catalog.is_deterministic => Collation::named(&format!("icu:{icu}{rules}")),
        'i' => Collation::named(&format!("icu-equal:{icu}{rules}")),
        _ => Collation::CODE_POINTS,
    }
}
