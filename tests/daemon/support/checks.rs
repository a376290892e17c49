//! Short forms for what tests ask most often.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Daemon, PASSWORD, eventually};

/// One field of each object.
pub fn column(objects: &[Value], field: &str) -> Value {
    objects.iter().map(|object| object[field].clone()).collect()
}

/// The action and the result of each notification.
pub fn summary(notifications: &[Value]) -> Value {
    notifications
        .iter()
        .map(|notification| json!([notification["action"], notification["result"]]))
        .collect()
}

/// The value of an `Authorization` header.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub async fn until_metric(daemon: &Daemon, name: &str, value: f64) {
    eventually(&format!("{name} is {value}"), async || {
        daemon.metric(name).await == value
    })
    .await;
}

pub async fn until_all_is_freed(daemon: &Daemon) {
    for name in [
        "subscriptions",
        "flows",
        "index_entries",
        "flow_state_bytes",
        "parked_connections",
        "outbox_bytes",
    ] {
        until_metric(daemon, name, 0.0).await;
    }
}

impl Daemon {
    /// The most that it has had resident, in MiB.
    pub fn peak_memory(&self) -> usize {
        self.memory("VmHWM:") >> 20
    }

    /// A line of the process's status, in bytes.
    pub fn memory(&self, field: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
        kibibytes.unwrap().parse::<usize>().unwrap() << 10
    }

    /// `POST /sql` as root in `app`/`app`. Gives the status and the body.
    pub async fn sql(&self, query: &str) -> (u16, Value) {
        let headers = [
            ("authorization", &*basic("root", PASSWORD)),
            ("surreal-ns", "app"),
            ("surreal-db", "app"),
        ];
        let (status, _, body) = self.http("POST /sql", &headers, query.as_bytes()).await;
        (status, serde_json::from_slice(&body).unwrap())
    }
}
