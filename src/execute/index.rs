//! Keeps a table's indexes in step with its rows: the entries that a row has, and the check that a unique index makes.

use std::collections::BTreeSet;

use super::pure;
use crate::catalog::{Index, Table};
use crate::error::{Error, Result, bail};
use crate::query::syntax::{Expr, Part, PathText, SearchIndex};
use crate::store::{Key, KeyRange, Rows, Transaction, layout};
use crate::value::text::Joined;
use crate::value::{Object, RecordId, Value, cbor};

/// The most entries that one row may have in one index, and the longest that a value in one may be.
const MAX_ELEMENTS: usize = 10_000;
const MAX_VALUE: usize = 64 << 10;

/// The values of one entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Tuple {
    part: u8,
    values: Vec<Value>,
    /// It has an element of a set. A set clashes only with an equal set.
    is_of_set: bool,
}

impl Tuple {
    fn prefix(&self, index: &Index, part: u8) -> Key {
        self.values
            .iter()
            .fold(layout::index_prefix(index.space, part), layout::extended)
    }

    fn entry(&self, index: &Index, id: &RecordId) -> (Key, Vec<u8>) {
        let mut key = self.prefix(index, self.part);
        let id = layout::extended(Vec::new(), id.key());
        key.extend(&id);
        (key, id)
    }

    /// The record key of another row with these values. A missing value clashes with nothing, and an
    /// array clashes element by element.
    fn find_duplicate(&self, transaction: &Transaction, index: &Index, own: &[u8]) -> Result<Option<Vec<u8>>> {
        let is_list =
            self.part == layout::WHOLE_VALUES && self.values.iter().any(|value| matches!(value, Value::Array(_)));
        if !index.definition.unique || is_list || self.is_of_set || self.values.iter().any(Value::is_nullish) {
            return Ok(None);
        }
        let holders = [layout::WHOLE_VALUES, layout::ELEMENTS]
            .into_iter()
            .flat_map(|part| transaction.scan(&KeyRange::prefixed(self.prefix(index, part)), false));
        holders
            .map(|entry| entry.map(|(_, id)| id))
            .find(|id| id.as_deref() != Ok(own))
            .transpose()
    }
}

/// The keys and values of a row's entries.
pub fn entries(index: &Index, id: &RecordId, row: &Object) -> Result<Vec<(Key, Vec<u8>)>> {
    Ok(tuples(index, row)?.iter().map(|tuple| tuple.entry(index, id)).collect())
}

/// One tuple of the whole values and, if any is an array, one for each choice of elements.
fn tuples(index: &Index, row: &Object) -> Result<BTreeSet<Tuple>> {
    let row = Value::Object(row.clone());
    let name = &index.definition.name;
    if let Some(search) = &index.definition.search {
        let field = PathText(&index.definition.columns[0]);
        return search_tuples(index, search, &row)
            .map_err(|error| error.context(format_args!("Index '{name}' cannot hold `{field}`")));
    }
    let read = |(at, path): (usize, &Vec<Part>)| {
        let value = if path.iter().all(is_fixed) {
            column(&row, path)
        } else {
            pure::eval(&Expr::Path(path.clone()), &row)
        };
        value
            .map(|value| index.entry_value(at, value))
            .map_err(|error| error.context(format_args!("Index '{name}' cannot hold `{}`", PathText(path))))
    };
    let whole: Vec<Value> = index
        .definition
        .columns
        .iter()
        .enumerate()
        .map(read)
        .collect::<Result<_>>()?;
    // Nobody chose an automatic index, and it must hold whatever PostgreSQL has accepted.
    let is_too_long = |value: &Value| value.weight() > MAX_VALUE && index.is_chosen();
    if whole.iter().flat_map(Value::members).any(is_too_long) {
        bail!("Index '{name}' cannot hold a value of more than {MAX_VALUE} bytes. Index a prefix of it instead");
    }
    let mut tuples = BTreeSet::new();
    let is_of_set = whole.iter().any(Value::is_set);
    if is_of_set || whole.iter().any(|value| matches!(value, Value::Array(_))) {
        let mut choices = vec![Vec::new()];
        for value in &whole {
            // An empty array further on must not hide the first column's elements from CONTAINS.
            let elements = if value.members().is_empty() {
                &[Value::None]
            } else {
                value.members()
            };
            if choices.len() * elements.len() > MAX_ELEMENTS {
                bail!("Index '{name}' cannot hold more than {MAX_ELEMENTS} array elements for one row");
            }
            choices = choices
                .iter()
                .flat_map(|chosen| {
                    elements
                        .iter()
                        .map(move |element| [chosen, std::slice::from_ref(element)].concat())
                })
                .collect();
        }
        tuples.extend(choices.into_iter().map(|values| Tuple {
            part: layout::ELEMENTS,
            values,
            is_of_set,
        }));
    }
    tuples.insert(Tuple {
        part: layout::WHOLE_VALUES,
        values: whole,
        is_of_set: false,
    });
    Ok(tuples)
}

/// Whether a part of a path names a place without evaluating anything.
fn is_fixed(part: &Part) -> bool {
    matches!(
        part,
        Part::Field(_) | Part::All | Part::Index(Expr::Value(Value::Int(_)))
    )
}

