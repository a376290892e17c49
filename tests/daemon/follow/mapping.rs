//! What PostgreSQL's tables, keys and values become.

use serde_json::{Value, json};

use super::{Database, Sidecar};

const ADA: &str = "0190a0b0-0000-7000-8000-000000000001";

/// Each is a type, a literal, and what it becomes. One row is copied and one streamed.
async fn assert_mapped(cases: &[(&str, &str, &str)], suspect: bool) {
    let columns: String = cases
        .iter()
        .enumerate()
        .map(|(at, (kind, ..))| format!(", c{at} {kind}"))
        .collect();
    let values: String = cases.iter().map(|(_, literal, _)| format!(", {literal}")).collect();
    let database = Database::new(&format!(
        "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN age AS int; CREATE DOMAIN ages AS age[];
        CREATE TABLE t (id int PRIMARY KEY {columns}); INSERT INTO t VALUES (1 {values})"
    ));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.root.run("LIVE CHANGES FOR TABLE t").await;
    database.run(&format!("INSERT INTO t VALUES (2 {values})"));
    assert_eq!(sidecar.root.settle().await[0]["suspect"], suspect);
    for (at, (kind, literal, expected)) in cases.iter().enumerate() {
        let found = sidecar.root.run(&format!("SELECT VALUE <string> [c{at}] FROM t")).await;
        let expected = sidecar.root.run(&format!("<string> [{expected}]")).await;
        assert_eq!(found, json!([expected, expected]), "{kind} {literal}");
    }
}

