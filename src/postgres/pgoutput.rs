//! Decodes the messages of the `pgoutput` plugin: protocol 1, with text values.

use std::borrow::Cow;

use super::{Lsn, Reader, malformed};
use crate::error::Result;

pub enum Message<'a> {
    /// With the start of the transaction's commit record, and its id.
    Begin(Lsn, u32),
    /// With the end of that record.
    Commit(Lsn),
    /// A table's OID, and the name and type of each column that its changes will have.
    Relation(u32, Vec<(String, u32)>),
    Change(Change<'a>),
    Truncate(Vec<u32>),
    Other,
}

pub struct Change<'a> {
    pub table: u32,
    pub is_insert: bool,
    /// Sent with a delete, and with an update that changes the key.
    pub old: Option<Vec<Cell<'a>>>,
    pub new: Option<Vec<Cell<'a>>>,
}

pub enum Cell<'a> {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    /// As [`Reader::value`] gives it.
    Text(Cow<'a, str>),
}

impl Cell<'_> {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

pub fn decode(bytes: &[u8]) -> Result<Message<'_>> {
    let mut input = Reader(bytes);
    Ok(match input.byte()? {
        b'B' => {
            let commit = input.lsn()?;
            let _time = input.lsn()?;
            let id = input.number()?;
            Message::Begin(commit, id)
        }
        b'C' => {
            let _flags = input.byte()?;
            let _start = input.lsn()?;
            let end = input.lsn()?;
            Message::Commit(end)
        }
        b'R' => {
            let table = input.number()?;
            let _schema = input.name()?;
            let _name = input.name()?;
            let _identity = input.byte()?;
            let columns = (0..input.count()?).map(|_| {
                let _flags = input.byte()?;
                let name = input.name()?;
                let oid = input.number()?;
                let _modifier = input.number()?;
                Ok((name.into_owned(), oid))
            });
            Message::Relation(table, columns.collect::<Result<_>>()?)
        }
        tag @ (b'I' | b'U' | b'D') => {
            let mut change = Change {
                table: input.number()?,
                is_insert: tag == b'I',
                old: None,
                new: None,
            };
            while !input.0.is_empty() {
                let image = if input.byte()? == b'N' {
                    &mut change.new
                } else {
                    &mut change.old
                };
                *image = Some(cells(&mut input)?);
            }
            Message::Change(change)
        }
        b'T' => {
            let count = input.number()?;
            let _options = input.byte()?;
            Message::Truncate((0..count).map(|_| input.number()).collect::<Result<_>>()?)
        }
        b'O' | b'Y' | b'M' => Message::Other,
        _ => return Err(malformed()),
    })
}

fn cells<'a>(input: &mut Reader<'a>) -> Result<Vec<Cell<'a>>> {
    let cells = (0..input.count()?).map(|_| match input.byte()? {
        b'n' => Ok(Cell::Null),
        b'u' => Ok(Cell::Unchanged),
        b't' => input.value()?.map(Cell::Text).ok_or_else(malformed),
        _ => Err(malformed()),
    });
    cells.collect()
}
