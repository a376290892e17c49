//! Reads what PostgreSQL's catalog says of the publication and the followed tables.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings::{FollowedTable, Settings};
use crate::error::Result;
use crate::postgres::{Connection, Mode, literal};
use crate::value::postgres::Labels;

pub const VERSION_16: u32 = 160_000;
pub const VERSION_17: u32 = 170_000;
pub const VERSION_18: u32 = 180_000;
/// The SQLSTATE of a `lock_timeout`.
pub const LOCK_NOT_AVAILABLE: &str = "55P03";

#[derive(Deserialize)]
pub struct PgCatalog {
    pub role: String,
    /// As `server_version_num` has it: 180002 is 18.2.
    pub version: u32,
    /// Amazon RDS or Aurora, where nobody is a superuser.
    pub is_rds: bool,
    /// The database's own.
    pub collation: Collation,
    /// Its `lower` knows only ASCII.
    pub has_ascii_case: bool,
    pub money_places: u8,
    pub is_logical: bool,
    pub bounds_wal: bool,
    pub is_standby: bool,
    /// `hot_standby_feedback`
    pub has_feedback: bool,
    /// Standbys have slots here, and `synchronized_standby_slots` names none.
    pub may_outrun_standbys: bool,
    /// `synchronous_standby_names` matches our connection.
    pub may_be_awaited: bool,
    pub publication: Option<Publication>,
    /// In the order of the settings.
    pub tables: Vec<Option<Table>>,
}

#[derive(Deserialize)]
pub struct Publication {
    pub oid: u32,
    pub has_all_tables: bool,
    pub has_schemas: bool,
    /// How many tables it names.
    pub table_count: usize,
    pub is_via_root: bool,
    pub has_all_actions: bool,
    /// It sends stored generated columns.
    pub has_generated: bool,
}

#[derive(Deserialize)]
pub struct Table {
    pub oid: u32,
    pub is_table: bool,
    pub is_partitioned: bool,
    /// The OIDs of the partitions that hold its rows.
    pub partitions: Vec<u32>,
    /// A table that INHERITS from it.
    pub heir: Option<String>,
    /// The highest column number so far. Those of dropped columns are not used again.
    pub last_column: i16,
    pub may_use_schema: bool,
    /// SELECT is granted on the whole table, and so on any column that it gains.
    pub may_select_all: bool,
    pub hides_rows: bool,
    /// The publication names it.
    pub is_named: bool,
    /// The publication names it, or its schema, or is for all tables.
    pub is_included: bool,
    /// A table that it is a partition of, and that the publication includes.
    pub included_parent: Option<String>,
    /// The OID of the row of `pg_publication_rel` that has its row filter.
    pub filter: Option<u32>,
    /// Changes with whatever alters the rows and sends nothing: a rewrite, a partition, the publication.
    pub stamp: String,
    /// Since this transaction's snapshot, under which it would then read as empty.
    pub is_rewritten: bool,
    /// Changes with each ALTER TABLE that rewrites the rows, and not with VACUUM FULL, CLUSTER or TRUNCATE.
    ///
    /// Such an ALTER gives the table a new TOAST table, so this is that one's OID. With none, it has the version of
    /// each column, or of its default, since VACUUM FULL writes to a column that was added with one. That does not
    /// show a while of being unlogged, which only a publication that names the table rules out.
    ///
    /// It is empty where nothing tells. That is so if the table is partitioned: the stream omits a partition's TRUNCATE.
    pub rewrite_mark: String,
    /// The columns of the record id, in their index's order.
    pub key: Option<Vec<i16>>,
    /// Its own, or each different one that its partitions have.
    pub identities: Vec<Identity>,
    /// One that could be the replica identity, with no harm to any publication.
    pub unique_index: Option<String>,
    pub has_column_list: bool,
    /// The columns that the publication's filter reads.
    pub filtered_by: Vec<i16>,
    pub references: Vec<Reference>,
    pub columns: Vec<Column>,
}

/// A replica identity: the columns by which PostgreSQL says which row was updated or deleted.
#[derive(Deserialize)]
pub struct Identity {
    /// A table that has it.
    pub table: String,
    pub is_full: bool,
    /// By name, since a partition may number them otherwise. Empty if it is full, or if there is none.
    pub columns: Vec<String>,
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
    pub base_type: BaseType,
    /// If that is an enum: by OID, the transaction that wrote each label, a space, and the label.
    pub labels: BTreeMap<String, String>,
    /// Changes with what alters how old values print: the attributes and enums within a composite type or a range,
    /// and the locale of `money`.
    pub structure: String,
    pub generation: Option<Generation>,
    /// The stream has it.
    pub is_sent: bool,
    pub may_select: bool,
    /// What rows older than the column hold, as an array of one. Partitions may differ.
    pub missing: Vec<Option<String>>,
}

