//! What a command needs before it starts: the config, and a runtime.

use std::path::Path;

use super::failure::Outcome;
use crate::config::{self, Config};
use crate::error::{Error, Result};

/// Reads the config file, with this process's environment over it.
pub fn load(file: Option<&Path>) -> Result<Config> {
    let environment =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    config::load(file, environment)
}

pub fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::invalid)?;
    runtime.block_on(command)
}
