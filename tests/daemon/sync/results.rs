//! What a SYNC result follows, and what is refused.

use serde_json::json;

use super::{holding, told};
use crate::support::{Daemon, token, until_all_is_freed, until_metric};

#[tokio::test]
async fn each_change_has_its_op_and_a_commit_is_net() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item").await;
    let (mut client, mut replica) = holding(daemon.root().await, &["id, n FROM item WHERE n > 0"]).await;
    for (write, expected) in [
        ("CREATE item:1 SET n = 1", &["enter item:1"][..]),
        ("UPDATE item:1 SET n = 2", &["update item:1"]),
        ("UPDATE item:1 SET unselected = true", &[]),
        (
            "BEGIN; UPDATE item:1 SET n = 0; UPDATE item:1 SET n = 2; CREATE item:2 SET n = 1; DELETE item:2; COMMIT",
            &[],
        ),
        ("UPDATE item:1 SET n = 0", &["leave item:1"]),
        ("UPDATE item:1 SET n = 1", &["enter item:1"]),
        ("DELETE item:1", &["delete item:1"]),
    ] {
        root.run(write).await;
        assert_eq!(told(&replica.verify(&mut client).await), expected, "{write}");
    }
    root.run("REMOVE TABLE item").await;
    assert_eq!(told(&client.settle().await), ["KILLED REMOVED"]);
}

#[tokio::test]
async fn rows_come_and_go_with_the_clock() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE offer PERMISSIONS FOR select WHERE starts <= time::now()")
        .await;
    let queries = [
        "id FROM offer WHERE ends > time::now()",
        "id FROM offer WHERE ends - 1ms > time::now() ORDER BY id LIMIT 1",
        "count() FROM offer WHERE ends > time::now() GROUP ALL",
    ];
    let (mut user, mut replica) = holding(daemon.user("user:1").await, &queries).await;
    root.run("CREATE offer:1 SET starts = time::now() - 1h, ends = time::now() + 1s")
        .await;
    root.run("CREATE offer:2 SET starts = time::now() + 1500ms, ends = time::now() + 1h")
        .await;
    // Nothing is written or asked from here on.
    let is_final = |rows: Vec<_>| rows == [json!({ "id": "offer:2" })] || rows == [json!({ "count": 1 })];
    while !replica.results.values().all(|held| is_final(held.values())) {
        replica.take(&user.notification().await).unwrap();
    }
    replica.verify(&mut user).await;
}

#[tokio::test]
async fn hello_and_wait() {
    let daemon = Daemon::with_config("server.heartbeat = '200ms'").await;
    let (mut client, mut root) = (daemon.root().await, daemon.root().await);
    let at = root.entry("CREATE item:1", json!({})).await["versionstamp"]
        .as_u64()
        .unwrap();
    assert!(client.error("LIVE CHANGES FOR DATABASE").await.contains("hello"));
    assert!(
        client.call("wait", json!([])).await["error"]["message"]
            .as_str()
            .unwrap()
            .contains("hello")
    );
    assert!(client.call("hello", json!([2])).await["error"].is_object());
    let greeting = client.must("hello", json!([1])).await;
    assert_eq!(
        greeting,
        json!({ "protocol": 1, "version": env!("CARGO_PKG_VERSION"), "heartbeat_ms": 200, "language": "surrealql" })
    );
    let beat = client.notification().await;
    assert_eq!(
        (&beat["action"], &beat["versionstamp"], &beat["stale"]),
        (&json!("CHECKPOINT"), &json!(at), &json!(false))
    );

    let waited = client.send(json!({ "method": "wait", "params": [at + 1] })).await;
    root.run("CREATE item:2").await;
    let mut reached = json!(null);
    while let Some(mut frame) = client.frame().await.ok().filter(|frame| frame["id"] != waited) {
        reached = frame["result"]["versionstamp"].take();
    }
    assert_eq!(reached, at + 1);
    assert!(client.call("wait", json!([-1])).await["error"].is_object());
}

