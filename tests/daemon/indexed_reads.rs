//! Indexes change how much is read, and never what is found.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Client, Daemon, define_account};

const VALUES: &[&str] = &[
    "NONE",
    "NULL",
    "true",
    "0",
    "1",
    "1.0",
    "1dec",
    "1.5",
    "2",
    "-3",
    "''",
    "'a'",
    "'ab'",
    "'b'",
    "1h",
    "d'2024-01-01'",
    "[]",
    "[1]",
    "[1, 'a']",
    "['ab', 2, 2]",
    "[[1]]",
    "{ a: 1 }",
    "u:1",
];
const ROWS: u32 = 60;

const SCHEMA: &str = "DEFINE TABLE t PERMISSIONS FOR select, update, delete WHERE tie != 2 OR a IN [1, 'a'];
    DEFINE FIELD secret ON t PERMISSIONS FOR select WHERE tie = 0";
const INDEXES: &str = "DEFINE INDEX a ON t FIELDS a; DEFINE INDEX tie ON t FIELDS tie; DEFINE INDEX pair ON t FIELDS tie, b;
    DEFINE INDEX triple ON t FIELDS b, a, tie; DEFINE INDEX secret ON t FIELDS secret; DEFINE INDEX nested ON t FIELDS o.x";

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn field(&mut self) -> &'static str {
        self.pick(&["a", "a", "b", "tie", "secret", "o.x"])
    }

    fn row(&mut self) -> String {
        let [a, b, secret, x] = [(); 4].map(|()| self.pick(VALUES));
        let (id, tie) = (self.0.random_range(0..ROWS), self.0.random_range(0..3));
        format!(
            "UPSERT t:{id} CONTENT {{ a: {a}, b: {b}, secret: {secret}, o: {{ x: {x} }}, tie: {tie} }} RETURN NONE;"
        )
    }

    fn condition(&mut self, depth: u32) -> String {
        let (field, value, other) = (self.field(), self.pick(VALUES), self.pick(VALUES));
        match self.0.random_range(0..if depth == 0 { 8 } else { 12 }) {
            0 => format!("tie = {}", self.0.random_range(0..3)),
            1 => {
                format!(
                    "{field} {} [{value}, {other}]",
                    self.pick(&["IN", "CONTAINSANY", "CONTAINSALL", "ANYINSIDE"])
                )
            }
            2 => format!(
                "(type::is_string({field}) AND string::starts_with({field}, {}))",
                self.pick(&["''", "'a'"])
            ),
            3 => format!("id {} t:{}", self.pick(&["=", "<", ">="]), self.0.random_range(0..ROWS)),
            4 => format!("{value} {} {field}", self.pick(&["IN", "<", ">="])),
            5..8 => format!(
                "{field} {} {value}",
                self.pick(&["=", "=", "==", "!=", "<", "<=", ">", ">=", "CONTAINS"])
            ),
            _ => format!(
                "({} {} {})",
                self.condition(depth - 1),
                self.pick(&["AND", "AND", "OR"]),
                self.condition(depth - 1)
            ),
        }
    }

    /// With `{hint}` where `WITH NOINDEX` may go.
    fn select(&mut self) -> String {
        let filter = if self.0.random_ratio(1, 6) {
            "true".into()
        } else {
            self.condition(2)
        };
        if self.0.random() {
            return format!("array::sort(SELECT VALUE id FROM t {{hint}} WHERE {filter});");
        }
        let order: Vec<_> = (0..self.0.random_range(1..3))
            .map(|_| {
                format!(
                    "{} {}",
                    self.pick(&["tie", "tie", "a", "b", "secret", "id"]),
                    self.pick(&["ASC", "DESC"])
                )
            })
            .collect();
        let (limit, start) = (self.0.random_range(1..25), self.0.random_range(0..4));
        format!(
            "SELECT VALUE id FROM t {{hint}} WHERE {filter} ORDER BY {} LIMIT {limit} START {start};",
            order.join(", ")
        )
    }

    fn write(&mut self) -> String {
        let (filter, field, value) = (self.condition(1), self.field(), self.pick(VALUES));
        match self.0.random_range(0..4) {
            0 => format!("array::sort(DELETE t WHERE {filter} AND b < 2 RETURN BEFORE);"),
            // It counts its visits, so that a row which moves along the index and is met again shows.
            _ => format!("array::sort(UPDATE t SET {field} = {value}, visits += 1 WHERE {filter});"),
        }
    }
}

