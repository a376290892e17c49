//! A field of a mirrored row, on its way into the row.

use crate::value::{Object, Text, Value};

#[derive(Clone)]
pub struct Field {
    pub name: Text,
    pub value: Value,
    /// See [`Object::original`].
    pub original: Option<Text>,
}

impl Field {
    pub fn weight(&self) -> usize {
        self.name.len() + self.value.weight() + self.original.as_ref().map_or(0, |text| text.len())
    }
}

pub fn all_of(row: &Object) -> impl Iterator<Item = Field> {
    row.iter().map(|(name, value)| Field {
        name: name.clone(),
        value: value.clone(),
        original: row.original(name).map(Text::from),
    })
}

/// Of fields with the same name, the last one stays.
pub fn object(fields: impl Iterator<Item = Field>) -> Object {
    let (fewest, most) = fields.size_hint();
    let mut entries = Vec::with_capacity(most.unwrap_or(fewest));
    let mut originals: Vec<(Text, Text)> = Vec::new();
    for Field { name, value, original } in fields {
        originals.retain(|(earlier, _)| *earlier != name);
        originals.extend(original.map(|text| (name.clone(), text)));
        entries.push((name, value));
    }
    let mut object = Object::from(entries);
    for (name, text) in originals {
        object.set_original(name, text);
    }
    object
}
