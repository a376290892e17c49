//! Remembers what a view's evaluations have read besides their own row, and finds those that a change concerns.
//!
//! A read is filed under one equality, such as `id = user:7` for a link or `post = post:1` for a subquery.
//! One that has no equality is filed under its whole table.

use std::collections::BTreeSet;

use super::RowChange;
use super::state::{Part, State};
use crate::catalog::{Address, Space};
use crate::error::Result;
use crate::execute::Dependency;
use crate::object;
use crate::query::syntax::Columns;
use crate::query::{Term, Test};
use crate::store::{Key, KeyRange, Rows, layout};
use crate::value::{Object, Text, Value};

/// Stands for the field of a read that has no equality.
const WHOLE_TABLE: &str = "";

/// Who read: a member, or the result of a group.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reader {
    /// The source table, and the id of the row.
    Member(Text, Value),
    Group(Value),
}

impl Reader {
    fn to_stored(&self) -> Object {
        match self {
            Self::Member(source, id) => object! { "source" => source.clone(), "row" => id.clone() },
            Self::Group(key) => object! { "group" => key.clone() },
        }
    }

    fn from_stored(stored: &Object) -> Self {
        match stored.field("source").as_text() {
            Some(source) => Self::Member(source.into(), stored.field("row").clone()),
            None => Self::Group(stored.field("group").clone()),
        }
    }
}

/// What the view as a whole has read of one table. It only ever grows.
#[derive(Default)]
struct TableReads {
    /// The fields that reads are filed under.
    fields: BTreeSet<Text>,
    columns: BTreeSet<Text>,
    all_columns: bool,
}

impl State<'_> {
    /// Files `reader` under what it has read now, in place of `old`. Gives what to pass as `old` next time.
    pub fn file_reads(&self, reader: &Reader, old: &Value, trace: &[Dependency]) -> Result<Value> {
        let mut new = BTreeSet::new();
        for dependency in trace {
            let Dependency::Rows {
                space,
                key_ranges,
                columns,
                ..
            } = dependency
            else {
                continue;
            };
            let mut table = self.table_reads(*space)?;
            for terms in key_ranges.alternatives() {
                let (field, value) = equality(terms);
                new.insert(self.key(Part::Readers, &[&space.0.into(), &field.clone().into(), &value]));
                table.fields.insert(field);
            }
            match columns {
                Columns::All => table.all_columns = true,
                Columns::Only(names) => table.columns.extend(names.iter().cloned()),
            }
            self.save_table_reads(*space, table)?;
        }
        let as_key = |key: &Value| match key {
            Value::Bytes(key) => Some(key.to_vec()),
            _ => None,
        };
        let old: BTreeSet<Key> = old.elements().iter().filter_map(as_key).collect();
        if old != new {
            let stored = reader.to_stored();
            let entry_key = |read: &Key| layout::extended(read.clone(), &stored.clone().into());
            for read in old.difference(&new) {
                self.set(entry_key(read), None)?;
            }
            for read in new.difference(&old) {
                self.set(entry_key(read), Some(&stored))?;
            }
        }
        Ok(new.into_iter().map(|key| Value::Bytes(key.into())).collect())
    }

    /// Those whose reads may include one of these rows, before or after its change. A reader may come more than once.
    pub fn readers_of(&self, changes: &[RowChange]) -> Result<impl Iterator<Item = Result<Reader>>> {
        let mut prefixes = BTreeSet::new();
        for change in changes.iter().filter(|change| !change.is_dropped) {
            prefixes.extend(self.reader_prefixes(change)?);
        }
        let entries = prefixes
            .into_iter()
            .flat_map(|prefix| self.scan(&KeyRange::prefixed(prefix)));
        Ok(entries.map(|stored| Ok(Reader::from_stored(&stored?))))
    }

    /// What the keys of a row's readers start with.
    fn reader_prefixes(&self, change: &RowChange) -> Result<Vec<Key>> {
        let table = self.table_reads(change.space)?;
        if let (Some(before), Some(after)) = (&change.before, &change.after) {
            let is_same = |column: &Text| before.field(column).is_identical(after.field(column));
            if !table.all_columns && table.columns.iter().chain(&table.fields).all(is_same) {
                return Ok(Vec::new());
            }
        }
        let space = Value::from(change.space.0);
        let mut prefixes = Vec::new();
        for field in &table.fields {
            let name = Value::from(field.clone());
            for row in [&change.before, &change.after].into_iter().flatten() {
                let value = row.field(field);
                // A regular expression, or a value of one of PostgreSQL's types, may equal values with other keys.
                let equals_others = matches!(value, Value::Regex(_)) || (field != "id" && value.has_type());
                prefixes.push(if field == WHOLE_TABLE || equals_others {
                    self.key(Part::Readers, &[&space, &name])
                } else {
                    self.key(Part::Readers, &[&space, &name, value])
                });
            }
        }
        Ok(prefixes)
    }

    pub fn note_definition(&self, address: &Address) -> Result<()> {
        self.set(self.definition_key(address), Some(&Object::default()))
    }

    pub fn has_read(&self, address: &Address) -> Result<bool> {
        Ok(self.get(&self.definition_key(address))?.is_some())
    }

    fn definition_key(&self, address: &Address) -> Key {
        self.key(
            Part::Definitions,
            &[&address.class.name().into(), &address.name.clone().into()],
        )
    }

    /// The `table_key` of each table that the view has ever read through a link or a subquery.
    pub fn tables_read(&self) -> Result<BTreeSet<Key>> {
        let all = KeyRange::prefixed(self.key(Part::Tables, &[]));
        self.transaction.scan(&all, false).map(|entry| Ok(entry?.0)).collect()
    }

    pub fn table_key(&self, space: Space) -> Key {
        self.key(Part::Tables, &[&space.0.into()])
    }

    fn table_reads(&self, space: Space) -> Result<TableReads> {
        let stored = self.get(&self.table_key(space))?;
        let Some(stored) = stored else {
            return Ok(TableReads::default());
        };
        let names = |list: &str| {
            let names = stored.field(list).elements().iter();
            names.filter_map(Value::as_text).map(Text::from).collect()
        };
        Ok(TableReads {
            fields: names("fields"),
            columns: names("columns"),
            all_columns: stored.field("all_columns").is_truthy(),
        })
    }

    fn save_table_reads(&self, space: Space, table: TableReads) -> Result<()> {
        let list = |names: BTreeSet<Text>| names.into_iter().map(Value::from).collect::<Value>();
        let stored = object! {
            "fields" => list(table.fields),
            "columns" => list(table.columns),
            "all_columns" => table.all_columns,
        };
        self.set(self.table_key(space), Some(&stored))
    }
}

/// A field and the value that all of these rows have there.
fn equality(terms: &[Term]) -> (Text, Value) {
    let mut equalities = terms.iter().filter_map(|term| match (&term.path[..], &term.test) {
        ([field], Test::Equals(value)) => Some((field.clone(), value.clone())),
        _ => None,
    });
    // A link usually picks out fewer rows than a flag or a state does.
    let link = equalities.clone().find(|(_, value)| matches!(value, Value::Record(..)));
    link.or_else(|| equalities.next())
        .unwrap_or((WHOLE_TABLE.into(), Value::None))
}
