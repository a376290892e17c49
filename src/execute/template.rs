//! Runs a definition in which params stand for names.

use super::Runner;
use crate::error::{Result, bail};
use crate::query::projection::names_fields;
use crate::query::syntax::{Expr, Hole, PathText, Piece, Statement, Template};
use crate::query::{Scope, Source, parse};
use crate::value::Value;
use crate::value::text::{Name, Quoted};

impl Runner<'_> {
    pub(super) fn run_template(&self, template: &Template, scope: &Scope) -> Result<Value> {
        let mut text = String::new();
        for piece in &template.pieces {
            match piece {
                Piece::Text(piece) => text.push_str(piece),
                Piece::Hole(hole, operand) => text.push_str(&filled(*hole, operand, scope)?),
            }
            scope.budget().limits.check_size(text.len())?;
        }
        match &parse(&text, scope.budget().limits)?[..] {
            [Statement::Expr(Expr::Command(command))] => self.command(command, scope),
            _ => bail!("These names do not make a definition"),
        }
    }
}

/// The operand's value, quoted so that it can be nothing but what the hole is for.
fn filled(hole: Hole, operand: &Expr, scope: &Scope) -> Result<String> {
    let value = match operand {
        Expr::Call(_, args) if hole == Hole::Path && names_fields(operand) => scope.eval(&args[0])?,
        _ => scope.eval(operand)?,
    };
    let text = |value: &Value| match value {
        Value::Table(name) => Ok(name.to_string()),
        _ if let Some(text) = value.as_text() => Ok(text.to_owned()),
        _ => bail!(
            "Expected text for `{operand}` in a definition, but found {}",
            value.brief()
        ),
    };
    match hole {
        Hole::Name => text(&value).map(|name| Name(&name).to_string()),
        Hole::Comment if value.is_none() => Ok("NONE".into()),
        Hole::Comment => text(&value).map(|comment| Quoted(&comment).to_string()),
        Hole::Path => {
            let mut paths = Vec::new();
            for path in value.elements() {
                paths.push(PathText(&scope.path_from(&text(path)?)?).to_string());
            }
            Ok(paths.join(", "))
        }
    }
}
