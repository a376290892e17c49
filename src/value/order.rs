//! The total order of values, with the equality and the hash that agree with it.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Bound;

use super::{Value, number};

const STRING_RANK: u8 = 0x30;

impl Value {
    /// Where this kind of value sorts among the others. Keys start with it, so it is a stored format.
    pub fn rank(&self) -> u8 {
        match self {
            Self::None | Self::Missing { is_null: false, .. } => 0x10,
            Self::Null | Self::Missing { is_null: true, .. } => 0x18,
            Self::Bool(_) => 0x20,
            Self::Int(_) | Self::Float(_) | Self::Real(_) | Self::Decimal(_) | Self::Numeric(_) => 0x28,
            Self::String(_) => STRING_RANK,
            Self::Typed(_) => 0x34,
            Self::Duration(_) => 0x38,
            Self::Datetime(..) | Self::FarDate(_) => 0x40,
            Self::Uuid(..) => 0x48,
            Self::Array(_) => 0x50,
            Self::Set(_) => 0x54,
            Self::Object(_) => 0x58,
            Self::Bytes(_) => 0x60,
            Self::Table(_) => 0x68,
            Self::Record(..) => 0x70,
            Self::Regex(_) => 0x78,
            Self::Range(_) => 0x80,
            Self::Closure(_) => 0x88,
            Self::Mirrored(mirrored) => mirrored.value.rank(),
        }
    }
}

/// A range's bound as something that sorts: open first, then by value, included before excluded.
pub(super) fn bound_order(bound: &Bound<Value>) -> Option<(&Value, bool)> {
    match bound {
        Bound::Unbounded => None,
        Bound::Included(value) => Some((value, false)),
        Bound::Excluded(value) => Some((value, true)),
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) | (Self::Table(a), Self::Table(b)) => a.cmp(b),
            (Self::Record(a, _), Self::Record(b, _)) => a.cmp(b),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Duration(a), Self::Duration(b)) => a.cmp(b),
            (Self::Datetime(a, _), Self::Datetime(b, _)) => a.cmp(b),
            (Self::Uuid(a, _), Self::Uuid(b, _)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) | (Self::Set(a), Self::Set(b)) => a[..].cmp(b),
            (Self::Closure(a), Self::Closure(b)) => a.compare(b),
            (Self::Object(a), Self::Object(b)) => a[..].cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            (Self::Regex(a), Self::Regex(b)) => a.as_str().cmp(b.as_str()),
            (Self::Range(a), Self::Range(b)) => [&a.start, &a.end]
                .map(bound_order)
                .cmp(&[&b.start, &b.end].map(bound_order)),
            (Self::Typed(a), Self::Typed(b)) if a.text == b.text && a.column_type == b.column_type => Ordering::Equal,
            (Self::Typed(a), Self::Typed(b)) => a.key().cmp(b.key()),
            (Self::FarDate(_), Self::FarDate(_) | Self::Datetime(..)) | (Self::Datetime(..), Self::FarDate(_)) => {
                self.as_nanos().cmp(&other.as_nanos())
            }
            (Self::Mirrored(_), _) | (_, Self::Mirrored(_)) => self.plain().cmp(other.plain()),
            (a, b) if a.is_number() && b.is_number() => number::compare(a, b),
            (a, b) => a.rank().cmp(&b.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The predicate index then finds a label by its plain text too.
        if let Self::Typed(typed) = self
            && typed.column_type.is_equal_as_text()
        {
            state.write_u8(STRING_RANK);
            return typed.text.hash(state);
        }
        if let Self::Mirrored(mirrored) = self {
            return mirrored.value.hash(state);
        }
        state.write_u8(self.rank());
        match self {
            Self::Typed(typed) => typed.key().hash(state),
            Self::FarDate(at) => at.as_nanos().hash(state),
            Self::None | Self::Null | Self::Missing { .. } | Self::Mirrored(_) => {}
            Self::Bool(b) => b.hash(state),
            Self::Int(_) | Self::Float(_) | Self::Real(_) | Self::Decimal(_) | Self::Numeric(_) => {
                match self.as_int() {
                    Some(n) => n.hash(state),
                    None => number::ordered_bytes(self).hash(state),
                }
            }
            Self::String(text) | Self::Table(text) => text.hash(state),
            Self::Duration(duration) => duration.hash(state),
            Self::Datetime(at, _) => at.hash(state),
            Self::Uuid(uuid, _) => uuid.hash(state),
            Self::Array(array) | Self::Set(array) => array[..].hash(state),
            Self::Closure(closure) => closure.captured[..].hash(state),
            Self::Object(object) => object[..].hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Record(id, _) => id.hash(state),
            Self::Regex(regex) => regex.as_str().hash(state),
            Self::Range(range) => range.hash(state),
        }
    }
}
