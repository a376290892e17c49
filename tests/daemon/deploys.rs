//! A deploy: the drain, the return of every client at once, and budgets that fit the container.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lqrouter::config::{Config, Memory};

use crate::cli_support::folder;
use crate::support::Daemon;
use crate::support::replica::{Held, Replica};

const CLIENTS: usize = 400;

#[tokio::test]
async fn a_drain_spreads_its_closes() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut daemon = Daemon::with_config("server.drain_timeout = '1m'").await;
    let clients = join_all((0..CLIENTS).map(|_| daemon.connect())).await;
    let signalled = Instant::now();
    daemon.signal("TERM");
    let closing = clients.into_iter().map(async |mut client| {
        assert_eq!(client.frame().await, Err(1012));
        signalled.elapsed()
    });
    let mut closes = join_all(closing).await;
    closes.sort();
    // Each socket adds 2 ms to the drain. A busy machine can only make closes later.
    let (half, whole) = (closes[CLIENTS / 2], Duration::from_millis(2 * CLIENTS as u64));
    assert!(half > whole / 4, "half had closed after {half:?}");
    assert!(
        closes[CLIENTS - 1] > whole * 3 / 4 && closes[CLIENTS - 1] - closes[0] > whole / 4,
        "{closes:?}"
    );
    assert!(daemon.exited().await.success());
}

#[tokio::test]
async fn a_drain_is_spread_over_no_more_than_its_timeout() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut daemon = Daemon::with_config("server.drain_timeout = '3s'").await;
    // At 2 ms each these would take longer, and the last would be cut off with no close frame.
    let clients = join_all((0..2500).map(|_| daemon.connect())).await;
    daemon.signal("TERM");
    join_all(
        clients
            .into_iter()
            .map(async |mut client| assert_eq!(client.frame().await, Err(1012))),
    )
    .await;
    assert!(daemon.exited().await.success());
}

#[tokio::test]
async fn a_client_that_never_reads_does_not_hold_up_the_exit() {
    let mut daemon = Daemon::with_config("server.drain_timeout = '1s'\nserver.stall_timeout = '1h'").await;
    let (mut stalled, _silent) = (
        daemon.root().await,
        tokio::net::TcpStream::connect(&daemon.address).await.unwrap(),
    );
    stalled.run("DEFINE TABLE t; LIVE SELECT * FROM t").await;
    daemon
        .root()
        .await
        .run("FOR $n IN 0..16 { CREATE t SET pad = string::repeat('x', 1000000) RETURN NONE }")
        .await;
    daemon.signal("TERM");
    assert!(daemon.exited().await.success());
    daemon.restart().await;
    assert_eq!(daemon.root().await.run("count(SELECT id FROM t)").await, 16);
}

#[tokio::test]
async fn clients_that_all_come_back_at_once_are_served_a_few_at_a_time_while_writes_go_on() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut daemon = Daemon::with_config("router.workers = 1").await;
    let schema = format!(
        "DEFINE TABLE item PERMISSIONS FOR select WHERE owner = $auth; DEFINE INDEX by_owner ON item FIELDS owner;
        FOR $n IN 0..{} {{ CREATE type::record('item', $n) SET owner = type::record('user', $n % {CLIENTS}), n = 0 }}",
        5 * CLIENTS
    );
    daemon.root().await.run(&schema).await;
    let join = async |daemon: &Daemon, user: usize, held: Held| {
        let (mut client, mut replica) = (daemon.user(&format!("user:{user}")).await, Replica::default());
        client.hello().await;
        replica.subscribe(&mut client, held).await;
        let frames = replica.catch_up(&mut client).await;
        let entered = frames.iter().flat_map(|frame| frame["changes"].as_array()).flatten();
        (
            client,
            replica,
            entered.filter(|change| change["op"] == "enter").count(),
        )
    };
    let fresh = || Held::new("* FROM item ORDER BY n");
    let before = join_all((0..CLIENTS).map(|user| join(&daemon, user, fresh()))).await;
    let kept: Vec<Held> = before
        .into_iter()
        .flat_map(|(_, mut replica, _)| replica.disconnect())
        .collect();
    daemon.restart().await;
    let (mut writer, served) = (daemon.root().await, Cell::new(0));
    writer
        .run("UPDATE item SET n += 1 WHERE record::id(id) % 3 = 0 RETURN NONE")
        .await;
    let count_threads = || daemon.threads("comm").count();
    let idle = count_threads();

    let returning = kept.into_iter().enumerate().map(async |(user, held)| {
        let resumes = user % 2 == 0;
        let (client, replica, entered) = join(&daemon, user, if resumes { held } else { fresh() }).await;
        assert_eq!(
            entered,
            if resumes { 0 } else { 5 },
            "Resumable: only the difference is sent"
        );
        served.set(served.get() + 1);
        (client, replica)
    });
    let writing = async {
        let (mut writes, mut threads) = (0, 0);
        while served.get() < CLIENTS {
            writer
                .run(&format!("UPDATE item:{} SET n += 1", writes * 7 % (5 * CLIENTS)))
                .await;
            (writes, threads) = (writes + 1, threads.max(count_threads()));
        }
        (writes, threads)
    };
    let (clients, (writes, threads)) = tokio::join!(join_all(returning), writing);
    assert!(
        writes > 1,
        "no write was acknowledged until every client had been served"
    );
    assert!(
        threads < idle + CLIENTS / 10,
        "the threads grew from {idle} to {threads}"
    );
    join_all(
        clients
            .into_iter()
            .map(async |(mut client, mut replica)| replica.verify(&mut client).await),
    )
    .await;
}

#[test]
fn memory_budgets_follow_the_tightest_limit_of_the_container() {
    const MIB: u64 = 1 << 20;
    let (limit, loose) = ((256 * MIB).to_string(), (1024 * MIB).to_string());
    let available = |files: &[(&str, &str)]| {
        Memory::available(folder(&[&[("proc/meminfo", "MemTotal:    8388608 kB\n")], files].concat()).path())
    };
    let own = |groups| ("proc/self/cgroup", groups);
    assert_eq!(
        available(&[own("0::/\n"), ("sys/fs/cgroup/memory.max", "max\n")]),
        8192 * MIB
    );
    for files in [
        vec![own("0::/\n"), ("sys/fs/cgroup/memory.max", &*limit)],
        vec![
            own("0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/memory.max", &loose),
            ("sys/fs/cgroup/pod/memory.max", &limit),
        ],
        // In version 1, a container sees its own group at the top, whatever its name.
        vec![
            own("5:cpu:/\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", &limit),
        ],
    ] {
        assert_eq!(available(&files), 256 * MIB, "{files:?}");
    }

    let mut config = Config::default();
    for available in [128 * MIB, 256 * MIB, 4096 * MIB] {
        let Memory {
            cache,
            outbox_total,
            state_total,
            state_per_identity,
            user_memory,
            statement,
        } = Memory::within(&config, available);
        assert!(statement.max(user_memory) <= available as usize / 2);
        assert!(cache + outbox_total + state_total <= available as usize / 2 && state_per_identity < state_total);
    }
    assert_eq!(Memory::within(&config, u64::MAX).outbox_total as u64, 1024 * MIB);
    config.limits.outbox_total = Some(bytesize::ByteSize(512 * MIB));
    assert_eq!(
        Memory::within(&config, 256 * MIB).outbox_total as u64,
        512 * MIB,
        "what is stated stands"
    );
}
