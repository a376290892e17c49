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

use app::Language;
use postgres::{Postgres, WRITES_PER_SECOND};
use report::Figures;
use support::{Daemon, setting};

// One worker reads all the sockets, which leaves the other cores to the daemon.
#[tokio::main(worker_threads = 1)]
async fn main() {
    let user_counts = user_counts();
    let writes = setting("DURATION", 10) as u32 * WRITES_PER_SECOND;
    let rounds = setting("ROUNDS", 1);
    assert!(writes > 0 && rounds > 0, "DURATION and ROUNDS must be at least 1");
    let binary = existing(Daemon::binary());
    let in_language = |language: Language| (language.name(), binary.clone(), language);
    let mut contenders: Vec<_> = languages().into_iter().map(in_language).collect();
    if let Some(path) = std::env::var_os("BASELINE_BINARY") {
        let (_, _, language) = contenders[contenders.len() - 1];
        contenders.push(("Baseline", existing(path.into()), language));
    }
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
        let mut runs: Vec<Vec<Figures>> = contenders.iter().map(|_| Vec::new()).collect();
        for _ in 0..rounds {
            for ((name, binary, language), runs) in contenders.iter().zip(&mut runs) {
                let figures = run::measure(&postgres, binary, *language, &screens[..users], writes).await;
                report::print_run(users, name, &figures);
                runs.push(figures);
            }
        }
        for next in 1..contenders.len() {
            let named = |place: usize| (contenders[place].0, &runs[place][..]);
            ratios.push(report::ratio(users, named(next - 1), named(next)));
        }
    }
    println!("\n{}", ratios.join("\n"));
}

fn languages() -> Vec<Language> {
    let list = std::env::var("LANGUAGES").unwrap_or("SQL,SurrealQL".into());
    let named = |name: &str| {
        let mut all = [Language::Sql, Language::SurrealQl].into_iter();
        all.find(|language| language.name().eq_ignore_ascii_case(name.trim()))
            .expect("LANGUAGES takes SQL, SurrealQL or both, with a comma between")
    };
    list.split(',').map(named).collect()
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
