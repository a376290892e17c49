//! A compiled regular expression. The `regex` crate finds where a match starts, and [`Matcher`] does the rest.

use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;

use super::matcher::{Captures, Matcher};
use super::syntax::{self, Options};
use super::tree::{Node, Preference};
use crate::budget::Budget;
use crate::catalog::postgres::LetterCase;
use crate::error::Result;
use crate::sql::error::unsupported;

const CACHED_PATTERNS: usize = 128;
/// With the size of one program, this bounds the cache's memory.
const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_PROGRAM_BYTES: usize = 512 << 10;
const COMPILE_NANOS_PER_BYTE: usize = 10_000;

pub struct Regex {
    tree: Node,
    groups: usize,
    case: LetterCase,
    /// It matches wherever the tree does. There is none for a pattern that is too large for the library.
    searcher: Option<regex::Regex>,
    /// The searcher matches nowhere else.
    is_exact: bool,
    width: usize,
}

impl Regex {
    pub fn cached(pattern: &str, options: Options, budget: &Budget) -> Result<Arc<Self>> {
        static CACHE: LazyLock<Cache<(String, Options), Arc<Regex>>> = LazyLock::new(|| Cache::new(CACHED_PATTERNS));
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(unsupported(format_args!(
                "A regular expression of over {MAX_PATTERN_BYTES} bytes"
            )));
        }
        let key = (pattern.to_owned(), options);
        if let Some(known) = CACHE.get(&key) {
            return Ok(known);
        }
        let compiled = Arc::new(Self::new(pattern, options, budget)?);
        CACHE.insert(key, compiled.clone());
        Ok(compiled)
    }

    fn new(pattern: &str, options: Options, budget: &Budget) -> Result<Self> {
        budget.afford(pattern.len() * COMPILE_NANOS_PER_BYTE)?;
        let (tree, groups) = syntax::parse(pattern, options, budget)?;
        let translated = tree.to_library().to_string();
        let searcher = regex::RegexBuilder::new(&translated)
            .size_limit(MAX_PROGRAM_BYTES)
            .dfa_size_limit(MAX_PROGRAM_BYTES)
            .build()
            .ok();
        budget.check()?;
        Ok(Self {
            is_exact: searcher.is_some() && tree.is_known_to_library(),
            width: tree.width(),
            tree,
            groups,
            case: options.case,
            searcher,
        })
    }

    /// Nothing interrupts the library's search.
    fn afford(&self, length: usize, budget: &Budget) -> Result<()> {
        // The size of its program bounds how wide a pattern the library was given.
        budget.afford(self.width.min(MAX_PROGRAM_BYTES / 32).saturating_mul(length))
    }

    pub fn is_match(&self, text: &str, budget: &Budget) -> Result<bool> {
        match &self.searcher {
            Some(searcher) if self.is_exact => {
                self.afford(text.len(), budget)?;
                Ok(searcher.is_match(text))
            }
            _ => Ok(self.find(text, 0, budget)?.is_some()),
        }
    }

    /// The first match that starts at this byte or later.
    pub fn find(&self, text: &str, mut start: usize, budget: &Budget) -> Result<Option<Captures>> {
        let mut matcher = Matcher {
            text,
            limit: text.len(),
            case: self.case,
            budget,
        };
        while start <= text.len() {
            if let Some(searcher) = &self.searcher {
                self.afford(text.len() - start, budget)?;
                let Some(found) = searcher.find_at(text, start) else {
                    break;
                };
                start = found.start();
                if self.is_exact && self.tree.preference() == Some(Preference::Shortest) {
                    matcher = matcher.up_to(found.end());
                }
            }
            if let Some(end) = matcher.end(&self.tree, start)? {
                let mut captures = vec![None; self.groups + 1];
                captures[0] = Some(start..end);
                matcher.up_to(end).capture(&self.tree, start, &mut captures)?;
                return Ok(Some(captures));
            }
            start = after_character(text, start);
        }
        Ok(None)
    }

    /// Each match from this byte on. None overlaps another.
    pub fn find_all(&self, text: &str, start: usize, budget: &Budget) -> impl Iterator<Item = Result<Captures>> {
        let mut next = Some(start);
        std::iter::from_fn(move || {
            let found = self.find(text, next.take()?, budget).transpose()?;
            if let Ok([Some(whole), ..]) = found.as_deref() {
                next = Some(if whole.is_empty() {
                    after_character(text, whole.end)
                } else {
                    whole.end
                });
            }
            Some(found)
        })
    }
}

/// At the end of the text, it is past the end.
fn after_character(text: &str, at: usize) -> usize {
    at + text[at..].chars().next().map_or(1, char::len_utf8)
}
