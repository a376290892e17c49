//! The top of a query: where each statement ends, and which kind it is.

use std::sync::Arc;

use super::Parser;
use super::write::can_explain;
use crate::error::Result;
use crate::query::syntax::{Command, Expr, Statement, Verb};

const UNSUPPORTED_STATEMENTS: &[(&str, &str)] = &[("SLEEP", "SLEEP"), ("ACCESS", "access grants")];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.peek().is_empty() {
                return Ok(statements);
            }
            let start = self.at;
            let word = self.word_here();
            let is_bracketed = self.sees("(");
            let statement = self.statement()?;
            let ended = self.sees(";") || self.peek().is_empty();
            // A misspelt keyword reads as a field, and `SELEC * FROM` as a product of two.
            let misspelt = match &statement {
                Statement::Expr(Expr::Path(path)) => path.len() == 1,
                Statement::Expr(Expr::Binary(_, operands)) => !ended && operands[0] == Expr::field(word),
                _ => false,
            };
            if misspelt && !word.is_empty() {
                return self.fail_at(start, format_args!("`{word:.40}` is not a statement"));
            }
            if !ended {
                return self.expected("`;` or the end of the query");
            }
            if let Statement::Expr(expr) = &statement
                && !is_bracketed
            {
                // The last statement may well ask a question, such as `$auth.role = 'admin'`.
                let is_question = self.is_after_last_statement() && !matches!(expr, Expr::If(..) | Expr::Block(_));
                self.refuse_assignment(
                    start,
                    if is_question {
                        expr.assigned_variable()
                    } else {
                        expr.idle_assignment()
                    },
                )?;
            }
            statements.push(statement);
        }
    }

    /// Whether no statement follows, in the block or in the query.
    pub fn is_after_last_statement(&self) -> bool {
        self.looking(|parser| {
            while parser.eat(";") {}
            parser.peek().is_empty() || parser.sees("}")
        })
    }

    pub fn refuse_assignment(&self, at: usize, variable: Option<&str>) -> Result<()> {
        match variable {
            Some(name) if !self.is_stored => self.fail_at(
                at,
                format_args!("Write `LET ${name:.40} = …` to set a variable. To compare it, put RETURN in front"),
            ),
            _ => Ok(()),
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        self.refuse(UNSUPPORTED_STATEMENTS)?;
        if let Some(statement) = self.eat_one_of(&[
            ("BEGIN", Statement::Begin),
            ("COMMIT", Statement::Commit),
            ("CANCEL", Statement::Cancel),
        ]) {
            self.eat("TRANSACTION");
            return Ok(statement);
        }
        Ok(if self.eat("USE") {
            let mut name_after = |keywords| {
                if self.eat_any(keywords) {
                    self.name().map(Some)
                } else {
                    Ok(None)
                }
            };
            let namespace = name_after(&["NS", "NAMESPACE"])?;
            let database = name_after(&["DB", "DATABASE"])?;
            if namespace.is_none() && database.is_none() {
                return self.expected("NS or DB");
            }
            Statement::Use { namespace, database }
        } else if self.eat("OPTION") {
            self.expect("IMPORT")?;
            Statement::Import(self.eat_one_of(&[("= true", true), ("= false", false)]).unwrap_or(true))
        } else if self.eat("KILL") {
            Statement::Kill(self.expr()?)
        } else if self.eat("SHOW CHANGES") {
            Statement::Expr(Expr::Command(Box::new(self.show_changes()?)))
        } else if self.eat("INFO FOR LIVE") {
            Statement::InfoLive
        } else if self.eat("LIVE") {
            let (live, since) = self.live()?;
            Statement::Live(live.into(), since)
        } else if self.eat("EXPLAIN LIVE") {
            Statement::ExplainLive(self.live()?.0.into())
        } else if self.eat("EXPLAIN") {
            self.refuse(&[("ANALYZE", "EXPLAIN ANALYZE"), ("FORMAT", "EXPLAIN FORMAT")])?;
            let start = self.at;
            let mut explained = self.expr()?;
            match &mut explained {
                Expr::Select(select) => Arc::make_mut(select).explain = true,
                Expr::Command(command) if matches!(&**command, Command::Write(write) if can_explain(&write.verb)) => {
                    if let Command::Write(write) = &mut **command {
                        write.explain = true;
                    }
                }
                _ => return self.fail_at(start, "EXPLAIN takes SELECT, UPDATE, UPSERT, DELETE or LIVE"),
            }
            Statement::Expr(explained)
        } else {
            Statement::Expr(self.expr()?)
        })
    }

    /// A statement that may also stand inside an expression, if one starts here.
    pub fn data_statement(&mut self) -> Result<Option<Expr>> {
        self.refuse(&[
            ("LIVE SELECT", "LIVE inside another statement"),
            ("function (", "scripting"),
        ])?;
        if self.eat("SELECT") {
            return Ok(Some(Expr::Select(self.select(false)?.into())));
        }
        let verbs = [
            ("CREATE", Verb::Create),
            ("UPDATE", Verb::Update),
            ("UPSERT", Verb::Upsert),
            ("DELETE", Verb::Delete),
        ];
        let command = if let Some(verb) = self.eat_one_of(&verbs) {
            Command::Write(self.write(verb)?)
        } else if self.eat("INSERT") {
            Command::Write(self.insert()?)
        } else if self.eat("RELATE") {
            return self.relate().map(Some);
        } else if self.eat("DEFINE") {
            self.with_holes(Self::define)?
        } else if self.eat("REMOVE") {
            self.with_holes(Self::remove)?
        } else if self.starts_alter() {
            self.with_holes(Self::alter)?
        } else if self.eat("REBUILD INDEX") {
            self.with_holes(Self::rebuild)?
        } else if self.eat("INFO FOR") {
            self.with_holes(Self::info)?
        } else {
            return Ok(None);
        };
        Ok(Some(Expr::Command(Box::new(command))))
    }
}
