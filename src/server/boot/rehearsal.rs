//! The definitions that a first start would come to, worked out in a temporary store. No row is copied.

use std::sync::Arc;

use super::settings::settings;
use crate::catalog::{Catalog, Identity, Place};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::execute::{Caller, Executor, Runner};
use crate::follow;
use crate::log::LocalLog;
use crate::query::syntax::Role;
use crate::server::migrations;
use crate::store::{self, Store, Transaction};
use crate::value::Object;

/// It applies the migrations, and reads the followed PostgreSQL's catalog.
pub async fn expected_catalog(config: &Config) -> Result<Arc<Catalog>> {
    let folder =
        tempfile::tempdir().map_err(|error| Error::storage(format_args!("Cannot make a temporary folder: {error}")))?;
    let store = Store::open(store::Options {
        path: folder.path().into(),
        ..config.store_options()
    })?;
    let executor = Executor::new(store.clone(), Arc::new(LocalLog::new(store.clone())), settings(config));
    let defined = define_all(config, &executor).await;
    let catalog = store.durable().definitions().clone();
    store.close()?;
    defined.map(|()| catalog)
}

async fn define_all(config: &Config, executor: &Executor) -> Result<()> {
    let owner = Caller::new(Identity::system(Place::ROOT, Role::Owner), config.place());
    let followed = follow::Settings::of(&config.follow)?;
    let define_database = |transaction: &Transaction| {
        let budget = executor.settings.budget();
        let vars = Object::default();
        let runner = Runner::writing(transaction, &owner, &executor.settings, &budget);
        runner.ensure_place(&owner.place, &runner.scope(&vars))?;
        follow::choose_permissions(transaction, &owner.place, followed.as_ref())
    };
    executor.transact(define_database).await?;
    if let Some(folder) = &config.schema.migrations {
        migrations::apply(executor, &owner, &migrations::read(folder, config.value_limits())?).await?;
    }
    match followed {
        Some(settings) => follow::define_empty_mirrors(settings, &owner.place, executor).await,
        None => Ok(()),
    }
}
