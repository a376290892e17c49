//! A mirrored value means what it means in PostgreSQL: everyday schemas, one kind of value to a test.

use serde_json::{Value, json};

use super::{Database, Sidecar};
use crate::support::Client;
use crate::support::replica::{Held, Replica};

const ADA: &str = "0190a0b0-0000-7000-8000-000000000001";

/// Requires the keys of the rows that each ending of a SELECT finds.
pub async fn assert_finds(client: &mut Client, table: &str, cases: &[(&str, Value)]) {
    client.must("wait", json!([])).await;
    for (clauses, expected) in cases {
        let found = client
            .run(&format!("SELECT VALUE id.id() FROM {table} {clauses}"))
            .await;
        assert_eq!(found, *expected, "{clauses}");
    }
}

pub async fn assert_refuses(client: &mut Client, query: &str, says: &str) {
    let error = client.error(query).await;
    assert!(error.contains(says), "{query}: {error}");
}

/// SYNC results on one connection.
pub struct Listener {
    client: Client,
    replica: Replica,
}

impl Listener {
    pub async fn new(mut client: Client, queries: &[&str]) -> Self {
        client.hello().await;
        let mut replica = Replica::default();
        for query in queries {
            replica.subscribe(&mut client, Held::new(query)).await;
        }
        replica.verify(&mut client).await;
        Self { client, replica }
    }

    /// What it holds of a query, once every result has been compared with its SELECT.
    pub async fn rows(&mut self, query: &str) -> Value {
        self.replica.verify(&mut self.client).await;
        let held = self.replica.results.values().find(|held| held.query == query);
        held.unwrap().values().into()
    }
}

#[tokio::test]
async fn a_null_is_neither_less_nor_greater() {
    let database = Database::new(
        "CREATE TABLE post (id int PRIMARY KEY, published_at timestamptz, stock int, parent int REFERENCES post);
        INSERT INTO post VALUES (1, '2020-01-01', 1, NULL), (2, NULL, NULL, 1), (3, '2999-01-01', 9, 2)",
    );
    let mut sidecar = Sidecar::of(&database, &["post"]).await;
    let cases = [
        ("WHERE stock < 5", json!([1])),
        ("WHERE 5 >= stock", json!([1])),
        ("WHERE !(stock < 5)", json!([3])),
        ("WHERE !(stock < 5 OR stock > 100)", json!([3])),
        ("WHERE !(stock < 5 AND id = 1)", json!([2, 3])),
        ("WHERE stock IN ..5", json!([1])),
        ("WHERE stock NOT IN ..5", json!([3])),
        ("WHERE parent.stock < 5", json!([2])),
        ("WHERE stock > parent.stock", json!([])),
        ("WHERE !stock", json!([2])),
        ("WHERE stock != 1", json!([2, 3])),
        ("WHERE stock = NULL", json!([2])),
        ("WHERE (stock ?? 0) < 5", json!([1, 2])),
        ("ORDER BY stock", json!([2, 1, 3])),
    ];
    assert_finds(&mut sidecar.root, "post", &cases).await;
    sidecar.root.run("DEFINE INDEX by_stock ON post FIELDS stock").await;
    assert_finds(&mut sidecar.root, "post", &cases).await;

    let rule = "DEFINE TABLE OVERWRITE post PERMISSIONS FOR select WHERE published_at <= time::now()";
    sidecar.root.run(rule).await;
    let mut reader = Listener::new(sidecar.daemon.user("user:ann").await, &["VALUE id FROM post"]).await;
    assert_eq!(reader.rows("VALUE id FROM post").await, json!(["post:1"]));
    database.run("INSERT INTO post (id) VALUES (4); UPDATE post SET published_at = NULL WHERE id = 1");
    assert_eq!(reader.rows("VALUE id FROM post").await, json!([]));
}

#[tokio::test]
async fn local_tables_keep_the_languages_meaning() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, NULL)");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar
        .root
        .run("CREATE own:1 SET n = NULL; CREATE own:2 SET n = t:1.n")
        .await;
    assert_finds(
        &mut sidecar.root,
        "own",
        &[("WHERE n < 5", json!([1, 2])), ("WHERE misspelt = 1", json!([]))],
    )
    .await;
    assert_refuses(&mut sidecar.root, "SELECT VALUE n * 2 FROM own", "NULL").await;
}

