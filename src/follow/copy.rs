//! Copies tables, as of a new slot's starting point, into spaces that nobody reads yet.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::column::Column;
use super::context::Context;
use super::copy_writer::CopyWriter;
use super::generated::Generator;
use super::mapping::TableMapping;
use super::pg_catalog::{self, LOCK_NOT_AVAILABLE};
use super::settings::FollowedTable;
use super::stage::{self, BATCH, Ledger, StagingTable, spaces};
use super::status::Phase;
use super::survey::Survey;
use super::table_sync::TableSync;
use super::types::Mapper;
use super::{blocker, failover, indexes, keyless, mirror};
use crate::error::{Error, Result, bail};
use crate::execute::index;
use crate::postgres::{Connection, Lsn, Mode, Reader, identifier, literal};
use crate::store::layout;
use crate::value::{Object, RecordId, cbor};

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

pub struct Copies {
    /// The catalog as of the copies.
    pub survey: Survey,
    /// Each with its place in the survey.
    pub tables: Vec<(usize, TableSync)>,
}

/// A transaction that sees every commit before `position`, and none after.
pub struct Snapshot {
    connection: Connection,
    position: Lsn,
}

impl Snapshot {
    /// Makes a slot on the replication connection. The snapshot is read on another, for the reason at [`pg_catalog::PgCatalog::read`].
    pub async fn of_new_slot(
        context: &Context,
        tables: &[FollowedTable],
        replication: &mut Connection,
        slot: &str,
        is_temporary: bool,
    ) -> Result<Self> {
        let settings = &context.settings;
        tracing::info!(
            slot,
            "making a replication slot, which waits for the write transactions that are open"
        );
        let lifetime = if is_temporary { "TEMPORARY" } else { "" };
        let create = format!(
            "CREATE_REPLICATION_SLOT {} {lifetime} LOGICAL pgoutput (SNAPSHOT 'export')",
            identifier(slot)
        );
        let process = replication.process();
        let creating = failover::prompting_primary(settings, replication.query(&create));
        let created = waiting(context, tables, process, creating).await?;
        let [_, position, name, ..] = &created[..] else {
            bail!("PostgreSQL gave no snapshot with the slot '{slot}'");
        };
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        connection
            .query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
            .await?;
        connection
            .query(&format!("SET TRANSACTION SNAPSHOT {}", literal(name)))
            .await?;
        Ok(Self {
            connection,
            position: position.parse()?,
        })
    }

    /// Copies those of the tables that are still followed.
    pub async fn copy(self, context: &Context, tables: &[FollowedTable], ledger: Ledger) -> Result<Copies> {
        let Self {
            mut connection,
            position,
        } = self;
        waiting(context, tables, connection.process(), lock(&mut connection, tables)).await?;
        context.shared.statuses.set_all(tables, &Phase::Queued(None));
        let Some(survey) = Survey::in_snapshot(&mut connection, position, context).await? else {
            bail!("A policy, a view or a function changed as a copy began, so the copy starts over");
        };
        let settings = &survey.settings;
        let is_wanted = |at: &usize| tables.iter().any(|table| table.is_same_table(&settings.tables[*at]));
        let table_indexes: Vec<usize> = (0..settings.tables.len()).filter(is_wanted).collect();
        let pg_tables: Vec<&pg_catalog::Table> = survey.pg_catalog.tables.iter().flatten().collect();
        if table_indexes.iter().any(|at| pg_tables[*at].is_rewritten) {
            bail!("A table was rewritten as its copy began, so the copy starts over");
        }
        let mut copies = Vec::new();
        for at in &table_indexes {
            let mapping = survey.mappings[*at].clone();
            let defined = mirror::find(context.store().tip().definitions(), &context.place, &mapping.table);
            let old = mirror::declared_mapping(&defined);
            let mut staged = StagingTable::empty(defined, position);
            staged.ledger = ledger;
            staged.drops_revoked = old.is_some_and(|old| old.has_revoked(pg_tables[*at]));
            // Its indexes must know the columns' collations before they are filled.
            staged.table = mirror::declared(staged.table, &mapping, "")?;
            staged.table.indexes = indexes::planned(context, &staged.table, &mapping, &survey.schema);
            let filter = row_filter(&mut connection, pg_tables[*at]).await?;
            fill(
                &mut staged,
                &mapping,
                &survey.generators[*at],
                &filter,
                context,
                &mut connection,
                &settings.tables[*at],
            )
            .await?;
            staged.copied = Some(mapping.clone());
            copies.push((*at, TableSync::copied(mapping, staged)));
        }
        connection.query("COMMIT").await?;
        connection.close().await;
        Ok(Copies { survey, tables: copies })
    }
}

