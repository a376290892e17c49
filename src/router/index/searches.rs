//! The branches of one shape that search a text, each filed under one of its terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{AHashSet, RandomState};

use super::Listener;
use crate::query::syntax::Terms;
use crate::value::Text;

/// By the hash of the branch's equal values, of its longest term and of all its terms.
#[derive(Default)]
pub struct Searches(BTreeMap<([u64; 3], Listener), Arc<Terms>>);

fn key(equal: u64, terms: &Terms, listener: Listener, hasher: &RandomState) -> ([u64; 3], Listener) {
    (
        [equal, hasher.hash_one(terms.longest()), hasher.hash_one(&terms.terms)],
        listener,
    )
}

impl Searches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says whether it is new.
    pub fn insert(&mut self, equal: u64, terms: &Arc<Terms>, listener: Listener, hasher: &RandomState) -> bool {
        self.0
            .insert(key(equal, terms, listener, hasher), terms.clone())
            .is_none()
    }

    /// Says whether it was there.
    pub fn remove(&mut self, equal: u64, terms: &Terms, listener: Listener, hasher: &RandomState) -> bool {
        self.0.remove(&key(equal, terms, listener, hasher)).is_some()
    }

    pub fn listeners(&self) -> impl Iterator<Item = Listener> {
        self.0.keys().map(|(_, listener)| *listener)
    }

    /// Whether any branch has these equal values. If not, the row's text need not be analyzed.
    pub fn has_any(&self, equal: u64) -> bool {
        let next = self.0.range(([equal, 0, 0], Listener::FIRST)..).next();
        next.is_some_and(|(([own, ..], _), _)| *own == equal)
    }

    /// Adds the listeners all of whose terms are present.
    pub fn matching(&self, equal: u64, present: &AHashSet<Text>, hasher: &RandomState, found: &mut Vec<Listener>) {
        for term in present {
            let term = hasher.hash_one(term.as_str());
            let filed = self
                .0
                .range(([equal, term, 0], Listener::FIRST)..=([equal, term, u64::MAX], Listener::LAST));
            let matching = filed.filter(|(_, terms)| terms.are_all_in(present));
            found.extend(matching.map(|((_, listener), _)| *listener));
        }
    }
}
