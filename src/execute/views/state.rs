//! The keys that a view keeps besides its rows, in its `view_state` space. Each value is a stored object.
//!
//! | Key, after the space | Value |
//! |---|---|
//! | 1, source table, record key | A *member*: what that row contributes, and what it read |
//! | 2, group's key | The group's aggregates, and what its result read |
//! | 3, group's key, aggregate, value | How often the value occurs, for an extreme, a distinct count or a form of the key |
//! | 4, table's space, field, value, key of a member or group | The latter has read the rows that have this value |
//! | 5, table's space | Which fields key 4 has for that table, and which columns were read |
//! | 6, class, name | The view has looked up this definition |

use crate::catalog::Space;
use crate::error::{Error, Result};
use crate::store::{Key, KeyRange, Rows, Transaction, layout};
use crate::value::{Object, Value, cbor};

#[derive(Clone, Copy)]
pub enum Part {
    Members = 1,
    Groups = 2,
    Values = 3,
    Readers = 4,
    Tables = 5,
    Definitions = 6,
}

#[derive(Clone, Copy)]
pub struct State<'a> {
    pub transaction: &'a Transaction,
    pub space: Space,
}

impl State<'_> {
    pub fn key(&self, part: Part, values: &[&Value]) -> Key {
        let start = layout::index_prefix(self.space, part as u8);
        values.iter().copied().fold(start, layout::extended)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Object>> {
        self.transaction.get(key)?.map(|bytes| cbor::load(&bytes)).transpose()
    }

    /// `None` deletes.
    pub fn set(&self, key: Key, value: Option<&Object>) -> Result<()> {
        let before = self.transaction.get(&key)?;
        let after = value.map(encoded);
        if before == after {
            return Ok(());
        }
        self.transaction.put(key, before, after)
    }

    pub fn scan(&self, range: &KeyRange) -> impl Iterator<Item = Result<Object>> + use<'_> {
        let entries = self.transaction.scan(range, false);
        entries.map(|entry| cbor::load(&entry?.1))
    }
}

pub fn encoded(object: &Object) -> Vec<u8> {
    let mut bytes = Vec::new();
    cbor::store(object, &mut bytes);
    bytes
}

pub fn damaged() -> Error {
    Error::storage("What the view keeps is damaged. Remove it, and define it again")
}
