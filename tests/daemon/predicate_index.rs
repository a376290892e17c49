//! The predicate index: against a scan, and by counting the work that it leaves.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::time::Duration;

use lqrouter::catalog::{Place, Space};
use lqrouter::object;
use lqrouter::plan::links::Links;
use lqrouter::query::{KeyRanges, Term, Test};
use lqrouter::router::index::{Index, IndexEntry, Listener, Resolver};
use lqrouter::store::{Options, Store};
use lqrouter::value::{Range, RecordId, Text, Value};
use rand::prelude::*;

use crate::support::{Daemon, eventually};

/// Few enough that tests often pass. The long strings agree on more than the prefix that the interval tree keeps.
fn scalar(rng: &mut StdRng) -> Value {
    let n = rng.random_range(0..6i64);
    match rng.random_range(0..8) {
        0 | 1 => n.into(),
        2 => (n as f64 / 2.0).into(),
        3 => Value::Decimal(n.into()),
        4 => format!("a long shared prefix {n}").into(),
        5 => RecordId::new("user", n).into(),
        6 => Value::Null,
        _ => Value::None,
    }
}

fn entry(rng: &mut StdRng) -> IndexEntry {
    let bound = |rng: &mut StdRng| {
        [
            Bound::Included(scalar(rng)),
            Bound::Excluded(scalar(rng)),
            Bound::Unbounded,
        ]
        .choose(rng)
        .unwrap()
        .clone()
    };
    let term = |rng: &mut StdRng| {
        let path = [
            &["a"][..],
            &["b"],
            &["tags"],
            &["inner", "c"],
            &["link", "c"],
            &["link", "next", "c"],
        ]
        .choose(rng)
        .unwrap()
        .iter()
        .map(|name| (*name).into())
        .collect();
        let test = match rng.random_range(0..3) {
            0 => Test::Equals(scalar(rng)),
            1 => Test::Holds(scalar(rng)),
            _ => Test::Within(
                Range {
                    start: bound(rng),
                    end: bound(rng),
                }
                .into(),
            ),
        };
        Term { path, test }
    };
    let alternatives = (0..rng.random_range(1..4))
        .map(|_| KeyRanges::all_of((0..rng.random_range(1..4)).map(|_| term(rng)).collect()));
    let (key_ranges, place) = (
        KeyRanges::any(alternatives.collect::<Vec<_>>()),
        Place::new("app", "app"),
    );
    let links = [
        Links::None,
        Links::All(place.clone().into()),
        Links::To((place.clone(), vec!["user".into()]).into()),
        Links::To((place, vec!["user".into(), "user".into()]).into()),
    ];
    IndexEntry {
        space: Space(7),
        key_ranges,
        links: links.choose(rng).unwrap().clone(),
    }
}

/// The value at a path, with each link to `user:N` looked up in `users`.
fn value_at(value: &Value, path: &[Text], users: &[Value]) -> Value {
    path.iter().fold(value.clone(), |value, name| {
        let linked = users.iter().find(|user| *user.field("id") == value);
        linked.unwrap_or(&value).field(name).clone()
    })
}

