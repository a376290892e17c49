//! The command line: a module for each subcommand, and what they share.
//!
//! [`target`] finds the daemon and opens a [`connection`] to it, [`output`] prints, and [`failure`] gives the exit code.

mod backup;
mod bench;
mod check;
mod cluster;
mod connection;
mod exact_json;
mod failure;
mod generate;
mod language;
mod language_options;
mod lexer;
mod limits;
mod mirror;
mod output;
mod postgres_sql;
mod script;
mod serve;
mod setup;
mod shell;
mod slot;
mod sql;
mod statements;
mod table;
mod target;
mod text;
mod token;
mod transfer;
mod verify;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use failure::{Exit, Outcome};
use setup::{block_on, load};

/// A live-query router: clients say LIVE SELECT and get exactly the rows they may see, as they change.
#[derive(Parser)]
#[command(version, after_help = failure::EXIT_CODES)]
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
    #[command(after_help = serve::EXAMPLES)]
    Serve,
    /// Run a query, a script or SurrealDB export from standard input, or an interactive shell
    Sql(sql::Arguments),
    /// Follow a query: a table that redraws on a terminal, JSON Lines in a pipe
    Watch(watch::Arguments),
    /// Print a short-lived token for a record user or a PostgreSQL role, to try permissions
    Token(token::Arguments),
    /// Run a SQL query here and in PostgreSQL as one user, and show any difference
    Verify(verify::Arguments),
    /// Validate the config, the migrations and the named queries, or list the unsupported lines of a script. Changes nothing
    Check(check::Arguments),
    /// Write TypeScript types for the named queries
    Generate(generate::Arguments),
    /// Insert the rows of a JSON, JSON Lines or CSV file
    Import(transfer::import::Arguments),
    /// Write a table's rows as JSON, JSON Lines or CSV
    Export(transfer::export::Arguments),
    /// Copy all that a running daemon holds, as of one commit, into a new folder
    Backup(backup::Backup),
    /// Fill an empty data folder from a backup
    Restore(backup::Restore),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  source <(lqrouter completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Measure any server that speaks the JSON RPC, checking every notification
    Bench(bench::Arguments),
    /// List or drop our replication slots on the followed PostgreSQL
    #[command(subcommand)]
    Slot(slot::Command),
    /// Move a single node's data into a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // The parser and the codecs recurse, deeper than the main thread's stack may allow.
    let thread = std::thread::Builder::new()
        .stack_size(crate::pool::STACK)
        .spawn(|| run(arguments));
    let done = thread
        .expect("a first thread starts")
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    crate::postgres::finish_cancelling();
    let Err(failure) = done else { return ExitCode::SUCCESS };
    if failure.exit != Exit::ClosedPipe {
        output::note(format_args!("lqrouter: {}", failure.message));
    }
    failure.exit.code()
}

fn run(arguments: Arguments) -> Outcome {
    // More than one crypto backend may be linked in, and then none is the default.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file = arguments.config.as_deref();
    match arguments.command {
        Command::Bench(arguments) => bench::run(arguments, &load(file)?)?,
        Command::Serve => serve::run(file)?,
        Command::Sql(arguments) => block_on(sql::run(arguments, &load(file)?))?,
        Command::Watch(arguments) => block_on(watch::run(arguments, &load(file)?))?,
        Command::Token(arguments) => block_on(token::run(arguments, &load(file)?))?,
        Command::Verify(arguments) => block_on(verify::run(arguments, &load(file)?))?,
        Command::Slot(command) => block_on(slot::run(command, &load(file)?))?,
        Command::Cluster(command) => block_on(cluster::run(command, &load(file)?))?,
        Command::Check(arguments) => check::run(arguments, &load(file)?)?,
        Command::Generate(arguments) => block_on(generate::run(arguments, &load(file)?))?,
        Command::Import(arguments) => block_on(transfer::import::run(arguments, &load(file)?))?,
        Command::Export(arguments) => block_on(transfer::export::run(arguments, &load(file)?))?,
        Command::Backup(arguments) => block_on(backup::take(arguments, &load(file)?))?,
        Command::Restore(arguments) => backup::restore(arguments, &load(file)?)?,
        Command::Completions { shell } => {
            // It panics if it cannot write, as to a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lqrouter", &mut script);
            output::write(&String::from_utf8_lossy(&script))?
        }
    }
    Ok(())
}
