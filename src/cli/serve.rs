//! `lqrouter serve`: logs, signals, and the daemon between them.

use std::io::IsTerminal;
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::load;
use crate::config::{self, LogFormat};
use crate::error::{Error, Result};
use crate::server::Daemon;

pub const EXAMPLES: &str = "Examples:
  lqrouter serve
  lqrouter serve --config /etc/lqrouter/config.toml
  LQROUTER_SERVER__LISTEN=127.0.0.1:9000 lqrouter serve";

pub fn run(file: Option<&Path>) -> Result<()> {
    let config = load(file)?;
    start_logging(&config.log)?;
    // These only move bytes. The other cores are for the pool and the router.
    let socket_threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    // Lanes evaluate on the runtime's blocking threads.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(socket_threads)
        .enable_all()
        .thread_stack_size(crate::pool::STACK)
        .max_blocking_threads(crate::router::LANE_THREADS + 512)
        .build()
        .map_err(Error::invalid)?;
    let served = runtime.block_on(async {
        let listen = |kind| signal(kind).map_err(Error::invalid);
        let (mut terminate, mut interrupt, mut hangup) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?, listen(SignalKind::hangup())?);
        let daemon = tokio::select! {
            daemon = Daemon::start(config) => daemon?,
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        };
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                _ = hangup.recv() => match load(file).and_then(|config| daemon.reload(&config)) {
                    Ok(()) => tracing::info!("reloaded keys and certificates"),
                    Err(error) => tracing::error!(%error, "could not reload; the keys and certificates stay as they were"),
                },
            }
        }
        tracing::info!("shutting down");
        daemon.shut_down().await
    });
    runtime.shutdown_background();
    served
}

fn start_logging(log: &config::Log) -> Result<()> {
    let level: tracing::level_filters::LevelFilter = log.level.parse().map_err(Error::invalid)?;
    // Libraries stay quiet: tungstenite's trace lines hold whole messages, tokens included.
    let filter = EnvFilter::new(format!("{},lqrouter={level}", level.min(tracing::Level::WARN.into())));
    let is_coloured =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match log.format {
        LogFormat::Text => logs.with_ansi(is_coloured).init(),
        LogFormat::Json => logs.json().init(),
    }
    Ok(())
}
