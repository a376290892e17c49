//! Which rows of its own table a node wants to hear of.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::catalog::Place;
use crate::execute::Dependency;
use crate::plan::links::{LinkTest, Links, choose_link_test, own_terms};
use crate::query::syntax::Columns;
use crate::query::{KeyRanges, Term};
use crate::router::dependencies::{Dependencies, LinkPath, Reader};
use crate::router::index::IndexEntry;
use crate::router::result::Evaluator;

/// What a plan has in the predicate index before it has evaluated any row.
pub struct Listening {
    pub own_table: Vec<IndexEntry>,
    /// What to watch in each table that the tests of `own_table` go through.
    pub linked: BTreeMap<LinkPath, Vec<Dependency>>,
}

/// An OR branch that is indexed by a test through links.
struct LinkedBranch {
    /// That test, and its tests of the row itself.
    terms: Vec<Term>,
    /// That test at each link.
    chain: Vec<LinkTest>,
}

/// Tells the predicate index which rows of its table a plan wants to hear of, and gives the links that it follows.
///
/// Each OR branch is indexed by its tests on the row itself (`room = 7`). Where a test through links
/// is better (`room.owner = $auth`), the index follows them, and the linked tables are watched too.
/// A row that the index does not pass is then known to stay out until it or a linked row changes, and
/// needs no dependencies of its own.
pub fn listen_to_own_table(
    evaluator: &Evaluator,
    dependencies: &Mutex<Dependencies>,
    followed_before: &[LinkPath],
) -> Vec<LinkPath> {
    let Listening { own_table, linked } = Listening::of(evaluator);
    let mut dependencies = dependencies.lock();
    dependencies.set_own_table(own_table);
    for path in followed_before.iter().filter(|path| !linked.contains_key(*path)) {
        dependencies.forget(Reader::Links(path.clone()));
    }
    let followed = linked.keys().cloned().collect();
    for (path, reads) in linked {
        dependencies.record(Reader::Links(path), reads);
    }
    followed
}

impl Listening {
    pub fn of(evaluator: &Evaluator) -> Self {
        let table = &evaluator.selection.table;
        let key_ranges = evaluator.selection.key_ranges(evaluator.visibility());
        let without_links = |key_ranges| Self {
            own_table: vec![IndexEntry {
                space: table.space,
                key_ranges,
                links: Links::None,
            }],
            linked: BTreeMap::new(),
        };
        if !key_ranges.has_nested_path() {
            return without_links(key_ranges);
        }
        let mut own_branches = Vec::new();
        let mut linked_branches = BTreeMap::<LinkPath, Vec<LinkedBranch>>::new();
        for terms in key_ranges.alternatives() {
            let Some(test) = choose_link_test(evaluator.runner, table, terms) else {
                own_branches.push(KeyRanges::all_of(own_terms(table, terms)));
                continue;
            };
            let mut terms: Vec<Term> = terms.iter().filter(|term| term.path.len() == 1).cloned().collect();
            terms.push(test.term.clone());
            let chain = test.chain(evaluator.runner);
            let path = chain.iter().map(LinkTest::link).collect();
            linked_branches
                .entry(path)
                .or_default()
                .push(LinkedBranch { terms, chain });
        }

        let mut listening = without_links(KeyRanges::any(own_branches));
        let place = evaluator.runner.place();
        for (path, branches) in linked_branches {
            for hop in 0..path.len() {
                let tests: Vec<&LinkTest> = branches.iter().map(|branch| &branch.chain[hop]).collect();
                let linked_rows = Dependency::Rows {
                    space: tests[0].target.space,
                    key_ranges: KeyRanges::any(tests.iter().map(|test| test.on_target())),
                    columns: Columns::named(tests.iter().map(|test| test.term.path[1].clone())),
                    links: links_from(hop + 1, &path, place),
                };
                listening
                    .linked
                    .entry(path[..=hop].into())
                    .or_default()
                    .push(linked_rows);
            }
            listening.own_table.push(IndexEntry {
                space: table.space,
                key_ranges: KeyRanges::any(branches.into_iter().map(|branch| KeyRanges::all_of(branch.terms))),
                links: links_from(0, &path, place),
            });
        }
        listening
    }
}

/// The links that are left of a path after so many hops.
fn links_from(hops: usize, path: &LinkPath, place: &Place) -> Links {
    let tables: Vec<_> = path[hops..].iter().map(|link| link.table.clone()).collect();
    if tables.is_empty() {
        return Links::None;
    }
    Links::To(Box::new((place.clone(), tables)))
}