/// Runs a step in which this process of PostgreSQL's may have to wait, and shows for what.
async fn waiting<T>(
    context: &Context,
    tables: &[FollowedTable],
    process: Option<u32>,
    step: impl Future<Output = T>,
) -> T {
    let report = |blocker| context.shared.statuses.set_all(tables, &Phase::Waiting(blocker));
    blocker::watching(&context.settings, process, report, step).await
}

/// Takes the locks that keep a rewrite out, by reading: LOCK TABLE would need a right to every column.
///
/// It waits long for a table only while it holds no other. Otherwise a migration that alters two of them
/// could deadlock with us, and PostgreSQL might cancel the migration.
async fn lock(connection: &mut Connection, tables: &[FollowedTable]) -> Result<()> {
    let read = |table: &FollowedTable| format!("SELECT FROM {} LIMIT 0", table.sql());
    connection.query("SAVEPOINT unlocked").await?;
    'attempt: loop {
        connection.query("SET LOCAL lock_timeout = '50ms'").await?;
        for table in tables {
            let Err(error) = connection.query(&read(table)).await else {
                continue;
            };
            if connection.sqlstate.as_deref() != Some(LOCK_NOT_AVAILABLE) {
                return Err(error);
            }
            connection.finish().await?;
            // This gives up the locks, and the timeout too.
            connection.query("ROLLBACK TO unlocked").await?;
            tracing::info!(%table, "the copy waits for a lock on the table");
            connection.query(&read(table)).await?;
            continue 'attempt;
        }
        return connection.query("SET LOCAL lock_timeout = 0").await.map(drop);
    }
}

/// The publication's condition on the table's rows. Printing it takes a lock on the table, so `PgCatalog` leaves it out.
async fn row_filter(connection: &mut Connection, table: &pg_catalog::Table) -> Result<String> {
    let Some(oid) = table.filter else {
        return Ok("true".into());
    };
    let sql = format!("SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = {oid}");
    connection.value(&sql, 0).await
}

