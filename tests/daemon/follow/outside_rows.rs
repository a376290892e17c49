//! Numbers, arrays, NULLs and names keep PostgreSQL's meaning once they have left their row.

use serde_json::{Value, json};

use super::values::{Listener, assert_refuses};
use super::{Database, Sidecar};

async fn stock() -> (Database, Sidecar) {
    let database = Database::new(
        "CREATE TYPE level AS ENUM ('low', 'medium', 'high');
        CREATE TABLE t (id int PRIMARY KEY, n int, qty int, ratio float8, score real, ok bool, wei numeric(78, 0),
            until timestamptz, level level, took interval, cost money, sizes int[], boss int REFERENCES t, doc jsonb);
        INSERT INTO t VALUES
            (1, 1, 10, 0.5, 0.1, true, 1e40, '2001-01-01', 'high', '1 month', 5, '{1,NULL}', 2, '{\"n\": 10}'),
            (2, 2, 3, 2.5, 0.2, false, 1e50, '2999-01-01', 'low', '1 hour', 9, '{1,5}', 1, '{\"n\": 3}'),
            (3, 3, 7, 10, 0.5, true, 1e60, '2031-01-01', 'medium', '2 days', 1, '{NULL}', 1, '{}'),
            (4, 4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.read("1").await;
    (database, sidecar)
}

fn numbers(database: &Database, clauses: &str) -> Value {
    serde_json::from_str(&database.run(&format!("SELECT to_json(ARRAY(SELECT n FROM t {clauses}))"))).unwrap()
}

/// Each pair is a condition in SurrealQL, and the same in SQL.
async fn assert_same_rows(database: &Database, sidecar: &mut Sidecar, conditions: &[(&str, &str)]) {
    for (ours, theirs) in conditions {
        let query = format!("SELECT VALUE n FROM t WHERE {ours} ORDER BY n");
        let expected = numbers(database, &format!("WHERE {theirs} ORDER BY n"));
        assert_eq!(sidecar.root.run(&query).await, expected, "{ours}");
    }
}

#[tokio::test]
async fn a_number_or_a_bool_converts_text_by_every_route() {
    let (database, mut sidecar) = stock().await;
    let schema = "DEFINE FUNCTION fn::same($value: any) { LET $kept = $value; RETURN $kept };
        DEFINE FUNCTION fn::is_many($count: float) { LET $kept = $count; RETURN $kept > '5' }";
    sidecar.root.run(schema).await;
    // Each tests the column `@` with `#`.
    let routes = [
        "{ LET $v = @; ($v #) }",
        "{ LET $v = fn::same(@); ($v #) }",
        "{ LET $v = (SELECT VALUE @ FROM t WHERE n = $parent.n)[0]; ($v #) }",
        "{ LET $row = (SELECT @ AS v FROM t WHERE n = $parent.n)[0]; $row.v # }",
        "{ FOR $v IN [@] { RETURN $v # } }",
    ];
    let tests = [
        ("qty", "> '5'"),
        ("ratio", "<= '2.5'"),
        ("score", "= '0.1'"),
        ("ok", "= 'true'"),
        ("wei", "> '1e45'"),
    ];
    for (column, test) in tests {
        let expected = numbers(&database, &format!("WHERE {column} {test} ORDER BY n"));
        for route in routes {
            let condition = route.replace('@', column).replace('#', test);
            let query = format!("SELECT VALUE n FROM t WHERE {condition} ORDER BY n");
            assert_eq!(sidecar.root.run(&query).await, expected, "{query}");
        }
    }
    let worked_out = [
        ("fn::is_many(qty)", "qty > '5'"),
        ("{ LET $v = -qty * 2; $v < '-10' }", "-qty * 2 < '-10'"),
        ("{ LET $v = math::abs(qty); $v IN ['3', '7'] }", "qty IN ('3', '7')"),
    ];
    assert_same_rows(&database, &mut sidecar, &worked_out).await;
    let answers = [
        ("LET $n = t:1.qty; [$n > '5', $n = '10']", json!([true, true])),
        (
            "LET $sum = (SELECT math::sum(qty) AS sum FROM t GROUP ALL)[0].sum; RETURN $sum = '20'",
            json!(true),
        ),
        // It is still a number wherever one is needed.
        (
            "LET $n = t:2.n; [[5, 6, 7][$n], <array> (0..$n), type::record('t', $n).qty, (SELECT VALUE n FROM t LIMIT $n)]",
            json!([7, [0, 1], 3, [1, 2]]),
        ),
        // A document's number, and a local table's, convert nothing.
        ("LET $n = t:1.doc.n; RETURN $n = '10'", json!(false)),
        (
            "CREATE own:1 SET qty = t:1.qty; LET $n = own:1.qty; RETURN $n = '10'",
            json!(false),
        ),
    ];
    for (query, expected) in answers {
        assert_eq!(sidecar.root.run(&format!("{{ {query} }}")).await, expected, "{query}");
    }
    assert_refuses(
        &mut sidecar.root,
        "{ LET $n = t:1.qty; $n > 'many' }",
        "it takes a number",
    )
    .await;
}

#[tokio::test]
async fn a_field_that_was_not_selected_is_an_error() {
    let (_database, mut sidecar) = stock().await;
    let refused = [
        ("LET $r = SELECT qty FROM ONLY t:1; $r.qyt", "Did you mean `qty`?"),
        (
            "LET $r = SELECT id, n FROM ONLY t:1; $r.untill",
            "Did you mean `until`?",
        ),
        ("LET $r = SELECT qty FROM ONLY t:1; !$r.level", "Add it to the fields"),
        (
            "LET $r = SELECT * OMIT level FROM ONLY t:1; $r.level",
            "Add it to the fields",
        ),
        ("LET $r = t:1.{qty}; $r.qyt", "Did you mean `qty`?"),
        (
            "LET $rows = SELECT qty FROM t; $rows[WHERE !qyt]",
            "Did you mean `qty`?",
        ),
        (
            "FOR $r IN (SELECT qty AS units FROM t) { $r.unit }",
            "Did you mean `units`?",
        ),
        (
            "(SELECT count() AS total FROM t GROUP ALL)[0].totl",
            "Did you mean `total`?",
        ),
        ("(SELECT boss.qty FROM ONLY t:1).boss.qyt", "Did you mean `qty`?"),
    ];
    for (query, says) in refused {
        assert_refuses(&mut sidecar.root, &format!("{{ {query} }}"), says).await;
    }
    let allowed = "{ LET $r = SELECT qty, boss.qty AS above, doc FROM ONLY t:4; CREATE own:1 SET copy = $r;
        LET $local = SELECT id FROM ONLY own:1; [$r.qty ?? 1, $r.above ?? 2, $r.doc.any ?? 3, own:1.copy.any ?? 4, $local.any ?? 5] }";
    assert_eq!(sidecar.root.run(allowed).await, json!([1, 2, 3, 4, 5]));
}

#[tokio::test]
async fn an_id_that_is_made_from_text_leads_to_its_row() {
    let (_database, mut sidecar) = stock().await;
    let query = "{ CREATE own:1 SET r = type::record('t', '2');
        [type::record('t', '1').qty, type::record('t', '1') = t:1, own:1.r.qty, type::record('own', '1').r ?? 'none'] }";
    assert_eq!(sidecar.root.run(query).await, json!([10, true, 3, "none"]));
}

