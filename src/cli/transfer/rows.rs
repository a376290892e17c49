//! The rows of a file in any format, with a look ahead when a cell's meaning depends on later ones.

use super::Row;
use super::convert::{Converter, LookAhead};
use crate::error::Result;

pub trait Reader: Sized {
    /// A row as the file has it.
    type Raw;

    fn read(&mut self) -> Result<Option<Self::Raw>>;

    fn convert(&self, raw: &Self::Raw, converter: &mut Converter) -> Result<Row>;

    /// A second reader that goes on from the same place.
    fn fork(&mut self) -> Result<Self>;
}

pub fn next<R: Reader>(reader: &mut R, converter: &mut Converter) -> Result<Option<Row>> {
    let Some(raw) = reader.read()? else {
        return Ok(None);
    };
    let row = reader.convert(&raw, converter);
    if converter.look_ahead != LookAhead::Needed {
        return row.map(Some);
    }
    // Errors are left for when their rows are reached.
    converter.look_ahead = LookAhead::Running;
    _ = reader.convert(&raw, converter);
    let mut ahead = reader.fork()?;
    while let Ok(Some(later)) = ahead.read() {
        _ = ahead.convert(&later, converter);
    }
    converter.look_ahead = LookAhead::Done;
    reader.convert(&raw, converter).map(Some)
}
