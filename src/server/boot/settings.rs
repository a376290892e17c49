//! The executor's settings, from the config.

use crate::config::{Config, Memory};
use crate::execute::Settings;

pub fn settings(config: &Config) -> Settings {
    let limits = &config.limits;
    Settings {
        limits: config.value_limits(),
        transaction_size: limits.transaction_size.0 as usize,
        memory: Memory::of(config).statement,
        query_timeout: limits.query_timeout,
        transaction_timeout: limits.transaction_timeout,
        rows_read: Default::default(),
    }
}
