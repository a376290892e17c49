//! Permitted: a notification holds only what that identity's own SELECT would have returned at that commit.

use serde_json::{Value, json};

use crate::support::{Client, Daemon, column, summary};

/// The notifications of one subscription.
fn of(id: &Value, all: &[Value]) -> Vec<Value> {
    all.iter()
        .filter(|notification| notification["id"] == *id)
        .cloned()
        .collect()
}

#[tokio::test]
async fn no_hidden_value_gets_out_by_any_route() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(
        "DEFINE TABLE person PERMISSIONS FOR select FULL;
         DEFINE FIELD pin ON person PERMISSIONS NONE;
         DEFINE TABLE vault;
         DEFINE TABLE post PERMISSIONS FOR select FULL;
         DEFINE FIELD draft ON post PERMISSIONS NONE;
         DEFINE FIELD meta.key ON post PERMISSIONS NONE;
         DEFINE FIELD parts[*].key ON post PERMISSIONS NONE;
         DEFINE FIELD copy ON post COMPUTED [draft, author.pin, safe.code];
         CREATE person:1 SET name = 'Ann', pin = 'SECRET';
         CREATE vault:1 SET code = 'SECRET'",
    )
    .await;
    let (mut showing, mut probing) = (Vec::new(), Vec::new());
    for query in [
        "* FROM post",
        "* FROM post FETCH author, safe",
        "DIFF FROM post",
        "DIFF FROM post FETCH author, safe",
        "draft, author.pin, author.*, safe.*, meta.*, parts.key, id.draft AS again FROM post",
        "VALUE [$this, $before, $after, $before.author.*] FROM post",
        "(SELECT * FROM person, $parent.id) AS inner FROM post",
        "VALUE <string> $this FROM post",
    ] {
        showing.push((query, user.run(&format!("LIVE SELECT {query}")).await));
    }
    for filter in [
        "draft = 'SECRET 1'",
        "draft != NONE",
        "draft > 'A'",
        "string::starts_with(draft, 'SECRET')",
        "meta.key = 'SECRET'",
        "meta = { open: 1, key: 'SECRET' }",
        "parts.key CONTAINS 'SECRET'",
        "author.pin = 'SECRET'",
        "safe.code = 'SECRET'",
        "copy CONTAINS 'SECRET'",
        "$before.draft != NONE OR $after.draft != NONE",
        "author IN (SELECT VALUE id FROM person WHERE pin = 'SECRET')",
    ] {
        probing.push((
            filter,
            user.run(&format!("LIVE SELECT id FROM post WHERE {filter}")).await,
        ));
        root.run(&format!("LIVE SELECT VALUE {filter:?} FROM post WHERE {filter}"))
            .await;
    }
    root.run(
        "CREATE post:1 SET title = 'a', draft = 'SECRET 1', author = person:1, safe = vault:1,
             meta = { open: 1, key: 'SECRET' }, parts = [{ open: 1, key: 'SECRET' }];
         UPDATE post:1 SET title = 'b', draft = 'SECRET 2';
         DELETE post:1",
    )
    .await;
    let (all, seen_by_root) = (user.settle().await, root.settle().await);
    assert!(!json!(all).to_string().contains("SECRET"), "Permitted: {all:?}");
    for (query, id) in &showing {
        assert_eq!(
            column(&of(id, &all), "action"),
            json!(["CREATE", "UPDATE", "DELETE"]),
            "{query}"
        );
    }
    assert_eq!(
        of(&showing[1].1, &all)[0]["result"]["author"],
        json!({ "id": "person:1", "name": "Ann" })
    );
    for (filter, id) in &probing {
        assert_eq!(of(id, &all), [Value::Null; 0], "Permitted: WHERE {filter}");
        assert!(
            seen_by_root.iter().any(|seen| seen["result"] == *filter),
            "{filter} matches nothing even for root"
        );
    }
}

#[tokio::test]
async fn a_diff_of_a_row_that_was_hidden_tells_nothing_of_its_past() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run("DEFINE TABLE doc PERMISSIONS FOR select WHERE open; CREATE doc:1 SET text = 'the SECRET plan', old = 1")
        .await;
    user.run("LIVE SELECT DIFF FROM doc").await;
    root.run("UPDATE doc:1 CONTENT { open: true, text: 'the plan' }; UPDATE doc:1 SET open = false; DELETE doc")
        .await;
    let whole = json!([{ "op": "replace", "path": "", "value": { "id": "doc:1", "open": true, "text": "the plan" } }]);
    assert_eq!(summary(&user.settle().await), json!([["UPDATE", whole]]));
}

