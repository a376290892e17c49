//! The root user that the config names, and its password.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use crate::catalog::{Class, Entry, Place};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::execute::{Caller, Executor, Runner};
use crate::log::postgres::PostgresLog;
use crate::query::Source;
use crate::query::syntax::{Command, DefineUser, Definition, Level, OnConflict, Removal, Role, Secret};
use crate::store::Rows;
use crate::value::Object;

/// Marks the root user that the config defines, so that it goes when `root_user` is changed.
const ROOT_COMMENT: &str = "Defined by the configuration";

/// The configured password, or else the one that was generated at the first start: the cluster's, if this is a node.
pub fn password(config: &Config, cluster: Option<&PostgresLog>) -> Result<String> {
    if let Some(password) = &config.auth.root_password {
        return Ok(password.0.clone());
    }
    let file = config.storage.password_file();
    let failed = |error: std::io::Error| {
        Error::storage(format_args!(
            "Cannot keep the root password in {}: {error}",
            file.display()
        ))
    };
    let kept = config.storage.generated_password();
    let password = cluster
        .map(|log| log.root_password.clone())
        .or(kept.clone())
        .unwrap_or_else(crate::password::generate);
    if kept.as_ref() == Some(&password) {
        return Ok(password);
    }
    let mut kept = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&file)
        .map_err(failed)?;
    writeln!(kept, "{password}")
        .and_then(|()| kept.sync_all())
        .map_err(failed)?;
    tracing::info!(file = %file.display(), "generated a root password");
    Ok(password)
}

/// Makes the catalog agree with the config on the root user, and defines the schema's database.
pub async fn define(executor: &Executor, owner: &Caller, name: &str, password: &str) -> Result<()> {
    let defined = executor.transact(|transaction| {
        let budget = executor.settings.budget();
        let vars = Object::default();
        let catalog = transaction.catalog();
        let runner = Runner::writing(transaction, owner, &executor.settings, &budget);
        let scope = runner.scope(&vars);
        let mut is_current = false;
        for (other, entry) in catalog.entries(&Place::ROOT, Class::User) {
            let Entry::User(user) = entry else { continue };
            if other == name {
                let DefineUser { secret, roles, .. } = &user.definition;
                is_current = matches!(secret, Secret::Hash(hash) if crate::password::verify(hash, password))
                    && roles.contains(&Role::Owner);
            } else if user.definition.comment.as_deref() == Some(ROOT_COMMENT) {
                let what = Removal::User(other.clone(), Level::Root);
                runner.command(&Command::Remove { what, if_exists: false }, &scope)?;
            }
        }
        if !is_current {
            let secret = Secret::Password(password.into());
            let comment = Some(ROOT_COMMENT.into());
            let user = DefineUser {
                name: name.into(),
                level: Level::Root,
                secret,
                roles: vec![Role::Owner],
                lifetimes: Default::default(),
                comment,
            };
            runner.command(&Command::Define(OnConflict::Overwrite, Definition::User(user)), &scope)?;
        }
        runner.ensure_place(&owner.place, &scope)
    });
    defined.await.map(drop)
}
