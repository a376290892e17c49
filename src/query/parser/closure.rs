//! Closures.

use super::Parser;
use crate::error::Result;
use crate::query::Kind;
use crate::query::syntax::{Expr, Lambda};
use crate::value::Text;

impl Parser<'_> {
    pub fn closure(&mut self) -> Result<Expr> {
        if !self.sees("| $") && !self.sees("| |") {
            return self.unsupported("generated records (`|table:10|`)");
        }
        self.expect("|")?;
        let params = self.list_until("|", Self::closure_param)?;
        let returns = self.clause("->", Self::kind)?;
        let body = if returns.is_some() { self.block()? } else { self.expr()? };
        Ok(Expr::Closure(Lambda::new(params, returns, body).into()))
    }

    fn closure_param(&mut self) -> Result<(Text, Kind)> {
        let name = self.param_name()?;
        if !self.eat(":") {
            return Ok((name, Kind::Any));
        }
        // A `|` ends the list, so a choice of types stands in angle brackets.
        if !self.eat("<") {
            return Ok((name, self.nested(Self::single_kind)?));
        }
        let kind = self.kind()?;
        self.expect(">")?;
        Ok((name, kind))
    }
}
