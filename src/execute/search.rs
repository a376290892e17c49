//! Analyzers and the indexes that use them, and the statistics that scores rest on.
//!
//! Statistics over all rows would tell a reader how many hidden rows or fields have a word. So they are taken over
//! what the reader may see, by subqueries, which SYNC also keeps up to date. The index is a short cut for one who sees all.

use std::sync::Arc;

use super::{Runner, Trace};
use crate::catalog::{Class, Entry, Index, Space, Table};
use crate::error::{Error, Result, bail};
use crate::plan::Tables;
use crate::plan::access::term_range;
use crate::query::syntax::{
    Action, DefineAnalyzer, DefineIndex, Definition, Expr, Field, MatchMode, Matches, OnConflict, Projection, Rule,
    Search, Select, Terms,
};
use crate::query::{Scope, Source, TextStatistics, functions};
use crate::store::{KeyRange, Rows, layout};
use crate::value::{Text, Value};

/// How many searches' statistics one statement keeps.
const MAX_KNOWN: usize = 16;

/// Statistics that have been worked out, with all that they rest on.
pub(super) struct KnownStatistics {
    index: Space,
    terms: Arc<Terms>,
    in_rule: bool,
    revision: usize,
    statistics: Arc<TextStatistics>,
    is_traced: bool,
    reads: Trace,
}

