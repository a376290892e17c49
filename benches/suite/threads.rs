//! How much of the server's CPU its busiest thread takes under the keyed load. More cores cannot speed that part up.

use std::time::Duration;

use crate::rates::{at_most, rounds, timing};
use crate::servers::{Kind, Server};
use crate::shared::cpu::list_busiest;
use crate::{Result, median};

const SAMPLE_EVERY: Duration = Duration::from_millis(100);

pub fn run() -> Result<()> {
    let load = format!("--workload keyed --subscriptions 1000 {}", timing()?);
    let mut busiest = Vec::new();
    for _ in 0..rounds(3)? {
        let server = Server::start(Kind::Lqrouter)?;
        let (report, samples) = server.drive_while(&load, || {
            std::thread::sleep(SAMPLE_EVERY);
            Ok(server.usage())
        })?;
        // The middle of the run leaves out signing in, subscribing and cleaning up.
        let from = samples.get(samples.len() / 3).ok_or("the run ended at once")?;
        let threads = samples[samples.len() * 3 / 4].shares_since(from);
        println!(
            "- at {:.0} writes/s: {}",
            report.writes_per_second,
            list_busiest(&threads)
        );
        busiest.push(threads.first().ok_or("the server has no threads")?.share);
    }
    at_most("the busiest thread's share of the CPU", median(busiest), 0.15);
    Ok(())
}
