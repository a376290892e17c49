//! What `EXPLAIN LIVE` says of a query is compared with the work that the query then takes.
//!
//! Each query runs under several random schemas. `SEED` picks them, and `ROUNDS` says how many.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::chat::{RULES, Schema, new_member, new_message};
use super::for_each;
use super::work::{App, Change};
use crate::support::setting;

/// The messages of room 2, which no viewer may see. Only a scan reads so many rows.
const HIDDEN: usize = 300;

const QUERIES: &[&str] = &[
    "* FROM message",
    "id, body FROM message WHERE room = room:0",
    "id, body FROM message WHERE room IN [room:0, room:1] AND at > 20",
    "id, body FROM message WHERE at % 2 = 0",
    "id, body FROM message WHERE room.name = '0'",
    "id, body FROM message WHERE author = $auth OR room = room:0",
    "id, body FROM message WHERE room IN fn::my_rooms()",
    "id, at, author.name AS by FROM message WHERE room = room:0 ORDER BY at DESC LIMIT 3",
    "id, at FROM message ORDER BY at DESC LIMIT 3",
    "id, likes FROM message WHERE room = room:0 ORDER BY likes DESC",
    "id, count(SELECT id FROM reaction WHERE message = $parent.id) AS reactions FROM message WHERE room = room:0",
    "room, count() AS messages, math::max(at) AS last FROM message GROUP BY room",
    "array::len(array::distinct(likes)) AS kinds FROM message WHERE room = room:0 GROUP ALL",
    "id, (SELECT body, at FROM message WHERE room = $parent.id ORDER BY at DESC LIMIT 1) AS latest FROM room",
    "room, count(SELECT id FROM message WHERE room = $parent.room AND at > $parent.last_read) AS unread
    FROM member WHERE user = $auth",
];

#[derive(Debug)]
struct Case {
    query: &'static str,
    schema: Schema,
    has_index: bool,
}

/// Users 0 and 1 have the same rights.
async fn chat(case: &Case) -> App {
    let mut app = case.schema.start().await;
    if !case.has_index {
        app.root.run("REMOVE INDEX by_time ON message").await;
    }
    for (room, messages) in [(0, 25), (1, 5), (2, HIDDEN)] {
        app.post(room, messages).await;
    }
    app.join(0..2, 0).await;
    app
}

/// The operators with this name, those of subqueries included.
fn operators<'a>(plan: &'a Value, name: &str) -> Vec<&'a Value> {
    let inner: Vec<_> = match plan {
        Value::Object(fields) => fields.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    if plan["operator"] == name {
        found.push(plan);
    }
    found.extend(inner.into_iter().flat_map(|part| operators(part, name)));
    found
}

/// The scan of the table that the query selects from.
fn main_scan(explained: &Value) -> &Value {
    let mut operator = &explained["plan"];
    while let Some(input) = operator.get("input") {
        operator = input;
    }
    assert_eq!(operator["operator"], "Scan");
    operator
}

fn check_operators(case: &Case, explained: &Value) {
    let query = case.query;
    let has = |name| !operators(&explained["plan"], name).is_empty();
    let last_clauses = query.rsplit("FROM").next().unwrap();
    assert_eq!(has("TopK"), last_clauses.contains("LIMIT"), "TopK");
    assert_eq!(
        has("Sort"),
        last_clauses.contains("ORDER BY") && !last_clauses.contains("LIMIT"),
        "Sort"
    );
    assert_eq!(has("Subquery"), query.contains("$parent"), "Subquery");
    assert!(has("Aggregate") || !query.contains("GROUP"), "Aggregate");
    assert!(
        has("Link") || !query.contains("author.name") || !case.schema.declares_links,
        "Link"
    );
    for scan in operators(&explained["plan"], "Scan") {
        assert!(
            explained["depends_on"].as_array().unwrap().contains(&scan["table"]),
            "{scan}"
        );
        assert_eq!(scan["rule"] == "none", scan["table"] == "user", "{scan}");
    }
}

