//! A deploy: SIGTERM with 10,000 users connected, and then all of them back at once while writes go on.
//! `DEPLOY_CLIENTS` sets another number.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use lqrouter::bench::Connection;
use lqrouter::protocol::json::Notification;
use lqrouter::protocol::{Action, FRAMES_VERSION, Method, RowOp};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::servers::{Kind, Server};
use crate::{Result, block_on, median};

const ROWS_EACH: usize = 20;
const SCHEMA: &str = "DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth;
    DEFINE INDEX by_owner ON item FIELDS owner, n;
    DEFINE ACCESS account ON DATABASE TYPE RECORD";
const QUERY: &str = "LIVE SELECT * FROM item ORDER BY n LIMIT 50 SYNC SINCE $since";
const BETWEEN_WRITES: Duration = Duration::from_millis(10);

pub fn run() -> Result<()> {
    let clients = std::env::var("DEPLOY_CLIENTS").map_or(Ok(10_000), |text| text.parse())?;
    let mut server = Server::start(Kind::Lqrouter)?;
    let tokens = block_on(prepare(&server, clients))?;
    let mut positions = vec![Value::Null; clients];
    for wave in ["starting afresh", "resuming"] {
        server.terminate()?;
        server = server.succeed()?;
        positions = block_on(come_back(&server, wave, &tokens, &positions))?;
    }
    Ok(())
}

/// Gives each user's token.
async fn prepare(server: &Server, clients: usize) -> Result<Vec<String>> {
    let (mut root, _) = Connection::root(&server.target, "deploy").await?;
    root.query(SCHEMA, json!({})).await?;
    let fill = format!(
        "FOR $n IN 0..{ROWS_EACH} {{ CREATE type::record('item', [$user, $n])
            SET owner = type::record('user', $user), n = $n, text = string::repeat('x', 150) RETURN NONE }}"
    );
    let fills: Vec<_> = (0..clients).map(|user| json!([fill, { "user": user }])).collect();
    root.call_each(Method::Query, &fills, drop).await?;
    let users: Vec<_> = (0..clients).map(|user| json!([format!("user:{user}")])).collect();
    let tokens = root.call_each(Method::Token, &users, drop).await?;
    Ok(tokens
        .iter()
        .map(|token| token.as_str().unwrap_or_default().into())
        .collect())
}

/// Connects everybody at once, then drains the server. Gives what each client would resume with.
async fn come_back(server: &Server, wave: &str, tokens: &[String], positions: &[Value]) -> Result<Vec<Value>> {
    let target = server.target.clone();
    let (mut writer, _) = Connection::root(&target, "deploy").await?;
    writer
        .query(
            "UPDATE item SET text = rand::string(150) WHERE n = 0 RETURN NONE",
            json!({}),
        )
        .await?;
    drop(writer);
    // On a thread of its own, so that its delays are the server's and not this process's.
    let ((stop, stopped), clients) = (std::sync::mpsc::channel::<()>(), tokens.len());
    let (ready, is_ready) = std::sync::mpsc::channel();
    let writing = std::thread::spawn(move || {
        block_on(async {
            let ((mut writer, _), mut delays) = (Connection::root(&target, "deploy").await?, Vec::new());
            ready.send(())?;
            while delays.is_empty() || stopped.recv_timeout(BETWEEN_WRITES).is_err() {
                let (sent, user) = (Instant::now(), delays.len() % clients);
                writer
                    .query(&format!("UPDATE item:[{user}, 1] SET edits += 1"), json!({}))
                    .await?;
                delays.push(sent.elapsed().as_secs_f64() * 1e3);
            }
            Ok(delays)
        })
    });
    is_ready.recv()?;
    let started = Instant::now();
    // A task each: within one, tokio's budget would let only a few of them get on in each pass over all.
    let each = tokens.iter().zip(positions);
    let each = each.map(|(token, since)| tokio::spawn(join(server.target.url.clone(), token.clone(), since.clone())));
    let joined: Vec<_> = try_join_all(each).await?.into_iter().collect::<Result<_>>()?;
    let (seconds, resident) = (started.elapsed().as_secs_f64(), server.resident()?);
    stop.send(())?;
    let delays = writing.join().map_err(|_| "the writer panicked")??;
    println!(
        "- {clients} clients with {ROWS_EACH} rows each, {wave}: all ready after {seconds:.2} s, in {:.0} MB. Meanwhile {} writes took a median of {:.1} ms and at most {:.0} ms",
        resident / 1e6,
        delays.len(),
        median(delays.clone()),
        delays.iter().copied().fold(0.0, f64::max)
    );

    let (connections, positions): (Vec<_>, Vec<_>) = joined.into_iter().unzip();
    let signalled = Instant::now();
    server.terminate()?;
    let closing = connections.into_iter().map(|mut connection| {
        tokio::spawn(async move {
            while connection.frame().await.is_ok() {}
            signalled.elapsed().as_secs() as usize
        })
    });
    let closes = try_join_all(closing).await?;
    let seconds = 0..=closes.iter().copied().max().unwrap_or(0);
    let counts: Vec<_> = seconds
        .map(|second| closes.iter().filter(|at| **at == second).count())
        .collect();
    println!("- Closes in each second after SIGTERM: {counts:?}");
    Ok(positions)
}

/// Subscribes and reads up to the first checkpoint of its result. Gives what to resume with.
async fn join(url: String, token: String, since: Value) -> Result<(Connection, Value)> {
    let mut connection = Connection::with_token(&url, &token, "deploy").await?;
    connection.call(Method::Hello, json!([FRAMES_VERSION])).await?;
    connection.query(QUERY, json!({ "since": since })).await?;
    let (mut handle, mut entered) = (Value::Null, 0);
    loop {
        let text = connection.frame().await?;
        let notification = Notification::<IgnoredAny>::decode(&text)?;
        let expected = if since.is_null() { ROWS_EACH } else { 0 };
        match notification.action {
            Action::Rows => {
                entered += notification
                    .changes
                    .iter()
                    .filter(|change| change.op == RowOp::Enter)
                    .count()
            }
            Action::Checkpoint if handle.is_null() => {}
            Action::Checkpoint => return Ok((connection, json!({ "handle": handle, "cursor": notification.cursor }))),
            Action::Ready if entered == expected => handle = notification.handle.into(),
            _ => return Err(format!("after {entered} rows came {text:.200}").into()),
        }
    }
}
