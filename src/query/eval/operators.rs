//! What each operator does with two values.

use std::collections::BTreeSet;
use std::time::Duration;

use rust_decimal::{Decimal, MathematicalOps};

use super::mirrored;
use crate::budget::Budget;
use crate::error::{Error, Result, bail};
use crate::query::syntax::Operator;
use crate::value::postgres::nearest_real;
use crate::value::time::duration_from_nanos;
use crate::value::{Object, Value};

pub fn apply(operator: Operator, left: &Value, right: &Value, budget: &Budget) -> Result<Value> {
    use Operator::*;
    Ok(Value::Bool(match operator {
        _ if let Some(null) = deciding_null(operator, left, right) => return Ok(null.undetermined()),
        _ if is_decided_by_unknown(operator, left) || is_decided_by_unknown(operator, right) => operator.is_negation(),
        IfNullish | IfFalsy => return Ok(right.clone()),
        // As in SurrealDB, a quotient that does not exist is NaN and not an error.
        Divide => return Ok(marked_arithmetic(operator, left, right, budget).unwrap_or(f64::NAN.into())),
        Add | Subtract | Multiply | Remainder | Power => return marked_arithmetic(operator, left, right, budget),
        Equal => equal(left, right, budget)?,
        Exact => left == right,
        NotEqual => !equal(left, right, budget)?,
        AnyEqual => has_element(left, right, true, budget)?,
        AllEqual => !has_element(left, right, false, budget)?,
        Less => left < right,
        LessOrEqual => left <= right,
        Greater => left > right,
        GreaterOrEqual => left >= right,
        Contains => contains(left, right),
        ContainsNot => !contains(left, right),
        In => contains(right, left),
        NotIn => !contains(right, left),
        ContainsAny => count_contained(left, right, budget)?.is_some_and(|(found, _)| found > 0),
        ContainsNone => count_contained(left, right, budget)?.is_none_or(|(found, _)| found == 0),
        ContainsAll => count_contained(left, right, budget)?.is_some_and(|(found, all)| found == all),
        AnyIn => return apply(ContainsAny, right, left, budget),
        NoneIn => return apply(ContainsNone, right, left, budget),
        AllIn => return apply(ContainsAll, right, left, budget),
    }))
}

/// Turns each set that an operator looks into into an array, since it does the same with both.
pub fn open_sets(operator: Operator, left: &mut Value, right: &mut Value) {
    use Operator::*;
    let (opens_left, opens_right) = match operator {
        Contains | ContainsNot | AnyEqual | AllEqual => (true, false),
        In | NotIn => (false, true),
        ContainsAny | ContainsAll | ContainsNone | AnyIn | AllIn | NoneIn => (true, true),
        _ => return,
    };
    for (operand, is_opened) in [(left, opens_left), (right, opens_right)] {
        if is_opened && operand.is_set() {
            *operand = std::mem::take(operand).set_as_array();
        }
    }
}

pub fn not(value: Value) -> Value {
    if value.is_undetermined() {
        value
    } else {
        (!value.is_truthy()).into()
    }
}

/// A mirror's NULL that makes the result NULL: in arithmetic, in an ordering, or in a test of a range.
fn deciding_null<'a>(operator: Operator, left: &'a Value, right: &'a Value) -> Option<&'a Value> {
    use Operator::*;
    let of_operands = || [left, right].into_iter().find(|operand| operand.is_mirrored_null());
    match (operator, left, right) {
        (Add | Subtract | Multiply | Divide | Remainder | Power, ..) => of_operands(),
        _ if operator.orders() => null_in_order(left, right),
        (In | NotIn, _, Value::Range(range)) | (Contains | ContainsNot, Value::Range(range), _) => {
            of_operands().or_else(|| range.bounds().find(|bound| bound.is_mirrored_null()))
        }
        (In | NotIn, part, whole) | (Contains | ContainsNot, whole, part)
            if is_span(whole) || (is_span(part) && !matches!(whole, Value::Array(_))) =>
        {
            of_operands()
        }
        _ => None,
    }
}

/// Arrays are ordered as SQL's rows are: a NULL decides, unless the places before it differ.
fn null_in_order<'a>(left: &'a Value, right: &'a Value) -> Option<&'a Value> {
    let (Value::Array(lefts), Value::Array(rights)) = (left, right) else {
        return [left, right].into_iter().find(|operand| operand.is_mirrored_null());
    };
    for (left, right) in lefts.iter().zip(rights.iter()) {
        let null = null_in_order(left, right);
        if null.is_some() || left != right {
            return null;
        }
    }
    None
}

