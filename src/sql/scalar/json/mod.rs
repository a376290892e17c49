//! `jsonb`, and the text of `json` and `jsonpath`.

mod casts;
mod encode;
mod order;
pub mod path;
mod read;
mod value;
mod write;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use casts::{convert, find_cast};
pub use encode::{write_array, write_datum, write_record};
pub use read::{RawJson, Shape};
pub use write::write_string;

use super::{Datum, Type};
use crate::budget::Budget;
use crate::error::Result;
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

pub type Member = (Arc<str>, Json);

pub fn parse(data_type: &Type, text: &str, budget: &Budget) -> Result<Datum> {
    budget.weigh(text.len())?;
    match data_type {
        Type::Json => read::validate(text, budget).map(|()| text.into()),
        Type::JsonPath => Ok(path::Path::parse(text, budget)?.to_string().into()),
        _ => Json::parse(text, budget).map(Datum::Jsonb),
    }
}

fn compare_keys(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl Json {
    /// Of members with the same key, the last is kept.
    pub fn object(mut members: Vec<Member>) -> Self {
        if !members.is_sorted_by(|a, b| compare_keys(&a.0, &b.0).is_lt()) {
            members.reverse();
            members.sort_by(|a, b| compare_keys(&a.0, &b.0));
            members.dedup_by(|a, b| a.0 == b.0);
        }
        Self::Object(members.into())
    }

    /// An object's member.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else {
            return None;
        };
        let index = members.binary_search_by(|(own, _)| compare_keys(own, key)).ok()?;
        Some(&members[index].1)
    }

    /// An array's elements, or an object's values.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let (elements, members): (&[Self], &[Member]) = match self {
            Self::Array(elements) => (elements, &[]),
            Self::Object(members) => (&[], members),
            _ => (&[], &[]),
        };
        elements.iter().chain(members.iter().map(|(_, value)| value))
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// What `->>` gives: a string without its quotes, and NULL for JSON's null.
    pub fn to_text(&self) -> Datum {
        match self {
            Self::Null => Datum::Null,
            Self::String(text) => Datum::Text(text.clone()),
            _ => self.to_string().into(),
        }
    }

    pub fn weight(&self) -> usize {
        self.own_weight() + self.children().map(Self::weight).sum::<usize>()
    }

    fn own_weight(&self) -> usize {
        let inside = match self {
            Self::Number(number) => number.weight(),
            Self::String(text) => text.len(),
            Self::Object(members) => members.iter().map(|(key, _)| size_of::<Arc<str>>() + key.len()).sum(),
            _ => 0,
        };
        size_of::<Self>() + inside
    }

    /// For one that was put together from others. Parts are shared, so a few steps could make it huge, or too deep to drop.
    pub fn within_limits(self, budget: &Budget) -> Result<Self> {
        let mut weight = 0;
        self.measure(0, &mut weight, budget)?;
        budget.weigh(weight)?;
        Ok(self)
    }

    fn measure(&self, depth: usize, weight: &mut usize, budget: &Budget) -> Result<()> {
        *weight += self.own_weight();
        budget.limits.check_size(*weight)?;
        budget.limits.check_depth(depth + usize::from(!self.is_scalar()))?;
        self.children()
            .try_for_each(|child| child.measure(depth + 1, weight, budget))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Number(a), Self::Number(b)) => super::datum::are_identical(a, b),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(flag) => flag.hash(state),
            Self::Number(number) => compact_str::format_compact!("{number}").hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(elements) => elements.hash(state),
            Self::Object(members) => members.hash(state),
        }
    }
}
