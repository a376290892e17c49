//! Ordinary rules and statements show no more than they say, and lose nothing.

mod computed;
mod hidden_rows;
mod missing_identity;
mod text_paths;
mod variables;

use serde_json::{Value, json};

use crate::support::Client;

/// Each statement's status and result, without the time that it took.
async fn outcomes(client: &mut Client, query: &str) -> Value {
    let entries = client.must("query", json!([query])).await;
    entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| json!([entry["status"], entry["result"]]))
        .collect()
}

/// The results of the notifications so far.
async fn notified(client: &mut Client) -> Value {
    crate::support::column(&client.settle().await, "result")
}
