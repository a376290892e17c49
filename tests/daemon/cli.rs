//! `sql`, `token` and `check`, and how commands find a daemon.

use std::process::Stdio;

use serde_json::json;

use crate::cli_support::{Running, command, finish, folder, on_terminal, run};
use crate::support::{Daemon, PASSWORD};

const EXPORT: &str = include_str!("cli_export.surql");

#[tokio::test]
async fn a_script_keeps_its_variables_database_and_types_between_requests() {
    let daemon = Daemon::start().await;
    let script = "LET $price = 1.5dec; LET $text = 'a:b'; USE DB other;
        BEGIN; LET $n = 2; CREATE t:1 SET total = $price * $n RETURN NONE; COMMIT;
        BEGIN; LET $n = 3; USE DB third; DELETE t; CANCEL;
        BEGIN; RETURN 'early'; USE DB third; COMMIT;
        RETURN [type::of(t:1.total), type::of($text), $n] -- no semicolon";
    let ended = finish(&mut command(&daemon.path(""), &["sql"]), script).await;
    assert_eq!(ended.json(), json!([[], "early", ["decimal", "string", 2]]));
    assert_eq!(
        run(&daemon, &["sql", "--db", "other", "SELECT VALUE id FROM t"])
            .await
            .json(),
        json!([["t:1"]])
    );
}

#[tokio::test]
async fn a_script_saved_with_crlf_writes_the_same_text_and_one_without_keeps_its_own() {
    let daemon = Daemon::start().await;
    for (script, text) in [("RETURN\r\n'a\r\nb';\r\n", "a\nb"), ("RETURN\n'a\r\nb';\n", "a\r\nb")] {
        assert_eq!(
            finish(&mut command(&daemon.path(""), &["sql"]), script).await.json(),
            json!([text])
        );
    }
}

#[tokio::test]
async fn a_failure_gives_its_line_and_what_was_applied() {
    let daemon = Daemon::with_config("[limits]\nmessage_size = '4KiB'").await;
    let large = format!("CREATE t:2 SET a = '{}';", "x".repeat(5000));
    let cases: [(&[u8], &[&str]); 8] = [
        (
            b"CREATE t:1;\nCREATE t:2;",
            &["line 2: ", "already exists", "at line 2, and everything after"],
        ),
        (
            b"BEGIN;\nCREATE t:2;\nTHROW 'no';\nCOMMIT;",
            &["line 4: ", "transaction at line 2"],
        ),
        (b"\n  CREATE t:2 SET = 1;", &["line 3, column 18"]),
        (b"BEGIN; CREATE t:2;", &["BEGIN at line 2 has no COMMIT"]),
        (b"CREATE t:2 SET a = 'caf\xe9';", &["line 2", "UTF-8"]),
        (b"/* CREATE t:2;", &["comment at line 2"]),
        (b"LIVE SELECT * FROM t;", &["lqrouter watch"]),
        (large.as_bytes(), &["limits.message_size"]),
    ];
    for (rest, phrases) in cases {
        let ended = finish(
            &mut command(&daemon.path(""), &["sql"]),
            [b"UPSERT t:1;\n", rest].concat(),
        )
        .await;
        ended.failed(1, phrases);
        ended.failed(1, &["Applied: the first 1 statement."]);
    }
    run(&daemon, &["sql", "CREATE t:2; SELEC * FROM t"])
        .await
        .failed(1, &["SELEC"]);
    assert_eq!(daemon.root().await.run("SELECT VALUE id FROM t").await, json!(["t:1"]));
}

#[tokio::test]
async fn input_is_applied_as_it_comes_and_an_interrupt_says_how_far() {
    let daemon = Daemon::start().await;
    let mut sql = Running::start(&mut command(&daemon.path(""), &["sql"]));
    sql.send("CREATE t:1;\nCREATE ");
    assert_eq!(sql.lines(1).await, [json!([{ "id": "t:1" }])]);
    sql.signal("INT");
    sql.ended().await.failed(130, &["Applied: the first 1 statement."]);
}

