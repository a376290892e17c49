//! The three kinds of subscription.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Changes, Expr, Live, Partition};

impl Parser<'_> {
    /// After `LIVE`: the query, and the operand of `SINCE`.
    pub fn live(&mut self) -> Result<(Live, Option<Expr>)> {
        let live = if self.eat("CHANGES") {
            Live::Changes(self.changes()?)
        } else {
            self.live_select()?
        };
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

    fn live_select(&mut self) -> Result<Live> {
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
