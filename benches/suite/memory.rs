//! How much the server's resident memory grows with each idle connection and each subscription, and how fast those open.

use lqrouter::bench::{Connection, Workload};
use lqrouter::protocol::Method;
use serde_json::json;

use crate::servers::{Kind, Server};
use crate::{Result, block_on};

const CONNECTIONS: u32 = 5000;
const SUBSCRIPTIONS: u32 = 100_000;
/// As in `lqrouter bench`.
const SUBSCRIBING_CONNECTIONS: u32 = 100;

/// What it took to open many subscriptions.
pub struct Opening {
    pub kilobytes_each: f64,
    pub per_second_of_cpu: f64,
}

pub fn run() -> Result<()> {
    let server = Server::start(Kind::Lqrouter)?;
    block_on(async {
        let (_root, token) = Connection::root(&server.target, "memory").await?;
        let before = server.resident()?;
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            connections.push(Connection::with_token(&server.target.url, &token, "memory").await?);
        }
        println!(
            "- {:.1} kB for each of {CONNECTIONS} idle, signed-in connections (target at most 20)",
            (server.resident()? - before) / f64::from(CONNECTIONS) / 1e3
        );
        let opening = open(&server, Workload::Keyed, SUBSCRIPTIONS).await?;
        println!(
            "- {:.2} kB for each of {SUBSCRIPTIONS} keyed subscriptions (target at most 2)",
            opening.kilobytes_each
        );
        Ok(())
    })
}

/// Opens `count` subscriptions, and closes them again.
pub async fn open(server: &Server, workload: Workload, count: u32) -> Result<Opening> {
    let (mut root, token) = Connection::root(&server.target, "memory").await?;
    root.query("DEFINE TABLE item", json!({})).await?;
    let mut connections = Vec::new();
    for _ in 0..SUBSCRIBING_CONNECTIONS {
        connections.push(Connection::with_token(&server.target.url, &token, "memory").await?);
    }

    server.until_idle();
    let resident_before = server.resident()?;
    let cpu_before = server.cpu();
    for (first, connection) in (0..).zip(&mut connections) {
        let numbers = (first..count).step_by(SUBSCRIBING_CONNECTIONS as usize);
        let queries: Vec<_> = numbers.map(|number| workload.subscription(number)).collect();
        connection.call_each(Method::Query, &queries, drop).await?;
    }
    server.until_idle();
    let opening = Opening {
        kilobytes_each: (server.resident()? - resident_before) / f64::from(count) / 1e3,
        per_second_of_cpu: f64::from(count) / (server.cpu() - cpu_before).as_secs_f64(),
    };

    let opened = &root.query("INFO FOR LIVE", json!({})).await?["total_subscriptions"];
    if *opened != count {
        return Err(format!("of {count} subscriptions, {opened} are open").into());
    }
    Ok(opening)
}
