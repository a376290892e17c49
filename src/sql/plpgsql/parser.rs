//! Blocks and statements.

use super::raise::{self, literal};
use super::tokens::Tokens;
use super::{DeclaredType, Handler, Program, Statement};
use crate::error::Result;
use crate::sql::error::unsupported;
use crate::value::Limits;

pub fn parse(body: &str, limits: Limits) -> Result<Program> {
    let mut parser = Parser {
        tokens: Tokens::of(body)?,
        limits,
        depth: 0,
    };
    let mut variable_conflict = String::new();
    while parser.tokens.take("#") {
        let option = parser.tokens.name();
        let value = parser.tokens.name();
        if option == "variable_conflict" {
            variable_conflict = value.into();
        }
    }
    let statements = parser.block()?;
    Ok(Program {
        variable_conflict,
        statements,
    })
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    limits: Limits,
    depth: usize,
}

impl Parser<'_> {
    fn block(&mut self) -> Result<Vec<Statement>> {
        if self.tokens.take("<<") {
            self.tokens.name();
            self.tokens.expect(">>")?;
        }
        let mut statements = Vec::new();
        let mut declared = 0;
        while !self.tokens.take("begin") {
            if !self.tokens.take("declare") {
                statements.push(self.declaration()?);
                declared += 1;
            }
        }
        let body = self.statements()?;
        match self.tokens.take("exception") {
            true => statements.push(Statement::Try(body, self.handlers()?)),
            false => statements.extend(body),
        }
        self.tokens.expect("end")?;
        while !self.tokens.is_at(&[";", ""]) {
            self.tokens.advance();
        }
        self.tokens.take(";");
        statements.push(Statement::Forget(declared));
        Ok(statements)
    }

    fn handlers(&mut self) -> Result<Vec<Handler>> {
        let mut handlers = Vec::new();
        while self.tokens.take("when") {
            let mut prefixes = vec![raise::caught_prefix(&mut self.tokens)?];
            while self.tokens.take("or") {
                prefixes.push(raise::caught_prefix(&mut self.tokens)?);
            }
            self.tokens.expect("then")?;
            let statements = self.statements()?;
            handlers.push(Handler { prefixes, statements });
        }
        Ok(handlers)
    }

    fn declaration(&mut self) -> Result<Statement> {
        let name = self.tokens.name();
        if self.tokens.take("alias") {
            self.tokens.expect("for")?;
            let value = self.tokens.rest_of_statement()?;
            return Ok(Statement::Declare(name, DeclaredType::Record, Some(value)));
        }
        self.tokens.take("constant");
        let written = self.tokens.text_until(&[";", ":=", "=", "default", "not", "%"])?;
        let data_type = match self.tokens.take("%") {
            true if self.tokens.take("rowtype") => DeclaredType::Named(written),
            true => {
                self.tokens.expect("type")?;
                let mut parts = Tokens::of(&written)?;
                let mut names = vec![parts.name()];
                while parts.take(".") {
                    names.push(parts.name());
                }
                DeclaredType::Like(names)
            }
            false if written.eq_ignore_ascii_case("record") => DeclaredType::Record,
            false => DeclaredType::Named(written),
        };
        if self.tokens.is_at(&[":=", "=", "default"]) {
            self.tokens.advance();
            let value = self.tokens.rest_of_statement()?;
            return Ok(Statement::Declare(name, data_type, Some(value)));
        }
        self.tokens.expect(";")?;
        Ok(Statement::Declare(name, data_type, None))
    }

    fn statements(&mut self) -> Result<Vec<Statement>> {
        self.depth += 1;
        self.limits.check_depth(self.depth)?;
        let mut statements = Vec::new();
        while !self
            .tokens
            .is_at(&["end", "else", "elsif", "elseif", "when", "exception"])
        {
            if self.tokens.is_at(&["declare", "begin", "<<"]) {
                statements.extend(self.block()?);
            } else {
                statements.extend(self.statement()?);
            }
        }
        self.depth -= 1;
        Ok(statements)
    }

    /// `None` for one that has no effect on the result.
    fn statement(&mut self) -> Result<Option<Statement>> {
        let tokens = &mut self.tokens;
        if matches!(tokens.ahead(1), ":=" | "=") {
            let name = tokens.name();
            tokens.advance();
            return Ok(Some(Statement::Assign(name, tokens.rest_of_statement()?)));
        }
        if tokens.is_at(&["select", "with"]) {
            return self.select_into().map(Some);
        }
        let word = tokens.advance().to_ascii_lowercase();
        Ok(Some(match word.as_str() {
            "if" => self.branches(&["elsif", "elseif"], None, "if")?,
            "case" => {
                let subject = Some(tokens.text_until(&["when"])?).filter(|text| !text.is_empty());
                tokens.expect("when")?;
                self.branches(&["when"], subject.as_deref(), "case")?
            }
            "return" if tokens.take("query") => {
                if tokens.is_at(&["execute"]) {
                    return Err(tokens.unexpected());
                }
                Statement::ReturnQuery(tokens.rest_of_statement()?)
            }
            "return" => {
                let is_next = tokens.take("next");
                let value = Some(tokens.rest_of_statement()?).filter(|text| !text.is_empty());
                if is_next {
                    Statement::ReturnNext(value)
                } else {
                    Statement::Return(value)
                }
            }
            "perform" => Statement::Query {
                text: format!("SELECT {}", tokens.rest_of_statement()?),
                into: Vec::new(),
                is_strict: false,
            },
            "get" => {
                tokens.rest_of_statement()?;
                Statement::Diagnostics
            }
            "raise" => return raise::parse(tokens),
            "null" => {
                tokens.expect(";")?;
                return Ok(None);
            }
            _ => {
                return Err(unsupported(format_args!(
                    "The PL/pgSQL statement {}",
                    word.to_uppercase()
                )));
            }
        }))
    }

    /// The rest of an IF or a CASE, from its first condition on.
    fn branches(&mut self, next_words: &[&str], subject: Option<&str>, kind: &str) -> Result<Statement> {
        let mut branches = Vec::new();
        loop {
            let condition = self.tokens.text_until(&["then"])?;
            self.tokens.advance();
            let condition = match subject {
                Some(subject) => format!("({subject}) IN ({condition})"),
                None => condition,
            };
            branches.push((condition, self.statements()?));
            if !self.tokens.is_at(next_words) {
                break;
            }
            self.tokens.advance();
        }
        let mut otherwise = match self.tokens.take("else") {
            true => self.statements()?,
            false if kind == "case" => vec![Statement::Raise {
                sqlstate: "20000".into(),
                message: vec![literal("case not found")],
            }],
            false => Vec::new(),
        };
        for word in ["end", kind, ";"] {
            self.tokens.expect(word)?;
        }
        self.limits.check_depth(self.depth + branches.len())?;
        for (condition, then) in branches.into_iter().rev() {
            otherwise = vec![Statement::If(condition, then, otherwise)];
        }
        Ok(otherwise.remove(0))
    }

    /// INTO may stand almost anywhere in the query.
    fn select_into(&mut self) -> Result<Statement> {
        let before = self.tokens.text_until(&["into", ";"])?;
        self.tokens.expect("into")?;
        let is_strict = self.tokens.take("strict");
        let mut into = vec![self.tokens.name()];
        while self.tokens.take(",") {
            into.push(self.tokens.name());
        }
        let text = format!("{before} {}", self.tokens.rest_of_statement()?);
        Ok(Statement::Query { text, into, is_strict })
    }
}
