//! Isolated: beside each kind of bad neighbour, a well-behaved subscriber is served, in bounded memory.
//! How long it waits is the benchmark `isolation`. `sync::slow` has slow readers that catch up or are told why not.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Client, Daemon, PATIENCE, column, eventually, until_all_is_freed, until_metric};

const CONFIG: &str = "storage.sync = false\nserver.stall_timeout = '10m'\nlimits.query_timeout = '10m'\n";

/// A user who writes to a table of their own, and watches it.
struct Neighbour(Client);

impl Neighbour {
    /// Also defines the table `t`, for the others.
    async fn of(daemon: &Daemon) -> Self {
        daemon
            .root()
            .await
            .run("DEFINE TABLE own PERMISSIONS FULL; DEFINE TABLE t PERMISSIONS FULL")
            .await;
        let mut client = daemon.user("user:neighbour").await;
        client.run("LIVE SELECT VALUE n FROM own").await;
        Self(client)
    }

    async fn is_served(&mut self) {
        for n in 0..5 {
            self.0.run(&format!("CREATE own SET n = {n}")).await;
            assert_eq!(self.0.notification().await["result"], n, "Isolated");
        }
    }
}

fn query(text: &str) -> Value {
    json!({ "method": "query", "params": [text] })
}

#[tokio::test]
async fn a_reader_that_stops_with_hundreds_of_megabytes_due_holds_only_its_outbox() {
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut root, mut stalled) =
        (Neighbour::of(&daemon).await, daemon.root().await, daemon.root().await);
    stalled
        .run("LIVE SELECT n, string::repeat('x', 500000) AS pad FROM t")
        .await;
    root.run("FOR $n IN 0..1500 { CREATE t SET n = $n }").await;
    eventually("its outbox is full", async || daemon.metric("outbox_bytes").await > 2e6).await;
    neighbour.is_served().await;
    for n in 0..40 {
        assert_eq!(stalled.notification().await["result"]["n"], n, "Complete");
    }
    assert!(
        daemon.metric("outbox_bytes").await < 5e6 && daemon.peak_memory() < 250,
        "{}",
        daemon.peak_memory()
    );
    drop((stalled, neighbour));
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn a_user_with_2000_unindexed_queries_is_the_only_one_held_to_blame() {
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut root) = (Neighbour::of(&daemon).await, daemon.root().await);
    let (mut hog, mut sharer) = (daemon.user("user:1").await, daemon.user("user:2").await);
    hog.run(
        &(0..2000)
            .map(|n| format!("LIVE SELECT id FROM t WHERE n + {n} = -1;"))
            .collect::<String>(),
    )
    .await;
    // This flow is on the hog's account, since the hog asked first.
    for client in [&mut hog, &mut sharer] {
        client.run("LIVE SELECT VALUE n FROM t WHERE n + 1 = 8").await;
        client.settle().await;
    }
    assert_eq!(daemon.metric("scanned_flows").await, 2002.0);
    root.run("FOR $n IN 0..3000 { CREATE t SET n = $n }").await;
    neighbour.is_served().await;
    assert_eq!(column(&sharer.settle().await, "result"), json!([7]));
    let log = daemon.log();
    let blamed = log.lines().filter(|line| line.contains("take too long"));
    let blamed: BTreeSet<_> = blamed
        .filter_map(|line| line.split_once("address=")?.1.split(' ').next())
        .collect();
    assert_eq!(
        blamed,
        BTreeSet::from([&*hog.socket.get_ref().local_addr().unwrap().to_string()])
    );
    assert!(daemon.peak_memory() < 400, "{}", daemon.peak_memory());
    drop((hog, sharer, neighbour));
    until_all_is_freed(&daemon).await;
    until_metric(&daemon, "scanned_flows", 0.0).await;
}

