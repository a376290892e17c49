//! Keeps the stream's messages about tables that are being copied, until the copies can take them.
//!
//! They wait in a file with no name. They have every published column, also those that we must not store, so the
//! file is encrypted under a key that is only in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::error::{Error, Result};
use crate::postgres::Lsn;

/// The bytes that are written, and later applied, at once. The stream waits while a chunk is applied.
const CHUNK: usize = 128 << 10;

/// Past this much on disk, the copy is given up and starts over.
const MAX_BYTES: u64 = 4 << 30;

pub struct Spool {
    file: File,
    key: LessSafeKey,
    /// The offset and length of each chunk in the file that has not been taken, the oldest first.
    written: VecDeque<(u64, usize)>,
    end: u64,
    /// The messages after those.
    latest: Vec<u8>,
}

pub struct Chunk(Vec<u8>);

/// A message, with the start of its transaction's commit record.
pub struct Spooled<'a> {
    pub commit: Lsn,
    pub message: &'a [u8],
}

impl Spool {
    pub fn new(file: File) -> Result<Self> {
        let key = UnboundKey::new(&AES_256_GCM, &rand::random::<[u8; 32]>()).map_err(Error::storage)?;
        Ok(Self {
            file,
            key: LessSafeKey::new(key),
            written: VecDeque::new(),
            end: 0,
            latest: Vec::new(),
        })
    }

    pub fn push(&mut self, Spooled { commit, message }: Spooled) -> Result<()> {
        self.latest.extend(commit.0.to_be_bytes());
        self.latest.extend((message.len() as u32).to_be_bytes());
        self.latest.extend(message);
        if self.latest.len() < CHUNK {
            return Ok(());
        }
        let mut chunk = std::mem::take(&mut self.latest);
        let sealed = self
            .key
            .seal_in_place_append_tag(nonce(self.end), Aad::empty(), &mut chunk);
        sealed.map_err(Error::storage)?;
        self.file.write_all_at(&chunk, self.end).map_err(Error::storage)?;
        self.written.push_back((self.end, chunk.len()));
        self.end += chunk.len() as u64;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.end >= MAX_BYTES
    }

    /// Whether one [`Self::take`] leaves it empty.
    pub fn is_short(&self) -> bool {
        self.written.is_empty()
    }

    /// The oldest messages.
    pub fn take(&mut self) -> Result<Chunk> {
        let Some((offset, length)) = self.written.pop_front() else {
            return Ok(Chunk(std::mem::take(&mut self.latest)));
        };
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset).map_err(Error::storage)?;
        let opened = self.key.open_in_place(nonce(offset), Aad::empty(), &mut bytes);
        let length = opened.map_err(Error::storage)?.len();
        bytes.truncate(length);
        Ok(Chunk(bytes))
    }
}

/// No offset is written twice.
fn nonce(offset: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[..8].copy_from_slice(&offset.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

impl Chunk {
    pub fn messages(&self) -> impl Iterator<Item = Spooled<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (commit, after) = rest.split_first_chunk()?;
            let (length, after) = after.split_first_chunk()?;
            let (message, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            rest = after;
            Some(Spooled {
                commit: Lsn(u64::from_be_bytes(*commit)),
                message,
            })
        })
    }
}
