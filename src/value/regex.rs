//! A regular expression that knows about how much memory it takes, and how long a search can take.

use std::borrow::Cow;
use std::fmt;

use regex_syntax::hir::{Hir, HirKind};

use super::Limits;
use crate::error::{Error, Result, bail};

#[derive(Debug)]
pub struct Regex {
    pattern: Box<str>,
    /// Left out for one that was read from a row or a request, so that reading those is always cheap.
    compiled: Option<Compiled>,
}

#[derive(Clone, Debug)]
struct Compiled {
    searcher: regex::Regex,
    size: usize,
    /// How many places in the pattern one byte of text may have to be tried at.
    width: usize,
}

impl super::Value {
    /// Text equals a regular expression that matches it, so one that is taken for data can pass any test.
    pub fn holds_regex(&self) -> bool {
        match self {
            Self::Regex(_) => true,
            Self::Array(items) | Self::Set(items) => items.iter().any(Self::holds_regex),
            Self::Object(fields) => fields.iter().any(|(_, value)| value.holds_regex()),
            Self::Record(id, _) => id.key().holds_regex(),
            _ => false,
        }
    }
}

impl Regex {
    /// A class such as `\w` is thousands of bytes as soon as it is parsed.
    pub const WEIGHT_PER_BYTE: usize = 1024;
    pub const COMPILE_NANOS_PER_BYTE: usize = 100_000;
    const SEARCH_NANOS: usize = 10;

    pub fn new(pattern: &str, limits: Limits) -> Result<Self> {
        let Self { pattern, .. } = Self::received(pattern, limits)?;
        Ok(Self {
            compiled: Some(compile(&pattern)?),
            pattern,
        })
    }

    /// Checks only the syntax. Compiling is slow, and a request is decoded before anyone has signed in.
    pub(super) fn received(pattern: &str, limits: Limits) -> Result<Self> {
        limits
            .check_size(pattern.len() * Self::WEIGHT_PER_BYTE)
            .map_err(|error| error.context("Regular expression"))?;
        // `//` would be a comment.
        let pattern = unescape_slashes(if pattern.is_empty() { "(?:)" } else { pattern });
        regex_syntax::ast::parse::Parser::new()
            .parse(&pattern)
            .map_err(invalid)?;
        Ok(Self::stored(&pattern))
    }

    /// For a pattern that has been checked.
    pub(super) fn stored(pattern: &str) -> Self {
        Self {
            pattern: pattern.into(),
            compiled: None,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    pub fn weight(&self) -> usize {
        let length = self.pattern.len();
        self.compiled
            .as_ref()
            .map_or(length, |compiled| compiled.size.max(length * Self::WEIGHT_PER_BYTE))
    }

    /// For a search of `length` bytes. Nothing interrupts one, so `afford` is asked for its nanoseconds first.
    pub fn searcher(&self, length: usize, afford: impl Fn(usize) -> Result<()>) -> Result<Cow<'_, regex::Regex>> {
        let (searcher, width) = match &self.compiled {
            Some(compiled) => (Cow::Borrowed(&compiled.searcher), compiled.width),
            None => {
                afford(self.pattern.len() * Self::COMPILE_NANOS_PER_BYTE)?;
                compile(&self.pattern).map(|compiled| (Cow::Owned(compiled.searcher), compiled.width))?
            }
        };
        afford(width.saturating_mul(length * Self::SEARCH_NANOS)).map(|()| searcher)
    }
}

/// The library does not say how large the result is, so this finds the smallest limit that it fits:
/// `\w{200}` is seven characters, and ten megabytes.
fn compile(pattern: &str) -> Result<Compiled> {
    let width = width(&regex_syntax::parse(pattern).map_err(invalid)?);
    for size in [4 << 10, 128 << 10, 2 << 20, 10 << 20] {
        match regex::RegexBuilder::new(pattern)
            .size_limit(size)
            .dfa_size_limit(1 << 20)
            .build()
        {
            Ok(searcher) => return Ok(Compiled { searcher, size, width }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => return Err(invalid(error)),
        }
    }
    bail!("This regular expression is too large: use smaller counts, or [a-z] in place of \\w")
}

fn invalid(error: impl ToString) -> Error {
    Error::invalid(format_args!("Invalid regular expression: {:.400}", error.to_string()))
}

fn width(pattern: &Hir) -> usize {
    let inner = pattern.kind().subs().iter().map(width).fold(0, usize::saturating_add);
    match pattern.kind() {
        HirKind::Repetition(times) => inner.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize),
        HirKind::Literal(literal) => literal.0.len(),
        _ => inner.saturating_add(1),
    }
}

/// `\/` and `/` mean the same; keeping only one of them lets a pattern print and read back unchanged.
fn unescape_slashes(pattern: &str) -> String {
    let parts: Vec<_> = pattern.split("\\\\").map(|part| part.replace("\\/", "/")).collect();
    parts.join("\\\\")
}

impl fmt::Display for Regex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "/{}/", self.as_str().replace('/', "\\/"))
    }
}
