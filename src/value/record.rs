//! A record id: a table's name and a key.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Mirrored, Text, Value};
use crate::error::{Result, bail};

#[derive(Clone, Debug)]
pub struct RecordId(Arc<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    table: Text,
    /// In a link that was read from a mirror, it has a mark.
    key: Value,
    /// It has no part in comparing ids.
    is_of_identity: bool,
}

impl RecordId {
    /// What generated keys are made of.
    pub const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";

    /// For keys that are known to be of a key type; [`RecordId::checked`] takes any value.
    pub fn new(table: impl Into<Text>, key: impl Into<Value>) -> Self {
        Self(Arc::new(Parts {
            table: table.into(),
            key: key.into(),
            is_of_identity: false,
        }))
    }

    /// Stands for the id of a row of which only the table matters. No row has it.
    pub fn unknown_in(table: &Text) -> Self {
        Self::new(table.clone(), Value::None)
    }

    pub fn checked(table: impl Into<Text>, key: Value) -> Result<Self> {
        match key {
            Value::Mirrored(mirrored) => Self::checked(table, mirrored.value.clone()),
            Value::Int(_)
            | Value::String(_)
            | Value::Typed(_)
            | Value::Uuid(..)
            | Value::Array(_)
            | Value::Object(_)
            | Value::Range(_) => Ok(Self::new(table, key)),
            _ => bail!(
                "{} cannot be a record's key: use an integer, a string, a uuid, an array or an object",
                key.brief()
            ),
        }
    }

    /// An id with a key of 20 random letters and digits. A run of them starts alike, so that the store
    /// files new rows near one another, where its memory is warm. The rest has 87 bits.
    pub fn generate(table: impl Into<Text>) -> Self {
        const RUN: usize = 1024;
        const SHARED: usize = 3;
        thread_local! {
            static START: RefCell<(Text, usize)> = RefCell::default();
        }
        let mut key = Self::random_key();
        START.with_borrow_mut(|(start, left)| {
            if *left == 0 {
                (*start, *left) = (key[..SHARED].into(), RUN);
            }
            *left -= 1;
            key.replace_range(..SHARED, start);
        });
        Self::new(table, key)
    }

    pub fn random_key() -> Text {
        let draw = |mut bits: u64| (0..10).map(move |_| (Self::ALPHABET[(bits % 36) as usize] as char, bits /= 36).0);
        draw(rand::random()).chain(draw(rand::random())).collect()
    }

    pub(super) fn is_of_identity(&self) -> bool {
        self.0.is_of_identity
    }

    pub(super) fn of_identity(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_of_identity = true;
        self
    }

    /// Equal, and spelled alike. Equal `citext` keys may differ in their case.
    pub fn is_identical(&self, other: &Self) -> bool {
        self.table() == other.table() && self.key().is_identical(other.key())
    }

    /// The key of a row of a SQL result, which is of no table.
    pub fn opaque(key: String) -> Self {
        Self::new("", key)
    }

    pub fn is_opaque(&self) -> bool {
        self.table().is_empty()
    }

    pub fn table(&self) -> &Text {
        &self.0.table
    }

    pub fn key(&self) -> &Value {
        self.0.key.plain()
    }

    pub fn origin(&self) -> Option<&Mirrored> {
        match &self.0.key {
            Value::Mirrored(mirrored) => Some(mirrored),
            _ => None,
        }
    }
}

impl Ord for RecordId {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.table(), self.key()).cmp(&(other.table(), other.key()))
    }
}

impl PartialOrd for RecordId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RecordId {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.table() == other.table() && self.key() == other.key())
    }
}

impl Eq for RecordId {}

impl Hash for RecordId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.table(), self.key()).hash(state);
    }
}
