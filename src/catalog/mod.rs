//! Namespaces, databases, tables, functions, params, users and access methods, and the one place
//! ([`visibility`]) that decides what an identity may see.
//!
//! Each definition is a row in [`Space::CATALOG`], so a change to the catalog is a commit like any
//! other. A [`Catalog`] is those rows, parsed, as of one commit.

mod address;
mod build;
mod columns;
mod entry;
mod footprint;
pub mod graph;
mod held;
mod identity;
pub mod key;
mod mirror_types;
mod per_user;
pub mod postgres;
mod search;
mod table;
mod views;
pub mod visibility;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use strum::VariantArray;

pub use address::{Address, Class, Place, Space};
pub use entry::{Access, Database, Entry, User};
pub use footprint::{Footprint, IdentityParts};
pub use identity::{Actor, Identity, Origin, PostgresUser};
pub use mirror_types::KeyPart;
pub use per_user::PerUser;
pub use table::{Build, Index, NeededIndexes, Table, top_field};
pub use views::ViewSources;

use crate::error::Result;
use crate::query::syntax::DefineFunction;
use crate::value::{Object, Text};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    places: BTreeMap<Place, Arc<[BTreeMap<Text, Entry>; Class::VARIANTS.len()]>>,
    may_have_mirrors: bool,
    /// The tables that keep their changes, by the space of their rows.
    changefeeds: Arc<BTreeMap<Space, Address>>,
    /// The mirrors that are being copied afresh.
    held: BTreeSet<Address>,
}

impl Catalog {
    pub fn get(&self, place: &Place, class: Class, name: &str) -> Option<&Entry> {
        self.places.get(place)?[class as usize].get(name)
    }

    pub fn at(&self, address: &Address) -> Option<&Entry> {
        self.get(&address.place, address.class, &address.name)
    }

    pub fn entries(&self, place: &Place, class: Class) -> impl Iterator<Item = (&Text, &Entry)> + use<'_> {
        self.places
            .get(place)
            .into_iter()
            .flat_map(move |classes| &classes[class as usize])
    }

    /// Everything that is defined in `place` or below it.
    pub fn within(&self, place: &Place) -> Vec<Address> {
        let mut addresses = Vec::new();
        for inner in self.places.keys().filter(|inner| place.contains(inner)) {
            for &class in Class::VARIANTS {
                addresses.extend(self.entries(inner, class).map(|(name, _)| inner.address(class, name)));
            }
        }
        addresses
    }

    /// The spaces that any definition names.
    pub fn spaces(&self) -> Vec<Space> {
        let classes = self.places.values().flat_map(|classes| classes.iter());
        classes.flat_map(BTreeMap::values).flat_map(Entry::spaces).collect()
    }

    /// This and the next leave out a view that is not whole.
    pub fn table(&self, place: &Place, name: &str) -> Option<&Arc<Table>> {
        self.get(place, Class::Table, name)?
            .as_table()
            .filter(|table| table.is_whole())
    }

    pub fn tables(&self, place: &Place) -> impl Iterator<Item = &Arc<Table>> + use<'_> {
        self.all_tables(place).filter(|table| table.is_whole())
    }

    /// If not, evaluation need never ask where a value is from.
    pub fn may_have_mirrors(&self) -> bool {
        self.may_have_mirrors
    }

    /// Equal on sidecars whose mirrored tables hold the same rows at the same position of their source, under the
    /// same views and policies.
    pub fn lineage(&self) -> u64 {
        let tables = self.places.keys().flat_map(|place| self.tables(place));
        let of_tables = tables.filter_map(|table| table.mirror.as_ref()?.field("lineage").as_int());
        let of_schemas = self.places.keys().filter_map(|place| Some(self.schema(place)?.lineage));
        of_tables
            .map(i64::cast_unsigned)
            .chain(of_schemas)
            .fold(0, |all, one| all ^ one)
    }

    pub fn database(&self, place: &Place) -> Option<&Arc<Database>> {
        match self.at(&place.own_address()?)? {
            Entry::Database(database) => Some(database),
            _ => None,
        }
    }

    /// That of the PostgreSQL database which this one mirrors.
    pub fn schema(&self, place: &Place) -> Option<&Arc<postgres::Schema>> {
        match self.get(place, Class::Schema, "")? {
            Entry::Schema(schema) => Some(schema),
            _ => None,
        }
    }

    pub fn function(&self, place: &Place, name: &str) -> Option<Arc<DefineFunction>> {
        match self.get(place, Class::Function, name)? {
            Entry::Function(function) => Some(function.clone()),
            _ => None,
        }
    }

    pub fn has_changefeeds(&self) -> bool {
        !self.changefeeds.is_empty()
    }

    /// The table whose rows are in `space`, if it keeps its changes.
    pub fn with_changefeed(&self, space: Space) -> Option<&Address> {
        self.changefeeds.get(&space)
    }

    /// Takes in one change to the catalog's rows.
    pub fn apply(&mut self, address: &Address, row: Option<&Object>) -> Result<()> {
        let entry = row.map(Entry::from_row).transpose()?;
        let table = entry.as_ref().and_then(Entry::as_table);
        self.may_have_mirrors |= table.is_some_and(|table| table.mirror.is_some());
        let kept_space = |table: Option<&Arc<Table>>| Some(table.filter(|table| table.changes.is_some())?.space);
        if let Some(space) = kept_space(self.at(address).and_then(Entry::as_table)) {
            Arc::make_mut(&mut self.changefeeds).remove(&space);
        }
        if let Some(space) = kept_space(table) {
            Arc::make_mut(&mut self.changefeeds).insert(space, address.clone());
        }
        if table.is_some_and(|table| table.mirror_types.is_held) {
            self.held.insert(address.clone());
        } else {
            self.held.remove(address);
        }
        let classes = Arc::make_mut(self.places.entry(address.place.clone()).or_default());
        match entry {
            Some(entry) => classes[address.class as usize].insert(address.name.clone(), entry),
            None => classes[address.class as usize].remove(&address.name),
        };
        if classes.iter().all(BTreeMap::is_empty) {
            self.places.remove(&address.place);
        }
        Ok(())
    }
}
