//! A connection that keeps SYNC results as a client does, and can compare them with their SELECTs.

use std::collections::BTreeMap;
use std::time::Duration;

use lqrouter::bench::{Connection, Target};
use lqrouter::protocol::{FRAMES_VERSION, Method};
use serde_json::{Value, json};

use crate::Result;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct LiveResults {
    connection: Connection,
    /// By subscription id.
    results: BTreeMap<String, LiveResult>,
}

struct LiveResult {
    select: String,
    /// By record.
    rows: BTreeMap<String, Value>,
    is_ready: bool,
}

impl LiveResults {
    /// Each SELECT must give its rows' ids. Returns once all of their rows are here.
    pub async fn open(target: &Target, namespace: &str, selects: Vec<String>) -> Result<Self> {
        let (mut connection, _) = Connection::root(target, namespace).await?;
        connection.call(Method::Hello, json!([FRAMES_VERSION])).await?;
        let statements: Vec<String> = selects.iter().map(|select| format!("LIVE {select} SYNC")).collect();
        let reply = connection.call(Method::Query, json!([statements.join(";")])).await?;
        let mut results = BTreeMap::new();
        for (at, select) in selects.into_iter().enumerate() {
            if reply[at]["status"] != "OK" {
                return Err(format!("{select} gave {}", reply[at]).into());
            }
            let result = LiveResult {
                select,
                rows: BTreeMap::new(),
                is_ready: false,
            };
            results.insert(reply[at]["result"].to_string(), result);
        }
        let mut live = Self { connection, results };
        while live.results.values().any(|result| !result.is_ready) {
            live.until("READY").await?;
        }
        live.until("CHECKPOINT").await?;
        Ok(live)
    }

    /// Waits for rows, and for the checkpoint at which a client would show them.
    pub async fn next_change(&mut self) -> Result<()> {
        self.until("ROWS").await?;
        self.until("CHECKPOINT").await
    }

    /// Applies frames, up to the next with this action.
    async fn until(&mut self, action: &str) -> Result<()> {
        let read = async {
            loop {
                let message: Value = serde_json::from_str(&self.connection.frame().await?)?;
                self.apply(&message["result"])?;
                if message["result"]["action"] == action {
                    return Ok(());
                }
            }
        };
        let read = tokio::time::timeout(PATIENCE, read).await;
        read.map_err(|_| format!("no {action} came within {PATIENCE:?}"))?
    }

    fn apply(&mut self, frame: &Value) -> Result<()> {
        let result = self.results.get_mut(&frame["id"].to_string());
        match (frame["action"].as_str(), result) {
            (Some("CHECKPOINT"), _) => {}
            (Some("READY"), Some(result)) => result.is_ready = true,
            (Some("ROWS"), Some(result)) => {
                for change in frame["changes"].as_array().into_iter().flatten() {
                    let record = change["record"].to_string();
                    match change.get("result") {
                        Some(row) => result.rows.insert(record, row.clone()),
                        None => result.rows.remove(&record),
                    };
                }
            }
            _ => return Err(format!("an unexpected frame came: {frame}").into()),
        }
        Ok(())
    }

    /// Fails unless each result has rows, and they are those of its SELECT.
    pub async fn check(&self, root: &mut Connection) -> Result<()> {
        for LiveResult { select, rows, .. } in self.results.values() {
            let selected = root.query(select, json!({})).await?;
            let by_id = |row: &Value| (row["id"].to_string(), row.clone());
            let selected: BTreeMap<_, _> = selected.as_array().into_iter().flatten().map(by_id).collect();
            if rows.is_empty() || *rows != selected {
                return Err(format!("{select} gives {selected:?}, and its live result is {rows:?}").into());
            }
        }
        Ok(())
    }
}
