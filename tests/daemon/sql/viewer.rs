//! A user's connection, with its copy of each live SQL result. It outlives the connection, as a client's does.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::roles::signed;
use crate::support::{Client, Daemon, eventually};

/// Rows, or why there are none.
pub type Answer = Result<Vec<Value>, Refusal>;

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// A SQLSTATE, or the reason of a `KILLED` frame.
    pub code: String,
    pub message: String,
}

pub struct Viewer {
    pub claims: Value,
    pub results: Vec<Live>,
    client: Option<Client>,
}

#[derive(Default)]
pub struct Live {
    text: String,
    values: Vec<Value>,
    /// The changes of rows that have arrived, for a test to take.
    pub changes: Vec<Value>,
    /// The `RESET` and `KILLED` frames, likewise.
    pub interruptions: Vec<Value>,
    /// Set once a change has not fitted the rows.
    pub fault: Option<String>,
    refusal: Option<Refusal>,
    /// As of the last checkpoint.
    rows: Rows,
    since: Value,
    /// Set while it is subscribed.
    id: Option<Value>,
    /// Set once it is ready.
    handle: Option<Value>,
    buffer: Vec<Value>,
    /// A checkpoint has spoken for it on this connection.
    is_current: bool,
}

/// Some random results have tens of thousands of rows, so finding one must not mean comparing it with all.
#[derive(Default)]
struct Rows {
    arrivals: usize,
    /// The number of each record's latest arrival.
    numbers: HashMap<String, usize>,
    results: BTreeMap<usize, Value>,
    /// Empty unless the result has an order.
    order: Vec<usize>,
}

impl Rows {
    /// Says whether the change fits.
    fn apply(&mut self, change: &Value) -> bool {
        let record = change["record"].to_string();
        let old = self.numbers.remove(&record);
        if let Some(old) = old {
            self.results.remove(&old);
            self.order.retain(|number| *number != old);
        }
        match (change["op"].as_str(), old) {
            (Some("leave"), Some(_)) => return true,
            (Some("enter"), None) | (Some("update"), Some(_)) => {}
            _ => return false,
        }
        self.arrivals += 1;
        if let Some(index) = change["index"].as_u64() {
            if index as usize > self.order.len() {
                return false;
            }
            self.order.insert(index as usize, self.arrivals);
        }
        self.numbers.insert(record, self.arrivals);
        self.results.insert(self.arrivals, change["result"].clone());
        true
    }

    fn to_vec(&self) -> Vec<Value> {
        if self.order.is_empty() {
            self.results.values().cloned().collect()
        } else {
            self.order.iter().map(|number| self.results[number].clone()).collect()
        }
    }
}

impl Refusal {
    fn new(code: &Value, message: &Value) -> Self {
        Self {
            code: code.as_str().unwrap_or_default().into(),
            message: message.as_str().unwrap_or_default().into(),
        }
    }

    fn of(reply: &Value) -> Option<Self> {
        let error = reply.get("error")?;
        Some(Self::new(&error["sqlstate"], &error["message"]))
    }
}

impl Live {
    pub fn new(text: &str, values: &[Value]) -> Self {
        Self {
            text: text.into(),
            values: values.into(),
            ..Self::default()
        }
    }

    pub fn answer(&self) -> Answer {
        match &self.refusal {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(self.rows.to_vec()),
        }
    }

    fn take(&mut self, frame: Value) {
        match frame["action"].as_str().unwrap() {
            "ROWS" => {
                let changes = frame["changes"].as_array().unwrap();
                self.buffer.extend_from_slice(changes);
                self.changes.extend_from_slice(changes);
            }
            "READY" => self.handle = Some(frame["handle"].clone()),
            "RESET" => {
                self.forget_rows();
                self.interruptions.push(frame);
            }
            "KILLED" => {
                self.forget_rows();
                self.id = None;
                self.refusal = Some(Refusal::new(&frame["reason"], &frame["message"]));
                self.interruptions.push(frame);
            }
            _ => panic!("an unknown frame: {frame}"),
        }
    }

    fn forget_rows(&mut self) {
        self.rows = Rows::default();
        self.since = Value::Null;
        self.forget_progress();
    }

    fn forget_progress(&mut self) {
        self.buffer.clear();
        self.handle = None;
        self.is_current = false;
    }

