//! The PostgreSQL side of `lqrouter check`. It changes nothing.

use serde::Deserialize;

use super::problems::{self, Problem};
use super::settings::Settings;
use super::shape::Shape;
use super::survey::{self, Survey};
use crate::config;
use crate::error::Result;
use crate::postgres::{Connection, Findings, Mode, identifier};

#[derive(Deserialize)]
struct Replication {
    slots: i64,
    free_slots: i64,
    is_allowed: bool,
}

const REPLICATION: &str = "SELECT json_build_object(
    'slots', most,
    'free_slots', most - (SELECT count(*) FROM pg_replication_slots),
    'is_allowed', EXISTS (SELECT FROM pg_roles WHERE (rolname = current_user AND (rolsuper OR rolreplication))
        OR (rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))))
    FROM cast(current_setting('max_replication_slots') AS int) most";

/// `None` if nothing is followed.
pub async fn check(follow: &config::Follow) -> Result<Option<Findings>> {
    let Some(settings) = Settings::of(follow)? else {
        return Ok(None);
    };
    let mut connection = survey::connect(&settings, Mode::Queries).await?;
    let survey = Survey::take(&mut connection, &settings).await?;
    let replication: Replication = connection.json(REPLICATION).await?;
    connection.close().await;

    let mut problems = problems::find(&survey, &settings);
    if problems.is_empty()
        && let Err(error) = Shape::all(&survey, &settings)
    {
        problems.push(Problem::new(error.to_string()));
    }
    // Hosted servers grant replication through roles of their own, so only trying tells.
    match Connection::open(&settings.target, Mode::Replication).await {
        Ok(connection) => connection.close().await,
        Err(error) if replication.is_allowed => problems.push(Problem::new(error.to_string())),
        Err(_) => problems.push(Problem::new("The role may not replicate").mended_by(grant_replication(&survey))),
    }
    let mut findings = Findings {
        warnings: warnings(&survey, &settings),
        ..Findings::default()
    };
    if replication.free_slots < 2 {
        findings.warnings.push(format!(
            "{} of {} replication slots are free. A sidecar needs one, and another to copy a table again: raise `max_replication_slots`",
            replication.free_slots, replication.slots
        ));
    }
    for Problem { what, sql } in problems {
        findings.problems.push(what);
        findings.sql.extend(sql.filter(|sql| !findings.sql.contains(sql)));
    }
    Ok(Some(findings))
}

fn grant_replication(survey: &Survey) -> String {
    let role = identifier(&survey.role);
    if survey.is_rds {
        format!("GRANT rds_replication TO {role};")
    } else {
        format!("ALTER ROLE {role} REPLICATION;")
    }
}

pub fn warnings(survey: &Survey, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (wanted, table) in settings.tables.iter().zip(&survey.tables) {
        if wanted.columns.is_none()
            && table
                .as_ref()
                .is_some_and(|table| table.may_select_all && !table.has_column_list)
        {
            warnings.push(format!(
                "{wanted} has no list in `follow.columns` and the role may read all of it, so any column that it gains will reach the users who may see its rows. Grant SELECT by column instead"
            ));
        }
    }
    if !survey.bounds_wal && !settings.temporary_slot {
        let how = if survey.is_rds {
            " in the parameter group"
        } else {
            ", for example: ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();"
        };
        warnings.push(format!(
            "`max_slot_wal_keep_size` is unlimited, so a sidecar that stays down can fill PostgreSQL's disk. Set it{how}"
        ));
    }
    if survey
        .publication
        .as_ref()
        .is_some_and(|publication| publication.has_all_tables)
    {
        warnings.push("The publication is FOR ALL TABLES, so UPDATE and DELETE fail on any table with no primary key. Use one that lists its tables".into());
    }
    warnings
}
