//! Write rates and delays, as medians of alternating runs. Each run has a fresh server.

use std::time::Duration;

use lqrouter::bench::{Report, Workload};

use crate::servers::{Kind, PEER, Server};
use crate::shared::chart::{self, Axis, Line, Panel};
use crate::{Result, block_on, median, memory, setting};

const OURS: Kind = Kind::Lqrouter;
/// Single runs differ by a third, so a ratio that is near its target needs many. Long runs get few.
const MANY: usize = 9;
const FEW: usize = 3;
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rates.svg");
/// One user holds all the subscriptions of `million`, on connections that answer no ping until all are open.
const ROOM_FOR_A_MILLION: &[(&str, &str)] = &[
    ("LQROUTER_LIMITS__STATE_PER_IDENTITY", "4GiB"),
    ("LQROUTER_SERVER__STALL_TIMEOUT", "10m"),
];

/// `ROUNDS`, or else the section's own number.
pub fn rounds(default: usize) -> Result<usize> {
    Ok(setting("ROUNDS")?.map_or(default, |rounds| rounds as usize))
}

/// What `DURATION` adds to the arguments of `lqrouter bench`.
pub fn timing() -> Result<String> {
    Ok(setting("DURATION")?.map_or(String::new(), |seconds| format!("--duration {seconds}s")))
}

struct Case {
    kind: Kind,
    workload: &'static str,
    subscriptions: u32,
    /// Further arguments of `lqrouter bench`.
    more: &'static str,
    /// The server's settings.
    environment: &'static [(&'static str, &'static str)],
}

fn case(kind: Kind, workload: &'static str, subscriptions: u32, more: &'static str) -> Case {
    Case {
        kind,
        workload,
        subscriptions,
        more,
        environment: &[],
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
        let kind = self.kind;
        let server = Server::start_with(kind, self.environment)?;
        let mut load = self.load();
        if !load.contains("--duration") {
            load = format!("{load} {}", timing()?);
        }
        let Kind::Surreal(_) = kind else {
            return server.drive(&load).map(Some);
        };
        let run = server.drive_within(&load, Duration::from_secs(24 + u64::from(self.subscriptions) / 60));
        Ok(run.inspect_err(|error| eprintln!("{kind:?}: {error}")).ok())
    }
}

/// Runs all the cases in turn, round after round, and gives each one's reports.
fn run_in_turn(default_rounds: usize, cases: &[Case]) -> Result<Vec<Vec<Report>>> {
    let mut runs = vec![Vec::new(); cases.len()];
    for _ in 0..rounds(default_rounds)? {
        for (case, runs) in cases.iter().zip(&mut runs) {
            let Some(run) = case.run()? else {
                continue;
            };
            // So that a later run that fails does not take this one with it.
            eprintln!(
                "{:?} {}: {:.1} writes/s, p50 {:.2} ms",
                case.kind,
                case.load(),
                run.writes_per_second,
                run.delay_p50_ms
            );
            runs.push(run);
        }
    }
    Ok(runs)
}

/// Prints one figure of each run, and gives each case's median.
fn tabulate(cases: &[Case], runs: &[Vec<Report>], unit: &str, figure: fn(&Report) -> f64) -> Vec<f64> {
    println!("| Server | Load | Median {unit} | Runs |\n|---|---|---|---|");
    let digits = if unit.ends_with("ms") { 2 } else { 1 };
    let mut medians = Vec::new();
    for (case, reports) in cases.iter().zip(runs) {
        let figures: Vec<f64> = reports.iter().map(figure).collect();
        let median = median(figures.clone());
        println!(
            "| {:?} | `{}` | {median:.digits$} | {figures:.digits$?} |",
            case.kind,
            case.load()
        );
        medians.push(median);
    }
    println!();
    medians
}

fn rates(default_rounds: usize, cases: &[Case]) -> Result<Vec<f64>> {
    let runs = run_in_turn(default_rounds, cases)?;
    Ok(tabulate(cases, &runs, "writes/s", |report| report.writes_per_second))
}

