//! Apps' screens, kept live over PostgreSQL: `cargo bench --bench screens`.
//! `docs/performance.md` has the method and the settings.
//!
//! `app.rs` says what describes an app, and `chat` and `tracker` are two. `system.rs` says what is measured, and
//! `ours.rs` and `zero` are two of those. The other files are the driver: start at `run.rs`.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/daemon/support/mod.rs"]
mod support;

#[path = "../shared/mod.rs"]
mod shared;

mod app;
mod chat;
mod check;
mod delay;
mod ours;
mod postgres;
mod processes;
mod report;
mod rows;
mod run;
mod summary;
mod system;
mod tracker;
mod user;
mod zero;

use std::path::PathBuf;

use app::{App, Language};
use postgres::{Postgres, WRITES_PER_SECOND};
use run::{Contender, Program};
use summary::{Series, Summary};
use support::{Daemon, setting};

// One worker reads all the sockets, which leaves the other cores to the daemon.
#[tokio::main(worker_threads = 1)]
async fn main() {
    let contenders = contenders();
    // Each user takes a socket.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();

    let mut summaries = Vec::new();
    for app in apps() {
        let summary = measure_app(app, &contenders).await;
        summary.print();
        summaries.push(summary);
    }
    if let Some(file) = std::env::var_os("CHART") {
        summary::draw(file.as_ref(), &summaries, &contenders);
    }
}

async fn measure_app<'a>(app: &'static App, contenders: &'a [Contender]) -> Summary<'a> {
    let user_counts = user_counts();
    let writes = setting("DURATION", 10) as u32 * WRITES_PER_SECOND;
    let rounds = setting("ROUNDS", 1);
    assert!(writes > 0 && rounds > 0, "DURATION and ROUNDS must be at least 1");

    println!("\n## {}\n", app.name);
    let postgres = Postgres::start(app);
    let screens = postgres.screens();
    let possible = 1..=screens.len();
    assert!(
        user_counts.iter().all(|count| possible.contains(count)),
        "USERS must be from 1 to {}",
        screens.len()
    );
    let polling = postgres.cpu_per_screen(&screens);
    println!(
        "PostgreSQL takes {} of CPU for one user's queries.",
        report::milliseconds(polling)
    );
    println!("Each run has {writes} writes, {WRITES_PER_SECOND} a second, and is checked against PostgreSQL.\n");

    report::print_header();
    let mut all_series = Vec::new();
    for users in user_counts {
        let empty = |contender| Series {
            users,
            contender,
            runs: Vec::new(),
        };
        let mut turns: Vec<Series> = contenders.iter().map(empty).collect();
        for _ in 0..rounds {
            for series in &mut turns {
                let figures = run::run(&postgres, &series.contender.program, &screens[..users], writes).await;
                report::print_run(users, series.contender.name, &figures);
                series.runs.push(figures);
            }
        }
        all_series.extend(turns);
    }
    Summary {
        app: app.name,
        polling,
        series: all_series,
    }
}

fn apps() -> Vec<&'static App> {
    let named = |name: &String| {
        let mut all = [&chat::CHAT, &tracker::TRACKER].into_iter();
        all.find(|app| app.name == name)
            .expect("APPS takes chat, tracker or both, with a comma between")
    };
    list("APPS", "chat,tracker").iter().map(named).collect()
}

fn contenders() -> Vec<Contender> {
    let zero_folder = std::env::var_os("ZERO_FOLDER").map(PathBuf::from);
    let default = match zero_folder {
        Some(_) => "SQL,SurrealQL,Zero",
        None => "SQL,SurrealQL",
    };
    let lqrouter = |binary: PathBuf, language| Program::Lqrouter {
        binary: existing(binary),
        language,
    };
    let zero = || Program::Zero {
        folder: existing(zero_folder.clone().expect("to run Zero, set ZERO_FOLDER")),
    };
    let mut contenders = Vec::new();
    let mut last_language = Language::SurrealQl;
    for system in list("SYSTEMS", default) {
        let (name, program) = match system.as_str() {
            "sql" => ("SQL", lqrouter(Daemon::binary(), Language::Sql)),
            "surrealql" => ("SurrealQL", lqrouter(Daemon::binary(), Language::SurrealQl)),
            "zero" => ("Zero", zero()),
            _ => panic!("SYSTEMS takes any of SQL, SurrealQL and Zero, with commas between"),
        };
        if let Program::Lqrouter { language, .. } = program {
            last_language = language;
        }
        contenders.push(Contender { name, program });
    }
    if let Some(binary) = std::env::var_os("BASELINE_BINARY") {
        contenders.push(Contender {
            name: "Baseline",
            program: lqrouter(binary.into(), last_language),
        });
    }
    contenders
}

fn user_counts() -> Vec<usize> {
    let parse = |count: &String| count.parse().expect("USERS takes numbers, as in 50,200");
    list("USERS", "50,200,1000").iter().map(parse).collect()
}

/// The items of a variable that has commas between them, in lower case.
fn list(variable: &str, default: &str) -> Vec<String> {
    let text = std::env::var(variable).unwrap_or(default.into());
    text.split(',').map(|item| item.trim().to_lowercase()).collect()
}

/// The absolute path, since a server starts in a folder of its own.
fn existing(path: PathBuf) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
