//! Slots, positions, connections and `check`: the sidecar as a guest of its database.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Database, Sidecar, caught_up, lqrouter, subscribe, unready};
use crate::support::postgres::{Cluster, SECRET, succeed};
use crate::support::{Daemon, eventually};

const ONE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

#[tokio::test]
async fn wait_takes_an_lsn_and_an_idle_slot_keeps_moving() {
    let database = Database::new(&format!("{ONE}; CREATE TABLE unfollowed (n int)"));
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    database.run("SET synchronous_commit = off; INSERT INTO t VALUES (2)");
    sidecar
        .root
        .must("wait", json!([database.run("SELECT pg_current_wal_insert_lsn()")]))
        .await;
    assert_eq!(sidecar.root.run("SELECT VALUE id FROM t").await, json!(["t:1", "t:2"]));
    assert!(
        sidecar.root.call("wait", json!(["soon"])).await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("not an LSN")
    );

    database.run("INSERT INTO unfollowed SELECT generate_series(1, 1000)");
    let moved = format!(
        "confirmed_flush_lsn >= '{}'",
        database.run("SELECT pg_current_wal_lsn()")
    );
    eventually("the slot moves", async || database.slots(&moved) == "t").await;
    sidecar.stop(&database).await;
    database.run("INSERT INTO t VALUES (3)");
    sidecar.restart().await;
    assert_eq!(
        sidecar.read("SELECT VALUE id FROM t").await,
        json!(["t:1", "t:2", "t:3"])
    );
    assert_eq!(sidecar.copies().await, 0.0);
}

#[tokio::test]
async fn a_slot_that_was_moved_dropped_or_lost_means_a_copy() {
    let database = Cluster::start().database(ONE);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    let lose = || {
        database.run("ALTER SYSTEM SET max_slot_wal_keep_size = 0");
        database.run("SELECT pg_reload_conf()");
        while database.slots("wal_status") != "lost" {
            database.run("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal(); CHECKPOINT");
        }
    };
    let harms: [&dyn Fn(); 3] = [
        &|| drop(database.slots("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())")),
        &|| drop(database.slots("pg_drop_replication_slot(slot_name)")),
        &lose,
    ];
    for (id, harm) in (2..).zip(harms) {
        sidecar.stop(&database).await;
        database.run(&format!("UPDATE t SET id = {id}"));
        harm();
        sidecar.restart().await;
        assert_eq!(sidecar.read("SELECT VALUE id.id() FROM t").await, json!([id]));
        assert_eq!((sidecar.copies().await, database.slots("count(*)")), (1.0, "1".into()));
    }
}

#[tokio::test]
async fn a_restored_disk_means_a_copy_and_a_slot_that_is_merely_behind_does_not() {
    let database = Cluster::start().database(&format!("{ONE}; CREATE TABLE unfollowed (n int)"));
    let (cluster, mut sidecar) = (&database.cluster, Sidecar::of(&database, &["t"]).await);
    let while_stopped = |script: &str| {
        cluster.must(&["stop"]);
        succeed(cluster.command("sh").args(["-c", script]));
        cluster.must(&["start"]);
    };
    while_stopped("cp -a data saved");
    database.run("INSERT INTO t VALUES (2)");
    assert_eq!(sidecar.read("SELECT VALUE id FROM t").await, json!(["t:1", "t:2"]));
    sidecar.stop(&database).await;
    while_stopped("rm -r data/pg_replslot; cp -a saved/pg_replslot data");
    sidecar.restart().await;
    assert_eq!(sidecar.copies().await, 0.0);

    sidecar.stop(&database).await;
    while_stopped("rm -r data; mv saved data");
    database.run("DELETE FROM t");
    database.run("INSERT INTO unfollowed SELECT generate_series(1, 20000)");
    sidecar.restart().await;
    assert_eq!(sidecar.read("SELECT VALUE id FROM t").await, json!([]));
}

