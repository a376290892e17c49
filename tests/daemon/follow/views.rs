//! Named views of mirrors.

use std::collections::BTreeMap;

use lqrouter::catalog::Place;
use lqrouter::store::{KeyRange, Rows};
use serde_json::{Value, json};

use super::history::History;
use super::{Database, Sidecar, caught_up};
use crate::cli_support::folder;
use crate::revocation::{define_own_access, enter, is_accepted};
use crate::support::replica::{Held, Replica};
use crate::support::{Client, eventually};

#[tokio::test]
async fn a_view_follows_its_mirror_through_changes_copies_and_restarts() {
    let database = Database::new(
        "CREATE TABLE shops (id int PRIMARY KEY, city text);
        CREATE TABLE sales (id int PRIMARY KEY, shop int REFERENCES shops, price numeric, n int);
        INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Rome'), (3, NULL);
        INSERT INTO sales SELECT n, 1 + n % 3, NULLIF(n % 4, 0) * 1.25, n FROM generate_series(1, 20) n",
    );
    let mut sidecar = Sidecar::of(&database, &["shops", "sales"]).await;
    sidecar
        .read(
            "DEFINE TABLE by_city AS SELECT shop.city AS city, count() AS rows, math::sum(price) AS sum, math::max(n) AS most
                FROM sales WHERE n != 7 GROUP BY city CHANGEFEED 1h;
            DEFINE TABLE total AS SELECT math::sum(rows) AS rows FROM by_city GROUP ALL;
            DEFINE TABLE cheap AS SELECT n, price FROM sales WHERE price < 2; DEFINE INDEX one ON cheap FIELDS n UNIQUE",
        )
        .await;
    for change in [
        "SELECT 1",
        "UPDATE sales SET price = price + 0.5 WHERE id < 9; DELETE FROM sales WHERE id = 20",
        "UPDATE shops SET city = 'Rome' WHERE id = 1",
        "ALTER TABLE sales ADD note text DEFAULT 'x'; INSERT INTO sales VALUES (30, 3, 1, 13)",
        "ALTER TABLE sales ALTER n TYPE bigint USING n + 1; DELETE FROM sales WHERE id < 3",
        "ALTER TABLE shops ALTER city TYPE varchar(9) USING upper(city)",
        "TRUNCATE sales; INSERT INTO sales VALUES (1, 2, 1.5, 1)",
    ] {
        database.run(change);
        sidecar.read("RETURN 1").await;
        assert_eq!(sidecar.root.assert_views_equal_their_queries().await, 3, "{change}");
    }
    sidecar.stop(&database).await;
    database.run("INSERT INTO sales VALUES (2, 2, 2, 2)");
    sidecar.restart().await;
    let read = "[(SELECT city, rows, most FROM by_city), total:[].rows]";
    let expected = json!([[{ "city": "ROME", "rows": 2, "most": 2 }], 2.0]);
    assert_eq!(sidecar.read(read).await, expected);
    assert!(sidecar.root.run("SHOW CHANGES FOR TABLE by_city SINCE 0").await[3].is_object());

    sidecar
        .read("DEFINE TABLE note; DEFINE TABLE linked AS SELECT shop.city AS city FROM note")
        .await;
    for (definition, problem) in [
        ("DEFINE EVENT e ON sales THEN {}", "come from the mirror 'sales'"),
        ("DEFINE EVENT e ON total THEN {}", "come from the mirror 'sales'"),
        (
            "DEFINE TABLE OVERWRITE shops AS SELECT * FROM sales",
            "cannot be a view",
        ),
        ("DEFINE EVENT e ON linked THEN {}", "'linked' may read a mirror"),
        ("ALTER TABLE shops CHANGEFEED 1h", "cannot have a CHANGEFEED"),
    ] {
        let error = sidecar.root.error(definition).await;
        assert!(error.contains(problem), "{definition}: {error}");
    }
}

/// A sidecar that holds the changes to about 25 rows of a view in memory.
async fn cramped(database: &Database, tables: &[&str]) -> Sidecar {
    database.publish(tables);
    let limits = "[limits]\nquery_timeout = '80s'\ntransaction_size = '96KiB'";
    Sidecar::start(&format!("{}\n{limits}", database.section(tables))).await
}

