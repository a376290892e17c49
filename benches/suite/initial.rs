//! Streams an initial result of 100,000 rows, again and again, while other subscribers are served.

use std::time::Instant;

use lqrouter::bench::{Connection, fill};
use lqrouter::protocol::json::Notification;
use lqrouter::protocol::{Action, FRAMES_VERSION, Method};
use serde_json::{Value, json};

use crate::servers::{Kind, Server};
use crate::{Result, block_on, median};

const ROWS: u32 = 100_000;
const OTHERS: &str = "--workload keyed --subscriptions 1000 --rate 1000 --duration 5s";

pub fn run() -> Result<()> {
    let server = Server::start(Kind::Lqrouter)?;
    block_on(async {
        let (mut root, _) = Connection::root(&server.target, "initial").await?;
        Ok(fill(
            &mut root,
            "item",
            ROWS,
            |n| json!({ "id": n, "text": format!("{n:0180}") }),
        )
        .await?)
    })?;
    let alone = server.drive(OTHERS)?;
    let (beside, streams) = server.drive_while(OTHERS, || block_on(stream(&server)))?;
    let (times, frames): (Vec<f64>, Vec<Vec<usize>>) = streams.into_iter().unzip();
    let largest = frames.iter().flatten().max().ok_or("no frames")?;
    println!(
        "- {} results of {ROWS} rows, one after another: a median of {:.2} s each, in {} frames of at most {} kB",
        times.len(),
        median(times.clone()),
        frames[0].len(),
        largest / 1000
    );
    for (name, report) in [("alone", alone), ("meanwhile", beside)] {
        println!(
            "- `{OTHERS}` {name}: p50 {:.2} ms, p99 {:.2} ms, max {:.2} ms",
            report.delay_p50_ms, report.delay_p99_ms, report.delay_max_ms
        );
    }
    Ok(())
}

/// The seconds until `READY`, and the size of each `ROWS` frame.
async fn stream(server: &Server) -> Result<(f64, Vec<usize>)> {
    let (mut reader, _) = Connection::root(&server.target, "initial").await?;
    reader.call(Method::Hello, json!([FRAMES_VERSION])).await?;
    let (started, mut sizes, mut rows) = (Instant::now(), Vec::new(), 0);
    reader.query("LIVE SELECT * FROM item SYNC", json!({})).await?;
    loop {
        let text = reader.frame().await?;
        let notification = Notification::<Value>::decode(&text)?;
        match notification.action {
            Action::Rows => {
                sizes.push(text.len());
                rows += notification.changes.len();
            }
            Action::Checkpoint => {}
            Action::Ready if rows == ROWS as usize => return Ok((started.elapsed().as_secs_f64(), sizes)),
            _ => return Err(format!("after {rows} rows came {text:.200}").into()),
        }
    }
}
