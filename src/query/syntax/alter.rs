//! `ALTER`: changes some clauses of a definition, and leaves the others.

use std::fmt::{self, Display, Formatter};

use super::print::{apart_from, item, list};
use super::print_definition::{permissions, write_signature, write_target};
use super::print_statement::flag;
use super::{
    Action, Changefeed, Definition, Detached, Expr, Lifetime, OnDelete, Permissions, Removal, Role, Rule, Secret,
    TableType,
};
use crate::query::Kind;
use crate::value::text::{Joined, Quoted};
use crate::value::{Text, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Alter {
    pub what: Removal,
    pub if_exists: bool,
    pub clauses: Vec<Alteration>,
}

/// One clause. `None` and `false` stand for `DROP`, except in `Schemafull`.
#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    Comment(Option<Text>),
    Permissions(Permissions),
    /// The permission of a function or a param.
    Rule(Rule),
    Schemafull(bool),
    TableType(TableType),
    Changefeed(Option<Changefeed>),
    Type(Option<Kind>),
    Flexible(bool),
    Readonly(bool),
    Value(Option<Expr>),
    Assert(Option<Expr>),
    Reference(Option<OnDelete>),
    Default {
        value: Option<Expr>,
        always: bool,
    },
    When(Expr),
    Then(Vec<Expr>),
    Async(Option<Detached>),
    Body {
        params: Vec<(Text, Kind)>,
        returns: Option<Kind>,
        body: Expr,
    },
    Secret(Secret),
    Roles(Vec<Role>),
    Lifetime(Lifetime),
    Authenticate(Option<Expr>),
    /// `PREPARE REMOVE`. An index can be removed at any time, so this changes nothing.
    PrepareRemove,
}

impl Alteration {
    /// The parser gives each kind of definition only the clauses that it has.
    pub fn apply(self, definition: &mut Definition) {
        match (self, definition) {
            (Self::Comment(comment), Definition::Table(table)) => table.comment = comment,
            (Self::Comment(comment), Definition::Field(field)) => field.comment = comment,
            (Self::Comment(comment), Definition::Index(index)) => index.comment = comment,
            (Self::Comment(comment), Definition::Event(event)) => event.comment = comment,
            (Self::Comment(comment), Definition::Function(function)) => function.comment = comment,
            (Self::Comment(comment), Definition::Param(param)) => param.comment = comment,
            (Self::Comment(comment), Definition::User(user)) => user.comment = comment,
            (Self::Comment(comment), Definition::Access(access)) => access.comment = comment,
            (Self::Permissions(permissions), Definition::Table(table)) => table.permissions = permissions,
            (Self::Schemafull(schemafull), Definition::Table(table)) => table.schemafull = schemafull,
            (Self::TableType(table_type), Definition::Table(table)) => table.table_type = table_type,
            (Self::Changefeed(changefeed), Definition::Table(table)) => table.changefeed = changefeed,
            (Self::Permissions(permissions), Definition::Field(field)) => field.permissions = permissions,
            (Self::Type(kind), Definition::Field(field)) => field.kind = kind,
            (Self::Flexible(flexible), Definition::Field(field)) => field.flexible = flexible,
            (Self::Readonly(readonly), Definition::Field(field)) => field.readonly = readonly,
            (Self::Value(value), Definition::Field(field)) => field.value = value,
            (Self::Assert(assert), Definition::Field(field)) => field.assert = assert,
            (Self::Reference(on_delete), Definition::Field(field)) => field.reference = on_delete,
            (Self::Default { value, always }, Definition::Field(field)) => {
                field.default = value;
                field.default_always = always;
            }
            (Self::When(when), Definition::Event(event)) => event.when = when,
            (Self::Then(then), Definition::Event(event)) => event.then = then,
            (Self::Async(detached), Definition::Event(event)) => event.detached = detached,
            (Self::Rule(rule), Definition::Function(function)) => function.permission = rule,
            (Self::Body { params, returns, body }, Definition::Function(function)) => {
                function.params = params;
                function.returns = returns.or(function.returns.take());
                function.body = body;
            }
            (Self::Rule(rule), Definition::Param(param)) => param.permission = rule,
            (Self::Value(Some(value)), Definition::Param(param)) => param.value = value,
            (Self::Secret(secret), Definition::User(user)) => user.secret = secret,
            (Self::Roles(roles), Definition::User(user)) => user.roles = roles,
            (Self::Lifetime(lifetime), Definition::User(user)) => user.lifetimes.set(lifetime),
            (Self::Lifetime(lifetime), Definition::Access(access)) => access.lifetimes.set(lifetime),
            (Self::Authenticate(authenticate), Definition::Access(access)) => access.authenticate = authenticate,
            _ => {}
        }
    }

