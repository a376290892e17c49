//! Arithmetic on PostgreSQL's numerics, intervals and far dates, with its results.

use crate::query::syntax::Operator::{self, Add, Divide, Multiply, Power, Remainder, Subtract};
use crate::value::Value;
use crate::value::postgres::{FarDate, Interval, Numeric, Type};
use crate::value::time::duration_from_nanos;

/// The time from one instant back to another, both in nanoseconds.
pub fn difference(later: i128, earlier: i128) -> Option<Value> {
    let nanos = later - earlier;
    if later.abs().max(earlier.abs()) >= FarDate::INFINITY {
        let sign = if nanos < 0 { "-" } else { "" };
        return Type::Interval.value(&format!("{sign}infinity")).filter(|_| nanos != 0);
    }
    let length = duration_from_nanos(nanos.unsigned_abs())?;
    Some(if nanos < 0 {
        Interval::from(length).negated().into()
    } else {
        length.into()
    })
}

/// What any other value with a type is calculated with: money's amount, or else its text.
pub fn operand(value: &Value) -> Value {
    value
        .as_typed()
        .and_then(|typed| typed.as_amount())
        .unwrap_or_else(|| value.untyped())
}

/// `None` if these are no such operands. The result within is `None` if it is out of range.
pub fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Option<Option<Value>> {
    match (left, right) {
        (Value::Numeric(_), _) | (_, Value::Numeric(_)) if left.is_number() && right.is_number() => Some(
            left.as_numeric()
                .zip(right.as_numeric())
                .and_then(|(a, b)| numerics(operator, &a, &b)),
        ),
        (Value::Typed(_) | Value::FarDate(_), _) | (_, Value::Typed(_) | Value::FarDate(_)) => {
            times(operator, left, right)
        }
        _ => None,
    }
}

fn numerics(operator: Operator, a: &Numeric, b: &Numeric) -> Option<Value> {
    /// Up to this power, the result is exact.
    const MAX_EXACT_POWER: i64 = 16;
    let result = match (operator, b.as_int()) {
        (Add, _) => a.add(b),
        (Subtract, _) => a.subtract(b),
        (Multiply, _) => a.multiply(b),
        (Divide, _) => a.divide(b),
        (Remainder, _) => a.remainder(b),
        (Power, Some(power @ 1..=MAX_EXACT_POWER)) => (1..power).try_fold(a.clone(), |product, _| product.multiply(a)),
        _ => return Some(a.as_f64().powf(b.as_f64()).into()),
    };
    result.map(Value::from)
}

fn times(operator: Operator, left: &Value, right: &Value) -> Option<Option<Value>> {
    let interval = |value: &Value| match value {
        Value::Duration(duration) => Some(Interval::from(*duration)),
        _ => value.as_typed()?.as_interval(),
    };
    let sign = if operator == Subtract { -1 } else { 1 };
    Some(match (operator, interval(left), interval(right)) {
        (Add | Subtract, Some(a), Some(b)) => a.plus(b, sign).in_range().map(Value::from),
        (Add | Subtract, None, Some(span)) => Interval::default()
            .plus(span, sign)
            .after(left.as_nanos()?)
            .and_then(Value::from_nanos),
        (Add, Some(span), None) => span.after(right.as_nanos()?).and_then(Value::from_nanos),
        (Multiply, Some(span), None) => span.multiplied(right.as_f64()?).map(Value::from),
        (Multiply, None, Some(span)) => span.multiplied(left.as_f64()?).map(Value::from),
        (Divide, Some(span), None) => span.divided(right.as_f64()?).map(Value::from),
        (Subtract, None, None) => difference(left.as_nanos()?, right.as_nanos()?),
        _ => return None,
    })
}