/// For FULLTEXT, one tuple for each term, and one with the number of terms in digits. HNSW only checks the vector.
fn search_tuples(index: &Index, search: &SearchIndex, row: &Value) -> Result<BTreeSet<Tuple>> {
    let path: Vec<Part> = index.searched_path().into_iter().flatten().map(Part::Field).collect();
    let value = column(row, &path)?;
    let terms = match (search, &index.analyzer) {
        (SearchIndex::Hnsw(hnsw), _) => return check_vector(&value, hnsw.dimension).map(|()| BTreeSet::new()),
        (SearchIndex::FullText(_), Some(analyzer)) => analyzer.terms(&value)?,
        (SearchIndex::FullText(full_text), None) => return Err(Error::not_found("Analyzer", &full_text.analyzer)),
    };
    if terms.iter().any(|term| term.len() > MAX_VALUE) {
        bail!("it has a term of more than {MAX_VALUE} bytes. Give the analyzer TOKENIZERS");
    }
    let tuple = |part, value: Value| Tuple {
        part,
        values: vec![value],
        is_of_set: false,
    };
    let length = tuple(layout::WHOLE_VALUES, terms.len().to_string().into());
    let of_terms = terms.into_iter().map(|term| tuple(layout::ELEMENTS, term.into()));
    Ok(of_terms.chain([length]).collect())
}

fn check_vector(value: &Value, dimension: u16) -> Result<()> {
    match value {
        Value::Array(items) if items.len() == usize::from(dimension) && items.iter().all(Value::is_number) => Ok(()),
        _ if value.is_nullish() => Ok(()),
        _ => bail!("it is not an array of {dimension} numbers"),
    }
}

/// Reads a path as a query would, but for links: their rows change with no write to this one.
fn column(value: &Value, path: &[Part]) -> Result<Value> {
    match (value, path) {
        (Value::Regex(_), _) => bail!("it is a regular expression"),
        (_, [] | [Part::All]) => Ok(value.clone()),
        (Value::Record(..), _) => {
            bail!("it goes through a link. Copy the value into this table, or index the linked table")
        }
        (Value::Object(object), [Part::Field(name), rest @ ..]) => column(object.field(name), rest),
        (Value::Array(items) | Value::Set(items), [Part::Field(_), ..]) => {
            items.iter().map(|item| column(item, path)).collect()
        }
        (Value::Array(items) | Value::Set(items), [Part::All, rest @ ..]) => {
            items.iter().map(|item| column(item, rest)).collect()
        }
        (Value::Array(items) | Value::Set(items), [Part::Index(Expr::Value(Value::Int(at))), rest @ ..]) => {
            column(items.get(*at as usize).unwrap_or(&Value::None), rest)
        }
        _ => Ok(Value::None),
    }
}

/// How one write to a row changes its entries in one index.
pub struct EntryChange<'a> {
    index: &'a Index,
    id: &'a RecordId,
    old: BTreeSet<Tuple>,
    new: BTreeSet<Tuple>,
}

impl<'a> EntryChange<'a> {
    pub fn new(index: &'a Index, id: &'a RecordId, before: Option<&Object>, after: Option<&Object>) -> Result<Self> {
        let of = |row: Option<&Object>| row.map_or(Ok(BTreeSet::new()), |row| tuples(index, row));
        Ok(Self {
            index,
            id,
            old: of(before)?,
            new: of(after)?,
        })
    }

    /// Removes the entries that the row loses.
    pub fn remove_old(&self, transaction: &Transaction) -> Result<()> {
        for tuple in self.old.difference(&self.new) {
            let (key, value) = tuple.entry(self.index, self.id);
            transaction.put(key, Some(value), None)?;
        }
        Ok(())
    }

    /// Adds the entries that the row gains. Fails if a unique index has one of them for another row.
    pub fn add_new(&self, transaction: &Transaction) -> Result<()> {
        let Self { index, id, .. } = *self;
        for tuple in self.new.difference(&self.old) {
            let (key, value) = tuple.entry(index, id);
            if tuple.find_duplicate(transaction, index, &value)?.is_some() {
                // It names neither the other row nor the values, which may be hidden from this writer.
                let columns = Joined(index.definition.columns.iter().map(|column| PathText(column)), ", ");
                let name = &index.definition.name;
                bail!("Database index `{name}` already contains another row with the same {columns} as {id}");
            }
            transaction.put(key, None, Some(value))?;
        }
        Ok(())
    }
}

/// Moves a row's entries from one image to the other.
pub fn update(
    transaction: &Transaction,
    index: &Index,
    id: &RecordId,
    before: Option<&Object>,
    after: Option<&Object>,
) -> Result<()> {
    let change = EntryChange::new(index, id, before, after)?;
    change.remove_old(transaction)?;
    change.add_new(transaction)
}

/// The row that has the same values as `row` in one of the table's unique indexes.
pub fn conflicting_row(transaction: &Transaction, table: &Table, row: &Object) -> Result<Option<Object>> {
    for index in table.indexes.iter().filter(|index| index.definition.unique) {
        for tuple in tuples(index, row)? {
            if let Some(id) = tuple.find_duplicate(transaction, index, &[])? {
                return transaction
                    .get(&[layout::prefix(table.space), id].concat())?
                    .map(|bytes| cbor::load(&bytes))
                    .transpose();
            }
        }
    }
    Ok(None)
}

/// Writes a row with its index entries and its event, unless nothing would change. `before` has been read.
pub fn put_row(
    transaction: &Transaction,
    table: &Table,
    id: &RecordId,
    before: Option<Object>,
    after: Option<Object>,
) -> Result<()> {
    // A field's own clauses may have read a mirror.
    let after = after.map(Object::to_local);
    for (_, value) in after.iter().flat_map(|row| row.iter()) {
        value.check_storable()?;
    }
    match (&before, &after) {
        (None, None) => return Ok(()),
        (Some(before), Some(after)) if before.is_identical(after) => return Ok(()),
        _ => {}
    }
    for index in &table.indexes {
        update(transaction, index, id, before.as_ref(), after.as_ref())?;
    }
    transaction.put_row(table.space, id.clone(), before, after)
}