    fn take_checkpoint(&mut self, cursor: &Value) {
        let Some(handle) = &self.handle else { return };
        self.since = json!({ "handle": handle, "cursor": cursor });
        self.is_current = true;
        for change in std::mem::take(&mut self.buffer) {
            if !self.rows.apply(&change) {
                self.fault.get_or_insert(format!("{change} does not fit the rows"));
            }
        }
    }
}

impl Viewer {
    /// It is not connected yet.
    pub fn new(claims: Value) -> Self {
        Self {
            claims,
            results: Vec::new(),
            client: None,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    fn client(&mut self) -> &mut Client {
        self.client.as_mut().expect("it is connected")
    }

    /// A daemon that has just started asks users to try again, until it knows how far behind it is.
    async fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = Value::Null;
        eventually("the daemon takes the call", async || {
            reply = self.client().call(method, params.clone()).await;
            reply["error"]["retryable"] != true
        })
        .await;
        reply
    }

    async fn must(&mut self, method: &str, params: Value) {
        let reply = self.call(method, params).await;
        assert!(reply.get("error").is_none(), "{method}: {reply}");
    }

    /// Resumes each result that it holds. It does not wait for their rows.
    pub async fn connect(&mut self, daemon: &Daemon) {
        self.client = Some(daemon.connect().await);
        self.must("authenticate", json!([signed(self.claims.clone())])).await;
        self.must("hello", json!([1])).await;
        for place in 0..self.results.len() {
            self.subscribe(place).await;
        }
    }

    pub fn disconnect(&mut self) {
        self.client = None;
        for live in &mut self.results {
            live.id = None;
            live.forget_progress();
        }
    }

    async fn subscribe(&mut self, place: usize) {
        let live = &self.results[place];
        let params = json!([format!("LIVE {}", live.text), live.values, { "since": live.since }]);
        let reply = self.call("sql", params).await;
        let live = &mut self.results[place];
        live.refusal = Refusal::of(&reply);
        live.id = reply["result"].get("id").cloned();
    }

    /// Subscribes to one more query, and reads until its result is current.
    pub async fn hold(&mut self, text: &str) {
        self.results.push(Live::new(text, &[]));
        self.subscribe(self.results.len() - 1).await;
        self.catch_up().await;
    }

    /// Ends one subscription, and starts another in its place. It does not wait for the rows.
    pub async fn replace(&mut self, place: usize, live: Live) {
        if let Some(id) = self.results[place].id.clone() {
            // It may have ended by itself meanwhile.
            self.call("kill", json!([id])).await;
        }
        self.results[place] = live;
        if self.is_connected() {
            self.subscribe(place).await;
        }
    }

    /// Subscribes again to what was refused, or was ended for a change of rights. Says whether there was any.
    pub async fn retry(&mut self) -> bool {
        let mut has_retried = false;
        for place in 0..self.results.len() {
            let refusal = self.results[place].refusal.as_ref();
            if refusal.is_some_and(|refusal| ["REVOKED", "42501"].contains(&&*refusal.code)) {
                self.subscribe(place).await;
                has_retried = true;
            }
        }
        has_retried
    }

    /// Reads until every result has all that PostgreSQL has committed.
    pub async fn catch_up(&mut self) {
        self.must("wait", json!([])).await;
        if self.is_loading() {
            self.read_until_current().await;
            self.must("wait", json!([])).await;
        }
        self.read_until_current().await;
    }

    fn is_loading(&self) -> bool {
        self.results.iter().any(|live| live.id.is_some() && !live.is_current)
    }

    async fn read_until_current(&mut self) {
        while !self.client().inbox.is_empty() || self.is_loading() {
            let frame = self.client().notification().await;
            if frame["action"] == "CHECKPOINT" {
                for live in &mut self.results {
                    live.take_checkpoint(&frame["cursor"]);
                }
                continue;
            }
            // One that was replaced may have had frames on their way.
            let mut results = self.results.iter_mut();
            if let Some(live) = results.find(|live| live.id.as_ref() == Some(&frame["id"])) {
                live.take(frame);
            }
        }
    }

    /// Runs a query without subscribing.
    pub async fn once(&mut self, text: &str, values: &[Value]) -> Answer {
        let reply = self.call("sql", json!([text, values])).await;
        match Refusal::of(&reply) {
            Some(refusal) => Err(refusal),
            None => Ok(reply["result"]["rows"].as_array().unwrap().clone()),
        }
    }
}
