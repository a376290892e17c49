//! How one table's rows map to ours. While its mapping stays the same, the stream alone keeps a mirror true.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::column::Column;
use super::field::{self, Field};
use super::pg_catalog::{self, Generation, PgCatalog};
use super::settings::{FollowedTable, Settings};
use super::types::{Form, Mapper};
use super::{keyless, problems};
use crate::error::{Result, bail};
use crate::value::{Object, RecordId, Text, Value};

const VERSION: u32 = 3;

/// Stored as JSON with the table's definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableMapping {
    /// Rises when values are mapped otherwise than before, so that every mirror is copied again.
    #[serde(default)]
    version: u32,
    pub table: Text,
    pub oid: u32,
    pub is_partitioned: bool,
    /// The OIDs of the partitions that hold its rows.
    #[serde(default)]
    pub partitions: Vec<u32>,
    stamp: String,
    /// See [`pg_catalog::Table::rewrite_mark`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rewrite_mark: String,
    pub last_column: i16,
    pub columns: Vec<Column>,
    /// The number and name of each column that the stream has and that we must not store.
    #[serde(default)]
    withheld: Vec<(i16, String)>,
    /// The generated columns that the stream lacks, and that we work out.
    #[serde(default)]
    pub computed: Vec<Computed>,
    /// The others that it lacks, by name, each with the reason why we do not.
    #[serde(default)]
    pub uncomputed: BTreeMap<String, String>,
    /// Places in `columns`, in the key's own order. Empty if the table has none: see `keyless`.
    pub key: Vec<usize>,
    #[serde(rename = "wide_links")]
    pub composite_links: Vec<CompositeLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computed {
    pub column: Column,
    pub is_stored: bool,
    /// Set once it has been compiled.
    pub expression: Option<String>,
}

/// A foreign key of several columns. Its field has the constraint's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompositeLink {
    pub field: Text,
    pub table: Text,
    /// Places in `columns`, in the order of the target's key.
    pub columns: Vec<usize>,
    /// Those of the parts of the target's key.
    #[serde(default)]
    pub forms: Vec<Form>,
}

impl TableMapping {
    /// One for each table of the settings, or else all that stands in the way.
    pub fn all(pg_catalog: &PgCatalog, settings: &Settings) -> Result<Vec<Self>> {
        let problems: Vec<String> = problems::find(pg_catalog, settings)
            .iter()
            .map(ToString::to_string)
            .collect();
        if !problems.is_empty() {
            bail!("{}", problems.join(" "));
        }
        Self::despite_problems(pg_catalog, settings)
    }

    /// Every table must exist.
    pub fn despite_problems(pg_catalog: &PgCatalog, settings: &Settings) -> Result<Vec<Self>> {
        let tables = || settings.tables.iter().zip(pg_catalog.tables.iter().flatten());
        let mut mappings: Vec<Self> = tables()
            .map(|(followed, table)| Self::unlinked(followed, table, pg_catalog))
            .collect();
        for (at, (followed, table)) in tables().enumerate() {
            for reference in &table.references {
                let Some(link) = mappings[at].link(reference, &mappings) else {
                    continue;
                };
                match link.columns[..] {
                    [column] if mappings[at].columns[column].link.is_some() => {}
                    [column] => {
                        let column = &mut mappings[at].columns[column];
                        column.link = Some(link.table);
                        column.link_form = link.forms.into_iter().next();
                    }
                    _ => mappings[at].composite_links.push(link),
                }
            }
            let links = mappings[at].composite_links.iter().map(|link| &link.field);
            let mut fields: Vec<_> = mappings[at].stored().map(|column| &column.field).chain(links).collect();
            fields.sort();
            if let Some(pair) = fields.windows(2).find(|pair| pair[0] == pair[1]) {
                bail!(
                    "The table {followed} would have two fields named '{}'. Leave one out with `follow.columns`",
                    pair[0]
                );
            }
        }
        Ok(mappings)
    }

