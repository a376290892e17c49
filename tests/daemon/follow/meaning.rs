//! Keys, networks, ranges, fallbacks and names in SurrealQL give PostgreSQL's answer, or an error.

use serde_json::{Value, json};

use super::values::{Listener, assert_refuses};
use super::{Database, Sidecar};

async fn bookings() -> (Database, Sidecar) {
    let database = Database::new(
        r#"CREATE EXTENSION citext; CREATE TYPE level AS ENUM ('low', 'medium', 'high');
        CREATE TABLE person (email citext PRIMARY KEY, name text); INSERT INTO person VALUES ('bob@example.test', 'Bob'), ('cy', 'Cy');
        CREATE TABLE plan (level level PRIMARY KEY); INSERT INTO plan VALUES ('low'), ('medium'), ('high');
        CREATE TABLE rate (share numeric PRIMARY KEY); INSERT INTO rate VALUES (-3), (1.0), (10);
        CREATE TABLE t (id int PRIMARY KEY, n int, owner citext REFERENCES person, plan level REFERENCES plan,
            rate numeric REFERENCES rate, ip inet, r int4range, s int4range, stock int, credit numeric, ok bool,
            until timestamptz, name text, doc jsonb);
        INSERT INTO t VALUES
            (1, 1, 'BOB@example.test', 'high', 1.00, '10.0.0.10', '[1,5)', '[2,4)', 5, 1e30, true, '2001-01-01', 'a', '{"m": 5.97e24}'),
            (2, 2, 'bob@example.test', 'low', 10, '10.0.0.0/8', '(,3)', '[2,4)', 3, 0.5, false, '2999-01-01', 'b', '{"m": 1}'),
            (3, 3, 'cy', 'medium', -3, '::1', 'empty', 'empty', 9, 7, true, 'infinity', 'c', '{}'),
            (4, 4, 'cy', 'low', 10, NULL, NULL, '[2,4)', NULL, NULL, NULL, NULL, NULL, NULL)"#,
    );
    let mut sidecar = Sidecar::of(&database, &["person", "plan", "rate", "t"]).await;
    sidecar.read("1").await;
    (database, sidecar)
}

fn numbers(database: &Database, clauses: &str) -> Value {
    serde_json::from_str(&database.run(&format!("SELECT to_json(ARRAY(SELECT n FROM t {clauses}))"))).unwrap()
}

/// Each condition in SurrealQL, with the same in SQL.
const CONDITIONS: [(&str, &str); 23] = [
    ("record::id(owner) != 'bob@example.test'", "owner != 'bob@example.test'"),
    ("record::id(rate) > 2", "rate > 2"),
    ("plan.id() >= 'medium'", "plan >= 'medium'"),
    ("ip IN '10.0.0.0/8'", "ip <<= '10.0.0.0/8'"),
    ("ip NOT IN '10.0.0.0/8'", "NOT ip <<= '10.0.0.0/8'"),
    ("ip CONTAINS '10.0.0.1'", "ip >>= '10.0.0.1'"),
    ("ip CONTAINSANY ['10.1.0.0/16']", "ip >>= '10.1.0.0/16'"),
    ("r CONTAINS r", "r @> r"),
    ("r CONTAINS s", "r @> s"),
    ("s NOT IN r", "NOT s <@ r"),
    ("r NOT IN s", "NOT r <@ s"),
    ("r CONTAINS '[2,5)'", "r @> '[2,5)'"),
    ("r IN '[0,9]'", "r <@ '[0,9]'"),
    (
        "(until ?? '2998-01-01') > time::now()",
        "coalesce(until, '2998-01-01') > now()",
    ),
    ("(stock ?? '4') < 5", "coalesce(stock, '4') < 5"),
    ("[stock, n] < [5, 2]", "(stock, n) < (5, 2)"),
    ("!([stock, n] < [5, 1])", "NOT (stock, n) < (5, 1)"),
    ("[n, stock] < [5, 1]", "(n, stock) < (5, 1)"),
    ("doc.m IN [5.97e24]", "(doc->>'m')::numeric IN (5.97e24)"),
    ("(doc.m IN [1, 5.97e24]) = true", "(doc->>'m')::numeric IN (1, 5.97e24)"),
    ("{ LET $c = credit; n > 1 AND $c < '1' }", "n > 1 AND credit < '1'"),
    ("plan = 'high'", "plan = 'high'"),
    ("name > '5'", "name > '5'"),
];

