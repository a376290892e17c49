//! Scalar expressions, with every name, type and operator resolved.

use std::sync::Arc;

use super::step::Steps;
use crate::sql::builtins::{Builtin, Comparison};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Collation, Datum, Type};
use crate::value::Text;

/// A slot of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Column(pub u32);

/// Holds the user's settings, as a `jsonb` object. The parameters follow it.
pub const SETTINGS: Column = Column(1 << 30);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Constant(Datum),
    Column(Column),
    /// `now()`
    Clock,
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Compare(Box<Compare>),
    In(Box<In>),
    /// Conditions with their results, and the result if none holds.
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    Coalesce(Vec<Expr>),
    Call(Box<Call>),
    Quantified(Box<Quantified>),
    Subquery(Box<Subquery>),
}

/// What it takes to compare two values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Comparator {
    pub data_type: Type,
    pub collation: Collation,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey {
    pub column: Column,
    pub comparator: Comparator,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Compare {
    pub comparison: Comparison,
    pub left: Expr,
    pub right: Expr,
    pub comparator: Comparator,
}

/// `value = ANY (set)`, where the set comes from [`Function::SortedSet`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct In {
    pub value: Expr,
    pub set: Expr,
    pub comparator: Comparator,
}

/// `ANY` or `ALL` of an array, with any other operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantified {
    pub is_all: bool,
    pub array: Expr,
    /// Where `test` finds each element.
    pub element: Column,
    pub test: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subquery {
    pub steps: Steps,
    /// The column of its one row. With none, it is an `EXISTS`.
    pub result: Option<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub function: Function,
    pub args: Vec<Expr>,
    pub types: Arc<[Type]>,
    pub result: Type,
    pub collation: Collation,
    /// It stands in a policy, a view or a function, and may meet rows that the user cannot see. Its errors quote no value.
    pub hides_errors: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Builtin(&'static Builtin),
    Cast {
        can_fail: bool,
    },
    /// Applies a type's modifier, such as the 10 and 2 of `numeric(10, 2)`.
    Modifier(i32, Context),
    Array,
    /// An array of arrays, which has one dimension more.
    Stack,
    Record,
    Field(usize),
    Subscript,
    /// Which of its bounds are written, two for each dimension.
    Slice(Vec<bool>),
    /// An array in order, with each element once and NULL last.
    SortedSet,
    Greatest,
    Least,
    /// Bytes that sort as its arguments do under these keys, whose own columns are not used.
    Key(Vec<SortKey>),
    /// `current_setting`, of the user's settings, the database's, a name and `missing_ok`.
    Setting {
        may_read_defaults: bool,
    },
    JsonToRecord,
    /// True, unless its argument fails.
    Evaluated,
    /// The SQLSTATE that its argument fails with, or NULL.
    Caught,
    /// Fails with this SQLSTATE, and its argument as the message.
    Raise(Text),
}

impl Expr {
    pub const TRUE: Self = Self::Constant(Datum::Bool(true));
    pub const FALSE: Self = Self::Constant(Datum::Bool(false));
    pub const NULL: Self = Self::Constant(Datum::Null);

    pub fn all(mut terms: Vec<Self>) -> Self {
        match terms.len() {
            0 => Self::TRUE,
            1 => terms.remove(0),
            _ => Self::And(terms),
        }
    }

    pub fn any(mut terms: Vec<Self>) -> Self {
        match terms.len() {
            0 => Self::FALSE,
            1 => terms.remove(0),
            _ => Self::Or(terms),
        }
    }

    pub fn compare(left: Self, comparison: Comparison, right: Self, comparator: Comparator) -> Self {
        Self::Compare(Box::new(Compare {
            comparison,
            left,
            right,
            comparator,
        }))
    }

    pub fn exists(steps: Steps) -> Self {
        Self::Subquery(Box::new(Subquery { steps, result: None }))
    }

    pub fn scalar(steps: Steps, result: Column) -> Self {
        let result = Some(result);
        Self::Subquery(Box::new(Subquery { steps, result }))
    }

    /// A call of a function that needs no collation, and whose errors quote no value.
    pub fn call(function: Function, args: Vec<Self>, result: Type) -> Self {
        Self::Call(Box::new(Call {
            function,
            args,
            types: Arc::default(),
            result,
            collation: Collation::C,
            hides_errors: false,
        }))
    }

    /// `value = ANY (array)`
    pub fn is_in(value: Self, array: Self, comparator: Comparator) -> Self {
        let set = Self::Call(Box::new(Call {
            function: Function::SortedSet,
            args: vec![array],
            types: Arc::default(),
            result: comparator.data_type.array(),
            collation: comparator.collation,
            hides_errors: false,
        }));
        Self::In(Box::new(In { value, set, comparator }))
    }

    /// The bytes that these columns sort by.
    pub fn key(keys: &[SortKey]) -> Self {
        let args = keys.iter().map(|key| Self::Column(key.column)).collect();
        let without_column = |key: &SortKey| SortKey {
            column: Column(0),
            ..key.clone()
        };
        let function = Function::Key(keys.iter().map(without_column).collect());
        Self::call(function, args, Type::Bytea)
    }

    #[must_use]
    pub fn negated(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            _ => Self::Not(self.into()),
        }
    }

    /// `IS NULL`
    #[must_use]
    pub fn null_test(self) -> Self {
        Self::IsNull(self.into())
    }

    /// `IS TRUE`
    #[must_use]
    pub fn truth_test(self) -> Self {
        Self::Coalesce(vec![self, Self::FALSE])
    }

    pub fn as_column(&self) -> Option<Column> {
        match self {
            Self::Column(column) => Some(*column),
            _ => None,
        }
    }

    /// Whether reading it again costs no more than keeping its value.
    pub fn is_trivial(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Column(_))
    }

    /// The parts of a condition that must all hold.
    pub fn conjuncts(&self) -> &[Self] {
        match self {
            Self::And(terms) => terms,
            Self::Constant(Datum::Bool(true)) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn into_conjuncts(self) -> Vec<Self> {
        match self {
            Self::And(terms) => terms,
            Self::Constant(Datum::Bool(true)) => Vec::new(),
            _ => vec![self],
        }
    }

    /// Takes it out, to be rebuilt.
    #[must_use]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::NULL)
    }
}

