//! An index or a named view that is being built in the background.
//!
//! Writers keep it up to date from the commit that begins it. Readers do not know of it until the commit that ends it:
//! such an index is not among its table's `indexes`, and such a view is not among the catalog's `tables`.

use std::sync::Arc;

use super::{Address, Build, Catalog, Class, Entry, Index, Place, Space, Table};
use crate::object;
use crate::query::parse_definition;
use crate::query::syntax::Definition;
use crate::value::{Text, Value};

impl Build {
    pub fn new(space: Space, table: &Table, index: Option<Index>) -> Self {
        Self {
            space,
            index,
            rows: table.space,
            lineage: lineage_of(table),
            failure: None,
        }
    }

    pub fn index_name(&self) -> Option<&str> {
        Some(&self.index.as_ref()?.definition.name)
    }

    /// Whether its entries are of the rows that the table has now.
    pub fn is_current(&self, table: &Table) -> bool {
        self.rows == table.space && self.lineage == lineage_of(table)
    }

    pub fn spaces(&self) -> impl Iterator<Item = Space> {
        self.index.iter().map(|index| index.space).chain([self.space])
    }

    pub(super) fn to_value(&self) -> Value {
        let mut stored = object! { "space" => self.space.0, "rows" => self.rows.0 };
        if !self.lineage.is_none() {
            stored.insert("lineage", self.lineage.clone());
        }
        if let Some(failure) = &self.failure {
            stored.insert("failure", failure.clone());
        }
        if let Some(index) = &self.index {
            stored.insert("index", Definition::Index(index.definition.clone()).to_string());
            stored.insert("entries", index.space.0);
            if let Some(analyzer) = &index.analyzer {
                stored.insert("analyzer", Definition::Analyzer((**analyzer).clone()).to_string());
            }
        }
        stored.into()
    }

    /// `None` if it is damaged.
    pub(super) fn from_value(stored: &Value) -> Option<Self> {
        let space = |name: &str| Some(Space(stored.field(name).as_int()?.cast_unsigned()));
        let definition = |name: &str| stored.field(name).as_text().map(parse_definition);
        let mut index = match definition("index") {
            None => None,
            Some(Ok(Definition::Index(definition))) => Some(Index::new(definition, space("entries")?)),
            Some(_) => return None,
        };
        match definition("analyzer") {
            None => {}
            Some(Ok(Definition::Analyzer(analyzer))) => index.as_mut()?.analyzer = Some(analyzer.into()),
            Some(_) => return None,
        }
        Some(Self {
            space: space("space")?,
            index,
            rows: space("rows")?,
            lineage: stored.field("lineage").clone(),
            failure: stored.field("failure").as_text().map(Text::from),
        })
    }
}

fn lineage_of(table: &Table) -> Value {
    let mirror = table.mirror.as_ref();
    mirror.map_or(Value::None, |mirror| mirror.field("lineage").clone())
}

impl Table {
    /// The build of the index with this name or, for `None`, of the view itself. It may have failed.
    pub fn build_of(&self, index: Option<&str>) -> Option<&Build> {
        self.builds.iter().find(|build| build.index_name() == index)
    }

    pub fn is_building(&self, index: Option<&str>) -> bool {
        self.build_of(index).is_some_and(|build| build.failure.is_none())
    }

    /// False for a view that lacks rows, since it is being built or could not be.
    pub fn is_whole(&self) -> bool {
        self.build_of(None).is_none()
    }

    /// The unfinished indexes that a write to a row must keep up to date, each with the space of its build.
    pub fn unfinished_indexes(&self) -> impl Iterator<Item = (Space, &Index)> {
        let running = self.builds.iter().filter(|build| build.failure.is_none());
        running
            .filter(|build| build.rows == self.space)
            .filter_map(|build| Some((build.space, build.index.as_ref()?)))
    }
}

impl Catalog {
    /// Like [`Self::tables`], with the views that are not whole.
    pub fn all_tables(&self, place: &Place) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        self.entries(place, Class::Table)
            .filter_map(|(_, entry)| entry.as_table())
    }

    /// Each build that has neither ended nor failed: its table, and its space.
    pub fn running_builds(&self) -> Vec<(Address, Space)> {
        let mut running = Vec::new();
        for place in self.places.keys() {
            for table in self.all_tables(place) {
                let builds = table.builds.iter().filter(|build| build.failure.is_none());
                running.extend(builds.map(|build| (place.address(Class::Table, table.name()), build.space)));
            }
        }
        running
    }
}

impl Entry {
    pub fn is_whole(&self) -> bool {
        self.as_table().is_none_or(|table| table.is_whole())
    }
}
