//! Permitted and Complete, as a property: for random rows, rules and filters, a user's notifications are
//! what that user's own SELECT says.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::{Daemon, setting};

const NUMBERS: &[&str] = &["0", "1", "1.0", "1dec", "1.5", "2", "2.0", "2dec", "3", "-1"];
const TEXTS: &[&str] = &["''", "'a'", "'ab'", "'abc'", "'b'", "'é'"];
const ODD: &[&str] = &["NONE", "NULL", "true", "'1'", "[1]", "[]", "{ n: 1 }"];
const ROOMS: &[&str] = &["room:1", "room:2", "room:3"];
const USERS: &[&str] = &["user:1", "user:2"];
const RULES: &[&str] = &[
    "true",
    "owner = $auth OR n >= 2",
    "room IN (SELECT VALUE room FROM member WHERE user = $auth)",
    "$auth.role = 'admin' OR owner = $auth",
    "room.owner = $auth OR tags CONTAINS 1",
    "(hidden != 1 AND pair != [1, 1]) OR count(SELECT id FROM member WHERE user = $auth AND room = $parent.room) > 0",
];
const SCHEMA: &str = "
    DEFINE TABLE member;
    DEFINE TABLE user PERMISSIONS FOR select WHERE id = $auth;
    DEFINE TABLE room PERMISSIONS FOR select WHERE n != 3;
    DEFINE FIELD s ON room PERMISSIONS FOR select WHERE owner = $auth;
    DEFINE FIELD hidden ON item PERMISSIONS FOR select WHERE owner = $auth;
    DEFINE FIELD deep.hidden ON item PERMISSIONS FOR select WHERE $auth.role = 'admin';
    DEFINE FIELD same ON item COMPUTED hidden ?? n;
    DEFINE FIELD pair ON item COMPUTED [n, room.n];
    DEFINE INDEX by_n ON item FIELDS n;
    DEFINE INDEX by_hidden ON item FIELDS hidden;
    DEFINE INDEX by_room ON item FIELDS room, s;
    CREATE user:1, user:2; CREATE room:1, room:2 SET n = 1, s = 'a', owner = user:1";

struct Dice(StdRng);