#[tokio::test]
async fn users_with_the_same_query_each_get_their_own_view() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    // Each query reaches the identity by another route, and none may be shared between users.
    root.run(
        "DEFINE TABLE own PERMISSIONS FOR select WHERE owner = $auth;
         DEFINE TABLE claimed PERMISSIONS FOR select WHERE team = $token.team;
         DEFINE TABLE field PERMISSIONS FULL;
         DEFINE FIELD text ON field PERMISSIONS FOR select WHERE $session.rd = user:1;
         DEFINE TABLE open PERMISSIONS FULL;
         DEFINE TABLE worked PERMISSIONS FULL;
         DEFINE FIELD text ON worked COMPUTED IF $auth = user:1 { 'mine' };
         DEFINE FUNCTION fn::guarded() { 'mine' } PERMISSIONS WHERE $auth = user:1;
         DEFINE FUNCTION fn::asks() { IF $auth = user:1 { 'mine' } };
         DEFINE PARAM $guarded VALUE 'mine' PERMISSIONS WHERE $token.team = 'red'",
    )
    .await;
    let queries = [
        "* FROM own",
        "* FROM claimed",
        "* FROM field",
        "* FROM worked",
        "* FROM open FETCH link",
        "link.text FROM open",
        "VALUE (SELECT * FROM own) FROM open",
        "VALUE (SELECT * FROM type::table(name)) FROM open",
        "VALUE fn::guarded() FROM open",
        "VALUE fn::asks() FROM open",
        "VALUE $guarded FROM open",
    ];
    // Each query alone, since what one of them reads could keep the others apart too.
    for (number, query) in queries.into_iter().enumerate() {
        let mut ann = daemon.with_claims(json!({ "id": "user:1", "team": "red" })).await;
        let mut bob = daemon.with_claims(json!({ "id": "user:2", "team": "blue" })).await;
        ann.run(&format!("LIVE SELECT {query}")).await;
        bob.call("query", json!([format!("LIVE SELECT {query}")])).await;
        root.run(&format!(
            "CREATE own:{number}, claimed:{number}, field:{number} SET owner = user:1, team = 'red', text = 'mine';
             CREATE worked:{number}; CREATE open:{number} SET link = own:{number}, name = 'own'"
        ))
        .await;
        assert!(
            json!(ann.settle().await).to_string().contains("mine"),
            "Complete: {query}"
        );
        assert!(
            !json!(bob.settle().await).to_string().contains("mine"),
            "Permitted: {query}"
        );
    }
}

const ROOMS: &str = "
    DEFINE TABLE member; DEFINE TABLE user; DEFINE TABLE room;
    DEFINE FUNCTION fn::is_in($room: any) { $room IN (SELECT VALUE room FROM member WHERE user = $auth) };
    CREATE user:1 SET role = 'guest'; CREATE room:1";

#[tokio::test]
async fn a_grant_or_a_revocation_counts_from_its_own_commit_in_the_middle_of_a_burst() {
    let daemon = Daemon::with_config("storage.sync = false").await;
    let mut root = daemon.root().await;
    root.run(ROOMS).await;
    let membership = ("CREATE member:1 SET user = user:1, room = room:1", "DELETE member:1");
    let redefinition = (
        "DEFINE TABLE OVERWRITE post PERMISSIONS FULL",
        "DEFINE TABLE OVERWRITE post PERMISSIONS NONE",
    );
    for (rule, (grant, revoke)) in [
        ("room IN (SELECT VALUE room FROM member WHERE user = $auth)", membership),
        (
            "(SELECT id FROM member WHERE user = $auth AND room = $parent.room)",
            membership,
        ),
        ("fn::is_in(room)", membership),
        (
            "$auth.role = 'admin'",
            ("UPDATE user:1 SET role = 'admin'", "UPDATE user:1 SET role = 'guest'"),
        ),
        (
            "room.owner = $auth",
            ("UPDATE room:1 SET owner = user:1", "UPDATE room:1 SET owner = user:2"),
        ),
        ("false", redefinition),
    ] {
        root.run(&format!(
            "DEFINE TABLE OVERWRITE post PERMISSIONS FOR select WHERE {rule}"
        ))
        .await;
        let mut user = daemon.user("user:1").await;
        user.run("LIVE SELECT VALUE n FROM post").await;
        let (mut burst, mut expected) = (String::new(), Vec::new());
        for n in 0..60 {
            let (write, change) = (
                format!("CREATE post SET n = {n}, room = room:1"),
                [grant, revoke][n / 5 % 2],
            );
            burst += &match n % 5 {
                0 if n % 3 == 0 => format!("BEGIN; {write}; {change}; COMMIT;"),
                0 => format!("{change}; {write};"),
                _ => format!("{write};"),
            };
            expected.extend((change == grant).then_some(n));
        }
        root.run(&burst).await;
        assert_eq!(
            column(&user.settle().await, "result"),
            json!(expected),
            "Permitted: {rule}"
        );
    }
}

