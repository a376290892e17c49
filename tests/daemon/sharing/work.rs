//! A daemon with viewers, and the work that it counts for them.

use std::ops::Sub;

use serde_json::Value;

use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon};

/// On a busy machine, no test should end for the time that it takes.
pub const CONFIG: &str = "storage.sync = false\nserver.stall_timeout = '10m'\nlimits.query_timeout = '10m'\n";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub rows_read: usize,
    pub candidates: usize,
    pub loads: usize,
    pub evaluations: usize,
    pub encodings: usize,
    pub parkings: usize,
    /// Changes of rows that viewers were sent.
    pub sent: usize,
}

impl Work {
    /// All since the daemon started.
    pub async fn so_far(daemon: &Daemon) -> Self {
        let count = async |name| daemon.metric(name).await as usize;
        Self {
            rows_read: count("rows_read_total").await,
            candidates: count("candidates_total").await,
            loads: count("node_loads_total").await,
            evaluations: count("node_evaluations_total").await,
            encodings: count("encodings_total").await,
            parkings: count("parkings_total").await,
            sent: 0,
        }
    }

    /// What the results took, however many viewers they were then sent to.
    pub fn without_sending(self) -> Self {
        Self { sent: 0, ..self }
    }

    /// Whether no result did anything for a write of one row. The write itself reads that row, and the
    /// index may still have looked at the change.
    pub fn is_nothing(self) -> bool {
        let of_results = Self {
            candidates: 0,
            rows_read: self.rows_read.saturating_sub(1),
            ..self
        };
        of_results == Self::default()
    }
}

impl Sub for Work {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            rows_read: self.rows_read - earlier.rows_read,
            candidates: self.candidates - earlier.candidates,
            loads: self.loads - earlier.loads,
            evaluations: self.evaluations - earlier.evaluations,
            encodings: self.encodings - earlier.encodings,
            parkings: self.parkings - earlier.parkings,
            sent: self.sent - earlier.sent,
        }
    }
}

/// A record user's connection, with its copy of its results.
pub struct Viewer {
    pub user: usize,
    pub client: Client,
    pub replica: Replica,
}

impl Viewer {
    pub async fn connect(daemon: &Daemon, user: usize) -> Self {
        let mut client = daemon.user(&format!("user:{user}")).await;
        client.hello().await;
        Self {
            user,
            client,
            replica: Replica::default(),
        }
    }

    /// Subscribes or resumes, and reads until the result is current.
    pub async fn hold(&mut self, held: Held) {
        self.replica.subscribe(&mut self.client, held).await;
        self.catch_up().await;
    }

    /// Gives the number of changes that it was sent.
    pub async fn catch_up(&mut self) -> usize {
        let frames = self.replica.catch_up(&mut self.client).await;
        frames
            .iter()
            .filter_map(|frame| frame["changes"].as_array())
            .map(Vec::len)
            .sum()
    }

    pub async fn verify(&mut self) {
        self.replica.verify(&mut self.client).await;
    }

    /// The rows of all its results.
    pub fn rows(&self) -> Vec<Value> {
        self.replica.results.values().flat_map(Held::values).collect()
    }
}

/// A write, and the one that takes it back.
#[derive(Debug)]
pub struct Change {
    write: String,
    undo: String,
}

impl Change {
    pub fn new(write: &str, undo: &str) -> Self {
        Self {
            write: write.into(),
            undo: undo.into(),
        }
    }

    pub fn create(record: &str, fields: &str) -> Self {
        Self::new(&format!("CREATE {record} SET {fields}"), &format!("DELETE {record}"))
    }

    /// `from` is the value that the field has now.
    pub fn set(record: &str, field: &str, from: &str, to: &str) -> Self {
        Self::new(
            &format!("UPDATE {record} SET {field} = {to}"),
            &format!("UPDATE {record} SET {field} = {from}"),
        )
    }

    pub fn reversed(self) -> Self {
        Self {
            write: self.undo,
            undo: self.write,
        }
    }
}

pub struct App {
    pub daemon: Daemon,
    pub root: Client,
    pub viewers: Vec<Viewer>,
}

impl App {
    pub async fn start(schema: &str) -> Self {
        Self::on(Daemon::with_config(CONFIG).await, schema).await
    }

    pub async fn on(daemon: Daemon, schema: &str) -> Self {
        let mut root = daemon.root().await;
        root.hello().await;
        root.run(schema).await;
        Self {
            daemon,
            root,
            viewers: Vec::new(),
        }
    }

    pub async fn work(&self) -> Work {
        Work::so_far(&self.daemon).await
    }

    /// Adds a viewer who holds these queries. Gives the work of loading them.
    pub async fn open(&mut self, user: usize, queries: &[impl AsRef<str>]) -> Work {
        let mut viewer = Viewer::connect(&self.daemon, user).await;
        let before = self.work().await;
        for query in queries {
            viewer.hold(Held::new(query.as_ref())).await;
        }
        self.viewers.push(viewer);
        self.work().await - before
    }

    /// Compares every viewer's results with their own SELECTs.
    pub async fn verify(&mut self) {
        for viewer in &mut self.viewers {
            viewer.verify().await;
        }
    }

    /// Commits the statements as one, and waits until every viewer has what follows from them.
    pub async fn write(&mut self, statements: &str) -> Work {
        // A viewer may still be due what an earlier step wrote.
        self.catch_up().await;
        let before = self.work().await;
        self.root.run(&format!("BEGIN; {statements}; COMMIT")).await;
        let sent = self.catch_up().await;
        Work {
            sent,
            ..self.work().await - before
        }
    }

    async fn catch_up(&mut self) -> usize {
        let mut sent = 0;
        for viewer in &mut self.viewers {
            sent += viewer.catch_up().await;
        }
        sent
    }

    /// The work of a change, which is then taken back. Every result must be exact after both steps.
    pub async fn cost(&mut self, change: &Change) -> Work {
        // On a busy machine a connection can be parked for time that was not its own, and then reads afresh.
        for _ in 0..10 {
            let work = self.write(&change.write).await;
            self.verify().await;
            self.write(&change.undo).await;
            self.verify().await;
            if work.parkings == 0 {
                return work;
            }
        }
        panic!("`{}` parks a connection every time", change.write)
    }
}
