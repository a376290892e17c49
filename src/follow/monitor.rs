//! Asks PostgreSQL where its log ends and what the tables look like. That finds the changes that the
//! stream never tells of, and measures lag on our own clock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::mapping::TableMapping;
use super::pg_catalog::{self, PgCatalog};
use super::settings::Settings;
use super::survey::{Digest, DigestReader, EXACT_END};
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
type CatalogReader = (Connection, String, DigestReader);

async fn connect(settings: &Settings) -> Result<CatalogReader> {
    let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
    let statement = PgCatalog::prepare(&mut connection, settings).await?;
    let digests = DigestReader::prepare(&mut connection, settings).await?;
    Ok((connection, statement, digests))
}

async fn probe(context: &Context, kept: &mut Option<CatalogReader>, is_stuck: bool) -> Result<Probe> {
    let (mut connection, statement, digests) = match kept.take() {
        Some(reader) => reader,
        None => connect(&context.settings).await?,
    };
    let asked = Instant::now();
    let is_exact = is_stuck || context.shared.waiting.load(Ordering::SeqCst) > 0;
    let end = if is_exact {
        EXACT_END
    } else {
        "SELECT pg_current_wal_flush_lsn()"
    };
    let position = connection.value(end, 0).await?.parse()?;
    let pg_catalog: PgCatalog = connection.json(&statement).await?;
    let digest = digests.read(&mut connection).await?;
    *kept = Some((connection, statement, digests));
    Ok(Probe {
        asked,
        position,
        digest,
        mappings: TableMapping::all(&pg_catalog, &context.settings),
    })
}