#[tokio::test]
async fn a_null_goes_through_arithmetic_and_functions() {
    let database = Database::new(
        "CREATE TABLE line (id int PRIMARY KEY, price numeric, qty int, name text); INSERT INTO line VALUES (1, 2.5, 2, 'Tea')",
    );
    let sidecar = Sidecar::of(&database, &["line"]).await;
    let fields = "VALUE [price * qty, -qty, string::lowercase(name), name.len(), <string> qty] FROM line ORDER BY id";
    let total = "math::sum(price * qty) AS total, math::mean(qty) AS mean FROM line GROUP ALL";
    let mut listener = Listener::new(sidecar.daemon.root().await, &[fields, total]).await;
    database.run("INSERT INTO line VALUES (2, 1, NULL, NULL)");
    assert_eq!(
        listener.rows(fields).await,
        json!([["5.0", -2, "tea", 3, "2"], [null, null, null, null, null]])
    );
    assert_eq!(listener.rows(total).await, json!([{ "total": "5.0", "mean": 2.0 }]));
    database.run("DELETE FROM line WHERE id = 1");
    assert_eq!(listener.rows(total).await, json!([{ "total": null, "mean": null }]));
}

#[tokio::test]
async fn nulls_go_first_or_last_through_an_index_too() {
    let database = Database::new(
        "CREATE TABLE task (id int PRIMARY KEY, due date);
        INSERT INTO task SELECT n, CASE WHEN n > 2 THEN '2031-01-01'::date + n END FROM generate_series(1, 500) n",
    );
    let mut sidecar = Sidecar::of(&database, &["task"]).await;
    sidecar.root.run("DEFINE INDEX by_due ON task FIELDS due").await;
    let read_before = sidecar.daemon.metric("rows_read_total").await;
    let cases = [
        ("ORDER BY due DESC NULLS FIRST LIMIT 3", json!([1, 2, 500])),
        ("ORDER BY due DESC NULLS LAST LIMIT 2", json!([500, 499])),
        ("ORDER BY due NULLS LAST LIMIT 2", json!([3, 4])),
        ("ORDER BY due ASC NULLS FIRST LIMIT 3", json!([1, 2, 3])),
    ];
    assert_finds(&mut sidecar.root, "task", &cases).await;
    let read = sidecar.daemon.metric("rows_read_total").await - read_before;
    assert!((1.0..50.0).contains(&read), "{read} rows were read");

    let first = "VALUE id FROM task ORDER BY due DESC NULLS FIRST LIMIT 3";
    let mut listener = Listener::new(sidecar.daemon.root().await, &[first]).await;
    database.run("DELETE FROM task WHERE id < 3; UPDATE task SET due = NULL WHERE id = 9");
    assert_eq!(listener.rows(first).await, json!(["task:9", "task:500", "task:499"]));
}

