//! Short forms for what tests ask most often.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Client, Daemon, PASSWORD, eventually};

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

impl Client {
    /// Requires each view of the database to hold what its query gives, apart from ids. Gives the number of views.
    pub async fn assert_views_equal_their_queries(&mut self) -> usize {
        let views = self.run("(INFO FOR DB STRUCTURE).tables[WHERE view]").await;
        let views = views.as_array().unwrap();
        for view in views {
            let name = view["name"].as_str().unwrap();
            let query = view["view"].as_str().unwrap().strip_prefix("AS ").unwrap();
            let both = self.run(&format!("[(SELECT * OMIT id FROM {name}), ({query})]")).await;
            assert_eq!(comparable(&both[0]), comparable(&both[1]), "{name}: {query}");
        }
        views.len()
    }
}

/// Rows in one order, with each number as a float, since a view's sums are.
fn comparable(rows: &Value) -> Vec<String> {
    let mut rows = rows.as_array().unwrap().clone();
    // A query gives the group of `GROUP ALL` even if it has no rows.
    rows.retain(|row| row["rows"] != 0);
    for field in rows
        .iter_mut()
        .flat_map(|row| row.as_object_mut().unwrap().values_mut())
    {
        if let Some(number) = field.as_f64() {
            *field = number.into();
        }
    }
    let mut texts: Vec<_> = rows.iter().map(Value::to_string).collect();
    texts.sort();
    texts
}