/// Root and a record user, in a new database.
async fn sessions(daemon: &Daemon, database: &str, setup: &str) -> [Client; 2] {
    let mut root = daemon.root().await;
    root.must("use", json!(["app", database])).await;
    root.run(&format!("{}; {setup}", define_account())).await;
    [
        root,
        daemon.with_claims(json!({ "id": "user:1", "db": database })).await,
    ]
}

async fn results(client: &mut Client, statements: &[String], hint: &str) -> Vec<Value> {
    let query = format!("BEGIN; {} COMMIT", statements.concat().replace("{hint}", hint));
    let entries = client.must("query", json!([query])).await;
    let entries = entries.as_array().unwrap();
    assert!(
        entries.iter().all(|entry| entry["status"] == "OK"),
        "{query}: {entries:?}"
    );
    entries[1..].iter().map(|entry| entry["result"].clone()).collect()
}

#[tokio::test]
async fn reads_and_writes_through_indexes_agree_with_a_scan() {
    let (daemon, mut generator) = (Daemon::start().await, Generator(StdRng::seed_from_u64(3)));
    let mut indexed = sessions(&daemon, "indexed", &format!("{SCHEMA}; {INDEXES}")).await;
    let mut scanned = sessions(&daemon, "scanned", SCHEMA).await;
    let mut found = 0;
    for round in 0..24 {
        let rows: Vec<_> = (0..if round == 0 { 2 * ROWS } else { 15 })
            .map(|_| generator.row())
            .collect();
        // The later reads of a round see its writes before they are committed.
        let mixed: Vec<_> = (1..40)
            .map(|at| {
                if at % 13 == 0 {
                    generator.write()
                } else {
                    generator.select()
                }
            })
            .collect();
        for (statements, who) in [(rows, 0), (mixed, round % 2)] {
            let fast = results(&mut indexed[who], &statements, "").await;
            let slow = results(&mut scanned[who], &statements, "WITH NOINDEX").await;
            for ((statement, fast), slow) in statements.iter().zip(fast).zip(slow) {
                assert_eq!(fast, slow, "round {round}: {statement}");
                found += usize::from(fast != json!([]));
            }
        }
    }
    assert!(found > 500, "only {found} statements found anything");
}

#[tokio::test]
async fn a_read_by_id_or_index_reads_as_many_rows_of_a_large_table_as_of_a_small_one() {
    const READS: &[&str] = &[
        "SELECT * FROM t:7",
        "SELECT * FROM t WHERE id = t:7",
        "SELECT * FROM t:5..10",
        "SELECT * FROM t WHERE n IN [3, 4]",
        "SELECT * FROM t WHERE n >= 3 AND n < 8",
        "SELECT * FROM t ORDER BY n DESC LIMIT 5",
        "SELECT * FROM t ORDER BY tie DESC LIMIT 5",
        "UPDATE t SET seen = true WHERE n = 7",
        "DELETE t WHERE n = 8",
    ];
    let (daemon, mut costs) = (Daemon::start().await, Vec::new());
    for rows in [50, 1000] {
        let setup = format!(
            "DEFINE TABLE t PERMISSIONS FOR select WHERE n = record::id($auth);
            DEFINE INDEX n ON t FIELDS n; DEFINE INDEX tie ON t FIELDS tie;
            FOR $n IN 0..{rows} {{ CREATE type::record('t', $n) SET n = $n, tie = $n % 2 }}"
        );
        let mut clients = sessions(&daemon, &format!("rows{rows}"), &setup).await;
        let mut cost = async |who: usize, query: &str| {
            let before = daemon.metric("rows_read_total").await;
            clients[who].run(query).await;
            daemon.metric("rows_read_total").await - before
        };
        assert_eq!(
            cost(0, "SELECT * FROM t WITH NOINDEX WHERE n = 7").await,
            f64::from(rows)
        );
        let mut each = vec![("by the rule", cost(1, "SELECT * FROM t").await)];
        for query in READS {
            each.push((query, cost(0, query).await));
        }
        assert!(each.iter().all(|(_, cost)| (1.0..=6.0).contains(cost)), "{each:?}");
        costs.push(each);
    }
    assert_eq!(costs[0], costs[1]);
}
