//! Blocks and statements.

use super::raise::{self, literal};
use super::tokens::Tokens;
use super::{DeclaredType, Program, Statement};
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
                self.declaration(&mut statements)?;
                declared += 1;
            }
        }
        statements.extend(self.statements()?);
        if self.tokens.is_at(&["exception"]) {
            return Err(unsupported("An EXCEPTION clause"));
        }
        self.tokens.expect("end")?;
        while !self.tokens.is_at(&[";", ""]) {
            self.tokens.advance();
        }
        self.tokens.take(";");
        statements.push(Statement::Forget(declared));
        Ok(statements)
    }

    fn declaration(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        let name = self.tokens.name();
        if self.tokens.take("alias") {
            self.tokens.expect("for")?;
            statements.push(Statement::Declare(name.clone(), DeclaredType::Record));
            statements.push(Statement::Assign(name, self.tokens.rest_of_statement()?));
            return Ok(());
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
        statements.push(Statement::Declare(name.clone(), data_type));
        if self.tokens.is_at(&[":=", "=", "default"]) {
            self.tokens.advance();
            statements.push(Statement::Assign(name, self.tokens.rest_of_statement()?));
            return Ok(());
        }
        self.tokens.expect(";")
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
