//! `lqrouter bench`: runs the load generator and prints its report.

use super::failure::{Exit, Outcome};
use super::output;
use super::target::{Target, endpoint};
use crate::bench::{self, Load};
use crate::config::Config;
use crate::error::{Cause, Error};

#[derive(clap::Args)]
#[command(
    after_help = "It signs in as a root user, works in a namespace of its own, and removes that afterwards.

Examples:
  lqrouter bench --workload keyed --subscriptions 100000
  lqrouter bench --url ws://127.0.0.1:8000 --user root --pass secret --rate 200 --json"
)]
pub struct Arguments {
    #[command(flatten)]
    load: Load,
    /// Print JSON, as in a pipe
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(Arguments { mut load, json, target }: Arguments, config: &Config) -> Outcome {
    for node in &mut load.nodes {
        *node = endpoint(node, "--node")?.into();
    }
    let if_unreachable = if load.nodes.is_empty() {
        "Check that the server is running, or name it with --url"
    } else {
        "Check that --url and each --node name a running server"
    };
    let report = bench::run(&target.as_root(config)?, &load).map_err(|error| match error.cause() {
        Cause::InvalidAuth => Exit::Refused.because(format_args!("{error}. Give a root user's --user and --pass")),
        Cause::Unavailable => Exit::Unreachable.because(format_args!("{error}. {if_unreachable}")),
        Cause::Interrupted => Exit::Interrupted.because(error),
        _ => error.into(),
    })?;
    if output::is_terminal() && !json {
        output::print(report)
    } else {
        output::print(serde_json::to_string(&report).map_err(Error::invalid)?)
    }
}
