//! A definition in which expressions stand for names, as in `DEFINE TABLE $name`.
//!
//! It is kept as text with holes. To run it, each hole is filled with its value, quoted, and the text is parsed.
//! So the syntax tree of a definition, which is also what is stored, has only plain names.

use std::fmt::{Display, Formatter, Result};

use super::Expr;
use super::print::item;

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub pieces: Vec<Piece>,
    pub only_reads: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Hole(Hole, Expr),
}

/// What an expression stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hole {
    Name,
    Path,
    Comment,
}

impl Template {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Hole(_, operand) => Some(operand),
            Piece::Text(_) => None,
        })
    }
}

impl Display for Template {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(text),
            Piece::Hole(_, operand @ Expr::Param(_)) => operand.fmt(f),
            Piece::Hole(_, operand) => write!(f, "({})", item(operand)),
        })
    }
}
