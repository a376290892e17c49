//! What a run measured, and how it is printed: as a Markdown table.

use std::time::Duration;

/// A run has kept up if nothing in it was later than this.
const KEPT_UP_WITHIN: Duration = Duration::from_secs(1);

pub struct Figures {
    /// The daemon's CPU until a user holds their first results.
    pub cpu_per_user: Duration,
    pub cpu_per_write: Duration,
    /// Sorted, and not empty.
    pub delays: Vec<Duration>,
    /// For how long rows kept arriving after the last write.
    pub backlog: Duration,
    /// The most that the writer fell behind its schedule.
    pub writer_lag: Duration,
    /// The daemon's memory after the writes, in bytes.
    pub resident: usize,
    pub peak_resident: usize,
    /// The share of one core that this process took during the writes.
    pub driver_load: f64,
}

impl Figures {
    fn delay(&self, percentile: usize) -> Duration {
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
        "| Users | Run | First results, CPU per user | CPU per write | Delay p50 | p99 | Longest | Arrivals \
         | Kept up | Memory | Peak | Driver's CPU |"
    );
    println!("{}|", "|---".repeat(12));
}

pub fn print_run(users: usize, name: &str, figures: &Figures) {
    let cells = [
        users.to_string(),
        name.into(),
        milliseconds(figures.cpu_per_user),
        milliseconds(figures.cpu_per_write),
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

/// Compares the medians of two kinds of run, each with its name.
pub fn ratio(users: usize, measured: (&str, &[Figures]), baseline: (&str, &[Figures])) -> String {
    let (name, measured) = (measured.0, median_cpu_per_write(measured.1));
    let (other_name, baseline) = (baseline.0, median_cpu_per_write(baseline.1));
    format!(
        "With {users} users, a write takes {} of CPU ({name}) to {} ({other_name}): a ratio of {:.3}, or 1 to {:.1}.",
        milliseconds(measured),
        milliseconds(baseline),
        measured.div_duration_f64(baseline),
        baseline.div_duration_f64(measured)
    )
}

fn median_cpu_per_write(runs: &[Figures]) -> Duration {
    let mut times: Vec<Duration> = runs.iter().map(|run| run.cpu_per_write).collect();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}

pub fn milliseconds(duration: Duration) -> String {
    format!("{:.2} ms", duration.as_secs_f64() * 1e3)
}
