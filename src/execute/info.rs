//! INFO: definitions as text, with every secret left out.

use super::{Runner, cursors};
use crate::catalog::{Class, Entry, Table, key};
use crate::error::Result;
use crate::object;
use crate::query::Scope;
use crate::query::syntax::{Definition, Expr, Level, PathText, REDACTED, Role, Secret, Subject, Verifier};
use crate::value::{Object, Text, Value};

impl Runner<'_> {
    pub(super) fn info(&self, subject: &Subject, scope: &Scope) -> Result<Value> {
        let selected = [Level::Database, Level::Namespace]
            .into_iter()
            .find(|level| self.caller.place.require(*level).is_ok());
        let level = match subject {
            Subject::Level(level) => *level,
            Subject::Table(_) => Level::Database,
            Subject::User(_, level) => level.or(selected).unwrap_or(Level::Root),
        };
        let place = self.caller.place.up_to(level)?;
        let catalog = self.rows.catalog();
        self.require_role(Role::Viewer, &place, "Any", scope)?;
        let all = |class| {
            catalog
                .entries(&place, class)
                .map(|(name, entry)| (name.clone(), shown(entry)))
                .collect::<Object>()
        };
        let mut info = match subject {
            Subject::User(name, _) => {
                return catalog
                    .get(&place, Class::User, name)
                    .map(shown)
                    .ok_or_else(|| place.address(Class::User, name).not_found());
            }
            Subject::Table(name) => return self.table(name).map(|table| described(&table)),
            Subject::Level(Level::Root) => object! { "namespaces" => all(Class::Namespace) },
            Subject::Level(Level::Namespace) => object! { "databases" => all(Class::Database) },
            Subject::Level(Level::Database) => object! {
                "tables" => all(Class::Table),
                "functions" => all(Class::Function),
                "params" => all(Class::Param),
                "cursors" => cursors::all(self.rows, &place)?,
            },
        };
        info.insert("users", all(Class::User));
        info.insert("accesses", all(Class::Access));
        Ok(info.into())
    }
}

fn described(table: &Table) -> Value {
    let text = |name: Text, definition: Definition| (name, Value::from(definition.to_string()));
    let fields = table.fields.iter().map(|field| {
        text(
            PathText(&field.path).to_string().into(),
            Definition::Field(field.clone()),
        )
    });
    let indexes = table.indexes.iter().map(|index| {
        text(
            index.definition.name.clone(),
            Definition::Index(index.definition.clone()),
        )
    });
    Value::Object(object! {
        "fields" => fields.collect::<Object>(),
        "indexes" => indexes.collect::<Object>(),
        // SurrealDB's answer has these, so a client may look for them.
        "events" => Object::default(),
        "lives" => Object::default(),
        "tables" => Object::default(),
    })
}

fn shown(entry: &Entry) -> Value {
    let mut definition = entry.definitions().swap_remove(0).0;
    match &mut definition {
        Definition::User(user) => user.secret = Secret::Hash(REDACTED.into()),
        Definition::Access(access) => {
            let shared = match &mut access.verifier {
                Some(Verifier::Key { algorithm, key }) if algorithm.starts_with("HS") => Some(key),
                Some(Verifier::Jwks { url }) if key::text(url).contains(['@', '?']) => Some(url),
                _ => None,
            };
            for key in shared.into_iter().chain(&mut access.issuer_key) {
                *key = Expr::Value(REDACTED.into());
            }
        }
        _ => {}
    }
    definition.to_string().into()
}
