//! Parses a repeated query once. Subscriptions made from the same text also share one syntax tree.

use std::sync::Arc;

use ahash::AHashMap;
use parking_lot::RwLock;

use crate::error::Result;
use crate::query::parse;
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
        if let Some(statements) = (text.len() <= LONGEST).then(|| self.0.read().0.get(text).cloned()).flatten() {
            return Ok(statements);
        }
        let statements: Arc<[Statement]> = parse(text, limits)?.into();
        // A regular expression is far larger than its text.
        if text.len() <= LONGEST && !text.contains('/') {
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
