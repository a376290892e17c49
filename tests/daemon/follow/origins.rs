//! A mirror's text, datetimes, uuids and links mean the same by whichever way they reach a comparison or an order.

use serde_json::{Value, json};

use super::values::{Listener, assert_finds, assert_refuses};
use super::{Database, Sidecar};

const ADA: &str = "0190a0b0-0000-7000-8000-000000000001";

async fn people() -> (Database, Sidecar) {
    let database = Database::new(&format!(
        r#"CREATE TABLE t (id int PRIMARY KEY, n int, day date, token uuid, name text COLLATE "de-x-icu", slot int4range,
            boss int REFERENCES t);
        INSERT INTO t VALUES (1, 1, '2031-01-31', '{ADA}', 'Zoe', '[1,5)', 2), (2, 2, '2031-04-01', NULL, 'Ärmel', '[7,9)', 1),
            (3, 3, '2031-03-04', gen_random_uuid(), 'bo', NULL, 1), (4, 4, NULL, NULL, NULL, NULL, NULL)"#
    ));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let schema = "DEFINE FUNCTION fn::same($value: any) { LET $kept = $value; RETURN $kept };
        FOR $n IN 1..=4 { CREATE type::record('own', $n) SET n = $n, r = type::record('t', $n) }";
    sidecar.read("1").await;
    sidecar.root.run(schema).await;
    (database, sidecar)
}

fn list(database: &Database, select: &str) -> Value {
    serde_json::from_str(&database.run(&format!("SELECT to_json(ARRAY({select}))"))).unwrap()
}

#[tokio::test]
async fn a_value_is_compared_and_ordered_alike_by_every_route() {
    let (database, mut sidecar) = people().await;
    // Each gives rows whose `v` is the column `@`.
    let routes = [
        "SELECT n, @ AS v FROM t",
        "SELECT n, r.@ AS v FROM own",
        "SELECT n, (r.*).@ AS v FROM own",
        "SELECT n, r.{@}.@ AS v FROM own",
        "SELECT n, r.@ AS v FROM (SELECT * FROM own FETCH r)",
        "SELECT n, @ AS v FROM (SELECT * OMIT id FROM t)",
        "SELECT n, @ AS v FROM (SELECT *, n AS id FROM t)",
        "SELECT n, { LET $kept = @; $kept } AS v FROM t",
        "SELECT n, fn::same(r.@) AS v FROM own",
        "SELECT n, array::first([@]) AS v FROM t",
        "SELECT n, o.a[0] AS v FROM (SELECT n, { a: [@] } AS o FROM t)",
        "SELECT n, object::remove(r.*, 'id').@ AS v FROM own",
        "SELECT n, (SELECT VALUE @ FROM t WHERE n = $parent.n)[0] AS v FROM own",
        "SELECT n, @ AS v FROM t GROUP BY n, v",
    ];
    let by_token = format!("= '{ADA}'");
    let tests = [
        ("day", "> '2031-03-04'"),
        ("day", "= '2031-03-04'"),
        ("token", by_token.as_str()),
        ("name", "< 'C'"),
        ("boss", "= 1"),
    ];
    for route in routes {
        let mut questions = Vec::new();
        for (column, test) in tests {
            questions.push((
                column,
                format!("WHERE v {test} ORDER BY n"),
                format!("WHERE {column} {test} ORDER BY n"),
            ));
        }
        questions.push(("name", "ORDER BY v".into(), "ORDER BY name NULLS FIRST".into()));
        for (column, ours, theirs) in questions {
            let query = format!("SELECT VALUE n FROM ({}) {ours}", route.replace('@', column));
            let expected = list(&database, &format!("SELECT n FROM t {theirs}"));
            assert_eq!(sidecar.root.run(&query).await, expected, "{query}");
        }
    }
}