/// Whether it is from a mirror's column of ranges or networks.
fn is_span(value: &Value) -> bool {
    match value {
        Value::Typed(typed) => typed.column_type.is_span(),
        Value::Missing { marks, .. } => marks.is_range,
        _ => false,
    }
}

/// Whether this operand is, or holds, a missing part of an identity, such that the other operand does not matter.
/// The comparison is then false, and its negation true.
pub fn is_decided_by_unknown(operator: Operator, operand: &Value) -> bool {
    use Operator::*;
    match operator {
        Equal | Exact | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => operand.holds_unknown(),
        // The other elements of an array may still match.
        _ => operator.compares() && !matches!(operand, Value::Array(_) | Value::Object(_)) && operand.holds_unknown(),
    }
}

/// `=`, under which text equals a regular expression that matches it.
fn equal(left: &Value, right: &Value, budget: &Budget) -> Result<bool> {
    match (left.plain(), right.plain()) {
        (Value::String(text), Value::Regex(regex)) | (Value::Regex(regex), Value::String(text)) => {
            Ok(regex.searcher(text.len(), |nanos| budget.afford(nanos))?.is_match(text))
        }
        (Value::Typed(_), Value::Regex(_)) | (Value::Regex(_), Value::Typed(_)) => {
            equal(&left.untyped(), &right.untyped(), budget)
        }
        _ => Ok(left.equals(right)),
    }
}

/// Whether `=` gives `wanted` for some element.
fn has_element(items: &Value, other: &Value, wanted: bool, budget: &Budget) -> Result<bool> {
    for item in items.elements() {
        if equal(item, other, budget)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole.plain(), part.plain()) {
        (Value::Array(items), _) => items.iter().any(|item| item.equals(part)),
        (Value::String(text), Value::String(part)) => text.contains(part.as_str()),
        (Value::Object(object), Value::String(name)) => object.get(name).is_some(),
        (Value::Typed(typed), _) => !part.is_nullish() && typed.contains(part),
        (Value::String(_) | Value::Object(_), Value::Typed(_)) => contains(whole, &part.untyped()),
        (Value::Range(range), _) => range.contains(part) && !part.holds_unknown() && !part.is_mirrored_null(),
        _ => false,
    }
}

/// How many of an array's elements are in `whole`, and how many there are.
fn count_contained(whole: &Value, parts: &Value, budget: &Budget) -> Result<Option<(usize, usize)>> {
    let ((parts @ Value::Array(_), _)
    | (parts @ (Value::String(_) | Value::Typed(_)), Value::String(_) | Value::Typed(_))) =
        (parts.plain(), whole.plain())
    else {
        return Ok(None);
    };
    let parts = parts.elements();
    let mut found = 0;
    for part in parts {
        budget.weigh(whole.weight())?;
        found += usize::from(contains(whole, part));
    }
    Ok(Some((found, parts.len())))
}

pub fn negate(value: &Value) -> Result<Value> {
    match value {
        Value::Int(n) if let Some(n) = n.checked_neg() => Ok(n.into()),
        Value::Float(n) => Ok((-n).into()),
        Value::Real(n) => Ok(Value::Real(-n)),
        Value::Mirrored(mirrored) => Ok(negate(&mirrored.value)?.derived_from([value])),
        Value::Decimal(n) => Ok((-n).into()),
        Value::Numeric(n) => Ok(n.negated().into()),
        Value::Typed(typed) if let Some(interval) = typed.as_interval() => Ok(interval.negated().into()),
        Value::Typed(typed) if let Some(amount) = typed.as_amount() => negate(&amount),
        _ if value.is_mirrored_null() => Ok(value.undetermined()),
        _ => bail!("Cannot negate {}", value.brief()),
    }
}

/// The result has the mark of its operands.
fn marked_arithmetic(operator: Operator, left: &Value, right: &Value, budget: &Budget) -> Result<Value> {
    if left.origin().is_none() && right.origin().is_none() {
        let result = arithmetic(operator, left, right, budget)?;
        return Ok(result.ordered_like(left).ordered_like(right));
    }
    // A duration is never negative, but an interval can be.
    if let (Operator::Subtract, Some(a), Some(b)) = (operator, left.as_nanos(), right.as_nanos())
        && let Some(difference) = mirrored::difference(a, b)
    {
        return Ok(difference);
    }
    Ok(arithmetic(operator, left.plain(), right.plain(), budget)?.derived_from([left, right]))
}

