//! Errors with PostgreSQL's SQLSTATE. The names are those of its manual's appendix.

use std::fmt;

use crate::error::{Cause, Error};

pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
pub const CARDINALITY_VIOLATION: &str = "21000";
pub const DATA_EXCEPTION: &str = "22000";
pub const STRING_DATA_RIGHT_TRUNCATION: &str = "22001";
pub const NUMERIC_VALUE_OUT_OF_RANGE: &str = "22003";
pub const NULL_VALUE_NOT_ALLOWED: &str = "22004";
pub const INVALID_DATETIME_FORMAT: &str = "22007";
pub const DATETIME_FIELD_OVERFLOW: &str = "22008";
pub const SUBSTRING_ERROR: &str = "22011";
pub const DIVISION_BY_ZERO: &str = "22012";
pub const INVALID_REGULAR_EXPRESSION: &str = "2201B";
pub const INVALID_PARAMETER_VALUE: &str = "22023";
pub const ARRAY_SUBSCRIPT_ERROR: &str = "2202E";
pub const INVALID_TEXT_REPRESENTATION: &str = "22P02";
pub const NOT_NULL_VIOLATION: &str = "23502";
pub const CHECK_VIOLATION: &str = "23514";
pub const READ_ONLY_SQL_TRANSACTION: &str = "25006";
pub const INVALID_SCHEMA_NAME: &str = "3F000";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
pub const SYNTAX_ERROR: &str = "42601";
pub const DUPLICATE_COLUMN: &str = "42701";
pub const AMBIGUOUS_COLUMN: &str = "42702";
pub const UNDEFINED_COLUMN: &str = "42703";
pub const UNDEFINED_OBJECT: &str = "42704";
pub const DUPLICATE_ALIAS: &str = "42712";
pub const AMBIGUOUS_FUNCTION: &str = "42725";
pub const GROUPING_ERROR: &str = "42803";
pub const DATATYPE_MISMATCH: &str = "42804";
pub const WRONG_OBJECT_TYPE: &str = "42809";
pub const CANNOT_COERCE: &str = "42846";
pub const UNDEFINED_FUNCTION: &str = "42883";
pub const UNDEFINED_TABLE: &str = "42P01";
pub const UNDEFINED_PARAMETER: &str = "42P02";
pub const INVALID_COLUMN_REFERENCE: &str = "42P10";
pub const INVALID_OBJECT_DEFINITION: &str = "42P17";
pub const INVALID_RECURSION: &str = "42P19";
pub const INDETERMINATE_DATATYPE: &str = "42P18";
pub const WINDOWING_ERROR: &str = "42P20";
pub const COLLATION_MISMATCH: &str = "42P21";
pub const INDETERMINATE_COLLATION: &str = "42P22";
pub const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
pub const INTERNAL_ERROR: &str = "XX000";

pub fn error(sqlstate: &str, message: impl fmt::Display) -> Error {
    let cause = Cause::Sql {
        sqlstate: sqlstate.into(),
        position: None,
    };
    Error::new(cause, message)
}

/// For what PostgreSQL can do and we cannot.
pub fn unsupported(what: impl fmt::Display) -> Error {
    error(
        FEATURE_NOT_SUPPORTED,
        format_args!("{what} is not supported by lqrouter"),
    )
}

/// The binder gives each function the types that it declares, so this is a bug of ours.
pub fn unexpected_type() -> Error {
    error(INTERNAL_ERROR, "A value has another type than the query's plan expects")
}

pub fn sqlstate(error: &Error) -> Option<&str> {
    match error.cause() {
        Cause::Sql { sqlstate, .. } => Some(sqlstate),
        _ => None,
    }
}

/// The same error at another position, or at none.
pub fn at_position(error: &Error, position: Option<u32>) -> Error {
    let Some(sqlstate) = sqlstate(error).map(Box::from) else {
        return error.clone();
    };
    Error::new(Cause::Sql { sqlstate, position }, error)
}

/// Returns an error with this SQLSTATE and a formatted message.
macro_rules! fail {
    ($sqlstate:expr, $($message:tt)*) => {
        return Err($crate::sql::error::error($sqlstate, format_args!($($message)*)))
    };
}
pub(crate) use fail;
