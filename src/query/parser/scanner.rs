//! The parser's place in the text: words, punctuation, names, lists and errors.

use std::fmt::Display;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::template::Placeholder;
use crate::error::{Cause, Error, Result};
use crate::meter::HeapMark;
use crate::query::syntax::Search;
use crate::value::text::is_word_byte;
use crate::value::{Limits, Text};

pub struct Parser<'a> {
    text: &'a str,
    /// A byte offset, always between characters.
    pub at: usize,
    depth: usize,
    /// How deep the tree goes that has been read since the last `nested` began.
    deepest: usize,
    pub limits: Limits,
    /// Nobody will read the errors, so they are not rendered.
    pub quiet: bool,
    pub in_rule: bool,
    /// The text is a stored definition, which must open even if it would be refused today.
    pub is_stored: bool,
    /// What the regular expressions so far weigh, which is far more than their text.
    pub compiled: usize,
    /// The strings in double quotes that no SELECT has claimed yet.
    pub double_quoted: Vec<Text>,
    /// The expressions that stand for names in the definition that is being read.
    pub holes: Vec<Placeholder>,
    /// The calls such as `search::score(1)` that no SELECT has claimed yet.
    pub outcomes: Vec<Arc<Search>>,
    /// The tree can be hundreds of times the size of its text.
    heap: HeapMark,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, limits: Limits) -> Self {
        let heap = HeapMark::here();
        Self {
            text,
            at: 0,
            depth: 0,
            deepest: 0,
            limits,
            quiet: false,
            in_rule: false,
            is_stored: false,
            compiled: 0,
            double_quoted: Vec::new(),
            holes: Vec::new(),
            outcomes: Vec::new(),
            heap,
        }
    }

    pub fn whole<T>(text: &'a str, limits: Limits, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::new(text, limits).finish(rule)
    }

    /// For a value that came as text. It leaves no room for regular expressions, which are slow to compile.
    pub fn quietly<T>(text: &'a str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let limits = Limits::default();
        Self {
            quiet: true,
            compiled: limits.size,
            ..Self::new(text, limits)
        }
        .finish(rule)
        .ok()
    }

    /// Parses text that stood in a string, as deep as that string is.
    pub fn within<'b, T>(&mut self, text: &'b str, rule: impl FnOnce(&mut Parser<'b>) -> Result<T>) -> Option<T> {
        let mut inner = Parser {
            text,
            at: 0,
            quiet: true,
            double_quoted: Vec::new(),
            holes: Vec::new(),
            outcomes: Vec::new(),
            ..*self
        };
        let parsed = inner.finish(rule).ok();
        self.deepest = inner.deepest;
        self.compiled = inner.compiled;
        parsed
    }

    fn finish<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = rule(self)?;
        if self.peek().is_empty() {
            Ok(parsed)
        } else {
            self.expected("the end")
        }
    }

    /// The text from here on, white space included.
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Moves past white space and comments, and gives the text from there on.
    pub fn peek(&mut self) -> &'a str {
        loop {
            let rest = self.rest().trim_start();
            let comment = match rest.as_bytes() {
                [b'-', b'-', ..] | [b'/', b'/', ..] | [b'#', ..] => Some(rest.find(['\n', '\r']).unwrap_or(rest.len())),
                [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
                _ => None,
            };
            self.at = self.text.len() - rest.len() + comment.unwrap_or(0);
            if comment.is_none() {
                return rest;
            }
        }
    }

    /// The letters, digits and underscores right here.
    pub fn word_here(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.bytes().position(|byte| !is_word_byte(byte)).unwrap_or(rest.len())]
    }

    pub fn peek_word(&mut self) -> &'a str {
        self.peek();
        self.word_here()
    }

    /// Takes `text` if it stands right here, with no space before it.
    pub fn eat_here(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Takes punctuation, or keywords in any letter case. Spaces in `tokens` separate them; it is all or nothing.
    pub fn eat(&mut self, tokens: &str) -> bool {
        let next = self.peek().as_bytes().first();
        if !next.is_some_and(|byte| byte.eq_ignore_ascii_case(&tokens.as_bytes()[0])) {
            return false;
        }
        let start = self.at;
        let found = tokens.split(' ').all(|token| {
            let rest = self.peek();
            let found = if is_word_byte(token.as_bytes()[0]) {
                // In `only:1`, the word is a table's name.
                self.word_here().eq_ignore_ascii_case(token) && (token == "fn" || !rest[token.len()..].starts_with(':'))
            } else {
                rest.starts_with(token)
            };
            self.at += if found { token.len() } else { 0 };
            found
        });
        self.at = if found { self.at } else { start };
        found
    }

    pub fn sees(&mut self, tokens: &str) -> bool {
        self.peek();
        self.looking(|parser| parser.eat(tokens))
    }

    /// Tries `rule` and comes back.
    pub fn looking<T>(&self, rule: impl FnOnce(&mut Self) -> T) -> T {
        rule(&mut Self {
            quiet: true,
            double_quoted: Vec::new(),
            holes: Vec::new(),
            outcomes: Vec::new(),
            ..*self
        })
    }

    pub fn eat_any(&mut self, spellings: &[&str]) -> bool {
        spellings.iter().any(|tokens| self.eat(tokens))
    }

    pub fn eat_one_of<T: Clone>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table
            .iter()
            .find(|(tokens, _)| self.eat(tokens))
            .map(|(_, meaning)| meaning.clone())
    }

    pub fn expect(&mut self, tokens: &str) -> Result<()> {
        if self.eat(tokens) {
            Ok(())
        } else {
            self.expected(format_args!("`{tokens}`"))
        }
    }

    /// `rule`, if `keyword` comes first.
    pub fn clause<T>(&mut self, keyword: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(keyword) {
            rule(self).map(Some)
        } else {
            Ok(None)
        }
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    /// Any number up to `close`, with commas between and maybe one at the end.
    pub fn list_until<T>(&mut self, close: &str, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(rule(self)?);
            if !self.eat(",") && !self.sees(close) {
                return self.expected(format_args!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }

    /// A word that does not start with a digit, or any text in backticks or angle brackets.
    pub fn name(&mut self) -> Result<Text> {
        if let Some(name) = self.quoted_name()? {
            return Ok(name);
        }
        let word = self.word_here();
        if !word.starts_with(|c: char| !c.is_ascii_digit()) {
            return self.expected("a name");
        }
        self.at += word.len();
        Ok(word.into())
    }

    pub fn quoted_name(&mut self) -> Result<Option<Text>> {
        let close = [("`", '`'), ("⟨", '⟩')].into_iter().find(|(open, _)| self.eat(open));
        close.map(|(_, close)| self.quoted(close)).transpose()
    }

    pub fn param_name(&mut self) -> Result<Text> {
        self.expect("$")?;
        let word = self.word_here();
        self.at += word.len();
        if word.is_empty() { self.name() } else { Ok(word.into()) }
    }

    /// Runs `rule` one level down.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.deepen()?;
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        self.deepest = self.deepest.max(outer);
        parsed
    }

    /// Counts a level that the tree gains with no recursion here: what has been read becomes an operand.
    pub fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        self.check_room(
            self.heap.growth() / 8,
            "This query is too large to parse. Send its data as variables",
        )?;
        self.limits.check_depth(self.deepest).or_else(|error| self.fail(error))
    }

    /// Holds a part of the tree to `limits.value_size`, unless that is too small for ordinary queries.
    pub fn check_room(&self, bytes: usize, what: &str) -> Result<()> {
        let fits = bytes <= self.limits.size.max(16 << 20);
        if fits {
            Ok(())
        } else {
            self.fail(Error::limit(what, "limits.value_size"))
        }
    }

    pub fn count_compiled(&mut self, weight: usize) -> Result<()> {
        self.compiled += weight;
        self.limits
            .check_size(self.compiled)
            .or_else(|error| self.fail(error.context("Regular expressions")))
    }

    pub fn expected<T>(&mut self, what: impl Display) -> Result<T> {
        let rest = self.peek();
        let word = self.word_here();
        match rest.chars().next() {
            None => self.fail(format_args!("Expected {what}, but the query ends")),
            _ if rest.starts_with("/*") => self.fail("This comment is not closed"),
            Some(c) if word.is_empty() => self.fail(format_args!("Expected {what}, but found `{c}`")),
            Some(_) => self.fail(format_args!("Expected {what}, but found `{word:.40}`")),
        }
    }

    pub fn unsupported<T>(&self, feature: impl Display) -> Result<T> {
        self.fail(format_args!("Unsupported feature: {feature}"))
    }

    /// Refuses the first of `features`, each its tokens and its name, that stands here.
    pub fn refuse(&mut self, features: &[(&str, &str)]) -> Result<()> {
        features
            .iter()
            .find(|(tokens, _)| self.sees(tokens))
            .map_or(Ok(()), |(_, feature)| self.unsupported(feature))
    }

    pub fn fail<T>(&self, message: impl Display) -> Result<T> {
        self.fail_at(self.at, message)
    }

    pub fn fail_at<T>(&self, at: usize, message: impl Display) -> Result<T> {
        const CONTEXT: usize = 60;
        if self.quiet {
            return Err(Error::new(Cause::Syntax, ""));
        }
        let (before, after) = self.text.split_at(at);
        let line = 1 + before.matches('\n').count();
        let left = before.rsplit('\n').next().unwrap_or(before);
        let column = 1 + left.chars().count();
        let left: String = left.chars().skip(column.saturating_sub(CONTEXT + 1)).collect();
        let right: String = after
            .chars()
            .take_while(|c| !matches!(c, '\n' | '\r'))
            .take(CONTEXT)
            .collect();
        let width = right.bytes().take_while(|byte| is_word_byte(*byte)).count();
        let span = AnnotationKind::Primary.span(left.len()..left.len() + width);
        let snippet = Snippet::source(left + &right).line_start(line).annotation(span);
        let title = format!("line {line}, column {column}: {message}");
        let report = [Level::ERROR
            .with_name("Parse error")
            .primary_title(title)
            .element(snippet)];
        Err(Error::new(Cause::Syntax, Renderer::plain().render(&report)))
    }
}
