//! Named queries in SQL, on a followed PostgreSQL.

use std::fs;

use serde_json::{Value, json};

use super::{entering, open, refusal, reload, with};
use crate::cli_support::run;
use crate::roles::signed;
use crate::sql::app::{App, person};
use crate::support::{Client, Daemon, eventually};

const SCHEMA: &str = "
CREATE TYPE mood AS ENUM ('glad', 'sad \"so\"');
CREATE TABLE people (id int PRIMARY KEY, name text NOT NULL, mood mood, born timestamptz NOT NULL, tags text[], more jsonb);
CREATE TABLE notes (id bigint PRIMARY KEY, owner uuid NOT NULL, room int NOT NULL, n int NOT NULL, price numeric);
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (owner = auth.uid());
GRANT SELECT ON people, notes TO member;
INSERT INTO notes SELECT n, person(1 + n / 10), 1, n FROM generate_series(1, 10) n;";

const NOTES: &str = "\u{feff}-- A room's\r\nLIVE SELECT n FROM notes WHERE room = $1 ORDER BY n LIMIT $2;\r\n";

async fn start(files: &[(&str, &str)]) -> App {
    let app = App::start(SCHEMA).await;
    let daemon = &app.daemon;
    let config = fs::read_to_string(daemon.path("config.toml")).unwrap();
    fs::write(
        daemon.path("config.toml"),
        format!("queries.folder = 'queries'\n{config}"),
    )
    .unwrap();
    fs::create_dir(daemon.path("queries")).unwrap();
    for (name, text) in files {
        fs::write(daemon.path("queries").join(name), text).unwrap();
    }
    reload(daemon, "reloaded the named queries").await;
    app
}

async fn member(daemon: &Daemon, number: usize) -> Client {
    let mut client = daemon.connect().await;
    let token = signed(json!({ "role": "member", "sub": person(number) }));
    client.must("authenticate", json!([token])).await;
    client.hello().await;
    client
}

#[tokio::test]
async fn a_query_runs_under_policies_gets_its_index_and_grows() {
    let app = start(&[("notes.SQL", NOTES)]).await;
    let mut root = app.daemon.root().await;
    eventually("the mirror has the index", async || {
        root.run("INFO FOR TABLE notes").await["indexes"]["room_n_mirrored"].is_string()
    })
    .await;
    let reply = member(&app.daemon, 2)
        .await
        .must("named", json!(["notes", [1, 5]]))
        .await;
    assert_eq!(reply["rows"], json!([{ "n": 10 }]));
    assert_eq!([&reply["language"], &reply["columns"][0]["type"]], ["sql", "int4"]);

    let options = json!({ "resumable": true });
    let page = member(&app.daemon, 1)
        .await
        .must("named", json!(["notes", [1, 2], options]))
        .await;
    let since = json!({ "handle": page["handle"], "cursor": page["cursor"] });
    let mut ann = member(&app.daemon, 1).await;
    let same = open(&mut ann, "named", "notes", json!([1, 2]), &since).await;
    assert_eq!((same.changes, same.was_reset), (json!([]), false));
    let since = with(&same.since, "values", json!([1, 2]));
    let large = open(&mut ann, "named", "notes", json!([1, 4]), &since).await;
    assert_eq!((large.changes, large.was_reset), (entering(3..=4), false));
    let shrunk = open(&mut ann, "named", "notes", json!([1, 1]), &since).await;
    assert_eq!(shrunk.records, [page["records"][1].clone()]);

    let text = |limit: u64| format!("SELECT n FROM notes ORDER BY n LIMIT {limit}");
    let small = open(&mut ann, "sql", &text(2), json!([]), &Value::Null).await;
    let large = open(
        &mut ann,
        "sql",
        &text(5),
        json!([]),
        &with(&small.since, "text", text(2)),
    )
    .await;
    assert_eq!((large.changes, large.was_reset), (entering(3..=5), false));

    let message = refusal(&mut ann, "query", json!([format!("LIVE {}", text(2))])).await;
    assert!(message.contains("`sql`") && !message.contains("SYNC"), "{message}");
    let message = refusal(&mut ann, "sql", json!(["SELECT * FROM notes:1"])).await;
    assert!(message.contains("`query`"), "{message}");
}

#[tokio::test]
async fn types_have_nulls_and_enums_and_check_finds_a_wrong_column() {
    let cases = [
        (
            "SELECT * FROM people WHERE born > $1 AND ($2::mood IS NULL OR mood = $2) AND id = ANY($3)",
            r#"[Date | string, "glad" | "sad \"so\"" | null, readonly number[]]"#,
            r#""id": number; "name": string; "mood": "glad" | "sad \"so\"" | null; "born": Date; "tags": (string | null)[] | null; "more": Json | null"#,
        ),
        (
            "SELECT a.id, b.name, coalesce(b.name, '') AS shown, a.n + 1 AS next FROM notes a LEFT JOIN people b ON b.id = a.n",
            "[]",
            r#""id": number | bigint; "name": string | null; "shown": string; "next": number"#,
        ),
        (
            "SELECT a.n, b.name FROM notes a FULL JOIN people b ON b.id = a.n",
            "[]",
            r#""n": number | null; "name": string | null"#,
        ),
        (
            "SELECT count(*), max(n), sum(price) FROM notes",
            "[]",
            r#""count": number; "max": number | null; "sum": string | null"#,
        ),
        (
            "SELECT room, max(n), min(price) FROM notes GROUP BY room",
            "[]",
            r#""room": number; "max": number; "min": string | null"#,
        ),
        (
            "SELECT room FROM notes GROUP BY ROLLUP (room)",
            "[]",
            r#""room": number | null"#,
        ),
        (
            "SELECT (SELECT name FROM people LIMIT 1), (SELECT count(*) FROM people), price FROM notes WHERE price IS NOT NULL",
            "[]",
            r#""name": string | null; "count": number; "price": string"#,
        ),
    ];
    let names: Vec<String> = (0..cases.len()).map(|number| format!("{number}.sql")).collect();
    let mut files: Vec<(&str, &str)> = names
        .iter()
        .zip(&cases)
        .map(|(name, case)| (name.as_str(), case.0))
        .collect();
    files.push(("people.surql", "SELECT name, mood FROM people"));
    let mut app = start(&files).await;
    run(&app.daemon, &["generate", "queries.ts"]).await.succeeded();
    let written = fs::read_to_string(app.daemon.path("queries.ts")).unwrap();
    for (query, values, row) in cases {
        assert!(
            written.contains(&format!("values: {values};\n    row: {{ {row} }};")),
            "{query}\n{written}"
        );
    }
    assert!(
        written.contains(r#"row: { "name": string; "mood": "glad" | "sad \"so\"" | null };"#),
        "{written}"
    );

    app.daemon.kill();
    run(&app.daemon, &["generate", "queries.ts", "--check"])
        .await
        .succeeded();
    fs::write(app.daemon.path("queries/0.sql"), "SELECT id,\n  nme FROM people").unwrap();
    run(&app.daemon, &["check"]).await.failed(1, &["0.sql, line 2", "nme"]);
}
