//! `lqrouter cluster`: moving into a cluster.

use super::failure::{Exit, Outcome};
use super::output;
use super::text::counted;
use crate::config::Config;
use crate::log::postgres;

const EXAMPLES: &str = "Examples:
  LQROUTER_CLUSTER__URL=postgres://lqrouter@db/lqrouter lqrouter cluster import";

#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Command {
    /// Make a new cluster at `cluster.url` from the data folder of a stopped node
    #[command(after_help = EXAMPLES)]
    Import,
}

pub async fn run(Command::Import: Command, config: &Config) -> Outcome {
    let settings = config.cluster_settings()?;
    let settings = settings.ok_or_else(|| Exit::Failed.because("Set `cluster.url` to the database to move into"))?;
    let (keys, versionstamp) =
        postgres::import(&settings, config.store_options(), config.storage.generated_password()).await?;
    output::print(format_args!(
        "Moved {} into the cluster, which starts at versionstamp {versionstamp}. This folder is now its first node's.",
        counted(keys, "key")
    ))
}