impl Dice {
    fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options.choose(&mut self.0).unwrap()
    }

    /// Now and then a value of another type.
    fn mostly(&mut self, options: &[&'static str]) -> &'static str {
        if self.0.random_ratio(1, 7) {
            self.pick(ODD)
        } else {
            self.pick(options)
        }
    }

    fn list(&mut self, options: &[&'static str]) -> String {
        format!(
            "[{}]",
            (0..self.0.random_range(0..4))
                .map(|_| self.mostly(options))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    fn filter(&mut self, depth: u32) -> String {
        if depth > 0 && self.0.random_ratio(1, 2) {
            return format!(
                "({} {} {})",
                self.filter(depth - 1),
                self.pick(&["AND", "OR"]),
                self.filter(depth - 1)
            );
        }
        let (path, values) = match self.0.random_range(0..6) {
            0..3 => (
                self.pick(&["n", "n", "hidden", "same", "deep.n", "deep.hidden", "room.n"]),
                NUMBERS,
            ),
            3 => (self.pick(&["s", "room.s"]), TEXTS),
            4 => ("room", ROOMS),
            _ => (
                self.pick(&["owner", "room.owner"]),
                &["$auth", "user:1", "$auth.id"][..],
            ),
        };
        let (value, list) = (self.mostly(values), self.pick(&["tags", "pair", "parts.n"]));
        match self.0.random_range(0..12) {
            0..3 => format!("{path} = {value}"),
            3 => format!("{path} {} {value}", self.pick(&["<", "<=", ">", ">=", "!=", "=="])),
            4 => format!("{value} {} {path}", self.pick(&["<", ">=", "="])),
            5 => format!("{path} {} {}", self.pick(&["IN", "IN", "NOT IN"]), self.list(values)),
            6 => format!("({path} >= {value} AND {path} < {})", self.pick(values)),
            7 => format!("{list} CONTAINS {}", self.mostly(NUMBERS)),
            8 => {
                format!(
                    "{list} {} {}",
                    self.pick(&["CONTAINSANY", "CONTAINSALL", "CONTAINSNONE"]),
                    self.list(NUMBERS)
                )
            }
            9 => format!(
                "string::starts_with({}, {})",
                self.pick(&["s", "room.s"]),
                self.pick(TEXTS)
            ),
            10 => format!("!({path} = {value})"),
            _ => format!("deep = {{ n: {} }}", self.pick(NUMBERS)),
        }
    }

    /// `step` makes every write a change.
    fn row(&mut self, step: u32) -> String {
        let [n, hidden, inner, inner_hidden, part] = [(); 5].map(|()| self.mostly(NUMBERS));
        let (s, tags, room, owner) = (
            self.mostly(TEXTS),
            self.list(NUMBERS),
            self.mostly(ROOMS),
            self.pick(USERS),
        );
        format!(
            "{{ step: {step}, n: {n}, hidden: {hidden}, deep: {{ n: {inner}, hidden: {inner_hidden} }}, s: {s},
                parts: [{{ n: {part} }}], tags: {tags}, room: {room}, owner: {owner} }}"
        )
    }

    /// A change to what the rules and links read.
    fn surroundings(&mut self) -> String {
        let (user, room, member) = (self.pick(USERS), self.pick(ROOMS), self.0.random_range(0..4));
        match self.0.random_range(0..6) {
            0 | 1 => format!("UPSERT member:{member} SET user = {user}, room = {room}"),
            2 => format!("DELETE member:{member}"),
            3 => format!("UPDATE {user} SET role = {}", self.pick(&["'admin'", "'guest'"])),
            _ => format!(
                "UPSERT {room} SET owner = {user}, n = {}, s = {}",
                self.pick(NUMBERS),
                self.pick(TEXTS)
            ),
        }
    }
}

/// Gives how many notifications there were, and how many there could have been.
async fn run(seed: u64) -> (usize, usize) {
    let (daemon, mut dice) = (
        Daemon::with_config("storage.sync = false").await,
        Dice(StdRng::seed_from_u64(seed)),
    );
    let (mut root, rule) = (daemon.root().await, RULES[seed as usize % RULES.len()]);
    root.run(&format!(
        "DEFINE TABLE item PERMISSIONS FOR select WHERE {rule}; {SCHEMA}"
    ))
    .await;
    let queries: Vec<(&str, String, &str)> = (0..20)
        .map(|_| {
            (
                dice.pick(&["*", "*", "id, same, room.s"]),
                dice.filter(2),
                dice.pick(&["", "", "FETCH room"]),
            )
        })
        .collect();
    let text = |verb: &str, from: &str| -> String {
        let one = |(fields, filter, fetch): &(_, _, _)| format!("{verb} {fields} FROM {from} WHERE {filter} {fetch};");
        queries.iter().map(one).collect()
    };
    let mut users = Vec::new();
    for name in USERS {
        let mut client = daemon.user(name).await;
        let ids = client.must("query", json!([text("LIVE SELECT", "item")])).await;
        users.push((client, ids, vec![Vec::<Value>::new(); queries.len()]));
    }
    let (mut exists, mut chances) = ([false; 5], 0);
    for step in 0..30 {
        let (key, around) = (dice.0.random_range(0..exists.len()), dice.surroundings());
        let record = format!("item:{key}");
        let action = if !exists[key] {
            "CREATE"
        } else {
            dice.pick(&["UPDATE", "UPDATE", "DELETE"])
        };
        exists[key] = action != "DELETE";
        let write = if exists[key] {
            format!("UPSERT {record} CONTENT {}", dice.row(step))
        } else {
            format!("DELETE {record}")
        };
        let write = match dice.0.random_range(0..3) {
            0 => format!("BEGIN; {around}; {write}; COMMIT"),
            1 => write,
            _ => {
                root.run(&around).await;
                write
            }
        };
        // A deleted row is judged as it was.
        if exists[key] {
            root.run(&write).await;
        }
        for (client, _, expected) in &mut users {
            let selected = client
                .must("query", json!([text("SELECT", "$record"), { "record": record }]))
                .await;
            for (entry, expected) in selected.as_array().unwrap().iter().zip(expected) {
                // A row whose evaluation fails does not match.
                let row = entry["result"].get(0).filter(|_| entry["status"] == "OK");
                expected.extend(row.map(|row| json!([action, record, row])));
                chances += 1;
            }
        }
        if !exists[key] {
            root.run(&write).await;
        }
    }
    let mut matches = 0;
    for (name, (mut client, ids, expected)) in USERS.iter().zip(users) {
        let mut received = BTreeMap::<String, Vec<Value>>::new();
        for frame in client.settle().await {
            let summary = json!([frame["action"], frame["record"], frame["result"]]);
            received.entry(frame["id"].to_string()).or_default().push(summary);
        }
        for (at, expected) in expected.iter().enumerate() {
            assert_eq!(ids[at]["status"], "OK", "{:?}: {}", queries[at], ids[at]);
            let received = received.remove(&ids[at]["result"].to_string()).unwrap_or_default();
            let differs = (0..received.len().max(expected.len())).find(|at| received.get(*at) != expected.get(*at));
            let difference =
                differs.map(|at| format!("sent {}, SELECT {}", json!(received.get(at)), json!(expected.get(at))));
            assert_eq!(
                difference, None,
                "seed {seed}, {name}, rule {rule}, query {:?}",
                queries[at]
            );
            matches += expected.len();
        }
    }
    (matches, chances)
}

/// `TEST_SEEDS` asks for a longer run.
#[tokio::test]
async fn notifications_equal_what_the_users_select_says() {
    let seeds = setting("TEST_SEEDS", RULES.len() as u64);
    let (mut matches, mut chances) = (0, 0);
    for seed in 0..seeds {
        let counts = run(seed).await;
        (matches, chances) = (matches + counts.0, chances + counts.1);
    }
    assert!(
        matches > chances / 20 && matches < chances / 2,
        "{matches} of {chances} is too lopsided to show much"
    );
}
