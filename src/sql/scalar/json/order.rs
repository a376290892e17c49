//! The order of `jsonb`: null, strings, numbers, booleans, arrays and objects. A shorter array or object is less.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Json;
use crate::error::Result;
use crate::sql::scalar::{Collation, Datum, Type, numeric};

impl Json {
    /// Appends bytes that sort as `jsonb` does. None is the start of another's.
    pub fn write_key(&self, collation: Collation, out: &mut Vec<u8>) -> Result<()> {
        // PostgreSQL puts an empty array before all else, but only at the top level.
        if matches!(self, Self::Array(elements) if elements.is_empty()) {
            out.push(1);
            return Ok(());
        }
        self.write_inner_key(collation, out)
    }

    fn write_inner_key(&self, collation: Collation, out: &mut Vec<u8>) -> Result<()> {
        let write_text =
            |text: &Arc<str>, out: &mut Vec<u8>| Type::Text.write_key(&Datum::Text(text.clone()), collation, out);
        match self {
            Self::Null => out.push(2),
            Self::String(text) => {
                out.push(3);
                write_text(text, out)?;
            }
            Self::Number(number) => {
                out.push(4);
                numeric::write_key(number, out);
            }
            Self::Bool(flag) => out.push(5 + u8::from(*flag)),
            Self::Array(elements) => {
                out.push(7);
                out.extend((elements.len() as u32).to_be_bytes());
                for element in elements.iter() {
                    element.write_inner_key(collation, out)?;
                }
            }
            Self::Object(members) => {
                out.push(8);
                out.extend((members.len() as u32).to_be_bytes());
                for (key, value) in members.iter() {
                    write_text(key, out)?;
                    value.write_inner_key(collation, out)?;
                }
            }
        }
        Ok(())
    }

    /// For two scalars of one type, with strings by their code points.
    pub fn compare_scalars(&self, other: &Self) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => numeric::compare(a, b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            _ => return None,
        })
    }
}