#[tokio::test]
async fn a_commit_that_concerns_too_many_flows_to_hold_at_once_is_delivered_in_passes() {
    let daemon = Daemon::with_config(&format!("{CONFIG}limits.state_per_identity = '512KiB'")).await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let mut ids = Vec::new();
    for rest in 0..50 {
        ids.push(
            user.run(&format!("LIVE SELECT VALUE n FROM t WHERE n % 50 = {rest}"))
                .await,
        );
    }
    root.run("FOR $n IN 0..600 { CREATE t SET n = $n }; FOR $n IN 600..700 { CREATE t SET n = $n }")
        .await;
    let frames = user.settle().await;
    for (rest, id) in ids.iter().enumerate() {
        let own: Value = frames
            .iter()
            .filter(|frame| frame["id"] == *id)
            .map(|frame| frame["result"].clone())
            .collect();
        assert_eq!(own, json!((rest..700).step_by(50).collect::<Vec<_>>()), "Complete");
    }
}

#[tokio::test]
async fn a_step_that_cannot_be_interrupted_is_not_begun_while_others_wait() {
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut root) = (Neighbour::of(&daemon).await, daemon.root().await);
    // Quick as they happen to be here, each could take seconds on other text.
    let filters = [
        "string::repeat(s, 100000) != /x{2000}/",
        "array::repeat(s, 300000).len() > 0",
        "crypto::argon2::compare('', s) = false",
    ];
    let mut users = Vec::new();
    for (n, filter) in filters.iter().enumerate() {
        users.push(daemon.user(&format!("user:{n}")).await);
        users[n]
            .run(&format!("LIVE SELECT VALUE s FROM t WHERE {filter}"))
            .await;
    }
    root.run("CREATE t SET s = 'a'").await;
    neighbour.is_served().await;
    for user in &mut users {
        assert_eq!(column(&user.settle().await, "result"), json!(["a"]));
    }
    assert!(daemon.metric("parkings_total").await >= 3.0);
}

#[tokio::test]
async fn a_flow_that_panics_is_ended_alone() {
    let mut daemon = Daemon::with_config(CONFIG).await;
    assert!(daemon.restart_to_die_at("flow.t:1").await);
    let (mut neighbour, mut user) = (Neighbour::of(&daemon).await, daemon.user("user:1").await);
    user.hello().await;
    user.run("LIVE SELECT VALUE n FROM own").await;
    for (n, query) in ["LIVE SELECT * FROM t", "LIVE SELECT * FROM t SYNC"]
        .into_iter()
        .enumerate()
    {
        let id = user.run(query).await;
        while query.ends_with("SYNC") && user.notification().await["action"] != "READY" {}
        user.settle().await;
        user.run(&format!("BEGIN; CREATE t; CREATE own SET n = {n}; COMMIT"))
            .await;
        let (ended, others): (Vec<_>, Vec<_>) = user.settle().await.into_iter().partition(|frame| frame["id"] == id);
        assert_eq!(
            [column(&ended, "reason"), column(&others, "result")],
            [json!(["FAILED"]), json!([n])]
        );
        assert_eq!(neighbour.0.notification().await["result"], n);
    }
    neighbour.is_served().await;
    drop((user, neighbour));
    until_all_is_freed(&daemon).await;
    assert_eq!(daemon.log().matches("panicked").count(), 2);
    // Any other test fails on a panic in the log.
    std::fs::write(daemon.path("log"), "").unwrap();
}

#[tokio::test]
async fn a_client_that_pipelines_and_reads_no_reply_gets_only_a_few_ahead() {
    const REPLY: usize = 200_000;
    let daemon = Daemon::with_config(&format!("{CONFIG}limits.outbox = '64KiB'")).await;
    let (mut neighbour, mut eager) = (Neighbour::of(&daemon).await, daemon.user("user:1").await);
    for n in 0..160 {
        let write = if n % 2 == 0 { "CREATE t;" } else { "" };
        eager
            .send(query(&format!("{write} string::repeat('x', {REPLY})")))
            .await;
    }
    eventually("its outbox is full", async || {
        daemon.metric("outbox_bytes").await > 65_536.0
    })
    .await;
    neighbour.is_served().await;
    // The same user's other connections are not held up either.
    daemon.user("user:1").await.run("CREATE t").await;
    let mut answered = BTreeSet::new();
    while answered.len() < 160 {
        assert!(daemon.metric("outbox_bytes").await < (34 * REPLY) as f64);
        assert!(answered.insert(eager.frame().await.unwrap()["id"].as_u64().unwrap()));
    }
}

