//! Several nodes on one log in a real PostgreSQL.

mod builds;
mod commits;
mod joining;
mod moving;
mod outage;
mod relay;
mod sharing;
mod standby;
mod transfers;
mod views;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::cli_support::{Ended, command, finish, folder};
use crate::support::postgres::Database;
use crate::support::replica::{Held, Replica};
use crate::support::{Client, Daemon, eventually};

/// Long enough that a loaded machine fails no write.
const PATIENT: &str = "timeout = '80s'";

fn database() -> Database {
    Database::new("").for_log()
}

/// `more` is further keys of `[cluster]`, and then any other sections.
fn config(url: &str, more: &str) -> String {
    format!("[cluster]\nurl = '{url}'\n{more}\n")
}

async fn node(database: &Database, more: &str) -> Daemon {
    Daemon::with_config(&config(&database.url(), &format!("{PATIENT}\n{more}"))).await
}

async fn nodes<const N: usize>(database: &Database, more: &str) -> [Daemon; N] {
    join_all((0..N).map(|_| node(database, more)))
        .await
        .try_into()
        .ok()
        .unwrap()
}

/// A command in a new folder with this config.
async fn lqrouter(config: &str, arguments: &[&str]) -> Ended {
    finish(&mut command(folder(&[("config.toml", config)]).path(), arguments), "").await
}

/// The last entry of a query, whether or not it failed.
async fn attempt(client: &mut Client, query: &str) -> Value {
    client
        .must("query", json!([query]))
        .await
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap()
}

/// Subscribes or resumes, checks the result against its SELECT, and gives it with the records that were sent.
async fn hold(daemon: &Daemon, held: Held) -> (Held, Vec<Value>) {
    let (mut client, mut replica) = (daemon.root().await, Replica::default());
    client.hello().await;
    replica.subscribe(&mut client, held).await;
    let frames = replica.verify(&mut client).await;
    let changes = frames.iter().filter_map(|frame| frame["changes"].as_array()).flatten();
    (
        replica.disconnect().remove(0),
        changes.map(|change| change["record"].clone()).collect(),
    )
}

async fn until_ready(daemon: &Daemon, status: u16, reason: &str) {
    eventually(reason, async || {
        let (found, _, body) = daemon.http("GET /ready", &[], b"").await;
        found == status && String::from_utf8(body).unwrap().contains(reason)
    })
    .await;
}