#[tokio::test]
async fn small_transactions_share_a_sync_and_only_what_is_synced_is_confirmed() {
    let database = Database::new(ONE);
    let mut sidecar = Sidecar::of(&database, &["t"]).await;
    sidecar.stop(&database).await;
    database.run("DO $$ BEGIN FOR n IN 2..500 LOOP INSERT INTO t VALUES (n); COMMIT; END LOOP; END $$");
    let confirmed = format!(
        "confirmed_flush_lsn >= '{}'",
        database.run("SELECT pg_current_wal_lsn()")
    );
    sidecar.restart().await;
    assert!(sidecar.daemon.metric("fsync_seconds_count").await < 499.0);
    eventually("it is confirmed", async || database.slots(&confirmed) == "t").await;
    sidecar.stop(&database).await;
    sidecar.restart().await;
    assert_eq!(
        (sidecar.read("count(SELECT id FROM t)").await, sidecar.copies().await),
        (json!(500), 0.0)
    );
}

#[tokio::test]
async fn check_refuses_what_would_harm_the_owner_or_leave_a_gap() {
    let database = Cluster::start().database(
        "CREATE TABLE filtered (id int PRIMARY KEY, org int); CREATE TABLE listed (id int PRIMARY KEY, n int);
        ALTER TABLE listed REPLICA IDENTITY FULL; CREATE TABLE pairs (a int NOT NULL, b int NOT NULL, UNIQUE (a, b));
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE UNLOGGED TABLE rest PARTITION OF parted DEFAULT;
        CREATE PUBLICATION lqrouter FOR TABLE filtered WHERE (org = 1), listed (id), parted WITH (publish_via_partition_root)",
    );
    database.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    database.cluster.must(&["restart"]);
    let (passed, text) = lqrouter(
        &database.section(&["filtered", "listed", "pairs", "parted"]),
        &["check"],
    );
    let phrases = [
        "public.filtered is published in a way",
        "public.listed is published in a way",
        r#"ALTER TABLE "public"."pairs" REPLICA IDENTITY USING INDEX "pairs_a_b_key";"#,
        "public.parted is a view, or it or a partition is foreign or unlogged",
        "`synchronous_standby_names` matches",
        "`max_slot_wal_keep_size` is unlimited",
    ];
    phrases
        .iter()
        .for_each(|phrase| assert!(!passed && text.contains(phrase), "no {phrase} in {text}"));
}

#[tokio::test]
async fn a_lost_folder_leaves_no_second_slot() {
    let database = Database::new(ONE);
    let (mut first, config) = (Sidecar::of(&database, &["t"]).await, database.section(&["t"]));
    let slot = database.slots("slot_name");
    assert!(lqrouter(&config, &["slot", "drop", &slot]).1.contains("in use"));
    first.stop(&database).await;
    unready(
        &Daemon::with_config(&format!("{config}slot = '{slot}'")).await,
        "belongs to another data folder",
    )
    .await;

    let mut temporary = Sidecar::start(&format!("{config}temporary_slot = true")).await;
    database.run("INSERT INTO t VALUES (2)");
    assert_eq!(temporary.read("SELECT VALUE id FROM t").await, json!(["t:1", "t:2"]));
    temporary.stop(&database).await;

    let second = Daemon::with_config(&config).await;
    unready(&second, &format!("lqrouter slot drop {slot}")).await;
    assert_eq!(database.slots("slot_name"), slot);
    assert!(
        lqrouter(&config, &["slot", "list"])
            .1
            .contains(&format!("{slot}  inactive"))
    );
    assert!(lqrouter(&config, &["slot", "drop", &slot]).0);
    caught_up(&second).await;
}

