//! The two encodings of a message.

use crate::value::{Value, cbor, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Cbor,
}

impl Format {
    pub fn write(self, value: &Value, out: &mut Vec<u8>) {
        match self {
            Self::Json => json::write(value, out),
            Self::Cbor => cbor::write(value, out),
        }
    }
}
