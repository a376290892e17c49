//! Cuts a script into statements as it is read, so that a file of any size takes little memory.

use std::io::{BufRead, Read};

use super::lexer::{Lexer, Token, is_word};
use super::limits::LIMITS;
use crate::error::{Error, Result, bail};
use crate::query::parse;
use crate::query::syntax::Statement;
use crate::value::Limits;

/// For a line, a statement or a transaction.
pub const LARGEST: usize = 256 << 20;

/// One statement's text, without the comments before it or the `;` after it.
#[derive(Default)]
pub struct Piece {
    pub text: String,
    /// From 1.
    pub line: usize,
    /// How many characters come before it on its line.
    indent: usize,
    /// Its `;` was seen.
    pub is_closed: bool,
}

impl Piece {
    /// Whether it starts with one of `keywords`.
    pub fn is(&self, keywords: &[&str]) -> bool {
        let (word, rest) = self
            .text
            .split_at(self.text.find(|c| !is_word(c)).unwrap_or(self.text.len()));
        !rest.starts_with(':') && keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
    }

    /// An error gives the line and column in the script.
    pub fn parse_within(&self, limits: Limits) -> Result<Vec<Statement>> {
        let in_place = || ["\n".repeat(self.line - 1), " ".repeat(self.indent)].concat() + &self.text;
        parse(&self.text, limits).or_else(|_| parse(&in_place(), limits))
    }

    pub fn parse(&self) -> Result<Vec<Statement>> {
        self.parse_within(LIMITS)
    }
}

pub struct Statements<R> {
    input: R,
    line: String,
    number: usize,
    /// How far `line` has been read, in bytes and in characters.
    at: usize,
    column: usize,
    /// The first line ended in CRLF, so one within a string is a line break too. Otherwise it is data.
    is_crlf: bool,
}

impl<R: BufRead> Statements<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            line: String::new(),
            number: 0,
            at: 0,
            column: 0,
            is_crlf: false,
        }
    }

    /// False at the end of the input.
    fn next_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        self.at = 0;
        self.column = 0;
        let number = self.number;
        let length = (&mut self.input)
            .take(LARGEST as u64 + 1)
            .read_line(&mut self.line)
            .map_err(|error| {
                Error::invalid(format_args!(
                    "Cannot read line {number}: {error}. A script must be text, saved as UTF-8"
                ))
            })?;
        if length > LARGEST {
            bail!("Line {number} is longer than 256 MiB. Split it");
        }
        if self.line.ends_with("\r\n") && (self.is_crlf || number == 1) {
            self.is_crlf = true;
            self.line.remove(length - 2);
        }
        self.at = self.line.len() - self.line.trim_start_matches('\u{feff}').len();
        Ok(length > 0)
    }

    fn next_piece(&mut self) -> Result<Option<Piece>> {
        let mut piece = Piece::default();
        let mut lexer = Lexer::default();
        let mut opened = 0;
        while self.at < self.line.len() || self.next_line()? {
            if !lexer.is_open() {
                opened = self.number;
            }
            let (token, length) = lexer.next(&self.line[self.at..]);
            let text = &self.line[self.at..self.at + length];
            if piece.text.is_empty() {
                piece.line = self.number;
                piece.indent = self.column;
            }
            self.at += length;
            self.column += text.chars().count();
            match token {
                Token::Blank | Token::End if piece.text.is_empty() => {}
                Token::End => {
                    return Ok(Some(Piece {
                        is_closed: true,
                        ..piece
                    }));
                }
                Token::Blank | Token::Code => piece.text.push_str(text),
            }
            if piece.text.len() > LARGEST {
                bail!(
                    "The statement at line {} is longer than 256 MiB. Is a quote or a bracket left open?",
                    piece.line
                );
            }
        }
        if piece.text.is_empty() && lexer.is_open() {
            bail!("The comment at line {opened} is not closed");
        }
        piece.text.truncate(piece.text.trim_end().len());
        Ok(Some(piece).filter(|piece| !piece.text.is_empty()))
    }
}

impl<R: BufRead> Iterator for Statements<R> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let statements = [
            r#"RETURN ['a;\'', "b;\\", `c;`, t:⟨d;⟩]"#,
            "RETURN 1 -- it's;\n + 2 /* ; \n ' */ # ;\n // ;\n",
            "IF a { RETURN 1; } ELSE { RETURN ';}'; }",
            r"RETURN /[;'(]\/x/",
            "RETURN a = /'/",
            "SELECT value / 2, $value/2, a.value/2, (1)/2 FROM t",
            "RETURN 'two\nlines;' + '/'",
        ];
        let script = format!("\u{feff}-- a comment;\r\n;{};", statements.join("; /* ; */ "));
        let pieces: Vec<Piece> = Statements::new(script.as_bytes()).map(Result::unwrap).collect();
        assert_eq!(
            pieces.iter().map(|piece| piece.text.as_str()).collect::<Vec<_>>(),
            statements
        );
        assert_eq!(
            pieces.iter().map(|piece| piece.line).collect::<Vec<_>>(),
            [2, 2, 6, 6, 6, 6, 6]
        );
    }
}