fn arithmetic(operator: Operator, left: &Value, right: &Value, budget: &Budget) -> Result<Value> {
    use Operator::*;
    if matches!(left, Value::String(_) | Value::Array(_) | Value::Object(_)) && operator == Add {
        budget.limits.check_size(left.weight() + right.weight())?;
    }
    let result = match (operator, left, right) {
        (_, Value::Int(a), Value::Int(b)) => integers(operator, *a, *b).map(Value::Int),
        (Add | Subtract | Multiply | Divide, Value::Real(a), Value::Real(b)) => {
            Some(nearest_real(floats(operator, (*a).into(), (*b).into())))
        }
        _ if let Some(result) = mirrored::arithmetic(operator, left, right) => result,
        (Add | Subtract, Value::Set(items), Value::Array(_) | Value::Set(_)) => {
            let list = arithmetic(operator, &items.clone().into(), right, budget)?;
            Some(Value::set(list.elements().iter().cloned()))
        }
        (Add | Subtract, Value::Array(_), Value::Set(items)) => {
            return arithmetic(operator, left, &items.clone().into(), budget);
        }
        (_, Value::Typed(_), _) | (_, _, Value::Typed(_)) => {
            let result = arithmetic(operator, &mirrored::operand(left), &mirrored::operand(right), budget)?;
            return Ok(result.derived_from([left, right]));
        }
        (Add | Subtract, Value::Array(_), Value::Array(_)) if left.has_type() != right.has_type() => {
            return arithmetic(operator, &left.untyped(), &right.untyped(), budget);
        }
        (_, Value::Decimal(_), other) | (_, other, Value::Decimal(_)) if other.is_number() => left
            .as_decimal()
            .zip(right.as_decimal())
            .and_then(|(a, b)| decimals(operator, a, b))
            .map(Value::Decimal),
        _ if let Some((a, b)) = left.as_f64().zip(right.as_f64()) => Some(floats(operator, a, b).into()),
        (Add, Value::String(a), Value::String(b)) => Some([a.as_str(), b].concat().into()),
        (Add, Value::Array(a), Value::Array(b)) => Some([&a[..], b].concat().into()),
        (Add, Value::Object(a), Value::Object(b)) => Some(Object::from([&a[..], b].concat()).into()),
        (Subtract, Value::Array(a), Value::Array(b)) => {
            let removed = BTreeSet::from_iter(b.iter().filter(|item| !item.holds_unknown()));
            Some(
                a.iter()
                    .filter(|item| !removed.contains(item) || item.holds_unknown())
                    .cloned()
                    .collect(),
            )
        }
        (Add, Value::Duration(a), Value::Duration(b)) => a.checked_add(*b).map(Value::from),
        (Subtract, Value::Duration(a), Value::Duration(b)) => a.checked_sub(*b).map(Value::from),
        (Add, Value::Datetime(at, _), Value::Duration(span)) | (Add, Value::Duration(span), Value::Datetime(at, _)) => {
            at.checked_add(*span).ok().map(Value::from)
        }
        (Subtract, Value::Datetime(at, _), Value::Duration(span)) => at.checked_sub(*span).ok().map(Value::from),
        (Subtract, Value::Datetime(a, _), Value::Datetime(b, _)) => {
            u128::try_from(a.as_nanosecond() - b.as_nanosecond())
                .ok()
                .and_then(duration_from_nanos)
                .map(Value::from)
        }
        (Multiply | Divide, Value::Duration(span), Value::Int(n)) => {
            let scale = if operator == Multiply {
                u128::checked_mul
            } else {
                u128::checked_div
            };
            u128::try_from(*n)
                .ok()
                .and_then(|n| scale(span.as_nanos(), n))
                .and_then(duration_from_nanos)
                .map(Value::from)
        }
        (Multiply | Divide, Value::Duration(span), _) if let Some(factor) = right.as_f64() => {
            let seconds = floats(operator, span.as_secs_f64(), factor);
            let scaled = Duration::try_from_secs_f64(seconds).ok();
            scaled.filter(|_| factor.is_finite()).map(Value::from)
        }
        _ => bail!(
            "Cannot compute {} {operator} {}: these types do not go together",
            left.brief(),
            right.brief()
        ),
    };
    result.ok_or_else(|| {
        Error::invalid(format_args!(
            "Cannot compute {} {operator} {}: the result is out of range, or divides by zero",
            left.brief(),
            right.brief()
        ))
    })
}

fn integers(operator: Operator, a: i64, b: i64) -> Option<i64> {
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
        _ => a.checked_pow(b.try_into().ok()?),
    }
}

fn decimals(operator: Operator, a: Decimal, b: Decimal) -> Option<Decimal> {
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
        _ => a.checked_powd(b),
    }
}

fn floats(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Remainder => a % b,
        _ => a.powf(b),
    }
}
