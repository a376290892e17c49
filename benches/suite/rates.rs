//! Write rates and delays, as medians of alternating runs. Each run has a fresh server.

use std::time::Duration;

use lqrouter::bench::Report;

use crate::servers::{Kind, PEER, Server};
use crate::{Result, median};

const OURS: Kind = Kind::Lqrouter;
/// Single runs differ by a third, so a ratio that is near its target needs many. Long runs get few.
const MANY: usize = 9;
const FEW: usize = 3;

struct Case {
    kind: Kind,
    workload: &'static str,
    subscriptions: u32,
    /// Further arguments of `lqrouter bench`.
    more: &'static str,
}

fn case(kind: Kind, workload: &'static str, subscriptions: u32, more: &'static str) -> Case {
    Case {
        kind,
        workload,
        subscriptions,
        more,
    }
}

impl Case {
    fn load(&self) -> String {
        format!(
            "--workload {} --subscriptions {} {}",
            self.workload, self.subscriptions, self.more
        )
        .trim()
        .into()
    }

    /// A run on the peer's router engine can stall. It is left out, once it has had twice the time that it needs.
    fn run(&self) -> Result<Option<Report>> {
        let (kind, load, server) = (self.kind, self.load(), Server::start(self.kind)?);
        let Kind::Surreal(_) = kind else {
            return server.drive(&load).map(Some);
        };
        let run = server.drive_within(&load, Duration::from_secs(24 + u64::from(self.subscriptions) / 60));
        Ok(run.inspect_err(|error| eprintln!("{kind:?}: {error}")).ok())
    }
}

/// Runs all the cases in turn, `rounds` times over, and prints and gives each one's median.
fn measure(rounds: usize, cases: &[Case], unit: &str, figure: fn(&Report) -> f64) -> Result<Vec<f64>> {
    let mut runs = vec![Vec::new(); cases.len()];
    for _ in 0..rounds {
        for (case, runs) in cases.iter().zip(&mut runs) {
            let Some(run) = case.run()?.as_ref().map(figure) else {
                continue;
            };
            // So that a later run that fails does not take this one with it.
            eprintln!("{:?} {}: {run:.2} {unit}", case.kind, case.load());
            runs.push(run);
        }
    }
    println!("| Server | Load | Median {unit} | Runs |\n|---|---|---|---|");
    let digits = if unit == "ms" { 2 } else { 1 };
    for (case, runs) in cases.iter().zip(&runs) {
        println!(
            "| {:?} | `{}` | {:.digits$} | {runs:.digits$?} |",
            case.kind,
            case.load(),
            median(runs.clone())
        );
    }
    println!();
    Ok(runs.into_iter().map(median).collect())
}

fn rates(rounds: usize, cases: &[Case]) -> Result<Vec<f64>> {
    measure(rounds, cases, "writes/s", |report| report.writes_per_second)
}

fn at_least(measure: &str, ratio: f64, target: f64) {
    println!(
        "- {measure}: {ratio:.2} (target at least {target}: {})",
        verdict(ratio, ratio >= target)
    );
}

pub fn at_most(measure: &str, ratio: f64, target: f64) {
    println!(
        "- {measure}: {ratio:.2} (target at most {target}: {})",
        verdict(ratio, ratio <= target)
    );
}

fn verdict(ratio: f64, is_met: bool) -> &'static str {
    match is_met {
        true => "met",
        false if ratio.is_nan() => "not measured",
        false => "MISSED",
    }
}

pub fn scale() -> Result<()> {
    let targets = [
        ("keyed", 10_000, 0.7),
        ("keyed", 100_000, 0.85),
        ("range", 100_000, 0.85),
        ("owned", 5000, 0.75),
        ("member", 5000, 0.75),
        ("window", 10_000, 0.6),
    ];
    let loads = [("keyed", 100)]
        .into_iter()
        .chain(targets.map(|(workload, subscriptions, _)| (workload, subscriptions)));
    let rates = rates(
        MANY,
        &loads
            .map(|(workload, subscriptions)| case(OURS, workload, subscriptions, ""))
            .collect::<Vec<_>>(),
    )?;
    for ((workload, subscriptions, target), rate) in targets.iter().zip(&rates[1..]) {
        at_least(
            &format!("{workload} with {subscriptions} over keyed with 100"),
            rate / rates[0],
            *target,
        );
    }
    Ok(())
}

