//! `import` and `export`.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use crate::cli_support::{Ended, command, run};
use crate::support::{Daemon, eventually};

const SCHEMA: &str = "DEFINE TABLE t; DEFINE FIELD n ON t TYPE option<int>; DEFINE FIELD done ON t TYPE option<bool>";

async fn import(daemon: &Daemon, name: &str, content: impl AsRef<[u8]>) -> Ended {
    daemon.root().await.run("DELETE t").await;
    fs::write(daemon.path(name), content).unwrap();
    run(daemon, &["import", "t", name]).await
}

#[tokio::test]
async fn json_keeps_every_value() {
    let daemon = Daemon::start().await;
    let rows = r#"CREATE t:['a', 1.5dec] SET all = [1, 1f, 1.50dec, NaN, NONE, NULL, 'a:b', a:b, '2024-01-01T00:00:00Z',
            d'2024-01-01T00:00:00.000000001Z', 1h, '1h', b"6162", 1..5, rand::uuid(), { '$decimal': '1' }, type::table('x'), /^a/];
        INSERT INTO t { id: 'text' }; FOR $i IN 0..1001 { CREATE type::record('t', $i) }"#;
    run(&daemon, &["sql", rows]).await.succeeded();
    let as_text = async |db| {
        run(&daemon, &["sql", "--db", db, "<string> (SELECT * FROM t)"])
            .await
            .succeeded()
    };
    for format in ["json", "jsonl"] {
        let file = format!("rows.{format}");
        assert!(
            run(&daemon, &["export", "t", &file])
                .await
                .err
                .starts_with("Exported 1003 rows")
        );
        run(&daemon, &["import", "t", &file, "--db", format]).await.succeeded();
        assert_eq!(as_text(format).await, as_text("app").await);
    }
    run(&daemon, &["export", "t", "rows.json"]).await.failed(1, &["exists"]);
    serde_json::from_slice::<serde_json::Value>(&fs::read(daemon.path("rows.json")).unwrap()).unwrap();
}

#[tokio::test]
async fn edges_are_edges_again_after_each_format() {
    let daemon = Daemon::start().await;
    let sql = async |db: &str, query: &str| run(&daemon, &["sql", "--db", db, query]).await.json();
    sql("app", "RELATE p:1->knows:a->p:2; RELATE p:2->knows:b->p:3").await;
    let two_hops = "p:1->knows->p->knows->p";
    for format in ["jsonl", "csv"] {
        let file = format!("knows.{format}");
        run(&daemon, &["export", "knows", &file]).await.succeeded();
        run(&daemon, &["import", "knows", &file, "--db", format, "--relation"])
            .await
            .succeeded();
        assert_eq!(sql(format, two_hops).await, json!([["p:3"]]));
    }
    // A relation takes nothing but edges, so it needs no option.
    sql("defined", "DEFINE TABLE knows TYPE RELATION").await;
    run(&daemon, &["import", "knows", "knows.csv", "--db", "defined"])
        .await
        .succeeded();
    assert_eq!(sql("defined", two_hops).await, json!([["p:3"]]));
}

#[tokio::test]
async fn csv_as_people_save_it_gives_the_same_rows_and_exports_no_formula() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    let clean = "id,done,n,zip\nt:1,true,-5,00123\nt:b,,,\"'=1+1,\nx\"\n";
    let files = [
        clean,
        "\u{feff}ID;Done;N;zip;\r\n\r\n1;TRUE; -5;00123;\r\n;;;;\r\nb;;;\"=1+1,\r\nx\";",
        "\nid\tdone\tn\tzip\n1\ttrue\t-5\t00123\nb\t\t\t\"=1+1,\nx\"\n",
    ];
    for text in files {
        import(&daemon, "rows.CSV", text).await.succeeded();
        let expected =
            json!([{ "id": "t:1", "done": true, "n": -5, "zip": "00123" }, { "id": "t:b", "zip": "=1+1,\nx" }]);
        assert_eq!(root.run("SELECT * FROM t").await, expected);
    }
    assert_eq!(
        run(&daemon, &["export", "t", "--format", "csv"]).await.succeeded(),
        clean
    );
}

#[tokio::test]
async fn a_bad_row_is_named_and_exactly_those_before_it_are_written() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    let cases: [(&str, &[u8], &str, usize); 14] = [
        ("a.csv", b"id\nt:1\nother:2\n", "an id of the table other", 1),
        ("a.csv", b"name;price, EUR\nAnn;1,5\n", "--separator", 0),
        ("a.csv", b"Report\nname;town\nAnn;Oslo\n", "title", 0),
        ("a.csv", b"a,b\n1,x\n2,\"oops\n3,y\n4,\"z\"\n", "line 3: a quote", 1),
        ("a.csv", b"n\n1.200\n", "--decimal-mark", 0),
        ("a.csv", b"id,n\r\n1,1\r\n\r\n2,x\r\n3,3", "line 4, column 2 (`n`)", 1),
        ("a.csv", b"id\n1\n2\n3\n2\n4\n", "line 5: ", 3),
        ("a.csv", b"n\n1\n1.5\n", "not a whole number", 1),
        ("a.csv", b"n\n1.23457E+15\n", "lost digits", 0),
        ("a.csv", b"id,a\n1,a\n2,caf\xe9\n", "line 3 is not UTF-8", 1),
        ("a.csv", b"id,a\n1,a\n2,\"open\n3,b\n", "quote", 1),
        ("a.jsonl", b"{\"n\":1}\n{\"n\":}\n", "line 2, column 6", 1),
        ("a.jsonl", b"{\"n\":1}\n{\"n\":\"x\"}\n", "line 2: ", 1),
        ("a.json", b"\xef\xbb\xbf[{}, {},", "closing `]`", 2),
    ];
    for (name, content, cause, written) in cases {
        let extent = if written == 0 {
            "Nothing was written".into()
        } else {
            format!("Written: the first {written} row")
        };
        import(&daemon, name, content).await.failed(1, &[cause, &extent]);
        assert_eq!(root.run("count(SELECT * FROM t)").await, written);
    }
}

