//! A definition as an object, for `INFO … STRUCTURE`. The names and forms are SurrealDB's, since its tools read them.

use std::fmt::Display;

use crate::catalog::key;
use crate::object;
use crate::query::syntax::{
    Action, DefineAccess, DefineEvent, DefineField, DefineIndex, DefineTable, Definition, Expr, Lifetimes, PathText,
    Permissions, Rule, Secret, TableType, Verifier,
};
use crate::value::{Object, Text, Value};

/// Secrets must have been taken out.
pub fn structure_of(definition: &Definition) -> Object {
    let parts = match definition {
        Definition::Namespace(namespace) => {
            object! { "name" => namespace.name.clone(), "comment" => namespace.comment.clone() }
        }
        Definition::Database(database) => {
            object! { "name" => database.name.clone(), "comment" => database.comment.clone() }
        }
        Definition::Table(definition) => table(definition),
        Definition::Field(definition) => field(definition),
        Definition::Index(definition) => index(definition),
        Definition::Event(definition) => event(definition),
        Definition::Function(function) => {
            let args = function.params.iter();
            let args = args.map(|(name, kind)| Value::from(vec![name.clone().into(), text(kind)]));
            object! {
                "name" => function.name.clone(),
                "args" => args.collect::<Value>(),
                "returns" => function.returns.as_ref().map(text),
                "block" => text(&function.body),
                "permissions" => rule(&function.permission),
                "comment" => function.comment.clone(),
            }
        }
        Definition::Analyzer(analyzer) => {
            let listed = |parts: Value| Some(parts).filter(Value::is_truthy);
            object! {
            "name" => analyzer.name.clone(),
            "tokenizers" => listed(analyzer.tokenizers.iter().map(text).collect()),
            "filters" => listed(analyzer.filters.iter().map(text).collect()),
            "comment" => analyzer.comment.clone(),
            }
        }
        Definition::Param(param) => object! {
            "name" => param.name.clone(),
            "value" => text(&param.value),
            "permissions" => rule(&param.permission),
            "comment" => param.comment.clone(),
        },
        Definition::User(user) => {
            let (Secret::Hash(hash) | Secret::Password(hash)) = &user.secret;
            object! {
                "name" => user.name.clone(),
                "hash" => hash.clone(),
                "roles" => user.roles.iter().map(text).collect::<Value>(),
                "duration" => lifetimes(user.lifetimes),
                "comment" => user.comment.clone(),
            }
        }
        Definition::Access(definition) => access(definition),
    };
    stated(parts)
}

/// Leaves out the clauses that a definition does not have.
fn stated(parts: Object) -> Object {
    parts
        .into_vec()
        .into_iter()
        .filter(|(_, value)| !value.is_none())
        .collect()
}

fn text(part: impl Display) -> Value {
    part.to_string().into()
}

fn table(table: &DefineTable) -> Object {
    let changefeed = table
        .changefeed
        .map(|changefeed| object! { "expiry" => changefeed.retention, "original" => changefeed.original });
    object! {
        "name" => table.name.clone(),
        "kind" => table_type(&table.table_type),
        "drop" => table.drop,
        "schemafull" => table.schemafull,
        "view" => table.view.as_ref().map(|select| format!("AS {select}")),
        "changefeed" => changefeed,
        "permissions" => permissions(&table.permissions, &Action::NAMES),
        "comment" => table.comment.clone(),
    }
}

fn table_type(table_type: &TableType) -> Object {
    let TableType::Relation(relation) = table_type else {
        return object! { "kind" => text(table_type) };
    };
    let tables = |names: &[Text]| match names {
        [] => Value::None,
        _ => names.iter().cloned().map(Value::Table).collect(),
    };
    stated(object! {
        "kind" => "RELATION",
        "in" => tables(&relation.from),
        "out" => tables(&relation.to),
        "enforced" => relation.enforced,
    })
}

fn field(field: &DefineField) -> Object {
    object! {
        "name" => text(PathText(&field.path)),
        "table" => field.table.clone(),
        "kind" => field.kind.as_ref().map(text),
        "flexible" => field.flexible.then_some(true),
        "default" => field.default.as_ref().map(text),
        "default_always" => field.default.as_ref().map(|_| field.default_always),
        "readonly" => field.readonly,
        "value" => field.value.as_ref().map(text),
        "assert" => field.assert.as_ref().map(text),
        "computed" => field.computed.as_ref().map(text),
        "reference" => field.reference.as_ref().map(|on_delete| object! { "on_delete" => text(on_delete) }),
        "permissions" => permissions(&field.permissions, &Action::NAMES[..3]),
        "comment" => field.comment.clone(),
    }
}

fn index(index: &DefineIndex) -> Object {
    let kind = match &index.count {
        Some(condition) if *condition == Expr::TRUE => "COUNT".into(),
        Some(condition) => format!("COUNT WHERE {condition}"),
        None if let Some(search) = &index.search => search.to_string(),
        None if index.unique => "UNIQUE".into(),
        None => String::new(),
    };
    object! {
        "name" => index.name.clone(),
        "table" => index.table.clone(),
        "cols" => index.columns.iter().map(|column| text(PathText(column))).collect::<Value>(),
        "index" => kind,
        "comment" => index.comment.clone(),
    }
}

fn event(event: &DefineEvent) -> Object {
    object! {
        "name" => event.name.clone(),
        "what" => Value::Table(event.table.clone()),
        "when" => text(&event.when),
        "then" => event.then.iter().map(text).collect::<Value>(),
        "async" => event.detached.map(|_| true),
        "retry" => event.detached.map(|detached| i64::from(detached.retries)),
        "maxdepth" => event.detached.map(|detached| i64::from(detached.max_depth)),
        "comment" => event.comment.clone(),
    }
}

fn access(access: &DefineAccess) -> Object {
    let jwt = match &access.verifier {
        Some(Verifier::Key { algorithm, key }) => {
            let with_key = |key: &Expr| object! { "alg" => algorithm.to_uppercase(), "key" => key::text(key) };
            // A shared secret signs as well as it verifies.
            let shared = algorithm.starts_with("HS").then_some(key);
            let issuer = access.issuer_key.as_ref().or(shared);
            object! { "verify" => with_key(key), "issuer" => issuer.map(with_key) }
        }
        Some(Verifier::Jwks { url }) => object! { "verify" => object! { "url" => key::text(url) } },
        None => Object::default(),
    };
    let kind = object! {
        "kind" => if access.record { "RECORD" } else { "JWT" },
        "jwt" => stated(jwt),
        "signup" => access.signup.as_ref().map(text),
        "signin" => access.signin.as_ref().map(text),
    };
    object! {
        "name" => access.name.clone(),
        "kind" => stated(kind),
        "authenticate" => access.authenticate.as_ref().map(text),
        "duration" => lifetimes(access.lifetimes),
        "comment" => access.comment.clone(),
    }
}

fn lifetimes(lifetimes: Lifetimes) -> Object {
    object! { "token" => lifetimes.token, "session" => lifetimes.session }
}

fn permissions(permissions: &Permissions, actions: &[(&str, Action)]) -> Object {
    let each = actions.iter();
    each.map(|(name, action)| ((*name).into(), rule(permissions.rule(*action))))
        .collect()
}

fn rule(rule: &Rule) -> Value {
    match rule {
        Rule::None => false.into(),
        Rule::Full => true.into(),
        Rule::Where(condition) => text(condition),
    }
}
