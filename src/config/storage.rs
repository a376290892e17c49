//! What the config asks of the store and of the cluster's log.

use std::time::Duration;

use super::check::LONGEST_TIME;
use super::{Capture, Config, Memory};
use crate::error::{Result, bail};
use crate::log::postgres::Settings;
use crate::postgres::Target;
use crate::store;

impl Config {
    pub fn value_limits(&self) -> crate::value::Limits {
        crate::value::Limits {
            size: self.limits.value_size.0 as usize,
            nesting: self.limits.nesting,
        }
    }

    pub fn store_options(&self) -> store::Options {
        store::Options {
            path: self.storage.path.clone(),
            sync: self.storage.sync,
            retention: self.events.retention,
            max_size: self.events.max_size.0,
            on_demand: self.events.capture == Capture::OnDemand,
            memory: Memory::of(self).cache,
        }
    }

    /// `None` for a single node.
    pub fn cluster_settings(&self) -> Result<Option<Settings>> {
        let cluster = &self.cluster;
        let Some(url) = &cluster.url else { return Ok(None) };
        if self.follow.url.is_some() {
            bail!(
                "`[cluster]` and `[follow]` cannot be used together. For several followers, give each only `[follow]`"
            );
        }
        if self.events.capture == Capture::OnDemand {
            bail!("A cluster node keeps every event, so that cursors work on any node. Remove `events.capture`");
        }
        let times = [
            ("max_lag", cluster.max_lag),
            ("timeout", cluster.timeout),
            ("retention", cluster.retention),
        ];
        let allowed = Duration::from_secs(1)..=LONGEST_TIME;
        if let Some((key, _)) = times.iter().find(|(_, time)| !allowed.contains(time)) {
            bail!("`cluster.{key}` must be from 1s to 87600h");
        }
        if cluster.max_size.0 < 1024 {
            bail!("`cluster.max_size` must be at least 1KiB. Write a size with its unit, such as \"4GiB\"");
        }
        Ok(Some(Settings {
            target: Target::parse(&url.0, "cluster.url")?,
            max_lag: cluster.max_lag,
            timeout: cluster.timeout,
            retention: cluster.retention,
            max_size: cluster.max_size.0,
        }))
    }
}
