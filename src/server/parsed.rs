//! Parses a repeated query once. Subscriptions made from the same text also share one syntax tree.

use std::sync::Arc;

use quick_cache::Weighter;

use crate::error::Result;
use crate::query::parse_weighed;
use crate::query::syntax::Statement;
use crate::value::Limits;

/// Longer text is mostly data, and seldom comes twice.
const LONGEST: usize = 4096;
/// The bytes of text that are cached.
const CAPACITY: u64 = 1 << 20;
/// The cache takes its number of shards from this. There must be few enough for each to hold the longest text.
const EXPECTED_QUERIES: usize = 1024;

pub struct Cache(quick_cache::sync::Cache<Box<str>, Arc<[Statement]>, TextLength>);

#[derive(Clone)]
struct TextLength;

impl Weighter<Box<str>, Arc<[Statement]>> for TextLength {
    fn weight(&self, text: &Box<str>, _: &Arc<[Statement]>) -> u64 {
        64 + text.len() as u64
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(
            EXPECTED_QUERIES,
            CAPACITY,
            TextLength,
        ))
    }
}

impl Cache {
    pub fn parse(&self, text: &str, limits: Limits) -> Result<Arc<[Statement]>> {
        let is_short = text.len() <= LONGEST;
        if is_short && let Some(statements) = self.0.get(text) {
            return Ok(statements);
        }
        let (statements, regexes) = parse_weighed(text, limits)?;
        let statements: Arc<[Statement]> = statements.into();
        // A compiled regular expression can take far more memory than its text.
        if is_short && regexes == 0 {
            self.0.insert(text.into(), statements.clone());
        }
        Ok(statements)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_parsed_once_unless_it_is_heavy() {
        let cache = Cache::default();
        let long = format!("'{}'", "x".repeat(LONGEST));
        for (text, is_kept) in [
            ("'https://a/b' + <string> (4 / 2)", true),
            ("'a' = /a/", false),
            (&long, false),
        ] {
            let [first, second] = [(); 2].map(|()| cache.parse(text, Limits::default()).unwrap());
            assert_eq!(Arc::ptr_eq(&first, &second), is_kept, "{text:.40}");
        }
    }
}