/// Also opens the query for both users.
async fn check_read_and_shared(app: &mut App, query: &str, explained: &Value) {
    let first = app.open(0, &[query]).await;
    let scan = main_scan(explained);
    if scan["table"] == "message" {
        let is_scanned = scan["read"]
            .as_array()
            .unwrap()
            .iter()
            .any(|step| step["operation"] == "Iterate Table");
        assert_eq!(is_scanned, first.rows_read >= HIDDEN, "read: {first:?}");
    }
    let second = app.open(1, &[query]).await;
    let is_shared = app.daemon.metric("flows").await == 1.0;
    assert_eq!(explained["shared"], is_shared, "shared");
    assert!(!is_shared || second.rows_read < 10, "shared: {second:?}");
}

async fn check_indexed(app: &mut App, explained: &Value) {
    if main_scan(explained)["table"] == "message" {
        let stray = app
            .cost(&Change::create(
                "message:new",
                "room = room:2, author = user:author, at = 9999",
            ))
            .await;
        assert_eq!(explained["indexed"], stray.candidates == 0, "indexed: {stray:?}");
    }
}

async fn check_columns(app: &mut App, explained: &Value) {
    let scans = ["Scan", "Subquery"]
        .map(|name| operators(&explained["plan"], name))
        .concat();
    for (column, from, to) in [("likes", "3", "99"), ("body", "'hello'", "'edited'")] {
        let reads_it = |scan: &&Value| {
            scan["columns"]
                .as_array()
                .is_none_or(|all| all.contains(&column.into()))
        };
        let is_listed = scans.iter().filter(|scan| scan["table"] == "message").any(reads_it);
        let work = app.cost(&Change::set("message:r0n24", column, from, to)).await;
        assert_eq!(is_listed, work.evaluations > 0, "columns: {column}: {work:?}");
    }
}

async fn check_incremental(app: &mut App, explained: &Value) {
    assert_eq!(explained["incremental"], !explained["reruns"].is_string(), "reruns");
    let changes = [
        new_message(0),
        // More rows leave than a window has in reserve.
        Change::set("message:r0n10..=r0n24", "room", "room:0", "room:3"),
        Change::create("reaction:new", "message = message:r0n24"),
        new_member(0, 1),
        Change::set("room:1", "public", "false", "true"),
        Change::set("room:0", "name", "'0'", "'renamed'"),
        Change::set("user:0", "role", "'guest'", "'editor'"),
        Change::set("user:author", "name", "'Ann'", "'Anna'"),
    ];
    for change in changes {
        let work = app.cost(&change).await;
        assert!(
            explained["incremental"] == false || work.rows_read < HIDDEN,
            "incremental: {change:?}: {work:?}"
        );
    }
}

#[tokio::test]
async fn what_it_says_is_what_is_counted() {
    let mut random = StdRng::seed_from_u64(setting("SEED", 1));
    let mut cases = Vec::new();
    for _ in 0..setting("ROUNDS", 2) {
        for query in QUERIES {
            let schema = Schema {
                rule: RULES.choose(&mut random).unwrap(),
                declares_links: random.random_bool(0.7),
            };
            cases.push(Case {
                query,
                schema,
                has_index: random.random_bool(0.7),
            });
        }
    }
    for_each(cases, async |case| {
        let mut app = chat(case).await;
        let explained = app
            .daemon
            .user("user:0")
            .await
            .run(&format!("EXPLAIN LIVE SELECT {} SYNC", case.query))
            .await;
        println!("{explained}");
        check_read_and_shared(&mut app, case.query, &explained).await;
        check_indexed(&mut app, &explained).await;
        check_incremental(&mut app, &explained).await;
        check_columns(&mut app, &explained).await;
        check_operators(case, &explained);
    })
    .await;
}

#[tokio::test]
async fn a_rule_through_a_link_is_incremental_if_each_step_has_an_index() {
    let rule = "{room}.name IN (SELECT VALUE room.name FROM member WHERE user = $auth)";
    let case = Case {
        query: "* FROM message",
        schema: Schema::declared(rule),
        has_index: true,
    };
    let mut app = chat(&case).await;
    let mut user = app.daemon.user("user:0").await;
    let explain = format!("EXPLAIN LIVE SELECT {} SYNC", case.query);
    let reruns = user.run(&explain).await["reruns"].to_string();
    assert!(reruns.contains("an index on each step of room.name"), "{reruns}");

    app.root.run("DEFINE INDEX by_name ON room FIELDS name").await;
    let explained = user.run(&explain).await;
    assert_eq!(explained["incremental"], true, "{explained}");
    app.open(0, &[case.query]).await;
    check_incremental(&mut app, &explained).await;
}
