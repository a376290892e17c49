//! Refuses settings that have the right type, but are out of range or do not go together.

use std::time::Duration;

use super::Config;
use crate::error::{Result, bail};

/// Ten years: far from where adding it to an instant would overflow.
pub(super) const LONGEST_TIME: Duration = Duration::from_hours(87_600);

impl Config {
    /// Settings that are taken, but can have no effect.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let is_origin = |origin: &str| {
            let host = origin.trim_end_matches('/').split_once("://").map(|(_, host)| host);
            matches!(origin, "*" | "null") || host.is_some_and(|host| !host.contains(['*', '/']))
        };
        let origins = self.server.allowed_origins.iter().flatten().filter(move |origin| !is_origin(origin)).map(|origin| {
            format!("{origin:?} in `server.allowed_origins` matches no page. Write a scheme and a host, such as \"https://app.example\", with no path or wildcard")
        });
        origins.chain(self.misspelt.iter().cloned()).chain(self.auth_warnings())
    }

    pub(super) fn check(&self) -> Result<()> {
        let server = &self.server;
        let limits = &self.limits;
        let times = [
            ("server.heartbeat", server.heartbeat),
            ("server.stall_timeout", server.stall_timeout),
            ("events.retention", self.events.retention),
            ("limits.query_timeout", limits.query_timeout),
            ("limits.transaction_timeout", limits.transaction_timeout),
            ("limits.key_retention", limits.key_retention),
        ];
        if let Some((key, _)) = times
            .iter()
            .find(|(_, time)| !(Duration::from_millis(1)..=LONGEST_TIME).contains(time))
        {
            bail!("`{key}` must be from 1ms to 87600h");
        }
        let addresses = [
            ("server.listen", Some(&server.listen)),
            ("server.admin_listen", server.admin_listen.as_ref()),
        ];
        let has_port = |address: &String| {
            address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok())
        };
        if let Some((key, _)) = addresses.iter().find(|(_, address)| !address.is_none_or(has_port)) {
            bail!("`{key}` must be a host and a port, such as \"127.0.0.1:8000\"");
        }
        let sizes = [
            ("events.max_size", self.events.max_size),
            ("limits.message_size", limits.message_size),
            ("limits.value_size", limits.value_size),
            ("limits.transaction_size", limits.transaction_size),
            ("limits.outbox", limits.outbox),
        ];
        if let Some((key, _)) = sizes.iter().find(|(_, size)| size.0 < 1024) {
            bail!("`{key}` must be at least 1KiB. Write a size with its unit, such as \"16MiB\"");
        }
        let problems = [
            (
                !(8..=500).contains(&limits.nesting),
                "`limits.nesting` must be from 8 to 500",
            ),
            (
                limits.value_size.0 > 1 << 30,
                "`limits.value_size` must be at most 1GiB",
            ),
            (
                !(1..=100_000_000).contains(&limits.connections),
                "`limits.connections` must be from 1 to 100000000",
            ),
            (
                !(1..=crate::pool::MOST_FOR_USERS).contains(&limits.user_threads),
                "`limits.user_threads` must be from 1 to 96",
            ),
            (
                limits.user_memory.is_some_and(|size| size.0 < 16 << 20),
                "`limits.user_memory` must be at least 16MiB",
            ),
            (
                !(0.01..=1.0).contains(&limits.guest_share),
                "`limits.guest_share` must be from 0.01 to 1",
            ),
            (
                self.router.workers > 1024,
                "`router.workers` must be at most 1024; 0 means one for each core",
            ),
            (
                server.tls_cert.is_some() != server.tls_key.is_some(),
                "Set both `server.tls_cert` and `server.tls_key`, or neither",
            ),
            (
                self.schema.namespace.is_empty() || self.schema.database.is_empty(),
                "`schema.namespace` and `schema.database` must not be empty",
            ),
            (
                self.queries.only_named && self.queries.folder.is_none(),
                "`queries.only_named` needs `queries.folder`, or users could run nothing",
            ),
            (self.auth.root_user.is_empty(), "`auth.root_user` must not be empty"),
            (
                self.log.level.parse::<tracing::level_filters::LevelFilter>().is_err(),
                "`log.level` must be error, warn, info, debug or trace",
            ),
        ];
        if let Some((_, problem)) = problems.iter().find(|(found, _)| *found) {
            bail!("{problem}");
        }
        self.check_auth()
    }
}
