//! The PostgreSQL side of `lqrouter check`. It changes nothing.

use serde::Deserialize;

use super::settings::Settings;
use super::shape::Shape;
use super::survey::{self, Problem, Survey};
use crate::config;
use crate::error::Result;
use crate::postgres::{Connection, Findings, Mode, identifier};

#[derive(Deserialize)]
struct Room {
    slots: i64,
    free: i64,
}

/// `None` if nothing is followed.
pub async fn check(follow: &config::Follow) -> Result<Option<Findings>> {
    let Some(settings) = Settings::of(follow)? else { return Ok(None) };
    let mut connection = survey::connect(&settings, Mode::Queries).await?;
    let survey = Survey::take(&mut connection, &settings).await?;
    let sql = "SELECT json_build_object('slots', most, 'free', most - (SELECT count(*) FROM pg_replication_slots))
        FROM cast(current_setting('max_replication_slots') AS int) most";
    let room: Room = connection.json(sql).await?;
    let may_replicate = connection
        .json("SELECT to_json(rolsuper OR rolreplication) FROM pg_roles WHERE rolname = current_user")
        .await?;
    connection.close().await;

    let (mut problems, mut warnings) = (survey.problems(&settings), warnings(&survey, &settings));
    if problems.is_empty() {
        problems
            .extend(Shape::all(&survey, &settings).err().map(|error| Problem { what: error.to_string(), sql: None }));
    }
    // Hosted servers grant replication through roles of their own, so only trying tells.
    match (Connection::open(&settings.target, Mode::Replication).await, may_replicate) {
        (Ok(connection), _) => connection.close().await,
        (Err(error), true) => problems.push(Problem { what: error.to_string(), sql: None }),
        (Err(_), false) => problems.push(Problem {
            what: "The role may not replicate".into(),
            sql: Some(format!("ALTER ROLE {} REPLICATION;", identifier(&survey.role))),
        }),
    }
    if room.free < 2 {
        warnings.push(format!(
            "{} of {} replication slots are free. A sidecar needs one, and another while it copies a table again: raise `max_replication_slots`",
            room.free, room.slots
        ));
    }
    let mut findings = Findings { warnings, ..Findings::default() };
    for Problem { what, sql } in problems {
        findings.problems.push(what);
        findings.sql.extend(sql.filter(|sql| !findings.sql.contains(sql)));
    }
    Ok(Some(findings))
}

pub fn warnings(survey: &Survey, settings: &Settings) -> Vec<String> {
    let open = settings.tables.iter().filter(|table| table.columns.is_none());
    let mut warnings: Vec<String> = open
        .map(|table| format!("{table} has no list in `follow.columns`, so any column that it gains will reach the users who may see its rows"))
        .collect();
    if !survey.bounds_wal && !settings.temporary_slot {
        warnings.push("`max_slot_wal_keep_size` is unlimited, so a sidecar that stays down can fill PostgreSQL's disk. Set it, for example: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();".into());
    }
    if survey.publication.as_ref().is_some_and(|publication| publication.has_all_tables) {
        warnings.push("The publication is FOR ALL TABLES, so UPDATE and DELETE fail on any table with no primary key. Use one that lists its tables".into());
    }
    warnings
}
