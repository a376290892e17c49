//! `DEFINE EVENT`.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{DefineEvent, Definition, Detached, Expr};

impl Parser<'_> {
    pub fn event(&mut self) -> Result<Definition> {
        let mut event = DefineEvent {
            name: self.defined_name()?,
            table: self.on_table()?,
            detached: None,
            when: Expr::TRUE,
            then: Vec::new(),
            comment: None,
        };
        loop {
            if self.eat("WHEN") {
                event.when = self.expr()?;
            } else if self.eat("THEN") {
                event.then = self.list(Self::expr)?;
            } else if self.eat("ASYNC") {
                event.detached = Some(self.detached()?);
            } else if let Some(detached) = &mut event.detached
                && (self.sees("RETRY") || self.sees("MAXDEPTH"))
            {
                self.detached_clauses(detached)?;
            } else if !self.comment(&mut event.comment)? {
                break;
            }
        }
        if event.then.is_empty() {
            return self.expected("THEN");
        }
        Ok(Definition::Event(event))
    }

    /// After `ASYNC`.
    pub fn detached(&mut self) -> Result<Detached> {
        let mut detached = Detached {
            retries: 1,
            max_depth: 3,
        };
        self.detached_clauses(&mut detached)?;
        Ok(detached)
    }

    fn detached_clauses(&mut self, detached: &mut Detached) -> Result<()> {
        loop {
            if self.eat("RETRY") {
                detached.retries = self.small_number()?;
            } else if self.eat("MAXDEPTH") {
                detached.max_depth = self.small_number()?;
            } else {
                return Ok(());
            }
        }
    }

    fn small_number(&mut self) -> Result<u16> {
        let digits = self.peek_word();
        let Ok(number) = digits.parse() else {
            return self.expected("a whole number up to 65535");
        };
        self.at += digits.len();
        Ok(number)
    }
}
