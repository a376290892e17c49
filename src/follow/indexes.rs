//! The indexes that a mirror gets by itself: PostgreSQL's own, and those for its foreign keys, its policies and named queries.

use super::context::Context;
use super::mapping::TableMapping;
use super::types::Scalar;
use super::{mirror, stage};
use crate::catalog::postgres::Schema;
use crate::catalog::{Index, NeededIndexes, Space, Table};
use crate::error::Result;
use crate::query::syntax::{DefineIndex, Part, Path};
use crate::store::Transaction;
use crate::value::Text;

/// The fields of one index.
type Fields = Vec<Text>;

/// The indexes that a mirror should have. Those that it lacks are on new spaces.
pub fn planned(context: &Context, table: &Table, mapping: &TableMapping, schema: &Schema) -> Vec<Index> {
    let mut wanted = wanted(table, mapping, schema, &context.needed_indexes.borrow());
    // The longest come first, so that they stand for those that they start with.
    wanted.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    let (automatic, mut indexes): (Vec<_>, Vec<_>) = table.indexes.iter().cloned().partition(Index::is_automatic);
    for fields in wanted {
        let columns: Vec<Path> = fields.iter().map(|field| vec![Part::Field(field.clone())]).collect();
        if indexes
            .iter()
            .any(|index| index.definition.search.is_none() && index.definition.columns.starts_with(&columns))
        {
            continue;
        }
        if let Some(index) = automatic.iter().find(|index| index.definition.columns == columns) {
            indexes.push(index.clone());
            continue;
        }
        let mut name = name_of(&fields, mapping);
        while indexes
            .iter()
            .chain(&automatic)
            .any(|index| index.definition.name == name)
        {
            name.push('_');
        }
        let definition = DefineIndex {
            name: name.into(),
            table: mapping.table.clone(),
            columns,
            comment: Some(Index::AUTOMATIC.into()),
            ..DefineIndex::default()
        };
        indexes.push(Index::new(definition, Space::generate()).of_table(table));
    }
    indexes
}

fn wanted(table: &Table, mapping: &TableMapping, schema: &Schema, needed: &NeededIndexes) -> Vec<Fields> {
    let of_postgres = schema.relations.get(&mapping.oid).map(|relation| &relation.indexes);
    let mut wanted: Vec<Fields> = of_postgres
        .into_iter()
        .flatten()
        .map(|numbers| leading_fields(numbers, mapping))
        .collect();
    wanted.extend(links(mapping).map(|field| vec![field.clone()]));
    // They were worked out under the mapping that the mirror has, and this may be a new one.
    for (_, fields) in needed.iter().filter(|(name, _)| *name == mapping.table) {
        let number = |field: &Text| Some(mapping.stored().find(|column| column.field == *field)?.number);
        let numbers: Vec<i16> = fields.iter().map_while(number).collect();
        wanted.push(leading_fields(&numbers, mapping));
    }
    for fields in &mut wanted {
        if let Some(computed) = fields.iter().position(|field| table.is_computed(field)) {
            fields.truncate(computed);
        }
    }
    // The table itself is in the order of its ids.
    wanted.retain(|fields| fields.first().is_some_and(|first| first != "id"));
    wanted
}

/// The fields for these columns, up to the first that is an expression or is not followed. An array or a document ends
/// them too, since our index would have an entry for each of its elements.
fn leading_fields(numbers: &[i16], mapping: &TableMapping) -> Fields {
    let field = |number: &i16| {
        let column = mapping.stored().find(|column| column.number == *number)?;
        let has_elements = column.link.is_none() && (column.is_array || column.form.scalar == Scalar::Json);
        (!has_elements).then(|| column.field.clone())
    };
    numbers.iter().map_while(field).collect()
}

fn links(mapping: &TableMapping) -> impl Iterator<Item = &Text> {
    let single = mapping.columns.iter().filter(|column| column.link.is_some());
    let composite = mapping.composite_links.iter().map(|link| &link.field);
    single.map(|column| &column.field).chain(composite)
}

fn name_of(fields: &[Text], mapping: &TableMapping) -> String {
    match fields {
        [field] if links(mapping).any(|link| link == field) => format!("{field}_link"),
        _ => format!("{}_mirrored", fields.join("_")),
    }
}

/// Builds the indexes that a mirror lacks, and drops those that it needs no more. No table may be staged meanwhile.
pub async fn bring_in_step(context: &Context, mapping: &TableMapping, schema: &Schema) -> Result<()> {
    let store = context.store();
    let place = &context.place;
    let table = mirror::find(store.tip().definitions(), place, &mapping.table);
    if table.mirror.is_none() {
        return Ok(());
    }
    let indexes = planned(context, &table, mapping, schema);
    let is_new = |index: &&Index| table.indexes.iter().all(|old| old.space != index.space);
    let new: Vec<&Index> = indexes.iter().filter(is_new).collect();
    if new.is_empty() && indexes.len() == table.indexes.len() {
        return Ok(());
    }
    for index in new {
        tracing::info!(table = %mapping.table, index = %index.definition.name, "building an index");
        stage::fill_index(store, &table, index).await?;
    }
    let swap_in = |transaction: &Transaction| {
        // If it was redefined meanwhile, the next commit tries again.
        let is_same = |now: &Table| stage::spaces(now).eq(stage::spaces(&table)) && now.computed().eq(table.computed());
        let Some(now) = mirror::open(transaction, place, &mapping.table).filter(|now| is_same(now)) else {
            return Ok(());
        };
        let mut now = Table::clone(&now);
        now.indexes = indexes.clone();
        mirror::save(transaction, place, now)
    };
    context.executor.transact(swap_in).await?;
    stage::drop_unused(store)
}
