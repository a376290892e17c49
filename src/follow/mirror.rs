//! A mirrored table on our side: its definition, and writes to its rows.
//!
//! `Table::mirror` is empty until the first copy. It then has what `catalog::mirror_types` reads, and these:
//! `shape` holds the [`TableMapping`] as JSON, and `is_widening` is set during a backfill. `lineage` is equal
//! on sidecars whose rows are equal at the same LSN.

use std::sync::Arc;

use super::context::Context;
use super::field::{self, Field};
use super::generated::Generator;
use super::keyless;
use super::mapping::TableMapping;
use super::types::{Form, Scalar};
use crate::catalog::{Catalog, Class, Entry, Index, Place, Space, Table, top_field};
use crate::error::{Result, bail};
use crate::execute::builds::writes::{self, Writer};
use crate::execute::index;
use crate::object;
use crate::query::Kind;
use crate::query::syntax::{DefineField, DefineIndex, DefineTable, Part};
use crate::store::{Rows, Transaction};
use crate::value::{Object, RecordId, Text, Value};

/// Marks the fields that go when their column does.
const COMMENT: &str = Index::AUTOMATIC;

/// The table as it is defined, or else a new one that is closed to users.
pub fn find(catalog: &Catalog, place: &Place, name: &Text) -> Table {
    let new = || {
        Table::new(
            DefineTable {
                name: name.clone(),
                ..Default::default()
            },
            Space::generate(),
        )
    };
    catalog.table(place, name).map_or_else(new, |table| Table::clone(table))
}

pub fn save(transaction: &Transaction, place: &Place, table: Table) -> Result<()> {
    if transaction.catalog().database(place).is_none() {
        bail!("The database {place}, which holds the mirrors, was removed. Restart lqrouter");
    }
    transaction.put_entry(
        &place.address(Class::Table, table.name()),
        Some(&Entry::Table(table.into())),
    )
}

/// The same definitions on new spaces.
pub fn emptied(mut table: Table) -> Table {
    table.space = Space::generate();
    for index in table.indexes.iter_mut().chain(&mut table.counts) {
        index.space = Space::generate();
    }
    table
}

/// The mapping that a table's rows have. During a backfill, and while it is held, they have none.
pub fn mapping_of(table: &Table) -> Option<TableMapping> {
    let is_backfilling = !table.mirror.as_ref()?.field("is_widening").is_none();
    if is_backfilling || table.mirror_types.is_held {
        None
    } else {
        declared_mapping(table)
    }
}

/// Marks a mirror as left behind, until [`declared`] comes with its copy. Its rows are like no other sidecar's.
pub fn hold(transaction: &Transaction, place: &Place, name: &Text) -> Result<()> {
    let Some(table) = open(transaction, place, name).filter(|table| !table.mirror_types.is_held) else {
        return Ok(());
    };
    let mut table = Arc::unwrap_or_clone(table);
    if let Some(Value::Object(known)) = &mut table.mirror {
        known.insert("is_held", true);
        known.insert("lineage", rand::random::<i64>());
    }
    save(transaction, place, table.analyzed()?)
}

/// The mapping that its fields were last declared by.
pub fn declared_mapping(table: &Table) -> Option<TableMapping> {
    serde_json::from_str(table.mirror.as_ref()?.field("shape").as_text()?).ok()
}

/// A renamed column keeps what migrations defined for it, or a hidden one would come into view.
fn carry_renamed(table: &mut Table, mapping: &TableMapping) {
    let Some(old) = declared_mapping(table) else { return };
    let own: Vec<_> = table.fields.clone();
    for (from, to) in old.renames(mapping) {
        if own.iter().any(|field| top_field(field) == *to) {
            continue;
        }
        for mut field in own.iter().filter(|field| top_field(field) == from).cloned() {
            field.path[0] = Part::Field(to.clone());
            table.fields.push(field);
        }
    }
}

