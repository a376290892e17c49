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
