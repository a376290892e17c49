//! The command line.

mod serve;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A live-query router: clients say LIVE SELECT and get exactly the rows they may see, as they change.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The config file [default: ./config.toml, if there is one]
    #[arg(long, global = true, env = "LQROUTER_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let done = match arguments.command {
        Command::Serve => serve::run(arguments.config.as_deref()),
    };
    done.inspect_err(|error| eprintln!("lqrouter: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
