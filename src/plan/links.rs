//! Tests that go through a link, such as `project.owner = $x`. They are joins, and a join should start
//! from the side that the query pins down: find the owner's projects, then those projects' rows.

use std::ops::Bound;
use std::sync::Arc;

use super::access::needs_full_scan;
use super::lower::Limit;
use super::selection::Tables;
use crate::catalog::{Place, Table};
use crate::query::{KeyRanges, Kind, Term, Test};
use crate::value::{Range, RecordId, Text, Value};

/// A join starts from the linked table only if at most this many of its rows match.
pub(super) const MAX_LINKED_ROWS: usize = 4096;
/// The same under a LIMIT, with which reading the table itself may end early.
const MAX_LINKED_ROWS_IF_LIMITED: usize = 256;

pub fn most_linked_rows(limit: Limit) -> usize {
    if limit == Limit::NONE {
        MAX_LINKED_ROWS
    } else {
        MAX_LINKED_ROWS_IF_LIMITED
    }
}

/// Which links on a path the predicate index follows. Past any other, the value is unknown and every test may pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Links {
    #[default]
    None,
    /// Any, within this database.
    All(Box<Place>),
    /// Only from a top-level field, and only to these tables in turn: those whose changes are listened for.
    To(Box<(Place, Vec<Text>)>),
}

/// One step of a path through links: `project` in `project.org.owner`, and the table that it leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub field: Text,
    pub table: Text,
}

/// One test of an alternative, to be made on the linked table.
#[derive(Clone)]
pub struct LinkTest {
    /// Its path starts with the link.
    pub term: Term,
    pub target: Arc<Table>,
}

impl LinkTest {
    pub fn field(&self) -> &Text {
        &self.term.path[0]
    }

    pub fn link(&self) -> Link {
        Link {
            field: self.field().clone(),
            table: self.target.name().clone(),
        }
    }

    fn target_term(&self) -> Term {
        Term {
            path: self.term.path[1..].into(),
            test: self.term.test.clone(),
        }
    }

    /// The test as it reads on a row of the linked table.
    pub fn on_target(&self) -> KeyRanges {
        KeyRanges::all_of(vec![self.target_term()])
    }

    /// This test, and the same on each further table of its path, as far as an index leads back.
    pub fn chain(self, tables: &dyn Tables) -> Vec<Self> {
        let next = |test: &Self| {
            let further = choose_link_test(tables, &test.target, &[test.target_term()])?;
            let leads_back = test.target.has_index_on(&further.term.path[..1]);
            leads_back.then_some(further)
        };
        std::iter::successors(Some(self), next).collect()
    }

    /// Covers the rows that link to one of `ids`, and those whose field holds something else that a
    /// path can go through. A declared type does not rule those out: they may be older than it.
    pub fn linking_to(&self, ids: Vec<Value>) -> KeyRanges {
        let term = |test| {
            KeyRanges::all_of(vec![Term {
                path: [self.field().clone()].into(),
                test,
            }])
        };
        let links = ids.into_iter().map(Test::Equals);
        let others = other_containers(self.target.name()).map(|range| Test::Within(range.into()));
        KeyRanges::any(links.chain(others).map(term))
    }
}

/// The arrays, objects and links to other tables: in the order of values, all from the empty array on,
/// but for the links to this table. `"{table}\0"` is the first name that sorts after it.
pub(super) fn other_containers(table: &Text) -> [Range; 2] {
    let first_link = RecordId::new(table.clone(), Value::None);
    let after_links = RecordId::new(format!("{table}\0"), Value::None);
    [
        Range {
            start: Bound::Included(Vec::<Value>::new().into()),
            end: Bound::Excluded(first_link.into()),
        },
        Range {
            start: Bound::Included(after_links.into()),
            end: Bound::Unbounded,
        },
    ]
}

/// The table that a field is declared to link to.
pub fn declared_target(tables: &dyn Tables, table: &Table, field: &Text) -> Option<Arc<Table>> {
    match table.kind_at(std::slice::from_ref(field))? {
        Kind::Record(names) if names.len() == 1 => tables.find_table(&names[0]).ok()?,
        _ => None,
    }
}

