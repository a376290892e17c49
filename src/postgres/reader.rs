//! Takes a message of PostgreSQL's protocol apart.

use std::borrow::Cow;

use super::Lsn;
use crate::error::{Error, Result};

/// What is left of the message.
pub struct Reader<'a>(pub &'a [u8]);

pub fn malformed() -> Error {
    Error::invalid("The server sent a message that is not PostgreSQL's protocol. Check the port in the URL")
}

impl<'a> Reader<'a> {
    pub(super) fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.0
            .split_off(..N)
            .and_then(|bytes| bytes.try_into().ok())
            .ok_or_else(malformed)
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        self.take().map(u8::from_be_bytes)
    }

    pub(super) fn count(&mut self) -> Result<u16> {
        self.take().map(u16::from_be_bytes)
    }

    pub fn number(&mut self) -> Result<u32> {
        self.take().map(u32::from_be_bytes)
    }

    pub(super) fn lsn(&mut self) -> Result<Lsn> {
        self.take().map(u64::from_be_bytes).map(Lsn)
    }

    /// Text that ends with a zero byte.
    pub(super) fn name(&mut self) -> Result<Cow<'a, str>> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.0).map_err(|_| malformed())?;
        self.0 = &self.0[name.count_bytes() + 1..];
        Ok(text(name.to_bytes()))
    }

    /// Bytes after their length, or NULL.
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>> {
        match self.number()? {
            u32::MAX => Ok(None),
            length => self.0.split_off(..length as usize).map(Some).ok_or_else(malformed),
        }
    }

    /// The same as text. It is borrowed unless it had bytes that are not UTF-8.
    pub fn value(&mut self) -> Result<Option<Cow<'a, str>>> {
        Ok(self.bytes()?.map(text))
    }

    /// A `bigint` that is not NULL.
    pub fn integer(&mut self) -> Result<i64> {
        self.bytes()?
            .and_then(|bytes| bytes.try_into().ok())
            .map(i64::from_be_bytes)
            .ok_or_else(malformed)
    }
}

/// A `SQL_ASCII` database holds any bytes. Each that is not UTF-8 becomes U+FFFD and its two hex digits,
/// so that keys which differ only in such bytes stay different.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\u{FFFD}{byte:02X}")));
    }
    text.into()
}
