//! The list of a database's named views, with the tables that each reads.
//!
//! It is a row of its own, so that a write finds its views without going through all tables. A write depends on that
//! row, and so conflicts with a view that is defined while it runs.

use super::{Catalog, Class, Entry, Place, Table};
use crate::object;
use crate::query::Inputs;
use crate::value::{Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct ViewSources {
    pub view: Text,
    /// The tables in its FROM.
    pub sources: Vec<Text>,
    /// It may also read rows of any table, through a link or a subquery.
    pub reads_others: bool,
}

impl ViewSources {
    /// Those of all views of a database, worked out from their definitions.
    pub fn all(catalog: &Catalog, place: &Place) -> Vec<Self> {
        let has_computed = |name: &Text| {
            let table = catalog.table(place, name);
            table.is_some_and(|table| table.computed().next().is_some())
        };
        let mut all = Vec::new();
        for table in catalog
            .all_tables(place)
            .filter(|table| table.is_whole() || table.is_building(None))
        {
            let Some(select) = &table.definition.view else { continue };
            let mut inputs = Inputs::default();
            inputs.add_clauses(select, &|_| None);
            all.push(Self {
                view: table.name().clone(),
                sources: select.tables().cloned().collect(),
                reads_others: inputs.records || !inputs.functions.is_empty() || select.tables().any(has_computed),
            });
        }
        all
    }

    pub(super) fn to_value(&self) -> Value {
        let sources: Value = self.sources.iter().cloned().map(Value::from).collect();
        object! { "view" => self.view.clone(), "sources" => sources, "reads_others" => self.reads_others }.into()
    }

    pub(super) fn from_value(stored: &Value) -> Self {
        let text = |value: &Value| Text::from(value.as_text().unwrap_or_default());
        Self {
            view: text(stored.field("view")),
            sources: stored.field("sources").elements().iter().map(text).collect(),
            reads_others: stored.field("reads_others").is_truthy(),
        }
    }
}

impl Catalog {
    pub fn views(&self, place: &Place) -> &[ViewSources] {
        match self.get(place, Class::Views, "") {
            Some(Entry::Views(views)) => views,
            _ => &[],
        }
    }

    /// A table and, if it is a view, all that its rows come from, through any number of views.
    pub fn upstream<'a>(&'a self, place: &Place, table: &'a Table) -> Vec<&'a Table> {
        let mut found = vec![table];
        let mut visited = 0;
        while let Some(&next) = found.get(visited) {
            for name in next.definition.view.iter().flat_map(|select| select.tables()) {
                if let Some(source) = self.table(place, name)
                    && found.iter().all(|known| known.name() != name)
                {
                    found.push(source);
                }
            }
            visited += 1;
        }
        found
    }
}