#[tokio::test]
async fn a_delete_is_judged_by_the_state_before_its_commit() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(ROOMS).await;
    root.run("DEFINE TABLE post PERMISSIONS FOR select WHERE fn::is_in(room); CREATE post:1, post:2 SET room = room:1")
        .await;
    user.run("LIVE SELECT VALUE id FROM post").await;
    root.run("BEGIN; CREATE member:1 SET user = user:1, room = room:1; DELETE post:1; COMMIT")
        .await;
    root.run("BEGIN; DELETE member:1; DELETE post:2; COMMIT").await;
    assert_eq!(summary(&user.settle().await), json!([["DELETE", "post:2"]]));
}

#[tokio::test]
async fn links_and_fetch_are_read_as_of_the_commit() {
    let daemon = Daemon::with_config("storage.sync = false").await;
    let mut root = daemon.root().await;
    root.run("CREATE room:1 SET n = 0; DEFINE TABLE post; LIVE SELECT room, room.n AS n FROM post FETCH room")
        .await;
    root.run(&"CREATE post SET room = room:1; UPDATE room:1 SET n += 1;".repeat(50))
        .await;
    let expected: Vec<Value> = (0..50)
        .map(|n| json!({ "n": n, "room": { "id": "room:1", "n": n } }))
        .collect();
    assert_eq!(column(&root.settle().await, "result"), json!(expected));
}

#[tokio::test]
async fn a_rule_that_errors_fails_no_write_and_leaks_nothing() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(
        "DEFINE TABLE t PERMISSIONS FOR select WHERE <int> code > 0;
         DEFINE FIELD note ON t PERMISSIONS FOR select WHERE <int> $value > 0",
    )
    .await;
    user.run("LIVE SELECT * FROM t").await;
    root.run("CREATE t:1 SET code = 'SECRET'; CREATE t:2 SET code = 1, note = 'SECRET'; CREATE t:3 SET code = 1")
        .await;
    assert_eq!(
        column(&user.settle().await, "result"),
        json!([{ "id": "t:2", "code": 1 }, { "id": "t:3", "code": 1 }])
    );
    for query in ["SELECT * FROM t:1", "SELECT * FROM t:2", "RETURN t:1.code"] {
        assert_eq!(
            user.error(query).await,
            "A permission rule of table 't' could not be evaluated"
        );
    }
}

async fn ids(client: &mut Client, query: &str) -> Value {
    column(client.run(query).await.as_array().unwrap(), "id")
}

#[tokio::test]
async fn reads_and_writes_obey_the_same_rules() {
    let daemon = Daemon::start().await;
    let (mut root, mut user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(
        "DEFINE TABLE t PERMISSIONS FOR select, create, update, delete WHERE owner = $auth;
         DEFINE FIELD pin ON t PERMISSIONS NONE;
         DEFINE INDEX by_pin ON t FIELDS pin;
         CREATE t:1 SET owner = user:1, pin = 'SECRET b'; CREATE t:2 SET owner = user:1, pin = 'SECRET a';
         CREATE t:3 SET owner = user:2, text = 'SECRET'",
    )
    .await;
    assert_eq!(
        ids(&mut user, "SELECT * FROM t ORDER BY pin LIMIT 5").await,
        json!(["t:1", "t:2"])
    );
    for query in [
        "SELECT * FROM t WHERE pin = 'SECRET a'",
        "UPDATE t SET hit = true WHERE pin = 'SECRET a'",
        "DELETE t WHERE pin > 'A' RETURN BEFORE",
        "UPDATE t:3 SET owner = user:1",
        "UPSERT t:3 SET owner = user:1",
        "INSERT INTO t { id: 3 } ON DUPLICATE KEY UPDATE owner = user:1",
        "CREATE t:4 SET owner = user:2",
        "DELETE t:3 RETURN BEFORE",
    ] {
        assert_eq!(user.run(query).await, json!([]), "{query}");
    }
    for query in [
        "SELECT pin, count() FROM t GROUP BY pin",
        "UPDATE t:1 SET copy = pin, more = $before.pin, linked = t:3.text RETURN DIFF",
        "UPDATE t:1 SET n = 1 RETURN BEFORE",
        "UPDATE t:1 PATCH [{ op: 'copy', from: '/pin', path: '/copy' }]",
        "UPDATE t:1 PATCH [{ op: 'move', from: '/pin', path: '/copy' }]",
        "UPDATE t:1 PATCH [{ op: 'test', path: '/pin', value: 'guess' }]",
        "UPDATE t:1 PATCH [{ op: 'copy', from: '', path: '/copy' }]",
        "UPDATE t:1 SET pin += 1",
        "UPDATE t:1 SET pin.a = 1",
        "UPDATE t:1 CONTENT { owner: user:1, pin: 'mine' }",
        "SELECT * FROM t",
    ] {
        let reply = user.call("query", json!([query])).await.to_string();
        assert!(!reply.contains("SECRET"), "Permitted: {query}: {reply}");
    }
    assert_eq!(
        root.run("SELECT VALUE pin FROM t").await,
        json!(["SECRET b", "SECRET a", null])
    );
}
