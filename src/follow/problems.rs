//! What stands in the way of following, with the SQL that fixes it.
//!
//! PostgreSQL lets you publish a table whose replica identity does not fit the publication, and then fails each
//! UPDATE and DELETE on it. No SQL from here may lead to that,
//! so a table with an obstacle is never offered for publishing.

use std::fmt;

use super::log_end;
use super::pg_catalog::{Column, Generation, Identity, PgCatalog, Publication, Table, VERSION_16, VERSION_18};
use super::settings::{FollowedTable, Settings};
use crate::postgres::identifier;

pub struct Problem {
    pub what: String,
    pub sql: Option<String>,
}

impl Problem {
    pub fn new(what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            sql: None,
        }
    }

    pub fn fixed_by(self, sql: String) -> Self {
        Self { sql: Some(sql), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.", self.what)?;
        if let Some(sql) = &self.sql {
            write!(f, " Run: {sql}")?;
        }
        Ok(())
    }
}

/// In the order in which their SQL must run.
pub fn find(pg_catalog: &PgCatalog, settings: &Settings) -> Vec<Problem> {
    let mut problems = of_server(pg_catalog, settings);
    let mut usable = Vec::new();
    for (followed, table) in settings.tables.iter().zip(&pg_catalog.tables) {
        let Some(table) = table else {
            let what = format!("The table {followed} does not exist. Names in `follow.tables` are case-sensitive");
            problems.push(Problem::new(what));
            continue;
        };
        let Some(obstacle) = obstacle(pg_catalog, followed, table) else {
            problems.extend(of_rights(pg_catalog, settings, followed, table));
            usable.push((followed, table));
            continue;
        };
        let mut problem = Problem::new(format!("The table {followed} {obstacle}"));
        if let Some(index) = &table.unique_index
            && table.key.is_none()
            && !table.is_partitioned
        {
            let sql = format!(
                "ALTER TABLE {} REPLICA IDENTITY USING INDEX {};",
                followed.sql(),
                identifier(index)
            );
            problem = problem.fixed_by(sql);
        }
        problems.push(problem);
    }
    match &pg_catalog.publication {
        Some(publication) => problems.extend(of_publication(pg_catalog, publication, &settings.publication, &usable)),
        None => problems.push(missing_publication(pg_catalog, &settings.publication, &usable)),
    }
    problems
}

fn of_server(pg_catalog: &PgCatalog, settings: &Settings) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !pg_catalog.is_logical && pg_catalog.is_rds {
        problems.push(Problem::new(
            "`wal_level` is not logical. Set `rds.logical_replication` to 1 in the parameter group, and reboot",
        ));
    } else if !pg_catalog.is_logical {
        let problem = Problem::new("`wal_level` is not logical. PostgreSQL needs a restart after it is set");
        problems.push(problem.fixed_by("ALTER SYSTEM SET wal_level = logical;".into()));
    }
    if pg_catalog.is_standby {
        problems.extend(of_standby(pg_catalog, settings));
    }
    if pg_catalog.may_be_awaited {
        problems.push(Problem::new(
            "`synchronous_standby_names` matches lqrouter, so your commits could wait for it as for a standby. Name your standbys there instead",
        ));
    }
    problems
}

fn of_standby(pg_catalog: &PgCatalog, settings: &Settings) -> Option<Problem> {
    if pg_catalog.version < VERSION_16 {
        let what =
            "`follow.url` leads to a standby, which can be followed only from PostgreSQL 16 on. Give it the primary";
        return Some(Problem::new(what));
    }
    if settings.primary.is_none() {
        return Some(Problem::new(log_end::NEEDS_PRIMARY));
    }
    if pg_catalog.has_feedback {
        return None;
    }
    let problem = Problem::new(
        "`hot_standby_feedback` is off on the standby, so VACUUM would void its slots. Reload it after it is set",
    );
    Some(problem.fixed_by("ALTER SYSTEM SET hot_standby_feedback = on;".into()))
}