#[tokio::test]
async fn one_users_slow_queries_leave_threads_for_the_others() {
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut hogs) = (Neighbour::of(&daemon).await, Vec::new());
    for _ in 0..40 {
        hogs.push(daemon.user("user:1").await);
    }
    let before = daemon.metric("requests_total").await;
    for hog in &mut hogs {
        for _ in 0..8 {
            hog.send(query("FOR $n IN 0..9223372036854775807 {}")).await;
        }
    }
    until_metric(&daemon, "requests_total", before + 320.0).await;
    neighbour.is_served().await;
}

#[tokio::test]
async fn a_flood_of_bad_passwords_waits_in_a_bounded_line() {
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut guessers) = (Neighbour::of(&daemon).await, Vec::new());
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    // Each has an address and an account of its own, so that no limit on failures holds it up first.
    for number in 0..800 {
        let source = std::net::Ipv4Addr::from_bits(0x7f01_0001 + number);
        guessers.push(Client::connect_from(source, &daemon.address).await);
    }
    // So that all of them come at once.
    daemon.freeze().await;
    for (number, guesser) in guessers.iter_mut().enumerate() {
        let credentials = json!({ "user": format!("user{number}"), "pass": "guess" });
        guesser
            .send(json!({ "method": "signin", "params": [credentials] }))
            .await;
    }
    daemon.signal("CONT");
    let mut replies: FuturesUnordered<_> = guessers.iter_mut().map(Client::frame).collect();
    loop {
        let error = replies.next().await.expect("none was told to try again").unwrap()["error"].take();
        match error["details"]["kind"].as_str() {
            Some("Unavailable") => break,
            kind => assert_eq!(kind, Some("Auth"), "{error}"),
        }
    }
    neighbour.is_served().await;
    // A token, and a password that was right before, need no place in that line.
    daemon.user("user:1").await;
    daemon.root().await;
    assert!(daemon.peak_memory() < 200 + 10 * std::thread::available_parallelism().unwrap().get());
}

#[tokio::test]
async fn sockets_that_say_nothing_are_closed() {
    let daemon =
        Daemon::with_config("storage.sync = false\nserver.heartbeat = '1s'\nserver.stall_timeout = '5s'").await;
    let mut silent = Vec::new();
    for start in [
        "",
        "GET /rpc HTTP/1.1\r\n",
        "POST /sql HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n",
    ]
    .repeat(30)
    {
        let mut stream = TcpStream::connect(&daemon.address).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        silent.push(stream);
        silent.push(daemon.connect().await.socket.into_inner());
    }
    Neighbour::of(&daemon).await.is_served().await;
    for mut stream in silent {
        _ = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new()))
            .await
            .expect("it stayed open");
    }
    until_metric(&daemon, "connections", 0.0).await;
}

#[tokio::test]
async fn dropped_and_half_dead_sockets_free_all_that_they_held() {
    let config = "storage.sync = false\nserver.heartbeat = '1s'\nserver.stall_timeout = '5s'\nlimits.outbox = '64KiB'";
    let daemon = Daemon::with_config(config).await;
    daemon.sql("DEFINE TABLE t; DEFINE TABLE quiet").await;
    let files = || {
        std::fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
            .unwrap()
            .flatten()
    };
    let is_socket = |file: &std::fs::DirEntry| {
        file.path()
            .read_link()
            .is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))
    };
    let (before, mut clients) = (files().filter(is_socket).count(), Vec::new());
    for table in ["t", "t", "quiet", "quiet"] {
        let mut client = daemon.root().await;
        client.hello().await;
        client.must("begin", json!([])).await;
        let padded = format!("SELECT string::repeat('x', 100000) AS pad FROM {table}");
        client
            .run(&format!(
                "LIVE {padded}; LIVE {padded} SYNC; LIVE CHANGES FOR TABLE {table}"
            ))
            .await;
        clients.push(client);
    }
    daemon.sql("FOR $n IN 0..300 { CREATE t }").await;
    // One of each kind is dropped. The others never read again, as if their machine were gone.
    clients.remove(2);
    clients.remove(0);
    until_metric(&daemon, "connections", 0.0).await;
    until_all_is_freed(&daemon).await;
    eventually("the sockets are closed", async || {
        files().filter(is_socket).count() <= before
    })
    .await;
}

