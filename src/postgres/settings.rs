//! Pins the settings that we depend on, whatever the server, the database or the role has set.
//!
//! A pooler may hand our backend to the app after any transaction. So behind one, nothing is set for the
//! session: each query carries the settings with it, as `SET LOCAL`.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::timeout;

use super::{Connection, Target};
use crate::error::{Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Queries on a followed database. Their commits wait for no standby.
    Queries,
    Replication,
    /// Queries whose commits wait as the server says.
    Durable,
}

/// The timeouts come first, so that none of them ends the statements that follow.
const SETTINGS: [&str; 18] = [
    "statement_timeout = 0",
    "lock_timeout = 0",
    "idle_in_transaction_session_timeout = 0",
    "idle_session_timeout = 0",
    // How our SQL is read.
    "search_path = pg_catalog",
    "standard_conforming_strings = on",
    "array_nulls = on",
    "transform_null_equals = off",
    // How values and names are printed. The copy and the stream agree, so one parser reads both.
    "TimeZone = 'UTC'",
    "DateStyle = 'ISO'",
    "IntervalStyle = 'iso_8601'",
    "bytea_output = 'hex'",
    "extra_float_digits = 3",
    "quote_all_identifiers = off",
    // A policy that would hide rows from us is an error instead.
    "row_security = off",
    "jit = off",
    "exit_on_error = off",
    // A warning tells that a commit did not wait for its standby.
    "client_min_messages = warning",
];
/// A busy follower reports only once a second, so a `wal_sender_timeout` up to this would end its stream.
const HASTY: SignedDuration = SignedDuration::from_secs(3);
/// A pooler that has no backend to spare lets a new client wait.
const SECOND_CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

impl Connection {
    pub(super) async fn pin_settings(&mut self, mode: Mode) -> Result<()> {
        if self.version < 15 {
            bail!("This PostgreSQL is older than version 15, which is not supported");
        }
        if self.version >= 17 {
            self.settings.push("transaction_timeout = 0");
        }
        self.settings.extend(SETTINGS);
        if mode != Mode::Durable {
            self.settings.push("synchronous_commit = local");
        }
        // It ends a waiting backend even if we are killed before we can cancel. Windows refuses the setting.
        if self.value("SHOW dynamic_shared_memory_type", 0).await? != "windows" {
            self.settings.push("client_connection_check_interval = '1s'");
        }
        // No pooler shares a replication connection.
        if mode == Mode::Replication {
            self.own_session().await?;
            let sender_timeout = self.value("SHOW wal_sender_timeout", 0).await?;
            if sender_timeout
                .parse()
                .is_ok_and(|sender_timeout: SignedDuration| !sender_timeout.is_zero() && sender_timeout <= HASTY)
            {
                self.query("SET wal_sender_timeout = '60s'").await?;
            }
            return Ok(());
        }
        // A pooler makes up the process id that it gives at sign-in.
        if Some(self.backend().await?) == self.key.map(|key| key.process) {
            self.own_session().await?;
        }
        Ok(())
    }

    /// Adds a setting to those that we depend on.
    pub async fn pin(&mut self, setting: &'static str) -> Result<()> {
        if self.has_own_session() {
            self.query(&format!("SET {setting}")).await?;
        } else {
            self.settings.push(setting);
        }
        Ok(())
    }

    /// Sets the settings for the whole session, as prepared statements and `LISTEN` need.
    /// Behind a pooler, that is safe only after [`Self::refuse_shared_session`].
    pub async fn own_session(&mut self) -> Result<()> {
        let settings = std::mem::take(&mut self.settings);
        if settings.is_empty() {
            return Ok(());
        }
        let mut sql: String = settings.iter().map(|setting| format!("SET {setting}; ")).collect();
        sql += "SET default_transaction_isolation = 'read committed'";
        self.query(&sql).await.map(drop)
    }

    /// Whether what is set or prepared here stays with us.
    pub fn has_own_session(&self) -> bool {
        self.settings.is_empty()
    }

    /// What goes before a query that starts a transaction, unless the session has the settings.
    pub(super) fn local_settings(&self) -> String {
        if self.settings.is_empty() || self.is_in_transaction {
            return String::new();
        }
        let sql: String = self
            .settings
            .iter()
            .map(|setting| format!("SET LOCAL {setting}; "))
            .collect();
        sql + "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
    }

    /// Fails behind a pooler in transaction mode, which gives one client several backends, or two clients one.
    pub async fn refuse_shared_session(&mut self, target: &Target) -> Result<()> {
        if self.settings.is_empty() {
            return Ok(());
        }
        let first = self.backend().await?;
        let mut is_shared = self.backend().await? != first;
        if let Ok(other) = timeout(SECOND_CLIENT_TIMEOUT, Self::open(target, Mode::Durable)).await {
            let mut other = other?;
            is_shared |= other.backend().await? == first;
            other.close().await;
        }
        if is_shared || self.backend().await? != first {
            bail!(
                "`{}` leads to a pooler in transaction mode. Connect to PostgreSQL itself, or to a pooler in session mode",
                target.setting
            );
        }
        Ok(())
    }

    async fn backend(&mut self) -> Result<u32> {
        self.json("SELECT pg_backend_pid()").await
    }
}
