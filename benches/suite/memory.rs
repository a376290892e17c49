//! How much the server's resident memory grows with each subscription and each idle connection.

use lqrouter::bench::{Connection, Workload};
use lqrouter::protocol::Method;
use serde_json::json;

use crate::servers::{Kind, Server};
use crate::{Result, block_on};

const CONNECTIONS: u32 = 5000;
const SUBSCRIPTIONS: u32 = 100_000;

pub fn run() -> Result<()> {
    block_on(async {
        let server = Server::start(Kind::Lqrouter)?;
        let (mut root, token) = Connection::root(&server.target, "memory").await?;
        root.query("DEFINE TABLE item", json!({})).await?;

        let (before, mut connections) = (server.resident()?, Vec::new());
        for _ in 0..CONNECTIONS {
            connections.push(Connection::with_token(&server.target.url, &token, "memory").await?);
        }
        let connected = server.resident()?;
        println!(
            "- {:.1} kB for each of {CONNECTIONS} idle, signed-in connections (target at most 20)",
            (connected - before) / f64::from(CONNECTIONS) / 1e3
        );

        for (first, connection) in (0..100).zip(&mut connections) {
            let queries: Vec<_> = (first..SUBSCRIPTIONS)
                .step_by(100)
                .map(|number| Workload::Keyed.subscription(number))
                .collect();
            connection.call_each(Method::Query, &queries, drop).await?;
        }
        let subscribed = server.resident()?;
        if root.query("INFO FOR LIVE", json!({})).await?["total_subscriptions"] != SUBSCRIPTIONS {
            return Err("not every subscription was opened".into());
        }
        println!(
            "- {:.2} kB for each of {SUBSCRIPTIONS} keyed subscriptions (target at most 2)",
            (subscribed - connected) / f64::from(SUBSCRIPTIONS) / 1e3
        );
        Ok(())
    })
}
