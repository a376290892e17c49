//! One definition, and the row that stores it.
//!
//! The row is `{id, definitions, spaces}`: statements as text, and a space (or a stamp, or 0) for
//! each. A user's row also has `key`. A table's may have `mirror`, its indexes' `analyzers`, `builds`,
//! and the spaces `view_state`, `changes` and `plain_rows`.
//! The row of PostgreSQL's schema has only `schema`, as JSON, and the list of a database's views has only `views`.

use std::sync::Arc;

use super::postgres::Schema;
use super::{Address, Build, Index, Space, Table, ViewSources};
use crate::error::{Error, Result};
use crate::object;
use crate::query::parse_definition;
use crate::query::syntax::{
    DefineAccess, DefineAnalyzer, DefineDatabase, DefineFunction, DefineNamespace, DefineParam, DefineUser, Definition,
};
use crate::value::{Object, Text, Value};

#[derive(Clone, Debug)]
pub enum Entry {
    Namespace(Arc<DefineNamespace>),
    Database(Arc<Database>),
    Table(Arc<Table>),
    Function(Arc<DefineFunction>),
    Param(Arc<DefineParam>),
    Analyzer(Arc<DefineAnalyzer>),
    User(Arc<User>),
    Access(Arc<Access>),
    Schema(Arc<Schema>),
    Views(Arc<[ViewSources]>),
}

#[derive(Debug)]
pub struct Database {
    pub definition: DefineDatabase,
    /// Holds the named cursors of the commit feed.
    pub space: Space,
}

#[derive(Debug)]
pub struct User {
    pub definition: DefineUser,
    /// Signs this user's tokens.
    pub key: Text,
    /// Sessions end when it changes.
    pub stamp: u64,
}

#[derive(Debug)]
pub struct Access {
    pub definition: DefineAccess,
    /// Kept by `OVERWRITE`, so that rotating a key ends no session.
    pub stamp: u64,
}

impl Entry {
    pub fn as_table(&self) -> Option<&Arc<Table>> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn stamp(&self) -> Option<u64> {
        match self {
            Self::User(user) => Some(user.stamp),
            Self::Access(access) => Some(access.stamp),
            _ => None,
        }
    }