#[tokio::test]
async fn conditions_and_orders_give_postgresqls_rows() {
    let (database, mut sidecar) = bookings().await;
    let queries = CONDITIONS.map(|(ours, _)| format!("VALUE n FROM t WHERE {ours} ORDER BY n"));
    let mut found = Vec::new();
    let mut expected = Vec::new();
    let mut questions = Vec::new();
    for (query, (_, theirs)) in queries.iter().zip(CONDITIONS) {
        questions.push((query.clone(), format!("WHERE {theirs} ORDER BY n")));
    }
    let others = [
        (
            "(SELECT id, n, credit AS z FROM t) WHERE z < '1'",
            "WHERE credit < '1' ORDER BY n",
        ),
        (
            "(SELECT n, stock + 1 AS z FROM t) WHERE z < '5'",
            "WHERE stock + 1 < '5' ORDER BY n",
        ),
        (
            "(SELECT * FROM (SELECT n, ok AS z FROM t)) WHERE z = 'true'",
            "WHERE ok ORDER BY n",
        ),
        (
            "(SELECT n, until ?? '2030-01-01' AS z FROM t) ORDER BY z",
            "ORDER BY coalesce(until, '2030-01-01')",
        ),
        (
            "(SELECT n, credit ?? '5' AS z FROM t) ORDER BY z",
            "ORDER BY coalesce(credit, '5')",
        ),
        ("(SELECT n, rate.id() AS z FROM t) ORDER BY z, n", "ORDER BY rate, n"),
        ("type::record('t', '1')", "WHERE id = '1'"),
    ];
    questions.extend(others.map(|(ours, theirs)| (format!("VALUE n FROM {ours}"), theirs.to_string())));
    for (ours, theirs) in &questions {
        found.push((ours, sidecar.root.run(&format!("SELECT {ours}")).await));
        expected.push((ours, numbers(&database, theirs)));
    }
    assert_eq!(found, expected);

    let live = queries
        .iter()
        .map(String::as_str)
        .filter(|query| !query.contains("now()"));
    let mut listener = Listener::new(sidecar.daemon.root().await, &live.collect::<Vec<_>>()).await;
    database.run("UPDATE t SET ip = '10.0.0.0/9', r = '[0,9)', owner = 'Bob@example.test', stock = 1 WHERE id = 4");
    assert_eq!(listener.rows(&queries[3]).await, json!([1, 2, 4]));
}

#[tokio::test]
async fn a_rule_compares_keys_by_their_type() {
    let (database, mut sidecar) = bookings().await;
    let rules = [
        ("record::id(owner) = record::id($auth)", "owner = 'bob@example.test'"),
        ("record::id(owner) != 'bob@example.test'", "owner != 'bob@example.test'"),
    ];
    for (ours, theirs) in rules {
        let rule = format!("DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE {ours}");
        sidecar.root.run(&rule).await;
        let mut bob = sidecar.daemon.user("person:`bob@example.test`").await;
        let expected = numbers(&database, &format!("WHERE {theirs} ORDER BY n"));
        assert_eq!(bob.run("SELECT VALUE n FROM t ORDER BY n").await, expected, "{ours}");
    }
}

#[tokio::test]
async fn what_postgresql_refuses_is_an_error() {
    let (database, mut sidecar) = bookings().await;
    let refused = [
        ("SELECT * FROM t WHERE name > 5", "Write both as text"),
        ("SELECT name > 5 FROM t", "Write both as text"),
        ("SELECT * FROM t WHERE plan = 'hgih'", "low, medium, high"),
        ("SELECT plan != 'hgih' FROM t", "low, medium, high"),
        ("SELECT * FROM plan WHERE id > 'hgih'", "low, medium, high"),
        ("SELECT * FROM t WHERE ip IN '10.0'", "an address"),
        ("SELECT id FROM (SELECT * FROM t) WHERE !stok", "`stock`"),
        ("SELECT id FROM (SELECT id FROM t) WHERE !stock", "no field `stock`"),
        ("SELECT owner.{nmae} FROM t", "`name`"),
        ("{ LET $row = SELECT * FROM ONLY t:1; $row.stok }", "`stock`"),
        ("{ LET $rows = SELECT * FROM t; $rows[0].stok }", "`stock`"),
        (
            "{ LET $rows = SELECT * FROM t; SELECT * FROM $rows WHERE !stok }",
            "`stock`",
        ),
    ];
    for (query, says) in refused {
        assert_refuses(&mut sidecar.root, query, says).await;
    }
    let allowed = "{ LET $row = SELECT *, NONE AS added FROM ONLY t:1; LET $link = { id: t:1 };
        [$row.added ?? 1, $link.note ?? 2, (SELECT n AS m FROM (SELECT n FROM t) ORDER BY m DESC)[0].m] }";
    assert_eq!(sidecar.root.run(allowed).await, json!([1, 2, 4]));

    database.run("ALTER TYPE level ADD VALUE 'raised' BEFORE 'high'");
    let above = sidecar.read("SELECT VALUE n FROM t WHERE plan > 'raised'").await;
    assert_eq!(above, json!([1]));
}
