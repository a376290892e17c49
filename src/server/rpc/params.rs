//! Reads a method's params. `usage` describes the right ones, for the error.

use uuid::Uuid;

use crate::error::{Cause, Error, Result};
use crate::value::{Object, Value};

pub fn invalid_params(usage: &str) -> Error {
    Error::new(Cause::InvalidParams, format_args!("Invalid params: expected {usage}"))
}

/// Between `least` and `N` params, filled up with NONE.
pub fn take<const N: usize>(mut params: Vec<Value>, least: usize, usage: &str) -> Result<[Value; N]> {
    if params.len() < least || params.len() > N {
        return Err(invalid_params(usage));
    }
    params.resize(N, Value::None);
    params.try_into().map_err(|_| invalid_params(usage))
}

pub fn text<'a>(param: &'a Value, usage: &str) -> Result<&'a str> {
    param.as_text().ok_or_else(|| invalid_params(usage))
}

pub fn object(param: Value, usage: &str) -> Result<Object> {
    match param {
        Value::Object(object) => Ok(object),
        Value::None | Value::Null => Ok(Object::default()),
        _ => Err(invalid_params(usage)),
    }
}

pub fn uuid(param: &Value, usage: &str) -> Result<Uuid> {
    param.as_uuid().ok_or_else(|| invalid_params(usage))
}
