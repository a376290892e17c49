//! Rounding, roots, powers and logarithms of a `float8`.

use std::cmp::Ordering;

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::scalar::numeric::powers;
use crate::sql::scalar::{Datum, Type, float, integer};

/// PostgreSQL's results are the C library's, to the last bit. Rust has formulas of its own for these, or none.
pub mod c {
    unsafe extern "C" {
        /// Under its plain name, the linker would find Rust's.
        #[cfg_attr(target_env = "gnu", link_name = "cbrtf64")]
        pub safe fn cbrt(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
        pub safe fn erf(x: f64) -> f64;
        pub safe fn erfc(x: f64) -> f64;
        pub safe fn tgamma(x: f64) -> f64;
        pub safe fn lgamma_r(x: f64, sign: &mut i32) -> f64;
    }
}

pub fn register(registry: &mut Registry) {
    registry.total("round(float8) -> float8", |_, args| {
        Ok(args[0].float()?.round_ties_even().into())
    });
    registry.total("trunc(float8) -> float8", |_, args| Ok(args[0].float()?.trunc().into()));
    registry.total("floor(float8) -> float8", |_, args| Ok(args[0].float()?.floor().into()));
    for name in ["ceil", "ceiling"] {
        registry.total(&format!("{name}(float8) -> float8"), |_, args| {
            Ok(args[0].float()?.ceil().into())
        });
    }
    registry.total("sign(float8) -> float8", |_, args| {
        let sign = args[0].float()?.partial_cmp(&0.0).unwrap_or(Ordering::Equal);
        Ok(f64::from(sign as i8).into())
    });
    for name in ["|/", "sqrt"] {
        registry.scalar(&format!("{name}(float8) -> float8"), |_, args| {
            match args[0].float()? {
                number if number < 0.0 => Err(powers::negative_square_root()),
                number => Ok(number.sqrt().into()),
            }
        });
    }
    for name in ["||/", "cbrt"] {
        registry.total(&format!("{name}(float8) -> float8"), |_, args| {
            Ok(c::cbrt(args[0].float()?).into())
        });
    }
    for name in ["^", "pow", "power"] {
        registry.scalar(&format!("{name}(float8, float8) -> float8"), power);
    }
    registry.scalar("exp(float8) -> float8", |_, args| {
        let number = args[0].float()?;
        in_range(number.exp(), number.is_infinite(), number.is_infinite())
    });
    registry.scalar("ln(float8) -> float8", |_, args| Ok(positive(&args[0])?.ln().into()));
    for name in ["log", "log10"] {
        registry.scalar(&format!("{name}(float8) -> float8"), |_, args| {
            Ok(positive(&args[0])?.log10().into())
        });
    }
    registry.total("erf(float8) -> float8", |_, args| Ok(c::erf(args[0].float()?).into()));
    registry.total("erfc(float8) -> float8", |_, args| Ok(c::erfc(args[0].float()?).into()));
    registry.scalar("gamma(float8) -> float8", |_, args| {
        let number = args[0].float()?;
        match c::tgamma(number) {
            result if result.is_nan() && !number.is_nan() => Err(float::overflow()),
            result => in_range(result, number.is_infinite(), false),
        }
    });
    registry.scalar("lgamma(float8) -> float8", |_, args| {
        let number = args[0].float()?;
        in_range(c::lgamma_r(number, &mut 0), number.is_infinite(), true)
    });
    registry.scalar("width_bucket(float8, float8, float8, int4) -> int4", width_bucket);
}

fn in_range(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<Datum> {
    Ok(float::fit(result, &Type::Float8, may_be_infinite, may_be_zero)?.into())
}

fn positive(argument: &Datum) -> Result<f64> {
    let number = argument.float()?;
    powers::check_logarithm(float::compare(number, 0.0))?;
    Ok(number)
}

fn power(_: &Call, args: &[Datum]) -> Result<Datum> {
    let base = args[0].float()?;
    let exponent = args[1].float()?;
    if !base.is_nan() && !exponent.is_nan() {
        let is_whole = exponent.floor() == exponent;
        powers::check_power(float::compare(base, 0.0), float::compare(exponent, 0.0), is_whole)?;
    }
    let has_infinity = base.is_infinite() || exponent.is_infinite();
    in_range(base.powf(exponent), has_infinity, has_infinity || base == 0.0)
}

fn width_bucket(_: &Call, args: &[Datum]) -> Result<Datum> {
    let value = args[0].float()?;
    let start = args[1].float()?;
    let end = args[2].float()?;
    let count = args[3].int()?;
    let direction = float::compare(start, end);
    let has_nan = [value, start, end].into_iter().any(f64::is_nan);
    super::check_buckets(count, has_nan, start.is_finite() && end.is_finite(), direction)?;
    if float::compare(value, start) == direction {
        return Ok(Datum::Int(0));
    }
    if float::compare(value, end) != direction {
        return integer::fit(Some(count + 1), &Type::Int4);
    }
    let share = match end - start {
        width if width.is_finite() => (value - start) / width,
        _ => (value / 2.0 - start / 2.0) / (end / 2.0 - start / 2.0),
    };
    Ok((((count as f64 * share) as i64).min(count - 1) + 1).into())
}
