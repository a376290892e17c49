//! The load generator. It drives any server that speaks the JSON RPC, and checks every notification:
//! a run in which one is missing, repeated or misrouted is an error, and has no figures.

mod connection;
mod drive;
mod ledger;
mod run;
mod workload;

use std::fmt;
use std::time::Duration;

use clap::Args;
pub use connection::Connection;
pub use run::run;
use serde::{Deserialize, Serialize};
pub use workload::{Workload, fill};

#[derive(Args, Clone, Debug)]
pub struct Load {
    #[arg(long, value_enum, default_value = "keyed")]
    pub workload: Workload,
    /// Subscriptions; for owned, member and broadcast, as many users and connections
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub subscriptions: u32,
    /// The connections that hold the subscriptions of keyed, range and window
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub connections: u32,
    /// Connections that each create a row and await the reply
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub writers: u32,
    /// Writes a second, timed from when each is due [default: as many as are delivered]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rate: Option<u32>,
    /// Rows put in the table first, which no subscription matches
    #[arg(long, default_value_t = 0)]
    pub rows: u32,
    /// Another node of the same cluster, written as for --url; connections are spread over all
    #[arg(long = "node", value_name = "URL")]
    pub nodes: Vec<String>,
    /// How long to measure
    #[arg(long, default_value = "5s", value_parser = duration)]
    pub duration: Duration,
    /// How long to write before measuring
    #[arg(long, default_value = "1s", value_parser = duration)]
    pub warmup: Duration,
}

impl Load {
    /// Where the connection with this number goes.
    fn url<'a>(&'a self, target: &'a Target, number: u32) -> &'a str {
        self.nodes
            .get(number as usize % (self.nodes.len() + 1))
            .unwrap_or(&target.url)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    crate::value::time::parse_duration(text)
        .filter(|time| *time <= Duration::from_hours(24))
        .ok_or("write a duration of up to a day with its unit, such as 5s")
}

/// A server, and a root user of it.
#[derive(Clone)]
pub struct Target {
    pub url: String,
    pub user: String,
    pub password: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Report {
    pub workload: Workload,
    pub subscriptions: u32,
    /// Every write of the run, the warm-up included, was acknowledged and delivered.
    pub writes_checked: u64,
    pub writes_per_second: f64,
    pub notifications_per_second: f64,
    /// From sending a write, or from when it was due, to its last notification.
    pub delay_p50_ms: f64,
    pub delay_p99_ms: f64,
    pub delay_max_ms: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:<10} {:>13} {:>9} {:>15} {:>8} {:>8} {:>8} {:>9}",
            "workload", "subscriptions", "writes/s", "notifications/s", "p50 ms", "p99 ms", "max ms", "checked"
        )?;
        let workload = format!("{:?}", self.workload).to_lowercase();
        write!(
            f,
            "{workload:<10} {:>13} {:>9.0} {:>15.0}",
            self.subscriptions, self.writes_per_second, self.notifications_per_second
        )?;
        write!(
            f,
            " {:>8.2} {:>8.2} {:>8.2} {:>9}",
            self.delay_p50_ms, self.delay_p99_ms, self.delay_max_ms, self.writes_checked
        )
    }
}
