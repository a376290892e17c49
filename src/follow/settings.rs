//! The `[follow]` section, checked and with its names taken apart.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::config;
use crate::error::{Error, Result, bail};
use crate::postgres::{Target, identifier};
use crate::value::Text;

#[derive(Clone)]
pub struct Settings {
    pub target: Target,
    /// Asked for its position, while `target` is a standby.
    pub primary: Option<Target>,
    /// Those of the config, which may list none. A survey's settings have those that are followed.
    pub tables: Vec<FollowedTable>,
    columns: BTreeMap<String, Vec<String>>,
    /// `follow.permissions` is `postgres`.
    pub applies_permissions: bool,
    pub publication: String,
    pub slot: Option<String>,
    pub temporary_slot: bool,
    pub max_lag: Duration,
    /// Between two looks at PostgreSQL's catalog and position.
    pub poll: Duration,
}

/// A table to mirror.
#[derive(Clone, PartialEq)]
pub struct FollowedTable {
    pub schema: String,
    pub name: String,
    pub columns: Option<Vec<String>>,
    /// Its name here.
    pub local: Text,
}

impl Settings {
    /// `None` if nothing is followed.
    pub fn of(follow: &config::Follow) -> Result<Option<Self>> {
        let url = match &follow.url {
            Some(url) => url,
            None if follow.tables.is_empty() => return Ok(None),
            None => bail!("`follow.tables` needs `follow.url`"),
        };
        let is_slot_name = |name: &String| {
            (1..64).contains(&name.len())
                && name
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        if !follow.slot.iter().all(is_slot_name) {
            bail!("`follow.slot` must be 1 to 63 lower-case letters, digits and underscores");
        }
        if follow.max_lag < Duration::from_secs(1) {
            bail!("`follow.max_lag` must be at least 1s");
        }
        let primary = follow.primary_url.as_ref();
        let mut settings = Self {
            target: Target::parse(&url.0, "follow.url")?,
            primary: primary
                .map(|url| Target::parse(&url.0, "follow.primary_url"))
                .transpose()?,
            tables: Vec::new(),
            columns: follow.columns.clone(),
            applies_permissions: follow.permissions == config::Permissions::Postgres,
            publication: follow.publication.clone(),
            slot: follow.slot.clone(),
            temporary_slot: follow.temporary_slot,
            max_lag: follow.max_lag,
            poll: (follow.max_lag / 4).min(Duration::from_secs(1)),
        };
        if !follow.tables.is_empty() {
            let tables = follow.tables.iter().map(|text| FollowedTable::parse(text));
            settings.set_tables(tables.collect::<Result<_>>()?)?;
        }
        Ok(Some(settings))
    }

    /// Takes the tables, each by its schema and name, that stand for a missing `follow.tables`.
    pub fn follow(&mut self, names: &[(String, String)]) -> Result<()> {
        self.require_some(names)?;
        let tables = names.iter().map(|(schema, name)| FollowedTable::new(schema, name));
        self.set_tables(tables.collect())
    }

    pub fn require_some(&self, names: &[(String, String)]) -> Result<()> {
        if names.is_empty() {
            bail!(
                "The publication '{}' does not exist or has no tables, and `follow.tables` lists none. `lqrouter check --url URL` proposes them",
                self.publication
            );
        }
        Ok(())
    }

    /// These two keys are all that can change while running.
    pub fn take_tables_of(&mut self, reloaded: &Self) {
        self.tables.clone_from(&reloaded.tables);
        self.columns.clone_from(&reloaded.columns);
    }

    /// A table, with what `follow.columns` says of it.
    pub fn table(&self, schema: &str, name: &str) -> Result<FollowedTable> {
        let mut table = FollowedTable::new(schema, name);
        for (text, columns) in &self.columns {
            let named = FollowedTable::parse(text)?;
            if !named.is_same_table(&table) {
                continue;
            }
            if table.columns.is_some() {
                bail!("`follow.columns` names {named} twice");
            }
            table.columns = Some(columns.iter().map(|column| unquoted(column).into()).collect());
        }
        Ok(table)
    }

    pub fn named_only_in_columns(&self) -> Vec<FollowedTable> {
        let named = self.columns.keys().filter_map(|text| FollowedTable::parse(text).ok());
        named
            .filter(|named| !self.tables.iter().any(|table| table.is_same_table(named)))
            .collect()
    }

    fn set_tables(&mut self, tables: Vec<FollowedTable>) -> Result<()> {
        for (at, table) in tables.iter().enumerate() {
            if let Some(other) = tables[..at].iter().find(|other| other.local == table.local) {
                bail!(
                    "`follow.tables`: {other} and {table} would both be the table '{}'. Leave one out",
                    table.local
                );
            }
        }
        let with_columns = tables.iter().map(|table| self.table(&table.schema, &table.name));
        self.tables = with_columns.collect::<Result<_>>()?;
        if let Some(named) = self.named_only_in_columns().first() {
            bail!("`follow.columns` names {named}, which is not in `follow.tables`");
        }
        Ok(())
    }

    pub fn required(follow: &config::Follow) -> Result<Self> {
        Self::of(follow)?.ok_or_else(|| Error::invalid("No PostgreSQL is followed: set `follow.url`"))
    }
}

fn unquoted(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
        .unwrap_or(name)
}

impl FollowedTable {
    /// Names are taken in the case that they are written in, with or without quotes.
    fn parse(text: &str) -> Result<Self> {
        let mut is_quoted = false;
        let parts = text.split(|character| {
            is_quoted ^= character == '"';
            character == '.' && !is_quoted
        });
        let (schema, name) = match parts.map(unquoted).collect::<Vec<_>>()[..] {
            [name] if !name.is_empty() => ("public", name),
            [schema, name] if !schema.is_empty() && !name.is_empty() => (schema, name),
            _ => bail!("`follow`: '{text}' is not a table's name. Write it as schema.table"),
        };
        Ok(Self::new(schema, name))
    }

    fn new(schema: &str, name: &str) -> Self {
        let local = if schema == "public" {
            name.into()
        } else {
            format!("{schema}_{name}").into()
        };
        Self {
            schema: schema.into(),
            name: name.into(),
            columns: None,
            local,
        }
    }

    pub fn is_same_table(&self, other: &Self) -> bool {
        self.schema == other.schema && self.name == other.name
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    /// As `follow.tables` takes it.
    pub fn in_config(&self) -> String {
        if self.schema.contains(['.', ' ']) || self.name.contains(['.', ' ']) {
            format!("\"{}\".\"{}\"", self.schema, self.name)
        } else {
            self.to_string()
        }
    }

    pub fn lists(&self, column: &str) -> bool {
        self.columns
            .as_ref()
            .is_none_or(|listed| listed.iter().any(|name| name == column))
    }
}

impl fmt::Display for FollowedTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}
