//! Loads the named queries, at a start and on SIGHUP, and keeps the indexes that they need.

use std::sync::Arc;
use std::time::Duration;

use super::shared::Server;
use crate::catalog::{Catalog, Identity, Index, NeededIndexes, Table};
use crate::config::Config;
use crate::error::{Cause, Result, bail};
use crate::execute::{Caller, Settings, run_within};
use crate::named::{self, Body, Database, Queries};
use crate::query::syntax::{Command, DefineIndex, Definition, Expr, OnConflict, Part, Path, Removal, Role, Statement};
use crate::value::Text;

/// While commits keep coming, the definitions are compared this often.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Reads and parses every file. There are none without `queries.folder`.
pub fn read(config: &Config) -> Result<Queries> {
    let Some(folder) = &config.queries.folder else {
        return Ok(Queries::default());
    };
    let queries = Queries::parse(named::read_files(folder)?, config.value_limits())?;
    if config.follow.url.is_none()
        && let Some(query) = queries.iter().find(|query| matches!(query.body, Body::Sql(_)))
    {
        bail!(
            "{} is SQL, which reads the tables of a followed PostgreSQL. Set `follow.url`, or write it in SurrealQL as a .surql file",
            query.file_name
        );
    }
    Ok(queries)
}

pub fn needed_indexes(queries: &Queries, catalog: &Arc<Catalog>, config: &Config) -> NeededIndexes {
    let place = &config.place();
    named::needed_indexes(queries, Database { catalog, place }, config.value_limits())
}

impl Server {
    /// Takes the files as they are now, unless one that has changed is wrong. It belongs on the pool.
    pub(super) async fn reload_queries(&self, config: &Config) -> Result<()> {
        let queries = Arc::new(read(config)?);
        let old = self.queries.borrow().clone();
        let is_new = |query: &&named::NamedQuery| !old.get(&query.name).is_some_and(|old| old.is_same_as(query));
        if queries.iter().any(|query| is_new(&query)) {
            // A file may come with the migration that it needs.
            self.catch_up_with_postgres().await;
        }
        let catalog = &self.executor.store.durable().definitions().clone();
        let place = &self.config.place();
        for query in queries.iter().filter(is_new) {
            match named::check(query, Database { catalog, place }, self.executor.settings.limits) {
                Err(error) if !matches!(error.cause(), Cause::Unavailable | Cause::Held) => return Err(error),
                _ => {}
            }
        }
        self.queries.send_replace(queries);
        for subscription in self.router.all() {
            self.end_if_outdated(&subscription);
        }
        Ok(())
    }

    /// Runs for ever, and follows both the queries and the definitions.
    pub(super) async fn keep_indexes(self: Arc<Self>) {
        let store = &self.executor.store;
        let mut queries = self.queries.subscribe();
        let mut indexed: Arc<Catalog> = Arc::default();
        let mut is_reloaded = false;
        loop {
            let position = store.durable().versionstamp();
            let catalog = store.durable().definitions().clone();
            if is_reloaded || !Arc::ptr_eq(&catalog, &indexed) {
                let server = self.clone();
                self.pool
                    .spawn(async move { server.update_indexes(is_reloaded).await })
                    .await;
                indexed = catalog;
            }
            let has_queries = queries.borrow().iter().next().is_some();
            let committed = async {
                _ = store.wait_durable(position + 1).await;
                tokio::time::sleep(BETWEEN_LOOKS).await;
            };
            is_reloaded = tokio::select! {
                _ = queries.changed() => true,
                () = committed, if has_queries => false,
            };
        }
    }

    /// Defines those that our own tables lack, and asks the follower for the mirrors'. It belongs on the pool.
    ///
    /// `may_remove` is only for when the queries are new. Otherwise two nodes with different files would undo each other's work.
    pub(super) async fn update_indexes(&self, may_remove: bool) {
        let place = self.config.place();
        let catalog = || self.executor.store.durable().definitions().clone();
        let queries = self.queries.borrow().clone();
        let needed = Arc::new(needed_indexes(&queries, &catalog(), &self.config));
        if *self.needed_indexes.borrow() != needed {
            self.needed_indexes.send_replace(needed.clone());
        }

        let before = catalog();
        let own_tables = before.tables(&place).filter(|table| table.mirror.is_none());
        for table in own_tables.filter(|_| may_remove) {
            for index in table.indexes.iter().filter(|index| is_needless(index, &needed)) {
                let what = Removal::Index(index.definition.name.clone(), table.name().clone());
                self.change_index(Command::Remove { what, if_exists: true }).await;
            }
        }
        // In reverse, a longer one comes before those that it starts with, and serves them too.
        for (name, fields) in needed.iter().rev() {
            let table = catalog().table(&place, name).cloned();
            if let Some(table) = table.filter(|table| table.mirror.is_none())
                && let Some(index) = missing_index(&table, fields)
            {
                tracing::info!(table = %name, index = %index.name, "building an index");
                self.change_index(Command::Define(OnConflict::DoNothing, Definition::Index(index)))
                    .await;
            }
        }
    }

    /// The queries work without it, so a failure is only logged.
    async fn change_index(&self, command: Command) {
        let place = self.config.place();
        let caller = Caller::new(Identity::system(place.clone(), Role::Editor), place);
        let settings = Settings {
            query_timeout: Duration::MAX,
            rows_read: Default::default(),
            crowds: self.executor.settings.crowds.clone(),
            ..*self.executor.settings
        };
        let statements = [Statement::Expr(Expr::Command(command.into()))];
        let changed = self
            .executor
            .transact(|transaction| run_within(transaction, &statements, &caller, &settings));
        if let Err(error) = changed.await {
            tracing::warn!(%error, "could not change an index for the named queries");
        }
    }
}

fn columns(fields: &[Text]) -> Vec<Path> {
    fields.iter().map(|field| vec![Part::Field(field.clone())]).collect()
}

fn is_needless(index: &Index, needed: &NeededIndexes) -> bool {
    let own = &index.definition;
    let is_it = |(table, fields): &(Text, Vec<Text>)| *table == own.table && columns(fields) == own.columns;
    index.is_for_named_queries() && !needed.iter().any(is_it)
}

fn missing_index(table: &Table, fields: &[Text]) -> Option<DefineIndex> {
    let columns = columns(fields);
    let serves = |index: &Index| index.definition.search.is_none() && index.definition.columns.starts_with(&columns);
    if table.indexes.iter().any(serves) {
        return None;
    }
    let mut name = format!("{}_named", fields.join("_"));
    while table.index(&name).is_some() {
        name.push('_');
    }
    Some(DefineIndex {
        name: name.into(),
        table: table.name().clone(),
        columns,
        comment: Some(Index::FOR_NAMED_QUERIES.into()),
        ..DefineIndex::default()
    })
}
