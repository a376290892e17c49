//! How one column's values map to a field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::column_type;
use super::field::Field;
use super::pg_catalog::{self, PgCatalog};
use super::types::{Form, Mapper, Scalar, only_element};
use crate::value::postgres::{Collation, Type};
use crate::value::{RecordId, Text, Value};

/// The OID of `json`, which keeps its text as it was written.
const JSON: u32 = 114;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// `id` if it is only the record's key.
    pub field: Text,
    pub oid: u32,
    #[serde(flatten)]
    pub form: Form,
    /// Index entries hold only while this stays the same.
    #[serde(default)]
    collation_version: String,
    pub is_array: bool,
    /// The mirrored table whose id it holds.
    pub link: Option<Text>,
    /// That of the other table's key, which decides which values are the same.
    #[serde(default)]
    pub link_form: Option<Form>,
    #[serde(default)]
    keeps_text: bool,
    pub number: i16,
    labels: BTreeMap<String, String>,
    #[serde(default)]
    structure: String,
    pub missing: Vec<Option<String>>,
}

impl Column {
    /// `key` has the numbers of the columns of the record id. It is no link yet.
    pub fn of(column: &pg_catalog::Column, key: &[i16], catalog: &PgCatalog) -> Self {
        let column_type = column_type::of(column, catalog);
        Self {
            name: column.name.clone(),
            field: if column.name == "id" && key != [column.number] {
                "id_".into()
            } else {
                column.name.as_str().into()
            },
            oid: column.oid,
            collation_version: column_type
                .as_ref()
                .and_then(Type::collation)
                .map(Collation::version)
                .unwrap_or_default(),
            form: Form {
                scalar: Scalar::of(column.base),
                column_type,
            },
            is_array: column.is_array,
            link: None,
            link_form: None,
            keeps_text: column.base == JSON,
            number: column.number,
            labels: column.labels.clone(),
            structure: column.structure.clone(),
            missing: column.missing.clone(),
        }
    }

    /// Whether `new` is the same column, but perhaps for more labels.
    pub fn is_kept_in(&self, new: &Self) -> bool {
        let with_old_labels = Self {
            labels: self.labels.clone(),
            ..new.clone()
        };
        *self == with_old_labels
            && self
                .labels
                .iter()
                .all(|(oid, label)| new.labels.get(oid) == Some(label))
    }

    /// How it stands in a record id.
    pub fn in_key(&self) -> Form {
        if self.is_array {
            return Form::TEXT;
        }
        let Form { scalar, column_type } = &self.form;
        Form {
            scalar: scalar.in_key(),
            column_type: column_type.as_ref().and_then(Type::in_key).or_else(|| scalar.as_type()),
        }
    }

    /// Whether its text can be read as a part of that key. An integer's can as a numeric's.
    pub fn can_refer_to(&self, part: &Self) -> bool {
        let target = part.in_key();
        self.in_key().scalar == target.scalar || target.column_type == Some(Type::Number)
    }

    pub fn read(&self, text: Option<&str>, mapper: &mut Mapper) -> Field {
        mapper.is_lossy = self.keeps_text;
        let value = self.value(text, mapper);
        Field {
            name: self.field.clone(),
            value,
            original: text.filter(|_| mapper.is_lossy).map(Text::from),
        }
    }

    /// What rows older than the column hold. `None` if partitions differ in that.
    pub fn missing_text(&self) -> Option<Option<String>> {
        match &self.missing[..] {
            [] | [None] => Some(None),
            [Some(array)] => only_element(array).map(Some),
            _ => None,
        }
    }

    fn value(&self, text: Option<&str>, mapper: &mut Mapper) -> Value {
        match (text, self.link.as_ref().zip(self.link_form.as_ref())) {
            (None, _) => Value::Null,
            (Some(text), Some((table, form))) => RecordId::new(table.clone(), mapper.scalar(form, text)).into(),
            (Some(text), None) if self.is_array => mapper.array(&self.form, text),
            (Some(text), None) => mapper.scalar(&self.form, text),
        }
    }

    /// False if it is of an enum and `text` has a label that we have not seen. That one may have been renamed since.
    pub fn knows_labels(&self, text: &str) -> bool {
        if self.labels.is_empty() {
            return true;
        }
        let value = if self.is_array {
            Mapper::new(Default::default()).array(&Form::TEXT, text)
        } else {
            text.into()
        };
        self.has_labels(&value)
    }

    fn has_labels(&self, value: &Value) -> bool {
        match value.as_text() {
            Some(text) => self
                .labels
                .values()
                .filter_map(|known| known.split_once(' '))
                .any(|(_, label)| label == text),
            None => value.is_nullish() || value.elements().iter().all(|element| self.has_labels(element)),
        }
    }
}
