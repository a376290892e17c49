//! INFO: definitions as text or as objects, with every secret left out.

use std::sync::Arc;

use super::structure::structure_of;
use super::{Runner, builds, cursors};
use crate::catalog::{Class, Entry, Table, key};
use crate::error::{Error, Result};
use crate::object;
use crate::query::Scope;
use crate::query::syntax::{Definition, Expr, Level, PathText, REDACTED, Role, Secret, Subject, Verifier};
use crate::value::{Object, Text, Value};

/// What SurrealDB lists for a database and we do not have. Its tools expect each list.
const ABSENT: [&str; 6] = ["apis", "buckets", "configs", "models", "modules", "sequences"];

impl Runner<'_> {
    pub(super) fn info(&self, subject: &Subject, structure: bool, scope: &Scope) -> Result<Value> {
        let selected = [Level::Database, Level::Namespace]
            .into_iter()
            .find(|level| self.caller.place.require(*level).is_ok());
        let level = match subject {
            Subject::Level(level) => *level,
            Subject::Table(_) | Subject::Index(..) => Level::Database,
            Subject::User(_, level) => level.or(selected).unwrap_or(Level::Root),
        };
        let place = self.caller.place.up_to(level)?;
        let catalog = self.rows.catalog();
        self.require_role(Role::Viewer, &place, "Any", scope)?;
        let all = |class| {
            let entries = catalog.entries(&place, class).filter(|(_, entry)| entry.is_whole());
            listed(entries.map(|(name, entry)| (name.clone(), shown(entry))), structure)
        };
        let mut info = match subject {
            Subject::User(name, _) => {
                return catalog
                    .get(&place, Class::User, name)
                    .map(|user| described(&shown(user), structure))
                    .ok_or_else(|| place.address(Class::User, name).not_found());
            }
            Subject::Table(name) => {
                let table = catalog.get(&place, Class::Table, name).and_then(Entry::as_table);
                return match table.and_then(|view| view.build_of(None)) {
                    Some(build) => builds::describe(self.rows, build),
                    None => Ok(self.parts_of(&*self.table(name)?, structure)),
                };
            }
            Subject::Index(name, table) => {
                let table = self.table(table)?;
                if let Some(build) = table.build_of(Some(name.as_str())) {
                    return builds::describe(self.rows, build);
                }
                table.index(name).ok_or_else(|| Error::not_found("Index", name))?;
                return Ok(object! { "building" => object! { "status" => "ready" } }.into());
            }
            Subject::Level(Level::Root) => object! { "namespaces" => all(Class::Namespace) },
            Subject::Level(Level::Namespace) => object! { "databases" => all(Class::Database) },
            Subject::Level(Level::Database) => object! {
                "tables" => all(Class::Table),
                "functions" => all(Class::Function),
            "analyzers" => all(Class::Analyzer),
                "params" => all(Class::Param),
                "cursors" => cursors::all(self.rows, &place)?,
            },
        };
        info.insert("users", all(Class::User));
        info.insert("accesses", all(Class::Access));
        if structure && level == Level::Database {
            for name in ABSENT {
                if info.get(name).is_none() {
                    info.insert(name, Vec::new());
                }
            }
        }
        Ok(info.into())
    }

    fn parts_of(&self, table: &Table, structure: bool) -> Value {
        let fields = table.fields.iter().map(|field| {
            let name = PathText(&field.path).to_string().into();
            (name, Definition::Field(field.clone()))
        });
        let indexes = table.all_indexes().map(|index| &index.definition);
        let indexes = indexes.filter(|index| !index.is_internal());
        let indexes = indexes.map(|index| (index.name.clone(), Definition::Index(index.clone())));
        let events = table.events.iter();
        let events = events.map(|event| (event.name.clone(), Definition::Event(event.clone())));
        let catalog = self.rows.catalog();
        let reads_table = |view: &&Arc<Table>| {
            let mut sources = view.definition.view.iter().flat_map(|select| select.tables());
            sources.any(|source| source == table.name())
        };
        let views = catalog.tables(self.place()).filter(reads_table);
        let views = views.map(|view| (view.name().clone(), Definition::Table(view.definition.clone())));
        Value::Object(object! {
            "fields" => listed(fields, structure),
            "indexes" => listed(indexes, structure),
            "events" => listed(events, structure),
            "tables" => listed(views, structure),
            // SurrealDB's answer has it, so a client may look for it.
            "lives" => listed(std::iter::empty(), structure),
        })
    }
}

/// Texts by name, or an array of objects in the order of their names.
fn listed(definitions: impl Iterator<Item = (Text, Definition)>, structure: bool) -> Value {
    let by_name: Object = definitions
        .map(|(name, definition)| (name, described(&definition, structure)))
        .collect();
    if structure {
        by_name.into_vec().into_iter().map(|(_, parts)| parts).collect()
    } else {
        by_name.into()
    }
}

fn described(definition: &Definition, structure: bool) -> Value {
    if structure {
        structure_of(definition).into()
    } else {
        definition.to_string().into()
    }
}

/// An entry's own definition, without its secrets.
fn shown(entry: &Entry) -> Definition {
    without_secrets(entry.definitions().swap_remove(0).0)
}

pub(super) fn without_secrets(mut definition: Definition) -> Definition {
    match &mut definition {
        Definition::User(user) if user.secret != Secret::NONE => user.secret = Secret::Hash(REDACTED.into()),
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
    definition
}
