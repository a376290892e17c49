//! The bytes that PostgreSQL keeps for us. Every later release must read them. Integers are big-endian,
//! and a *string* is its length (4 bytes; all ones for none) and its bytes.
//!
//! | Column | Holds |
//! |---|---|
//! | `lq.log.entry` | [`FORMAT`] (2), the number of writes (4), three strings for each (key, before, after), then a string for each piece of events, as `store::commit` writes them under its schema 1 |
//! | `lq.record.key` | a key of `store::layout`; past [`MAX_KEY`] bytes, that many and the SHA-256 of the whole |
//! | `lq.record.doc` | [`FORMAT`] (2), a string with the rest of the key, then the value |

use aws_lc_rs::digest::{SHA256, digest};

use crate::error::{Error, Result};
use crate::postgres::{Reader, put_bytes};
use crate::store::{Changes, Event, Key, Write, layout};

const FORMAT: u16 = 1;
/// A key must fit an entry of PostgreSQL's B-tree.
const MAX_KEY: usize = 1024;

pub fn entry(changes: &Changes) -> Vec<u8> {
    let mut out = [&FORMAT.to_be_bytes()[..], &(changes.writes.len() as u32).to_be_bytes()].concat();
    for write in &changes.writes {
        put_bytes(&mut out, Some(&write.key));
        put_bytes(&mut out, write.before.as_deref());
        put_bytes(&mut out, write.after.as_deref());
    }
    for piece in &changes.pieces {
        put_bytes(&mut out, Some(piece));
    }
    out
}

/// An entry's writes, and the rest of it.
pub fn writes(entry: &[u8]) -> Result<(Vec<Write>, Reader<'_>)> {
    let mut input = opened(entry)?;
    let count = input.number().map_err(|_| damaged())?;
    let mut writes = Vec::new();
    for _ in 0..count {
        let key = checked(string(&mut input)?.unwrap_or_default().to_vec())?;
        let before = string(&mut input)?.map(<[u8]>::to_vec);
        let after = string(&mut input)?.map(<[u8]>::to_vec);
        writes.push(Write { key, before, after });
    }
    Ok((writes, input))
}

pub fn changes(entry: &[u8], time: i64) -> Result<Changes> {
    let (writes, mut input) = writes(entry)?;
    let mut changes = Changes {
        writes,
        time: Some(time),
        ..Changes::default()
    };
    while !input.0.is_empty() {
        let piece = string(&mut input)?.ok_or_else(damaged)?;
        Event::decode_piece(piece, &mut changes.events)?;
        changes.pieces.push(piece.to_vec());
    }
    Ok(changes)
}

pub fn record_key(key: &[u8]) -> Vec<u8> {
    if key.len() <= MAX_KEY {
        key.to_vec()
    } else {
        [&key[..MAX_KEY], digest(&SHA256, key).as_ref()].concat()
    }
}

pub fn doc(key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut out = FORMAT.to_be_bytes().to_vec();
    put_bytes(&mut out, key.get(MAX_KEY..));
    out.extend_from_slice(value);
    out
}

/// The key and the value that a row of `lq.record` stands for.
pub fn record(key: &[u8], doc: &[u8]) -> Result<(Key, Vec<u8>)> {
    let mut input = opened(doc)?;
    let key = [&key[..key.len().min(MAX_KEY)], string(&mut input)?.unwrap_or_default()].concat();
    Ok((checked(key)?, input.0.to_vec()))
}

fn opened(bytes: &[u8]) -> Result<Reader<'_>> {
    let (format, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    match u16::from_be_bytes(*format) {
        FORMAT => Ok(Reader(rest)),
        other => Err(Error::storage(format_args!(
            "The cluster's log has data of format {other}, and this lqrouter reads up to {FORMAT}. Upgrade this node"
        ))),
    }
}

fn string<'a>(input: &mut Reader<'a>) -> Result<Option<&'a [u8]>> {
    input.bytes().map_err(|_| damaged())
}

/// Space 0 is the folder's own.
fn checked(key: Key) -> Result<Key> {
    if layout::space_of(&key).0 == 0 {
        Err(damaged())
    } else {
        Ok(key)
    }
}

pub fn damaged() -> Error {
    Error::storage("The cluster's log holds something that lqrouter did not write. Restore PostgreSQL from a backup")
}