    fn unlinked(followed: &FollowedTable, table: &pg_catalog::Table, catalog: &PgCatalog) -> Self {
        let key = table.key.as_deref().unwrap_or_default();
        let column = |column: &pg_catalog::Column| Column::of(column, key, catalog);
        let columns: Vec<Column> = table.mirrored(followed).map(column).collect();
        let mut computed = Vec::new();
        let mut uncomputed = BTreeMap::new();
        for unsent in table.unsent() {
            let mut computable = table.computable(followed, catalog.version);
            if unsent.may_select && computable.any(|column| column.number == unsent.number) {
                computed.push(Computed {
                    column: column(unsent),
                    is_stored: unsent.generation == Some(Generation::Stored),
                    expression: None,
                });
            } else {
                let reason = "lqrouter's role may not read it, or `follow.columns` or the publication leaves it out";
                uncomputed.insert(unsent.name.clone(), reason.into());
            }
        }
        Self {
            version: VERSION,
            computed,
            uncomputed,
            table: followed.local.clone(),
            oid: table.oid,
            is_partitioned: table.is_partitioned,
            partitions: table.partitions.clone(),
            stamp: table.stamp.clone(),
            rewrite_mark: table.rewrite_mark.clone(),
            last_column: table.last_column,
            key: key
                .iter()
                .filter_map(|number| columns.iter().position(|column| column.number == *number))
                .collect(),
            columns,
            withheld: table
                .withheld(followed)
                .map(|column| (column.number, column.name.clone()))
                .collect(),
            composite_links: Vec::new(),
        }
    }

    /// The columns that have a field: those that the stream sends, and those that we compute.
    pub fn stored(&self) -> impl Iterator<Item = &Column> {
        self.columns
            .iter()
            .chain(self.computed.iter().map(|computed| &computed.column))
    }

    /// A foreign key is a link only if it names the id of a mirrored table.
    fn link(&self, reference: &pg_catalog::Reference, mappings: &[Self]) -> Option<CompositeLink> {
        let target = mappings
            .iter()
            .find(|mapping| mapping.oid == reference.table && mapping.key.len() == reference.targets.len())?;
        let own = |part: &Column| {
            let (number, _) = reference
                .columns
                .iter()
                .zip(&reference.targets)
                .find(|(_, to)| **to == part.number)?;
            self.columns
                .iter()
                .position(|own| own.number == *number && own.can_refer_to(part))
        };
        let columns: Vec<usize> = target
            .key
            .iter()
            .map(|at| own(&target.columns[*at]))
            .collect::<Option<_>>()?;
        // The parts of a composite link are read back from the row, where they must still have their text.
        let is_kept = |at: &usize| {
            let Column { form, is_array, .. } = &self.columns[*at];
            form.scalar.in_key() == form.scalar && !is_array
        };
        if columns.len() != 1 && !columns.iter().all(is_kept) {
            return None;
        }
        Some(CompositeLink {
            field: if reference.name == "id" { "id_" } else { &reference.name }.into(),
            table: target.table.clone(),
            forms: target.key.iter().map(|at| target.columns[*at].in_key()).collect(),
            columns,
        })
    }

    /// If `new` only adds columns, their links or enum labels, the fields that the rows of this mapping lack.
    pub fn additions(&self, new: &Self, mapper: &mut Mapper) -> Option<Vec<Field>> {
        let (kept, added) = new.columns.split_at_checked(self.columns.len())?;
        let is_kept = |(old, new): (&Column, &Column)| old.is_kept_in(new);
        let is_old = |link: &&CompositeLink| link.columns.iter().all(|at| *at < kept.len());
        let without_additions = Self {
            rewrite_mark: self.rewrite_mark.clone(),
            last_column: self.last_column,
            columns: self.columns.clone(),
            withheld: self.withheld.clone(),
            uncomputed: self.uncomputed.clone(),
            composite_links: new.composite_links.iter().filter(is_old).cloned().collect(),
            ..new.clone()
        };
        if *self != without_additions || !self.columns.iter().zip(kept).all(is_kept) {
            return None;
        }
        // With no key, a row's id is made of all its columns.
        if self.key.is_empty() && !added.is_empty() {
            return None;
        }
        // The stream tells columns apart by name, so a withheld one's name must not pass to one that we store.
        if !self.withheld.iter().all(|column| new.withheld.contains(column)) {
            return None;
        }
        let field = |column: &Column| {
            if column.number <= self.last_column {
                return None;
            }
            Some(column.read(column.missing_text()?.as_deref(), mapper))
        };
        added.iter().map(field).collect()
    }