/// Gives each column's field its type, and keeps all else that migrations defined.
pub fn declared(mut table: Table, mapping: &TableMapping, source: &str) -> Result<Table> {
    let record = |table: &Text| Kind::Record(vec![table.clone()]);
    let mut kinds: Vec<(Text, Kind)> = vec![("id".into(), record(&mapping.table))];
    let nullable = |kind| {
        if kind == Kind::Any {
            kind
        } else {
            Kind::Either(vec![kind, Kind::Null])
        }
    };
    for column in mapping.stored().filter(|column| column.field != "id") {
        let kind = match &column.link {
            Some(target) => record(target),
            None if column.is_array => Kind::Array(nullable(column.form.scalar.kind()).into(), None),
            None => column.form.scalar.kind(),
        };
        kinds.push((column.field.clone(), nullable(kind)));
    }
    kinds.extend(
        mapping
            .composite_links
            .iter()
            .map(|link| (link.field.clone(), nullable(record(&link.table)))),
    );
    table.fields.retain(|field| field.comment.as_deref() != Some(COMMENT));
    carry_renamed(&mut table, mapping);
    let kinds_as_text: Object = kinds
        .iter()
        .map(|(name, kind)| (name.clone(), kind.to_string().into()))
        .collect();
    for (name, kind) in kinds {
        match table
            .fields
            .iter_mut()
            .find(|field| field.path.len() == 1 && top_field(field) == name)
        {
            Some(field) if field.computed.is_some() => {}
            Some(field) => field.kind = Some(kind),
            None => table.fields.push(DefineField {
                kind: Some(kind),
                comment: Some(COMMENT.into()),
                ..DefineField::new(vec![Part::Field(name)], mapping.table.clone())
            }),
        }
    }
    let as_json = |mapping| serde_json::to_string(mapping).map_err(crate::error::Error::invalid);
    let text = as_json(mapping)?;
    // The mark changes with DDL that leaves the rows as they are.
    let mut unmarked = mapping.clone();
    unmarked.rewrite_mark.clear();
    let lineage = lineage(&format!("{source} {}", as_json(&unmarked)?));
    let mut mirror = column_types(mapping);
    mirror.insert("kinds", kinds_as_text);
    mirror.insert("shape", text);
    mirror.insert("lineage", lineage);
    table.mirror = Some(mirror.into());
    table.analyzed()
}

/// A hash that sidecars agree on.
pub fn lineage(text: &str) -> i64 {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    let first = digest.as_ref().first_chunk();
    first.map_or(0, |bytes| i64::from_be_bytes(*bytes))
}

fn column_types(mapping: &TableMapping) -> Object {
    let key_part = |form: &Form| match &form.column_type {
        Some(column_type) => Value::from(column_type.to_string()),
        None => form.scalar.kind().to_string().into(),
    };
    let own_key = mapping.key.iter().map(|at| key_part(&mapping.columns[*at].in_key()));
    let mut keys = object! { "id" => own_key.collect::<Value>() };
    if mapping.key.is_empty() {
        keys.insert("id", vec![key_part(&Form::TEXT)]);
    }
    let mut types = object! { "id" => Value::Null };
    for column in mapping.stored().filter(|column| column.field != "id") {
        let column_type = column.form.column_type.as_ref().filter(|_| column.link.is_none());
        types.insert(
            column.field.clone(),
            column_type.map_or(Value::Null, |column_type| column_type.to_string().into()),
        );
        if let Some(form) = &column.link_form {
            keys.insert(column.field.clone(), vec![key_part(form)]);
        }
    }
    for link in &mapping.composite_links {
        types.insert(link.field.clone(), Value::Null);
        keys.insert(link.field.clone(), link.forms.iter().map(key_part).collect::<Value>());
    }
    let reasons = mapping.uncomputed.iter();
    let uncomputed: Object = reasons
        .map(|(name, reason)| (name.into(), reason.as_str().into()))
        .collect();
    let reals = mapping.stored().filter(|column| column.form.scalar == Scalar::Real);
    object! {
        "types" => types,
        "reals" => reals.map(|column| Value::from(column.field.clone())).collect::<Value>(),
        "keys" => keys,
        "key_orders" => key_orders(mapping),
        "uncomputed" => uncomputed,
    }
}

/// The ids and links that have a part whose column is ordered otherwise than it is stored there.
fn key_orders(mapping: &TableMapping) -> Object {
    let order = |at: &usize| {
        let column = &mapping.columns[*at];
        let column_type = column.form.column_type.as_ref();
        column_type
            .filter(|own| !column.is_array && column.in_key().column_type.as_ref() != Some(own))
            .map_or(Value::Null, |own| own.to_string().into())
    };
    let mut orders: Vec<(Text, Value)> = Vec::new();
    for (at, column) in mapping.columns.iter().enumerate() {
        if column.link.is_some() {
            orders.push((column.field.clone(), vec![order(&at)].into()));
        }
    }
    for link in &mapping.composite_links {
        orders.push((link.field.clone(), link.columns.iter().map(order).collect()));
    }
    orders.push(("id".into(), mapping.key.iter().map(order).collect()));
    orders.retain(|(_, parts)| !parts.elements().iter().all(Value::is_nullish));
    orders.into()
}

/// The indexes that migrations defined.
pub fn own_indexes(table: &Table) -> Vec<DefineIndex> {
    let own = table.indexes.iter().filter(|index| !index.is_automatic());
    own.map(|index| index.definition.clone()).collect()
}

/// The mirror as it is in the transaction, if it is still defined.
pub fn open(transaction: &Transaction, place: &Place, name: &str) -> Option<Arc<Table>> {
    transaction.depend_on(place.address(Class::Table, name));
    transaction
        .catalog()
        .table(place, name)
        .filter(|table| table.mirror.is_some())
        .cloned()
}