#[tokio::test]
async fn a_cursor_resumes_on_another_sidecar_unless_the_query_reads_a_local_table() {
    let database = Database::new(ONE);
    let mut one = Sidecar::of(&database, &["t"]).await;
    let mut two = Sidecar::start(&database.section(&["t"])).await;
    for (id, (query, is_portable)) in (2..).zip([("SELECT * FROM t", true), ("SELECT * FROM local", false)]) {
        two.root.run("UPSERT local:2").await;
        one.root.run("UPSERT local:1").await;
        database.run(&format!("INSERT INTO t VALUES ({id})"));
        subscribe(&mut one.root, query, Value::Null).await;
        one.root.must("wait", json!([])).await;
        let last = |name: &str| {
            one.root
                .inbox
                .iter()
                .rev()
                .find_map(|frame| frame.get(name))
                .unwrap()
                .clone()
        };
        let since = json!({ "handle": last("handle"), "cursor": last("cursor") });
        database.run(&format!("INSERT INTO t VALUES ({id}0)"));
        let mut client = two.daemon.root().await;
        client.hello().await;
        subscribe(&mut client, query, since).await;
        let sent = client.settle().await;
        assert_eq!(sent[0]["action"] != "RESET", is_portable, "{sent:?}");
        let changes = sent.iter().flat_map(|frame| frame["changes"].as_array()).flatten();
        let records: Vec<&Value> = changes.map(|change| &change["record"]).collect();
        assert_eq!(records, [if is_portable { "t:20" } else { "local:2" }]);
    }
}

#[tokio::test]
async fn another_sidecars_cursor_is_waited_for_if_it_is_ahead_and_reset_if_it_is_too_old() {
    let database = Database::new(ONE);
    let mut one = Sidecar::of(&database, &["t"]).await;
    let behind = Sidecar::start(&database.section(&["t"])).await;
    let mut client = behind.daemon.root().await;
    client.hello().await;
    let sender = database.run(&format!(
        "SELECT pid FROM pg_stat_activity WHERE datname = '{}' AND backend_type = 'walsender' ORDER BY backend_start DESC LIMIT 1",
        database.name
    ));
    let signal = |name| succeed(std::process::Command::new("sh").args(["-c", &format!("kill -{name} {sender}")]));
    signal("STOP");
    database.run("INSERT INTO t VALUES (2)");
    subscribe(&mut one.root, "SELECT * FROM t", Value::Null).await;
    one.root.must("wait", json!([])).await;
    let last = |name: &str| {
        one.root
            .inbox
            .iter()
            .rev()
            .find_map(|frame| frame.get(name))
            .unwrap()
            .clone()
    };
    let since = json!({ "handle": last("handle"), "cursor": last("cursor") });
    let release = async {
        assert_eq!(
            behind.daemon.root().await.run("SELECT VALUE id FROM t").await,
            json!(["t:1"])
        );
        signal("CONT")
    };
    tokio::join!(biased; subscribe(&mut client, "SELECT * FROM t", since.clone()), release);
    assert_eq!(client.inbox[0]["action"], "READY", "{:?}", client.inbox);

    database.run("INSERT INTO t VALUES (3)");
    let mut late = Sidecar::start(&database.section(&["t"])).await;
    late.root.inbox.clear();
    subscribe(&mut late.root, "SELECT * FROM t", since).await;
    let first = late
        .root
        .inbox
        .iter()
        .find(|frame| frame["action"] != "CHECKPOINT")
        .unwrap();
    assert_eq!(
        (&first["action"], &first["reason"]),
        (&json!("RESET"), &json!("TRUNCATED"))
    );
}

#[tokio::test]
async fn a_table_rewritten_as_its_copy_begins_is_not_taken_for_empty() {
    let database = Cluster::start().database(&format!("CREATE TABLE first (id int PRIMARY KEY); {ONE}"));
    database.publish(&["first", "t"]);
    let waits = async |event: &str| {
        let sql = format!(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lqrouter' AND wait_event = '{event}'"
        );
        eventually(event, async || database.run(&sql) == "1").await;
    };
    let open = async |sql: &str| {
        let mut psql = database
            .psql()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(psql.stdin.as_ref().unwrap(), "BEGIN; {sql}; SELECT 1;").unwrap();
        std::io::Read::read_exact(psql.stdout.as_mut().unwrap(), &mut [0; 2]).unwrap();
        psql
    };
    // A slot waits for the transactions that are open, and then for those that began meanwhile, but not for a third.
    let mut held = open("INSERT INTO first VALUES (1)").await;
    let daemon = Daemon::with_config(&database.section(&["first", "t"])).await;
    for next in ["INSERT INTO first VALUES (2)", "ALTER TABLE t ALTER id TYPE int8"] {
        let xid = database.run("SELECT backend_xid FROM pg_stat_activity WHERE backend_xid IS NOT NULL");
        let blocked = format!("SELECT count(*) FROM pg_locks WHERE NOT granted AND transactionid = '{xid}'");
        eventually("the slot waits", async || database.run(&blocked) == "1").await;
        std::mem::replace(&mut held, open(next).await).wait().unwrap();
    }
    waits("relation").await;
    writeln!(held.stdin.as_ref().unwrap(), "COMMIT;").unwrap();
    held.wait().unwrap();
    assert_eq!(
        caught_up(&daemon).await.run("SELECT VALUE id FROM t").await,
        json!(["t:1"])
    );
    assert!(daemon.log().contains("rewritten"));
}