#[tokio::test]
async fn a_null_in_an_array_is_its_greatest_element() {
    let (database, mut sidecar) = stock().await;
    let conditions = [
        ("sizes > [1, 5]", "sizes > '{1,5}'"),
        ("!(sizes < [1, NULL])", "NOT sizes < '{1,NULL}'"),
        ("sizes IN [1, 9]..=[1, NULL]", "sizes BETWEEN '{1,9}' AND '{1,NULL}'"),
        ("sizes = [1, NULL]", "sizes = '{1,NULL}'"),
        (
            "boss.sizes > [2]",
            "(SELECT sizes FROM t b WHERE b.id = t.boss) > '{2}'",
        ),
        (
            "sizes > boss.sizes",
            "sizes > (SELECT sizes FROM t b WHERE b.id = t.boss)",
        ),
        (
            "{ LET $s = sizes.append(0); $s > [1, 6] }",
            "sizes || 0 > '{1,6}' AND sizes IS NOT NULL",
        ),
        ("sizes.last() < 9", "sizes[cardinality(sizes)] < 9"),
    ];
    let live = [
        ("ORDER BY sizes DESC LIMIT 2", "ORDER BY sizes DESC NULLS LAST LIMIT 2"),
        (
            "WHERE sizes > [1, 5] ORDER BY sizes",
            "WHERE sizes > '{1,5}' ORDER BY sizes",
        ),
    ];
    let queries = live.map(|(ours, _)| format!("VALUE n FROM t {ours}"));
    assert_same_rows(&database, &mut sidecar, &conditions).await;
    sidecar.root.run("DEFINE INDEX by_sizes ON t FIELDS sizes").await;
    assert_same_rows(&database, &mut sidecar, &conditions).await;
    let mut listener = Listener::new(sidecar.daemon.root().await, &queries.each_ref().map(String::as_str)).await;
    for write in ["SELECT 1", "UPDATE t SET sizes = '{NULL,2}' WHERE id = 4"] {
        database.run(write);
        for (query, (_, theirs)) in queries.iter().zip(live) {
            assert_eq!(listener.rows(query).await, numbers(&database, theirs), "{query}");
        }
    }
}

