//! DEFINE, and the namespaces, databases and tables that a first write defines by itself.

use std::sync::Arc;

use super::credentials::{new_access, new_user};
use super::{Runner, index, pure, refuse_events_on_mirrors};
use crate::catalog::{Address, Class, Database, Entry, Index, Place, Space, Table, top_field};
use crate::error::{Cause, Error, Result, bail};
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Next;
use crate::query::syntax::{
    DefineDatabase, DefineEvent, DefineField, DefineIndex, DefineNamespace, DefineParam, DefineTable, Definition, Expr,
    Level, OnConflict, Part, PathText, Permissions, Role,
};
use crate::query::{Inputs, KeyRanges, PROTECTED_PARAMS, Scope, parse};
use crate::value::Limits;

impl Runner<'_> {
    /// Where a definition of the caller's goes, once the caller's right to it has been checked.
    pub(super) fn address(&self, level: Level, class: Class, name: &str, scope: &Scope) -> Result<Address> {
        let place = self.caller.place.up_to(level)?;
        let least = if matches!(class, Class::User | Class::Access) {
            Role::Owner
        } else {
            Role::Editor
        };
        self.require_role(least, &place, class.name(), scope)?;
        if name.is_empty() || name.len() > 1024 {
            bail!(
                "The name of a {} must have 1 to 1024 bytes",
                class.name().to_lowercase()
            );
        }
        Ok(place.address(class, name))
    }

    pub(super) fn define(&self, on_conflict: OnConflict, definition: &Definition, scope: &Scope) -> Result<()> {
        self.transaction(scope)?;
        let address = match definition {
            Definition::Namespace(namespace) => self.address(Level::Root, Class::Namespace, &namespace.name, scope),
            Definition::Database(database) => self.address(Level::Namespace, Class::Database, &database.name, scope),
            Definition::Table(DefineTable { name, .. })
            | Definition::Field(DefineField { table: name, .. })
            | Definition::Event(DefineEvent { table: name, .. })
            | Definition::Index(DefineIndex { table: name, .. }) => {
                self.address(Level::Database, Class::Table, name, scope)
            }
            Definition::Function(function) => self.address(Level::Database, Class::Function, &function.name, scope),
            Definition::Param(param) => self.address(Level::Database, Class::Param, &param.name, scope),
            Definition::Analyzer(analyzer) => self.address(Level::Database, Class::Analyzer, &analyzer.name, scope),
            Definition::User(user) => self.address(user.level, Class::User, &user.name, scope),
            Definition::Access(access) => self.address(access.level, Class::Access, &access.name, scope),
        }?;
        self.ensure_place(&address.place, scope)?;
        self.refuse_rules_on_mirror(definition, &address)?;
        let mut old = self.entry(address.clone());
        // A view that is not whole can only be replaced.
        if let Some(Entry::Table(view)) = old.take_if(|old| !old.is_whole())
            && view.is_building(None)
        {
            match (definition, on_conflict) {
                (Definition::Table(_), OnConflict::DoNothing) => return Ok(()),
                (Definition::Table(_), OnConflict::Overwrite) => {}
                _ => bail!(
                    "The view '{}' is still being built. INFO FOR TABLE shows how far it is",
                    view.name()
                ),
            }
        }
        let (kind, name, exists) = match (definition, old.as_ref().and_then(Entry::as_table)) {
            (Definition::Field(new), old) => (
                "Field",
                PathText(&new.path).to_string(),
                old.is_some_and(|old| old.fields.iter().any(|field| field.path == new.path)),
            ),
            (Definition::Index(new), old) => (
                "Index",
                new.name.to_string(),
                old.is_some_and(|old| old.index(&new.name).is_some() || old.is_building(Some(new.name.as_str()))),
            ),
            (Definition::Event(new), old) => (
                "Event",
                new.name.to_string(),
                old.is_some_and(|old| old.events.iter().any(|event| event.name == new.name)),
            ),
            _ => (address.class.name(), address.name.to_string(), old.is_some()),
        };
        match on_conflict {
            OnConflict::DoNothing if exists => Ok(()),
            OnConflict::Fail if exists && !self.caller.importing => {
                let message = format!(
                    "The {} '{name}' already exists. Add OVERWRITE or IF NOT EXISTS",
                    kind.to_lowercase()
                );
                Err(Error::new(Cause::AlreadyExists(kind, name), message))
            }
            _ => {
                let entry = self.new_entry(definition.clone(), old, scope)?;
                self.put_definition(&address, Some(&self.with_graph_parts(entry, definition, scope)?), scope)
            }
        }
    }

    /// Stores or removes a definition, and brings what follows from it up to date.
    pub(super) fn put_definition(&self, address: &Address, entry: Option<&Entry>, scope: &Scope) -> Result<()> {
        let transaction = self.transaction(scope)?;
        let old = self.entry(address.clone());
        transaction.put_entry(address, entry)?;
        if let Some(Entry::Analyzer(analyzer)) = entry {
            self.rebuild_indexes_using(analyzer, old.as_ref(), scope)?;
        }
        self.update_changefeeds(address, old.as_ref(), scope)?;
        if address.class == Class::Table {
            refuse_events_on_mirrors(&self.rows.catalog(), &address.place)?;
        }
        self.redefine_views(address, old.as_ref(), scope)
    }

    /// Where PostgreSQL's permissions apply, they are the only ones.
    fn refuse_rules_on_mirror(&self, definition: &Definition, address: &Address) -> Result<()> {
        let has_rules = match definition {
            Definition::Table(table) => table.permissions != Permissions::default(),
            Definition::Field(field) => field.permissions != Permissions::FULL,
            _ => false,
        };
        let catalog = self.rows.catalog();
        let Address { place, name, .. } = address;
        if let Some(schema) = catalog
            .schema(place)
            .filter(|schema| has_rules && schema.applies_permissions)
            && (schema.mirrored_as(name).is_some()
                || catalog.table(place, name).is_some_and(|table| table.mirror.is_some()))
        {
            bail!(
                "The mirror '{name}' and its fields take no PERMISSIONS, since `follow.permissions` is \"postgres\". Use GRANT and CREATE POLICY in PostgreSQL"
            );
        }
        Ok(())
    }

    fn new_entry(&self, definition: Definition, old: Option<Entry>, scope: &Scope) -> Result<Entry> {
        let table = |name: &str| self.ensure_table(name, scope).map(Arc::unwrap_or_clone);
        Ok(match (definition, old) {
            (Definition::Namespace(namespace), _) => Entry::Namespace(namespace.into()),
            (Definition::Database(definition), old) => {
                let space = match old {
                    Some(Entry::Database(old)) => old.space,
                    _ => Space::generate(),
                };
                Entry::Database(Arc::new(Database { definition, space }))
            }
            (Definition::Table(definition), old) => Entry::Table(self.new_table(definition, old, scope)?.into()),
            (Definition::Event(event), _) => {
                let mut table = table(&event.table)?;
                table.events.retain(|old| old.name != event.name);
                table.events.push(event);
                Entry::Table(table.analyzed()?.into())
            }
            (Definition::Field(field), _) => Entry::Table(with_field(table(&field.table)?, field)?.into()),
            (Definition::Index(index), _) => Entry::Table(self.with_index(table(&index.table)?, index, scope)?.into()),
            (Definition::Function(function), _) if Inputs::of(&function.body, &|_| None).needs_row => {
                bail!(
                    "fn::{} reads a field or `$this`, but a function has no row of its own. Pass the row or the field as an argument",
                    function.name
                )
            }
            (Definition::Function(function), _) => Entry::Function(function.into()),
            (Definition::Param(param), _) if PROTECTED_PARAMS.contains(&param.name.as_str()) => {
                bail!("'{}' is a protected variable and cannot be set", param.name)
            }
            (Definition::Param(param), _) => {
                let value = self.eval_data(&param.value, scope)?;
                value.check_storable()?;
                let value = Expr::Value(value);
                // It is stored as text, and a regular expression from a request has yet to be compiled.
                parse(
                    &format!("RETURN {value}"),
                    Limits {
                        nesting: 4096,
                        ..scope.budget().limits
                    },
                )?;
                Entry::Param(DefineParam { value, ..param }.into())
            }
            (Definition::Analyzer(analyzer), _) => Entry::Analyzer(analyzer.into()),
            (Definition::User(user), _) => Entry::User(new_user(user)?.into()),
            (Definition::Access(access), old) => Entry::Access(new_access(access, old, scope)?.into()),
        })
    }

    fn new_table(&self, mut definition: DefineTable, old: Option<Entry>, scope: &Scope) -> Result<Table> {
        let may_wait = std::mem::take(&mut definition.concurrently) && old.is_none();
        let mut table = match old {
            Some(Entry::Table(old)) => Arc::unwrap_or_clone(old),
            _ => Table::new(DefineTable::default(), Space::generate()),
        };
        if table.mirror.is_some() {
            definition.refuse_as_mirror()?;
        }
        // As text, since `1` equals `1.0` but divides otherwise.
        let query = |definition: &DefineTable| definition.view.as_ref().map(ToString::to_string);
        if query(&definition) != query(&table.definition) {
            table.view_state = definition.view.is_some().then(Space::generate);
            self.check_view(&definition, scope)?;
        }
        let mut table = table.redefined(definition)?;
        if may_wait {
            self.defer_fill(&mut table, scope)?;
        }
        Ok(table)
    }

    pub(super) fn check_index(&self, table: &Table, definition: &DefineIndex) -> Result<()> {
        if !definition.count.iter().all(pure::is_pure) {
            bail!("The WHERE of a COUNT index can depend only on its row. Count other things with a view");
        }
        for column in &definition.columns {
            if !pure::is_pure(&Expr::Path(column.clone())) {
                bail!(
                    "`{}` cannot be indexed, since it depends on more than its row: store it with VALUE instead",
                    PathText(column)
                );
            }
            let name = if let Part::Field(name) = &column[0] {
                name.as_str()
            } else {
                ""
            };
            if table.is_computed(name) {
                bail!("The COMPUTED field `{name}` cannot be indexed: store it with VALUE instead");
            }
            if table.definition.schemafull && name != "id" && !table.fields.iter().any(|field| top_field(field) == name)
            {
                return Err(Error::not_found("Field", name));
            }
        }
        Ok(())
    }

    pub(super) fn with_built_index(&self, mut table: Table, definition: DefineIndex, scope: &Scope) -> Result<Table> {
        let transaction = self.transaction(scope)?;
        let index = self.new_index(definition, &table)?;
        let all_rows = AccessPath::new(&table, &KeyRanges::everything(), ScanHints::default());
        self.scan(&all_rows, |row, _| {
            if let Some(id) = row.id() {
                index::update(transaction, &index, id, None, Some(&row))?;
            }
            Ok(Next::Row)
        })?;
        table.put_index(index);
        Ok(table)
    }

    /// Defines the namespace and the database of `place` if they are missing. The caller needs the right to.
    pub fn ensure_place(&self, place: &Place, scope: &Scope) -> Result<()> {
        let Some(address) = place.own_address() else {
            return Ok(());
        };
        if self.entry(address.clone()).is_some() {
            return Ok(());
        }
        self.ensure_place(&address.place, scope)?;
        if !self.caller.identity.has_role(Role::Editor, &address.place) {
            return Err(address.not_found());
        }
        let name = address.name.clone();
        let definition = match address.class {
            Class::Namespace => Definition::Namespace(DefineNamespace { name, comment: None }),
            _ => Definition::Database(DefineDatabase {
                name,
                ..Default::default()
            }),
        };
        self.define(OnConflict::Fail, &definition, scope)
    }

    /// The table, defined now if it is missing and the caller may define it.
    pub(super) fn ensure_table(&self, name: &str, scope: &Scope) -> Result<Arc<Table>> {
        if let Some(table) = self.find_table(name)? {
            return Ok(table);
        }
        let place = &self.caller.place;
        let strict = self
            .rows
            .catalog()
            .database(place)
            .is_some_and(|database| database.definition.strict);
        if !strict && self.caller.identity.has_role(Role::Editor, place) {
            self.define(
                OnConflict::Fail,
                &Definition::Table(DefineTable {
                    name: name.into(),
                    ..Default::default()
                }),
                scope,
            )?;
        }
        self.table(name)
    }
}