impl Runner<'_> {
    pub(super) fn find_analyzer(&self, name: &str) -> Result<Option<Arc<DefineAnalyzer>>> {
        Ok(match self.defined(Class::Analyzer, name)? {
            Some(Entry::Analyzer(analyzer)) => Some(analyzer),
            _ => None,
        })
    }

    /// An index on a new space, with no entries yet.
    pub(super) fn new_index(&self, definition: DefineIndex, table: &Table) -> Result<Index> {
        let mut index = Index::new(definition, Space::generate()).of_table(table);
        let DefineIndex {
            search,
            columns,
            unique,
            ..
        } = &index.definition;
        if search.is_some() && (columns.len() != 1 || *unique || index.searched_path().is_none()) {
            bail!("A FULLTEXT or HNSW index is on one field, named by a plain path, and is not UNIQUE");
        }
        if let Some(full_text) = index.full_text() {
            index.analyzer = self.find_analyzer(&full_text.analyzer)?;
        }
        Ok(index)
    }

    /// The indexes of the caller's database that name this analyzer.
    fn indexes_using(&self, analyzer: &str, scope: &Scope) -> Result<Vec<DefineIndex>> {
        // Read as a range, so that an index that is defined meanwhile is a conflict.
        drop(self.transaction(scope)?.scan(&KeyRange::space(Space::CATALOG), false));
        let tables = self.all_tables();
        let indexes = tables.iter().flat_map(|table| &table.indexes);
        let users = indexes.filter(|index| index.uses_analyzer(analyzer));
        Ok(users.map(|index| index.definition.clone()).collect())
    }

    /// Builds the indexes of an analyzer that has just been defined, unless it does what it did.
    pub(super) fn rebuild_indexes_using(
        &self,
        analyzer: &DefineAnalyzer,
        old: Option<&Entry>,
        scope: &Scope,
    ) -> Result<()> {
        if matches!(old, Some(Entry::Analyzer(old)) if **old == *analyzer) {
            return Ok(());
        }
        for index in self.indexes_using(&analyzer.name, scope)? {
            self.define(OnConflict::Overwrite, &Definition::Index(index), scope)?;
        }
        Ok(())
    }

    pub(super) fn check_analyzer_unused(&self, name: &str, scope: &Scope) -> Result<()> {
        match self.indexes_using(name, scope)?.first() {
            Some(index) => bail!(
                "The analyzer '{name}' is used by the index '{}' of table '{}'. Remove that first",
                index.name,
                index.table
            ),
            None => Ok(()),
        }
    }

    pub(super) fn statistics(
        &self,
        table: &Text,
        path: &[Text],
        terms: &Arc<Terms>,
        scope: &Scope,
    ) -> Result<Arc<TextStatistics>> {
        let table = self.table(table)?;
        self.refuse_held(&table)?;
        let index = table.full_text_index(path);
        let index = index.ok_or_else(|| Error::not_found("Index", &path.join(".")))?;
        let revision = self.revision();
        let is_traced = self.is_tracing();
        let is_same = |known: &&KnownStatistics| {
            let has_reads = known.is_traced || !is_traced;
            (known.index, known.in_rule, known.revision) == (index.space, scope.in_rule, revision)
                && has_reads
                && known.terms == *terms
        };
        if let Some(known) = self.known_statistics.borrow().iter().find(is_same) {
            self.replay(&known.reads);
            return Ok(known.statistics.clone());
        }
        let visibility = self.visibility(&table, scope);
        let is_open = *table.rule(Action::Select) == Rule::Full && visibility.shows_stored(path);
        let sees_all = !visibility.filtered || (is_open && !self.has_policies(&table, scope));
        let (statistics, reads) = if is_traced {
            self.traced(|| self.statistics_from_rows(&table, path, terms, scope))
        } else if sees_all {
            (self.statistics_from_index(index, terms), Trace::new())
        } else {
            (self.statistics_from_rows(&table, path, terms, scope), Trace::new())
        };
        self.replay(&reads);
        let statistics = Arc::new(statistics?);
        let mut known = self.known_statistics.borrow_mut();
        known.truncate(MAX_KNOWN - 1);
        let new = KnownStatistics {
            index: index.space,
            terms: terms.clone(),
            in_rule: scope.in_rule,
            revision,
            statistics: statistics.clone(),
            is_traced,
            reads,
        };
        known.insert(0, new);
        Ok(statistics)
    }

    fn statistics_from_index(&self, index: &Index, wanted: &Terms) -> Result<TextStatistics> {
        let mut statistics = TextStatistics {
            rows: 0,
            length: 0,
            rows_with_term: Vec::new(),
        };
        let prefix = layout::index_prefix(index.space, layout::WHOLE_VALUES);
        for entry in self.rows.scan(&KeyRange::prefixed(prefix.clone()), false) {
            self.budget().step()?;
            let (key, _) = entry?;
            // The text's kind comes before its digits.
            let digits = key[prefix.len() + 1..].iter().take_while(|byte| byte.is_ascii_digit());
            statistics.length += digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
            statistics.rows += 1;
        }
        for term in &wanted.terms {
            let mut rows = 0;
            for entry in self.rows.scan(&term_range(index, term), false) {
                self.budget().step().and(entry)?;
                rows += 1;
            }
            self.budget().step()?;
            statistics.rows_with_term.push(rows);
        }
        Ok(statistics)
    }

    fn statistics_from_rows(
        &self,
        table: &Table,
        path: &[Text],
        wanted: &Terms,
        scope: &Scope,
    ) -> Result<TextStatistics> {
        let call = |name: &str, args| Expr::Call(functions::find(name).expect("it is a function"), args);
        let total = |filter: Option<Expr>, aggregates: Vec<Expr>| -> Result<Vec<usize>> {
            let select = Select {
                projection: Projection::Value(Field {
                    expr: Expr::Array(aggregates),
                    alias: None,
                }),
                from: vec![Expr::Value(Value::Table(table.name().clone()))],
                filter,
                group: Some(Vec::new()),
                only: true,
                ..Select::default()
            };
            // With no variables, it is the same subquery in every search of this field.
            let totals = self.select(&select.into(), &scope.sealed())?;
            let as_count = |total: &Value| total.as_int().unwrap_or(0) as usize;
            Ok(totals.elements().iter().map(as_count).collect())
        };
        let count = || call("count", Vec::new());
        let length = functions::call_of_term_count(Expr::path(path), &wanted.analyzer);
        let totals = total(None, vec![count(), call("math::sum", vec![length])])?;
        let mut rows_with_term = Vec::new();
        for term in &wanted.terms {
            let has_term = Search::Matches(Matches {
                field: Expr::path(path),
                text: Expr::Value(term.clone().into()),
                reference: 0,
                mode: MatchMode::Term,
                terms: None,
            });
            rows_with_term.extend(total(Some(has_term.into()), vec![count()])?);
        }
        Ok(TextStatistics {
            rows: totals.first().copied().unwrap_or(0),
            length: totals.get(1).copied().unwrap_or(0),
            rows_with_term,
        })
    }
}
