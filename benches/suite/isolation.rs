//! How long well-behaved subscribers wait beside each kind of bad neighbour, and what the server's memory comes to.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use lqrouter::bench::{Connection, fill};
use lqrouter::protocol::{self, Method};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::servers::{Kind, Server};
use crate::{Result, block_on};

/// A debug build only shows that the benchmark works.
const SHRINK: u32 = if cfg!(debug_assertions) { 50 } else { 1 };
const NAMESPACE: &str = "isolation";
/// A neighbour begins once the others are under way, and keeps it up or keeps its sockets until they are done.
const HEAD_START: Duration = Duration::from_secs(2);
const SPELL: Duration = Duration::from_secs(7);

pub fn run() -> Result<()> {
    println!("| Neighbour | p50 | p99 | Longest (target under 1 s) | Peak memory |\n|---|---|---|---|---|");
    beside("None", async |_| Ok(()))?;
    beside(
        "A reader that stops with 500 MB due, and then catches up",
        stalled_reader,
    )?;
    beside(
        "2,000 queries that no index serves, with 100 commits of 1,000 rows",
        unindexed_queries,
    )?;
    beside("Flows that panic", panicking_flows)?;
    beside(
        "2,000 pipelined requests for 1 MB each, with no reply read",
        unread_replies,
    )?;
    beside("128 pipelined queries that never end", endless_queries)?;
    beside("Bad passwords from 1,000 connections", bad_passwords)?;
    beside("5,000 sockets that say nothing", silent_sockets)?;
    beside("One statement that updates 100,000 watched rows", large_update)
}

fn beside(name: &str, neighbour: impl AsyncFnOnce(&mut Scene) -> Result<()>) -> Result<()> {
    let server = Arc::new(Server::start_with(
        Kind::Lqrouter,
        &[("LQROUTER_FAILPOINT", "flow.broken:1")],
    )?);
    let others = format!(
        "--workload keyed --subscriptions {0} --rate {0} --duration 10s",
        1000 / SHRINK
    );
    let report = block_on(async {
        let (mut root, _) = Connection::root(&server.target, NAMESPACE).await?;
        root.query(
            "DEFINE TABLE item PERMISSIONS FULL; DEFINE TABLE broken PERMISSIONS FULL",
            json!({}),
        )
        .await?;
        fill(&mut root, "item", 100_000 / SHRINK, |n| json!({ "id": n, "n": n })).await?;
        let server = server.clone();
        let mut scene = Scene {
            url: server.target.url.clone(),
            root,
        };
        let driven = tokio::task::spawn_blocking(move || server.drive(&others));
        sleep(HEAD_START).await;
        neighbour(&mut scene).await?;
        driven.await?
    })?;
    println!(
        "| {name} | {:.1} ms | {:.1} ms | {:.0} ms | {:.0} MB |",
        report.delay_p50_ms,
        report.delay_p99_ms,
        report.delay_max_ms,
        server.peak_resident()? / 1e6
    );
    if report.delay_max_ms < 1000.0 {
        Ok(())
    } else {
        Err("that neighbour delayed the others by a second".into())
    }
}

struct Scene {
    url: String,
    root: Connection,
}

impl Scene {
    async fn run(&mut self, query: &str) -> Result<Value> {
        Ok(self.root.query(query, json!({})).await?)
    }

    async fn user(&mut self) -> Result<Connection> {
        let token = self.root.call(Method::Token, json!(["user:1"])).await?;
        Ok(Connection::with_token(&self.url, token.as_str().ok_or("no token")?, NAMESPACE).await?)
    }

    /// Sends one query again and again for as long as the socket takes it, and reads nothing.
    async fn pipeline(&mut self, query: &str, count: u32) -> Result<()> {
        let mut user = self.user().await?;
        for_a_spell(async {
            for id in 0..count {
                user.send(protocol::json::request(id as usize, &Method::Query, [query]))
                    .await?;
            }
            std::future::pending().await
        })
        .await
    }
}

async fn for_a_spell(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::time::timeout(SPELL, work).await.unwrap_or(Ok(()))
}

/// Reads the notifications of the rows from 0 up, and fails if one is out of place.
async fn read_rows(reader: &mut Connection, count: u32) -> Result<()> {
    for n in 0..count {
        let frame = reader.frame().await?;
        if !frame.contains(&format!(r#""record":"item:{n}""#)) {
            return Err(format!("in place of row {n} came {:.200}", frame.as_str()).into());
        }
    }
    Ok(())
}

async fn stalled_reader(scene: &mut Scene) -> Result<()> {
    let (mut reader, rows) = (scene.user().await?, 5000 / SHRINK);
    reader.query("LIVE SELECT VALUE pad FROM item", json!({})).await?;
    for n in 0..rows {
        scene
            .run(&format!(
                "UPDATE item:{n} SET pad = string::repeat('x', 100000) RETURN NONE"
            ))
            .await?;
    }
    read_rows(&mut reader, rows).await
}

async fn unindexed_queries(scene: &mut Scene) -> Result<()> {
    let mut user = scene.user().await?;
    let queries = (0..2000 / SHRINK).map(|n| format!("LIVE SELECT id FROM item WHERE n + {n} = -1;"));
    user.query(&queries.collect::<String>(), json!({})).await?;
    for first in (0..100_000 / SHRINK).step_by(1000) {
        scene
            .run(&format!("UPDATE item:{first}..{} SET n += 1 RETURN NONE", first + 1000))
            .await?;
        sleep(SPELL / 100).await;
    }
    // They must have been there to the end.
    scene.run("UPDATE item:0 SET n = -1").await?;
    read_rows(&mut user, 1).await
}

async fn panicking_flows(scene: &mut Scene) -> Result<()> {
    let mut user = scene.user().await?;
    for _ in 0..10 {
        user.query("LIVE SELECT * FROM broken", json!({})).await?;
        scene.run("CREATE broken").await?;
        if !user.frame().await?.contains("FAILED") {
            return Err("the flow did not fail".into());
        }
        sleep(SPELL / 10).await;
    }
    Ok(())
}

async fn unread_replies(scene: &mut Scene) -> Result<()> {
    scene.pipeline("string::repeat('x', 1000000)", 2000).await
}

async fn endless_queries(scene: &mut Scene) -> Result<()> {
    scene.pipeline("FOR $n IN 0..9223372036854775807 {}", 128).await
}

async fn bad_passwords(scene: &mut Scene) -> Result<()> {
    let guess = async |_| -> Result<()> {
        let mut guesser = Connection::open(&scene.url).await?;
        loop {
            let params = json!([{ "user": "root", "pass": "guess" }]);
            guesser
                .send(protocol::json::request(1, &Method::Signin, params))
                .await?;
            guesser.frame().await?;
        }
    };
    for_a_spell(async { try_join_all((0..1000 / SHRINK).map(guess)).await.map(drop) }).await
}

async fn silent_sockets(scene: &mut Scene) -> Result<()> {
    let (address, mut held) = (scene.url.split('/').nth(2).ok_or("no address")?, Vec::new());
    for _ in 0..2500 / SHRINK {
        held.push((TcpStream::connect(address).await?, Connection::open(&scene.url).await?));
    }
    for_a_spell(std::future::pending()).await
}

async fn large_update(scene: &mut Scene) -> Result<()> {
    let mut reader = scene.user().await?;
    reader.query("LIVE SELECT * FROM item", json!({})).await?;
    scene.run("UPDATE item SET n += 1 RETURN NONE").await?;
    read_rows(&mut reader, 100_000 / SHRINK).await
}
