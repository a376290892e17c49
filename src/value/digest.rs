//! Short names for queries and plans, so that equal ones can be found in a map.

use aws_lc_rs::digest::{SHA256, digest};

use super::{Value, key};

/// Collects parts, and gives a number that differs if any part does. It is a cryptographic hash
/// because users choose the parts, and a collision would show one user another's rows.
pub struct Digest(Vec<u8>);

impl Default for Digest {
    fn default() -> Self {
        Self(Vec::with_capacity(128))
    }
}

impl Digest {
    pub fn number(&mut self, number: u128) {
        self.0.extend(number.to_be_bytes());
    }

    pub fn flag(&mut self, flag: bool) {
        self.0.push(flag.into());
    }

    pub fn text(&mut self, text: &str) {
        self.0.extend(text.len().to_be_bytes());
        self.0.extend(text.as_bytes());
    }

    /// Tells apart values that are equal but behave differently, such as `1` and `1.0`.
    pub fn value(&mut self, value: &Value) {
        self.text(value.type_name());
        let marks = value.marks();
        self.0.push(marks.bits());
        if let Some(collation) = marks.collation {
            self.text(&collation.to_string());
        }
        if let Some(name) = &marks.column {
            self.text(&name.table);
            self.text(&name.column);
        }
        match value.plain() {
            Value::Closure(closure) => self.value(&closure.as_data()),
            Value::Array(items) | Value::Set(items) => {
                self.number(items.len() as u128);
                items.iter().for_each(|item| self.value(item));
            }
            Value::Object(fields) => {
                self.number(fields.len() as u128);
                for (name, field) in fields.iter() {
                    self.text(name);
                    self.value(field);
                }
            }
            Value::Float(number) => self.number(number.to_bits().into()),
            Value::Real(number) => self.text(&format!("real {number}")),
            Value::Decimal(number) => self.0.extend(number.serialize()),
            Value::Numeric(number) => self.text(&format!("exact {number}")),
            Value::String(text) => self.text(text),
            Value::Typed(typed) => {
                self.0.push(value.rank());
                self.text(&typed.column_type.without_labels());
                self.text(&typed.text);
            }
            Value::Record(id, _) if value.has_type() => {
                self.text(id.table());
                self.value(id.key());
            }
            _ => {
                key::write(value, &mut self.0);
                // A value that was guessed from JSON text acts as that text against a string field.
                self.text(value.as_text().unwrap_or_default());
            }
        }
        match value {
            Value::Record(id, _) => self.value(id.key()),
            Value::Range(range) => range.bounds().for_each(|bound| self.value(bound)),
            _ => {}
        }
    }

    pub fn finish(&self) -> u128 {
        u128::from_be_bytes(sha256(&self.0))
    }
}

/// The first `N` bytes of a SHA-256.
pub fn sha256<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let digest = digest(&SHA256, bytes);
    std::array::from_fn(|at| digest.as_ref()[at])
}
