//! `import` and `export`.

use std::fs;

use serde_json::json;

use crate::cli_support::{Ended, run};
use crate::support::Daemon;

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
    let as_text = async |db| run(&daemon, &["sql", "--db", db, "<string> (SELECT * FROM t)"]).await.succeeded();
    for format in ["json", "jsonl"] {
        let file = format!("rows.{format}");
        assert!(run(&daemon, &["export", "t", &file]).await.err.starts_with("Exported 1003 rows"));
        run(&daemon, &["import", "t", &file, "--db", format]).await.succeeded();
        assert_eq!(as_text(format).await, as_text("app").await);
    }
    run(&daemon, &["export", "t", "rows.json"]).await.failed(1, &["exists"]);
    serde_json::from_slice::<serde_json::Value>(&fs::read(daemon.path("rows.json")).unwrap()).unwrap();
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
    assert_eq!(run(&daemon, &["export", "t", "--format", "csv"]).await.succeeded(), clean);
}

#[tokio::test]
async fn a_bad_row_is_named_and_exactly_those_before_it_are_written() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    let cases: [(&str, &[u8], &str, usize); 14] = [
        ("a.csv", b"id\nt:1\nother:2\n", "an id of the table other", 1),
        ("a.csv", b"name;price, EUR\nAnn;1,5\n", "--separator", 0),
        ("a.csv", b"Report\nCreated today\n\nname;n\nAnn;1\n", "title", 0),
        ("a.csv", b"a,b\n1,x\n2,\"oops\n3,y\n4,\"z\"\n", "line 3: a quote", 1),
        ("a.csv", b"n\n1.200\n", "digits only", 0),
        ("a.csv", b"id,n\r\n1,1\r\n\r\n2,x\r\n3,3", "line 4, column 2 (`n`)", 1),
        ("a.csv", b"id\n1\n2\n3\n2\n4\n", "line 5: ", 3),
        ("a.csv", b"Report\nid;n\n1;1\n", "title", 0),
        ("a.csv", b"Report,\nid,n\n1,1\n", "title", 0),
        ("a.csv", b"id,a\n1,a\n2,caf\xe9\n", "line 3 is not UTF-8", 1),
        ("a.csv", b"id,a\n1,a\n2,\"open\n3,b\n", "quote", 1),
        ("a.jsonl", b"{\"n\":1}\n{\"n\":}\n", "line 2, column 6", 1),
        ("a.jsonl", b"{\"n\":1}\n{\"n\":\"x\"}\n", "line 2: ", 1),
        ("a.json", b"\xef\xbb\xbf[{}, {},", "closing `]`", 2),
    ];
    for (name, content, cause, written) in cases {
        let extent =
            if written == 0 { "Nothing was written".into() } else { format!("Written: the first {written} row") };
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
        import(&daemon, file, fs::read(daemon.path(file)).unwrap()).await.succeeded();
        assert_eq!(root.run("<string> (SELECT * FROM t)").await, expected, "{file}");
    }
    assert!(fs::read_to_string(daemon.path("t.tsv")).unwrap().starts_with("id\ta\tn\n"));
}
