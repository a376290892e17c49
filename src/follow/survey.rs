//! Reads PostgreSQL's catalog, and says what stands in the way of following, with the SQL that mends it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::settings::{Settings, Wanted};
use crate::error::{Result, bail};
use crate::postgres::{Connection, Mode, identifier, literal};

#[derive(Deserialize)]
pub struct Survey {
    pub role: String,
    is_logical: bool,
    pub bounds_wal: bool,
    /// `synchronous_standby_names` matches our connection.
    may_be_awaited: bool,
    pub publication: Option<Publication>,
    /// In the order of the settings.
    pub tables: Vec<Option<Table>>,
}

#[derive(Deserialize)]
pub struct Publication {
    pub oid: u32,
    pub has_all_tables: bool,
    is_via_root: bool,
    has_all_actions: bool,
}

#[derive(Deserialize)]
pub struct Table {
    pub oid: u32,
    is_table: bool,
    pub is_partitioned: bool,
    has_heirs: bool,
    pub last_column: i16,
    may_use_schema: bool,
    hides_rows: bool,
    is_published: bool,
    pub filter: Option<String>,
    /// Changes with whatever alters the rows and sends nothing: a rewrite, a partition, the publication.
    pub stamp: String,
    /// Since this transaction's snapshot, under which it would then read as empty.
    pub is_rewritten: bool,
    /// The transaction that last altered it, unless that could have changed rows unseen: by altering a column, in a
    /// partition, or while the table was unlogged, which only a publication that names it forbids.
    pub last_altered_by: Option<u32>,
    lacks_identity: bool,
    /// The columns of the replica identity, in its own order.
    pub key: Option<Vec<i16>>,
    /// One that could be the replica identity.
    unique_index: Option<String>,
    has_full_identity: bool,
    has_column_list: bool,
    /// The columns that the publication's filter reads.
    filtered_by: Vec<i16>,
    pub references: Vec<Reference>,
    pub columns: Vec<Column>,
}

#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub columns: Vec<i16>,
    pub table: u32,
    pub targets: Vec<i16>,
}

#[derive(Deserialize)]
pub struct Column {
    pub number: i16,
    pub name: String,
    pub oid: u32,
    /// The type within its domains and its array.
    pub base: u32,
    pub is_array: bool,
    pub labels: BTreeMap<String, String>,
    is_sent: bool,
    may_select: bool,
    /// What rows older than the column hold, as an array of one. Partitions may differ.
    pub missing: Vec<Option<String>>,
}

pub struct Problem {
    pub what: String,
    pub sql: Option<String>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.", self.what)?;
        self.sql.iter().try_for_each(|sql| write!(f, " Run: {sql}"))
    }
}

/// A connection on which [`Survey::take`] works.
pub async fn connect(settings: &Settings, mode: Mode) -> Result<Connection> {
    let mut connection = Connection::open(&settings.target, mode).await?;
    if connection.json::<u32>("SHOW server_version_num").await? < 150_000 {
        bail!("This PostgreSQL is older than version 15, which is not supported");
    }
    let prepare = concat!(
        "SET plan_cache_mode = force_generic_plan; PREPARE survey (name, json) AS\n",
        include_str!("survey.sql")
    );
    connection.query(prepare).await.map(|_| connection)
}

impl Table {
    pub fn mirrored<'a>(&'a self, wanted: &'a Wanted) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().filter(|column| column.is_sent && wanted.lists(&column.name))
    }

    /// Why it cannot be followed whatever is granted or published.
    fn flaw(&self, wanted: &Wanted) -> Option<String> {
        if !self.is_table {
            return Some(
                "is a view, or it or a partition is foreign or unlogged, so PostgreSQL cannot publish it".into(),
            );
        }
        let Some(key) = self.key.as_ref().filter(|_| !self.lacks_identity) else {
            return Some("has no usable replica identity, so publishing it would make your own UPDATEs and DELETEs fail. Give it a primary key that is not DEFERRABLE, and REPLICA IDENTITY DEFAULT on it and its partitions".into());
        };
        let is_filtered_by_key = self.filtered_by.iter().all(|number| key.contains(number));
        if if self.has_full_identity { self.has_column_list } else { !is_filtered_by_key } {
            return Some("is published in a way that makes your own UPDATEs and DELETEs fail: a row filter may read only the replica identity, and REPLICA IDENTITY FULL allows no column list. Change the publication or the identity".into());
        }
        let is_mirrored = |name: &str| self.mirrored(wanted).any(|column| column.name == name);
        if let Some(name) = wanted.columns.iter().flatten().find(|name| !is_mirrored(name)) {
            return Some(format!(
                "has no column '{name}' that PostgreSQL sends: it is misspelt, generated, or not in the publication's column list. Take it out of `follow.columns`"
            ));
        }
        if let Some(column) =
            self.columns.iter().find(|column| key.contains(&column.number) && !is_mirrored(&column.name))
        {
            return Some(format!(
                "has '{}' in its key, so that column must be published, not generated, and in `follow.columns`",
                column.name
            ));
        }
        None
    }
}