/// PostgreSQL has accepted the row, so no index may refuse it: UNIQUE is not checked, and an index
/// that cannot hold it is removed, since queries through it would miss the row.
pub fn write(
    transaction: &Transaction,
    place: &Place,
    table: &Table,
    id: &RecordId,
    before: Option<Object>,
    after: Option<Object>,
) -> Result<()> {
    if let (Some(before), Some(after)) = (&before, &after)
        && before.is_identical(after)
    {
        return Ok(());
    }
    for index in &table.indexes {
        let entries = |row: &Option<Object>| match row {
            Some(row) => index::entries(index, id, row),
            None => Ok(Vec::new()),
        };
        match (entries(&before), entries(&after)) {
            (Ok(old), Ok(new)) if old == new => {}
            (Ok(old), Ok(new)) => {
                for (key, value) in old {
                    transaction.put(key, Some(value), None)?;
                }
                for (key, value) in new {
                    transaction.put(key, None, Some(value))?;
                }
            }
            (Err(error), _) | (_, Err(error)) => {
                tracing::error!(table = %table.name(), %error, "removed an index that cannot hold a mirrored row");
                let mut table = find(&transaction.catalog(), place, table.name());
                table.indexes.retain(|other| other.space != index.space);
                save(transaction, place, table)?;
            }
        }
    }
    let images = (id, before.as_ref(), after.as_ref());
    writes::update(transaction, table, std::iter::once(images), Writer::Follower)?;
    transaction.put_row(table.space, id.clone(), before, after)
}

/// One row's change, mapped but not yet applied.
pub struct Edit {
    /// The row that must be there already.
    pub from: Option<RecordId>,
    /// What takes its place. Fields that were not sent keep their values.
    pub to: Option<(RecordId, Vec<Field>)>,
}

/// Those of the rows that an edit takes away and puts in.
struct Ids {
    from: Option<RecordId>,
    to: Option<RecordId>,
}

impl Edit {
    pub fn weight(&self) -> usize {
        let fields = self.to.iter().flat_map(|(_, fields)| fields);
        128 + fields.map(Field::weight).sum::<usize>()
    }

    /// With no key, it takes the last of the equal rows away, and puts the new one after its equals. `None` if there is
    /// none to take.
    fn ids(&self, transaction: &Transaction, table: &Table, mapping: &TableMapping) -> Result<Option<Ids>> {
        let mut from = self.from.clone();
        let mut to = self.to.as_ref().map(|(id, _)| id.clone());
        if !mapping.key.is_empty() {
            return Ok(Some(Ids { from, to }));
        }
        let is_unchanged = from == to;
        if let Some(fingerprint) = &from {
            let Some(last) = keyless::count(transaction, table.space, fingerprint)?.checked_sub(1) else {
                return Ok(None);
            };
            from = Some(keyless::id(fingerprint, last));
        }
        if is_unchanged {
            to.clone_from(&from);
        } else if let Some(fingerprint) = &to {
            to = Some(keyless::id(
                fingerprint,
                keyless::count(transaction, table.space, fingerprint)?,
            ));
        }
        Ok(Some(Ids { from, to }))
    }

    /// False if the mirror lacks the row to change.
    pub fn apply(
        &self,
        transaction: &Transaction,
        context: &Context,
        mapping: &TableMapping,
        generator: &Generator,
    ) -> Result<bool> {
        let place = &context.place;
        let Some(table) = open(transaction, place, &mapping.table) else {
            return Ok(false);
        };
        let Some(Ids { from, to }) = self.ids(transaction, &table, mapping)? else {
            return Ok(false);
        };
        let mut old = None;
        if let Some(id) = &from {
            old = transaction.row(table.space, id)?;
            if old.is_none() {
                return Ok(false);
            }
        }
        let keeps_id = from
            .as_ref()
            .zip(to.as_ref())
            .is_some_and(|(from, to)| from.is_identical(to));
        if let Some(id) = &from
            && !keeps_id
        {
            write(transaction, place, &table, id, old.clone(), None)?;
        }
        if let (Some(id), Some((_, fields))) = (&to, &self.to) {
            // PostgreSQL leaves out large values that did not change.
            let kept = old.iter().filter(|_| fields.len() < mapping.columns.len());
            let row = mapping.row(id, kept.flat_map(field::all_of).chain(fields.iter().cloned()));
            let row = generator.with_all(row, old.as_ref(), context.executor.settings.limits)?;
            let before = if keeps_id {
                old
            } else {
                transaction.row(table.space, id)?
            };
            write(transaction, place, &table, id, before, Some(row))?;
        }
        Ok(true)
    }
}