impl Compare {
    /// It as `a op b`, and as `b op a`.
    pub fn both_ways(&self) -> [(&Expr, Comparison, &Expr); 2] {
        [
            (&self.left, self.comparison, &self.right),
            (&self.right, self.comparison.flipped(), &self.left),
        ]
    }
}

impl Call {
    pub fn is_leakproof(&self) -> bool {
        match self.function {
            // The text of an array or a document can be much larger than the value.
            Function::Cast { can_fail } => !can_fail && !self.types.iter().any(Type::is_container),
            Function::Field(_) | Function::Subscript | Function::Evaluated | Function::SortedSet | Function::Key(_) => {
                true
            }
            _ => false,
        }
    }
}

impl Function {
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.can_fail,
            Self::Cast { can_fail } => *can_fail,
            Self::Modifier(..) | Self::Stack | Self::Setting { .. } | Self::JsonToRecord | Self::Raise(_) => true,
            _ => false,
        }
    }
}

impl Comparator {
    /// For a type that has no collation.
    pub fn of(data_type: Type) -> Self {
        Self {
            data_type,
            collation: Collation::C,
        }
    }

    #[must_use]
    pub fn for_equality(self) -> Self {
        Self {
            collation: self.collation.for_equality(),
            ..self
        }
    }

    /// Whether equal values are identical, so that one can stand for the other. `1.0` and `1.00` are not.
    pub fn is_exact(&self) -> bool {
        match self.data_type {
            Type::Text | Type::Varchar | Type::Name => self.collation.order.is_deterministic(),
            Type::Bool | Type::Uuid | Type::Bytea | Type::Enum(_) => true,
            Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz => true,
            _ => self.data_type.is_integer(),
        }
    }
}

impl SortKey {
    /// One under which the same values are equal, and that is cheaper.
    #[must_use]
    pub fn for_equality(self) -> Self {
        Self::ascending(self.column, self.comparator.for_equality())
    }

    pub fn ascending(column: Column, comparator: Comparator) -> Self {
        Self {
            column,
            comparator,
            descending: false,
            nulls_first: false,
        }
    }
}