/// What decides the order of a column's values, besides the OID of a built-in type.
#[derive(Deserialize)]
pub struct BaseType {
    pub is_citext: bool,
    /// The type of a range's or a multirange's elements.
    pub range_of: Option<u32>,
    /// Each element of such a range has a next one.
    pub is_discrete: bool,
    /// Of an enum, or of a range of one.
    #[serde(rename = "enum")]
    pub labels: Option<Labels>,
    /// Unless it is the database's own.
    pub collation: Option<Collation>,
}

#[derive(Deserialize)]
pub struct Collation {
    /// `c` for libc, `i` for ICU, and `b` for PostgreSQL's own, which go by code point.
    pub provider: char,
    pub libc: Option<String>,
    pub icu: Option<String>,
    pub has_rules: bool,
    pub is_deterministic: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Generation {
    Stored,
    Virtual,
}

/// A connection to the followed database.
pub async fn connect(settings: &Settings, mode: Mode) -> Result<Connection> {
    let mut connection = Connection::open(&settings.target, mode).await?;
    // Such a database takes any bytes, and would then fail to send those that are not UTF-8.
    if connection.value("SHOW server_encoding", 0).await? == "SQL_ASCII" {
        connection.pin("client_encoding = 'SQL_ASCII'").await?;
    }
    Ok(connection)
}

impl PgCatalog {
    pub fn has_failover_slots(&self) -> bool {
        self.version >= VERSION_17 && !self.is_standby
    }

    /// Never call this on a replication connection. Its backend would cache today's tables, decode older rows
    /// with them, and crash, which makes PostgreSQL drop every connection.
    pub async fn read(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        connection.json(&sql(settings)).await
    }

    /// Gives the statement that reads the catalog on this connection, for one that reads it often.
    pub async fn prepare(connection: &mut Connection, settings: &Settings) -> Result<String> {
        connection.prepare_if_own("survey", sql(settings)).await
    }
}

fn sql(settings: &Settings) -> String {
    let names: serde_json::Value = settings
        .tables
        .iter()
        .map(|table| vec![&*table.schema, &*table.name])
        .collect();
    format!(
        "WITH given (publication, tables) AS (SELECT {}::name, {}::json),\n{}",
        literal(&settings.publication),
        literal(&names.to_string()),
        include_str!("pg_catalog.sql")
    )
}

impl Table {
    /// The columns that we store, given the right to read them.
    pub fn eligible<'a>(&'a self, followed: &'a FollowedTable) -> impl Iterator<Item = &'a Column> {
        self.columns
            .iter()
            .filter(|column| column.is_sent && followed.lists(&column.name))
    }

    /// The generated columns that the stream lacks.
    pub fn unsent(&self) -> impl Iterator<Item = &Column> {
        self.columns
            .iter()
            .filter(|column| column.generation.is_some() && !column.is_sent)
    }

    /// Those of them that we compute, given the right to read them. From version 18 on, a publication's column list can
    /// have a stored one, so there it is left out by choice.
    pub fn computable<'a>(&'a self, followed: &'a FollowedTable, version: u32) -> impl Iterator<Item = &'a Column> {
        let may_be_listed = self.has_column_list && version >= VERSION_18;
        let is_unlisted = move |column: &Column| may_be_listed && column.generation == Some(Generation::Stored);
        self.unsent()
            .filter(move |column| followed.lists(&column.name) && !is_unlisted(column))
    }

    pub fn mirrored<'a>(&'a self, followed: &'a FollowedTable) -> impl Iterator<Item = &'a Column> {
        self.eligible(followed).filter(|column| column.may_select)
    }

    /// The columns that the stream has and that we leave out, other than by `follow.columns`.
    /// The stream knows nothing of grants.
    pub fn withheld<'a>(&'a self, followed: &'a FollowedTable) -> impl Iterator<Item = &'a Column> {
        let sent = self
            .columns
            .iter()
            .filter(|column| column.is_sent && followed.lists(&column.name));
        sent.filter(|column| !column.may_select)
    }

    /// Whether a column that was added after number `last` has been dropped again.
    pub fn has_dropped_after(&self, last: i16) -> bool {
        (last + 1..=self.last_column).any(|number| self.columns.iter().all(|column| column.number != number))
    }
}
