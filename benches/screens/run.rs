//! One run: a fresh server on fresh data, the users' first results, the writes, and the check.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::app::{Language, Screen};
use crate::ours::Lqrouter;
use crate::postgres::Postgres;
use crate::report::Figures;
use crate::shared::cpu;
use crate::system::System;
use crate::zero::Zero;
use crate::{check, delay};

pub const SUBSCRIBING_AT_ONCE: usize = 16;
/// A debug build on a busy machine needs minutes.
pub const LONGEST_COPY: Duration = Duration::from_mins(10);

/// What takes its turn in each round.
pub struct Contender {
    pub name: &'static str,
    pub program: Program,
}

pub enum Program {
    Lqrouter { binary: PathBuf, language: Language },
    Zero { folder: PathBuf },
}

pub async fn run(postgres: &Postgres, program: &Program, screens: &[Screen], writes: u32) -> Figures {
    postgres.reset().await;
    match program {
        Program::Lqrouter { binary, language } => {
            let lqrouter = Lqrouter::start(postgres, binary, *language, screens).await;
            measure(postgres, lqrouter, screens, writes).await
        }
        Program::Zero { folder } => {
            let zero = Zero::start(postgres, folder, screens).await;
            measure(postgres, zero, screens, writes).await
        }
    }
}

async fn measure(postgres: &Postgres, mut system: impl System, screens: &[Screen], writes: u32) -> Figures {
    let server = system.server();
    let database = postgres.processes();
    let users = screens.len() as u32;

    // The copy leaves work behind, such as compactions, which is no part of what follows.
    system.until_idle().await;
    let server_before = server.cpu();
    let database_before = database.cpu();
    system.subscribe().await;
    let cpu_per_user = (server.cpu() - server_before) / users;
    let postgres_cpu_per_user = database.cpu().saturating_sub(database_before) / users;

    system.until_idle().await;
    let server_before = server.usage();
    let database_before = database.cpu();
    let clients_before = cpu::used_by(system.clients());
    let started = Instant::now();
    // This blocks the main thread only. The sockets are read on the runtime's worker, or in another process.
    let writer = postgres.write(writes);
    let last_write = Timestamp::now();
    let clients_cpu = cpu::used_by(system.clients()) - clients_before;
    let driver_load = clients_cpu.div_duration_f64(started.elapsed());
    system.until_idle().await;
    let server_after = server.usage();
    let postgres_cpu = database.cpu().saturating_sub(database_before + writer.cpu);
    let idle_at = Timestamp::now();
    let resident = server.memory("VmRSS:");
    let peak_resident = server.memory("VmHWM:");

    let deliveries = system.deliveries().await;
    let delays = delay::all(postgres, &deliveries.shown);
    assert!(
        !delays.is_empty(),
        "no timed write reached a user: set more USERS or a longer DURATION"
    );
    assert!(
        deliveries.last_change < idle_at,
        "the server sent rows after it seemed idle, so not all of its CPU was counted"
    );
    check::results_and_access(postgres, &mut system, screens).await;

    Figures {
        cpu_per_user,
        postgres_cpu_per_user,
        cpu_per_write: (server_after.total - server_before.total) / writes,
        postgres_cpu_per_write: postgres_cpu / writes,
        changes_per_write: deliveries.changes.map(|changes| changes as f64 / f64::from(writes)),
        threads: server_after.shares_since(&server_before),
        delays,
        // It is negative if the last writes were for nobody who is connected.
        backlog: Duration::try_from(deliveries.last_change.duration_since(last_write)).unwrap_or_default(),
        writer_lag: writer.lag,
        resident,
        peak_resident,
        driver_load,
    }
}