/// The table that the first field of `path` most likely links to. A wrong guess only costs time:
/// whoever uses it also handles links to other tables.
pub fn likely_target(tables: &dyn Tables, table: &Table, path: &[Text]) -> Option<Arc<Table>> {
    let field = &path[0];
    if table.kind_at(&path[..1]).is_some_and(|kind| *kind != Kind::Any) {
        return declared_target(tables, table, field);
    }
    let stem = field.strip_suffix("_id").unwrap_or(field);
    let named = [stem.to_owned(), format!("{stem}s")]
        .into_iter()
        .find_map(|name| tables.find_table(&name).ok()?);
    let indexed = || {
        tables
            .all_tables()
            .into_iter()
            .find(|other| other.has_index_on(&path[1..]))
    };
    named.or_else(indexed)
}

/// Whether a table's links are equal to the ids of the rows that they lead to. A local link to a `citext` key
/// is plain text in any spelling, so it cannot be found from the row.
pub fn has_links_as_ids(table: &Table, target: &Table) -> bool {
    table.mirror.is_some() || !target.mirror_types.has_typed_key("id")
}

/// Whether an alternative compares one of the row's own fields with a value that few rows are likely to have.
fn has_own_key(terms: &[Term]) -> bool {
    terms.iter().any(|term| match &term.test {
        Test::Equals(value) => term.path.len() == 1 && !value.is_nullish() && !matches!(value, Value::Bool(_)),
        _ => false,
    })
}

/// Whether an alternative tests the link itself, as well as a path through it.
fn tests_link_itself(terms: &[Term], through: &Term) -> bool {
    terms.iter().any(|term| *term.path == through.path[..1])
}

/// The test of an alternative that is best made on the linked table, if any is.
pub fn choose_link_test(tables: &dyn Tables, table: &Table, terms: &[Term]) -> Option<LinkTest> {
    // A row whose link leads nowhere reads NONE there, and no row of the linked table would find it.
    let candidates = terms
        .iter()
        .filter(|term| term.path.len() > 1 && !term.test.passes(&Value::None));
    for term in candidates.filter(|term| !tests_link_itself(terms, term)) {
        let is_indexed = table.has_index_on(&term.path[..1]);
        // An equality on the row itself is the better start, unless only the link has an index.
        let spares_scan = is_indexed && needs_full_scan(table, &KeyRanges::all_of(terms.to_vec()));
        if has_own_key(terms) && !spares_scan {
            continue;
        }
        let target = if is_indexed {
            likely_target(tables, table, &term.path)
        } else {
            declared_target(tables, table, &term.path[0])
        };
        if let Some(target) =
            target.filter(|target| !target.is_computed(&term.path[1]) && has_links_as_ids(table, target))
        {
            return Some(LinkTest {
                term: term.clone(),
                target,
            });
        }
    }
    None
}

/// Whether indexes find the rows of an alternative: the table's own, or those of a join that starts from a linked table.
pub fn is_served(tables: &dyn Tables, table: &Table, terms: &[Term]) -> bool {
    if !needs_full_scan(table, &KeyRanges::all_of(terms.to_vec())) {
        return true;
    }
    choose_link_test(tables, table, terms).is_some_and(|test| {
        table.has_index_on(&test.term.path[..1]) && is_served(tables, &test.target, &[test.target_term()])
    })
}

/// The tests of an alternative that can be made on the row alone. A nested path stays if it may well
/// lead into an object, or if nothing else narrows the rows.
pub fn own_terms(table: &Table, terms: &[Term]) -> Vec<Term> {
    let is_own = |term: &&Term| match table.kind_at(&term.path[..1]) {
        _ if term.path.len() == 1 => true,
        Some(Kind::Object | Kind::Shape(_)) => true,
        Some(Kind::Record(_)) => false,
        _ => !has_own_key(terms) && !tests_link_itself(terms, term),
    };
    terms.iter().filter(is_own).cloned().collect()
}