#[tokio::test]
async fn it_finds_all_that_a_scan_does_and_empties_again() {
    let (mut daemon, mut rng) = (Daemon::start().await, StdRng::seed_from_u64(5));
    let user = |n: i64| Value::from(RecordId::new("user", n));
    // Links to `user:5` lead nowhere.
    let users: Vec<Value> = (0..5)
        .map(|n| object! { "id" => user(n), "c" => scalar(&mut rng), "next" => user(n + 1) }.into())
        .collect();
    daemon
        .root()
        .await
        .run(&format!("INSERT INTO user {}", Value::from(users.clone())))
        .await;
    daemon.kill();
    let options = Options {
        path: daemon.path("data"),
        sync: false,
        retention: Duration::from_hours(1),
        max_size: 1 << 20,
        on_demand: false,
        memory: 8 << 20,
    };
    let store = Store::open(options).unwrap();
    let (view, mut index) = (store.durable(), Index::default());
    let (mut filed, mut matches, mut candidates, mut scanned) = (Vec::new(), 0, 0, 0);
    for owner in 0..1500 {
        let rng = &mut rng;
        filed.push((entry(rng), Listener { owner, slot: 0 }));
        index.insert(&filed[filed.len() - 1].0, filed[filed.len() - 1].1, owner % 2);
        if filed.len() > 100 {
            let (gone, listener) = filed.swap_remove(rng.random_range(0..filed.len()));
            index.remove(&gone, listener);
        }
        let inner = if rng.random_ratio(1, 10) {
            scalar(rng)
        } else {
            object! { "c" => scalar(rng) }.into()
        };
        let row = object! { "a" => scalar(rng), "b" => scalar(rng), "tags" => vec![scalar(rng), scalar(rng)], "inner" => inner, "link" => user(rng.random_range(0..6)) };
        let (resolver, mut found) = (Resolver::new(&view), Vec::new());
        index.probe(Space(7), &row, &resolver, &mut found).unwrap();
        let found = BTreeSet::from_iter(found);
        assert!(
            found
                .iter()
                .all(|listener| filed.iter().any(|(_, filed)| filed == listener)),
            "a removed flow was found"
        );
        let passes = |term: &Term| term.test.passes(&value_at(&row.clone().into(), &term.path, &users));
        for (entry, listener) in &filed {
            let is_match = entry
                .key_ranges
                .alternatives()
                .iter()
                .any(|terms| terms.iter().all(passes));
            let is_admitted = entry.admits(&row, &resolver).unwrap();
            assert!(is_admitted || !is_match, "{row:?} passes {entry:?}");
            assert!(
                found.contains(listener) || !is_admitted,
                "{row:?} is admitted by {entry:?}"
            );
            matches += usize::from(is_match);
        }
        (candidates, scanned) = (candidates + found.len(), scanned + filed.len());
    }
    assert!(
        matches > 1000 && candidates < scanned / 2,
        "{matches} matches and {candidates} candidates of {scanned}"
    );
    filed
        .iter()
        .for_each(|(entry, listener)| index.remove(entry, *listener));
    assert!(index.is_empty());
    assert_eq!(index.len(), 0);
    store.close().unwrap();
}

#[tokio::test]
async fn a_change_has_one_candidate_among_many_flows_of_each_form() {
    const FLOWS: usize = 100;
    let forms = [
        "n = #",
        "n IN [#, 1000 + #]",
        "tags CONTAINS #",
        "n >= # AND n < # + 1",
        "string::starts_with(path, '/#/')",
        "open = true AND (n = # OR inner.n = 1000 + #)",
        "inner.n = #",
        "link.n = #",
    ];
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE linked:1 SET n = 7; DEFINE FIELD link ON item TYPE record<linked>")
        .await;
    for (number, kind) in [
        "LIVE SELECT * FROM item WHERE @",
        "LIVE SELECT * FROM item WHERE @ SYNC",
        "LIVE CHANGES FOR TABLE item WHERE @",
    ]
    .into_iter()
    .enumerate()
    {
        for form in forms {
            let mut subscriber = daemon.root().await;
            subscriber.hello().await;
            subscriber
                .run(
                    &(0..FLOWS)
                        .map(|flow| kind.replace('@', &form.replace('#', &flow.to_string())))
                        .collect::<Vec<_>>()
                        .join(";"),
                )
                .await;
            eventually("every flow is routed", async || {
                daemon.metric("flows").await == FLOWS as f64
            })
            .await;
            subscriber.settle().await;
            let before = daemon.metric("candidates_total").await;
            root.run(&format!(
                "CREATE item:{number} SET n = 7, tags = [7], path = '/7/x', open = true, inner.n = 7, link = linked:1"
            ))
            .await;
            assert_eq!(subscriber.settle().await.len(), 1, "{kind} with {form}");
            assert_eq!(
                daemon.metric("candidates_total").await - before,
                1.0,
                "{kind} with {form}"
            );
            drop(subscriber);
            eventually("the index is empty", async || {
                daemon.metric("index_entries").await == 0.0
            })
            .await;
            root.run("DELETE item").await;
        }
    }
}

