//! What PostgreSQL's catalog says of the followed database: all that SQL needs to resolve names, and to
//! apply grants and policies.
//!
//! The follower stores it as one definition. So a new policy is a commit like any other, and a query
//! that is read as of a commit is read under that commit's policies. Its JSON is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::value::Text;

pub type Oid = u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// `follow.permissions` is `postgres`: grants and policies decide what users see of the mirrors.
    pub applies_permissions: bool,
    /// Row keys are hashed with it, so that they tell nothing of a hidden column. Sidecars of one database agree on it.
    pub salt: Text,
    /// A hash of all the rest.
    pub lineage: u64,
    pub database: Text,
    /// `server_version_num`
    pub version: u32,
    /// The database's default, with `$user` as it is.
    pub search_path: Vec<Text>,
    /// What `ALTER DATABASE … SET` has given the settings whose names have a dot. The names are in lower case.
    pub settings: BTreeMap<Text, Text>,
    pub namespaces: BTreeMap<Text, Grantees>,
    /// Empty unless it applies permissions, as the relations' policies are.
    pub roles: BTreeMap<Oid, Role>,
    /// The database's own types, and those built-in ones that a column or a function here has.
    pub types: BTreeMap<Oid, DataType>,
    /// The database's default has the OID 100. Built-in ones that are named after their locale, as `de_DE`, `de_DE.utf8`
    /// and `de-x-icu` are, are here only if a column or a type has them.
    pub collations: BTreeMap<Oid, Collation>,
    /// All tables and views outside `pg_catalog` and `information_schema`, followed or not. A partition is here only if
    /// it is followed by its own name.
    pub relations: BTreeMap<Oid, Relation>,
    /// All functions outside those two.
    pub functions: BTreeMap<Oid, Function>,
}

