//! `lqrouter serve`: logs, signals, and the daemon between them.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::setup::load;
use crate::config::{self, Config, LogFormat};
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
        .build()
        .map_err(Error::invalid)?;
    let served = runtime.block_on(until_stopped(config, file));
    runtime.shutdown_background();
    if served? { Err(start_again()) } else { Ok(()) }
}

/// Says whether the node must start again, to rebuild its store.
async fn until_stopped(config: Config, file: Option<&Path>) -> Result<bool> {
    let listen = |kind| signal(kind).map_err(Error::invalid);
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hangup = listen(SignalKind::hangup())?;
    let daemon = tokio::select! {
        daemon = Daemon::start(config) => daemon?,
        _ = terminate.recv() => return Ok(false),
        _ = interrupt.recv() => return Ok(false),
    };
    let must_rebuild = loop {
        tokio::select! {
            _ = terminate.recv() => break false,
            _ = interrupt.recv() => break false,
            () = daemon.must_rebuild() => break true,
            _ = hangup.recv() => reload(&daemon, file).await,
        }
    };
    tracing::info!("shutting down");
    let shut_down = daemon.shut_down();
    tokio::pin!(shut_down);
    // A signal to stop wins over a rebuild.
    tokio::select! {
        done = &mut shut_down => return done.map(|()| must_rebuild),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    shut_down.await.map(|()| false)
}

async fn reload(daemon: &Daemon, file: Option<&Path>) {
    let config = load(file);
    match config.clone().and_then(|config| daemon.reload(&config)) {
        Ok(()) => tracing::info!("reloaded keys and certificates"),
        Err(error) => tracing::error!(%error, "could not reload; the keys and certificates stay as they were"),
    }
    let Ok(config) = config else { return };
    let has_folder = config.queries.folder.is_some();
    match daemon.reload_queries(config).await {
        Ok(()) if has_folder => tracing::info!("reloaded the named queries"),
        Ok(()) => {}
        Err(error) => tracing::error!(%error, "could not reload; the named queries stay as they were"),
    }
}

/// Runs the same command in this process, so that nothing of the old store is left. Returns only if that fails.
fn start_again() -> Error {
    let mut arguments = std::env::args_os();
    let error = std::process::Command::new(arguments.next().unwrap_or_default())
        .args(arguments)
        .exec();
    Error::invalid(format_args!(
        "Cannot start again to rebuild this node: {error}. Start it by hand"
    ))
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