/// Why a table cannot be followed, whatever is granted or added to the publication.
pub fn obstacle(pg_catalog: &PgCatalog, followed: &FollowedTable, table: &Table) -> Option<String> {
    if !table.is_table {
        return Some("is a view, or it or a partition is foreign or unlogged, so PostgreSQL cannot publish it".into());
    }
    if let Some(heir) = &table.heir {
        return Some(format!(
            "is inherited by {heir}, whose rows it shows though its key is not unique across both. Follow each heir by its own name instead, or use partitions"
        ));
    }
    if let Some(parent) = &table.included_parent
        && pg_catalog
            .publication
            .as_ref()
            .is_some_and(|publication| publication.is_via_root)
    {
        return Some(format!("is published as a part of {parent}. Follow that table instead"));
    }
    let lacks_identity = table
        .identities
        .iter()
        .any(|identity| !identity.is_full && identity.columns.is_empty());
    let sends_whole_rows = !table.identities.is_empty() && table.identities.iter().all(|identity| identity.is_full);
    if (table.key.is_none() && !sends_whole_rows) || lacks_identity {
        return Some("has no usable replica identity, so publishing it would make your own UPDATEs and DELETEs fail. Give it a primary key that is not DEFERRABLE, and REPLICA IDENTITY DEFAULT on it and its partitions. With no key, give them REPLICA IDENTITY FULL".into());
    }
    if let Some(obstacle) = table
        .identities
        .iter()
        .find_map(|identity| identity_obstacle(pg_catalog, table, identity))
    {
        return Some(obstacle);
    }
    let is_eligible = |name: &str| table.eligible(followed).any(|column| column.name == name);
    let is_computable = |name: &str| {
        table
            .computable(followed, pg_catalog.version)
            .any(|column| column.name == name)
    };
    let mut listed = followed.columns.iter().flatten();
    if let Some(name) = listed.find(|name| !is_eligible(name) && !is_computable(name)) {
        return Some(format!(
            "has no column '{name}' that can be mirrored: it is misspelt, or is not published. Take it out of `follow.columns`"
        ));
    }
    let column = table
        .columns
        .iter()
        .find(|column| is_in_key(table, column) && !is_eligible(&column.name))?;
    Some(format!(
        "has '{}' in its key, so that column must be published, not generated, and in `follow.columns`",
        column.name
    ))
}

/// PostgreSQL goes by the identity of the partition that is written to, not by that of its parent.
fn identity_obstacle(pg_catalog: &PgCatalog, table: &Table, identity: &Identity) -> Option<String> {
    const MISMATCH: &str = "is published in a way that makes your own UPDATEs and DELETEs fail";
    let owner = &identity.table;
    if identity.is_full {
        if table.has_column_list {
            return Some(format!(
                "{MISMATCH}: {owner} has REPLICA IDENTITY FULL, which allows no column list. Change the publication or the identity"
            ));
        }
        let column = table
            .columns
            .iter()
            .find(|column| column.generation == Some(Generation::Virtual))?;
        return Some(format!(
            "has the virtual column '{}', so publishing it would make your own UPDATEs and DELETEs fail under REPLICA IDENTITY FULL. Give {owner} REPLICA IDENTITY DEFAULT",
            column.name
        ));
    }
    for column in &table.columns {
        let name = &column.name;
        if !identity.columns.contains(name) {
            if is_in_key(table, column) {
                return Some(format!(
                    "has '{name}' in its key, but the replica identity of its partition {owner} lacks it, so PostgreSQL would not say which row has changed. Give that partition the table's identity, or REPLICA IDENTITY FULL"
                ));
            }
            if table.filtered_by.contains(&column.number) {
                return Some(format!(
                    "{MISMATCH}: the row filter reads '{name}', which is not in the replica identity of {owner}. Change the publication or the identity"
                ));
            }
        } else if column.generation.is_some() && pg_catalog.version >= VERSION_18 {
            // From this version on, a replica identity may not have a generated column that is not published.
            return Some(format!(
                "has the generated column '{name}' in the replica identity of {owner}, so publishing it could make your own UPDATEs and DELETEs fail. Use an identity without it"
            ));
        } else if column.generation.is_none() && !column.is_sent {
            return Some(format!(
                "{MISMATCH}: the column list lacks '{name}', which is in the replica identity of {owner}. Change the publication or the identity"
            ));
        }
    }
    None
}

fn is_in_key(table: &Table, column: &Column) -> bool {
    table.key.as_ref().is_some_and(|key| key.contains(&column.number))
}