    /// The spaces that go when this does.
    pub fn spaces(&self) -> Vec<Space> {
        match self {
            Self::Database(database) => vec![database.space],
            Self::Table(table) => table
                .all_indexes()
                .map(|index| index.space)
                .chain([table.space])
                .chain(table.view_state)
                .chain(table.changes)
                .chain(table.plain_rows)
                .chain(table.builds.iter().flat_map(Build::spaces))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Its own definition first, each with its space or stamp.
    pub fn definitions(&self) -> Vec<(Definition, u64)> {
        match self {
            Self::Namespace(namespace) => vec![(Definition::Namespace((**namespace).clone()), 0)],
            Self::Database(database) => vec![(Definition::Database(database.definition.clone()), database.space.0)],
            Self::Function(function) => vec![(Definition::Function((**function).clone()), 0)],
            Self::Param(param) => vec![(Definition::Param((**param).clone()), 0)],
            Self::Analyzer(analyzer) => vec![(Definition::Analyzer((**analyzer).clone()), 0)],
            Self::User(user) => vec![(Definition::User(user.definition.clone()), user.stamp)],
            Self::Access(access) => vec![(Definition::Access(access.definition.clone()), access.stamp)],
            Self::Schema(_) | Self::Views(_) => Vec::new(),
            Self::Table(table) => {
                let fields = table.fields.iter().map(|field| (Definition::Field(field.clone()), 0));
                let events = table.events.iter().map(|event| (Definition::Event(event.clone()), 0));
                let indexes = table
                    .all_indexes()
                    .map(|index| (Definition::Index(index.definition.clone()), index.space.0));
                [(Definition::Table(table.definition.clone()), table.space.0)]
                    .into_iter()
                    .chain(fields)
                    .chain(indexes)
                    .chain(events)
                    .collect()
            }
        }
    }

    pub fn to_row(&self, address: &Address) -> Object {
        let (definitions, spaces): (Vec<Value>, Vec<Value>) = self
            .definitions()
            .into_iter()
            .map(|(definition, space)| (definition.to_string().into(), space.into()))
            .unzip();
        let mut row = object! { "id" => address.id(), "definitions" => definitions, "spaces" => spaces };
        match self {
            Self::User(user) => row.insert("key", user.key.clone()),
            Self::Table(table) => {
                if let Some(mirror) = &table.mirror {
                    row.insert("mirror", mirror.clone());
                }
                if let Some(space) = table.view_state {
                    row.insert("view_state", space.0);
                }
                if let Some(space) = table.plain_rows {
                    row.insert("plain_rows", space.0);
                }
                if !table.builds.is_empty() {
                    row.insert("builds", table.builds.iter().map(Build::to_value).collect::<Value>());
                }
                if let Some(space) = table.changes {
                    row.insert("changes", space.0);
                }
            }
            Self::Views(views) => row.insert("views", views.iter().map(ViewSources::to_value).collect::<Value>()),
            Self::Schema(schema) => row.insert("schema", schema.to_json()),
            _ => {}
        }
        if let Some(analyzers) = self.as_table().and_then(|table| table.analyzers_as_text()) {
            row.insert("analyzers", analyzers);
        }
        row
    }

    pub fn from_row(row: &Object) -> Result<Self> {
        let damaged = || Error::storage(format_args!("The stored definition {} cannot be read", row.field("id")));
        if let Some(json) = row.field("schema").as_text() {
            return Ok(Self::Schema(Schema::from_json(json).ok_or_else(damaged)?.into()));
        }
        if let Some(views) = row.get("views") {
            return Ok(Self::Views(
                views.elements().iter().map(ViewSources::from_value).collect(),
            ));
        }
        let parsed = row
            .field("definitions")
            .elements()
            .iter()
            .zip(row.field("spaces").elements())
            .map(|(text, space)| {
                Some((
                    parse_definition(text.as_text()?).ok()?,
                    u64::try_from(space.as_int()?).ok()?,
                ))
            });
        let mut parsed = parsed.collect::<Option<Vec<_>>>().ok_or_else(damaged)?.into_iter();
        let (first, number) = parsed.next().ok_or_else(damaged)?;
        Ok(match first {
            Definition::Namespace(namespace) => Self::Namespace(namespace.into()),
            Definition::Database(definition) => Self::Database(
                Database {
                    definition,
                    space: Space(number),
                }
                .into(),
            ),
            Definition::Function(function) => Self::Function(function.into()),
            Definition::Param(param) => Self::Param(param.into()),
            Definition::Analyzer(analyzer) => Self::Analyzer(analyzer.into()),
            Definition::User(definition) => Self::User(
                User {
                    definition,
                    key: row.field("key").as_text().ok_or_else(damaged)?.into(),
                    stamp: number,
                }
                .into(),
            ),
            Definition::Access(definition) => Self::Access(
                Access {
                    definition,
                    stamp: number,
                }
                .into(),
            ),
            Definition::Table(definition) => {
                let mut table = Table::new(definition, Space(number));
                for (part, space) in parsed {
                    match part {
                        Definition::Field(field) => table.fields.push(field),
                        Definition::Event(event) => table.events.push(event),
                        Definition::Index(definition) if definition.count.is_some() => {
                            table.counts.push(Index::new(definition, Space(space)));
                        }
                        Definition::Index(definition) => table.indexes.push(Index::new(definition, Space(space))),
                        _ => return Err(damaged()),
                    }
                }
                table.read_analyzers(row.field("analyzers")).ok_or_else(damaged)?;
                if let Some(builds) = row.get("builds") {
                    let builds = builds.elements().iter().map(Build::from_value);
                    table.builds = builds.collect::<Option<_>>().ok_or_else(damaged)?;
                }
                table.mirror = row.get("mirror").cloned();
                let space = |name| row.field(name).as_int().map(|number| Space(number.cast_unsigned()));
                table.view_state = space("view_state");
                table.changes = space("changes");
                table.plain_rows = space("plain_rows");
                Self::Table(table.analyzed()?.into())
            }
            Definition::Field(_) | Definition::Index(_) | Definition::Event(_) => return Err(damaged()),
        })
    }
}