#[tokio::test]
async fn what_is_worked_out_from_a_value_keeps_its_meaning() {
    let (database, mut sidecar) = people().await;
    let by_token = format!("WHERE [token].includes('{ADA}')");
    let clauses = [
        ("WHERE day + 1d > '2031-03-04'", "WHERE day + 1 > '2031-03-04'"),
        ("WHERE time::floor(day, 1d) < '2031-03-04'", "WHERE day < '2031-03-04'"),
        ("WHERE day - d'2031-03-05' < 0s", "WHERE day < '2031-03-05'"),
        ("WHERE '2031-03-04' IN [day]", "WHERE day = '2031-03-04'"),
        (
            "WHERE [day, name] > ['2031-03-04', 'C']",
            "WHERE (day, name) > ('2031-03-04', 'C')",
        ),
        ("WHERE [name, n] = ['bo', 3]", "WHERE (name, n) = ('bo', 3)"),
        ("WHERE { on: day } = { on: '2031-03-04' }", "WHERE day = '2031-03-04'"),
        ("WHERE 3 NOT IN slot", "WHERE NOT slot @> 3"),
        (&by_token, &format!("WHERE token = '{ADA}'")),
        ("ORDER BY name.uppercase()", "ORDER BY upper(name) NULLS FIRST"),
        ("ORDER BY sorted", "ORDER BY coalesce(name, 'Mo')"),
    ];
    for (ours, theirs) in clauses {
        let rows = "SELECT n, day, token, name, slot, IF name { name + '!' } ELSE { 'Mo' } AS sorted FROM t";
        let query = format!("SELECT VALUE n FROM ({rows}) {ours}");
        let expected = list(&database, &format!("SELECT n FROM t {theirs}"));
        assert_eq!(sidecar.root.run(&query).await, expected, "{query}");
    }
    let names = "LET $names = SELECT VALUE name FROM t WHERE name != NULL";
    let sorted = "SELECT name FROM t WHERE name IS NOT NULL ORDER BY name";
    let values = [
        ("array::sort($names)", sorted),
        ("$names.sort('desc').reverse()", sorted),
        (
            "array::sort(array::append($names, 'Mo'))",
            "SELECT coalesce(name, 'Mo') FROM t ORDER BY 1",
        ),
        (
            "(SELECT name ?? 'Mo' AS shown FROM (SELECT name FROM t) ORDER BY shown).shown",
            "SELECT coalesce(name, 'Mo') FROM t ORDER BY 1",
        ),
        (
            "[array::min($names), $names.max()]",
            "SELECT unnest(ARRAY[min(name), max(name)]) FROM t",
        ),
        (
            "(SELECT math::min(name) AS least FROM (SELECT name FROM t) GROUP ALL).least",
            "SELECT min(name) FROM t",
        ),
        (
            "(SELECT name FROM (SELECT name FROM t WHERE n < 4) GROUP BY name ORDER BY name).name",
            sorted,
        ),
    ];
    for (ours, theirs) in values {
        let found = sidecar.root.run(&format!("{{ {names}; {ours} }}")).await;
        assert_eq!(found, list(&database, theirs), "{ours}");
    }
    let unfit = "SELECT * FROM (SELECT day FROM t) WHERE day > 'March'";
    assert_refuses(&mut sidecar.root, unfit, "it takes a datetime").await;
    let mixed = "SELECT * FROM (SELECT name FROM t), [{ name: 'Mo' }] ORDER BY name";
    assert_refuses(&mut sidecar.root, mixed, "cannot mix").await;
}

#[tokio::test]
async fn a_value_that_is_copied_into_a_local_table_takes_the_languages_meaning() {
    let (_database, mut sidecar) = people().await;
    let copy = "UPDATE own SET day = r.day, name = r.name, whole = r.*; DELETE own:4; DEFINE INDEX by_name ON own FIELDS whole.name";
    sidecar.root.run(copy).await;
    let cases = [
        ("WHERE day > '2031-03-04'", json!([1, 2, 3])),
        ("WHERE whole.day > '2031-03-04'", json!([1, 2, 3])),
        ("ORDER BY name", json!([1, 3, 2])),
        ("ORDER BY whole.name", json!([1, 3, 2])),
        ("ORDER BY whole.name LIMIT 2", json!([1, 3])),
    ];
    assert_finds(&mut sidecar.root, "own", &cases).await;
}

#[tokio::test]
async fn an_undeclared_link_leads_to_a_mirrors_meaning_in_rules_and_live_queries() {
    let (database, mut sidecar) = people().await;
    let schema = "DEFINE TABLE OVERWRITE own PERMISSIONS FOR select WHERE r.day > '2031-03-04';
        DEFINE INDEX by_r ON own FIELDS r; DEFINE INDEX by_day ON t FIELDS day; DEFINE INDEX by_name ON t FIELDS name";
    sidecar.root.run(schema).await;
    let by_token = format!("token = '{ADA}'");
    let tests = [
        "day < '2031-03-04'",
        "day = '2031-03-04'",
        "name < 'C'",
        "boss = 1",
        &by_token,
    ];
    let queries = tests.map(|test| format!("VALUE n FROM own WHERE r.{test} ORDER BY n"));
    let mut root = Listener::new(sidecar.daemon.root().await, &queries.each_ref().map(String::as_str)).await;
    let permitted = "VALUE n FROM own ORDER BY n";
    let mut ann = Listener::new(sidecar.daemon.user("user:ann").await, &[permitted]).await;
    let insert = format!("INSERT INTO t VALUES (5, 5, '2031-03-04', '{ADA}', 'Äpfel', NULL, 1)");
    for write in [
        "SELECT 1",
        &insert,
        "UPDATE t SET day = day - 30, name = 'ä' || name, boss = 3 - boss",
    ] {
        database.run(write);
        sidecar.read("1").await;
        sidecar.root.run("UPSERT own:5 SET n = 5, r = t:5").await;
        for (test, query) in tests.iter().zip(&queries) {
            let expected = list(&database, &format!("SELECT n FROM t WHERE {test} ORDER BY n"));
            assert_eq!(root.rows(query).await, expected, "{test} after {write}");
        }
        let expected = list(&database, "SELECT n FROM t WHERE day > '2031-03-04' ORDER BY n");
        assert_eq!(ann.rows(permitted).await, expected, "after {write}");
    }
}