#[tokio::test]
async fn an_enum_has_its_declared_order_also_after_a_label_is_added() {
    let database = Database::new(
        "CREATE TYPE level AS ENUM ('low', 'medium', 'high'); CREATE TABLE t (id int PRIMARY KEY, level level);
        INSERT INTO t VALUES (1, 'high'), (2, 'low'), (3, 'medium')",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.root.run("DEFINE INDEX by_level ON t FIELDS level").await;
    let urgent = "VALUE level FROM t WHERE level >= 'medium' ORDER BY level";
    let mut listener = Listener::new(sidecar.daemon.root().await, &[urgent]).await;
    assert_eq!(listener.rows(urgent).await, json!(["medium", "high"]));

    database.run("ALTER TYPE level ADD VALUE 'raised' BEFORE 'high'; ALTER TYPE level ADD VALUE 'zero' BEFORE 'low'");
    database.run("INSERT INTO t VALUES (4, 'raised'), (5, 'zero')");
    assert_eq!(listener.rows(urgent).await, json!(["medium", "raised", "high"]));
    assert_finds(
        &mut sidecar.root,
        "t",
        &[("WHERE level < 'raised' ORDER BY level", json!([5, 2, 3]))],
    )
    .await;
    assert_refuses(
        &mut sidecar.root,
        "SELECT * FROM t WHERE level > 'hihg'",
        "zero, low, medium, raised, high",
    )
    .await;

    // So many labels in one gap make PostgreSQL number them all again.
    for n in 0..30 {
        database.run(&format!("ALTER TYPE level ADD VALUE 'step{n}' BEFORE 'high'"));
    }
    database.run("INSERT INTO t VALUES (6, 'step29'), (7, 'step3')");
    assert_eq!(
        listener.rows(urgent).await,
        json!(["medium", "raised", "step3", "step29", "high"])
    );
}

#[tokio::test]
async fn keys_and_links_are_equal_when_postgresql_says_so() {
    let keys = [
        ("citext", "citext", "Ann@Example.test", "ann@example.test"),
        ("char(5)", "char(9)", "ann", "ann  "),
        ("numeric", "numeric", "1.0", "1.00"),
        ("numeric", "int", "1.0", "1"),
        ("int8", "int4", "1", "1"),
        ("timestamp", "date", "2031-03-04 00:00", "2031-03-04"),
    ];
    for (key_type, link_type, key, reference) in keys {
        let database = Database::new(&format!(
            "CREATE EXTENSION citext; CREATE TABLE person (key {key_type} PRIMARY KEY, banned bool);
            CREATE TABLE doc (id int PRIMARY KEY, owner {link_type} REFERENCES person);
            INSERT INTO person VALUES ('{key}', true); INSERT INTO doc VALUES (1, '{reference}')"
        ));
        let mut sidecar = Sidecar::of(&database, &["person", "doc"]).await;
        let rules = "DEFINE TABLE OVERWRITE doc PERMISSIONS FOR select WHERE !owner.banned";
        sidecar.root.run(rules).await;
        let mut reader = Listener::new(sidecar.daemon.user("user:bo").await, &["VALUE id FROM doc ORDER BY id"]).await;
        database.run(&format!("INSERT INTO doc VALUES (2, '{reference}')"));
        assert_eq!(
            reader.rows("VALUE id FROM doc ORDER BY id").await,
            json!([]),
            "{key_type}"
        );
        database.run("UPDATE person SET banned = false");
        assert_eq!(
            reader.rows("VALUE id FROM doc ORDER BY id").await,
            json!(["doc:1", "doc:2"]),
            "{key_type}"
        );
        let by_key = format!("WHERE owner = '{key}'");
        let cases = [
            (by_key.as_str(), json!([1, 2])),
            ("WHERE owner IN (SELECT VALUE id FROM person)", json!([1, 2])),
        ];
        assert_finds(&mut sidecar.root, "doc", &cases).await;
    }
}

#[tokio::test]
async fn a_user_is_the_same_under_any_spelling_of_a_citext_key() {
    let database = Database::new(
        "CREATE EXTENSION citext; CREATE TABLE person (email citext PRIMARY KEY, name text);
        CREATE TABLE doc (id int PRIMARY KEY, owner citext REFERENCES person);
        INSERT INTO person VALUES ('Ann@Example.test', 'Ann'); INSERT INTO doc VALUES (1, 'ann@example.test')",
    );
    let mut sidecar = Sidecar::of(&database, &["person", "doc"]).await;
    let rules = "DEFINE TABLE OVERWRITE doc PERMISSIONS FOR select WHERE owner = $auth;
        DEFINE TABLE OVERWRITE person PERMISSIONS FOR select WHERE id = $auth";
    sidecar.root.run(rules).await;
    let queries = ["VALUE owner.name FROM doc", "VALUE email FROM person"];
    let mut ann = Listener::new(sidecar.daemon.user("person:`ANN@example.test`").await, &queries).await;
    assert_eq!(ann.rows(queries[0]).await, json!(["Ann"]));
    database.run("UPDATE person SET email = 'ann@Example.test', name = 'Annie'");
    assert_eq!(ann.rows(queries[0]).await, json!(["Annie"]));
    assert_eq!(ann.rows(queries[1]).await, json!(["ann@Example.test"]));
    database.run("DELETE FROM doc; DELETE FROM person");
    assert_eq!(ann.rows(queries[1]).await, json!([]));
}

#[tokio::test]
async fn text_is_ordered_by_its_collation_wherever_it_is_read() {
    let database = Database::new(
        r#"CREATE TABLE person (id int PRIMARY KEY, name text COLLATE "de-x-icu", boss int REFERENCES person);
        INSERT INTO person VALUES (1, 'Zoe', 1), (2, 'Ärmel', 2), (3, 'bo', 3)"#,
    );
    let mut sidecar = Sidecar::of(&database, &["person"]).await;
    let cases = [
        ("ORDER BY name", json!([2, 3, 1])),
        ("ORDER BY boss.name DESC", json!([1, 3, 2])),
        ("WHERE boss.name < 'C' ORDER BY id", json!([2, 3])),
        ("WHERE string::starts_with(name, 'Ä')", json!([2])),
        ("WHERE name CONTAINS 'o' ORDER BY id", json!([1, 3])),
    ];
    assert_finds(&mut sidecar.root, "person", &cases).await;
    sidecar.root.run("DEFINE INDEX by_name ON person FIELDS name").await;
    assert_finds(&mut sidecar.root, "person", &cases).await;
    let by_alias = sidecar
        .read("(SELECT string::lowercase(name) AS lower FROM person ORDER BY lower).lower")
        .await;
    assert_eq!(by_alias, json!(["ärmel", "bo", "zoe"]));

    database.run(r#"ALTER TABLE person ALTER name TYPE text COLLATE "sv-x-icu""#);
    assert_finds(&mut sidecar.root, "person", &[("ORDER BY name", json!([3, 1, 2]))]).await;
}

#[tokio::test]
async fn long_numbers_and_far_dates_are_in_their_place() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, price numeric(65, 30), wei numeric(78, 0), until timestamptz, ratio float8);
        INSERT INTO t VALUES (1, 1.000000000000000000000000000001, 1e77, '9999-12-31 00:00+00', 'NaN'),
            (2, 2, 1, 'infinity', 1), (3, 0.5, 2, '0044-03-15 00:00+00 BC', '-Infinity')",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let cases = [
        ("WHERE price > 1", json!([1, 2])),
        ("WHERE price = 1.000000000000000000000000000001dec", json!([1])),
        ("WHERE wei + 1 > wei AND wei > 9223372036854775807", json!([1])),
        ("WHERE until > time::now()", json!([1, 2])),
        ("WHERE until < time::now()", json!([3])),
        ("ORDER BY until DESC", json!([2, 1, 3])),
        ("ORDER BY ratio", json!([3, 2, 1])),
    ];
    assert_finds(&mut sidecar.root, "t", &cases).await;
    let sums = sidecar
        .read("SELECT math::sum(price) AS price, math::sum(wei) AS wei FROM t GROUP ALL")
        .await;
    assert_eq!(
        sums,
        database.rows("SELECT sum(price)::text AS price, sum(wei)::text AS wei FROM t")
    );
}

