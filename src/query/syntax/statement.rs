//! Statements that read, write and subscribe.

use std::sync::Arc;

use super::{Alter, Definition, Expr, Level, OnConflict, Path, Removal, SummaryCell, Template};
use crate::value::{Text, Value};

/// What may stand only at the top of a query, and everything else as an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Expr(Expr),
    Begin,
    Commit,
    Cancel,
    Use {
        namespace: Option<Text>,
        database: Option<Text>,
    },
    /// `OPTION IMPORT`: write rows as they are, with no field clauses.
    Import(bool),
    /// The query, and the operand of `SINCE`.
    Live(Arc<Live>, Option<Expr>),
    ExplainLive(Arc<Live>),
    Kill(Expr),
    /// `INFO FOR LIVE`
    InfoLive,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Live {
    Plain(Arc<Select>),
    Sync(Arc<Select>),
    Changes(Changes),
    Sql(Sql),
}

impl Live {
    /// About how many bytes it takes. A syntax tree is many times the size of its text.
    pub fn weight(&self) -> usize {
        let values = match self {
            Self::Sql(sql) => sql.values.iter().map(Value::weight).sum(),
            _ => 0,
        };
        values + 32 * self.to_string().len()
    }
}

/// A query in PostgreSQL's SQL. It stays text here, since its meaning depends on the schema of the moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Sql {
    pub text: Arc<str>,
    /// Those of `$1`, `$2` and so on.
    pub values: Vec<Value>,
    /// Each row is a list, and not an object.
    pub as_arrays: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// Empty for the whole database.
    pub tables: Vec<Text>,
    pub filter: Option<Expr>,
    pub partition: Option<Partition>,
    pub cursor: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub index: Expr,
    pub count: Expr,
    /// Empty for the record id.
    pub by: Vec<Path>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub projection: Projection,
    pub omit: Vec<Expr>,
    pub only: bool,
    pub from: Vec<Expr>,
    /// `WITH INDEX a, b`; empty for `WITH NOINDEX`.
    pub indexes: Option<Vec<Text>>,
    pub filter: Option<Expr>,
    pub split: Vec<Path>,
    /// Empty for `GROUP ALL`.
    pub group: Option<Vec<Path>>,
    pub order: Vec<Order>,
    pub limit: Option<Expr>,
    pub start: Option<Expr>,
    pub fetch: Vec<Expr>,
    pub timeout: Option<Expr>,
    pub explain: bool,
    pub double_quoted: DoubleQuoted,
    pub summary: SummaryCell,
}

impl Select {
    /// The table that it reads, if FROM names one and nothing else.
    pub fn table(&self) -> Option<&Text> {
        match &self.from[..] {
            [Expr::Value(Value::Table(name))] => Some(name),
            _ => None,
        }
    }

    /// The tables that FROM names.
    pub fn tables(&self) -> impl Iterator<Item = &Text> {
        self.from.iter().filter_map(|target| match target {
            Expr::Value(Value::Table(name)) => Some(name),
            _ => None,
        })
    }

    /// The subquery that it reads, if FROM has one and nothing else.
    pub fn subquery(&self) -> Option<&Self> {
        match &self.from[..] {
            [Expr::Select(subquery)] => Some(subquery),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Projection {
    Fields { all: bool, fields: Vec<Field> },
    Value(Field),
    Diff,
}

impl Default for Projection {
    fn default() -> Self {
        Self::Fields {
            all: true,
            fields: Vec::new(),
        }
    }
}

impl Projection {
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Fields { fields, .. } => fields,
            Self::Value(field) => std::slice::from_ref(field),
            Self::Diff => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub expr: Expr,
    pub alias: Option<Path>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    /// A path, or `rand()`.
    pub by: Expr,
    pub descending: bool,
    /// `COLLATE`: text goes without regard to case and accents.
    pub collate: bool,
    /// `NUMERIC`: digits in text go as numbers.
    pub numeric: bool,
    /// NULL is the least value, unless `NULLS LAST` of an ascending order or `NULLS FIRST` of a descending one makes it the greatest.
    pub nulls_are_greatest: bool,
}

impl Order {
    pub fn ascending(by: Expr) -> Self {
        Self {
            by,
            descending: false,
            collate: false,
            numeric: false,
            nulls_are_greatest: false,
        }
    }
}

/// The texts that a SELECT has in double quotes. They are strings, but in SQL they would be names, so one
/// that is a mirror's column is likely a mistake. How a string was quoted is no part of the statement.
#[derive(Clone, Default)]
pub struct DoubleQuoted(pub Box<[Text]>);

impl std::fmt::Debug for DoubleQuoted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl PartialEq for DoubleQuoted {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A statement that changes or describes the database.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Write(Write),
    Define(OnConflict, Definition),
    Remove {
        what: Removal,
        if_exists: bool,
    },
    Alter(Alter),
    Rebuild {
        index: Text,
        table: Text,
        if_exists: bool,
        concurrently: bool,
    },
    /// `structure` asks for objects in place of text.
    Info {
        subject: Subject,
        structure: bool,
    },
    Show(ShowChanges),
    Template(Template),
}

impl Command {
    pub fn only_reads(&self) -> bool {
        match self {
            Self::Info { .. } | Self::Show(_) => true,
            Self::Template(template) => template.only_reads,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShowChanges {
    /// `None` for the whole database.
    pub table: Option<Text>,
    /// A versionstamp or a datetime.
    pub since: Expr,
    pub limit: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Level(Level),
    Table(Text),
    /// An index, and its table.
    Index(Text, Text),
    User(Text, Option<Level>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub verb: Verb,
    pub only: bool,
    pub targets: Vec<Expr>,
    pub indexes: Option<Vec<Text>>,
    pub data: Data,
    pub filter: Option<Expr>,
    pub output: Option<Output>,
    pub timeout: Option<Expr>,
    pub explain: bool,
}

impl Write {
    pub fn new(verb: Verb, targets: Vec<Expr>, data: Data) -> Self {
        Self {
            verb,
            only: false,
            targets,
            indexes: None,
            data,
            filter: None,
            output: None,
            timeout: None,
            explain: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    Create,
    Update,
    Upsert,
    Delete,
    /// `data` is then what to do `ON DUPLICATE KEY`.
    Insert {
        rows: Rows,
        ignore: bool,
        /// `INSERT RELATION`: the rows are edges.
        relation: bool,
    },
    /// The one target is the edge's table, or its id.
    Relate {
        from: Expr,
        to: Expr,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rows {
    Objects(Expr),
    Values(Vec<Path>, Vec<Vec<Expr>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Empty,
    Set(Vec<(Path, Assign, Expr)>),
    Unset(Vec<Path>),
    Content(Expr),
    Replace(Expr),
    Merge(Expr),
    Patch(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assign {
    Set,
    Add,
    Subtract,
    /// `+?=`: add to an array unless it is there.
    Extend,
}

impl Assign {
    pub const SPELLINGS: [(&str, Self); 4] = [
        ("=", Self::Set),
        ("+=", Self::Add),
        ("-=", Self::Subtract),
        ("+?=", Self::Extend),
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    None,
    Null,
    Before,
    /// `AFTER` is `*`.
    Projected(Projection),
}