/// Requires a view's changefeed to lead from no rows to those that the view has.
async fn assert_changefeed_leads_to_rows(root: &mut Client, view: &str) {
    let mut rows = BTreeMap::new();
    let mut since = 0;
    loop {
        let next = root
            .run(&format!("SHOW CHANGES FOR TABLE {view} SINCE {since} LIMIT 1"))
            .await;
        let Some(commit) = next.get(0) else { break };
        since = commit["versionstamp"].as_u64().unwrap() + 1;
        for change in commit["changes"].as_array().unwrap() {
            if let Some(row) = change.get("update") {
                let old = rows.insert(row["id"].to_string(), row.clone());
                assert_ne!(old.as_ref(), Some(row), "it has not changed");
            } else if let Some(row) = change.get("delete") {
                rows.remove(&row["id"].to_string()).unwrap();
            }
        }
    }
    let selected = root.run(&format!("SELECT * FROM {view}")).await;
    let by_id = |row: &Value| (row["id"].to_string(), row.clone());
    assert_eq!(rows, selected.as_array().unwrap().iter().map(by_id).collect());
}

#[tokio::test]
async fn views_that_outgrow_memory_are_worked_out_on_disk_and_arrive_with_their_mirror() {
    let database = Database::new(
        "CREATE TABLE shops (id int PRIMARY KEY, city text); INSERT INTO shops VALUES (1, 'Oslo');
        CREATE TABLE sales (id int PRIMARY KEY, shop int REFERENCES shops, n int)",
    );
    let mut sidecar = cramped(&database, &["shops", "sales"]).await;
    for definition in [
        "DEFINE TABLE placed AS SELECT shop.city AS city, n FROM sales CHANGEFEED 1h",
        "DEFINE INDEX by_n ON placed FIELDS n; DEFINE INDEX all ON placed COUNT",
        "DEFINE TABLE spans AS SELECT city, n % 2 AS odd, count() AS rows, math::min(n) AS least, math::max(n) AS most
            FROM placed GROUP BY city, odd CHANGEFEED 1h",
    ] {
        sidecar.read(definition).await;
    }
    let mut subscriber = caught_up(&sidecar.daemon).await;
    let mut replica = Replica::default();
    for query in ["* FROM placed ORDER BY n DESC LIMIT 3", "* FROM spans"] {
        replica.subscribe(&mut subscriber, Held::new(query)).await;
    }
    let mut feed = caught_up(&sidecar.daemon).await;
    feed.run("LIVE CHANGES FOR TABLE placed, spans").await;

    for (change, is_replaced) in [
        ("INSERT INTO sales SELECT n, 1, n FROM generate_series(1, 110) n", true),
        ("UPDATE shops SET city = 'Rome'", true),
        ("DELETE FROM sales WHERE n IN (1, 110)", false),
        (
            "ALTER TABLE sales ALTER n TYPE bigint USING CASE n WHEN 2 THEN 200 ELSE n END",
            false,
        ),
        ("DELETE FROM sales WHERE n NOT BETWEEN 50 AND 52", true),
        ("TRUNCATE sales", false),
    ] {
        database.run(change);
        let counts = "[count(SELECT id FROM placed WHERE n > 0), (SELECT count() FROM placed GROUP ALL)[0].count]";
        let counts = sidecar.read(counts).await;
        let rows: u64 = database.run("SELECT count(*) FROM sales").trim().parse().unwrap();
        assert_eq!(counts, json!([rows, rows]), "{change}");
        assert_eq!(sidecar.root.assert_views_equal_their_queries().await, 2, "{change}");
        replica.verify(&mut subscriber).await;

        let frames = feed.settle().await;
        let resets = frames.iter().filter(|frame| frame["action"] == "RESET");
        let reset: Vec<&Value> = resets.map(|frame| &frame["table"]).collect();
        let expected = if is_replaced { json!(["placed"]) } else { json!([]) };
        assert_eq!(json!(reset), expected, "{change}");
        if rows == 108 {
            assert_changefeed_leads_to_rows(&mut sidecar.root, "placed").await;
        }
    }
    sidecar.restart().await;
    for view in ["placed", "spans"] {
        assert_changefeed_leads_to_rows(&mut sidecar.root, view).await;
    }
}

#[tokio::test]
async fn a_view_keeps_its_dropped_rows_when_a_mirror_that_it_reads_is_copied() {
    let database =
        Database::new("CREATE TABLE shops (id int PRIMARY KEY, city text); INSERT INTO shops VALUES (1, 'Oslo')");
    let mut sidecar = Sidecar::of(&database, &["shops"]).await;
    sidecar
        .read(
            "DEFINE TABLE visit DROP;
            DEFINE TABLE visits AS SELECT shop.city AS city, count() AS rows FROM visit GROUP BY city;
            CREATE visit SET shop = shops:1",
        )
        .await;
    database.run("TRUNCATE shops; INSERT INTO shops VALUES (1, 'Oslo')");
    let read = "CREATE visit SET shop = shops:1; SELECT city, rows FROM visits";
    assert_eq!(sidecar.read(read).await, json!([{ "city": "Oslo", "rows": 2 }]));
}