#[tokio::test]
async fn intervals_times_money_addresses_and_ranges_compare_by_what_they_mean() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, took interval, opens time, cost money, ip inet, slot int4range, at timestamptz);
        INSERT INTO t VALUES (1, '9 hours', '09:00', 9, '9.0.0.1', '[9,10]', '2031-01-31 00:00+00'),
            (2, '10 hours', '10:00', 1000, '10.0.0.1', '[10,20)', '2031-01-31 00:00+00')",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let conditions = [
        "took < 570m",
        "took < '9 hours 30 minutes'",
        "opens < '9:30'",
        "cost < 10",
        "ip < '10.0.0.0'",
        "slot = '[9,11)'",
        "slot CONTAINS 9",
        "at + took < d'2031-01-31T09:30:00Z'",
    ];
    for condition in conditions {
        assert_finds(&mut sidecar.root, "t", &[(&format!("WHERE {condition}"), json!([1]))]).await;
    }
    assert_refuses(&mut sidecar.root, "SELECT * FROM t WHERE took < 'soon'", "an interval").await;
    assert_refuses(
        &mut sidecar.root,
        "SELECT VALUE took * 10000000000 FROM t",
        "10000000000",
    )
    .await;
    let sent = sidecar
        .read("SELECT VALUE [took, opens, cost, ip, slot] FROM ONLY t:2")
        .await;
    assert_eq!(sent, json!(["PT10H", "10:00:00", "$1,000.00", "10.0.0.1", "[10,20)"]));
}

