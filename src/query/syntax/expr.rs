//! Expressions and paths.

use std::ops::Bound;
use std::sync::Arc;

use super::{Command, Lambda, Operator, Policies, Precedence, Recursion, Search, Select, Step};
use crate::query::Kind;
use crate::query::functions::Function;
use crate::value::{Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Value(Value),
    Param(Text),
    /// A path from the current row.
    Path(Path),
    /// A path from another value.
    Access(Box<Expr>, Path),
    Array(Vec<Expr>),
    Object(Vec<(Text, Expr)>),
    /// A record id whose key is worked out.
    Record(Text, Box<Expr>),
    Range(Box<(Bound<Expr>, Bound<Expr>)>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Cast(Box<(Kind, Expr)>),
    /// The check of a function's argument, left behind when folding inlines the function.
    Coerce(Box<(Kind, Expr)>),
    /// Lists, so that a long chain is not a deep tree.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    Call(&'static Function, Vec<Expr>),
    /// A call of `fn::name`.
    Custom(Text, Vec<Expr>),
    Closure(Arc<Lambda>),
    Search(Arc<Search>),
    If(Vec<(Expr, Expr)>, Option<Box<Expr>>),
    Block(Vec<Expr>),
    Let(Text, Box<(Option<Kind>, Expr)>),
    /// The variable, what it runs over, and the body.
    For(Text, Box<[Expr; 2]>),
    Return(Box<Expr>),
    Throw(Box<Expr>),
    Break,
    Continue,
    Select(Arc<Select>),
    Command(Box<Command>),
    /// Whether the row passes PostgreSQL's policies. It is only ever the whole of a folded rule.
    Policies(Arc<Policies>),
}

pub type Path = Vec<Part>;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Field(Text),
    /// `.*` or `[*]`
    All,
    /// `[$]`
    Last,
    Index(Expr),
    /// `[WHERE c]`
    Where(Expr),
    /// `.{a, b.{c}, d: x}`: each name with the expression that gives it.
    Pick(Vec<(Text, Expr)>),
    Method(Text, Vec<Expr>),
    /// `(a, b)`, after a closure.
    Call(Vec<Expr>),
    /// `.?`: stop here if the value is NONE or NULL.
    Optional,
    Step(Arc<Step>),
    Recurse(Arc<Recursion>),
    /// `.@`: where a recursive path starts again.
    Repeat,
}

impl Expr {
    pub const TRUE: Self = Self::Value(Value::Bool(true));

    /// The weight of its constants.
    pub fn constants(&self) -> usize {
        let mut weight = 0;
        self.walk(&mut |part| match part {
            Self::Value(value) => weight += value.weight(),
            // Their plan has the same constants twice more.
            Self::Policies(policies) => weight += 3 * policies.key_ranges.weight(),
            _ => {}
        });
        weight
    }

    /// The value of a constant, which may stand alone in braces.
    pub fn constant(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            Self::Block(statements) if let [Self::Value(value)] = &statements[..] => Some(value),
            _ => None,
        }
    }

    /// Whether this is the keyword NONE or NULL, which is all that a missing part of an identity can equal.
    pub fn is_none_or_null(&self) -> bool {
        matches!(self, Self::Value(Value::None | Value::Null))
    }

    pub fn binary(left: Self, operator: Operator, right: Self) -> Self {
        Self::Binary(operator, Box::new([left, right]))
    }

    pub fn field(name: impl Into<Text>) -> Self {
        Self::Path(vec![Part::Field(name.into())])
    }

    pub fn path(names: &[Text]) -> Self {
        Self::Path(names.iter().cloned().map(Part::Field).collect())
    }

    /// The terms that must all be true for it to be: those of its nested ANDs, or else itself.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::And(terms) => terms.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// The names of a path from the row that is nothing but fields.
    pub fn field_names(&self) -> Option<Vec<Text>> {
        match self {
            Self::Path(path) => field_names(path),
            Self::Coerce(inner) => inner.1.field_names(),
            _ => None,
        }
    }

    pub fn precedence(&self) -> Precedence {
        match self {
            Self::Or(_) => Precedence::Or,
            Self::And(_) => Precedence::And,
            Self::Binary(operator, _) => operator.precedence(),
            Self::Range(_) | Self::Value(Value::Range(_)) => Precedence::Range,
            Self::Not(_) | Self::Negate(_) | Self::Cast(_) | Self::Coerce(_) => Precedence::Prefix,
            Self::If(..) | Self::Let(..) | Self::For(..) | Self::Return(_) | Self::Throw(_) => Precedence::Statement,
            Self::Break | Self::Continue | Self::Select(_) | Self::Command(_) => Precedence::Statement,
            Self::Search(search) => search.precedence(),
            Self::Closure(_) => Precedence::Statement,
            _ => Precedence::Atom,
        }
    }
}

pub fn field_names(path: &[Part]) -> Option<Vec<Text>> {
    let name = |part: &Part| match part {
        Part::Field(name) => Some(name.clone()),
        _ => None,
    };
    path.iter().map(name).collect()
}
