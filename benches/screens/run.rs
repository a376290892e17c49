//! One run: a fresh daemon on fresh data, the users' first results, the writes, and the check.

use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use crate::app::{Language, Screen};
use crate::postgres::Postgres;
use crate::report::Figures;
use crate::support::{Daemon, JWT_KEY};
use crate::user::User;
use crate::{check, cpu, delay};

const SUBSCRIBING_AT_ONCE: usize = 16;
/// A debug build on a busy machine needs minutes.
const LONGEST_COPY: Duration = Duration::from_mins(10);

pub async fn measure(
    postgres: &Postgres,
    binary: &Path,
    language: Language,
    screens: &[Screen],
    writes: u32,
) -> Figures {
    postgres.reset().await;
    let daemon = start_daemon(postgres, binary, language).await;
    let mut users = Vec::new();
    for screen in screens {
        users.push(User::connect(postgres.app, language, &daemon, screen).await);
    }

    // The copy leaves compactions behind, which are no part of what follows.
    cpu::until_idle(&daemon).await;
    let before = cpu::used_by(daemon.pid());
    stream::iter(&mut users)
        .for_each_concurrent(SUBSCRIBING_AT_ONCE, User::subscribe)
        .await;
    let first_results_cpu = cpu::used_by(daemon.pid()) - before;

    cpu::until_idle(&daemon).await;
    let before = cpu::used_by(daemon.pid());
    let driver_before = cpu::used_by(std::process::id());
    let started = Instant::now();
    // This blocks the main thread only. The sockets are read on the runtime's worker.
    let writer_lag = postgres.write(writes);
    let last_write = Timestamp::now();
    let driver_cpu = cpu::used_by(std::process::id()) - driver_before;
    let driver_load = driver_cpu.div_duration_f64(started.elapsed());
    cpu::until_idle(&daemon).await;
    let writes_cpu = cpu::used_by(daemon.pid()) - before;
    let idle_at = Timestamp::now();
    let resident = daemon.memory("VmRSS:");
    let peak_resident = daemon.memory("VmHWM:");

    let delays = delay::collect(postgres, &mut users).await;
    assert!(
        !delays.is_empty(),
        "no message reached a user: set more USERS or a longer DURATION"
    );
    let last_change = users.iter().map(|user| user.last_change).max().unwrap();
    assert!(
        last_change < idle_at,
        "the daemon sent rows after it seemed idle, so not all of its CPU was counted"
    );
    check::results_and_access(postgres, &mut users).await;

    Figures {
        cpu_per_user: first_results_cpu / users.len() as u32,
        cpu_per_write: writes_cpu / writes,
        delays,
        // It is negative if the last writes were for nobody who is connected.
        backlog: Duration::try_from(last_change.duration_since(last_write)).unwrap_or_default(),
        writer_lag,
        resident,
        peak_resident,
        driver_load,
    }
}

/// Returns when it has copied the tables and has the app's rules or policies.
async fn start_daemon(postgres: &Postgres, binary: &Path, language: Language) -> Daemon {
    let mut config = postgres.database.section(postgres.app.tables);
    // A daemon that falls behind is to be measured, so it must not give up.
    config += "max_lag = '10m'\n";
    if language == Language::Sql {
        config += "permissions = 'postgres'\n";
        config += &format!("[[auth.providers]]\nalgorithm = 'HS256'\nkey = '{JWT_KEY}'\n");
        config += "audience = 'app'\nroles = ['authenticated']\n";
    }
    config += "[limits]\nquery_timeout = '80s'";
    let daemon = Daemon::with_binary(binary, &config).await;
    let started = Instant::now();
    while daemon.http("GET /ready", &[], b"").await.0 != 200 {
        assert!(
            started.elapsed() < LONGEST_COPY,
            "the daemon has not copied the tables after {LONGEST_COPY:?}"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    if language == Language::SurrealQl {
        daemon.root().await.run(postgres.app.rules).await;
    }
    daemon
}