pub fn baselines() -> Result<()> {
    let both = |workload, more| [OURS, Kind::Bare].map(|kind| case(kind, workload, 1000, more));
    let keyed = rates(MANY, &both("keyed", ""))?;
    let broadcast = measure(MANY, &both("broadcast", ""), "notifications/s", |report| {
        report.notifications_per_second
    })?;
    let delay = measure(MANY, &both("keyed", "--rate 200"), "ms", |report| report.delay_p50_ms)?;
    at_least("keyed with 1000 over the bare server", keyed[0] / keyed[1], 0.6);
    at_least("broadcast over the bare server", broadcast[0] / broadcast[1], 0.7);
    at_most("p50 delay over the bare server's", delay[0] / delay[1], 1.5);
    Ok(())
}

pub fn peer() -> Result<()> {
    if std::env::var_os(PEER).is_none() {
        println!("Not run: set {PEER} to a SurrealDB 3.2.3 binary.");
        return Ok(());
    }
    let peers = [Kind::Surreal("inline"), Kind::Surreal("router")];
    let quiet = rates(MANY, &[OURS, peers[0], peers[1]].map(|kind| case(kind, "none", 1, "")))?;
    // The peer would take hours over 100,000.
    let sizes = [100, 1000, 10_000, 100_000];
    let servers = [
        (OURS, &sizes[..]),
        (Kind::Bare, &sizes),
        (peers[0], &sizes[..3]),
        (peers[1], &sizes[..3]),
    ];
    // One round of the writers takes the peer seconds, so it could spend a whole run on those of the warm-up.
    let timing = |kind| {
        if peers.contains(&kind) {
            "--warmup 0s --duration 10s"
        } else {
            ""
        }
    };
    let cases = servers
        .iter()
        .flat_map(|(kind, sizes)| sizes.iter().map(|size| case(*kind, "keyed", *size, timing(*kind))));
    let mut keyed = rates(FEW, &cases.collect::<Vec<_>>())?.into_iter();
    let lines = servers.map(|(kind, sizes)| (kind, sizes.iter().copied().zip(&mut keyed).collect::<Vec<_>>()));
    let keyed = |at: usize| [0, 2, 3].map(|server| lines[server].1[at].1);
    for (load, [ours, inline, router], target) in [
        ("no subscriber", [quiet[0], quiet[1], quiet[2]], 4.0),
        ("keyed with 1000", keyed(1), 40.0),
        ("keyed with 10000", keyed(2), 500.0),
    ] {
        at_least(&format!("{load} over the peer's inline engine"), ours / inline, target);
        at_least(&format!("{load} over the peer's router engine"), ours / router, target);
    }
    crate::chart::draw(
        &lines.map(|(kind, points)| (kind, points.into_iter().filter(|(_, rate)| !rate.is_nan()).collect())),
    )
}

pub fn endurance() -> Result<()> {
    let loads = ["--rows 100000", "--rows 1000000", "--duration 5s", "--duration 50s"];
    let rates = rates(FEW, &loads.map(|load| case(OURS, "keyed", 1000, load)))?;
    at_least("ten times the rows", rates[1] / rates[0], 0.75);
    at_least("ten times the run", rates[3] / rates[2], 0.75);
    Ok(())
}

pub fn growth() -> Result<()> {
    // The write buffers and the cache must fill early on, which takes five minutes at 6,000 writes a second.
    const SECONDS: u32 = 1200;
    let server = Server::start(OURS)?;
    let (_, samples) = server.drive_while(&format!("--duration {SECONDS}s"), || {
        std::thread::sleep(Duration::from_secs(1));
        Ok(server.resident()? / 1e6)
    })?;
    let mean = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
    let quarters: Vec<f64> = samples.chunks(samples.len().div_ceil(4)).map(mean).collect();
    println!("- mean resident MB in each quarter of one run of {SECONDS} s: {quarters:.0?}");
    at_most(
        "memory in the last quarter over the second",
        quarters[3] / quarters[1],
        1.1,
    );
    Ok(())
}