#[tokio::test]
async fn check_prints_the_sql_that_is_missing() {
    let database = Database::new(
        r#"CREATE SCHEMA "Shop"; CREATE TABLE "Shop".t (id int PRIMARY KEY, a int, b int); INSERT INTO "Shop".t VALUES (1, 1, 1);
        ALTER TABLE "Shop".t ENABLE ROW LEVEL SECURITY; CREATE TABLE open (id int PRIMARY KEY);
        CREATE TABLE keyless (n int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)"#,
    );
    database.run(&format!(
        r#"ALTER ROLE {0} NOREPLICATION; REVOKE ALL ON "Shop".t FROM {0}"#,
        database.name
    ));
    let (passed, text) = lqrouter(&database.section(&["keyless", "deferred", "Open"]), &["check"]);
    assert!(
        !passed && !text.contains("CREATE PUBLICATION") && text.contains("case-sensitive"),
        "{text}"
    );
    assert_eq!(text.matches("would make your own UPDATEs").count(), 2, "{text}");

    let config = database.section(&["Shop.t", "open"]) + "columns = { 'Shop.t' = ['id', 'a'] }";
    let (passed, text) = lqrouter(&config, &["check"]);
    assert!(
        !passed && text.contains("public.open has no list") && !text.contains("Shop.t has no list"),
        "{text}"
    );
    database.run(
        &text
            .lines()
            .filter(|line| line.ends_with(';'))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let (passed, text) = lqrouter(&config, &["check"]);
    assert!(passed, "{text}");
    assert_eq!(database.slots("count(*)"), "0");
    assert_eq!(
        Sidecar::start(&config).await.read("SELECT * FROM Shop_t").await,
        json!([{ "id": "Shop_t:1", "a": 1 }])
    );
}

#[tokio::test]
async fn tls_checks_as_much_as_the_url_asks_and_no_error_shows_the_password() {
    let database = Cluster::start().database(ONE);
    database.publish(&["t"]);
    let (cluster, url) = (&database.cluster, database.url());
    let config = |url: &str| format!("[follow]\nurl = '{url}'\ntables = ['t']");
    let refuses = |url: String, why: &str| {
        let (passed, text) = lqrouter(&config(&url), &["check"]);
        assert!(
            !passed && text.contains(why) && !text.contains("s3cret"),
            "{url}: {text}"
        );
    };
    refuses(format!("{url}?sslmode=require"), "has no TLS");
    refuses(url.replace("pw@", "wrong@"), "password authentication failed");
    refuses(url.replace("%2F", "/"), "%2F");
    refuses(format!("{url}?sslmod=require"), "`sslmod`");

    let certify = |name: &str, more: &str| {
        let common = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} -keyout data/{name}.key -out data/{name}.crt {more}"
        );
        succeed(cluster.command("openssl").args(common.split_whitespace()));
    };
    certify("ca", "");
    certify("stranger", "");
    certify(
        "server",
        "-sha384 -CA data/ca.crt -CAkey data/ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    );
    database.run("ALTER SYSTEM SET ssl = on");
    cluster.must(&["restart"]);
    let with = |mode: &str, root: &str| {
        format!(
            "{url}?sslmode={mode}&sslrootcert={}/data/{root}.crt",
            cluster.folder.display()
        )
    };
    refuses(with("verify-full", "ca"), "not valid for name");
    refuses(with("require", "stranger"), "not trusted");
    refuses(format!("{url}?sslmode=verify-full"), "not trusted");
    for url in [
        with("verify-ca", "ca"),
        format!("{url}?sslmode=require&channel_binding=require&schema=public"),
    ] {
        let (passed, text) = lqrouter(&config(&url), &["check"]);
        assert!(passed, "{url}: {text}");
    }
    let named = with("verify-full", "ca")
        .replace("127.0.0.1", "localhost")
        .replace("postgres:", "postgresql:");
    let mut sidecar = Sidecar::start(&format!("{}\n[log]\nlevel = 'trace'", config(&named))).await;
    assert_eq!(sidecar.read("SELECT VALUE id FROM t").await, json!(["t:1"]));
    assert!(!sidecar.daemon.log().contains("s3cret"));
}