/// The roles that have been granted a privilege, with the owner's default. 0 is PUBLIC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grantees(pub Vec<Oid>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub name: Text,
    pub is_superuser: bool,
    pub bypasses_row_security: bool,
    /// Itself, and the roles whose privileges it inherits.
    pub inherits: Vec<Oid>,
    /// Itself, and the roles that it is a member of, whether or not it inherits from them.
    pub member_of: Vec<Oid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataType {
    pub namespace: Text,
    pub name: Text,
    pub kind: TypeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TypeKind {
    /// Known by its name, if at all. Pseudo-types such as `record` and `anyelement` are here too.
    Base,
    Array {
        element: Oid,
    },
    Domain {
        base: Oid,
        modifier: i32,
        collation: Oid,
        /// Conditions on `VALUE`, with `NOT NULL` among them.
        #[serde(default)]
        checks: Vec<String>,
    },
    /// In their order.
    Enum {
        labels: Vec<Text>,
    },
    Range {
        element: Oid,
    },
    Multirange {
        range: Oid,
    },
    /// Made by `CREATE TYPE … AS (…)`.
    Composite {
        fields: Vec<Column>,
    },
    /// The rows of a table or a view.
    Row {
        relation: Oid,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Collation {
    pub namespace: Text,
    pub name: Text,
    /// What [`crate::value::postgres::Collation::named`] takes.
    pub order: Text,
    pub case: LetterCase,
}

/// How `upper`, `lower` and `ILIKE` treat letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LetterCase {
    /// Under `C`, only A to Z have a case.
    #[default]
    Ascii,
    /// The C library maps one letter to one letter.
    Simple,
    /// ICU may change the length, as from ß to SS.
    Full,
    /// Turkish, Azerbaijani, Lithuanian and Greek have rules of their own, which are not supported.
    Tailored,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relation {
    pub namespace: Text,
    pub name: Text,
    pub owner: Oid,
    /// Who may SELECT all of it.
    pub readers: Grantees,
    pub columns: Vec<Column>,
    /// The primary key, by places in `columns`.
    pub primary_key: Vec<usize>,
    /// If it is followed: the columns of its B-tree and hash indexes and of its foreign keys, and each that
    /// a policy looks rows up by. They are given by their numbers, and an expression has the number 0.
    pub indexes: Vec<Vec<i16>>,
    /// Set if it is followed.
    pub mirror: Option<Mirror>,
    /// Set if it is a plain view.
    pub view: Option<View>,
    pub has_row_security: bool,
    pub forces_row_security: bool,
    /// Those `FOR SELECT` and `FOR ALL`, by name.
    pub policies: Vec<Policy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mirror {
    pub table: Text,
    /// The columns of its record id, by places in the relation's. Empty if the table has no key.
    pub key: Vec<usize>,
    /// The publication has a row filter for it, so it lacks some of PostgreSQL's rows.
    pub is_filtered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: Text,
    /// `attnum`
    pub number: i16,
    pub data_type: Oid,
    /// `atttypmod`
    pub modifier: i32,
    /// 0 if its type has none.
    pub collation: Oid,
    pub is_not_null: bool,
    /// Who has been granted this column by itself.
    pub readers: Grantees,
    /// The mirror's field, if the column is followed.
    pub field: Option<Text>,
    /// PostgreSQL's text for the value of rows that are yet to be given a new column.
    pub missing: Option<String>,
    /// The expression of a generated column of a followed table.
    pub generated: Option<String>,
    /// Why such a column has no field, if the stream lacks it and it is not computed here.
    pub uncomputed: Option<String>,
}

/// Like all SQL that PostgreSQL prints here, its query was printed with an empty `search_path`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub query: String,
    pub is_security_invoker: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub name: Text,
    pub roles: Grantees,
    pub is_permissive: bool,
    /// `USING`. A policy that has only `WITH CHECK` is left out.
    pub condition: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    pub namespace: Text,
    pub name: Text,
    pub owner: Oid,
    /// Who may EXECUTE it.
    pub callers: Grantees,
    /// `sql`, `plpgsql`, `c` and so on, or `aggregate`, `window` or `procedure` if it is one of those.
    pub language: Text,
    /// IN, INOUT and VARIADIC.
    pub inputs: Vec<Parameter>,
    /// OUT, INOUT and the columns of `RETURNS TABLE`.
    pub outputs: Vec<Parameter>,
    pub is_variadic: bool,
    /// The defaults of the last inputs, with commas between them.
    pub defaults: Option<String>,
    pub result: Oid,
    pub returns_set: bool,
    pub is_strict: bool,
    pub is_security_definer: bool,
    pub is_volatile: bool,
    /// Its `SET` clauses, by names in lower case, with the values as `proconfig` has them.
    pub settings: BTreeMap<Text, Text>,
    /// As it was written, or as PostgreSQL prints `RETURN …` and `BEGIN ATOMIC … END`. In C, its symbol. Otherwise empty.
    pub body: String,
    /// It is such a printed one.
    pub is_body_printed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    /// Empty if it has none.
    pub name: Text,
    pub data_type: Oid,
}

impl Schema {
    pub const DEFAULT_COLLATION: Oid = 100;

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("keys are text or numbers")
    }

    pub fn from_json(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The schemas of a `search_path` setting, such as `"$user", public`.
    pub fn parse_search_path(text: &str) -> Vec<Text> {
        Self::parse_names(text, ',')
    }

    /// Names with a separator between them. One that is not in quotes is in lower case.
    pub fn parse_names(text: &str, separator: char) -> Vec<Text> {
        let mut is_quoted = false;
        let parts = text.split(|character| {
            is_quoted ^= character == '"';
            character == separator && !is_quoted
        });
        let name = |part: &str| match part.strip_prefix('"').and_then(|part| part.strip_suffix('"')) {
            Some(quoted) => Text::from(quoted.replace("\"\"", "\"")),
            None => Text::from(part.to_ascii_lowercase()),
        };
        parts.map(str::trim).map(name).filter(|name| !name.is_empty()).collect()
    }

    pub fn role_named(&self, name: &str) -> Option<(Oid, &Role)> {
        let (oid, role) = self.roles.iter().find(|(_, role)| role.name == name)?;
        Some((*oid, role))
    }

    /// The table that a mirror copies.
    pub fn mirrored_as(&self, table: &str) -> Option<(Oid, &Relation)> {
        let is_it = |relation: &Relation| relation.mirror.as_ref().is_some_and(|mirror| mirror.table == table);
        let (oid, relation) = self.relations.iter().find(|(_, relation)| is_it(relation))?;
        Some((*oid, relation))
    }
}

impl Relation {
    /// The place in `columns` of the one with this number.
    pub fn place_of(&self, number: i16) -> Option<usize> {
        self.columns.iter().position(|column| column.number == number)
    }
}

impl Role {
    /// One with no privileges of its own.
    pub const NOBODY: &Self = &Self {
        name: Text::const_new(""),
        is_superuser: false,
        bypasses_row_security: false,
        inherits: Vec::new(),
        member_of: Vec::new(),
    };

    /// Whether it is PUBLIC or one of these roles, or inherits from one.
    pub fn is_among(&self, grantees: &Grantees) -> bool {
        grantees.0.iter().any(|oid| *oid == 0 || self.inherits.contains(oid))
    }

    pub fn has_privilege(&self, grantees: &Grantees) -> bool {
        self.is_superuser || self.is_among(grantees)
    }

    /// Whether a table's policies apply to it.
    pub fn is_under_policies(&self, relation: &Relation) -> bool {
        let is_exempt_owner = self.inherits.contains(&relation.owner) && !relation.forces_row_security;
        relation.has_row_security && !self.is_superuser && !self.bypasses_row_security && !is_exempt_owner
    }
}
