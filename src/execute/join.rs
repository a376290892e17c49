//! Runs a test through a link as a join that starts from the linked table.

use super::{Dependency, Runner};
use crate::catalog::Table;
use crate::error::Result;
use crate::plan::Limit;
use crate::plan::access::{AccessPath, ScanHints, needs_full_scan};
use crate::plan::links::{Link, LinkTest, choose_link_test, most_linked_rows};
use crate::plan::order::Next;
use crate::query::KeyRanges;
use crate::query::syntax::Columns;
use crate::value::Value;

impl Runner<'_> {
    /// How to read the rows inside `key_ranges`, for a statement that runs once.
    pub(super) fn access_path<'t>(
        &self,
        table: &'t Table,
        key_ranges: &KeyRanges,
        hints: ScanHints,
        limit: Limit,
    ) -> Result<AccessPath<'t>> {
        if hints.indexes.is_some() || !key_ranges.has_nested_path() {
            return Ok(AccessPath::new(table, key_ranges, hints));
        }
        let joined = self.join_from_links(table, key_ranges, most_linked_rows(limit))?;
        Ok(AccessPath::new(table, &joined, hints))
    }

    /// Turns tests through a link into tests of the link itself, where that spares reading the whole
    /// table: `project.owner = $x` becomes `project IN [the projects of $x]`. At most `most` rows are
    /// taken from a linked table.
    pub fn join_from_links(&self, table: &Table, key_ranges: &KeyRanges, most: usize) -> Result<KeyRanges> {
        if !key_ranges.has_nested_path() || !needs_full_scan(table, key_ranges) {
            return Ok(key_ranges.clone());
        }
        let mut alternatives = Vec::new();
        for terms in key_ranges.alternatives() {
            let mut alternative = KeyRanges::all_of(terms.clone());
            if needs_full_scan(table, &alternative) {
                let test = choose_link_test(self, table, terms).filter(|test| table.has_index_on(&test.term.path[..1]));
                let Some(test) = test else {
                    return Ok(key_ranges.clone());
                };
                let Some(ids) = self.linked_ids(&test, most)? else {
                    return Ok(key_ranges.clone());
                };
                alternative = alternative.and(test.linking_to(ids));
            }
            alternatives.push(alternative);
        }
        Ok(KeyRanges::any(alternatives))
    }

    /// The rows of the linked table that may pass the test, unless finding them would cost too much.
    /// No rule applies: the ids only narrow a scan, which then follows each link as the caller.
    fn linked_ids(&self, test: &LinkTest, most: usize) -> Result<Option<Vec<Value>>> {
        let key_ranges = self.join_from_links(&test.target, &test.on_target(), most)?;
        let path = AccessPath::new(&test.target, &key_ranges, ScanHints::default());
        if path.reads_all() {
            return Ok(None);
        }
        let columns = Columns::named([test.term.path[1].clone()]);
        self.depend_on(|| Dependency::rows(test.target.space, test.on_target(), columns))?;
        let mut ids = Vec::new();
        let is_too_many = self.scan(&path, |row, _| {
            ids.push(row.field("id").clone());
            Ok(if ids.len() > most { Next::Stop } else { Next::Row })
        })?;
        Ok((!is_too_many).then_some(ids))
    }

    /// Covers the rows from which these links lead to one of `ids`. It walks the links backwards: from
    /// organizations to their projects, and from those to the key ranges of their tasks.
    pub fn linking_through(&self, links: &[Link], ids: Vec<Value>) -> Result<KeyRanges> {
        let Some((last, earlier)) = links.split_last() else {
            return Ok(KeyRanges::everything());
        };
        let linking = KeyRanges::any(ids.into_iter().map(|id| KeyRanges::equals(&last.field, id)));
        let Some(previous) = earlier.last() else {
            return Ok(linking);
        };
        let table = self.table(&previous.table)?;
        let mut ids = Vec::new();
        self.scan(&AccessPath::new(&table, &linking, ScanHints::default()), |row, _| {
            ids.push(row.field("id").clone());
            Ok(Next::Row)
        })?;
        self.linking_through(earlier, ids)
    }
}