#[tokio::test]
async fn a_revoked_column_leaves_what_dropped_rows_gave_a_view() {
    let database = Database::new(
        "CREATE TABLE shops (id int PRIMARY KEY, city text); INSERT INTO shops VALUES (1, 'Oslo');
        CREATE TABLE other (id int PRIMARY KEY, city text); INSERT INTO other VALUES (1, 'Rome')",
    );
    let mut sidecar = Sidecar::of(&database, &["shops", "other"]).await;
    sidecar
        .read(
            "DEFINE TABLE visit DROP; DEFINE TABLE places AS SELECT * FROM shops;
            DEFINE TABLE direct AS SELECT shop.city AS city, count() AS rows FROM visit GROUP BY city;
            DEFINE TABLE indirect AS SELECT place.city AS city FROM visit;
            DEFINE TABLE further AS SELECT city FROM direct;
            DEFINE TABLE unrelated AS SELECT other.city AS city FROM visit;
            CREATE visit SET shop = shops:1, place = places:1, other = other:1",
        )
        .await;
    let read = "SELECT VALUE city FROM direct, indirect, further, unrelated";
    assert_eq!(sidecar.read(read).await, json!(["Oslo", "Oslo", "Oslo", "Rome"]));
    database.run(&format!(
        "REVOKE SELECT ON shops FROM {0}; GRANT SELECT (id) ON shops TO {0}",
        database.name
    ));
    assert_eq!(sidecar.read("SELECT * FROM shops").await, json!([{ "id": "shops:1" }]));
    assert_eq!(sidecar.read(read).await, json!(["Rome"]));
}

const NUMBERS: &str = "CREATE TABLE t (id int PRIMARY KEY, n int)";
/// Too many for a [`cramped`] sidecar to hold.
const MANY_NUMBERS: &str = "INSERT INTO t SELECT n, n FROM generate_series(1, 200) n";

#[tokio::test]
async fn replacing_a_views_rows_revokes_only_the_users_whose_rows_are_gone() {
    let database = Database::new(
        "CREATE TABLE u (id text PRIMARY KEY, n int); INSERT INTO u VALUES ('ann', 1), ('bob', 2), ('zoe', 3)",
    );
    let mut sidecar = cramped(&database, &["u"]).await;
    let view = "DEFINE TABLE users AS SELECT n FROM u";
    sidecar.read(view).await;
    sidecar.root.run(&define_own_access()).await;
    // Ann is in the first batch of the new rows, and Zoe in the last.
    let (_, ann) = enter(&sidecar.daemon, "signin", "ann").await;
    let (_, bob) = enter(&sidecar.daemon, "signin", "bob").await;
    let (_, zoe) = enter(&sidecar.daemon, "signin", "zoe").await;
    database.run("DELETE FROM u WHERE id = 'bob'; INSERT INTO u SELECT 'm' || n, n FROM generate_series(1, 200) n");
    sidecar.read("1").await;
    assert!(is_accepted(&sidecar.daemon, &ann).await);
    assert!(is_accepted(&sidecar.daemon, &zoe).await);
    assert!(!is_accepted(&sidecar.daemon, &bob).await);

    database.run("DELETE FROM u WHERE id LIKE 'm%'");
    sidecar
        .read(&format!("BEGIN; REMOVE TABLE users; {view}; COMMIT"))
        .await;
    assert!(!is_accepted(&sidecar.daemon, &ann).await);
}

#[tokio::test]
async fn a_replaced_view_keeps_no_expired_changes() {
    let database = Database::new(NUMBERS);
    let mut sidecar = cramped(&database, &["t"]).await;
    sidecar.read("DEFINE TABLE v AS SELECT n FROM t CHANGEFEED 1ms").await;
    // The first change trims the changefeed, and so leaves a mark in it.
    for change in ["INSERT INTO t VALUES (0, 0)", MANY_NUMBERS, "UPDATE t SET n = n + 1"] {
        database.run(change);
        sidecar.read("1").await;
    }
    let history = History::of(&mut sidecar.daemon);
    let view = history
        .last
        .definitions()
        .table(&Place::new("app", "app"), "v")
        .unwrap();
    let stored = history.last.scan(&KeyRange::space(view.changes.unwrap()), false);
    assert_eq!(stored.count(), 201);
}