#[tokio::test]
async fn arrays_of_several_dimensions_go_by_their_elements_first() {
    let (database, mut sidecar) = stock().await;
    database.run(
        "INSERT INTO t (id, n, sizes) SELECT n, n, sizes::int[] FROM unnest(ARRAY[
            '{{1,2},{3,4}}', '{{1,2,0}}', '{1,2,3,4}', '{{1,2,3,4}}', '{{{1,2},{3,4}}}', '{1,2,3,4,0}', '{{1},{NULL}}', '{}'
        ]) WITH ORDINALITY made(sizes, at), LATERAL (SELECT 4 + at AS n) numbered",
    );
    let sorted = sidecar.read("SELECT VALUE n FROM t ORDER BY sizes, n").await;
    assert_eq!(sorted, numbers(&database, "ORDER BY sizes NULLS FIRST, n"));
    let conditions = [
        ("sizes > [1, 2, 3, 4]", "sizes > '{1,2,3,4}'"),
        ("sizes <= [[1, 2], [3, 4]]", "sizes <= '{{1,2},{3,4}}'"),
        ("sizes < [[[1, 2], [3, 4], [5, 6]]]", "sizes < '{{{1,2},{3,4},{5,6}}}'"),
        ("n = 5 AND sizes ANYINSIDE [3, 0]..[4, 0]", "n = 5"),
    ];
    assert_same_rows(&database, &mut sidecar, &conditions).await;
}

#[tokio::test]
async fn a_real_is_the_number_that_postgresql_holds() {
    let (database, mut sidecar) = stock().await;
    let tests = [
        "score = 0.1",
        "score > 0.1",
        "score <= 0.2",
        "score = 0.5",
        "score = '0.1'",
        "score > '0.1'",
        "score * 2 > 0.2",
        "score + score = '0.2'",
    ];
    for preparation in ["1", "DEFINE INDEX by_score ON t FIELDS score"] {
        sidecar.root.run(preparation).await;
        assert_same_rows(&database, &mut sidecar, &tests.map(|test| (test, test))).await;
    }
    let shown = sidecar
        .root
        .run("SELECT VALUE [score, -score, score = 0.1] FROM ONLY t:1")
        .await;
    assert_eq!(shown, json!([0.1, -0.1, false]));
    let ours = "SELECT math::sum(score) AS sum, math::mean(score) AS mean FROM t WHERE n < 3 GROUP ALL";
    let theirs = "SELECT sum(score) AS sum, avg(score) AS mean FROM t WHERE n < 3";
    assert_eq!(sidecar.root.run(ours).await, database.rows(theirs));

    let in_sql = "SELECT n, score::text AS shown FROM t WHERE score > 0.1 ORDER BY n";
    sidecar.root.hello().await;
    let reply = sidecar.root.must("sql", json!([in_sql])).await;
    assert_eq!(reply["rows"], database.rows(in_sql));
}

#[tokio::test]
async fn a_fallback_takes_its_columns_type_or_is_an_error() {
    let (database, mut sidecar) = stock().await;
    let conditions = [
        (
            "{ LET $v = level; ($v ?? 'high') >= 'medium' }",
            "coalesce(level, 'high') >= 'medium'",
        ),
        ("{ LET $v = qty; ($v ?? '4') < 5 }", "coalesce(qty, '4') < 5"),
        (
            "{ LET $v = until; ($v ?? '2998-01-01') > d'2500-01-01' }",
            "coalesce(until, '2998-01-01') > '2500-01-01'",
        ),
        ("(boss ?? '1') = t:1", "coalesce(boss, '1') = 1"),
        ("(took ?? 3d) > '1 day'", "coalesce(took, '3 days') > '1 day'"),
    ];
    assert_same_rows(&database, &mut sidecar, &conditions).await;
    let by_cost = sidecar.root.run("(SELECT n, cost ?? 7 AS z FROM t ORDER BY z).n").await;
    assert_eq!(by_cost, numbers(&database, "ORDER BY coalesce(cost, '7')"));
    for query in [
        "SELECT until ?? 'never' AS z FROM t ORDER BY z",
        "SELECT * FROM t WHERE (until ?? 'never') > time::now()",
        "SELECT * FROM t WHERE (level ?? 'none') > 'low'",
        "SELECT IF qty { qty } ELSE { 'sold out' } AS z FROM t ORDER BY z",
        "SELECT * FROM t WHERE (qty OR 'sold out') > 5",
    ] {
        assert_refuses(&mut sidecar.root, query, "make both text").await;
    }
    let as_text = "SELECT VALUE [until ?? 'never', boss ?? 'nobody', IF qty { qty } ELSE { 'sold out' }, ['a'][n] ?? 'b'] FROM ONLY t:4";
    assert_eq!(
        sidecar.root.run(as_text).await,
        json!(["never", "nobody", "sold out", "b"])
    );
}

#[tokio::test]
async fn an_interval_is_divided_and_multiplied_as_postgresql_does_it() {
    let (database, mut sidecar) = stock().await;
    let ours = "SELECT n, took / 7 AS a, took / 2.5 AS b, took * 0.3 AS c FROM t ORDER BY n";
    let rows_in_iso = |select: &str| {
        let query = format!("SET intervalstyle = iso_8601; SELECT json_agg(found) FROM ({select}) found");
        serde_json::from_str::<Value>(&database.run(&query)).unwrap()
    };
    assert_eq!(sidecar.root.run(ours).await, rows_in_iso(ours));
    database.run("INSERT INTO t (id, took) SELECT n, '0' FROM generate_series(5, 8) n");
    let mean = sidecar.read("SELECT math::mean(took) AS mean FROM t GROUP ALL").await;
    assert_eq!(mean, rows_in_iso("SELECT avg(took) AS mean FROM t"));
}
