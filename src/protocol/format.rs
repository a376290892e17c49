//! The two encodings of a message.

use strum::IntoStaticStr;

use crate::error::Result;
use crate::query::{guess_value, parse_record_id};
use crate::value::{Limits, Value, cbor, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Json,
    Cbor,
}

impl Format {
    /// In the order that the server prefers them.
    pub const ALL: [Self; 2] = [Self::Json, Self::Cbor];

    /// Its name in the header `Sec-WebSocket-Protocol`.
    pub fn subprotocol(self) -> &'static str {
        self.into()
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Cbor => "application/cbor",
        }
    }

    /// JSON has no record ids, dates or uuids, so a string that looks like one is read as one.
    pub fn read(self, bytes: &[u8], limits: Limits) -> Result<Value> {
        match self {
            Self::Json => json::read(bytes, limits, guess_value),
            Self::Cbor => cbor::read(bytes, limits, parse_record_id),
        }
    }

    /// Writes a regular expression as text, since the official SDKs do not know its CBOR tag.
    pub fn write(self, value: &Value, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write(value, out),
            Self::Cbor => cbor::write(value, out),
        }
    }

    /// Like [`Self::write`], for a reader that knows that tag.
    pub(super) fn write_exact(self, value: &Value, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write(value, out),
            Self::Cbor => cbor::write_exact(value, out),
        }
    }
}