#[tokio::test]
async fn values_keep_their_types() {
    let cases = [
        ("int8", "9223372036854775807", "9223372036854775807"),
        ("bool", "false", "false"),
        ("text", "NULL", "NULL"),
        ("varchar(20)", "'é \"t:1\"'", "'é \"t:1\"'"),
        ("numeric", "1234567890123456789.25", "1234567890123456789.25dec"),
        ("decimal(65,30)", "9.99", "9.99dec"),
        ("decimal(65,30)", "100", "100dec"),
        ("float8", "0.1::float8 + 0.2", "0.30000000000000004f"),
        ("float4", "1.5", "1.5f"),
        (
            "timestamptz",
            "'2024-03-04 05:06:07.089+02'",
            "d'2024-03-04T03:06:07.089Z'",
        ),
        ("timestamp(3)", "'2024-03-04 05:06:07'", "d'2024-03-04T05:06:07Z'"),
        ("date", "'2024-03-04'", "d'2024-03-04T00:00:00Z'"),
        ("interval", "'1 month 2 hours'", "'P1MT2H'"),
        ("jsonb", r#"'{"a": [1, null, "t:1"]}'"#, "{ a: [1, NULL, 't:1'] }"),
        ("jsonb", "'null'", "NULL"),
        ("json", r#"'{"a": 1, "a": 2}'"#, "{ a: 2 }"),
        ("int[]", "'[0:1]={1,NULL}'", "[1, NULL]"),
        ("int[]", "'{{1,2},{3,4}}'", "[[1, 2], [3, 4]]"),
        (
            "text[]",
            r#"ARRAY['NULL', '', 'a,"}', 'b']"#,
            r#"['NULL', '', 'a,"}', 'b']"#,
        ),
        ("text[]", "'{}'", "[]"),
        (
            "uuid",
            "'0190a0b0-0000-7000-8000-000000000001'",
            "u'0190a0b0-0000-7000-8000-000000000001'",
        ),
        ("bytea[]", r"ARRAY['\x00ff'::bytea]", "[<bytes> [0, 255]]"),
        ("mood[]", "'{ok}'", "['ok']"),
        ("ages", "'{7}'", "[7]"),
        ("inet", "'10.0.0.1'", "'10.0.0.1'"),
        ("box[]", "'{(1,1),(0,0);(2,2),(1,1)}'", "'{(1,1),(0,0);(2,2),(1,1)}'"),
    ];
    assert_mapped(&cases, false).await;
}

#[tokio::test]
async fn values_at_the_edges_keep_their_types_too() {
    let cases = [
        ("numeric", "'NaN'", "'NaN'"),
        ("numeric", "1e40", "'10000000000000000000000000000000000000000'"),
        ("float8", "'-Infinity'", "'-Infinity'"),
        ("timestamptz", "'infinity'", "'infinity'"),
        ("date", "'12345-01-01'", "'+012345-01-01T00:00:00Z'"),
    ];
    for (kind, literal, sent) in cases {
        let database = Database::new(&format!("CREATE TABLE t (id int PRIMARY KEY, v {kind})"));
        let mut sidecar = Sidecar::of(&database, &["t"]).await;
        sidecar.root.run("LIVE CHANGES FOR TABLE t").await;
        database.run(&format!("INSERT INTO t VALUES (1, {literal})"));
        assert_eq!(sidecar.root.settle().await[0]["suspect"], false, "{literal}");
        let found = sidecar.read("SELECT VALUE [v, type::is_string(v)] FROM ONLY t:1").await;
        assert_eq!(found, json!([sent.trim_matches('\''), false]));
    }
}

#[tokio::test]
async fn what_cannot_be_read_stays_text_and_is_suspect() {
    let too_deep = format!("'{}{}'", "[".repeat(300), "]".repeat(300));
    assert_mapped(
        &[("jsonb", &too_deep, &too_deep), ("json", "'[1e99999]'", "'[1e99999]'")],
        true,
    )
    .await;
}

#[tokio::test]
async fn a_prisma_schema_gets_ids_links_and_our_permissions() {
    let database = Database::new(&format!(
        r#"CREATE TABLE "User" (id uuid PRIMARY KEY, name text, "passwordHash" text);
        CREATE TABLE "Issue" (id serial PRIMARY KEY, "ownerId" uuid REFERENCES "User" ON DELETE CASCADE, title text,
            shout text GENERATED ALWAYS AS (upper(title)) STORED);
        INSERT INTO "User" VALUES ('{ADA}', 'Ada', 'hash-never-stored');
        INSERT INTO "Issue" VALUES (1, '{ADA}', 'mine'), (2, NULL, 'other')"#
    ));
    database.publish(&[r#""User""#, r#""Issue""#]);
    let config = database.section(&["public.User", r#""Issue""#]) + "columns = { 'public.User' = ['id', 'name'] }";
    let mut sidecar = Sidecar::start(&config).await;
    let mut ada = sidecar.daemon.user(&format!("User:u'{ADA}'")).await;
    assert_eq!(ada.run("SELECT * FROM Issue").await, json!([]));
    assert!(
        sidecar
            .root
            .error("UPDATE Issue:1 SET title = 'x'")
            .await
            .contains("read-only")
    );

    let rules = "DEFINE TABLE OVERWRITE User PERMISSIONS FOR select WHERE id = $auth;
        DEFINE TABLE OVERWRITE Issue PERMISSIONS FOR select WHERE ownerId = $auth";
    sidecar.root.run(rules).await;
    let user = json!({ "id": format!("User:u'{ADA}'"), "name": "Ada" });
    assert_eq!(
        ada.run("SELECT * FROM Issue FETCH ownerId").await,
        json!([{ "id": "Issue:1", "ownerId": user, "title": "mine", "shout": "MINE" }])
    );
    let by_key = ada.run_with(
        "SELECT VALUE ownerId.name FROM Issue WHERE ownerId = $u AND id = '1'",
        json!({ "u": ADA }),
    );
    assert_eq!(by_key.await, json!(["Ada"]));
    assert!(
        sidecar.root.run("INFO FOR TABLE Issue").await["indexes"]
            .get("ownerId_link")
            .is_some()
    );

    ada.run("LIVE SELECT VALUE title FROM Issue").await;
    database.run(&format!(r#"UPDATE "User" SET "passwordHash" = 'hash-never-stored-2'; INSERT INTO "Issue" VALUES (3, '{ADA}', 'new'), (4, NULL, 'other')"#));
    assert_eq!(
        ada.settle()
            .await
            .iter()
            .map(|sent| &sent["result"])
            .collect::<Vec<_>>(),
        ["new"]
    );
    for file in std::fs::read_dir(sidecar.daemon.path("data/db")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("never-stored"));
    }

    sidecar.root.run("LIVE CHANGES FOR DATABASE").await;
    database.run(r#"DELETE FROM "User""#);
    let commits = sidecar.root.settle().await;
    assert_eq!(
        (commits.len(), commits[0]["changes"].as_array().unwrap().len()),
        (1, 3),
        "a cascade is one commit"
    );
}

#[tokio::test]
async fn keys_follow_the_replica_identity_in_its_own_order() {
    let database = Database::new(
        "CREATE TABLE pair (id int, b text, PRIMARY KEY (b, id));
        CREATE TABLE coded (id int PRIMARY KEY, code text NOT NULL UNIQUE);
        ALTER TABLE coded REPLICA IDENTITY USING INDEX coded_code_key;
        CREATE TABLE whole (n int PRIMARY KEY, x int, y text, c int REFERENCES coded, CONSTRAINT pair FOREIGN KEY (x, y) REFERENCES pair (id, b));
        ALTER TABLE whole REPLICA IDENTITY FULL;
        INSERT INTO pair VALUES (1, 'a'), (2, 'b'); INSERT INTO coded VALUES (1, 'x'), (2, 'y'); INSERT INTO whole VALUES (1, 1, NULL, NULL)",
    );
    let mut sidecar = Sidecar::of(&database, &["pair", "coded", "whole"]).await;
    assert_eq!(sidecar.read("SELECT VALUE pair FROM whole").await, json!([null]));
    database.run("UPDATE pair SET b = 'c' WHERE id = 2; DELETE FROM coded WHERE id = 2; UPDATE coded SET id = 5; UPDATE whole SET n = 2, y = 'a', c = 5");
    assert_eq!(
        sidecar.read("SELECT VALUE [id.id(), b, id_] FROM pair").await,
        json!([[["a", 1], "a", 1], [["c", 2], "c", 2]])
    );
    assert_eq!(
        sidecar.read("SELECT * FROM coded").await,
        json!([{ "id": "coded:x", "id_": 5, "code": "x" }])
    );
    assert_eq!(
        sidecar.read("SELECT VALUE [id, pair.b, c] FROM whole").await,
        json!([["whole:2", "a", 5]])
    );
    assert_eq!(sidecar.copies().await, 3.0);
}

#[tokio::test]
async fn a_foreign_key_named_id_leaves_the_rows_id_alone() {
    let database = Database::new(
        "CREATE TABLE pair (a int, b int, PRIMARY KEY (a, b));
        CREATE TABLE item (n int PRIMARY KEY, a int, b int, CONSTRAINT id FOREIGN KEY (a, b) REFERENCES pair);
        INSERT INTO pair VALUES (1, 2); INSERT INTO item VALUES (7, 1, 2)",
    );
    let mut sidecar = Sidecar::of(&database, &["pair", "item"]).await;
    let found = sidecar.read("SELECT VALUE [id, id_.b] FROM item").await;
    assert_eq!(found, json!([["item:7", 2]]));
}

#[tokio::test]
async fn unchanged_large_values_survive_updates_and_key_changes() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar
        .root
        .run("DEFINE INDEX by_n ON t FIELDS n UNIQUE; LIVE SELECT VALUE [n, body.len()] FROM t")
        .await;
    database.run("INSERT INTO t VALUES (1, 0, repeat('x', 70000)); UPDATE t SET n = 1");
    database.run("UPDATE t SET id = 2");
    let sent: Vec<Value> = sidecar
        .root
        .settle()
        .await
        .iter()
        .map(|sent| json!([sent["action"], sent["record"], sent["result"]]))
        .collect();
    let expected = json!([
        ["CREATE", "t:1", [0, 70000]],
        ["UPDATE", "t:1", [1, 70000]],
        ["DELETE", "t:1", [1, 70000]],
        ["CREATE", "t:2", [1, 70000]]
    ]);
    assert_eq!(json!(sent), expected);

    // No index of ours may stop the stream, or hide a row.
    database.run("UPDATE t SET body = 'short'");
    sidecar.read("DEFINE INDEX by_body ON t FIELDS body").await;
    database.run("INSERT INTO t VALUES (3, 1, repeat('y', 70000))");
    assert_eq!(
        sidecar.read("SELECT VALUE id FROM t WHERE body > 'a'").await,
        json!(["t:2", "t:3"])
    );
    assert_eq!(
        sidecar.read("SELECT VALUE id FROM t WHERE n = 1").await,
        json!(["t:2", "t:3"])
    );
    assert_eq!(sidecar.copies().await, 1.0);
}

#[tokio::test]
async fn the_copy_obeys_the_publications_filter_and_column_list() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, a int, secret int); INSERT INTO t VALUES (1, 1, 1), (20, 1, 1);
        CREATE PUBLICATION lqrouter FOR TABLE t (id, a) WHERE (id < 10)",
    );
    let mut sidecar = Sidecar::start(&database.section(&["t"])).await;
    database.run("INSERT INTO t VALUES (2, 2, 2), (21, 2, 2)");
    assert_eq!(
        sidecar.read("SELECT * FROM t").await,
        json!([{ "id": "t:1", "a": 1 }, { "id": "t:2", "a": 2 }])
    );
}

#[tokio::test]
async fn comparisons_are_in_the_columns_types_through_links() {
    let database = Database::new(
        "CREATE TABLE u (id int PRIMARY KEY, banned_until timestamp, credit numeric);
        CREATE TABLE t (id int PRIMARY KEY, u int REFERENCES u);
        INSERT INTO u VALUES (1, '2020-01-01', 5), (2, 'infinity', '-Infinity'), (3, '2999-01-01', 0);
        INSERT INTO t SELECT id, id FROM u",
    );
    let mut sidecar = Sidecar::of(&database, &["u", "t"]).await;
    let conditions = [
        "u.banned_until < time::now()",
        "time::now() >= u.banned_until",
        "u.credit > '1'",
    ];
    for condition in conditions
        .into_iter()
        .chain(["u.banned_until < '2099-01-01T00:00:00Z'"])
    {
        assert_eq!(
            sidecar.read(&format!("SELECT VALUE id FROM t WHERE {condition}")).await,
            json!(["t:1"]),
            "{condition}"
        );
    }
    sidecar
        .root
        .run("DEFINE TABLE OVERWRITE u PERMISSIONS FOR select WHERE time::now() > banned_until")
        .await;
    let mut user = sidecar.daemon.user("u:1").await;
    assert_eq!(
        user.run("LIVE SELECT VALUE id FROM u; SELECT VALUE id FROM u").await,
        json!(["u:1"])
    );
    database.run("UPDATE u SET credit = 7");
    assert_eq!(crate::support::column(&user.settle().await, "record"), json!(["u:1"]));
    let rules = "DEFINE TABLE OVERWRITE u PERMISSIONS FULL;
        DEFINE FIELD OVERWRITE credit ON u PERMISSIONS FOR select WHERE banned_until < time::now()";
    sidecar.root.run(rules).await;
    assert_eq!(
        user.run("SELECT VALUE id FROM u WHERE credit != NONE").await,
        json!(["u:1"])
    );
}
