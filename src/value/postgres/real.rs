//! PostgreSQL's `float4`.
//!
//! The one that is written `0.1` is 0.100000001490116…. It is compared and calculated with as that number, so it does
//! not equal the constant `0.1`. A client still gets `0.1`.

use compact_str::format_compact;

use super::Numeric;
use crate::value::Value;

/// `None` if the text is no number, or too large a one.
pub fn parse_real(text: &str) -> Option<Value> {
    let real: f32 = text.trim().parse().ok()?;
    if real.is_finite() {
        return Some(Value::Real(real));
    }
    let has_overflowed = text.contains(|letter: char| letter.is_ascii_digit());
    (!has_overflowed).then(|| Numeric::Special(real.into()).into())
}

/// The `float4` that is nearest to a result. One that is out of range for that stays a float.
pub fn nearest_real(result: f64) -> Value {
    let real = result as f32;
    if real.is_finite() {
        Value::Real(real)
    } else {
        result.into()
    }
}

/// The float that has the digits which PostgreSQL prints.
pub fn real_as_printed(real: f32) -> f64 {
    format_compact!("{real:e}").parse().unwrap_or(real.into())
}
