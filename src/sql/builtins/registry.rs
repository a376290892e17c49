//! The table of built-in functions, and what one is given when it is called.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use ahash::AHashMap;

use super::signature::Signature;
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::scalar::{Collation, Datum, Type};
use crate::value::Text;

#[derive(Debug)]
pub struct Builtin {
    /// The signature as it was written, which names it among all others.
    pub text: String,
    pub signature: Signature,
    /// It is not called with a NULL. It gives NULL or no rows then, and an aggregate skips a row whose first argument is.
    pub is_strict: bool,
    /// Some value makes it fail. An error may quote that value, so it must not meet a row before the row's policy has.
    pub can_fail: bool,
    /// It is an aggregate whose last argument is written as `WITHIN GROUP (ORDER BY …)`.
    pub is_ordered_set: bool,
    pub body: Body,
    /// The `server_version_num` with which its answers changed, and what it was until then.
    earlier: Option<(u32, Box<Builtin>)>,
}

pub type ScalarBody = fn(&Call, &[Datum]) -> Result<Datum>;
pub type RowsBody = fn(&Call, &[Datum], Emit) -> Result<()>;
/// It is given the arguments of each of a group's rows, in their order. There may be none.
pub type AggregateBody = fn(&Call, &[&[Datum]]) -> Result<Datum>;

/// Takes one row of a function that gives rows. It fails when the query's budget is spent.
pub type Emit<'a> = &'a mut dyn FnMut(&[Datum]) -> Result<()>;

#[derive(Clone, Copy, Debug)]
pub enum Body {
    Scalar(ScalarBody),
    Rows(RowsBody),
    Aggregate(AggregateBody),
    /// The binder converts both sides to one type, and the plan compares them. So an index can serve it.
    Compare(Comparison),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What a function knows of the place that it is called from.
pub struct Call<'a> {
    /// Of the arguments as it gets them: with defaults put in, and with each of a variadic list by itself.
    pub types: &'a [Type],
    /// Of its result or, if it gives a table, of the first column.
    pub result: &'a Type,
    pub collation: Collation,
    pub budget: &'a Budget,
}

#[derive(Default)]
pub struct Registry(AHashMap<Text, Vec<Builtin>>);

impl Registry {
    pub fn scalar(&mut self, signature: &str, body: ScalarBody) -> &mut Builtin {
        self.add(signature, Body::Scalar(body))
    }

    /// A total function: one that has a result for all values, and so [cannot fail](Builtin::cannot_fail).
    pub fn total(&mut self, signature: &str, body: ScalarBody) -> &mut Builtin {
        self.scalar(signature, body).cannot_fail()
    }

    pub fn rows(&mut self, signature: &str, body: RowsBody) -> &mut Builtin {
        self.add(signature, Body::Rows(body))
    }

    pub fn aggregate(&mut self, signature: &str, body: AggregateBody) -> &mut Builtin {
        self.add(signature, Body::Aggregate(body))
    }

    pub fn ordered_set(&mut self, signature: &str, body: AggregateBody) {
        self.aggregate(signature, body).takes_nulls().is_ordered_set = true;
    }

    /// Adds all six for these two types.
    pub fn comparisons(&mut self, left: &str, right: &str) {
        for (symbol, comparison) in Comparison::SYMBOLS {
            self.add(&format!("{symbol}({left}, {right}) -> bool"), Body::Compare(comparison))
                .cannot_fail();
        }
    }

    fn add(&mut self, text: &str, body: Body) -> &mut Builtin {
        let signature = Signature::parse(text).unwrap_or_else(|| panic!("`{text}` is no signature"));
        let overloads = self.0.entry(signature.name.clone()).or_default();
        overloads.push_mut(Builtin {
            text: text.into(),
            signature,
            is_strict: true,
            can_fail: true,
            is_ordered_set: false,
            body,
            earlier: None,
        })
    }

    pub(super) fn named(&self, name: &str) -> &[Builtin] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Builtin> {
        self.0.values().flatten()
    }
}

impl Builtin {
    pub fn takes_nulls(&mut self) -> &mut Self {
        self.is_strict = false;
        self
    }

    /// Running out of a budget does not count, since that error quotes no value.
    pub fn cannot_fail(&mut self) -> &mut Self {
        self.can_fail = false;
        self
    }

    /// Gives it another body for servers before this `server_version_num`.
    pub fn before_version(&mut self, version: u32, body: ScalarBody) {
        let earlier = Self {
            text: format!("{} before {version}", self.text),
            signature: self.signature.clone(),
            body: Body::Scalar(body),
            earlier: None,
            ..*self
        };
        self.earlier = Some((version, earlier.into()));
    }

    /// As a server with this `server_version_num` has it.
    pub fn for_version(&self, version: u32) -> &Self {
        match &self.earlier {
            Some((changed, earlier)) if version < *changed => earlier,
            _ => self,
        }
    }
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Comparison {
    const SYMBOLS: [(&str, Self); 6] = [
        ("=", Self::Equal),
        ("<>", Self::NotEqual),
        ("<", Self::Less),
        ("<=", Self::LessOrEqual),
        (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
    ];

    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    /// The one that holds with the sides swapped.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Equal | Self::NotEqual => self,
        }
    }
}
