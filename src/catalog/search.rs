//! A table's FULLTEXT and HNSW indexes.
//!
//! A FULLTEXT index keeps a copy of its analyzer. So a row can be indexed with no catalog at hand, and to change the
//! analyzer is to change the table, which its live queries notice.

use super::{Index, Table};
use crate::query::syntax::{Definition, FullText, SearchIndex};
use crate::query::{IndexedForSearch, parse_definition, searched_path};
use crate::value::{Object, Text, Value};

impl Index {
    pub fn full_text(&self) -> Option<&FullText> {
        match &self.definition.search {
            Some(SearchIndex::FullText(full_text)) => Some(full_text),
            _ => None,
        }
    }

    pub fn uses_analyzer(&self, name: &str) -> bool {
        self.full_text().is_some_and(|full_text| full_text.analyzer == name)
    }

    /// The field of an index for search.
    pub fn searched_path(&self) -> Option<Vec<Text>> {
        self.definition.search.as_ref()?;
        searched_path(self.definition.columns.first()?)
    }
}

impl Table {
    /// The one that serves `@@` on this field. Of several, it is the first by name.
    pub fn full_text_index(&self, path: &[Text]) -> Option<&Index> {
        let candidates = self.indexes_searching(path).filter(|index| index.full_text().is_some());
        candidates.min_by_key(|index| &index.definition.name)
    }

    fn indexes_searching<'t>(&'t self, path: &[Text]) -> impl Iterator<Item = &'t Index> {
        let is_on_path = move |index: &&Index| index.searched_path().is_some_and(|own| own == path);
        self.indexes.iter().filter(is_on_path)
    }

    pub(super) fn search_indexes(&self, path: &[Text]) -> IndexedForSearch {
        let with_analyzer = |index: &Index| Some((index.full_text()?.clone(), index.analyzer.clone()));
        let hnsw = |index: &Index| match &index.definition.search {
            Some(SearchIndex::Hnsw(hnsw)) => Some(hnsw.clone()),
            _ => None,
        };
        IndexedForSearch {
            full_text: self.full_text_index(path).and_then(with_analyzer),
            hnsw: self.indexes_searching(path).find_map(hnsw),
        }
    }

    /// Whether a search finds the same in both versions of a table.
    pub fn searches_alike(&self, other: &Self) -> bool {
        let for_search = |table: &Self| -> Vec<_> {
            let indexes = table.indexes.iter().filter(|index| index.definition.search.is_some());
            indexes
                .map(|index| (index.definition.clone(), index.analyzer.clone()))
                .collect()
        };
        for_search(self) == for_search(other)
    }

    /// The analyzers, by the names of their indexes. `None` if there are none.
    pub fn analyzers_as_text(&self) -> Option<Value> {
        let mut texts = Object::default();
        for index in &self.indexes {
            if let Some(analyzer) = &index.analyzer {
                let definition = Definition::Analyzer((**analyzer).clone());
                texts.insert(index.definition.name.clone(), definition.to_string());
            }
        }
        (!texts.is_empty()).then(|| texts.into())
    }

    /// The reverse. `None` if a text is damaged.
    pub(super) fn read_analyzers(&mut self, texts: &Value) -> Option<()> {
        for index in &mut self.indexes {
            if let Some(text) = texts.field(&index.definition.name).as_text() {
                let Definition::Analyzer(analyzer) = parse_definition(text).ok()? else {
                    return None;
                };
                index.analyzer = Some(analyzer.into());
            }
        }
        Some(())
    }
}