fn delays(cases: &[Case], runs: &[Vec<Report>]) -> Vec<f64> {
    tabulate(cases, runs, "p50 delay, ms", |report| report.delay_p50_ms)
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

pub fn million() -> Result<()> {
    let count = setting("SUBSCRIPTIONS")?.unwrap_or(1_000_000);
    let loads = [("keyed", 100), ("keyed", count), ("range", count)];
    let cases = loads.map(|(workload, subscriptions)| Case {
        environment: ROOM_FOR_A_MILLION,
        ..case(OURS, workload, subscriptions, "")
    });
    let rates = rates(FEW, &cases)?;
    for (name, workload, rate) in [
        ("keyed", Workload::Keyed, rates[1]),
        ("range", Workload::Range, rates[2]),
    ] {
        at_least(
            &format!("{name} with {count} over keyed with 100"),
            rate / rates[0],
            0.85,
        );
        let mut sizes = Vec::new();
        let mut speeds = Vec::new();
        for _ in 0..rounds(FEW)? {
            let server = Server::start_with(OURS, ROOM_FOR_A_MILLION)?;
            let opening = block_on(memory::open(&server, workload, count))?;
            sizes.push(opening.kilobytes_each);
            speeds.push(opening.per_second_of_cpu);
        }
        at_most(&format!("{name}, resident kB for each"), median(sizes), 1.2);
        at_least(&format!("{name}, opened in a second of CPU"), median(speeds), 50_000.0);
    }
    Ok(())
}

pub fn baselines() -> Result<()> {
    let both = |workload, more| [OURS, Kind::Bare].map(|kind| case(kind, workload, 1000, more));
    let over_bare = |medians: Vec<f64>| medians[0] / medians[1];

    let keyed_rate = over_bare(rates(MANY, &both("keyed", ""))?);
    let paced = both("keyed", "--rate 200");
    let keyed_delay = over_bare(delays(&paced, &run_in_turn(MANY, &paced)?));

    // A server can buy rate with delay, by sending more at once. So both come from the same runs.
    let broadcast = both("broadcast", "");
    let runs = run_in_turn(MANY, &broadcast)?;
    let notifications = |report: &Report| report.notifications_per_second;
    let broadcast_rate = over_bare(tabulate(&broadcast, &runs, "notifications/s", notifications));
    let broadcast_delay = over_bare(delays(&broadcast, &runs));

    at_least("keyed with 1000 over the bare server", keyed_rate, 0.75);
    at_most("its p50 delay at 200 writes/s over the bare server's", keyed_delay, 1.5);
    at_least("broadcast over the bare server", broadcast_rate, 0.85);
    at_most(
        "its p50 delay in those runs over the bare server's",
        broadcast_delay,
        2.0,
    );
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
    let more = |kind| {
        if peers.contains(&kind) {
            "--warmup 0s --duration 10s"
        } else {
            ""
        }
    };
    let cases = servers
        .iter()
        .flat_map(|(kind, sizes)| sizes.iter().map(|size| case(*kind, "keyed", *size, more(*kind))));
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
    let panel = Panel {
        x: Axis {
            label: "Keyed subscriptions".into(),
            range: 80.0..125_000.0,
        },
        y: Axis {
            label: "Writes delivered per second".into(),
            range: 1.0..100_000.0,
        },
        lines: lines.iter().map(|(kind, rates)| line(*kind, rates)).collect(),
    };
    chart::draw(CHART.as_ref(), &[panel])
}

/// `rates` has the rate for each number of subscriptions.
fn line(kind: Kind, rates: &[(u32, f64)]) -> Line {
    let measured = rates.iter().filter(|(_, rate)| !rate.is_nan());
    Line {
        name: match kind {
            Kind::Lqrouter => "lqrouter".into(),
            Kind::Bare => "Bare socket server".into(),
            Kind::Surreal(engine) => format!("SurrealDB 3.2.3, {engine}"),
        },
        points: measured.map(|(size, rate)| (f64::from(*size), *rate)).collect(),
    }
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
