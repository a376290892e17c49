//! A client's copy of one connection's SYNC results, kept strictly as docs/subscriptions.md says.

use std::collections::BTreeMap;

use diff_match_patch_rs::{Compat, DiffMatchPatch};
use serde_json::{Value, json};

use super::Client;

/// What breaks the protocol, led by the name of the guarantee.
pub type Verdict<T = ()> = Result<T, String>;

#[derive(Default)]
pub struct Replica {
    /// By subscription id.
    pub results: BTreeMap<String, Held>,
    pub checkpoint: u64,
}

/// One query's result. It outlives its connection.
#[derive(Clone, Debug, Default)]
pub struct Held {
    pub query: String,
    /// Each record with its result.
    pub rows: Vec<(Value, Value)>,
    /// What to resume with, and the versionstamp of that.
    pub since: Value,
    pub versionstamp: u64,
    /// The reason that a `RESET` may give now.
    pub may_reset: Option<&'static str>,
    /// For a query in SQL: whether it has an order.
    sql_order: Option<bool>,
    /// Set while it is ready.
    handle: Option<Value>,
    buffer: Vec<Value>,
}

impl Held {
    pub fn new(query: &str) -> Self {
        Self {
            query: query.into(),
            ..Self::default()
        }
    }

    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub fn in_sql(query: &str, is_ordered: bool) -> Self {
        Self {
            sql_order: Some(is_ordered),
            ..Self::new(query)
        }
    }

    pub fn is_ready(&self) -> bool {
        self.handle.is_some()
    }

    /// Leaves subqueries out of account.
    fn is_ordered(&self) -> bool {
        let clauses = self.query.rsplit(')').next().unwrap_or_default();
        self.sql_order.unwrap_or(clauses.contains("ORDER BY"))
    }

    pub fn values(&self) -> Vec<Value> {
        self.rows.iter().map(|(_, result)| result.clone()).collect()
    }

    /// Compares it with what its SELECT gave.
    pub fn check(&self, selected: &Value) -> Verdict {
        let mut both = [
            self.values(),
            selected.as_array().cloned().ok_or("SELECT gave no list")?,
        ];
        if !self.is_ordered() {
            both.iter_mut()
                .for_each(|rows| rows.sort_by_cached_key(Value::to_string));
        }
        let [held, selected] = both.map(Value::from);
        if held == selected {
            return Ok(());
        }
        Err(format!(
            "Exact: `{}` at {}\n    held: {held:.4000}\nselected: {selected:.4000}",
            self.query, self.versionstamp
        ))
    }

    /// The SELECT that it must equal.
    pub fn select(&self) -> String {
        format!("SELECT {}", self.query.replacen("DIFF ", "* ", 1))
    }

    fn apply(&mut self, change: &Value) -> Verdict {
        let (record, is_ordered) = (&change["record"], self.is_ordered());
        let wrong = |why: &str| Err(format!("Complete: {why}: {change} under `{}`", self.query));
        let place = self.rows.iter().position(|(id, _)| id == record);
        let result = match (change["op"].as_str(), place.map(|at| self.rows.remove(at).1)) {
            (Some("leave" | "delete"), Some(_)) if change.get("result").is_none() => return Ok(()),
            (Some("enter"), None) => change["result"].clone(),
            (Some("update"), Some(old)) if self.query.starts_with("DIFF ") => patched(old, &change["result"])?,
            (Some("update"), Some(old)) if is_ordered || old != change["result"] => change["result"].clone(),
            _ => return wrong("the change does not fit what is held"),
        };
        if self.sql_order.is_none() && result.get("id").is_some_and(|id| id != record) {
            return wrong("the result is of another record");
        }
        match change["index"].as_u64().map(|index| index as usize) {
            Some(index) if is_ordered && index <= self.rows.len() => self.rows.insert(index, (record.clone(), result)),
            None if !is_ordered => self.rows.push((record.clone(), result)),
            _ => return wrong("its index is missing, needless or out of range"),
        }
        Ok(())
    }
}

fn patched(mut row: Value, patch: &Value) -> Verdict<Value> {
    let mut apply = |operation: &Value| {
        let (path, value) = (operation["path"].as_str()?, operation["value"].clone());
        let (parent, name) = path.rsplit_once('/')?;
        match (operation["op"].as_str()?, row.pointer_mut(parent)?) {
            ("add", Value::Object(object)) => drop(object.insert(name.into(), value)),
            ("add", Value::Array(array)) => array.insert(name.parse().ok()?, value),
            ("remove", Value::Object(object)) => drop(object.remove(name)?),
            ("remove", Value::Array(array)) => drop(array.remove(name.parse().ok()?)),
            ("replace", _) => *row.pointer_mut(path)? = value,
            ("change", _) => {
                let (differ, text) = (DiffMatchPatch::new(), row.pointer_mut(path)?);
                let patches = differ.patch_from_text::<Compat>(value.as_str()?).ok()?;
                *text = differ.patch_apply(&patches, text.as_str()?).ok()?.0.into();
            }
            _ => return None,
        }
        Some(())
    };
    let applied = patch
        .as_array()
        .and_then(|operations| operations.iter().try_for_each(&mut apply));
    applied
        .ok_or_else(|| format!("Exact: the patch {patch} does not fit {row}"))
        .map(|()| row)
}

