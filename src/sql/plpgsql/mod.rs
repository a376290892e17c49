//! Reads the statements of a PL/pgSQL body. Its expressions and queries stay text, for SQL's own parser.
//!
//! PostgreSQL's parser for these bodies needs a live catalog to tell a record from a scalar, so only its
//! scanner is used.

mod parser;
mod raise;
mod tokens;

pub use parser::parse;

use crate::value::Text;

pub struct Program {
    /// What `#variable_conflict` says, if anything.
    pub variable_conflict: String,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    Declare(Text, DeclaredType),
    /// The end of a block, which had declared so many variables.
    Forget(usize),
    Assign(Text, String),
    /// CASE and ELSIF come to this too.
    If(String, Vec<Statement>, Vec<Statement>),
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

pub enum DeclaredType {
    Named(String),
    /// `%TYPE`
    Like(Vec<Text>),
    Record,
}
