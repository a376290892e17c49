//! `session::` functions. Each is a field of `$session`, and counts as that wherever results are shared.

use super::Purity::Session;
use super::{Args, Function, impure};
use crate::error::Result;
use crate::value::Value;

macro_rules! reader {
    ($name:literal, $field:literal) => {
        impure(Session($field), $name, 0..=0, |args| read(args, $field))
    };
}

pub const FUNCTIONS: &[Function] = &[
    reader!("session::ac", "ac"),
    reader!("session::db", "db"),
    reader!("session::id", "id"),
    reader!("session::ip", "ip"),
    reader!("session::ns", "ns"),
    reader!("session::origin", "or"),
    reader!("session::rd", "rd"),
    reader!("session::token", "tk"),
];

fn read(args: &Args, field: &str) -> Result<Value> {
    Ok(args.scope.param("session")?.field(field).clone().of_identity())
}
