//! The three kinds of subscription.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Changes, Expr, Live, Partition, Select};

impl Parser<'_> {
    /// After `LIVE`: the query, and the operand of `SINCE`.
    pub fn live(&mut self) -> Result<(Live, Option<Expr>)> {
        let live = if self.eat("CHANGES") {
            Live::Changes(self.changes()?)
        } else {
            self.live_select()?
        };
        self.with_since(live)
    }

    /// A whole text, in which LIVE goes without saying. `select` reads its SELECT.
    pub fn implied_live(&mut self, select: fn(&mut Self) -> Result<Live>) -> Result<(Live, Option<Expr>)> {
        while self.eat(";") {}
        self.eat("LIVE");
        let live = if self.eat("CHANGES") {
            Live::Changes(self.changes()?)
        } else if self.sees("SELECT") {
            select(self)?
        } else {
            return self.fail("Only a SELECT can be live");
        };
        let parsed = self.with_since(live)?;
        let has_ended = self.eat(";");
        while self.eat(";") {}
        if has_ended && !self.peek().is_empty() {
            return self.fail("Only one statement at a time can be live");
        }
        Ok(parsed)
    }

    fn with_since(&mut self, live: Live) -> Result<(Live, Option<Expr>)> {
        if self.sees("SINCE") {
            match &live {
                Live::Plain(_) => return self.fail("SINCE needs SYNC before it"),
                Live::Changes(changes) if changes.cursor.is_some() => {
                    return self.fail("Give CURSOR or SINCE, not both");
                }
                _ => {}
            }
        }
        Ok((live, self.clause("SINCE", Self::expr)?))
    }

    fn select_to_follow(&mut self) -> Result<Select> {
        self.expect("SELECT")?;
        let select = self.select(true)?;
        let unsupported = [
            (select.only, "ONLY"),
            (select.from.len() > 1, "more than one table"),
            (select.indexes.is_some(), "WITH"),
            (!select.split.is_empty(), "SPLIT"),
            (select.timeout.is_some(), "TIMEOUT"),
            (select.explain, "EXPLAIN at the end (write EXPLAIN LIVE SELECT)"),
        ];
        if let Some((_, clause)) = unsupported.iter().find(|(used, _)| *used) {
            return self.unsupported(format_args!("{clause} in a live query"));
        }
        Ok(select)
    }

    /// A SELECT that is kept, whether or not SYNC follows it.
    pub fn implied_sync(&mut self) -> Result<Live> {
        let select = self.select_to_follow()?;
        self.eat("SYNC");
        Ok(Live::Sync(select.into()))
    }

    pub fn live_select(&mut self) -> Result<Live> {
        let select = self.select_to_follow()?;
        if self.eat("SYNC") {
            return Ok(Live::Sync(select.into()));
        }
        if select.group.is_some() || !select.order.is_empty() || select.limit.is_some() || select.start.is_some() {
            return self.fail(
                "GROUP, ORDER, LIMIT and START need a result that is kept: add SYNC at the end of the live query",
            );
        }
        if select.nearest().is_some() {
            return self.fail("The nearest rows are a result that is kept: add SYNC at the end of the live query");
        }
        Ok(Live::Plain(select.into()))
    }

    fn changes(&mut self) -> Result<Changes> {
        self.expect("FOR")?;
        let tables = if self.eat("TABLE") {
            self.list(Self::name)?
        } else if self.eat_any(&["DATABASE", "DB"]) {
            Vec::new()
        } else {
            return self.expected("DATABASE or TABLE");
        };
        let filter = self.clause("WHERE", Self::expr)?;
        let partition = self.clause("PARTITION", |parser| {
            let index = parser.expr()?;
            parser.expect("OF")?;
            Ok(Partition {
                index,
                count: parser.expr()?,
                by: parser
                    .clause("BY", |parser| parser.list(Self::path))?
                    .unwrap_or_default(),
            })
        })?;
        Ok(Changes {
            tables,
            filter,
            partition,
            cursor: self.clause("CURSOR", Self::label)?,
        })
    }
}