#[tokio::test]
async fn a_membership_rule_is_evaluated_again_only_when_that_users_memberships_change() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE message PERMISSIONS FOR select WHERE $auth.role = 'admin' OR room IN (SELECT VALUE room FROM member WHERE user = $auth)").await;
    root.run("FOR $n IN 0..20 { CREATE type::record('user', $n); CREATE member SET user = type::record('user', $n), room = $n }").await;
    let mut users = Vec::new();
    for number in 0..20 {
        users.push(daemon.user(&format!("user:{number}")).await);
        users[number].run("LIVE SELECT * FROM message").await;
        users[number].settle().await;
    }
    let work = async || {
        (
            daemon.metric("candidates_total").await,
            daemon.metric("refolds_total").await,
            daemon.metric("rows_read_total").await,
        )
    };
    let before = work().await;
    root.run("CREATE message SET room = 3").await;
    assert_eq!(users[3].settle().await.len(), 1);
    assert_eq!(work().await, (before.0 + 1.0, before.1, before.2));

    root.run(
        "CREATE member SET user = user:4, room = 3; UPDATE user:5 SET role = 'admin'; CREATE message SET room = 3",
    )
    .await;
    for (number, user) in users.iter_mut().enumerate() {
        assert_eq!(user.settle().await.len(), usize::from((3..=5).contains(&number)));
    }
    assert_eq!(work().await.1, before.1 + 2.0);
}

#[tokio::test]
async fn a_load_on_one_room_of_one_table_uses_every_worker() {
    let daemon = Daemon::with_config("[router]\nworkers = 3").await;
    let (mut root, mut subscriber) = (daemon.root().await, daemon.root().await);
    root.run("DEFINE TABLE item").await;
    subscriber
        .run(
            &(0..600)
                .map(|flow| format!("LIVE SELECT VALUE {flow} FROM item WHERE room = 1;"))
                .collect::<String>(),
        )
        .await;
    eventually("every worker has run a partition", async || {
        root.run("INSERT INTO item array::repeat({ room: 1 }, 4)").await;
        assert_eq!(subscriber.settle().await.len(), 4 * 600);
        let mut idle = 0;
        for worker in 0..3 {
            idle += usize::from(
                daemon
                    .metric(&format!("worker_partitions_total{{worker=\"{worker}\"}}"))
                    .await
                    == 0.0,
            );
        }
        idle == 0
    })
    .await;
}

#[tokio::test]
async fn a_write_that_matches_none_of_many_live_searches_evaluates_none() {
    const SEARCHES: usize = 10_000;
    let daemon = Daemon::with_config(&format!("[limits]\nsubscriptions_per_connection = {SEARCHES}")).await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE ANALYZER words TOKENIZERS blank; DEFINE INDEX by_words ON item FIELDS body FULLTEXT ANALYZER words",
    )
    .await;
    let mut subscriber = daemon.root().await;
    subscriber.hello().await;
    // All share their longest term. One in twenty is under SYNC, which costs more to open.
    let search = |n: usize| {
        let kind = if n % 20 == 7 { "SYNC" } else { "" };
        format!("LIVE SELECT id FROM item WHERE body @@ 'everywhere w{n}' {kind}")
    };
    for start in (0..SEARCHES).step_by(1000) {
        subscriber
            .run(&(start..start + 1000).map(search).collect::<Vec<_>>().join(";"))
            .await;
    }
    eventually("every flow is routed", async || {
        daemon.metric("flows").await == SEARCHES as f64
    })
    .await;
    subscriber.settle().await;
    for (body, matches) in [("everywhere else", 0), ("w7 w8", 0), ("w7 w8 everywhere", 2)] {
        let before = daemon.metric("candidates_total").await;
        root.run(&format!("CREATE item SET body = '{body}'")).await;
        assert_eq!(subscriber.settle().await.len(), matches, "{body}");
        assert_eq!(
            daemon.metric("candidates_total").await - before,
            matches as f64,
            "{body}"
        );
    }
    drop(subscriber);
    eventually("the index is empty", async || {
        daemon.metric("index_entries").await == 0.0
    })
    .await;
}
