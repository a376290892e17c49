//! Reads a stopped sidecar's folder, to see what each of its commits held.

use std::sync::Arc;
use std::time::Duration;

use lqrouter::catalog::Place;
use lqrouter::catalog::postgres::{Relation, Schema};
use lqrouter::store::{AppliedCommit, KeyRange, Options, Rows, Store, View};
use lqrouter::value::{Object, cbor};

use crate::support::Daemon;

pub struct History {
    /// The oldest first.
    pub commits: Vec<AppliedCommit>,
    pub last: View,
    store: Arc<Store>,
}

impl History {
    /// Kills the daemon. It can start again once this is dropped.
    pub fn of(daemon: &mut Daemon) -> Self {
        daemon.kill();
        let options = Options {
            path: daemon.path("data"),
            sync: true,
            retention: Duration::from_hours(1000),
            max_size: u64::MAX,
            on_demand: false,
            memory: 8 << 20,
        };
        let store = Store::open(options).unwrap();
        let end = store.durable().versionstamp();
        let mut last = store.view_at(store.floor()).unwrap();
        let mut commits: Vec<AppliedCommit> = Vec::new();
        while last.versionstamp() < end {
            commits.extend(store.commits_after(&last, end).unwrap());
            last = commits.last().unwrap().view.clone();
        }
        Self { commits, last, store }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        _ = self.store.close();
    }
}

pub fn schema(view: &View) -> Option<Arc<Schema>> {
    view.definitions().schema(&Place::new("app", "app")).cloned()
}

pub fn relation<'a>(schema: &'a Schema, name: &str) -> Option<&'a Relation> {
    schema.relations.values().find(|relation| relation.name == name)
}

pub fn rows(view: &View, table: &str) -> Vec<Object> {
    let Some(table) = view.definitions().table(&Place::new("app", "app"), table) else {
        return Vec::new();
    };
    let entries = view.scan(&KeyRange::space(table.space), false);
    entries.map(|entry| cbor::load(&entry.unwrap().1).unwrap()).collect()
}
