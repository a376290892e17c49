//! `jsonb`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Datum, Type};
use crate::budget::Budget;
use crate::error::Result;
use crate::value::Value;
use crate::value::postgres::Numeric;

/// As with a datum, `==` and hashing say whether two are identical.
#[derive(Clone, Debug)]
pub enum Json {
    Null,
    Bool(bool),
    Number(Numeric),
    String(Arc<str>),
    Array(Arc<[Json]>),
    /// In PostgreSQL's order: by the length of the keys, and then by their bytes.
    Object(Arc<[(Arc<str>, Json)]>),
}

impl Json {
    /// What `to_jsonb` gives, and JSON's null for NULL.
    pub fn of(_datum: &Datum, _data_type: &Type, _budget: &Budget) -> Result<Self> {
        todo!()
    }

    /// From a document as a mirror holds it, or as a client has sent it.
    pub fn from_value(_value: &Value) -> Result<Self> {
        todo!()
    }

    /// For a client. Written as JSON, each number has PostgreSQL's digits.
    pub fn to_value(&self) -> Value {
        todo!()
    }

    pub fn weight(&self) -> usize {
        todo!()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => super::datum::are_identical(a, b),
            _ => todo!(),
        }
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, _state: &mut H) {
        todo!()
    }
}