#[tokio::test]
async fn each_way_to_sign_in_works() {
    let database = Cluster::start().database(ONE);
    database.publish(&["t"]);
    let (cluster, name, url) = (&database.cluster, &database.name, database.url());
    let data = cluster.folder.join("data");
    for (file, subject) in [("server", "localhost"), ("client", name.as_str())] {
        let request = format!(
            "req -x509 -newkey ed25519 -nodes -subj /CN={subject} -keyout data/{file}.key -out data/{file}.crt"
        );
        succeed(cluster.command("openssl").args(request.split(' ')));
    }
    database.run(&format!(
        "SET password_encryption = md5; ALTER ROLE {name} PASSWORD '{SECRET}'"
    ));
    database.run("ALTER SYSTEM SET ssl = on");
    database.run("ALTER SYSTEM SET ssl_ca_file = 'client.crt'");
    let ways = [
        ("md5", String::new()),
        ("password", String::new()),
        (
            "cert",
            format!("sslcert={0}/client.crt&sslkey={0}/client.key", data.display()),
        ),
        ("reject", format!("host={}", cluster.folder.display())),
    ];
    for (method, parameters) in ways {
        std::fs::write(
            data.join("pg_hba.conf"),
            format!("local all all trust\nhostssl all all 127.0.0.1/32 {method}"),
        )
        .unwrap();
        cluster.must(&["restart"]);
        let (passed, text) = lqrouter(
            &format!("[follow]\nurl = '{url}?{parameters}'\ntables = ['t']"),
            &["check"],
        );
        assert!(passed, "{method}: {text}");
    }
}

#[tokio::test]
async fn a_crash_starts_the_first_copy_over_and_a_promotion_that_loses_nothing_does_not() {
    let database = Cluster::start().database(&format!(
        "{ONE}; CREATE TABLE large (id int PRIMARY KEY); INSERT INTO large SELECT generate_series(1, 20000)"
    ));
    database.publish(&["t", "large"]);
    let daemon = Daemon::with_config(&(database.section(&["t", "large"]) + super::PATIENT)).await;
    eventually("the first table is copied", async || {
        daemon.log().contains("copied table=public.t")
    })
    .await;
    let mut sidecar = Sidecar {
        root: daemon.root().await,
        daemon,
    };
    sidecar.stop(&database).await;
    database.run("INSERT INTO t VALUES (2)");
    sidecar.restart().await;
    assert_eq!(
        sidecar.read("SELECT count() FROM t, large GROUP ALL").await,
        json!([{ "count": 20002 }])
    );
    assert_eq!(database.slots("count(*)"), "1");

    let copies = sidecar.copies().await;
    std::fs::write(database.cluster.folder.join("data/standby.signal"), "").unwrap();
    database.cluster.must(&["restart"]);
    database.cluster.must(&["promote"]);
    database.run("INSERT INTO t VALUES (3)");
    assert_eq!(sidecar.read("SELECT VALUE id.id() FROM t").await, json!([1, 2, 3]));
    assert_eq!(sidecar.copies().await, copies);
}
