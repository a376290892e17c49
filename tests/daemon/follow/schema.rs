//! What is stored for SQL: PostgreSQL's schema, and the text of values that lose a part of it.

use lqrouter::catalog::postgres::{LetterCase, Schema, TypeKind};
use serde_json::json;

use super::history::{History, relation, rows, schema};
use super::{Database, Sidecar, caught_up, lqrouter, unready};
use crate::cli_support::run;
use crate::support::Daemon;
use crate::support::postgres::{Cluster, version};

const POSTGRES: &str = "permissions = 'postgres'\n";

const APP: &str = r#"
    CREATE ROLE staff; CREATE ROLE alice IN ROLE staff; CREATE ROLE bob NOINHERIT IN ROLE alice;
    CREATE ROLE auditor IN ROLE pg_read_all_data; CREATE ROLE boss;
    CREATE SCHEMA private AUTHORIZATION pg_database_owner;
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (a int2, b inet);
    CREATE TABLE t (gone int, id int PRIMARY KEY, name varchar(9) COLLATE "C" NOT NULL, moods moods, span int8multirange, secret text);
    ALTER TABLE t DROP gone, ENABLE ROW LEVEL SECURITY;
    CREATE TABLE private.other (a pair, b int, PRIMARY KEY (b, a));
    ALTER TABLE private.other OWNER TO alice;
    GRANT SELECT (name) ON t TO bob; GRANT SELECT ON t TO staff;
    CREATE FUNCTION private.twice(n int, factor int DEFAULT 2, OUT doubled int) STRICT SECURITY DEFINER SET search_path = '' RETURN n * factor;
    REVOKE EXECUTE ON FUNCTION private.twice FROM PUBLIC; GRANT EXECUTE ON FUNCTION private.twice TO staff;
    CREATE FUNCTION names(VARIADIC int[]) RETURNS TABLE (name text) LANGUAGE plpgsql AS 'BEGIN RETURN; END';
    CREATE POLICY mine ON t AS RESTRICTIVE TO staff USING (private.twice(id) > 2);
    CREATE POLICY writes ON t FOR UPDATE USING (true);
    CREATE VIEW v WITH (security_invoker = on) AS SELECT name FROM t"#;

fn type_name(schema: &Schema, oid: u32) -> &str {
    &schema.types[&oid].name
}