impl Survey {
    pub async fn take(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        let names: serde_json::Value = settings.tables.iter().map(|table| vec![&*table.schema, &*table.name]).collect();
        connection
            .json(&format!("EXECUTE survey ({}, {})", literal(&settings.publication), literal(&names.to_string())))
            .await
    }

    pub fn problems(&self, settings: &Settings) -> Vec<Problem> {
        let (role, publication) = (identifier(&self.role), identifier(&settings.publication));
        let (mut problems, mut unpublished) = (Vec::new(), Vec::new());
        let mut add = |what: String, sql: Option<String>| problems.push(Problem { what, sql });
        if !self.is_logical {
            let what = "`wal_level` is not logical. PostgreSQL needs a restart after it is set";
            add(what.into(), Some("ALTER SYSTEM SET wal_level = logical;".into()));
        }
        if self.may_be_awaited {
            let what = "`synchronous_standby_names` matches lqrouter, so your commits could wait for it as for a standby. Name your standbys there instead";
            add(what.into(), None);
        }
        let is_via_root = self.publication.as_ref().is_none_or(|publication| publication.is_via_root);
        for (wanted, table) in settings.tables.iter().zip(&self.tables) {
            let Some(table) = table else {
                add(format!("The table {wanted} does not exist. Names in `follow.tables` are case-sensitive"), None);
                continue;
            };
            if let Some(flaw) = table.flaw(wanted) {
                let index = table.unique_index.as_deref().filter(|_| table.key.is_none() && !table.is_partitioned);
                let sql =
                    |index| format!("ALTER TABLE {} REPLICA IDENTITY USING INDEX {};", wanted.sql(), identifier(index));
                add(format!("The table {wanted} {flaw}"), index.map(sql));
                continue;
            }
            if !table.may_use_schema {
                let sql = format!("GRANT USAGE ON SCHEMA {} TO {role};", identifier(&wanted.schema));
                add(format!("The role may not use the schema of {wanted}"), Some(sql));
            }
            if !table.mirrored(wanted).all(|column| column.may_select) {
                let listed = wanted
                    .columns
                    .as_ref()
                    .map(|columns| columns.iter().map(|name| identifier(name)).collect::<Vec<_>>());
                let listed = listed.map(|columns| format!(" ({})", columns.join(", "))).unwrap_or_default();
                add(
                    format!("The role may not read {wanted}"),
                    Some(format!("GRANT SELECT{listed} ON {} TO {role};", wanted.sql())),
                );
            }
            if table.hides_rows {
                add(
                    format!("Row security would hide rows of {wanted} from the copy"),
                    Some(format!("ALTER ROLE {role} BYPASSRLS;")),
                );
            }
            if table.is_partitioned && !is_via_root {
                let sql = format!("ALTER PUBLICATION {publication} SET (publish_via_partition_root = true);");
                add(format!("The partitions of {wanted} must be published as one table"), Some(sql));
            } else if !table.is_published {
                unpublished.push(format!("{}{}", if table.has_heirs { "ONLY " } else { "" }, wanted.sql()));
            }
        }
        let (name, unpublished) = (&settings.publication, unpublished.join(", "));
        match &self.publication {
            None => add(
                format!("The publication '{name}' does not exist"),
                (!unpublished.is_empty()).then(|| format!("CREATE PUBLICATION {publication} FOR TABLE {unpublished} WITH (publish_via_partition_root = true);")),
            ),
            Some(found) if !found.has_all_actions => add(
                format!("The publication '{name}' leaves out some kinds of change"),
                Some(format!("ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate');")),
            ),
            Some(_) => {}
        }
        if self.publication.is_some() && !unpublished.is_empty() {
            add(
                format!("Some tables are not in the publication '{name}'"),
                Some(format!("ALTER PUBLICATION {publication} ADD TABLE {unpublished};")),
            );
        }
        problems
    }
}
