//! The places in a definition where an expression may stand for a name.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Command, Expr, Hole, Part, Path, Piece, Template};
use crate::value::{RecordId, Text};

/// A random name that stands in for an expression until its statement has been read.
pub struct Placeholder {
    name: Text,
    hole: Hole,
    operand: Expr,
}

impl Parser<'_> {
    /// Reads a statement, and makes a template of it if it has any holes.
    pub fn with_holes(&mut self, statement: fn(&mut Self) -> Result<Command>) -> Result<Command> {
        let outer = std::mem::take(&mut self.holes);
        let command = statement(self)?;
        let mut holes = std::mem::replace(&mut self.holes, outer);
        if holes.is_empty() {
            return Ok(command);
        }
        let printed = command.to_string();
        self.check_room(holes.len() * printed.len(), "This definition has too many params")?;
        // A clause that is given twice is printed once, so its first hole is gone.
        holes.retain(|hole| printed.contains(hole.name.as_str()));
        holes.sort_by_cached_key(|hole| printed.find(hole.name.as_str()));
        let mut pieces = Vec::new();
        let mut rest = printed.as_str();
        for Placeholder { name, hole, operand } in holes {
            let spelled = match hole {
                Hole::Comment => format!("'{name}'"),
                Hole::Name | Hole::Path => name.to_string(),
            };
            let Some((before, after)) = rest.split_once(&spelled) else {
                return self.unsupported("a param in this part of a definition");
            };
            pieces.push(Piece::Text(before.into()));
            pieces.push(Piece::Hole(hole, operand));
            rest = after;
        }
        if pieces.is_empty() {
            return Ok(command);
        }
        pieces.push(Piece::Text(rest.into()));
        let only_reads = command.only_reads();
        Ok(Command::Template(Template { pieces, only_reads }))
    }

    /// The name of a definition.
    pub fn defined_name(&mut self) -> Result<Text> {
        if self.sees_expression() {
            self.hole(Hole::Name)
        } else {
            self.name()
        }
    }

    /// The path of a field, or of an index's column.
    pub fn defined_path(&mut self) -> Result<Path> {
        if self.sees_expression() {
            Ok(vec![Part::Field(self.hole(Hole::Path)?)])
        } else {
            self.path()
        }
    }

    pub fn comment_text(&mut self) -> Result<Text> {
        if self.sees_expression() && !self.peek().starts_with(['\'', '"']) {
            self.hole(Hole::Comment)
        } else {
            self.string()
        }
    }

    /// Whether a param, a string, a bracket or a call comes next, and so no plain name.
    fn sees_expression(&mut self) -> bool {
        let rest = self.peek();
        rest.starts_with(['$', '(', '\'', '"']) || rest[self.word_here().len()..].starts_with("::")
    }

    fn hole(&mut self, hole: Hole) -> Result<Text> {
        let operand = self.expr()?;
        let name: Text = format!("hole{}", RecordId::random_key()).into();
        self.holes.push(Placeholder {
            name: name.clone(),
            hole,
            operand,
        });
        Ok(name)
    }
}
