//! Asks PostgreSQL where its log ends and what the tables look like. That finds the changes that the
//! stream never tells of, and measures lag on our own clock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::log_end::{self, LogEnd};
use super::mapping::TableMapping;
use super::pg_catalog::{self, PgCatalog};
use super::settings::{FollowedTable, Settings};
use super::survey::{Digest, DigestReader};
use super::table_set::TableSet;
use crate::error::{Error, Result};
use crate::postgres::{Connection, Lsn, Mode};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Callers of `wait` share a probe, so however many they are, PostgreSQL is asked only this often.
const MIN_PAUSE: Duration = Duration::from_millis(10);

/// Once the stream is at `position` with these mappings, the mirrors hold all that was committed before `asked`.
#[derive(Clone)]
pub struct Probe {
    pub asked: Instant,
    pub position: Lsn,
    /// Or what stands in the way of following.
    pub mappings: Result<Vec<TableMapping>>,
    pub digest: Digest,
}

pub async fn run(context: &Context, probes: &watch::Sender<Option<Probe>>) {
    let shared = &context.shared;
    let mut connection = None;
    let mut end = Lsn::default();
    let mut applied = Lsn::default();
    loop {
        let progress = *shared.progress.borrow();
        let is_stuck = progress.is_streaming && progress.position == applied && applied < end;
        let probed = timeout(TIMEOUT, probe(context, &mut connection, is_stuck)).await;
        let problem = match probed.unwrap_or_else(|_| Err(Error::invalid("PostgreSQL does not answer"))) {
            Ok(probe) => {
                end = probe.position;
                applied = progress.position;
                let problem = probe.mappings.as_ref().err().cloned();
                probes.send_replace(Some(probe));
                problem
            }
            Err(error) => Some(error),
        };
        let pause = if problem.is_some() {
            context.settings.poll / 4
        } else {
            MIN_PAUSE
        };
        context.report(|errors| &mut errors.catalog, problem);
        sleep(pause).await;
        _ = timeout(context.settings.poll, shared.poll_now.notified()).await;
    }
}

/// A connection, and the statements that read the catalog and its digest on it.
struct CatalogReader {
    connection: Connection,
    /// Those that the statements are about.
    tables: Vec<FollowedTable>,
    statement: String,
    digests: DigestReader,
    log_end: LogEnd,
}

impl CatalogReader {
    async fn connect(settings: &Settings) -> Result<Self> {
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        Ok(Self {
            tables: settings.tables.clone(),
            statement: PgCatalog::prepare(&mut connection, settings).await?,
            digests: DigestReader::prepare(&mut connection, settings).await?,
            log_end: LogEnd::default(),
            connection,
        })
    }
}

async fn probe(context: &Context, kept: &mut Option<CatalogReader>, is_stuck: bool) -> Result<Probe> {
    let mut reader = match kept.take() {
        Some(reader) => reader,
        None => CatalogReader::connect(&context.settings).await?,
    };
    let asked = Instant::now();
    let is_exact = is_stuck || context.shared.waiting.load(Ordering::SeqCst) > 0;
    let end = if is_exact { log_end::EXACT } else { log_end::FLUSHED };
    let position = reader
        .log_end
        .reach(&mut reader.connection, &context.settings, end)
        .await?;
    let TableSet { settings, refused } = TableSet::read(&mut reader.connection, context).await?;
    context.shared.statuses.set_refused(refused);
    if settings.tables != reader.tables {
        reader.connection.close().await;
        reader.log_end.close().await;
        reader = CatalogReader::connect(&settings).await?;
    }
    let pg_catalog: PgCatalog = reader.connection.json(&reader.statement).await?;
    let digest = reader.digests.read(&mut reader.connection).await?;
    *kept = Some(reader);
    Ok(Probe {
        asked,
        position,
        digest,
        mappings: TableMapping::all(&pg_catalog, &settings),
    })
}
