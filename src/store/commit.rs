//! Commits and their events, and the bytes that store them.
//!
//! A header is: schema id (2 bytes, never 0), flags (1), time (8), sequence (8), offset (8).
//! An event is: space (8), net (1), then the images before, after and, for [`RowVersion::Last`], at the start
//! of the commit. An image is its length (4; 0 for none) and the row.

use super::{Key, Versionstamp};
use crate::catalog::Space;
use crate::error::{Error, Result};
use crate::value::{Object, RecordId, cbor};

/// Picks the decoder for the header and its events.
const SCHEMA: u16 = 1;
/// Events are stored in pieces of about this size, so that RocksDB never sees a huge value.
const PIECE: usize = 256 << 10;

#[derive(Debug)]
pub struct Commit {
    pub versionstamp: Versionstamp,
    pub header: CommitHeader,
    /// Every write to a row, in order.
    pub events: Vec<Event>,
    /// The keys written, index entries too. Not known for a commit that was read back from the disk.
    pub(super) keys: Vec<Key>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CommitHeader {
    /// Nanoseconds since 1970. Rises with every commit.
    pub time: i64,
    /// The followed source's own position. A commit that is not from the source repeats the last one.
    pub sequence: u64,
    pub from_source: bool,
    /// The source had to keep a value as text.
    pub suspect: bool,
    /// The bytes of events, history and staged tables ever written here, this commit's included.
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub space: Space,
    pub id: RecordId,
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub version: RowVersion,
}

/// Where a write stands among its commit's writes to the same row.
#[derive(Clone, Debug)]
pub enum RowVersion {
    Only,
    Superseded,
    /// With the row as it was before the commit.
    Last(Option<Object>),
}

/// One key's value before and after a commit.
#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

/// What a transaction does, ready to be appended.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub events: Vec<Event>,
    /// `events`, encoded.
    pub pieces: Vec<Vec<u8>>,
    pub writes: Vec<Write>,
    /// For a followed commit: its sequence number, and whether it is suspect.
    pub source: Option<(u64, bool)>,
    /// The commit time, if the log sets it.
    pub time: Option<i64>,
}

impl Commit {
    pub fn changes_catalog(&self) -> bool {
        self.events.iter().any(|event| event.space == Space::CATALOG)
    }

    pub fn weight(&self) -> usize {
        let images = self
            .events
            .iter()
            .flat_map(|event| [&event.before, &event.after])
            .flatten();
        256 + images.map(|row| 128 + 2 * row.weight()).sum::<usize>() + self.keys.len() * 80
    }
}

impl CommitHeader {
    pub fn timestamp(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.time.into()).unwrap_or_default()
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(SCHEMA.to_be_bytes());
        out.push(u8::from(self.suspect) | u8::from(self.from_source) << 1);
        out.extend(
            [
                self.time.to_be_bytes(),
                self.sequence.to_be_bytes(),
                self.offset.to_be_bytes(),
            ]
            .as_flattened(),
        );
    }

    pub(super) fn decode(input: &mut &[u8]) -> Result<Self> {
        match u16::from_be_bytes(take(input)?) {
            SCHEMA => {}
            other => {
                return Err(Error::storage(format_args!(
                    "An event has schema {other}, which this version cannot read"
                )));
            }
        }
        let [flags] = take(input)?;
        Ok(Self {
            time: i64::from_be_bytes(take(input)?),
            sequence: u64::from_be_bytes(take(input)?),
            offset: u64::from_be_bytes(take(input)?),
            suspect: flags & 1 != 0,
            from_source: flags & 2 != 0,
        })
    }
}

impl Event {
    /// The row before and after the whole commit, if this is its last write and the two differ.
    pub fn net_change(&self) -> Option<(Option<&Object>, Option<&Object>)> {
        match (&self.version, &self.after) {
            (RowVersion::Only, after) => Some((self.before.as_ref(), after.as_ref())),
            (RowVersion::Superseded, _) | (RowVersion::Last(None), None) => None,
            (RowVersion::Last(Some(origin)), Some(after)) if origin.is_identical(after) => None,
            (RowVersion::Last(origin), after) => Some((origin.as_ref(), after.as_ref())),
        }
    }

    /// The row as it is after the write or, if it was deleted, as it was.
    pub fn row(&self) -> Option<&Object> {
        self.after.as_ref().or(self.before.as_ref())
    }

    pub fn encode_all(events: &[Self]) -> Vec<Vec<u8>> {
        let (mut pieces, mut piece) = (Vec::new(), Vec::new());
        for event in events {
            if piece.len() >= PIECE {
                pieces.push(std::mem::take(&mut piece));
            }
            event.encode(&mut piece);
        }
        pieces.push(piece);
        pieces
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let (version, origin) = match &self.version {
            RowVersion::Only => (0, None),
            RowVersion::Superseded => (1, None),
            RowVersion::Last(origin) => (2, Some(origin)),
        };
        out.reserve(32 + self.row().map_or(0, Object::weight));
        out.extend(self.space.0.to_be_bytes());
        out.push(version);
        for image in [&self.before, &self.after].into_iter().chain(origin) {
            let start = out.len() + 4;
            out.extend([0; 4]);
            image.iter().for_each(|row| cbor::store(row, out));
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }

    pub fn decode_piece(mut input: &[u8], out: &mut Vec<Self>) -> Result<()> {
        let input = &mut input;
        let image = |input: &mut &[u8]| {
            let length = u32::from_be_bytes(take(input)?) as usize;
            let bytes = input.split_off(..length).ok_or_else(cut_short)?;
            (length > 0).then(|| cbor::load(bytes)).transpose()
        };
        while !input.is_empty() {
            let (space, [version]) = (Space(u64::from_be_bytes(take(input)?)), take(input)?);
            let (before, after) = (image(input)?, image(input)?);
            let version = match version {
                0 => RowVersion::Only,
                1 => RowVersion::Superseded,
                _ => RowVersion::Last(image(input)?),
            };
            let id = after
                .as_ref()
                .or(before.as_ref())
                .and_then(Object::id)
                .ok_or_else(cut_short)?
                .clone();
            out.push(Self {
                space,
                id,
                before,
                after,
                version,
            });
        }
        Ok(())
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*bytes)
}

fn cut_short() -> Error {
    Error::storage("A stored event is damaged")
}