    /// The table and each of its partitions, as `oid:file:attachment`. They come first in the stamp.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.stamp.split(' ').take(1).flat_map(|files| files.split(','))
    }

    /// Whether `new` has the same columns and publication, and differs only in how the rows are stored.
    pub fn differs_only_in_storage(&self, new: &Self) -> bool {
        let mut moved = self.clone();
        moved.stamp.clone_from(&new.stamp);
        moved.rewrite_mark.clone_from(&new.rewrite_mark);
        moved.partitions.clone_from(&new.partitions);
        for (column, new) in moved.columns.iter_mut().zip(&new.columns) {
            column.missing.clone_from(&new.missing);
        }
        moved == *new && self.stamp.split(' ').skip(1).eq(new.stamp.split(' ').skip(1))
    }

    /// Whether it fits a change to `partition` that the stream sends as one of `table`.
    pub fn agrees_on_partition(&self, partition: u32, table: u32) -> bool {
        let has_partition = self.oid == partition || self.partitions.contains(&partition);
        has_partition == (self.oid == table)
    }

    /// The fields whose columns have another name in `new`, each with that name.
    pub fn renames<'a>(&'a self, new: &'a Self) -> Vec<(&'a Text, &'a Text)> {
        let mut renames = Vec::new();
        if self.oid != new.oid {
            return renames;
        }
        for old in self.stored() {
            if let Some(same) = new.stored().find(|column| column.number == old.number)
                && same.field != old.field
            {
                renames.push((&old.field, &same.field));
            }
        }
        renames
    }

    /// The names of the columns that are stored or withheld, in the table's order, which is also the stream's.
    pub fn sent(&self) -> Vec<&str> {
        let stored = self.columns.iter().map(|column| (column.number, column.name.as_str()));
        let withheld = self.withheld.iter().map(|(number, name)| (*number, name.as_str()));
        stored
            .chain(withheld)
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }

    /// Whether it stores a column that the role may no longer read.
    pub fn has_revoked(&self, table: &pg_catalog::Table) -> bool {
        let is_stored = |number: i16| self.stored().any(|column| column.number == number);
        self.oid == table.oid
            && table
                .columns
                .iter()
                .any(|column| !column.may_select && is_stored(column.number))
    }

    /// `text` gives a column by its place. With no key, this is only the row's fingerprint.
    pub fn id<'a>(&self, text: impl Fn(usize) -> Option<&'a str>, mapper: &mut Mapper) -> Option<RecordId> {
        if self.key.is_empty() {
            return Some(keyless::fingerprint(
                &self.table,
                (0..self.columns.len()).map(text),
                mapper.salt,
            ));
        }
        let mut part = |at: &usize| Some(mapper.scalar(&self.columns[*at].in_key(), text(*at)?));
        let key = match &self.key[..] {
            [only] => part(only)?,
            parts => parts.iter().map(part).collect::<Option<_>>()?,
        };
        Some(RecordId::new(self.table.clone(), key))
    }

    /// Of fields with the same name, the last one stays.
    pub fn row(&self, id: &RecordId, fields: impl IntoIterator<Item = Field>) -> Object {
        let id = Field {
            name: "id".into(),
            value: id.clone().into(),
            original: None,
        };
        let mut row = field::object(fields.into_iter().chain([id]));
        for link in &self.composite_links {
            let part = |(at, form): (&usize, &Form)| {
                let value = match row.field(&self.columns[*at].field) {
                    Value::Record(id, _) => id.key(),
                    value if value.is_nullish() => return None,
                    value => value,
                };
                form.column_type
                    .as_ref()
                    .map_or_else(|| Some(value.untyped()), |column_type| column_type.convert(value))
            };
            let parts = link.columns.iter().zip(&link.forms).map(part);
            let id = parts
                .collect::<Option<Value>>()
                .map(|key| RecordId::new(link.table.clone(), key));
            row.insert(link.field.clone(), id.map_or(Value::Null, Value::from));
        }
        row
    }
}
