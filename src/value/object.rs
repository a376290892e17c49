//! A shared map of fields, sorted by name, that knows its own weight and depth.

use std::ops::Deref;
use std::sync::Arc;

use super::{RecordId, Text, Value};

#[derive(Clone, Debug)]
pub struct Object(Arc<Fields>);

#[derive(Clone, Debug)]
struct Fields {
    entries: Vec<(Text, Value)>,
    weight: usize,
    depth: u32,
    is_of_identity: bool,
    is_partial_row: bool,
    /// See [`Object::original`]. It is never empty, and is sorted by field.
    originals: Option<Arc<Vec<(Text, Text)>>>,
}

fn entry_weight(name: &str, value: &Value) -> usize {
    (Value::SLOT + name.len()).saturating_add(value.weight())
}

fn original_weight(name: &str, text: &str) -> usize {
    2 * Value::SLOT + name.len() + text.len()
}

impl Object {
    fn find(&self, name: &str) -> Result<usize, usize> {
        self.binary_search_by(|(key, _)| key.as_str().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.find(name).ok().map(|at| &self[at].1)
    }

    /// Like `get`, with NONE for a missing field.
    pub fn field(&self, name: &str) -> &Value {
        self.get(name).unwrap_or(&Value::None)
    }

    /// The id of a stored row.
    pub fn id(&self) -> Option<&RecordId> {
        match self.get("id") {
            Some(Value::Record(id, _)) => Some(id),
            _ => None,
        }
    }

    pub fn insert(&mut self, name: impl Into<Text>, value: impl Into<Value>) {
        let (name, value) = (name.into(), value.into());
        self.remove(&name);
        let (Ok(at) | Err(at)) = self.find(&name);
        if Arc::get_mut(&mut self.0).is_none() {
            // A plain copy would have no room, and be copied again at once.
            let mut entries = Vec::with_capacity(self.len() + 1);
            entries.extend_from_slice(self);
            self.0 = Arc::new(Fields {
                entries,
                originals: self.0.originals.clone(),
                ..*self.0
            });
        }
        let fields = Arc::make_mut(&mut self.0);
        fields.weight = fields.weight.saturating_add(entry_weight(&name, &value));
        fields.depth = fields.depth.max(1 + value.depth() as u32);
        fields.entries.insert(at, (name, value));
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let at = self.find(name).ok()?;
        let fields = Arc::make_mut(&mut self.0);
        let (name, value) = fields.entries.remove(at);
        fields.weight = fields.weight.saturating_sub(entry_weight(&name, &value));
        if value.depth() > 0 {
            fields.depth = depth_of(&fields.entries);
        }
        if let Some(originals) = &mut fields.originals
            && let Some(at) = originals.iter().position(|(field, _)| *field == name)
        {
            let (_, text) = Arc::make_mut(originals).remove(at);
            fields.weight = fields.weight.saturating_sub(original_weight(&name, &text));
            fields.originals.take_if(|originals| originals.is_empty());
        }
        Some(value)
    }

    /// PostgreSQL's text for a field of a mirrored row, if the field's value has lost a part of it, such as the zero
    /// of `1.10` in JSON. Only SQL reads it. It goes when the field is removed or replaced.
    pub fn original(&self, field: &str) -> Option<&str> {
        let (_, text) = self.originals().iter().find(|(name, _)| name == field)?;
        Some(text)
    }

    pub fn originals(&self) -> &[(Text, Text)] {
        self.0.originals.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The field must be there, and have no original yet.
    pub fn set_original(&mut self, field: Text, text: Text) {
        let fields = Arc::make_mut(&mut self.0);
        fields.weight = fields.weight.saturating_add(original_weight(&field, &text));
        let originals = Arc::make_mut(fields.originals.get_or_insert_default());
        let at = originals.partition_point(|(name, _)| *name < field);
        originals.insert(at, (field, text));
    }

    /// Copies the entries only if the object is shared.
    pub fn into_vec(self) -> Vec<(Text, Value)> {
        Arc::unwrap_or_clone(self.0).entries
    }

    pub(super) fn is_of_identity(&self) -> bool {
        self.0.is_of_identity
    }

    pub(super) fn of_identity(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_of_identity = true;
        self
    }

    /// Whether its fields were selected from a mirror's row, so that no other name can be read from it.
    pub fn is_partial_row(&self) -> bool {
        self.0.is_partial_row
    }

    pub(super) fn into_partial_row(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_partial_row = true;
        self
    }

    pub fn weight(&self) -> usize {
        self.0.weight
    }

    pub fn depth(&self) -> usize {
        self.0.depth as usize
    }

    pub fn is_identical(&self, other: &Self) -> bool {
        let same = |(a, b): (&(Text, Value), &(Text, Value))| a.0 == b.0 && a.1.is_identical(&b.1);
        if Arc::ptr_eq(&self.0, &other.0) {
            return true;
        }
        self.len() == other.len() && self.iter().zip(other.iter()).all(same) && self.originals() == other.originals()
    }
}

fn depth_of(entries: &[(Text, Value)]) -> u32 {
    1 + entries.iter().map(|(_, value)| value.depth() as u32).max().unwrap_or(0)
}

/// Of entries with the same name, the last one stays.
impl From<Vec<(Text, Value)>> for Object {
    fn from(mut entries: Vec<(Text, Value)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        let weight = entries
            .iter()
            .map(|(name, value)| entry_weight(name, value))
            .fold(0, usize::saturating_add);
        Self(Arc::new(Fields {
            weight,
            depth: depth_of(&entries),
            entries,
            is_of_identity: false,
            is_partial_row: false,
            originals: None,
        }))
    }
}

impl FromIterator<(Text, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl Default for Object {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Object {
    type Target = [(Text, Value)];

    fn deref(&self) -> &Self::Target {
        &self.0.entries
    }
}
