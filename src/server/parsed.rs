//! Parses a repeated query once. Subscriptions made from the same text also share one syntax tree.

use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::RwLock;

use crate::error::Result;
use crate::query::parse_weighed;
use crate::query::syntax::Statement;
use crate::value::Limits;

/// Longer text is mostly data, and seldom comes twice.
const LONGEST: usize = 4096;
/// When this much text is cached, the cache starts again: what is in use is back at once.
const MOST_TEXT: usize = 1 << 20;

#[derive(Default)]
pub struct Cache(RwLock<(Queries, usize)>);

type Queries = AHashMap<Box<str>, Arc<[Statement]>>;

impl Cache {
    pub fn parse(&self, text: &str, limits: Limits) -> Result<Arc<[Statement]>> {
        if let Some(statements) = (text.len() <= LONGEST)
            .then(|| self.0.read().0.get(text).cloned())
            .flatten()
        {
            return Ok(statements);
        }
        let (statements, regexes) = parse_weighed(text, limits)?;
        let statements: Arc<[Statement]> = statements.into();
        if text.len() <= LONGEST && regexes == 0 {
            let (queries, bytes) = &mut *self.0.write();
            if *bytes > MOST_TEXT {
                (*queries, *bytes) = Default::default();
            }
            *bytes += 64 + text.len();
            queries.insert(text.into(), statements.clone());
        }
        Ok(statements)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_parsed_once_unless_it_is_heavy() {
        let (cache, long) = (Cache::default(), format!("'{}'", "x".repeat(LONGEST)));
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
