//! What a table keeps by itself: `AS SELECT` and `CHANGEFEED`, and the statement that reads the latter.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{Changefeed, Command, Select, ShowChanges};

impl Parser<'_> {
    /// After `AS`.
    pub fn view(&mut self) -> Result<Select> {
        let is_bracketed = self.eat("(");
        self.expect("SELECT")?;
        let start = self.at;
        let select = self.nested(|parser| parser.select(false))?;
        if is_bracketed {
            self.expect(")")?;
        }
        if select.tables().count() != select.from.len() {
            return self.fail_at(start, "A view's FROM takes only the names of tables");
        }
        let allowed = Select {
            projection: select.projection.clone(),
            from: select.from.clone(),
            filter: select.filter.clone(),
            group: select.group.clone(),
            ..Select::default()
        };
        if select != allowed {
            return self.fail_at(
                start,
                "A view takes only fields, FROM, WHERE and GROUP. Put other clauses in the queries that read it",
            );
        }
        Ok(select)
    }

    /// After `CHANGEFEED`.
    pub fn changefeed(&mut self) -> Result<Changefeed> {
        Ok(Changefeed {
            retention: self.duration()?,
            original: self.eat("INCLUDE ORIGINAL"),
        })
    }

    /// After `SHOW CHANGES`.
    pub fn show_changes(&mut self) -> Result<Command> {
        let table = if self.eat_any(&["FOR DATABASE", "FOR DB"]) {
            None
        } else if self.eat("FOR TABLE") {
            Some(self.name()?)
        } else {
            return self.expected("FOR TABLE or FOR DATABASE");
        };
        self.expect("SINCE")?;
        Ok(Command::Show(ShowChanges {
            table,
            since: self.expr()?,
            limit: self.clause("LIMIT", Self::expr)?,
        }))
    }
}
