//! What a run measured, and how it is printed: as a Markdown table.

use std::time::Duration;

use crate::shared::cpu::ThreadShare;

/// A run has kept up if nothing in it was later than this.
const KEPT_UP_WITHIN: Duration = Duration::from_secs(1);

pub struct Figures {
    /// The server's CPU until a user holds their first results.
    pub cpu_per_user: Duration,
    pub cpu_per_write: Duration,
    /// What the server makes PostgreSQL use in those two phases. The writes themselves are left out.
    pub postgres_cpu_per_user: Duration,
    pub postgres_cpu_per_write: Duration,
    pub changes_per_write: Option<f64>,
    /// The server's threads during the writes, the busiest first.
    pub threads: Vec<ThreadShare>,
    /// Sorted, and not empty.
    pub delays: Vec<Duration>,
    /// For how long rows kept arriving after the last write.
    pub backlog: Duration,
    /// The most that the writer fell behind its schedule.
    pub writer_lag: Duration,
    /// The server's memory after the writes, in bytes.
    pub resident: usize,
    pub peak_resident: usize,
    /// The share of one core that the clients' process took during the writes.
    pub driver_load: f64,
}

impl Figures {
    pub fn busiest_thread(&self) -> f64 {
        self.threads.first().map_or(f64::NAN, |thread| thread.share)
    }

    pub fn delay(&self, percentile: usize) -> Duration {
        self.delays[(self.delays.len() - 1) * percentile / 100]
    }

    fn kept_up(&self) -> String {
        let behind = self.backlog.max(self.delay(100));
        if behind > KEPT_UP_WITHIN {
            format!("No, {behind:.1?} behind")
        } else if self.writer_lag > KEPT_UP_WITHIN {
            format!("Unknown: the writer was {:.1?} behind", self.writer_lag)
        } else {
            "Yes".into()
        }
    }
}

pub fn print_header() {
    println!(
        "| Users | Run | First results, CPU per user | In PostgreSQL | CPU per write | In PostgreSQL \
         | Changes per write | Busiest thread | Delay p50 | p99 | Longest | Arrivals | Kept up | Memory | Peak | Driver's CPU |"
    );
    println!("{}|", "|---".repeat(16));
}

pub fn print_run(users: usize, name: &str, figures: &Figures) {
    let cells = [
        users.to_string(),
        name.into(),
        milliseconds(figures.cpu_per_user),
        milliseconds(figures.postgres_cpu_per_user),
        milliseconds(figures.cpu_per_write),
        milliseconds(figures.postgres_cpu_per_write),
        figures
            .changes_per_write
            .map_or(String::new(), |changes| format!("{changes:.1}")),
        format!("{:.0}%", figures.busiest_thread() * 100.0),
        milliseconds(figures.delay(50)),
        milliseconds(figures.delay(99)),
        milliseconds(figures.delay(100)),
        figures.delays.len().to_string(),
        figures.kept_up(),
        format!("{} MiB", figures.resident >> 20),
        format!("{} MiB", figures.peak_resident >> 20),
        format!("{:.0}%", figures.driver_load * 100.0),
    ];
    println!("| {} |", cells.join(" | "));
}

pub fn milliseconds(duration: Duration) -> String {
    format!("{:.2} ms", duration.as_secs_f64() * 1e3)
}
