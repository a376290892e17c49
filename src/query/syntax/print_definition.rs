//! Prints the statements that change or describe definitions. Definitions are stored as this text.

use std::fmt::{Display, Formatter, Result};

use super::print::{Bare, apart_from, item, list, spelling};
use super::print_statement::{clause, flag, paths};
use super::{
    Action, Changefeed, Command, DefineAccess, DefineField, Definition, Detached, Expr, Level, Lifetimes, OnConflict,
    PathText, Permissions, Removal, Role, Rule, Secret, Subject, Verifier,
};
use crate::query::Kind;
use crate::value::text::{Joined, Name, Quoted};
use crate::value::{Text, Value};

impl Display for Command {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Write(write) => write.fmt(f),
            Self::Define(on_conflict, definition) => definition.write(f, *on_conflict),
            Self::Remove { what, if_exists } => write_target(f, "REMOVE", what, *if_exists),
            Self::Alter(alter) => alter.fmt(f),
            Self::Rebuild {
                index,
                table,
                if_exists,
                concurrently,
            } => {
                write_target(f, "REBUILD", &Removal::Index(index.clone(), table.clone()), *if_exists)?;
                flag(f, "CONCURRENTLY", *concurrently)
            }
            Self::Info { subject, structure } => {
                write!(f, "INFO FOR {subject}")?;
                flag(f, "STRUCTURE", *structure)
            }
            Self::Show(show) => {
                f.write_str("SHOW CHANGES FOR")?;
                flag(f, "DATABASE", show.table.is_none())?;
                clause(f, "TABLE", show.table.as_deref().map(Name))?;
                write!(f, " SINCE {}", item(&show.since))?;
                clause(f, "LIMIT", show.limit.as_ref().map(item))
            }
            Self::Template(template) => template.fmt(f),
        }
    }
}

/// The start of a statement about a definition that exists.
pub(super) fn write_target(f: &mut Formatter, verb: &str, what: &Removal, if_exists: bool) -> Result {
    let (keyword, rest) = match what {
        Removal::Namespace(name) => ("NAMESPACE", Name(name).to_string()),
        Removal::Database(name) => ("DATABASE", Name(name).to_string()),
        Removal::Table(name) => ("TABLE", Name(name).to_string()),
        Removal::Field(path, table) => ("FIELD", format!("{} ON {}", PathText(path), Name(table))),
        Removal::Index(name, table) => ("INDEX", format!("{} ON {}", Name(name), Name(table))),
        Removal::Event(name, table) => ("EVENT", format!("{} ON {}", Name(name), Name(table))),
        Removal::Function(name) => ("FUNCTION", format!("fn::{name}")),
        Removal::Analyzer(name) => ("ANALYZER", Name(name).to_string()),
        Removal::Param(name) => ("PARAM", format!("${}", Bare(name))),
        Removal::User(name, level) => ("USER", format!("{} ON {level}", Name(name))),
        Removal::Access(name, level) => ("ACCESS", format!("{} ON {level}", Name(name))),
        Removal::Cursor(name) => ("CURSOR", Name(name).to_string()),
    };
    write!(f, "{verb} {keyword}")?;
    flag(f, "IF EXISTS", if_exists)?;
    write!(f, " {rest}")
}

impl Display for Subject {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Level(level) => level.fmt(f),
            Self::Table(name) => write!(f, "TABLE {}", Name(name)),
            Self::Index(name, table) => write!(f, "INDEX {} ON {}", Name(name), Name(table)),
            Self::User(name, level) => {
                write!(f, "USER {}", Name(name))?;
                clause(f, "ON", level.as_ref())
            }
        }
    }
}

impl Display for Definition {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.write(f, OnConflict::Fail)
    }
}

