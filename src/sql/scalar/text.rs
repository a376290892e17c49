//! Each type's text, as PostgreSQL reads and prints it with its default settings in the time zone UTC.

use super::{Datum, Type};
use crate::budget::Budget;
use crate::error::Result;

impl Type {
    pub fn parse(&self, _text: &str, _budget: &Budget) -> Result<Datum> {
        todo!()
    }

    /// It must not be NULL.
    pub fn print(&self, _datum: &Datum) -> Result<String> {
        todo!()
    }
}

pub fn invalid_text(data_type: &Type, text: &str) -> crate::error::Error {
    crate::sql::error::error(
        crate::sql::error::INVALID_TEXT_REPRESENTATION,
        format_args!("invalid input syntax for type {data_type}: \"{text}\""),
    )
}

pub fn trim_spaces(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c'])
}
