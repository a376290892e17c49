//! `DEFINE` and `REMOVE`. The catalog stores definitions as their printed text.

use std::sync::Arc;
use std::time::Duration;

use super::{DefineAnalyzer, Expr, OnDelete, Path, SearchIndex, Select, TableType};
use crate::error::{Result, bail};
use crate::query::Kind;
use crate::value::Text;

/// What `DEFINE` does if the name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Fail,
    DoNothing,
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Root,
    Namespace,
    Database,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Viewer,
    Editor,
    Owner,
}

impl Role {
    pub const NAMES: [(&str, Self); 3] = [
        ("VIEWER", Self::Viewer),
        ("EDITOR", Self::Editor),
        ("OWNER", Self::Owner),
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    Namespace(DefineNamespace),
    Database(DefineDatabase),
    Table(DefineTable),
    Field(DefineField),
    Index(DefineIndex),
    Event(DefineEvent),
    Function(DefineFunction),
    Param(DefineParam),
    Analyzer(DefineAnalyzer),
    User(DefineUser),
    Access(DefineAccess),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Removal {
    Namespace(Text),
    Database(Text),
    Table(Text),
    Field(Path, Text),
    Index(Text, Text),
    Event(Text, Text),
    Function(Text),
    Param(Text),
    Analyzer(Text),
    User(Text, Level),
    Access(Text, Level),
    Cursor(Text),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefineNamespace {
    pub name: Text,
    pub comment: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefineDatabase {
    pub name: Text,
    /// Tables must be defined before they are written to.
    pub strict: bool,
    /// For each of its tables that has none of its own.
    pub changefeed: Option<Changefeed>,
    pub comment: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Rule {
    #[default]
    None,
    Full,
    Where(Expr),
}

impl Rule {
    pub fn condition(&self) -> Option<&Expr> {
        match self {
            Self::Where(condition) => Some(condition),
            Self::None | Self::Full => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Select,
    Create,
    Update,
    Delete,
}

impl Action {
    pub const NAMES: [(&str, Self); 4] = [
        ("select", Self::Select),
        ("create", Self::Create),
        ("update", Self::Update),
        ("delete", Self::Delete),
    ];
}

/// One rule for each action.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions(pub [Rule; 4]);

impl Permissions {
    pub const FULL: Self = Self([Rule::Full, Rule::Full, Rule::Full, Rule::Full]);

    pub fn rule(&self, action: Action) -> &Rule {
        &self.0[action as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefineTable {
    pub name: Text,
    pub table_type: TableType,
    pub schemafull: bool,
    /// A row that is written goes to views, events and plain live queries, and is not stored.
    pub drop: bool,
    /// `AS SELECT`. It has only fields, tables, WHERE and GROUP.
    pub view: Option<Arc<Select>>,
    pub changefeed: Option<Changefeed>,
    pub permissions: Permissions,
    pub comment: Option<Text>,
    /// Of a view. It says how the statement runs, and is never stored.
    pub concurrently: bool,
}

impl DefineTable {
    /// Fails if it has a clause that a copy of PostgreSQL's table cannot have.
    pub fn refuse_as_mirror(&self) -> Result<()> {
        let problem = if self.view.is_some() {
            "be a view. Give the view another name"
        } else if self.drop {
            "be a DROP table"
        } else if self.changefeed.is_some() {
            "have a CHANGEFEED. Use LIVE CHANGES, or put the CHANGEFEED on a view of it"
        } else {
            return Ok(());
        };
        bail!(
            "Table '{}' is a mirror of PostgreSQL, so it cannot {problem}",
            self.name
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Changefeed {
    pub retention: Duration,
    /// `INCLUDE ORIGINAL`: a change also tells what the row was.
    pub original: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineEvent {
    pub name: Text,
    pub table: Text,
    /// Set by `ASYNC`.
    pub detached: Option<Detached>,
    pub when: Expr,
    pub then: Vec<Expr>,
    pub comment: Option<Text>,
}

/// Of an event whose failure does not fail the write that set it off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detached {
    pub retries: u16,
    /// How many such events may lead up to this one.
    pub max_depth: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineField {
    pub path: Path,
    pub table: Text,
    pub kind: Option<Kind>,
    /// In a schemafull table, its objects may hold undefined fields.
    pub flexible: bool,
    pub default: Option<Expr>,
    /// The default also fills in on update.
    pub default_always: bool,
    pub readonly: bool,
    pub value: Option<Expr>,
    pub assert: Option<Expr>,
    pub computed: Option<Expr>,
    pub reference: Option<OnDelete>,
    pub permissions: Permissions,
    pub comment: Option<Text>,
}

impl DefineField {
    pub fn new(path: Path, table: Text) -> Self {
        Self {
            path,
            table,
            kind: None,
            flexible: false,
            default: None,
            default_always: false,
            readonly: false,
            value: None,
            assert: None,
            computed: None,
            reference: None,
            permissions: Permissions::FULL,
            comment: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefineIndex {
    pub name: Text,
    pub table: Text,
    pub columns: Vec<Path>,
    pub unique: bool,
    /// Of a `COUNT` index, which has no columns: the rows that it counts.
    pub count: Option<Expr>,
    pub search: Option<SearchIndex>,
    pub comment: Option<Text>,
    /// Says how the statement runs, and is never stored.
    pub concurrently: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineFunction {
    /// Without `fn::`.
    pub name: Text,
    pub params: Vec<(Text, Kind)>,
    pub returns: Option<Kind>,
    pub body: Expr,
    pub permission: Rule,
    pub comment: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineParam {
    pub name: Text,
    pub value: Expr,
    pub permission: Rule,
    pub comment: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineUser {
    pub name: Text,
    pub level: Level,
    pub secret: Secret,
    pub roles: Vec<Role>,
    pub lifetimes: Lifetimes,
    pub comment: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    Password(Text),
    Hash(Text),
}

impl Secret {
    /// Of a user with no password. No password matches it.
    pub const NONE: Self = Self::Hash(Text::const_new(""));
}

/// One part of a `DURATION` clause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    Token(Duration),
    Session(Option<Duration>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lifetimes {
    pub token: Duration,
    pub session: Option<Duration>,
}

impl Lifetimes {
    pub fn set(&mut self, lifetime: Lifetime) {
        match lifetime {
            Lifetime::Token(token) => self.token = token,
            Lifetime::Session(session) => self.session = session,
        }
    }

    /// When a session that starts now ends, given when its token does.
    pub fn session_end(&self, now: jiff::Timestamp, token_expires: Option<jiff::Timestamp>) -> Option<jiff::Timestamp> {
        self.session
            .and_then(|session| now.checked_add(session).ok())
            .into_iter()
            .chain(token_expires)
            .min()
    }
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self {
            token: Duration::from_secs(3600),
            session: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DefineAccess {
    pub name: Text,
    pub level: Level,
    /// `TYPE RECORD`, not `TYPE JWT`.
    pub record: bool,
    pub signup: Option<Expr>,
    pub signin: Option<Expr>,
    /// Left out only for `TYPE RECORD`, which is then given a random key.
    pub verifier: Option<Verifier>,
    /// The private key for the tokens that we issue, if it is not the verifier's.
    pub issuer_key: Option<Expr>,
    pub authenticate: Option<Expr>,
    pub lifetimes: Lifetimes,
    pub comment: Option<Text>,
}

/// What stands in place of a secret in `INFO`, and in a SurrealDB export.
pub const REDACTED: &str = "[REDACTED]";

impl DefineAccess {
    pub fn refuse_redacted(&self) -> Result<()> {
        let own = self
            .verifier
            .iter()
            .map(|(Verifier::Key { key, .. } | Verifier::Jwks { url: key })| key);
        if own
            .chain(&self.issuer_key)
            .any(|key| *key == Expr::Value(REDACTED.into()))
        {
            let otherwise = if self.record {
                ", or delete WITH JWT and WITH ISSUER to have a new one generated"
            } else {
                ""
            };
            bail!(
                "The key of access method '{}' is {REDACTED}. Put the real key in its place{otherwise}",
                self.name
            );
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verifier {
    Key { algorithm: &'static str, key: Expr },
    Jwks { url: Expr },
}

pub const ALGORITHMS: [&str; 12] = [
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA",
];