#[tokio::test]
async fn a_reader_of_a_changefeed_can_step_past_a_commit_that_is_too_large_to_show() {
    let database = Database::new(NUMBERS);
    let mut sidecar = cramped(&database, &["t"]).await;
    let view = "DEFINE TABLE v AS SELECT string::repeat('x', 1000) AS wide FROM t CHANGEFEED 1h";
    sidecar.read(view).await;
    for change in [MANY_NUMBERS, "DELETE FROM t WHERE id = 7"] {
        database.run(change);
        sidecar.read("1").await;
    }
    let since = |versionstamp: u64| format!("SHOW CHANGES FOR TABLE v SINCE {versionstamp}");
    let before = sidecar.root.run(&since(0)).await;
    assert_eq!(before.as_array().unwrap().len(), 1);
    assert!(before[0]["changes"][0]["define_table"].is_object());

    let next = before[0]["versionstamp"].as_u64().unwrap() + 1;
    let error = sidecar.root.error(&format!("{} LIMIT 1", since(next))).await;
    let next: u64 = error.split_once("SINCE ").unwrap().1.parse().unwrap();
    assert!(error.contains(&format!("versionstamp {}", next - 1)), "{error}");
    assert!(error.contains("limits.transaction_size"), "{error}");
    let after = sidecar.root.run(&since(next)).await;
    assert_eq!(after[0]["changes"], json!([{ "delete": { "id": "v:7" } }]));
}

#[tokio::test]
async fn the_state_of_a_rebuilt_view_counts_against_the_size_of_the_events() {
    let database = Database::new(NUMBERS);
    let mut sidecar = cramped(&database, &["t"]).await;
    // The view has one row, but its state has the group's key for each row of the mirror.
    let view = "DEFINE TABLE v AS SELECT string::repeat('x', 1000) AS wide, count() AS rows FROM t GROUP BY wide";
    sidecar.read(view).await;
    sidecar.root.run("LIVE SELECT * FROM v").await;
    database.run(MANY_NUMBERS);
    assert_eq!(sidecar.read("SELECT VALUE rows FROM v").await, json!([200]));
    let kept = sidecar.daemon.metric("events_bytes").await;
    assert!(kept > 200.0 * 1000.0, "{kept}");
}

#[tokio::test]
async fn a_mirrors_field_keeps_its_altered_rule_when_the_table_changes() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, secret text); INSERT INTO t VALUES (1, 'x')");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let rules = "ALTER TABLE t PERMISSIONS FULL; ALTER FIELD secret ON t PERMISSIONS NONE";
    sidecar.read(rules).await;
    database.run("ALTER TABLE t ADD n int DEFAULT 3; UPDATE t SET n = 4");
    assert_eq!(sidecar.read("t:1.n").await, 4);
    let seen = sidecar.daemon.user("user:ann").await.run("SELECT * FROM t").await;
    assert_eq!(seen, json!([{ "id": "t:1", "n": 4 }]));
}

#[tokio::test]
async fn a_view_from_a_migration_is_filled_by_the_first_copy_and_emptied_with_its_mirror() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, code text); CREATE TABLE other (id int PRIMARY KEY);
        INSERT INTO t VALUES (1, '5'), (2, 'not a number')",
    );
    database.publish(&["t", "other"]);
    let schema = "DEFINE TABLE IF NOT EXISTS t; DEFINE TABLE v AS SELECT <int> code AS n FROM t";
    let migrations = folder(&[("1.surql", schema)]);
    let config = |tables| {
        format!(
            "schema.migrations = {:?}\n{}",
            migrations.path(),
            database.section(tables)
        )
    };
    let mut sidecar = Sidecar::start(&config(&["t", "other"])).await;
    assert_eq!(sidecar.read("SELECT VALUE n FROM v").await, json!([5]));
    database.run("UPDATE t SET code = CASE id WHEN 1 THEN 'x' ELSE '7' END");
    assert_eq!(sidecar.read("SELECT VALUE n FROM v").await, json!([7]));

    sidecar.stop(&database).await;
    std::fs::write(sidecar.daemon.path("config.toml"), config(&["other"])).unwrap();
    sidecar.restart().await;
    assert_eq!(sidecar.read("SELECT * FROM t, v").await, json!([]));
}

#[tokio::test]
async fn no_limit_of_a_view_stops_the_follower() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, n int)");
    database.publish(&["t"]);
    let mut sidecar = Sidecar::start(&(database.section(&["t"]) + "\n[limits]\nquery_timeout = '1s'")).await;
    sidecar
        .read(
            "DEFINE FUNCTION fn::slow($n: int) { FOR $i IN 0..$n { FOR $j IN 0..$n { FOR $k IN 0..$n { $k } } }; $n };
            DEFINE TABLE slow AS SELECT fn::slow(n) AS n FROM t;
            DEFINE TABLE ping AS SELECT (pong:3.n ?? 0) + 1 AS n FROM t WHERE n = 0;
            DEFINE TABLE pong AS SELECT n FROM ping",
        )
        .await;
    database.run("INSERT INTO t VALUES (1, 1), (2, 5000), (3, 0)");
    let read = "[count(SELECT id FROM t), (SELECT VALUE n FROM slow), (SELECT * FROM ping, pong)]";
    eventually("the follower has gone on", async || {
        let reply = sidecar.root.call("query", json!([read])).await;
        reply["result"][0]["result"] == json!([3, [1, 0], []])
    })
    .await;
}