#[tokio::test]
async fn an_export_loads_as_it_was_however_it_was_saved() {
    let daemon = Daemon::start().await;
    let export = EXPORT.replace("[REDACTED]", "a-real-key");
    for (db, text) in [
        ("unix", export.clone()),
        ("windows", format!("\u{feff}{}", export.replace('\n', "\r\n"))),
    ] {
        let ended = finish(&mut command(&daemon.path(""), &["sql", "--db", db]), text).await;
        assert_eq!(ended.err, "Applied 11 statements.\n");
        assert_eq!(ended.succeeded(), "");
        let query =
            "user:ann.seen; fn::half(10); SELECT VALUE text FROM `odd table`; type::of(`odd table`:`a;b`.kinds[1])";
        let expected = json!(["2020-01-01T00:00:00Z", 5, ["it's \"q\"; \\ -- x"], "decimal"]);
        assert_eq!(run(&daemon, &["sql", "--db", db, query]).await.json(), expected);
        let tables = "LET $row = `odd table`:`a;b`; [$row.of, $row.deep[0].of, record::id($row.deep[1])[0], $rate.b[1]]
            = [<table> 'user', <table> 'odd table', <table> 'user', <table> 'user']";
        assert_eq!(run(&daemon, &["sql", "--db", db, tables]).await.json(), json!([true]));
    }
}