fn of_rights(pg_catalog: &PgCatalog, settings: &Settings, followed: &FollowedTable, table: &Table) -> Vec<Problem> {
    let role = identifier(&pg_catalog.role);
    let mut problems = Vec::new();
    if !table.may_use_schema {
        let sql = format!("GRANT USAGE ON SCHEMA {} TO {role};", identifier(&followed.schema));
        problems.push(Problem::new(format!("The role may not use the schema of {followed}")).fixed_by(sql));
    }
    let ungranted = ungranted(followed, table, pg_catalog.version);
    if !ungranted.is_empty() {
        let names: Vec<String> = ungranted.iter().map(|column| identifier(&column.name)).collect();
        // Under PostgreSQL's permissions, its own grants keep a new column from users.
        let is_whole = settings.applies_permissions && table.columns.iter().all(|column| !column.may_select);
        let columns = if is_whole {
            String::new()
        } else {
            format!(" ({})", names.join(", "))
        };
        let sql = format!("GRANT SELECT{columns} ON {} TO {role};", followed.sql());
        problems.push(Problem::new(format!("The role may not read {followed}")).fixed_by(sql));
    }
    if table.hides_rows {
        let sql = format!("ALTER ROLE {role} BYPASSRLS;");
        problems.push(Problem::new(format!("Row security would hide rows of {followed} from the copy")).fixed_by(sql));
    }
    problems
}

/// The columns to ask for. Where the owner has granted some and left others out, that choice stands,
/// and only those that a mirror cannot do without are asked for.
pub fn ungranted<'a>(followed: &FollowedTable, table: &'a Table, version: u32) -> Vec<&'a Column> {
    let needs_all = followed.columns.is_some() || table.mirrored(followed).next().is_none();
    let is_wanted = |column: &Column| {
        let mut wanted = table.eligible(followed).chain(table.computable(followed, version));
        wanted.any(|wanted| wanted.number == column.number)
    };
    let is_needed = |column: &Column| {
        is_in_key(table, column) || table.filtered_by.contains(&column.number) || (needs_all && is_wanted(column))
    };
    let ungranted = table.columns.iter().filter(|column| !column.may_select);
    ungranted.filter(|column| is_needed(column)).collect()
}

fn missing_publication(pg_catalog: &PgCatalog, name: &str, usable: &[(&FollowedTable, &Table)]) -> Problem {
    let problem = Problem::new(format!("The publication '{name}' does not exist"));
    if usable.is_empty() {
        return problem;
    }
    let tables: Vec<String> = usable.iter().map(|(followed, _)| followed.sql()).collect();
    let mut options = String::from("publish_via_partition_root = true");
    // Also if no table needs it yet, since one may gain a generated column.
    if pg_catalog.version >= VERSION_18 {
        options += ", publish_generated_columns = stored";
    }
    problem.fixed_by(format!(
        "CREATE PUBLICATION {} FOR TABLE {} WITH ({options});",
        identifier(name),
        tables.join(", ")
    ))
}

/// `usable` has the followed tables that have no obstacle.
fn of_publication(
    pg_catalog: &PgCatalog,
    publication: &Publication,
    name: &str,
    usable: &[(&FollowedTable, &Table)],
) -> Vec<Problem> {
    let alter = |change: &str| format!("ALTER PUBLICATION {} {change};", identifier(name));
    let mut problems = Vec::new();
    let mut unpublished = Vec::new();
    for (followed, table) in usable {
        if table.is_partitioned && !publication.is_via_root {
            let problem = Problem::new(format!("The partitions of {followed} must be published as one table"));
            problems.push(problem.fixed_by(alter("SET (publish_via_partition_root = true)")));
        }
        if pg_catalog.version >= VERSION_18 && !publication.has_generated && has_generated_identity(table) {
            let problem = Problem::new(format!(
                "The table {followed} has a generated column and REPLICA IDENTITY FULL, so your own UPDATEs and DELETEs fail if it is published without that column"
            ));
            problems.push(problem.fixed_by(alter("SET (publish_generated_columns = stored)")));
        }
        if !table.is_included && table.included_parent.is_none() {
            unpublished.push(followed.sql());
        }
    }
    if !publication.has_all_actions {
        let what = format!("The publication '{name}' leaves out some kinds of change");
        let named = usable.iter().filter(|(_, table)| table.is_named).count();
        if publication.has_all_tables || publication.has_schemas || publication.table_count > named {
            return vec![Problem::new(format!(
                "{what}, and adding them could make your own UPDATEs and DELETEs fail on its other tables. Set `follow.publication` to a new name"
            ))];
        }
        problems.push(Problem::new(what).fixed_by(alter("SET (publish = 'insert, update, delete, truncate')")));
    }
    if !unpublished.is_empty() {
        let problem = Problem::new(format!("Some tables are not in the publication '{name}'"));
        problems.push(problem.fixed_by(alter(&format!("ADD TABLE {}", unpublished.join(", ")))));
    }
    problems
}

fn has_generated_identity(table: &Table) -> bool {
    table.identities.iter().any(|identity| identity.is_full)
        && table
            .columns
            .iter()
            .any(|column| column.generation == Some(Generation::Stored))
}