#[tokio::test]
async fn ids_and_links_go_by_the_order_of_their_columns() {
    let database = Database::new(
        r#"CREATE EXTENSION citext; CREATE TYPE word AS ENUM ('Ärmel', 'äste', 'bo', 'C', 'cy', 'Öl', 'Zoe', 'zz')"#,
    );
    let types = [r#"text COLLATE "de-x-icu""#, r#"citext COLLATE "de-x-icu""#, "word"];
    for (at, key) in types.iter().enumerate() {
        database.run(&format!(
            "CREATE TABLE k{at} (id {key} PRIMARY KEY, n serial); INSERT INTO k{at} VALUES ('Zoe'), ('Ärmel'), ('bo'), ('Öl');
            CREATE TABLE d{at} (n serial, k {key} REFERENCES k{at}, PRIMARY KEY (k, n)); INSERT INTO d{at} (k) SELECT id FROM k{at}"
        ));
    }
    let mut sidecar = Sidecar::of(&database, &["k0", "d0", "k1", "d1", "k2", "d2"]).await;
    for at in 0..types.len() {
        let named = |text: &str| text.replace('#', &at.to_string());
        let live = [
            ("k# ORDER BY id LIMIT 1", "k# ORDER BY id LIMIT 1"),
            ("k# ORDER BY id DESC LIMIT 2", "k# ORDER BY id DESC LIMIT 2"),
            ("k# WHERE id < 'C' ORDER BY n", "k# WHERE id < 'C' ORDER BY n"),
            (
                "k# WHERE id IN 'bo'..'Zoe' ORDER BY n",
                "k# WHERE id >= 'bo' AND id < 'Zoe' ORDER BY n",
            ),
            (
                "d# WHERE k > k#:bo ORDER BY k LIMIT 2",
                "d# WHERE k > 'bo' ORDER BY k LIMIT 2",
            ),
            ("d# WHERE k.id <= 'bo' ORDER BY n", "d# WHERE k <= 'bo' ORDER BY n"),
            ("d# ORDER BY id LIMIT 3", "d# ORDER BY k, n LIMIT 3"),
        ];
        let once = [
            (
                "(SELECT n, k FROM d#) WHERE k < 'C' ORDER BY k",
                "d# WHERE k < 'C' ORDER BY k",
            ),
            ("k#:bo..Zoe ORDER BY n", "k# WHERE id >= 'bo' AND id < 'Zoe' ORDER BY n"),
            ("d#:['bo', 0]..['bo', 99] ORDER BY n", "d# WHERE k = 'bo' ORDER BY n"),
        ];
        let queries = live.map(|(ours, _)| named(&format!("VALUE n FROM {ours}")));
        let mut watched = queries.each_ref().map(String::as_str).to_vec();
        let unordered = named("VALUE n FROM k# LIMIT 1");
        watched.push(&unordered);
        let mut listener = Listener::new(sidecar.daemon.root().await, &watched).await;
        for write in [
            "SELECT 1",
            "INSERT INTO k# VALUES ('äste'), ('zz'), ('cy'); INSERT INTO d# (k) SELECT id FROM k# WHERE n > 4",
            "DELETE FROM d# WHERE k IN ('Ärmel', 'äste', 'Zoe'); DELETE FROM k# WHERE id IN ('Ärmel', 'äste', 'Zoe')",
        ] {
            database.run(&named(write));
            let expected = |theirs: &str| list(&database, &named(&format!("SELECT n FROM {theirs}")));
            for (query, (_, theirs)) in queries.iter().zip(live) {
                assert_eq!(listener.rows(query).await, expected(theirs), "{query} after {write}");
            }
            for (ours, theirs) in once {
                let query = named(&format!("SELECT VALUE n FROM {ours}"));
                assert_eq!(sidecar.read(&query).await, expected(theirs), "{query} after {write}");
            }
        }
    }
}

#[tokio::test]
async fn a_column_is_neither_less_nor_greater_than_a_missing_param() {
    let (_database, mut sidecar) = people().await;
    for test in [
        "n > $p",
        "!(n > $p)",
        "n IN $p..9",
        "!(n < $token.absent)",
        "day >= $absent",
    ] {
        let query = format!("[(SELECT VALUE {test} FROM t:1), (SELECT VALUE n FROM t WHERE {test})]");
        let found = sidecar.root.run_with(&query, json!({ "p": null })).await;
        assert_eq!(found, json!([[null], []]), "{test}");
    }
    let cases = [
        ("WHERE r.day > $absent", json!([])),
        ("WHERE n > NULL", json!([1, 2, 3, 4])),
    ];
    assert_finds(&mut sidecar.root, "own", &cases).await;
}
