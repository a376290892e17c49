//! `sql`, its shell, `watch`, `token --role` and `verify`, in SQL and on a real PostgreSQL.

use serde_json::{Value, json};

use crate::cli_support::{Running, command, finish, on_terminal, run};
use crate::roles::provider;
use crate::support::Daemon;
use crate::support::postgres::{Cluster, Database};

/// Ann's first note has a price that no float holds.
const SCHEMA: &str = "
    CREATE TABLE notes (id int PRIMARY KEY, owner text, rank int, price numeric);
    CREATE TABLE secrets (id int PRIMARY KEY);
    INSERT INTO notes VALUES (1, 'ann', 1, 12345678901234567890.10), (2, 'bob', 1, 2), (3, 'ann', 2, 3), (4, 'ann', 2, NULL);
    ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON notes USING (owner = current_setting('app.name', true))";

struct App {
    daemon: Daemon,
    database: Database,
    /// Ann's, for the role `member`.
    token: String,
    /// The name of that role.
    member: String,
}

impl App {
    async fn start() -> Self {
        // A role that another test makes in the same cluster would be a change of the schema, and reset a resume.
        let database = Cluster::start().database(SCHEMA);
        let login = &database.name;
        let member = format!("{login}_member");
        database.run(&format!(
            "ALTER ROLE {login} BYPASSRLS; CREATE ROLE {member}; GRANT SELECT ON notes TO {member}; GRANT {member} TO {login}"
        ));
        database.publish(&["notes", "secrets"]);
        let keys = format!("roles = ['{member}']\nsettings = {{ 'app.name' = 'sub' }}");
        let follow = database.section(&["notes", "secrets"]);
        let daemon =
            Daemon::with_config(&format!("{follow}permissions = 'postgres'\n{}", provider("app", &keys))).await;
        daemon.root().await.settle().await;
        let minted = run(&daemon, &["token", "--role", &member, "--claims", r#"{"sub": "ann"}"#]).await;
        Self {
            token: minted.succeeded().trim().into(),
            daemon,
            database,
            member,
        }
    }

    fn as_ann(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = command(&self.daemon.path(""), arguments);
        command.env("LQROUTER_TOKEN", &self.token);
        command
    }

    async fn run(&self, arguments: &[&str]) -> crate::cli_support::Ended {
        finish(&mut self.as_ann(arguments), "").await
    }
}

#[tokio::test]
async fn the_daemon_picks_the_language_unless_the_command_does() {
    let app = App::start().await;
    let hello = app.daemon.connect().await.must("hello", json!([1])).await;
    assert_eq!(hello["language"], "sql");
    let role = app
        .run(&["sql", "--language", "surrealql", "$session.postgres.role"])
        .await;
    assert_eq!(role.json(), json!([app.member]));
    app.run(&["sql", "--language", "surrealql", "1", "-p", "1"])
        .await
        .failed(2, &["--param is for SQL"]);
    app.run(&["sql", "LIVE SELECT 1"]).await.failed(1, &["lqrouter watch"]);
    app.run(&["verify", "SELECT 1; SELECT 2"])
        .await
        .failed(2, &["one query"]);
}

#[tokio::test]
async fn a_script_keeps_the_order_of_columns_and_all_digits() {
    let app = App::start().await;
    let script = "SELECT price, id, $$;$$ AS a FROM notes WHERE id = $1; -- ;\nSELECT $1::int AS one, $2::text AS none;\n\
        SELECT count(*) FROM notes;\nSELECT 'é', ownr FROM notes; SELECT 1";
    let ended = finish(&mut app.as_ann(&["sql", "-p", "1", "-p", r"\N"]), script).await;
    let lines = [
        r#"[{"price":12345678901234567890.10,"id":1,"a":";"}]"#,
        r#"[{"one":1,"none":null}]"#,
        r#"[{"count":3}]"#,
    ];
    assert_eq!(ended.out.lines().collect::<Vec<_>>(), lines);
    ended.failed(1, &["line 4, column 13", "42703", "^^^^"]);
    let plan = app.run(&["sql", "EXPLAIN LIVE SELECT * FROM notes"]).await.json();
    assert!(plan[0]["plan"].is_object(), "{plan}");
}

#[tokio::test]
async fn the_shell_shows_tables_and_live_rows() {
    let app = App::start().await;
    let mut shell = Running::start(on_terminal(&app.daemon.path(""), "sql").env("HOME", app.daemon.path("")));
    for (keys, shown) in [
        (
            "SELECT price, id, id FROM notes\rWHERE id = 1;\r",
            "12345678901234567890.10  1   1",
        ),
        (
            "LIVE SELECT rank, id FROM notes WHERE id = 2;\r",
            r#"{"rank":1,"id":2}"#,
        ),
        ("KILL;\r", "KILLED"),
    ] {
        // The editor turns on bracketed paste while it reads, and off when it has a statement.
        let is_reading = |out: &str, _: &str| out.rfind("\x1b[?2004h") > out.rfind("\x1b[?2004l");
        shell.until(is_reading).await;
        shell.send(keys);
        shell.until(|out, _| out.contains(shown)).await;
    }
}

#[tokio::test]
async fn watch_resumes_after_a_crash() {
    let mut app = App::start().await;
    let mut watch = Running::start(&mut app.as_ann(&["watch", "SELECT rank, id FROM notes WHERE id < $1", "-p", "4"]));
    watch.lines(3).await;
    watch.signal("STOP");
    app.daemon.restart().await;
    app.database.run("UPDATE notes SET rank = 9 WHERE id IN (1, 2)");
    app.daemon.root().await.settle().await;
    watch.signal("CONT");
    watch.lines(5).await;
    app.database.run("DELETE FROM notes WHERE id = 3");
    let ops: Value = watch.lines(6).await.iter().map(|line| line["op"].clone()).collect();
    assert_eq!(ops, json!(["enter", "enter", "ready", "update", "ready", "leave"]));
    watch
        .until(|out, _| out.contains(r#""result":{"rank":9,"id":1}"#))
        .await;
}

#[tokio::test]
async fn verify_agrees_on_rows_ties_and_denials() {
    let app = App::start().await;
    for (query, verdict) in [
        ("SELECT * FROM notes WHERE id >= $1;", "3 rows"),
        ("LIVE SELECT id FROM notes ORDER BY rank + 0 DESC LIMIT $1", "1 row"),
        ("SELECT rank AS r, id FROM notes ORDER BY r, 1", "3 rows"),
        ("SELECT * FROM secrets", "permission denied"),
    ] {
        let said = app.run(&["verify", query, "-p", "1"]).await.succeeded();
        assert!(said.contains("They agree") && said.contains(verdict), "{query}: {said}");
    }
    // A login that may not become the role is no referee, although its error is a denial too.
    app.database
        .run(&format!("REVOKE {} FROM {}", app.member, app.database.name));
    app.run(&["verify", "SELECT * FROM secrets"])
        .await
        .failed(1, &["--postgres"]);
}

#[tokio::test]
async fn verify_shows_a_difference() {
    let app = App::start().await;
    // The referee is another database, in which a row and a grant differ.
    let other = app.database.cluster.database(SCHEMA);
    other.run(&format!(
        "UPDATE notes SET rank = 0 WHERE id = 3; GRANT SELECT ON notes, secrets TO {0}; GRANT {0} TO {1}",
        app.member, other.name
    ));
    for (query, shown) in [
        ("SELECT id, rank FROM notes", r#"only in PostgreSQL: {"id":3,"rank":0}"#),
        ("SELECT id FROM notes ORDER BY rank", "another order"),
        ("SELECT * FROM secrets", "PostgreSQL: 0 rows"),
    ] {
        let ended = app.run(&["verify", query, "--postgres", &other.url()]).await;
        ended.failed(1, &["The answers differ"]);
        assert!(ended.out.contains(shown), "{ended:?}");
    }
}
