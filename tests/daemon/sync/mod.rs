//! SYNC, resume, the commit feed and slow readers, one scenario at a time.

mod changes;
mod explain;
mod results;
mod resume;
mod slow;
mod work;

use serde_json::Value;

use crate::support::Client;
use crate::support::replica::{Held, Replica};

/// A connection that holds these queries, with their first rows read.
async fn holding(mut client: Client, queries: &[&str]) -> (Client, Replica) {
    let mut replica = Replica::default();
    client.hello().await;
    for query in queries {
        replica.subscribe(&mut client, Held::new(query)).await;
    }
    replica.catch_up(&mut client).await;
    (client, replica)
}

/// The changes in these frames, such as `enter item:1`, and any `RESET` with its reason.
fn told(frames: &[Value]) -> Vec<String> {
    let words = |a: &Value, b: &Value| format!("{} {}", a.as_str().unwrap(), b.as_str().unwrap());
    let each = frames.iter().flat_map(|frame| match frame["changes"].as_array() {
        Some(changes) => {
            let verb = if frame["action"] == "ROWS" { "op" } else { "action" };
            changes
                .iter()
                .map(|change| words(&change[verb], &change["record"]))
                .collect()
        }
        None => Vec::from_iter(frame.get("reason").map(|reason| words(&frame["action"], reason))),
    });
    each.collect()
}