    fn write(&self, f: &mut Formatter, what: &Removal) -> fmt::Result {
        match self {
            Self::Comment(comment) => set_or_drop(f, "COMMENT", comment.as_deref().map(Quoted)),
            Self::Permissions(rules) if matches!(what, Removal::Field(..)) => {
                permissions(f, rules, &Action::NAMES[..3])
            }
            Self::Permissions(rules) => permissions(f, rules, &Action::NAMES),
            Self::Rule(rule) => write!(f, " PERMISSIONS {rule}"),
            Self::Schemafull(schemafull) => f.write_str(if *schemafull { " SCHEMAFULL" } else { " SCHEMALESS" }),
            Self::TableType(table_type) => write!(f, " TYPE {table_type}"),
            Self::Reference(on_delete) => set_or_drop(
                f,
                "REFERENCE",
                on_delete.as_ref().map(|on_delete| format!("ON DELETE {on_delete}")),
            ),
            Self::Changefeed(changefeed) => set_or_drop(f, "CHANGEFEED", *changefeed),
            Self::Type(kind) => set_or_drop(f, "TYPE", kind.as_ref()),
            Self::Flexible(is_set) => flag(f, "DROP", !is_set).and_then(|()| f.write_str(" FLEXIBLE")),
            Self::Readonly(is_set) => flag(f, "DROP", !is_set).and_then(|()| f.write_str(" READONLY")),
            Self::Value(value) => set_or_drop(f, "VALUE", value.as_ref().map(item)),
            Self::Assert(assert) => set_or_drop(f, "ASSERT", assert.as_ref().map(item)),
            Self::Default { value, always } => {
                let value = value.as_ref().map(|value| apart_from(&["ALWAYS"], item(value)));
                set_or_drop(f, if *always { "DEFAULT ALWAYS" } else { "DEFAULT" }, value)
            }
            Self::When(when) => write!(f, " WHEN {}", item(when)),
            Self::Then(then) => write!(f, " THEN {}", list(then)),
            Self::Async(detached) => set_or_drop(f, "ASYNC", *detached),
            Self::Body { params, returns, body } => {
                write_signature(f, params, returns.as_ref())?;
                write!(f, " {body}")
            }
            Self::Secret(Secret::Password(password)) => write!(f, " PASSWORD {}", Quoted(password)),
            Self::Secret(Secret::Hash(hash)) => write!(f, " PASSHASH {}", Quoted(hash)),
            Self::Roles(roles) => write!(f, " ROLES {}", Joined(roles, ", ")),
            Self::Lifetime(Lifetime::Token(token)) => write!(f, " DURATION FOR TOKEN {}", Value::from(*token)),
            Self::Lifetime(Lifetime::Session(session)) => write!(f, " DURATION FOR SESSION {}", Value::from(*session)),
            Self::Authenticate(authenticate) => set_or_drop(f, "AUTHENTICATE", authenticate.as_ref().map(item)),
            Self::PrepareRemove => f.write_str(" PREPARE REMOVE"),
        }
    }
}

fn set_or_drop(f: &mut Formatter, keyword: &str, operand: Option<impl Display>) -> fmt::Result {
    match operand {
        Some(operand) => write!(f, " {keyword} {operand}"),
        None => write!(f, " DROP {keyword}"),
    }
}

impl Display for Alter {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_target(f, "ALTER", &self.what, self.if_exists)?;
        self.clauses.iter().try_for_each(|clause| clause.write(f, &self.what))
    }
}
