//! The trigonometric and hyperbolic functions.
//!
//! Those in degrees are scaled so that the angles of 30, 45, 60 and 90 degrees give exact results.

use std::f64::consts::PI;

use super::floats::c;
use crate::error::Result;
use crate::sql::builtins::Registry;
use crate::sql::builtins::arithmetic::{divide_floats, multiply_floats};
use crate::sql::builtins::registry::ScalarBody;
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, fail};
use crate::sql::scalar::Datum;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

const FUNCTIONS: &[(&str, ScalarBody)] = &[
    ("sin", |_, args| finite(args, f64::sin)),
    ("cos", |_, args| finite(args, f64::cos)),
    ("tan", |_, args| finite(args, f64::tan)),
    ("cot", |_, args| finite(args, |angle| 1.0 / angle.tan())),
    ("asin", |_, args| within(args, -1.0, 1.0, f64::asin)),
    ("acos", |_, args| within(args, -1.0, 1.0, f64::acos)),
    ("atan", |_, args| Ok(args[0].float()?.atan().into())),
    ("sind", |_, args| finite(args, |angle| sine_and_cosine(angle).0)),
    ("cosd", |_, args| finite(args, |angle| sine_and_cosine(angle).1)),
    ("tand", |_, args| {
        finite(args, |angle| ratio(angle, |sine, cosine| sine / cosine))
    }),
    ("cotd", |_, args| {
        finite(args, |angle| ratio(angle, |sine, cosine| cosine / sine))
    }),
    ("asind", |_, args| within(args, -1.0, 1.0, arcsine)),
    ("acosd", |_, args| within(args, -1.0, 1.0, arccosine)),
    ("atand", |_, args| Ok(in_degrees(args[0].float()?.atan()))),
    ("sinh", |_, args| Ok(args[0].float()?.sinh().into())),
    ("cosh", |_, args| Ok(args[0].float()?.cosh().into())),
    ("tanh", |_, args| Ok(args[0].float()?.tanh().into())),
    ("asinh", |_, args| Ok(c::asinh(args[0].float()?).into())),
    ("acosh", |_, args| {
        within(args, 1.0, f64::INFINITY, |number| c::acosh(number))
    }),
    ("atanh", |_, args| within(args, -1.0, 1.0, |number| c::atanh(number))),
    ("degrees", |call, args| {
        Ok(divide_floats(args[0].float()?, RADIANS_PER_DEGREE, call.result)?.into())
    }),
    ("radians", |call, args| {
        Ok(multiply_floats(args[0].float()?, RADIANS_PER_DEGREE, call.result)?.into())
    }),
];

pub fn register(registry: &mut Registry) {
    for (name, body) in FUNCTIONS {
        registry.scalar(&format!("{name}(float8) -> float8"), *body);
    }
    registry.total("pi() -> float8", |_, _| Ok(PI.into()));
    registry.total("atan2(float8, float8) -> float8", |_, args| {
        Ok(args[0].float()?.atan2(args[1].float()?).into())
    });
    registry.total("atan2d(float8, float8) -> float8", |_, args| {
        Ok(in_degrees(args[0].float()?.atan2(args[1].float()?)))
    });
}

fn finite(args: &[Datum], function: fn(f64) -> f64) -> Result<Datum> {
    within(args, f64::MIN, f64::MAX, function)
}

fn within(args: &[Datum], least: f64, greatest: f64, function: fn(f64) -> f64) -> Result<Datum> {
    let number = args[0].float()?;
    if number < least || number > greatest {
        fail!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range");
    }
    Ok(function(number).into())
}

fn in_degrees(radians: f64) -> Datum {
    (radians / 1.0_f64.atan() * 45.0).into()
}

fn sine_up_to_30(angle: f64) -> f64 {
    (angle * RADIANS_PER_DEGREE).sin() / (30.0 * RADIANS_PER_DEGREE).sin() / 2.0
}

fn cosine_up_to_60(angle: f64) -> f64 {
    1.0 - (1.0 - (angle * RADIANS_PER_DEGREE).cos()) / (1.0 - (60.0 * RADIANS_PER_DEGREE).cos()) / 2.0
}

/// Of any angle in degrees, by mirroring it into the first quadrant.
fn sine_and_cosine(angle: f64) -> (f64, f64) {
    let mut angle = angle % 360.0;
    let mut sine_sign = 1.0;
    let mut cosine_sign = 1.0;
    if angle < 0.0 {
        angle = -angle;
        sine_sign = -sine_sign;
    }
    if angle > 180.0 {
        angle = 360.0 - angle;
        sine_sign = -sine_sign;
    }
    if angle > 90.0 {
        angle = 180.0 - angle;
        cosine_sign = -1.0;
    }
    let sine = if angle <= 30.0 {
        sine_up_to_30(angle)
    } else {
        cosine_up_to_60(90.0 - angle)
    };
    let cosine = if angle <= 60.0 {
        cosine_up_to_60(angle)
    } else {
        sine_up_to_30(90.0 - angle)
    };
    (sine_sign * sine, cosine_sign * cosine)
}

fn ratio(angle: f64, divide: fn(f64, f64) -> f64) -> f64 {
    let of = |(sine, cosine)| divide(sine, cosine);
    // Adding zero turns a negative zero into a plain one.
    of(sine_and_cosine(angle)) / of(sine_and_cosine(45.0)) + 0.0
}

fn arcsine(number: f64) -> f64 {
    if number < 0.0 {
        -arcsine(-number)
    } else if number <= 0.5 {
        number.asin() / 0.5_f64.asin() * 30.0
    } else {
        90.0 - number.acos() / 0.5_f64.acos() * 60.0
    }
}

fn arccosine(number: f64) -> f64 {
    if number <= 0.5 {
        90.0 - arcsine(number)
    } else {
        number.acos() / 0.5_f64.acos() * 60.0
    }
}