fn with_field(mut table: Table, field: DefineField) -> Result<Table> {
    if field.path.len() == 1 && top_field(&field) == "id" && (field.value.is_some() || field.readonly) {
        bail!("The `id` field takes no VALUE or READONLY. Use DEFAULT to choose ids");
    }
    if let Some(computed) = &field.computed {
        let has_field = |index: &Index| index.definition.columns.iter().any(|column| column[0] == field.path[0]);
        table
            .indexes
            .retain(|index| !((index.is_automatic() || index.is_for_named_queries()) && has_field(index)));
        let indexed = table.indexes.iter().any(has_field);
        let problems = [
            (
                field.path.len() > 1 || top_field(&field) == "id",
                "must be at the top of the row, and not its id",
            ),
            (
                field.value.is_some() || field.default.is_some() || field.assert.is_some() || field.readonly,
                "takes no VALUE, DEFAULT, ASSERT or READONLY",
            ),
            (indexed, "cannot be indexed"),
            (Inputs::of(computed, &|_| None).writes, "cannot write"),
        ];
        if let Some((_, problem)) = problems.iter().find(|(found, _)| *found) {
            bail!("A COMPUTED field {problem}");
        }
    }
    table.fields.retain(|old| old.path != field.path);
    table.fields.push(field);
    table.analyzed()
}
