//! Who can read a caller's variables, and what sets one.

use serde_json::json;

use super::notified;
use crate::support::Daemon;

#[tokio::test]
async fn an_assignment_without_let_is_an_error_and_nothing_runs() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE doc:1").await;
    for slip in [
        "$me = user:ann; DELETE doc WHERE owner = $me",
        "DELETE doc; $me = user:ann;",
        "BEGIN; $me = (SELECT * FROM user)[0]; DELETE doc WHERE owner = $me; COMMIT",
        "$me = $given ?? user:ann; DELETE doc WHERE owner = $me",
        "$me = $given OR user:ann; DELETE doc WHERE owner = $me",
        "$me.id = user:ann; DELETE doc WHERE owner = $me.id",
        "{ $me = user:ann; DELETE doc WHERE owner = $me }",
        "IF true { $me = user:ann }; DELETE doc WHERE owner = $me",
        "FOR $user IN [user:ann] { $me = $user }; DELETE doc WHERE owner = $me",
        "DEFINE FUNCTION fn::f() { $me = user:ann; DELETE doc WHERE owner = $me }; fn::f()",
    ] {
        assert!(root.error(slip).await.contains("LET $me"), "{slip}");
        assert_eq!(root.run("SELECT VALUE id FROM doc").await, json!(["doc:1"]), "{slip}");
    }
    root.run("DEFINE FUNCTION fn::is_one($n: int) { $n = 1 }").await;
    for question in [
        "RETURN $n = 1",
        "$n == 1",
        "($n = 1)",
        "$n = 1 AND true",
        "fn::is_one($n)",
    ] {
        assert_eq!(root.run_with(question, json!({ "n": 1 })).await, true, "{question}");
    }
}

#[tokio::test]
async fn field_clauses_and_functions_read_the_callers_variables() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE FUNCTION fn::x() { RETURN $x }; DEFINE FUNCTION fn::with($x: int) { RETURN fn::x() };
        DEFINE FIELD a ON t DEFAULT $x; DEFINE FIELD b ON t VALUE fn::x() ASSERT $value = $x;
        DEFINE FIELD c ON t COMPUTED $x; DEFINE FIELD id ON t DEFAULT $x",
    )
    .await;
    assert_eq!(
        root.run("LET $x = 5; CREATE ONLY t").await,
        json!({ "id": "t:5", "a": 5, "b": 5, "c": 5 })
    );
    assert_eq!(
        root.run_with("[fn::x(), fn::with(7), t:5.c]", json!({ "x": 6 })).await,
        json!([6, 7, 6])
    );
    for condition in ["a = fn::x() - 1", "fn::with(a) = 5", "a = fn::with(5)"] {
        let query = format!("SELECT VALUE id FROM t WHERE {condition}");
        assert_eq!(
            root.run_with(&query, json!({ "x": 6 })).await,
            json!(["t:5"]),
            "{condition}"
        );
    }
    // A defined param is not the caller's to replace.
    assert_eq!(root.run("DEFINE PARAM $x VALUE 1; LET $x = 2; fn::x()").await, 1);
    for body in ["RETURN $this.a", "RETURN a", "RETURN type::field('a')"] {
        assert!(
            root.error(&format!("DEFINE FUNCTION fn::row() {{ {body} }}"))
                .await
                .contains("as an argument")
        );
    }
}

#[tokio::test]
async fn each_subscriber_gets_what_its_own_variables_compute() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE FUNCTION fn::unit() { RETURN $unit }; DEFINE FIELD price ON t COMPUTED [n * $rate, fn::unit()]")
        .await;
    let mut subscribers = Vec::new();
    for rate in [2, 3] {
        let mut client = daemon.root().await;
        client
            .run_with("LIVE SELECT VALUE price FROM t", json!({ "rate": rate, "unit": "kg" }))
            .await;
        subscribers.push((client, rate));
    }
    root.run("CREATE t:1 SET n = 10 RETURN NONE").await;
    for (mut client, rate) in subscribers {
        assert_eq!(notified(&mut client).await, json!([[10 * rate, "kg"]]));
    }
}

#[tokio::test]
async fn a_rule_never_reads_the_callers_variables() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE FUNCTION fn::open() { RETURN $open }; DEFINE FIELD is_open ON t COMPUTED $open;
        CREATE t:1 SET own = t:1",
    )
    .await;
    for rule in [
        "$open",
        "fn::open()",
        "is_open",
        "own.is_open",
        "(SELECT VALUE is_open FROM ONLY t:1)",
    ] {
        root.run(&format!("DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE {rule}"))
            .await;
        let mut user = daemon.user("user:1").await;
        assert_eq!(user.run("LET $open = true; SELECT * FROM t").await, json!([]), "{rule}");
        user.run("LET $open = true; LIVE SELECT *, $open FROM t").await;
        root.run("UPDATE t SET n += 1").await;
        assert_eq!(notified(&mut user).await, json!([]), "{rule}");
    }
    root.run(
        "DEFINE TABLE OVERWRITE t PERMISSIONS FULL;
        DEFINE FIELD OVERWRITE is_open ON t COMPUTED $open PERMISSIONS FOR select WHERE $value = true",
    )
    .await;
    assert_eq!(
        daemon.user("user:1").await.run("LET $open = true; t:1.is_open").await,
        json!(null)
    );
}
