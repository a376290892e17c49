//! Commits and their events, and the bytes that store them.
//!
//! A header is: schema id (2 bytes, never 0), flags (1), time (8), sequence (8), offset (8).
//! An event is: space (8), row version (1), then the images before, after and, for [`RowVersion::Last`], at the start
//! of the commit. An image is its length (4; 0 for none) and the row.
//! In the event keyspace, the only write to a large row may be a *reference*: space, 4, and the row's key with its length.
//! Its images are that key's values before and after the commit.

use super::layout::{self, Key, Versionstamp};
use crate::catalog::{Address, Catalog, Entry, Space};
use crate::error::{Error, Result};
use crate::value::{Object, RecordId, cbor};

/// Picks the decoder for the header and its events.
const SCHEMA: u16 = 1;
/// Events are stored in pieces of about this size, so that RocksDB never sees a huge value.
const PIECE: usize = 256 << 10;
/// Stands in place of a row version.
const REFERENCE: u8 = 4;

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

/// Gives the row with this key before and after the commit that is being decoded.
pub(super) type FindImages<'a> = &'a dyn Fn(&[u8]) -> Result<(Option<Object>, Option<Object>)>;

/// Where a write stands among its commit's writes to the same row.
#[derive(Clone, Debug)]
pub enum RowVersion {
    Only,
    Superseded,
    /// With the row as it was before the commit.
    Last(Option<Object>),
    /// A write to a `DROP` table. It is reported, and leaves the table as it was.
    Dropped,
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
    /// Set for a commit that mirrors one of PostgreSQL's.
    pub source: Option<SourceCommit>,
    /// The commit time, if the log sets it.
    pub time: Option<i64>,
}

/// What a followed commit's header says of its source.
#[derive(Clone, Copy, Debug)]
pub struct SourceCommit {
    pub sequence: u64,
    pub suspect: bool,
}

impl Changes {
    /// The spaces that no definition names after this commit, though one did before or during it.
    pub(super) fn retired_spaces(&self, before: &Catalog, after: &Catalog) -> Result<Vec<Space>> {
        let mut retired = Vec::new();
        for event in self.events.iter().filter(|event| event.space == Space::CATALOG) {
            let Some(row) = &event.before else { continue };
            let address = Address::of(row)?;
            let kept = after.at(&address).map(Entry::spaces).unwrap_or_default();
            let had = match (&event.version, before.at(&address)) {
                (RowVersion::Only, Some(entry)) => entry.spaces(),
                _ => Entry::from_row(row)?.spaces(),
            };
            retired.extend(had.into_iter().filter(|space| !kept.contains(space)));
        }
        Ok(retired)
    }
}

/// What is stored under [`layout::FLOOR`]: a commit's versionstamp, then its header.
pub(super) fn floor_record(versionstamp: Versionstamp, header: &CommitHeader) -> Vec<u8> {
    let mut record = versionstamp.to_be_bytes().to_vec();
    header.encode(&mut record);
    record
}

pub(super) fn decode_floor_record(record: &[u8]) -> Result<(Versionstamp, CommitHeader)> {
    let header = CommitHeader::decode(&mut record.get(8..).unwrap_or_default())?;
    Ok((layout::number(record), header))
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
        out.extend(self.time.to_be_bytes());
        out.extend(self.sequence.to_be_bytes());
        out.extend(self.offset.to_be_bytes());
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
            (RowVersion::Superseded | RowVersion::Dropped, _) | (RowVersion::Last(None), None) => None,
            (RowVersion::Last(Some(origin)), Some(after)) if origin.is_identical(after) => None,
            (RowVersion::Last(origin), after) => Some((origin.as_ref(), after.as_ref())),
        }
    }

    /// The row as it is after the write or, if it was deleted, as it was.
    pub fn row(&self) -> Option<&Object> {
        self.after.as_ref().or(self.before.as_ref())
    }

    pub fn encode_all(events: &[Self]) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        let mut piece = Vec::new();
        for event in events {
            if piece.len() >= PIECE {
                pieces.push(std::mem::take(&mut piece));
            }
            event.encode(&mut piece);
        }
        pieces.push(piece);
        pieces
    }

    /// With a reference for each event that `key_of` gives a key for.
    pub(super) fn encode_with_references(events: &[Self], key_of: impl Fn(&Self) -> Option<Key>) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        let mut piece = Vec::new();
        // Readers take a commit of several pieces for a large one, so the images count as if they were here.
        let mut left_out = 0;
        for event in events {
            if piece.len() + left_out >= PIECE {
                pieces.push(std::mem::take(&mut piece));
                left_out = 0;
            }
            let Some(key) = key_of(event) else {
                event.encode(&mut piece);
                continue;
            };
            piece.extend(event.space.0.to_be_bytes());
            piece.push(REFERENCE);
            piece.extend((key.len() as u32).to_be_bytes());
            piece.extend(key);
            left_out += 2 * event.row().map_or(0, Object::weight);
        }
        pieces.push(piece);
        pieces
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(32 + self.row().map_or(0, Object::weight));
        out.extend(self.space.0.to_be_bytes());
        out.push(match self.version {
            RowVersion::Only => 0,
            RowVersion::Superseded => 1,
            RowVersion::Last(_) => 2,
            RowVersion::Dropped => 3,
        });
        encode_image(self.before.as_ref(), out);
        encode_image(self.after.as_ref(), out);
        if let RowVersion::Last(origin) = &self.version {
            encode_image(origin.as_ref(), out);
        }
    }

    /// For a piece from [`Self::encode_all`].
    pub fn decode_piece(input: &[u8], out: &mut Vec<Self>) -> Result<()> {
        Self::decode_with_references(input, out, &|_| Err(cut_short()))
    }

    pub(super) fn decode_with_references(mut input: &[u8], out: &mut Vec<Self>, images: FindImages) -> Result<()> {
        while !input.is_empty() {
            out.push(Self::decode(&mut input, images)?);
        }
        Ok(())
    }

    fn decode(input: &mut &[u8], images: FindImages) -> Result<Self> {
        let space = Space(u64::from_be_bytes(take(input)?));
        let [version] = take(input)?;
        let (before, after) = if version == REFERENCE {
            let length = u32::from_be_bytes(take(input)?) as usize;
            images(input.split_off(..length).ok_or_else(cut_short)?)?
        } else {
            (decode_image(input)?, decode_image(input)?)
        };
        let version = match version {
            0 | REFERENCE => RowVersion::Only,
            1 => RowVersion::Superseded,
            3 => RowVersion::Dropped,
            _ => RowVersion::Last(decode_image(input)?),
        };
        let row = after.as_ref().or(before.as_ref());
        let id = row.and_then(Object::id).ok_or_else(cut_short)?.clone();
        Ok(Self {
            space,
            id,
            before,
            after,
            version,
        })
    }
}

fn encode_image(row: Option<&Object>, out: &mut Vec<u8>) {
    // The length is filled in once it is known.
    out.extend([0; 4]);
    let start = out.len();
    if let Some(row) = row {
        cbor::store(row, out);
    }
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn decode_image(input: &mut &[u8]) -> Result<Option<Object>> {
    let length = u32::from_be_bytes(take(input)?) as usize;
    if length == 0 {
        return Ok(None);
    }
    let bytes = input.split_off(..length).ok_or_else(cut_short)?;
    cbor::load(bytes).map(Some)
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*bytes)
}

fn cut_short() -> Error {
    Error::storage("A stored event is damaged")
}
