//! The executor's settings, from the config.

use crate::budget::{CrowdLimits, Crowds};
use crate::config::{Config, Memory};
use crate::execute::Settings;
use crate::router::load_threads;

pub fn settings(config: &Config) -> Settings {
    let limits = &config.limits;
    let memory = Memory::of(config);
    let crowds = Crowds::new(CrowdLimits {
        statement_threads: limits.user_threads,
        load_threads: load_threads(config.router.workers),
        memory: memory.user_memory,
        guest_share: limits.guest_share,
    });
    Settings {
        limits: config.value_limits(),
        transaction_size: limits.transaction_size.0 as usize,
        memory: memory.statement,
        crowds: crowds.into(),
        query_timeout: limits.query_timeout,
        transaction_timeout: limits.transaction_timeout,
        rows_read: Default::default(),
    }
}