impl Replica {
    /// Subscribes, or resumes if the result has a cursor. Gives the subscription's id.
    pub async fn subscribe(&mut self, client: &mut Client, held: Held) -> String {
        let statement = format!("LIVE SELECT {} SYNC SINCE $since", held.query);
        let id = client
            .run_with(&statement, json!({ "since": held.since }))
            .await
            .as_str()
            .unwrap()
            .to_owned();
        self.results.insert(id.clone(), held);
        id
    }

    /// What is left when the connection is gone.
    pub fn disconnect(&mut self) -> Vec<Held> {
        let results = std::mem::take(self).results.into_values();
        results
            .map(|held| Held {
                handle: None,
                buffer: Vec::new(),
                ..held
            })
            .collect()
    }

    /// Takes one notification. Says whether it was a checkpoint.
    pub fn take(&mut self, frame: &Value) -> Verdict<bool> {
        if frame["action"] == "CHECKPOINT" {
            return self.take_checkpoint(frame).map(|()| true);
        }
        let id = frame["id"].as_str().unwrap_or_default();
        let held = self
            .results
            .get_mut(id)
            .ok_or_else(|| format!("Ready: a frame of no subscription: {frame}"))?;
        match (frame["action"].as_str(), frame["changes"].as_array()) {
            (Some("ROWS"), Some(changes)) => held.buffer.extend_from_slice(changes),
            (Some("READY"), _) => held.handle = Some(frame["handle"].clone()),
            (Some("RESET"), _) if held.may_reset.is_some_and(|reason| frame["reason"] == reason) => {
                *held = Held {
                    sql_order: held.sql_order,
                    ..Held::new(&held.query)
                }
            }
            (Some("KILLED"), _) if frame["reason"] == "KILLED" => drop(self.results.remove(id)),
            _ => return Err(format!("Resumable: needless {frame} under `{}`", held.query)),
        }
        Ok(false)
    }

    fn take_checkpoint(&mut self, frame: &Value) -> Verdict {
        let at = frame["versionstamp"]
            .as_u64()
            .ok_or("a checkpoint with no versionstamp")?;
        let ready = self.results.values().filter(|held| held.is_ready());
        let reached = ready.map(|held| held.versionstamp).fold(self.checkpoint, u64::max);
        if at < reached {
            return Err(format!("Ordered: a checkpoint at {at} after one at {reached}"));
        }
        self.checkpoint = at;
        for held in self.results.values_mut().filter(|held| held.is_ready()) {
            std::mem::take(&mut held.buffer)
                .iter()
                .try_for_each(|change| held.apply(change))?;
            held.since = json!({ "handle": held.handle, "cursor": frame["cursor"] });
            (held.versionstamp, held.may_reset) = (at, None);
        }
        Ok(())
    }

    /// Whether checkpoints have brought every result to `versionstamp`.
    pub fn has_reached(&self, versionstamp: u64) -> bool {
        self.checkpoint >= versionstamp
            && self
                .results
                .values()
                .all(|held| held.is_ready() && held.versionstamp == self.checkpoint)
    }

    /// Reads until every result is ready and current. Gives the frames, without checkpoints.
    pub async fn catch_up(&mut self, client: &mut Client) -> Vec<Value> {
        let mut frames = Vec::new();
        for is_waiting in [false, true] {
            if is_waiting {
                client.must("wait", json!([])).await;
            }
            while !client.inbox.is_empty() || !self.has_reached(0) {
                let frame = client.notification().await;
                if !self.take(&frame).unwrap_or_else(|fault| panic!("{fault}")) {
                    frames.push(frame);
                }
            }
        }
        frames
    }

    /// Catches up, and compares every result with its SELECT. Nothing may be written meanwhile.
    pub async fn verify(&mut self, client: &mut Client) -> Vec<Value> {
        let frames = self.catch_up(client).await;
        for held in self.results.values() {
            held.check(&client.run(&held.select()).await)
                .unwrap_or_else(|fault| panic!("{fault}"));
        }
        frames
    }
}