#[tokio::test]
async fn a_closed_connections_script_does_not_run_on_for_ever() {
    let daemon = Daemon::with_config("limits.query_timeout = '200ms'\nlog.slow_query = '100ms'").await;
    let forever = "FOR $n IN 0..9223372036854775807 {};".repeat(10_000);
    let runs_and_stops = async |hang_up: Box<dyn Send>, before: f64| {
        eventually("it runs", async || daemon.metric("slow_queries_total").await > before).await;
        drop(hang_up);
        let mut last = (0.0, std::time::Instant::now());
        eventually("it stops", async || {
            let count = daemon.metric("slow_queries_total").await;
            last = if count == last.0 {
                last
            } else {
                (count, std::time::Instant::now())
            };
            last.1.elapsed().as_secs() >= 2
        })
        .await;
        last.0
    };
    let mut root = daemon.root().await;
    root.send(query(&format!("DEFINE TABLE t; {forever}"))).await;
    let count = runs_and_stops(Box::new(root), 0.0).await;
    runs_and_stops(Box::new(post(&daemon, &forever).await), count).await;
}

/// Sends a query over HTTP, and reads nothing.
async fn post(daemon: &Daemon, sql: &str) -> tokio::net::TcpStream {
    let (user, length) = (crate::support::basic("root", crate::support::PASSWORD), sql.len());
    let request =
        format!("POST /sql HTTP/1.1\r\nhost: h\r\nauthorization: {user}\r\ncontent-length: {length}\r\n\r\n{sql}");
    let mut stream = tokio::net::TcpStream::connect(&daemon.address).await.unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut stream, request.as_bytes())
        .await
        .unwrap();
    stream
}

#[tokio::test]
async fn an_http_response_that_nobody_reads_is_dropped() {
    let daemon = Daemon::with_config("server.stall_timeout = '300ms'\nlimits.connections = 1").await;
    let unread = loop {
        let (stream, mut status) = (post(&daemon, "string::repeat('x', 30000000)").await, [0; 12]);
        if stream.peek(&mut status).await.is_ok() && status.ends_with(b"200") {
            break stream;
        }
    };
    eventually("its place is free", async || {
        daemon.http("GET /health", &[], b"").await.0 == 200
    })
    .await;
    drop(unread);
}

#[tokio::test]
async fn a_burst_of_connections_leaves_the_store_its_files() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let daemon = Daemon::with_config("limits.connections = 8").await;
    let mut root = daemon.root().await;
    rlimit::prlimit(daemon.pid() as i32, rlimit::Resource::NOFILE, Some((200, 200)), None).unwrap();
    daemon.freeze().await;
    let mut burst =
        futures_util::future::join_all((0..600).map(|_| tokio::net::TcpStream::connect(&daemon.address))).await;
    daemon.signal("CONT");
    _ = burst.pop().unwrap().unwrap().readable().await;
    root.run("CREATE t").await;
    assert!(!daemon.log().contains("could not accept"), "{}", daemon.log());
}

#[tokio::test]
async fn one_statement_that_updates_100_000_watched_rows_delivers_them_all() {
    const ROWS: u64 = 100_000;
    let daemon = Daemon::with_config(CONFIG).await;
    let (mut neighbour, mut root, mut watcher) =
        (Neighbour::of(&daemon).await, daemon.root().await, daemon.root().await);
    for first in (0..ROWS).step_by(10_000) {
        root.run(&format!(
            "INSERT INTO t (SELECT $this AS id FROM array::sequence({first}, 10000)) RETURN NONE"
        ))
        .await;
    }
    watcher.run("LIVE SELECT VALUE n FROM t").await;
    root.run("UPDATE t SET n = id.id() RETURN NONE").await;
    neighbour.is_served().await;
    for n in 0..ROWS {
        assert_eq!(watcher.notification().await["result"], n, "Complete");
    }
    assert!(watcher.settle().await.is_empty());
}