#[tokio::test]
async fn a_fresh_token_with_another_claim_changes_the_result() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item PERMISSIONS FOR select WHERE team = $token.team")
        .await;
    root.run("CREATE item:1 SET team = 1; CREATE item:2 SET team = 2").await;
    let member = async |id: &str| {
        holding(
            daemon.with_claims(json!({ "id": id, "team": 1 })).await,
            &["* FROM item"],
        )
        .await
    };
    let ((mut other, mut others), (mut user, mut replica)) = (member("user:2").await, member("user:1").await);
    let refresh = |claims| json!([token(claims)]);
    user.must(
        "authenticate",
        refresh(json!({ "id": "user:1", "team": 1, "unread": 1 })),
    )
    .await;
    assert!(replica.verify(&mut user).await.is_empty());
    user.must("authenticate", refresh(json!({ "id": "user:1", "team": 2 })))
        .await;
    let frames = replica.verify(&mut user).await;
    assert_eq!(told(&frames), ["leave item:1", "enter item:2"]);
    assert_eq!(frames.last().unwrap()["action"], "READY");
    root.run("UPDATE item SET n = 1").await;
    assert_eq!(told(&replica.verify(&mut user).await), ["update item:2"]);
    assert_eq!(told(&others.verify(&mut other).await), ["update item:1"]);

    let (held, mut user) = (
        replica.disconnect().remove(0),
        daemon.with_claims(json!({ "id": "user:1", "team": 2 })).await,
    );
    user.hello().await;
    replica.subscribe(&mut user, held).await;
    assert!(told(&replica.verify(&mut user).await).is_empty());
}

#[tokio::test]
async fn what_cannot_be_kept_exact_is_refused_with_the_reason() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.hello().await;
    root.run("DEFINE TABLE item; DEFINE FUNCTION fn::coin() { rand::bool() }; DEFINE FIELD luck ON dice COMPUTED rand::int()").await;
    for (query, why) in [
        ("* FROM item WHERE rand::bool()", "rand::bool"),
        ("* FROM item WHERE fn::coin()", "rand::bool"),
        ("* FROM dice", "rand::int"),
        ("kind, name FROM item GROUP BY kind", "math::sum"),
        ("math::median(n) FROM item GROUP ALL", "math::sum"),
        ("* FROM item LIMIT count(SELECT id FROM item)", "constants"),
        ("* FROM item:1", "WHERE id"),
    ] {
        let error = root.error(&format!("LIVE SELECT {query} SYNC")).await;
        assert!(error.contains(why), "{query}: {error}");
    }
    assert!(
        root.error("LIVE SELECT * FROM item ORDER BY n")
            .await
            .contains("add SYNC")
    );
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn subscribers_share_a_flow_unless_a_rule_tells_them_apart() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE score PERMISSIONS FULL; DEFINE TABLE note PERMISSIONS FOR select WHERE owner = $auth")
        .await;
    root.run("FOR $n IN 0..30 { CREATE score SET n = $n }").await;
    let (mut users, mut state) = (Vec::new(), None);
    for user in 0..4 {
        users.push(
            holding(
                daemon.user(&format!("user:{user}")).await,
                &["* FROM score ORDER BY n DESC LIMIT 10"],
            )
            .await,
        );
        let first = *state.get_or_insert(daemon.metric("flow_state_bytes").await);
        let is_shared = async || daemon.metric("flow_state_bytes").await <= first + f64::from(user) * first / 2.0;
        crate::support::eventually("each further one adds only its query", is_shared).await;
        until_metric(&daemon, "flows", 1.0).await;
    }
    // The flow outlives the subscriber that it was made for.
    users.remove(0);
    root.run("CREATE score:best SET n = 99").await;
    for (user, replica) in &mut users {
        assert_eq!(told(&replica.verify(user).await)[1], "enter score:best");
        user.run("LIVE SELECT * FROM note SYNC").await;
    }
    until_metric(&daemon, "flows", 4.0).await;
    drop(users);
    until_all_is_freed(&daemon).await;
}

#[tokio::test]
async fn a_record_has_one_spelling_whichever_its_numbers_have() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE t:[1] SET a = 2, b = 1.5f; CREATE t:[2] SET a = 2f, b = 1.50dec")
        .await;
    let (mut client, mut replica) =
        holding(daemon.root().await, &["a, b, count() FROM t GROUP BY a, b", "b FROM t"]).await;
    // The definition makes the groups be built again, from the second row alone.
    root.run("DELETE t:[1]; DEFINE FIELD z ON t").await;
    replica.catch_up(&mut client).await;
    root.run("BEGIN; DELETE t:[2]; CREATE t:[2f] SET a = 2dec, b = 1.5dec; COMMIT; DELETE t")
        .await;
    replica.verify(&mut client).await;
    assert!(replica.results.values().all(|held| held.rows.is_empty()));
}
