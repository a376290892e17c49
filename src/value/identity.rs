//! Marks the values that come from an identity: `$auth`, `$token`, `$session`, `$access` and their parts.
//!
//! `tenant = $token.tenant` must not match a row with no tenant when the token has no such claim. So a NONE or
//! NULL that is read from an identity becomes [`Value::Missing`], which no comparison matches. Arrays, objects and
//! record ids carry a mark too, so that `$user.org` is still known to be part of an identity after `LET $user = $auth`.
//!
//! The marks last only while a statement runs. They are taken off whatever is stored, and no codec writes them.

use std::ops::Bound;

use super::postgres::{Numeric, real_as_printed};
use super::{Array, Marks, Object, Range, RecordId, Value};

impl RecordId {
    #[must_use]
    pub fn unmarked(&self) -> Self {
        Self::new(self.table().clone(), self.key().clone().unmarked())
    }
}

impl Object {
    /// See [`Value::to_local`].
    #[must_use]
    pub fn to_local(self) -> Self {
        match Value::from(self).to_local() {
            Value::Object(fields) => fields,
            _ => Self::default(),
        }
    }
}

impl Value {
    /// Whether the value itself is marked.
    pub fn is_of_identity(&self) -> bool {
        match self {
            Self::Missing { marks, .. } => marks.of_identity,
            Self::Array(items) | Self::Set(items) => items.is_of_identity(),
            Self::Object(fields) => fields.is_of_identity(),
            Self::Record(id, _) => id.is_of_identity(),
            _ => false,
        }
    }

    /// The same value, marked at every depth.
    #[must_use]
    pub fn of_identity(self) -> Self {
        match self {
            _ if self.is_of_identity() => self,
            _ if self.is_nullish() => Self::Missing {
                is_null: !self.is_none(),
                marks: Marks {
                    of_identity: true,
                    ..self.marks()
                },
            },
            Self::Array(items) => {
                let items: Vec<_> = items.into_vec().into_iter().map(Self::of_identity).collect();
                Array::from(items).of_identity().into()
            }
            Self::Set(items) => {
                let items: Vec<_> = items.into_vec().into_iter().map(Self::of_identity).collect();
                Self::Set(Array::from(items).of_identity())
            }
            Self::Object(fields) => {
                let fields = fields
                    .into_vec()
                    .into_iter()
                    .map(|(name, value)| (name, value.of_identity()));
                fields.collect::<Object>().of_identity().into()
            }
            Self::Record(id, spelling) => Self::Record(id.of_identity(), spelling),
            other => other,
        }
    }

    /// The same value as ordinary data, with no mark at any depth.
    #[must_use]
    pub fn unmarked(self) -> Self {
        if !self.any_part(&mut |part| part.marks() != Marks::default()) {
            return self;
        }
        match self {
            Self::Missing { is_null: false, .. } => Self::None,
            Self::Missing { is_null: true, .. } => Self::Null,
            Self::Mirrored(mirrored) => mirrored.value.clone(),
            Self::Array(items) => items.into_vec().into_iter().map(Self::unmarked).collect(),
            Self::Set(items) => Self::set(items.into_vec().into_iter().map(Self::unmarked)),
            Self::Object(fields) => {
                let fields = fields
                    .into_vec()
                    .into_iter()
                    .map(|(name, value)| (name, value.unmarked()));
                fields.collect::<Object>().into()
            }
            Self::Record(id, spelling) => Self::Record(id.unmarked(), spelling),
            Self::Range(range) => {
                let unmarked = |bound: &Bound<Self>| bound.clone().map(Self::unmarked);
                Range {
                    start: unmarked(&range.start),
                    end: unmarked(&range.end),
                }
                .into()
            }
            other => other,
        }
    }

    /// The same value as a local table stores it: with no mark, and with the language's own meaning.
    #[must_use]
    pub fn to_local(self) -> Self {
        let is_foreign = |part: &Self| {
            matches!(part, Self::Typed(_) | Self::Numeric(_) | Self::Real(_)) || part.marks() != Marks::default()
        };
        if !self.any_part(&mut |part| is_foreign(part)) {
            return self;
        }
        match self {
            Self::Mirrored(mirrored) => mirrored.value.clone().to_local(),
            Self::Real(real) => real_as_printed(real).into(),
            Self::Numeric(Numeric::Short(number)) => number.into(),
            Self::Numeric(Numeric::Special(float)) => float.into(),
            Self::Array(items) => items.into_vec().into_iter().map(Self::to_local).collect(),
            Self::Set(items) => Self::set(items.into_vec().into_iter().map(Self::to_local)),
            Self::Object(fields) => {
                let fields = fields
                    .into_vec()
                    .into_iter()
                    .map(|(name, value)| (name, value.to_local()));
                fields.collect::<Object>().into()
            }
            other => other.unmarked().untyped(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Missing { marks, .. } if marks.of_identity)
    }

    /// Whether a missing part of an identity stands anywhere in the value.
    pub fn holds_unknown(&self) -> bool {
        self.any_part(&mut Self::is_unknown)
    }

    /// Equality as a query means it. `==` is a total order for sorting and keys, under which an unknown is NONE or NULL.
    pub fn equals(&self, other: &Self) -> bool {
        self == other && !self.holds_unknown() && !other.holds_unknown()
    }

    /// Tests the value and then each value inside it, until one passes.
    pub fn any_part(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(items) | Self::Set(items) => items.iter().any(|item| item.any_part(test)),
                Self::Object(fields) => fields.iter().any(|(_, value)| value.any_part(test)),
                Self::Record(id, _) => id.key().any_part(test),
                Self::Range(range) => range.bounds().any(|bound| bound.any_part(test)),
                _ => false,
            }
    }
}
