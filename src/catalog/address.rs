//! Where a definition stands, and where its rows are kept.

use std::fmt;

use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::error::{Cause, Error, Result};
use crate::query::syntax::Level;
use crate::value::{Object, RecordId, Text, Value};

/// The keys of one generation of a table or of an index. To empty a table is to give it a new space.
/// Spaces are drawn at random, so that defining one conflicts with nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(pub u64);

impl Space {
    pub const CATALOG: Self = Self(1);
    /// One row for each migration that has been applied.
    pub const MIGRATIONS: Self = Self(2);
    /// One row for each record user whose sessions end with their row.
    pub const STAMPS: Self = Self(3);
    /// One key, with the last versionstamp that any changefeed was given.
    pub const CHANGEFEED_CLOCK: Self = Self(4);
    /// One row for each recent write that had a key.
    pub const WRITE_KEYS: Self = Self(5);

    pub fn generate() -> Self {
        Self(rand::random_range(1 << 8..1 << 63))
    }
}

/// The root, a namespace or a database. An empty name is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub namespace: Text,
    pub database: Text,
}

impl Place {
    pub const ROOT: Self = Self {
        namespace: Text::const_new(""),
        database: Text::const_new(""),
    };

    pub fn new(namespace: &str, database: &str) -> Self {
        Self {
            namespace: namespace.into(),
            database: database.into(),
        }
    }

    pub fn selected_namespace(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|name| !name.is_empty())
    }

    pub fn selected_database(&self) -> Option<&str> {
        Some(self.database.as_str()).filter(|name| !name.is_empty())
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.namespace.is_empty()
            || (self.namespace == other.namespace && (self.database.is_empty() || self.database == other.database))
    }

    /// This place, cut back to `level`. It is an error if that much has not been selected.
    pub fn up_to(&self, level: Level) -> Result<Self> {
        self.require(level)?;
        Ok(match level {
            Level::Root => Self::ROOT,
            Level::Namespace => Self::new(&self.namespace, ""),
            Level::Database => self.clone(),
        })
    }

    pub fn require(&self, level: Level) -> Result<()> {
        if level >= Level::Namespace && self.namespace.is_empty() {
            return Err(Error::new(Cause::NoNamespace, "Specify a namespace to use"));
        }
        if level == Level::Database && self.database.is_empty() {
            return Err(Error::new(Cause::NoDatabase, "Specify a database to use"));
        }
        Ok(())
    }

    pub fn address(&self, class: Class, name: &str) -> Address {
        Address {
            place: self.clone(),
            class,
            name: name.into(),
        }
    }

    /// Where this namespace or database is itself defined.
    pub fn own_address(&self) -> Option<Address> {
        match (self.namespace.as_str(), self.database.as_str()) {
            ("", _) => None,
            (namespace, "") => Some(Self::ROOT.address(Class::Namespace, namespace)),
            (namespace, database) => Some(Self::new(namespace, "").address(Class::Database, database)),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.database)
    }
}

/// The kinds of definition that have a row each. Fields, indexes and events are in their table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumString, IntoStaticStr, VariantArray)]
pub enum Class {
    Namespace,
    Database,
    Table,
    Function,
    Param,
    Analyzer,
    User,
    Access,
    /// What is known of the followed PostgreSQL database. There is one, with an empty name.
    Schema,
    /// Which tables each view of a database reads. There is one, with an empty name.
    Views,
}

impl Class {
    /// The variant's name, which is part of the stored id and of errors on the wire.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub place: Place,
    pub class: Class,
    pub name: Text,
}

impl Address {
    pub fn id(&self) -> RecordId {
        let parts = [
            &self.place.namespace,
            &self.place.database,
            self.class.name(),
            &self.name,
        ];
        RecordId::new("catalog", Value::from_iter(parts.map(Value::from)))
    }

    pub fn of(row: &Object) -> Result<Self> {
        let parts: Option<Vec<_>> = row
            .id()
            .and_then(|id| id.key().elements().iter().map(Value::as_text).collect());
        if let Some([namespace, database, class, name]) = parts.as_deref()
            && let Ok(class) = class.parse()
        {
            return Ok(Place::new(namespace, database).address(class, name));
        }
        Err(Error::storage(
            "A row of the catalog has an id that this version does not know",
        ))
    }

    pub fn not_found(&self) -> Error {
        Error::not_found(self.class.name(), &self.name)
    }
}
