//! A body as a list of tokens, and a position in it.

use crate::error::{Error, Result};
use crate::sql::error::{self, unsupported};
use crate::value::Text;

pub struct Tokens<'a> {
    text: &'a str,
    /// The bytes of each.
    spans: Vec<(usize, usize)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn of(text: &'a str) -> Result<Self> {
        let scanned = pg_query::scan(text).map_err(|failure| error::error(error::SYNTAX_ERROR, failure))?;
        let spans = scanned
            .tokens
            .iter()
            .map(|token| (token.start as usize, token.end as usize));
        let is_code = |(start, end): &(usize, usize)| {
            let token = text.get(*start..*end).unwrap_or("--");
            !token.starts_with("--") && !token.starts_with("/*")
        };
        Ok(Self {
            text,
            spans: spans.filter(is_code).collect(),
            next: 0,
        })
    }

    /// The token that is so far ahead, or nothing at the end.
    pub fn ahead(&self, distance: usize) -> &'a str {
        let span = self.spans.get(self.next + distance);
        span.map_or("", |(start, end)| &self.text[*start..*end])
    }

    pub fn is_at(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.ahead(0).eq_ignore_ascii_case(word))
    }

    pub fn advance(&mut self) -> &'a str {
        let token = self.ahead(0);
        self.next += 1;
        token
    }

    pub fn take(&mut self, word: &str) -> bool {
        let is_there = self.is_at(&[word]);
        self.next += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(word) {
            Ok(())
        } else {
            Err(self.unexpected())
        }
    }

    pub fn unexpected(&self) -> Error {
        unsupported(format_args!(
            "`{}` at this place in PL/pgSQL",
            self.ahead(0).to_uppercase()
        ))
    }

    pub fn name(&mut self) -> Text {
        let token = self.advance();
        match token.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')) {
            Some(quoted) => quoted.replace("\"\"", "\"").into(),
            None => token.to_ascii_lowercase().into(),
        }
    }

    /// The text up to the first of these words that is outside parentheses and outside a CASE.
    pub fn text_until(&mut self, words: &[&str]) -> Result<String> {
        let first = self.next;
        let mut depth = 0usize;
        while depth > 0 || !self.is_at(words) {
            if self.ahead(0).is_empty() {
                return Err(self.unexpected());
            }
            let is_field = self.next > first && self.text[..self.spans[self.next - 1].1].ends_with('.');
            if self.is_at(&["(", "["]) || (self.is_at(&["case"]) && !is_field) {
                depth += 1;
            } else if self.is_at(&[")", "]"]) || (self.is_at(&["end"]) && !is_field) {
                depth = depth.saturating_sub(1);
            }
            self.next += 1;
        }
        Ok(match self.spans.get(first..self.next).unwrap_or_default() {
            [] => String::new(),
            all => self.text[all[0].0..all[all.len() - 1].1].into(),
        })
    }

    /// The rest of a statement, and its semicolon.
    pub fn rest_of_statement(&mut self) -> Result<String> {
        let text = self.text_until(&[";"])?;
        self.next += 1;
        Ok(text)
    }
}
