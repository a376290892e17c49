//! Reads the statements of a PL/pgSQL body. Its expressions and queries stay text, for SQL's own parser.
//!
//! PostgreSQL's parser for these bodies needs a live catalog to tell a record from a scalar, so only its
//! scanner is used.

mod parser;
mod raise;
mod tokens;

pub use parser::parse;

use crate::value::Text;

/// The variable that a handler has for its error. Reading it raises that error again.
pub const CAUGHT_ERROR: &str = "caught error";

pub struct Program {
    /// What `#variable_conflict` says, if anything.
    pub variable_conflict: String,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    /// With its first value, which cannot name the variable itself.
    Declare(Text, DeclaredType, Option<String>),
    /// The end of a block, which had declared so many variables.
    Forget(usize),
    Assign(Text, String),
    /// CASE and ELSIF come to this too.
    If(String, Vec<Statement>, Vec<Statement>),
    /// The statements of a block, and its EXCEPTION clause.
    Try(Vec<Statement>, Vec<Handler>),
    /// `GET DIAGNOSTICS`
    Diagnostics,
    /// `SELECT … INTO`, or PERFORM.
    Query {
        text: String,
        into: Vec<Text>,
        is_strict: bool,
    },
    Return(Option<String>),
    ReturnNext(Option<String>),
    ReturnQuery(String),
    /// An exception, with the expressions that its message is joined from.
    Raise {
        sqlstate: Text,
        message: Vec<String>,
    },
}

pub struct Handler {
    /// It catches a SQLSTATE that starts with one of these. That of OTHERS is empty.
    pub prefixes: Vec<Text>,
    pub statements: Vec<Statement>,
}

pub enum DeclaredType {
    Named(String),
    /// `%TYPE`
    Like(Vec<Text>),
    Record,
}

impl Statement {
    /// Itself, and the statements within it at any depth.
    pub fn walk(&self) -> Vec<&Self> {
        let within: Vec<&Self> = match self {
            Self::If(_, then, otherwise) => then.iter().chain(otherwise).collect(),
            Self::Try(statements, handlers) => {
                let of_handlers = handlers.iter().flat_map(|handler| &handler.statements);
                statements.iter().chain(of_handlers).collect()
            }
            _ => Vec::new(),
        };
        std::iter::once(self)
            .chain(within.into_iter().flat_map(Self::walk))
            .collect()
    }

    /// Whether more than one way leads through it to the next statement.
    pub fn has_several_ways(&self) -> bool {
        self.ways() > 1
    }

    fn ways(&self) -> usize {
        let through = |statements: &[Self]| statements.iter().map(Self::ways).fold(1, usize::saturating_mul);
        match self {
            Self::Return(_) | Self::Raise { .. } => 0,
            Self::If(_, then, otherwise) => through(then).saturating_add(through(otherwise)),
            Self::Try(statements, handlers) => {
                let of_handlers = handlers.iter().map(|handler| through(&handler.statements));
                of_handlers.fold(through(statements), usize::saturating_add)
            }
            _ => 1,
        }
    }
}

impl Handler {
    pub fn catches_all(&self) -> bool {
        self.prefixes.iter().any(|prefix| prefix.is_empty())
    }
}
