//! PostgreSQL's part: it holds the app's data, takes the writes, and says what each user should see.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::app::{App, Screen};
use crate::processes::Processes;
use crate::rows::{Row, normalize};
use crate::shared::cpu;
use crate::support::eventually;
use crate::support::postgres::{Cluster, Database, succeed};
use crate::system::Results;

pub const WRITES_PER_SECOND: u32 = 50;
/// How many screens are read to time one. It takes many, since CPU is counted in steps of 10 ms.
const REFRESHES: usize = 500;

pub struct Postgres {
    pub app: &'static App,
    pub database: Database,
}

/// How the writes went for the connection that made them.
pub struct Writer {
    /// How late the latest of them began.
    pub lag: Duration,
    /// Of its backend.
    pub cpu: Duration,
}

impl Postgres {
    /// Loads the app's data, and keeps a copy for [`Self::reset`].
    pub fn start(app: &'static App) -> Self {
        let database = Cluster::start().database(include_str!("auth.sql"));
        database.run(include_str!("random.sql"));
        database.run(app.schema);
        database.run("VACUUM ANALYZE");
        database.publish(app.tables);
        // lqrouter mirrors every row, and applies the rules or policies itself.
        database.run(&format!("ALTER ROLE {} BYPASSRLS", database.name));
        database.run(&format!("CREATE DATABASE first_rows TEMPLATE {}", database.name));
        // The tests' settings are for speed. These are PostgreSQL's defaults.
        database.run("ALTER SYSTEM SET fsync = on");
        database.run("ALTER SYSTEM SET shared_buffers = '128MB'");
        database.cluster.must(&["restart"]);
        Self { app, database }
    }

    /// Goes back to the first rows. The server that followed them must have been stopped.
    pub async fn reset(&self) {
        eventually("the slot is free", async || {
            self.database.slots("bool_or(active)") != "t"
        })
        .await;
        let name = &self.database.name;
        let mut psql = self.database.cluster.command("psql");
        psql.args(["-X", "-v", "ON_ERROR_STOP=1"]);
        psql.args(["-c", &format!("DROP DATABASE {name} WITH (FORCE)")]);
        psql.args([
            "-c",
            &format!("CREATE DATABASE {name} TEMPLATE first_rows STRATEGY file_copy"),
        ]);
        succeed(&mut psql);
    }

    pub fn processes(&self) -> Processes {
        let lines = std::fs::read_to_string(self.database.cluster.folder.join("data/postmaster.pid")).unwrap();
        Processes(lines.lines().next().unwrap().parse().unwrap())
    }

    pub fn screens(&self) -> Vec<Screen> {
        serde_json::from_value(self.database.rows(self.app.screens)).unwrap()
    }

    /// The CPU that it takes to run one screen's queries under the policies, prepared and warm.
    pub fn cpu_per_screen(&self, screens: &[Screen]) -> Duration {
        let mut session = Session::open(&self.database);
        let pid = session.backend();
        session.run("SET ROLE authenticated");
        for query in self.app.queries {
            session.run(&format!("PREPARE {}(int) AS {}", query.name, query.sql));
        }
        let mut refresh_all = || {
            for screen in screens.iter().cycle().take(REFRESHES) {
                session.run(&self.read_screen(screen));
            }
        };
        refresh_all();
        let before = cpu::used_by(pid);
        refresh_all();
        (cpu::used_by(pid) - before) / REFRESHES as u32
    }

    /// For each screen, the rows of each of the app's queries, as its user gets them.
    pub fn results(&self, screens: &[Screen]) -> Results {
        let mut session = Session::open(&self.database);
        session.run("SET ROLE authenticated");
        for query in self.app.queries {
            // Unlike json, jsonb is printed on one line.
            let as_json = format!("SELECT coalesce(jsonb_agg(found), '[]') FROM ({}) found", query.sql);
            session.run(&format!("PREPARE {}(int) AS {as_json}", query.name));
        }
        let mut results = Vec::new();
        for screen in screens {
            let lines = session.run(&self.read_screen(screen));
            results.push(
                lines
                    .iter()
                    .map(|line| self.normalize_all(serde_json::from_str(line).unwrap()))
                    .collect(),
            );
        }
        results
    }

    /// SQL that runs the prepared queries as the screen's user.
    fn read_screen(&self, screen: &Screen) -> String {
        let mut sql = format!("SET request.jwt.claim.sub = '{}'", screen.user);
        for query in self.app.queries {
            sql += &format!("; EXECUTE {}({})", query.name, screen.open);
        }
        sql
    }

    pub fn rows(&self, select: &str) -> Vec<Row> {
        self.normalize_all(self.database.rows(select))
    }

    fn normalize_all(&self, rows: Value) -> Vec<Row> {
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| normalize(self.app, row))
            .collect()
    }

    /// Commits `count` writes on schedule, the same ones in every run.
    pub fn write(&self, count: u32) -> Writer {
        // Each hundred writes has every kind in exactly its share, so that a short run is like a long one.
        let mut kinds = Vec::new();
        for &(name, share) in self.app.write_shares {
            kinds.extend(std::iter::repeat_n(name, share));
        }
        kinds.shuffle(&mut StdRng::seed_from_u64(1));
        let mut session = Session::open(&self.database);
        session.run(self.app.writes);
        session.run("SELECT setseed(0.5)");

        let started = Instant::now();
        let mut most_behind = Duration::ZERO;
        for (number, kind) in (0..count).zip(kinds.iter().cycle()) {
            let due = started + Duration::from_secs(1) * number / WRITES_PER_SECOND;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            most_behind = most_behind.max(due.elapsed());
            session.run(&format!("EXECUTE {kind}"));
        }
        Writer {
            lag: most_behind,
            cpu: cpu::used_by(session.backend()),
        }
    }

    /// Has each screen's user join or leave what they have open, in a commit of its own.
    pub fn toggle_access<'a>(&self, screens: impl Iterator<Item = &'a Screen>) {
        let mut session = Session::open(&self.database);
        session.run(&format!("PREPARE toggle(uuid, int) AS {}", self.app.toggle_access));
        for screen in screens {
            session.run(&format!("EXECUTE toggle('{}', {})", screen.user, screen.open));
        }
    }
}

/// One connection through `psql`, which keeps its prepared statements and its seed.
struct Session {
    psql: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Session {
    fn open(database: &Database) -> Self {
        let mut psql = database
            .psql()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(psql.stdout.take().unwrap()).lines();
        Self { psql, output }
    }

    /// The id of the process that serves it.
    fn backend(&mut self) -> u32 {
        self.run("SELECT pg_backend_pid()")[0].parse().unwrap()
    }

    /// Gives a line for each row.
    fn run(&mut self, sql: &str) -> Vec<String> {
        const END: &str = "end of output";
        let input = format!("{sql};\n\\echo {END}\n");
        self.psql.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
        let mut lines = Vec::new();
        for line in &mut self.output {
            let line = line.unwrap();
            if line == END {
                return lines;
            }
            lines.push(line);
        }
        panic!("PostgreSQL refused: {sql}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.psql.wait();
    }
}