#[tokio::test]
async fn the_schema_has_what_postgresql_says_of_names_types_and_rights() {
    let database = Cluster::start().database(APP);
    let name = &database.name;
    database.run(&format!(
        "ALTER ROLE {name} BYPASSRLS; ALTER DATABASE {name} OWNER TO boss; ALTER DATABASE {name} SET app.Region = 'a=b';
        ALTER DATABASE {name} SET search_path = \"$user\", \"Odd, one\", PUBLIC"
    ));
    if version() >= 16 {
        database.run("GRANT auditor TO bob WITH INHERIT TRUE; GRANT boss TO alice WITH INHERIT FALSE");
    }
    database.publish(&["t"]);
    let columns = "columns = { t = ['id', 'name', 'moods', 'span'] }";
    let mut sidecar = Sidecar::start(&format!("{}{POSTGRES}{columns}", database.section(&["t"]))).await;
    assert!(!sidecar.read("INFO FOR DB").await.to_string().contains("twice"));
    run(&sidecar.daemon, &["backup", "copy"]).await.succeeded();
    sidecar.daemon.kill();
    std::fs::remove_dir_all(sidecar.daemon.path("data")).unwrap();
    run(&sidecar.daemon, &["restore", "copy"]).await.succeeded();
    let schema = schema(&History::of(&mut sidecar.daemon).last).unwrap();

    assert_eq!(schema.search_path, ["$user", "Odd, one", "public"]);
    assert_eq!(schema.settings["app.region"], "a=b");
    assert_eq!(schema.collations[&Schema::DEFAULT_COLLATION].case, LetterCase::Ascii);
    assert!(schema.collations.len() < 20 && !schema.salt.is_empty());

    let t = relation(&schema, "t").unwrap();
    let other = relation(&schema, "other").unwrap();
    let fields: Vec<_> = t.columns.iter().map(|column| column.field.as_deref()).collect();
    assert_eq!(fields, [Some("id"), Some("name"), Some("moods"), Some("span"), None]);
    assert_eq!(
        (&t.mirror.as_ref().unwrap().key, &other.primary_key),
        (&vec![0], &vec![1, 0])
    );
    assert_eq!((t.columns[1].modifier, t.columns[1].is_not_null), (13, true));
    assert_eq!(schema.collations[&t.columns[1].collation].name, "C");
    let [policy] = &t.policies[..] else {
        panic!("{:?}", t.policies)
    };
    assert_eq!(
        (&*policy.condition, policy.is_permissive),
        ("(private.twice(id) > 2)", false)
    );
    let view = relation(&schema, "v").unwrap().view.as_ref().unwrap();
    assert!(view.is_security_invoker && view.query.contains("FROM public.t"));

    let mut kinds = Vec::new();
    for mut oid in [
        t.columns[2].data_type,
        t.columns[3].data_type,
        other.columns[0].data_type,
    ] {
        loop {
            kinds.push(type_name(&schema, oid));
            oid = match &schema.types[&oid].kind {
                TypeKind::Domain { base, .. } => *base,
                TypeKind::Array { element } | TypeKind::Range { element } => *element,
                TypeKind::Multirange { range } => *range,
                TypeKind::Composite { fields } => fields[1].data_type,
                _ => break,
            };
        }
    }
    assert_eq!(
        kinds.join(" "),
        "moods _mood mood int8multirange int8range int8 pair inet"
    );

    let function = |name: &str| {
        schema
            .functions
            .values()
            .find(|function| function.name == name)
            .unwrap()
    };
    let (twice, names) = (function("twice"), function("names"));
    assert_eq!(
        (&*twice.body, twice.defaults.as_deref()),
        ("RETURN (n * factor)", Some("2"))
    );
    assert_eq!((&*twice.inputs[1].name, &*twice.outputs[0].name), ("factor", "doubled"));
    assert!(twice.is_strict && twice.is_security_definer && twice.settings["search_path"] == "\"\"");
    assert!(names.is_variadic && names.returns_set && names.body == "BEGIN RETURN; END");
    assert_eq!(type_name(&schema, names.inputs[0].data_type), "_int4");

    for name in ["staff", "alice", "bob", "auditor", "boss"] {
        let (_, role) = schema.role_named(name).unwrap();
        let ours = json!([
            role.has_privilege(&t.readers),
            role.has_privilege(&t.readers) || role.has_privilege(&t.columns[1].readers),
            role.has_privilege(&other.readers),
            role.has_privilege(&schema.namespaces["private"]),
            role.has_privilege(&twice.callers),
            role.has_privilege(&names.callers),
            role.member_of.contains(&schema.role_named("staff").unwrap().0),
        ]);
        let theirs = database.rows(&format!(
            "SELECT ARRAY[has_table_privilege(r, 'public.t', 'SELECT'), has_column_privilege(r, 'public.t', 'name', 'SELECT'),
                has_table_privilege(r, 'private.other', 'SELECT'), has_schema_privilege(r, 'private', 'USAGE'),
                has_function_privilege(r, 'private.twice(int, int)', 'EXECUTE'),
                has_function_privilege(r, 'public.names(int[])', 'EXECUTE'), pg_has_role(r, 'staff', 'MEMBER')] AS rights
            FROM cast('{name}' AS name) r"
        ));
        assert_eq!(ours, theirs[0]["rights"], "{name}");
    }
}

#[tokio::test]
async fn the_schema_of_each_commit_describes_its_rows() {
    let database = Database::new(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, a text, mood mood);
        INSERT INTO t SELECT n, 'x', 'sad' FROM generate_series(1, 1500) n",
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    for steps in [
        [
            "ALTER TYPE mood ADD VALUE 'glad'",
            "UPDATE t SET mood = 'glad' WHERE id = 1",
        ],
        [
            "ALTER TABLE t ADD b int DEFAULT 7",
            "INSERT INTO t VALUES (0, 'y', 'sad', 8)",
        ],
        ["ALTER TABLE t RENAME a TO c", "UPDATE t SET c = 'z' WHERE id = 2"],
    ] {
        steps.iter().for_each(|sql| drop(database.run(sql)));
        sidecar.read("SELECT * FROM t LIMIT 1").await;
    }
    let history = History::of(&mut sidecar.daemon);
    let mut was_backfilled = false;
    for view in history.commits.iter().map(|applied| &applied.view) {
        // Nothing reads the rows of a table that is held.
        if view.definitions().has_held() {
            continue;
        }
        for row in rows(view, "t") {
            let schema = schema(view).unwrap();
            let columns = &schema.mirrored_as("t").unwrap().1.columns;
            for column in columns.iter().filter(|column| row.get(&column.name).is_none()) {
                assert_eq!(column.missing.as_deref(), Some("7"), "{row:?}");
                was_backfilled = true;
            }
            assert!(
                row.iter()
                    .all(|(name, _)| columns.iter().any(|column| column.field.as_ref() == Some(name)))
            );
            let TypeKind::Enum { labels } = &schema.types[&columns[2].data_type].kind else {
                panic!()
            };
            assert!(labels.iter().any(|label| row.field("mood").as_text() == Some(label)));
        }
    }
    assert!(was_backfilled && rows(&history.last, "t")[2].field("c").as_text() == Some("z"));
    drop(history);

    std::fs::write(sidecar.daemon.path("config.toml"), "").unwrap();
    sidecar.daemon.restart().await;
    assert!(schema(&History::of(&mut sidecar.daemon).last).is_none());
}

