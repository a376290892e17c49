//! How a function keeps within its query's budget while it builds a result.

use super::Call;
use super::registry::RowsBody;
use crate::error::Result;
use crate::sql::scalar::Datum;

impl Call<'_> {
    /// Asks before a value of so many bytes is made.
    pub(super) fn make_room(&self, bytes: usize) -> Result<()> {
        self.budget.limits.check_size(bytes)?;
        self.budget.weigh(bytes)
    }

    /// A text argument, for work on all of it.
    pub(super) fn read<'a>(&self, argument: &'a Datum) -> Result<&'a str> {
        self.budget.weigh(argument.weight())?;
        argument.text()
    }

    pub(super) fn append(&self, text: &mut String, part: &str) -> Result<()> {
        self.budget.limits.check_size(text.len() + part.len())?;
        self.budget.weigh(256 + part.len())?;
        text.push_str(part);
        Ok(())
    }

    /// The rows of a function with one column, as an array.
    pub(super) fn collect(&self, args: &[Datum], body: RowsBody) -> Result<Datum> {
        let mut elements = Vec::new();
        let mut size = 0;
        body(self, args, &mut |row| {
            size += row[0].weight();
            self.budget.limits.check_size(size)?;
            elements.push(row[0].clone());
            self.budget.step()
        })?;
        Ok(Datum::list(elements))
    }
}

/// Of a text or a `bytea`.
pub(super) fn bytes_of(datum: &Datum) -> Result<&[u8]> {
    match datum {
        Datum::Text(text) => Ok(text.as_bytes()),
        _ => datum.bytes(),
    }
}
