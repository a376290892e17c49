//! `jsonpath`: its syntax tree, and its text. A datum holds the text, in the form that PostgreSQL prints.

mod lexer;
mod parser;
mod print;

use std::sync::Arc;

use strum::{Display, EnumString};

use super::Json;

#[derive(Debug)]
pub struct Path {
    pub is_strict: bool,
    pub root: Expr,
}

#[derive(Debug)]
pub enum Expr {
    /// `$`
    Root,
    /// `@`
    Current,
    Last,
    Variable(Arc<str>),
    Literal(Json),
    Access(Box<Expr>, Vec<Step>),
    Signed {
        is_negative: bool,
        operand: Box<Expr>,
    },
    Binary(Operator, Box<Expr>, Box<Expr>),
    Not(Box<Expr>),
    IsUnknown(Box<Expr>),
    Exists(Box<Expr>),
    LikeRegex {
        operand: Box<Expr>,
        pattern: Arc<str>,
        flags: String,
    },
}

#[derive(Debug)]
pub enum Step {
    Key(Arc<str>),
    /// `.*`
    AnyKey,
    /// `[*]`
    AnyElement,
    /// Each is an index, or the first and the last of a range.
    Elements(Vec<(Expr, Option<Expr>)>),
    /// `.**`, with its first and last level. [`LAST_LEVEL`] stands for `last`.
    Descendants(u32, u32),
    Filter(Expr),
    Method(Method),
}

pub const LAST_LEVEL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Method {
    Type,
    Size,
    Abs,
    Floor,
    Ceiling,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
pub enum Operator {
    #[strum(to_string = "||")]
    Or,
    #[strum(to_string = "&&")]
    And,
    #[strum(to_string = "==")]
    Equal,
    #[strum(to_string = "!=", serialize = "<>")]
    NotEqual,
    #[strum(to_string = "<")]
    Less,
    #[strum(to_string = "<=")]
    LessOrEqual,
    #[strum(to_string = ">")]
    Greater,
    #[strum(to_string = ">=")]
    GreaterOrEqual,
    #[strum(to_string = "starts with")]
    StartsWith,
    #[strum(to_string = "+")]
    Add,
    #[strum(to_string = "-")]
    Subtract,
    #[strum(to_string = "*")]
    Multiply,
    #[strum(to_string = "/")]
    Divide,
    #[strum(to_string = "%")]
    Remainder,
}

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Sign,
    Primary,
}

impl Operator {
    fn precedence(self) -> Precedence {
        match self {
            Self::Or => Precedence::Or,
            Self::And => Precedence::And,
            Self::Add | Self::Subtract => Precedence::Sum,
            Self::Multiply | Self::Divide | Self::Remainder => Precedence::Product,
            _ => Precedence::Comparison,
        }
    }
}

impl Expr {
    /// Whether it is true, false or unknown, rather than a sequence of values.
    pub fn is_predicate(&self) -> bool {
        match self {
            Self::Binary(operator, ..) => operator.precedence() <= Precedence::Comparison,
            Self::Not(_) | Self::IsUnknown(_) | Self::Exists(_) | Self::LikeRegex { .. } => true,
            _ => false,
        }
    }
}