#[tokio::test]
async fn typed_ids_nulls_and_nested_fields_survive_each_format() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE FIELD id ON t TYPE string; DEFINE FIELD n ON t TYPE int | null; DEFINE FIELD a ON t TYPE object;
        DEFINE FIELD a.at ON t TYPE string; DEFINE FIELD a.price ON t TYPE decimal",
    )
    .await;
    let row = r#"{"id": "abc", "n": null, "a": {"at": "2024-03-15T10:00:00+02:00", "price": 12345678901234567.89}}"#;
    import(&daemon, "first.json", row).await.succeeded();
    let expected = "[{ a: { at: '2024-03-15T10:00:00+02:00', price: 12345678901234567.89dec }, id: t:abc, n: NULL }]";
    for file in ["t.jsonl", "t.csv", "t.tsv"] {
        run(&daemon, &["export", "t", file]).await.succeeded();
        import(&daemon, file, fs::read(daemon.path(file)).unwrap())
            .await
            .succeeded();
        assert_eq!(root.run("<string> (SELECT * FROM t)").await, expected, "{file}");
    }
    assert!(
        fs::read_to_string(daemon.path("t.tsv"))
            .unwrap()
            .starts_with("id\ta\tn\n")
    );
}

#[tokio::test]
async fn csv_holds_no_formula_wherever_it_is_split_and_reads_back_the_same() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE FIELD list ON t TYPE array").await;
    let texts = [
        "a;=1+1",
        "a,+1",
        "a\t@x",
        "a\n-1",
        "a\r\n=1\r\nb",
        "a\r=1",
        "a; =1",
        "a;\"=1\"",
        "a;'=1",
        "'=1",
        ";;=1;=2",
        "\t=1",
        "it's; 'fine'",
    ];
    let rows: Vec<_> = (0..)
        .zip(texts)
        .map(|(n, text)| json!({ "id": n, "x;=y": text, "list": [text, -1] }))
        .collect();
    root.run_with(
        "INSERT INTO t $rows; CREATE t:`k;=1` SET list = []",
        json!({ "rows": rows }),
    )
    .await;
    let before = root.run("SELECT * FROM t").await;
    for file in ["t.csv", "t.tsv"] {
        run(&daemon, &["export", "t", file]).await.succeeded();
        let text = fs::read_to_string(daemon.path(file)).unwrap();
        for cell in text.split([',', ';', '\t', '\r', '\n']) {
            assert!(
                !cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']),
                "{cell:?} in {text}"
            );
        }
        import(&daemon, file, text).await.succeeded();
        assert_eq!(root.run("SELECT * FROM t").await, before, "{file}");
    }
}

#[tokio::test]
async fn an_export_is_of_one_moment_however_slowly_it_is_read() {
    let config = "server.heartbeat = '100ms'\nserver.stall_timeout = '2s'\nevents.retention = '100ms'
        limits.transaction_timeout = '1s'\nlimits.transaction_size = '512KiB'";
    let daemon = Daemon::with_config(config).await;
    let mut root = daemon.root().await;
    // A thousand of these are more than a reply may hold.
    for first in (0..2000).step_by(200) {
        let rows = format!("SELECT $this AS id, string::repeat('x', 600) AS text FROM array::sequence({first}, 200)");
        root.run(&format!("INSERT INTO t ({rows}) RETURN NONE")).await;
    }
    let mut export = command(&daemon.path(""), &["export", "t", "--format", "csv"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut out = export.stdout.take().unwrap();
    out.read_exact(&mut [0; b"id,text\n".len()]).unwrap();
    daemon
        .root()
        .await
        .run("UPDATE t:1999 SET text = 'new', more = 1; CREATE t:2000; REMOVE TABLE t")
        .await;
    // It waits for us for longer than a connection that answers no ping is kept.
    drop(root);
    let mut silent = daemon.connect().await;
    silent.must("ping", json!([])).await;
    eventually("the silent one is dropped", async || {
        daemon.metric("connections").await <= 1.0
    })
    .await;

    let mut text = String::new();
    out.read_to_string(&mut text).unwrap();
    assert!(export.wait().unwrap().success());
    let expected: String = (0..2000).map(|n| format!("t:{n},{}\n", "x".repeat(600))).collect();
    assert!(text == expected, "{} lines", text.lines().count());
}

#[tokio::test]
async fn a_snapshot_refuses_writes_and_a_connection_has_one() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let id = root.must("snapshot", json!([])).await;
    let reply = root
        .request(json!({ "method": "query", "params": ["CREATE t"], "txn": id }))
        .await;
    assert!(
        reply["result"][0]["result"]
            .as_str()
            .unwrap()
            .contains("cannot be written"),
        "{reply}"
    );
    assert!(root.call("snapshot", json!([])).await["error"].is_object());
    root.must("cancel", json!([id])).await;
    root.must("snapshot", json!([])).await;
}
