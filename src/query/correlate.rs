//! Lets a subquery leave the function that it stands in, when that function is inlined.
//!
//! In the call `fn::is_member(room)`, the subquery `SELECT … WHERE room = $room` becomes
//! `SELECT … WHERE room = $parent.room`, as its author would have written it in place.

use super::Kind;
use super::syntax::{Expr, Part, Select};
use crate::value::Value;

/// What a function's variable stands for in one call.
pub enum Argument<'a> {
    /// A field of the caller's row, inside the checks of its type.
    Field(&'a Expr),
    Constant(&'a Value),
}

/// Replaces the variables in a subquery's WHERE, as far as that is exact. The caller must see to it
/// that none is left.
pub fn correlated<'a>(select: &Select, argument: &dyn Fn(&str) -> Option<Argument<'a>>) -> Expr {
    let mut select = select.clone();
    select.filter = select.filter.map(|filter| replace(&filter, argument));
    Expr::Select(select.into())
}

/// It goes only into parts that are evaluated on the subquery's own row, where `$parent` is the caller's.
fn replace<'a>(expr: &Expr, argument: &dyn Fn(&str) -> Option<Argument<'a>>) -> Expr {
    let each = |terms: &[Expr]| terms.iter().map(|term| replace(term, argument)).collect();
    let variable = |name: &str, rest: &[Part]| stand_in(argument(name)?, rest);
    let replaced = match expr {
        Expr::And(terms) => Some(Expr::And(each(terms))),
        Expr::Or(terms) => Some(Expr::Or(each(terms))),
        Expr::Binary(operator, pair) => Some(Expr::binary(
            replace(&pair[0], argument),
            *operator,
            replace(&pair[1], argument),
        )),
        Expr::Param(name) => variable(name, &[]),
        Expr::Access(start, rest) if let Expr::Param(name) = &**start => variable(name, rest),
        _ => None,
    };
    replaced.unwrap_or_else(|| expr.clone())
}

fn stand_in(argument: Argument, rest: &[Part]) -> Option<Expr> {
    match argument {
        // A written NONE compares otherwise than a variable that holds one.
        Argument::Constant(value) if value.is_nullish() => None,
        Argument::Constant(value) if rest.is_empty() => Some(Expr::Value(value.clone())),
        Argument::Constant(value) => Some(Expr::Access(Expr::Value(value.clone()).into(), rest.to_vec())),
        Argument::Field(Expr::Path(path)) => {
            Some(Expr::Access(Expr::Param("parent".into()).into(), [path, rest].concat()))
        }
        // These types check a value, and never convert it.
        Argument::Field(Expr::Coerce(checked)) if matches!(checked.0, Kind::Any | Kind::Record(_)) => {
            stand_in(Argument::Field(&checked.1), rest)
        }
        Argument::Field(_) => None,
    }
}