async fn fill(
    staged: &mut StagingTable,
    mapping: &TableMapping,
    generator: &Generator,
    filter: &str,
    context: &Context,
    connection: &mut Connection,
    followed: &FollowedTable,
) -> Result<()> {
    let store = context.store();
    let table = &mut staged.table;
    stage::reserve(store, staged.ledger, spaces(table))?;
    let expected = expected_rows(connection, mapping).await?;
    let show = |rows: u64| {
        let expected = expected.max(rows);
        context.shared.statuses.set(followed, Phase::Copying { rows, expected });
    };
    show(0);
    // PostgreSQL has the stored generated ones at hand. A virtual one might fail on a row, and with it the copy.
    let generated = mapping.computed.iter().filter(|computed| computed.is_stored);
    let columns: Vec<&Column> = mapping
        .columns
        .iter()
        .chain(generated.map(|computed| &computed.column))
        .collect();
    let mut names: Vec<String> = columns.iter().map(|column| identifier(&column.name)).collect();
    if mapping.key.is_empty() {
        // Equal rows are those that print the same.
        let row = names[..mapping.columns.len()].join(", ");
        names.push(format!(
            r#"row_number() OVER (PARTITION BY ROW({row})::text COLLATE "C") - 1"#
        ));
    }
    let only = if mapping.is_partitioned { "" } else { "ONLY" };
    connection
        .start(&format!(
            "SELECT {} FROM {only} {} WHERE {filter}",
            names.join(", "),
            followed.sql()
        ))
        .await?;
    let mut mapper = context.mapper();
    let mut writer = CopyWriter::start(context.executor.store.clone())?;
    let mut batch = Vec::new();
    let mut bytes = 0;
    let started = Instant::now();
    let mut reported = Instant::now();
    let mut rows = 0u64;
    while let Some(values) = connection.row().await? {
        let mut values = Reader(&values);
        let mut texts = Vec::with_capacity(names.len());
        for _ in &names {
            texts.push(values.value()?);
        }
        let (id, row) = mapped(mapping, &columns, &texts, &mut mapper)?;
        let row = generator.with_virtual(row, context.executor.settings.limits)?;
        let mut encoded = Vec::with_capacity(row.weight());
        cbor::store(&row, &mut encoded);
        rows += 1;
        bytes += row.weight();
        batch.push((layout::row_key(table.space, &id), Some(encoded)));
        table.indexes.retain(|index| match index::entries(index, &id, &row) {
            Ok(entries) => {
                batch.extend(entries.into_iter().map(|(key, id)| (key, Some(id))));
                true
            }
            Err(error) => {
                tracing::error!(table = %followed, %error, "removed an index that cannot hold a mirrored row");
                false
            }
        });
        if bytes >= BATCH {
            bytes = 0;
            writer.load(std::mem::take(&mut batch))?;
            show(rows);
            if reported.elapsed() >= BETWEEN_REPORTS {
                reported = Instant::now();
                tracing::info!(table = %followed, rows, of_about = expected.max(rows), "copying");
            }
            tokio::task::yield_now().await;
        }
    }
    writer.load(batch)?;
    writer.finish()?;
    context.shared.metrics.copies.inc();
    context.shared.statuses.set(followed, Phase::CatchingUp);
    staged.suspect = mapper.suspect;
    tracing::info!(table = %followed, rows, seconds = started.elapsed().as_secs_f32(), "copied");
    Ok(())
}

/// As of the last VACUUM or ANALYZE, which do not come to a partitioned table by themselves.
async fn expected_rows(connection: &mut Connection, mapping: &TableMapping) -> Result<u64> {
    let leaves = if mapping.is_partitioned {
        &mapping.partitions[..]
    } else {
        &[mapping.oid]
    };
    let oids: Vec<String> = leaves.iter().map(u32::to_string).collect();
    let sql = format!(
        "SELECT coalesce(sum(greatest(reltuples, 0)::int8), 0) FROM pg_class WHERE oid = ANY ('{{{}}}')",
        oids.join(",")
    );
    connection.json(&sql).await
}

fn mapped(
    mapping: &TableMapping,
    columns: &[&Column],
    texts: &[Option<Cow<str>>],
    mapper: &mut Mapper,
) -> Result<(RecordId, Object)> {
    let mut id = mapping
        .id(|at| texts[at].as_deref(), mapper)
        .ok_or_else(|| Error::invalid(format_args!("A row of '{}' has NULL in its key", mapping.table)))?;
    if mapping.key.is_empty() {
        let number = texts[columns.len()].as_deref().unwrap_or_default();
        id = keyless::id(&id, number.parse().map_err(Error::invalid)?);
    }
    // Only text that was not UTF-8 is owned.
    mapper.suspect |= texts.iter().flatten().any(|text| matches!(text, Cow::Owned(_)));
    let columns = columns.iter().zip(texts).filter(|(column, _)| column.field != "id");
    let fields = columns.map(|(column, text)| column.read(text.as_deref(), mapper));
    let row = mapping.row(&id, fields);
    Ok((id, row))
}
