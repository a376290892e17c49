//! Which rows of its own table a node wants to hear of.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::execute::Dependency;
use crate::plan::links::{LinkTest, choose_link_test, own_terms};
use crate::query::syntax::Columns;
use crate::query::{KeyRanges, Term};
use crate::router::dependencies::{Dependencies, Reader};
use crate::router::index::{IndexEntry, Links};
use crate::router::result::Evaluator;
use crate::value::Text;

/// Tells the predicate index which rows of its table a plan wants to hear of, and gives the links that it follows.
///
/// Each OR branch is indexed by its tests on the row itself (`room = 7`). Where a test through a link
/// is better (`room.owner = $auth`), the index follows the link, and the linked table is watched too.
/// A row that the index does not pass is then known to stay out until one of the two changes, and
/// needs no dependencies of its own.
pub fn listen_to_own_table(
    evaluator: &Evaluator,
    dependencies: &Mutex<Dependencies>,
    followed_before: &[Text],
) -> Vec<Text> {
    let (entries, links) = index_entries(evaluator);
    let mut dependencies = dependencies.lock();
    dependencies.set_own_table(entries);
    for field in followed_before.iter().filter(|field| !links.contains_key(*field)) {
        dependencies.forget(Reader::Link(field.clone()));
    }
    let followed = links.keys().cloned().collect();
    for (field, reads) in links {
        dependencies.record(Reader::Link(field), reads);
    }
    followed
}

/// A plan's entries for its own table, and what to watch in other tables for each link that they follow.
pub fn index_entries(evaluator: &Evaluator) -> (Vec<IndexEntry>, BTreeMap<Text, Vec<Dependency>>) {
    let table = &evaluator.selection.table;
    let key_ranges = evaluator.selection.key_ranges(evaluator.visibility());
    if !key_ranges.has_nested_path() {
        return (
            vec![IndexEntry {
                space: table.space,
                key_ranges,
                links: Links::None,
            }],
            BTreeMap::new(),
        );
    }
    let mut own = Vec::new();
    let mut through_links = BTreeMap::<(Text, Text), Vec<(LinkTest, Vec<Term>)>>::new();
    for terms in key_ranges.alternatives() {
        match choose_link_test(evaluator.runner, table, terms) {
            Some(test) => {
                let mut kept: Vec<Term> = terms.iter().filter(|term| term.path.len() == 1).cloned().collect();
                kept.push(test.term.clone());
                let link = (test.field().clone(), test.target.name().clone());
                through_links.entry(link).or_default().push((test, kept));
            }
            None => own.push(KeyRanges::all_of(own_terms(table, terms))),
        }
    }
    let mut entries = vec![IndexEntry {
        space: table.space,
        key_ranges: KeyRanges::any(own),
        links: Links::None,
    }];
    let mut links = BTreeMap::<Text, Vec<Dependency>>::new();
    for ((field, target), tests) in through_links {
        links.entry(field).or_default().push(Dependency::Rows {
            space: tests[0].0.target.space,
            key_ranges: KeyRanges::any(tests.iter().map(|(test, _)| test.on_target())),
            columns: Columns::named(tests.iter().map(|(test, _)| test.term.path[1].clone())),
        });
        entries.push(IndexEntry {
            space: table.space,
            key_ranges: KeyRanges::any(tests.into_iter().map(|(_, terms)| KeyRanges::all_of(terms))),
            links: Links::To(Box::new((evaluator.runner.place().clone(), target))),
        });
    }
    (entries, links)
}