#[tokio::test]
async fn a_row_keeps_the_text_of_each_value_that_loses_a_part_of_it() {
    let database = Database::new(
        r#"CREATE TABLE t (id int PRIMARY KEY, b jsonb, j json, n numeric, a int[], big json);
        ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, '{"a": [1, -2.5, "\"1.10"], "b": null}', NULL, 1.50, '{1}', NULL),
            (2, 'null', '{"b":1,  "b":2}', 1::numeric(65, 30), '[0:0]={1}', NULL),
            (3, '[1.1]', NULL, NULL, NULL, ('[1,' || repeat(' ', 9000) || '2]')::json)"#,
    );
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    database.run("UPDATE t SET b = '[1.10]' WHERE id = 3");
    database.run("ALTER TABLE t ADD d jsonb DEFAULT '2.0'");
    database.run("UPDATE t SET d = '2' WHERE id = 1");
    assert_eq!(sidecar.read("SELECT VALUE b FROM t:3").await, json!([[1.1]]));
    assert_eq!(sidecar.copies().await, 1.0);

    let rows = rows(&History::of(&mut sidecar.daemon).last, "t");
    let expected = database.rows("SELECT b::text, j::text, n::text, a::text, big::text, d::text FROM t ORDER BY id");
    let kept: [&[&str]; 3] = [&[], &["a", "b", "d", "j", "n"], &["b", "big", "d"]];
    for (at, row) in rows.iter().enumerate() {
        assert!(row.originals().iter().map(|(field, _)| field).eq(kept[at]), "{row:?}");
        for field in kept[at] {
            assert_eq!(row.original(field), expected[at][field].as_str());
        }
    }
}

#[tokio::test]
async fn with_no_list_of_tables_those_of_the_publication_are_followed() {
    let database = Database::new(
        "CREATE TABLE a (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE b (id int PRIMARY KEY);
        CREATE TABLE a0 PARTITION OF a FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO a VALUES (1)",
    );
    let config = format!("[follow]\nurl = '{}'\nmax_lag = '1s'", database.url());
    let daemon = Daemon::with_config(&config).await;
    unready(&daemon, "does not exist or has no tables").await;
    database.publish(&["a"]);
    let mut root = caught_up(&daemon).await;
    assert_eq!(root.run("SELECT VALUE id FROM a").await, json!(["a:1"]));
    assert_eq!(root.run("object::keys((INFO FOR DB).tables)").await, json!(["a"]));
    assert!(lqrouter(&config, &["check"]).0);
}

#[tokio::test]
async fn a_mirror_takes_no_rules_where_postgresql_has_the_permissions() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY, a text)");
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.root.run("DEFINE TABLE OVERWRITE t PERMISSIONS FULL").await;
    let daemon = &mut sidecar.daemon;
    let config = format!("{}{POSTGRES}[schema]\nmigrations = '.'", database.section(&["t"]));
    std::fs::write(daemon.path("config.toml"), config).unwrap();
    daemon.respawn(Daemon::command(&daemon.path("")));
    assert!(!daemon.listens().await);
    assert!(daemon.log().contains("has given PERMISSIONS to the table 't'"));

    std::fs::write(daemon.path("1.surql"), "DEFINE TABLE OVERWRITE t").unwrap();
    sidecar.restart().await;
    for statement in [
        "DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE true",
        "DEFINE FIELD OVERWRITE a ON t PERMISSIONS NONE",
    ] {
        assert!(sidecar.root.error(statement).await.contains("take no PERMISSIONS"));
    }
    sidecar.root.run("DEFINE TABLE local PERMISSIONS FULL").await;
}
