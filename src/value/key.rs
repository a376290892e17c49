//! Values as bytes that sort as the values do. This is a stored format.
//!
//! A value is its rank, then its content. No encoding is a prefix of another, so keys can be joined,
//! and none starts with `0xff`, so [`after`] bounds everything that starts with a given key. Keys are
//! never decoded: rows hold their own ids.

use super::order::bound_order;
use super::{Value, number};

pub fn write(value: &Value, out: &mut Vec<u8>) {
    out.push(value.rank());
    match value.plain() {
        Value::None | Value::Null | Value::Missing { .. } | Value::Mirrored(_) => {}
        Value::Bool(b) => out.push((*b).into()),
        Value::Int(_) | Value::Float(_) | Value::Real(_) | Value::Decimal(_) | Value::Numeric(_) => {
            number::write_ordered(value, out)
        }
        Value::String(text) | Value::Table(text) => write_bytes(text.as_bytes(), out),
        Value::Duration(duration) => out.extend(&duration.as_nanos().to_be_bytes()[4..]),
        Value::Typed(typed) => write_bytes(typed.key(), out),
        Value::Datetime(at, _) => write_instant(at.as_nanosecond(), out),
        Value::FarDate(at) => write_instant(at.as_nanos(), out),
        Value::Uuid(uuid, _) => out.extend(uuid.as_bytes()),
        Value::Closure(closure) => write(&closure.as_data(), out),
        Value::Array(array) | Value::Set(array) => {
            array.iter().for_each(|item| write(item, out));
            out.push(0);
        }
        Value::Object(object) => {
            for (name, value) in object.iter() {
                out.push(1);
                write_bytes(name.as_bytes(), out);
                write(value, out);
            }
            out.push(0);
        }
        Value::Bytes(bytes) => write_bytes(bytes, out),
        Value::Record(id, _) => {
            write_bytes(id.table().as_bytes(), out);
            write(id.key(), out);
        }
        Value::Regex(regex) => write_bytes(regex.as_str().as_bytes(), out),
        Value::Range(range) => {
            for bound in [&range.start, &range.end].map(bound_order) {
                if let Some((value, _)) = bound {
                    write(value, out);
                }
                out.push(bound.is_some_and(|(_, excluded)| excluded).into());
            }
        }
    }
}

fn write_instant(nanos: i128, out: &mut Vec<u8>) {
    out.extend(&(nanos + (1 << 79)).to_be_bytes()[6..]);
}

/// A zero byte is written `00 01`, and the end is `00 00`.
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    for part in bytes.split_inclusive(|byte| *byte == 0) {
        out.extend(part);
        if part.ends_with(&[0]) {
            out.push(1);
        }
    }
    out.extend([0, 0]);
}

/// The bound above every key that is `prefix` followed by any values.
pub fn after(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[0xff]].concat()
}