impl Definition {
    fn write(&self, f: &mut Formatter, on_conflict: OnConflict) -> Result {
        let mut head = |keyword: &str, name: &dyn Display| {
            write!(f, "DEFINE {keyword}")?;
            flag(f, "IF NOT EXISTS", on_conflict == OnConflict::DoNothing)?;
            flag(f, "OVERWRITE", on_conflict == OnConflict::Overwrite)?;
            write!(f, " {name}")
        };
        match self {
            Self::Namespace(namespace) => {
                head("NAMESPACE", &Name(&namespace.name))?;
                comment(f, &namespace.comment)
            }
            Self::Database(database) => {
                head("DATABASE", &Name(&database.name))?;
                flag(f, "STRICT", database.strict)?;
                comment(f, &database.comment)?;
                clause(f, "CHANGEFEED", database.changefeed)
            }
            Self::Table(table) => {
                head("TABLE", &Name(&table.name))?;
                write!(f, " TYPE {}", table.table_type)?;
                flag(f, "DROP", table.drop)?;
                f.write_str(if table.schemafull { " SCHEMAFULL" } else { " SCHEMALESS" })?;
                comment(f, &table.comment)?;
                clause(f, "AS", table.view.as_ref())?;
                flag(f, "CONCURRENTLY", table.concurrently)?;
                clause(f, "CHANGEFEED", table.changefeed)?;
                permissions(f, &table.permissions, &Action::NAMES)
            }
            Self::Field(field) => {
                head("FIELD", &PathText(&field.path))?;
                write_field(f, field)
            }
            Self::Event(event) => {
                head("EVENT", &Name(&event.name))?;
                write!(f, " ON {}", Name(&event.table))?;
                clause(f, "ASYNC", event.detached)?;
                write!(f, " WHEN {} THEN {}", item(&event.when), list(&event.then))?;
                comment(f, &event.comment)
            }
            Self::Index(index) if let Some(condition) = &index.count => {
                head("INDEX", &Name(&index.name))?;
                write!(f, " ON {} COUNT", Name(&index.table))?;
                if *condition != Expr::TRUE {
                    write!(f, " WHERE {}", item(condition))?;
                }
                comment(f, &index.comment)?;
                flag(f, "CONCURRENTLY", index.concurrently)
            }
            Self::Index(index) => {
                head("INDEX", &Name(&index.name))?;
                write!(f, " ON {} FIELDS {}", Name(&index.table), paths(&index.columns))?;
                flag(f, "UNIQUE", index.unique)?;
                if let Some(search) = &index.search {
                    write!(f, " {search}")?;
                }
                comment(f, &index.comment)?;
                flag(f, "CONCURRENTLY", index.concurrently)
            }
            Self::Function(function) => {
                head("FUNCTION", &format_args!("fn::{}", function.name))?;
                write_signature(f, &function.params, function.returns.as_ref())?;
                write!(f, " {}", function.body)?;
                comment(f, &function.comment)?;
                write!(f, " PERMISSIONS {}", function.permission)
            }
            Self::Analyzer(analyzer) => {
                head("ANALYZER", &Name(&analyzer.name))?;
                analyzer.write_clauses(f)?;
                comment(f, &analyzer.comment)
            }
            Self::Param(param) => {
                head("PARAM", &format_args!("${}", Bare(&param.name)))?;
                write!(f, " VALUE {}", item(&param.value))?;
                comment(f, &param.comment)?;
                write!(f, " PERMISSIONS {}", param.permission)
            }
            Self::User(user) => {
                head("USER", &Name(&user.name))?;
                match &user.secret {
                    Secret::Password(password) => write!(f, " ON {} PASSWORD {}", user.level, Quoted(password))?,
                    Secret::Hash(hash) => write!(f, " ON {} PASSHASH {}", user.level, Quoted(hash))?,
                }
                write!(f, " ROLES {} {}", Joined(&user.roles, ", "), user.lifetimes)?;
                comment(f, &user.comment)
            }
            Self::Access(access) => {
                head("ACCESS", &Name(&access.name))?;
                write_access(f, access)
            }
        }
    }
}

fn comment(f: &mut Formatter, comment: &Option<Text>) -> Result {
    clause(f, "COMMENT", comment.as_deref().map(Quoted))
}

