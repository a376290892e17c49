//! An app's screens, kept live over PostgreSQL: `cargo bench --bench screens`.
//! "A chat" in `docs/performance.md` has the method and the settings.
//!
//! `app.rs` says what describes an app, and `chat` is one. The other files are the driver: start at `run.rs`.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/daemon/support/mod.rs"]
mod support;

mod app;
mod chat;
mod check;
mod cpu;
mod delay;
mod postgres;
mod report;
mod rows;
mod run;
mod user;

use std::path::PathBuf;

use postgres::{Postgres, WRITES_PER_SECOND};
use support::{Daemon, setting};

// One worker reads all the sockets, which leaves the other cores to the daemon.
#[tokio::main(worker_threads = 1)]
async fn main() {
    let user_counts = user_counts();
    let writes = setting("DURATION", 10) as u32 * WRITES_PER_SECOND;
    let rounds = setting("ROUNDS", 1);
    assert!(writes > 0 && rounds > 0, "DURATION and ROUNDS must be at least 1");
    let binary = existing(Daemon::binary());
    let baseline_binary = std::env::var_os("BASELINE_BINARY").map(|path| existing(path.into()));
    // Each user takes a socket.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();

    let postgres = Postgres::start(&chat::CHAT);
    let screens = postgres.screens();
    let possible = 1..=screens.len();
    assert!(
        user_counts.iter().all(|count| possible.contains(count)),
        "USERS must be from 1 to {}",
        screens.len()
    );
    let polling = report::milliseconds(postgres.cpu_per_screen(&screens));
    println!("PostgreSQL takes {polling} of CPU for one user's queries.");
    println!("Each run has {writes} writes, {WRITES_PER_SECOND} a second, and is checked against PostgreSQL.\n");

    report::print_header();
    let mut ratios = Vec::new();
    for users in user_counts {
        let mut runs = Vec::new();
        let mut baseline_runs = Vec::new();
        for _ in 0..rounds {
            let figures = run::measure(&postgres, &binary, &screens[..users], writes).await;
            report::print_run(users, "Measured", &figures);
            runs.push(figures);
            if let Some(baseline_binary) = &baseline_binary {
                let figures = run::measure(&postgres, baseline_binary, &screens[..users], writes).await;
                report::print_run(users, "Baseline", &figures);
                baseline_runs.push(figures);
            }
        }
        if baseline_binary.is_some() {
            ratios.push(report::ratio(users, &runs, &baseline_runs));
        }
    }
    println!("\n{}", ratios.join("\n"));
}

fn user_counts() -> Vec<usize> {
    let list = std::env::var("USERS").unwrap_or("50,200,1000".into());
    list.split(',')
        .map(|count| count.trim().parse().expect("USERS takes numbers, as in 50,200"))
        .collect()
}

/// The absolute path, since a daemon starts in a folder of its own.
fn existing(binary: PathBuf) -> PathBuf {
    binary
        .canonicalize()
        .unwrap_or_else(|error| panic!("{}: {error}", binary.display()))
}
