//! `lqrouter slot`: our replication slots on the followed database.

use bytesize::ByteSize;

use super::failure::Outcome;
use super::output;
use crate::config::Config;
use crate::follow::slot::{self, Slot};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  lqrouter slot list
  lqrouter slot drop lqrouter_3f9c2a7d1e5b8c40")]
pub enum Command {
    /// Show each slot, and the WAL that it holds back
    #[command(after_help = "Examples:\n  lqrouter slot list --config /etc/lqrouter/config.toml")]
    List,
    /// Drop the slot of a sidecar that is gone, which frees its WAL
    #[command(after_help = "Examples:\n  lqrouter slot drop lqrouter_3f9c2a7d1e5b8c40")]
    Drop { name: String },
}

pub async fn run(command: Command, config: &Config) -> Outcome {
    if let Command::Drop { name } = command {
        slot::drop_named(&config.follow, &name).await?;
        return output::print(format_args!("Dropped the slot {name}."));
    }
    let slots = slot::list(&config.follow).await?;
    let width = slots.iter().map(|slot| slot.name.len()).fold(4, usize::max);
    output::print(format_args!("{:width$}  {:9}  WAL HELD", "NAME", "STATE"))?;
    slots.iter().try_for_each(|slot| {
        let state = match slot {
            Slot { is_lost: true, .. } => "lost",
            Slot { is_temporary: true, .. } => "temporary",
            Slot { is_active: true, .. } => "active",
            _ => "inactive",
        };
        output::print(format_args!(
            "{:width$}  {state:9}  {}",
            slot.name,
            ByteSize(slot.retained)
        ))
    })
}
