//! One run: sets up a namespace of its own, subscribes, writes, waits for the stragglers and cleans up.
//! It all happens on one thread, to leave the others to the server.

use ahash::AHashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::LocalSet;

use super::connection::last_result;
use super::drive::{Listener, drive, parse};
use super::workload::{self, fill, unmatched_row};
use super::{Connection, Load, Report, Target, Workload};
use crate::error::{Cause, Error, Result};
use crate::protocol::{Action, FRAMES_VERSION, Method};
use crate::value::{RecordId, Text};

const OPENED_AT_ONCE: usize = 32;

pub fn run(target: &Target, load: &Load) -> Result<Report> {
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::invalid)?;
    LocalSet::new().block_on(&runtime, async {
        let namespace = format!("bench_{}", RecordId::random_key());
        let (mut root, token) = Connection::root(target, &namespace).await?;
        let key = format!("{}{}", RecordId::random_key(), RecordId::random_key());
        let report = async {
            load.workload.define(&mut root, &key, load.subscriptions).await?;
            fill(&mut root, "item", load.rows, unmatched_row).await?;
            let listeners = subscribe(target, load, &namespace, &token, &key).await?;
            let writers = stream::iter(0..load.writers)
                .map(|number| Connection::with_token(load.url(target, number), &token, &namespace))
                .buffered(OPENED_AT_ONCE);
            drive(load, listeners, writers.try_collect().await?).await
        };
        let report = tokio::select! {
            report = report => report,
            _ = tokio::signal::ctrl_c() => Err(Error::new(Cause::Interrupted, "Interrupted")),
        };
        // The first connection has not answered a ping for the whole run, and may be gone.
        let removed = async {
            let (mut root, _) = Connection::root(target, &namespace).await?;
            root.query(&format!("REMOVE NAMESPACE {namespace}"), json!({})).await
        };
        if let Err(error) = removed.await {
            eprintln!("lqrouter: could not remove the namespace {namespace}: {error}");
        }
        report
    })
}

async fn subscribe(
    target: &Target,
    load: &Load,
    namespace: &str,
    root_token: &str,
    key: &str,
) -> Result<Vec<Listener>> {
    let Load {
        workload,
        subscriptions,
        ..
    } = *load;
    let connections = match workload {
        Workload::None => 0,
        _ if workload.has_users() => subscriptions,
        _ => load.connections.min(subscriptions),
    };
    let retrying = Mutex::new(());
    let open = async |first: u32| {
        let token = if workload.has_users() {
            workload::user_token(namespace, key, first)
        } else {
            root_token.into()
        };
        let mut connection = Connection::with_token(load.url(target, first), &token, namespace).await?;
        let numbers: Vec<u32> = (first..subscriptions).step_by(connections as usize).collect();
        let mut unready = if workload == Workload::Window {
            connection
                .call(Method::Hello, json!([FRAMES_VERSION]))
                .await
                .map(|_| numbers.len())?
        } else {
            0
        };
        let queries: Vec<Value> = numbers.iter().map(|number| workload.subscription(*number)).collect();
        let mut count_ready = |action| {
            if action == Action::Ready && unready > 0 {
                unready -= 1;
            }
        };
        let mut replies = connection.call_each(Method::Query, &queries, &mut count_ready).await?;
        // SurrealDB's live queries on one table conflict with each other.
        for (reply, query) in replies.iter_mut().zip(queries.chunks(1)) {
            while last_result(reply).is_err_and(|error| error.message().contains("can be retried")) {
                let _alone = retrying.lock().await;
                *reply = connection
                    .call_each(Method::Query, query, &mut count_ready)
                    .await?
                    .remove(0);
            }
        }
        while unready > 0 {
            if parse::<IgnoredAny>(&connection.frame().await?)?.action == Action::Ready {
                unready -= 1;
            }
        }
        let mut by_id = AHashMap::new();
        for (reply, number) in replies.iter().zip(numbers) {
            let id = last_result(reply)?;
            by_id.insert(Text::from(id.as_str().unwrap_or_default()), number);
        }
        Ok((connection, by_id))
    };
    stream::iter(0..connections)
        .map(open)
        .buffer_unordered(OPENED_AT_ONCE)
        .try_collect()
        .await
}