#[tokio::test]
async fn a_document_keeps_its_numbers_and_its_text() {
    let database = Database::new(
        r#"CREATE TABLE t (id int PRIMARY KEY, doc jsonb);
        INSERT INTO t VALUES (1, '{"name": "Earth", "mass": 5.97e24, "room": "room:lobby", "on": "2031-03-04T00:00:00Z"}')"#,
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let cases = [
        ("WHERE doc.name = 'Earth'", json!([1])),
        ("WHERE doc.mass = 5970000000000000000000000dec", json!([1])),
        ("WHERE doc.mass < 5970000000000000000000001dec", json!([1])),
    ];
    assert_finds(&mut sidecar.root, "t", &cases).await;
    let params = json!({ "room": "room:lobby", "on": "2031-03-04T00:00:00Z" });
    let query = "SELECT VALUE [doc.room = $room, doc.on = $on, doc.room IN [$room]] FROM t WHERE doc.room = $room";
    assert_eq!(sidecar.root.run_with(query, params).await, json!([[true, true, true]]));
}

#[tokio::test]
async fn a_constant_is_converted_wherever_it_meets_a_column() {
    let database = Database::new(&format!(
        "CREATE TABLE person (id uuid PRIMARY KEY); INSERT INTO person VALUES ('{ADA}');
        CREATE TABLE t (id int PRIMARY KEY, owner uuid REFERENCES person, token uuid, day date, at timestamp);
        INSERT INTO t VALUES (1, '{ADA}', '{ADA}', '2031-03-05', '2031-03-04 09:30'), (3, NULL, NULL, '2031-03-04', NULL)"
    ));
    let mut sidecar = Sidecar::of(&database, &["t", "person"]).await;
    let mine = sidecar
        .read(&format!(
            "SELECT owner = '{ADA}' AS mine, token = '{ADA}' AS same FROM t"
        ))
        .await;
    assert_eq!(
        mine,
        json!([{ "mine": true, "same": true }, { "mine": false, "same": false }])
    );
    let late = sidecar
        .read("SELECT count(day > '2031-03-04') AS late FROM t GROUP ALL")
        .await;
    assert_eq!(late, json!([{ "late": 1 }]));
    let cases = [
        ("WHERE id IN 1..=2", json!([1])),
        ("WHERE at = '2031-03-04 09:30'", json!([1])),
        ("WHERE at > '2031-03-04T09:00:00'", json!([1])),
        ("WHERE (IF day > '2031-03-04' { true } ELSE { false })", json!([1])),
        ("WHERE (at ?? day) < '2031-03-04 01:00'", json!([3])),
    ];
    assert_finds(&mut sidecar.root, "t", &cases).await;
    assert_refuses(
        &mut sidecar.root,
        "SELECT day > 'March' AS late FROM t",
        "Cannot compare",
    )
    .await;
}

#[tokio::test]
async fn a_name_that_is_not_there_is_an_error_that_says_how_to_write_it() {
    let database = Database::new(
        "CREATE TABLE issues (id int PRIMARY KEY, title text, parent int REFERENCES issues); INSERT INTO issues VALUES (1, 'a', 1)",
    );
    let mut sidecar = Sidecar::of(&database, &["issues"]).await;
    let cases = [
        ("SELECT titel FROM issues", "Did you mean `title`?"),
        ("SELECT * FROM issues WHERE Title = 'a'", "Did you mean `title`?"),
        ("SELECT * FROM issues ORDER BY titel", "Did you mean `title`?"),
        ("SELECT parent.titel FROM issues", "Did you mean `title`?"),
        ("SELECT count() FROM issues GROUP BY titel", "titel"),
        ("LIVE SELECT * FROM issues WHERE titel = 'a'", "Did you mean `title`?"),
        ("LIVE SELECT titel FROM issues SYNC", "Did you mean `title`?"),
        ("SELECT * FROM public.issues", "write FROM issues"),
        (r#"SELECT "title" FROM issues"#, "Write title for the column"),
        (
            r#"SELECT * FROM issues WHERE "title" = 'a'"#,
            "Write title for the column",
        ),
    ];
    sidecar.root.hello().await;
    for (query, says) in cases {
        assert_refuses(&mut sidecar.root, query, says).await;
    }
    assert_finds(
        &mut sidecar.root,
        "issues",
        &[(r#"WHERE title != "title""#, json!([1]))],
    )
    .await;

    sidecar
        .root
        .run("DEFINE TABLE OVERWRITE issues PERMISSIONS FOR select WHERE !hiden")
        .await;
    assert_refuses(
        &mut sidecar.daemon.user("user:ann").await,
        "SELECT * FROM issues",
        "no column `hiden`",
    )
    .await;
}

#[tokio::test]
async fn a_rule_whose_column_goes_lets_nothing_through() {
    let rules = [
        "DEFINE TABLE OVERWRITE own PERMISSIONS FOR select WHERE !project.private",
        "DEFINE TABLE OVERWRITE own PERMISSIONS FOR select WHERE !fn::is_private(project.*)",
        "DEFINE TABLE OVERWRITE own PERMISSIONS FOR select WHERE !$auth.private",
        "DEFINE FIELD hidden ON project COMPUTED private; DEFINE TABLE OVERWRITE own PERMISSIONS FOR select WHERE !project.hidden",
        "DEFINE TABLE OVERWRITE own PERMISSIONS FULL; DEFINE FIELD OVERWRITE name ON project PERMISSIONS FOR select WHERE !private",
        "DEFINE TABLE OVERWRITE own PERMISSIONS FULL; DEFINE TABLE OVERWRITE project PERMISSIONS FOR select WHERE !fn::is_private($this)",
    ];
    for rule in rules {
        let database = Database::new(
            "CREATE TABLE project (id int PRIMARY KEY, name text, private bool); INSERT INTO project VALUES (1, 'secret', true)",
        );
        let mut sidecar = Sidecar::of(&database, &["project"]).await;
        let schema = "DEFINE FUNCTION fn::is_private($row: any) { LET $is = $row.private; RETURN $is };
            DEFINE TABLE OVERWRITE project PERMISSIONS FOR select FULL; CREATE own:1 SET project = project:1";
        sidecar.root.run(&format!("{schema}; {rule}")).await;
        let query = "SELECT VALUE project.name FROM own";
        let mut reader = sidecar.daemon.user("project:1").await;
        reader.hello().await;
        reader.run(&format!("LIVE {query} SYNC")).await;
        database.run("ALTER TABLE project RENAME private TO is_private");
        let frames = json!(reader.settle().await).to_string();
        let reply = reader.call("query", json!([query])).await.to_string();
        assert!(
            !frames.contains("secret") && !reply.contains("secret"),
            "{rule}: {frames} {reply}"
        );
        database.run("ALTER TABLE project RENAME is_private TO private; UPDATE project SET private = false");
        sidecar.read("1").await;
        assert_eq!(reader.run(query).await, json!(["secret"]), "{rule}");
    }
}

#[tokio::test]
async fn a_local_field_is_compared_with_a_mirrored_value_by_that_values_type() {
    let database = Database::new(
        "CREATE EXTENSION citext; CREATE TYPE level AS ENUM ('low', 'medium', 'high');
        CREATE TABLE person (id int PRIMARY KEY, level level, email citext); INSERT INTO person VALUES (1, 'low', 'Ann@x')",
    );
    let mut sidecar = Sidecar::of(&database, &["person"]).await;
    let schema = "DEFINE TABLE OVERWRITE person PERMISSIONS FOR select FULL;
        DEFINE TABLE doc PERMISSIONS FOR select WHERE least <= $auth.level;
        DEFINE INDEX by_least ON doc FIELDS least; DEFINE INDEX by_reader ON doc FIELDS reader;
        CREATE doc:1 SET least = 'low', reader = 'ann@x'; CREATE doc:2 SET least = 'high', reader = 'ANN@x'";
    sidecar.root.run(schema).await;
    let query = "VALUE id FROM doc WHERE reader = $auth.email ORDER BY id";
    let mut ann = Listener::new(sidecar.daemon.user("person:1").await, &[query]).await;
    assert_eq!(ann.rows(query).await, json!(["doc:1"]));
    sidecar
        .root
        .run("CREATE doc:3 SET least = 'medium', reader = 'ann@X'")
        .await;
    database.run("UPDATE person SET level = 'medium'");
    assert_eq!(ann.rows(query).await, json!(["doc:1", "doc:3"]));
}

#[tokio::test]
async fn a_prefix_beside_a_comparison_of_citext_is_kept_up_to_date() {
    let database = Database::new("CREATE EXTENSION citext; CREATE TABLE t (id int PRIMARY KEY, email citext)");
    let sidecar = Sidecar::of(&database, &["t"]).await;
    let query = "VALUE email FROM t WHERE string::starts_with(email, 'ann') AND email >= 'a'";
    let mut listener = Listener::new(sidecar.daemon.root().await, &[query]).await;
    database.run("INSERT INTO t VALUES (1, 'ann@x'), (2, 'bo@x')");
    assert_eq!(listener.rows(query).await, json!(["ann@x"]));
}

#[tokio::test]
async fn a_value_keeps_its_meaning_through_fields_variables_and_subqueries() {
    let database = Database::new(&format!(
        r#"CREATE TABLE t (id int PRIMARY KEY, day date, until timestamp, name text COLLATE "de-x-icu", code text, slot int4range,
            keys uuid[], doc jsonb, parent int REFERENCES t);
        INSERT INTO t VALUES (1, '2031-01-31', '2031-03-04', 'Zoe', 'b', '[1,5)', '{{{ADA}}}', '{{"by": "{ADA}", "n": 5.97e24}}', 3),
            (2, '2031-04-01', '2033-01-01', 'Ärmel', 'B', '[7,9)', '{{}}', '{{}}', NULL), (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1)"#
    ));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let fields = "DEFINE FIELD OVERWRITE until ON t PERMISSIONS FOR select WHERE $auth != NONE;
        DEFINE FIELD same_day ON t COMPUTED day; DEFINE FIELD label ON t COMPUTED name + '!'";
    sidecar.root.run(fields).await;
    let by_key = format!("WHERE array::includes(keys, '{ADA}')");
    let by_author = format!("WHERE doc.by = u'{ADA}'");
    let cases = [
        ("WHERE until > '2032-01-01'", json!([2])),
        ("WHERE same_day > '2031-03-04'", json!([2])),
        ("ORDER BY label", json!([3, 2, 1])),
        ("WHERE { LET $day = day; $day > '2031-03-04' }", json!([2])),
        ("WHERE 3 NOT IN slot", json!([2])),
        ("WHERE !(slot CONTAINS 3)", json!([2])),
        (
            "WHERE (SELECT VALUE day FROM t WHERE id = $parent.parent)[0] < d'2040-01-01'",
            json!([3]),
        ),
        ("WHERE math::max(SELECT VALUE doc.n FROM t WHERE id = 3) < 5", json!([])),
        ("WHERE day - until < 1d", json!([1, 2])),
        ("WHERE doc.n = 5.97e24 AND [doc.n >= 5.97e24][0]", json!([1])),
        (&by_key, json!([1])),
        (&by_author, json!([1])),
    ];
    assert_finds(&mut sidecar.root, "t", &cases).await;
    assert_refuses(
        &mut sidecar.root,
        "SELECT * FROM t WHERE slot CONTAINS 'soon'",
        "an element of its range",
    )
    .await;
    let extremes = sidecar
        .read("SELECT math::min(name) AS name, math::max(code) AS code FROM t GROUP ALL")
        .await;
    assert_eq!(extremes, json!([{ "name": "Ärmel", "code": "b" }]));
    let groups = sidecar
        .read("SELECT parent.name AS name, count() FROM t GROUP BY name ORDER BY name")
        .await;
    assert_eq!(
        groups,
        json!([{ "name": null, "count": 2 }, { "name": "Zoe", "count": 1 }])
    );
}