pub(super) fn write_signature(f: &mut Formatter, params: &[(Text, Kind)], returns: Option<&Kind>) -> Result {
    let params = params.iter().map(|(name, kind)| format!("${}: {kind}", Bare(name)));
    write!(f, "({})", Joined(params, ", "))?;
    clause(f, "->", returns)
}

fn write_field(f: &mut Formatter, field: &DefineField) -> Result {
    write!(f, " ON {}", Name(&field.table))?;
    clause(f, "TYPE", field.kind.as_ref())?;
    flag(f, "FLEXIBLE", field.flexible)?;
    let default = field
        .default
        .as_ref()
        .map(|default| apart_from(&["ALWAYS"], item(default)));
    clause(
        f,
        if field.default_always {
            "DEFAULT ALWAYS"
        } else {
            "DEFAULT"
        },
        default,
    )?;
    flag(f, "READONLY", field.readonly)?;
    clause(f, "VALUE", field.value.as_ref().map(item))?;
    clause(f, "ASSERT", field.assert.as_ref().map(item))?;
    clause(f, "COMPUTED", field.computed.as_ref().map(item))?;
    clause(f, "REFERENCE ON DELETE", field.reference.as_ref())?;
    comment(f, &field.comment)?;
    permissions(f, &field.permissions, &Action::NAMES[..3])
}

fn write_access(f: &mut Formatter, access: &DefineAccess) -> Result {
    write!(
        f,
        " ON {} TYPE {}",
        access.level,
        if access.record { "RECORD" } else { "JWT" }
    )?;
    clause(f, "SIGNUP", access.signup.as_ref().map(item))?;
    clause(f, "SIGNIN", access.signin.as_ref().map(item))?;
    flag(f, "WITH JWT", access.record && access.verifier.is_some())?;
    match &access.verifier {
        Some(Verifier::Key { algorithm, key }) => {
            write!(f, " ALGORITHM {} KEY {}", algorithm.to_uppercase(), item(key))?
        }
        Some(Verifier::Jwks { url }) => write!(f, " URL {}", item(url))?,
        None => {}
    }
    clause(f, "WITH ISSUER KEY", access.issuer_key.as_ref().map(item))?;
    clause(f, "AUTHENTICATE", access.authenticate.as_ref().map(item))?;
    write!(f, " {}", access.lifetimes)?;
    comment(f, &access.comment)
}

pub(super) fn permissions(f: &mut Formatter, permissions: &Permissions, actions: &[(&str, Action)]) -> Result {
    let mut groups: Vec<(&Rule, Vec<&str>)> = Vec::new();
    for (name, action) in actions {
        let rule = permissions.rule(*action);
        match groups
            .iter_mut()
            .find(|(other, _)| other.to_string() == rule.to_string())
        {
            Some((_, names)) => names.push(name),
            None => groups.push((rule, vec![name])),
        }
    }
    if let [(rule @ (Rule::None | Rule::Full), _)] = groups[..] {
        return write!(f, " PERMISSIONS {rule}");
    }
    write!(
        f,
        " PERMISSIONS {}",
        Joined(
            groups
                .iter()
                .map(|(rule, names)| format!("FOR {} {rule}", Joined(names, ", "))),
            ", "
        )
    )
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::None => f.write_str("NONE"),
            Self::Full => f.write_str("FULL"),
            Self::Where(condition) => write!(f, "WHERE {}", item(condition)),
        }
    }
}

impl Display for Changefeed {
    fn fmt(&self, f: &mut Formatter) -> Result {
        Value::from(self.retention).fmt(f)?;
        flag(f, "INCLUDE ORIGINAL", self.original)
    }
}

impl Display for Detached {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "RETRY {} MAXDEPTH {}", self.retries, self.max_depth)
    }
}

impl Display for Lifetimes {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(
            f,
            "DURATION FOR TOKEN {}, FOR SESSION {}",
            Value::from(self.token),
            Value::from(self.session)
        )
    }
}

impl Display for Level {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            Self::Root => "ROOT",
            Self::Namespace => "NAMESPACE",
            Self::Database => "DATABASE",
        })
    }
}

impl Display for Role {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(spelling(&Self::NAMES, self))
    }
}
