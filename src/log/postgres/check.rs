//! The cluster's side of `lqrouter check`. It changes nothing.

use std::path::Path;

use serde::Deserialize;

use super::owner::check_owner;
use super::schema::{self, Cluster};
use super::settings::Settings;
use crate::error::Result;
use crate::postgres::{Connection, Findings, Mode, identifier};
use crate::store::FolderOwner;

/// Cursors are refused from 5 seconds on.
const MAX_SKEW: f64 = 2.0;

#[derive(Deserialize)]
struct ServerFacts {
    role: String,
    /// `None` if there is no schema `lq`.
    may_use_schema: Option<bool>,
    may_create_schema: bool,
    syncs: bool,
    vacuums: bool,
    has_unawaited_standby: bool,
    now: f64,
}

const SERVER_FACTS: &str = "SELECT to_json(survey) FROM (SELECT current_user AS role,
    (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
       FROM pg_namespace WHERE nspname = 'lq') AS may_use_schema,
    has_database_privilege(current_database(), 'CREATE') AS may_create_schema,
    current_setting('fsync')::bool AS syncs, current_setting('autovacuum')::bool AS vacuums,
    EXISTS (SELECT FROM pg_stat_replication) AND current_setting('synchronous_standby_names') = '' AS has_unawaited_standby,
    extract(epoch FROM clock_timestamp()) AS now) survey";

/// `folder` is the node's data folder.
pub async fn check(settings: &Settings, folder: &Path) -> Result<Findings> {
    let mut connection = Connection::open(&settings.target, Mode::Durable).await?;
    schema::refuse_read_only(&mut connection).await?;
    let clock = || jiff::Timestamp::now().as_duration().as_secs_f64();
    let before = clock();
    let facts = connection.json::<ServerFacts>(SERVER_FACTS).await?;
    let after = clock();
    let mut findings = Findings::default();
    let role = identifier(&facts.role);
    match facts.may_use_schema {
        None if !facts.may_create_schema => {
            findings
                .problems
                .push("There is no schema lq, and the role may not create it".into());
            findings.sql.push(format!("CREATE SCHEMA lq AUTHORIZATION {role};"));
        }
        Some(false) => {
            findings
                .problems
                .push("The role may not use the schema lq. All nodes must use one role".into());
            findings.sql.push(format!("ALTER SCHEMA lq OWNER TO {role};"));
        }
        _ => {
            if let Err(error) = check_joinable(&mut connection, folder).await {
                findings.problems.push(error.to_string());
            }
        }
    }
    if let Err(error) = connection.refuse_shared_session(&settings.target).await {
        findings.problems.push(error.to_string());
    }
    connection.close().await;
    let warnings = [
        (
            !facts.syncs,
            "`fsync` is off, so a crash of PostgreSQL's machine can lose acknowledged writes",
        ),
        (
            !facts.vacuums,
            "`autovacuum` is off, so the space of the trimmed log is never used again",
        ),
        (
            facts.has_unawaited_standby,
            "Commits wait for no standby, so a failover can lose acknowledged writes. Set `synchronous_standby_names`",
        ),
        (
            !(before - MAX_SKEW..after + MAX_SKEW).contains(&facts.now),
            "This machine's clock and PostgreSQL's differ by more than 2s. From 5s on, cursors cannot resume: run NTP on both",
        ),
    ];
    for (applies, warning) in warnings {
        if applies {
            findings.warnings.push(warning.into());
        }
    }
    Ok(findings)
}

async fn check_joinable(connection: &mut Connection, folder: &Path) -> Result<()> {
    let mut id = None;
    if schema::version(connection).await? > 0 {
        id = Some(Cluster::read(connection).await?.id);
    }
    check_owner(folder, &FolderOwner::of(folder)?, id.as_deref())
}