#[tokio::test]
async fn check_lists_every_unsupported_line_and_changes_nothing() {
    let bad = format!(
        "{EXPORT}DEFINE API \"/a\" FOR get THEN {{ CREATE a; CREATE b }};\nCREATE fine;\nDEFINE BUCKET b;\nRETURN geo::area(1);"
    );
    let folder = folder(&[("bad.surql", &bad), ("good.surql", &EXPORT.replace("[REDACTED]", "k"))]);
    let ended = finish(&mut command(folder.path(), &["check", "bad.surql"]), "").await;
    ended.failed(1, &["4 problems in 15 statements"]);
    let lines: Vec<_> = ended
        .out
        .lines()
        .filter_map(|line| line.strip_prefix("bad.surql:")?.split(':').next())
        .collect();
    assert_eq!(lines, ["7", "25", "27", "28"]);
    assert!(
        ended.out.contains("line 27, column 8: Unsupported feature: files"),
        "{ended:?}"
    );
    finish(&mut command(folder.path(), &["check", "good.surql"]), "")
        .await
        .succeeded();
    finish(&mut command(folder.path(), &["check"]), "").await.succeeded();
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[tokio::test]
async fn credentials_come_from_options_and_refusals_say_what_to_do() {
    let mut daemon = Daemon::start().await;
    let setup = "DEFINE TABLE note PERMISSIONS FOR select WHERE by = $auth AND $token.plan = 'pro';
        CREATE note:1 SET by = user:a; CREATE note:2; DEFINE USER viewer ON DATABASE PASSWORD 'pw' ROLES VIEWER";
    daemon.root().await.run(setup).await;
    let (notes, address) = ("SELECT VALUE id FROM note", daemon.address.clone());
    let token = run(&daemon, &["token", "user:a", "--claims", r#"{"plan": "pro"}"#])
        .await
        .succeeded();
    let mut as_user = command(&daemon.path(""), &["sql", notes]);
    assert_eq!(
        finish(as_user.env("LQROUTER_TOKEN", token), "").await.json(),
        json!([["note:1"]])
    );
    let url = format!("http://{address}/");
    let as_viewer = run(
        &daemon,
        &["sql", "--url", &url, "--user", "viewer", "--pass", "pw", notes],
    )
    .await;
    assert_eq!(as_viewer.json(), json!([["note:1", "note:2"]]));
    // The local password does not go to a URL, so this is a guest.
    assert_ne!(run(&daemon, &["sql", "--url", &address, notes]).await.code, Some(0));
    run(&daemon, &["sql", "--pass", "wrong", notes])
        .await
        .failed(4, &["Wrong user name or password", "--pass"]);
    run(&daemon, &["sql", "--token", "junk", notes])
        .await
        .failed(4, &["lqrouter token"]);
    run(&daemon, &["token", "nobody"]).await.failed(2, &["table:key"]);
    let help = finish(
        command(&daemon.path(""), &["sql", "--help"]).env("LQROUTER_PASS", PASSWORD),
        "",
    )
    .await
    .succeeded();
    assert!(help.contains("LQROUTER_PASS") && !help.contains(PASSWORD));
    daemon.signal("TERM");
    daemon.exited().await;
    run(&daemon, &["sql", notes])
        .await
        .failed(3, &["No daemon", "lqrouter serve"]);
}

#[tokio::test]
async fn a_command_that_only_reads_defines_no_database() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE t:1; DEFINE USER editor ON NAMESPACE PASSWORD 'pw' ROLES EDITOR")
        .await;
    let editor = ["--user", "editor", "--pass", "pw"];
    let cases: [(&[&str], &str); 3] = [
        (&["--db", "nosuch"], "The database 'nosuch' does not exist"),
        (
            &[&editor[..], &["--db", "nosuch"]].concat(),
            "The database 'nosuch' does not exist",
        ),
        (&["--ns", "nosuch"], "The namespace 'nosuch' does not exist"),
    ];
    for (options, phrase) in cases {
        for reading in [["export", "t"], ["watch", "SELECT * FROM t"], ["token", "user:a"]] {
            run(&daemon, &[&reading[..], options].concat())
                .await
                .failed(1, &[phrase, "--db"]);
        }
    }
    run(&daemon, &["backup", "copy", "--ns", "nosuch"]).await.succeeded();
    let defined = "[object::keys((INFO FOR ROOT).namespaces), object::keys((INFO FOR NS).databases)]";
    assert_eq!(root.run(defined).await, json!([["app"], ["app"]]));
    assert_eq!(
        run(&daemon, &[&["export", "t"], &editor[..]].concat()).await.json(),
        json!([{ "id": "t:1" }])
    );
}

#[tokio::test]
async fn stored_text_cannot_drive_the_terminal() {
    let daemon = Daemon::start().await;
    let (text, mut root) = ("\u{1b}[31m\u{9b}\r\u{202e}", daemon.root().await);
    root.run_with("CREATE t:1 CONTENT $row", json!({ "row": { "a": text, "\u{1b}c": 1 } }))
        .await;
    let mut plain = on_terminal(&daemon.path(""), "sql 'SELECT * FROM t; t:1.*; t:1.a; THROW t:1.a'");
    let shown = Running::start(plain.env("NO_COLOR", "1"))
        .ended()
        .await
        .out
        .replace("\r\n", "\n");
    assert!(
        shown.starts_with("id   \\u001bc  a\nt:1  1        \\u001b[31m\\u009b\\u000d\\u202e\n1 row\n"),
        "{shown}"
    );
    assert!(
        shown.chars().all(|c| c == '\n' || (' '..='~').contains(&c)),
        "{shown:?}"
    );
    assert_eq!(run(&daemon, &["sql", "t:1.a"]).await.json(), json!([text]));
}

#[tokio::test]
async fn a_closed_pipe_is_quiet_and_does_not_cut_a_script_short() {
    let daemon = Daemon::start().await;
    for arguments in [["sql", "CREATE t:1; CREATE t:2"], ["watch", "SELECT * FROM t"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = command(&daemon.path(""), &arguments)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
    }
    assert_eq!(
        daemon.root().await.run("SELECT VALUE id FROM t").await,
        json!(["t:1", "t:2"])
    );
}

#[tokio::test]
async fn every_command_is_in_the_manual() {
    let help = finish(&mut command(folder(&[]).path(), &["--help"]), "")
        .await
        .succeeded();
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for name in list
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        assert!(
            include_str!("../../docs/cli.md").contains(&format!("`lqrouter {name}")),
            "docs/cli.md lacks `lqrouter {name}`"
        );
    }
}

#[tokio::test]
async fn only_a_write_makes_a_database() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    std::fs::write(daemon.path("bad.jsonl"), "{").unwrap();
    for (option, missing) in [
        ("--db", "The database 'typo' does not exist"),
        ("--ns", "'typo' does not exist"),
    ] {
        for query in ["SELECT * FROM t", "t:1.n", "DELETE t", "LET $a = 1; RETURN $a"] {
            run(&daemon, &["sql", option, "typo", query])
                .await
                .failed(1, &[missing]);
        }
        run(&daemon, &["sql", option, "typo", "INFO FOR ROOT"])
            .await
            .failed(0, &[missing]);
        run(&daemon, &["import", "t", "bad.jsonl", option, "typo"])
            .await
            .failed(1, &["Nothing was written"]);
    }
    run(&daemon, &["sql", "USE DB typo; SELECT * FROM t"])
        .await
        .failed(1, &["The database 'typo' does not exist"]);
    let names = "[object::keys((INFO FOR ROOT).namespaces), object::keys((INFO FOR NS).databases)]";
    assert_eq!(root.run(names).await, json!([["app"], ["app"]]));

    run(&daemon, &["sql", "--ns", "new", "CREATE t"]).await.succeeded();
    root.must("use", json!(["app", "used"])).await;
    assert_eq!(root.run(names).await, json!([["app", "new"], ["app", "used"]]));
}
