//! A missing or NULL part of an identity equals nothing, is in nothing, and is neither less nor greater.

use serde_json::{Value, json};

use super::notified;
use crate::support::{Client, Daemon};

/// Each is true of `doc:1` alone for a user whose `org` is 'a'.
const CONDITIONS: &[&str] = &[
    "org = $token.org",
    "$auth.org == org",
    "org IS $session.tk.org",
    "org = $session.rd.org",
    "org = $token['org']",
    "org = $auth.team.org",
    "org IN [$token.org, $auth.org]",
    "org IN $token.orgs",
    "org = $token.orgs[0]",
    "org = array::first($token.orgs ?? [$token.org])",
    "$token.org IN orgs",
    "orgs CONTAINS $auth.org",
    "orgs CONTAINSANY [$token.org]",
    "orgs CONTAINSALL [$token.org]",
    "[org] ALLINSIDE [$auth.org]",
    "orgs ?= $token.org",
    "orgs.includes($token.org)",
    "array::len(array::intersect(orgs, [$auth.org])) > 0",
    "[org, 1] = [$token.org, 1]",
    "org >= $token.org AND org < 'b'",
    "org <= $token.org AND org != NONE AND org != NULL OR org = $token.org",
    "org IN ($token.org)..='a'",
    "!(org != $token.org)",
    "<string> org = <string> $token.org",
    "org = ($token.org OR $auth.org)",
    "fn::same(org, $token.org)",
    "fn::in_org($auth, $this)",
    "org = fn::org()",
    "{ LET $claims = $token; LET $org = $claims.org; RETURN org = $org }",
    "{ LET $me = $auth; RETURN org = $me.org }",
    "org IN (SELECT VALUE org FROM $auth)",
    "org = (SELECT VALUE org FROM user WHERE id = $auth)[0]",
    "org = (SELECT VALUE org FROM team WHERE lead = $auth)[0]",
    "count(SELECT id FROM user WHERE id = $auth AND org = $parent.org) > 0",
    "id IN (SELECT VALUE id FROM doc WHERE org = $token.org)",
];

const SCHEMA: &str = "
    DEFINE FUNCTION fn::same($a: any, $b: any) { RETURN $a = $b };
    DEFINE FUNCTION fn::in_org($user: any, $row: object) { RETURN $user.org = $row.org };
    DEFINE FUNCTION fn::org() { RETURN $auth.org };
    DEFINE INDEX org ON doc FIELDS org; DEFINE INDEX orgs ON doc FIELDS orgs;
    CREATE user:full SET org = 'a', team = team:1; CREATE team:1 SET org = 'a', lead = user:full;
    CREATE user:bare; CREATE user:nulls SET org = NULL, team = NULL;
    INSERT INTO doc [{ id: 1, org: 'a', orgs: ['a'] }, { id: 2, orgs: [NONE] }, { id: 3, org: NULL, orgs: [NULL] }]";

/// A user with an org, one with none, one with NULL, and a guest. Each comes with the rows that are theirs.
async fn users(daemon: &Daemon) -> Vec<(Client, Value)> {
    let mut guest = daemon.connect().await;
    guest.must("use", json!(["app", "app"])).await;
    vec![
        (
            daemon
                .with_claims(json!({ "id": "user:full", "org": "a", "orgs": ["a"] }))
                .await,
            json!(["doc:1"]),
        ),
        (
            daemon.with_claims(json!({ "id": "user:bare", "orgs": [] })).await,
            json!([]),
        ),
        (
            daemon
                .with_claims(json!({ "id": "user:nulls", "org": null, "orgs": [null] }))
                .await,
            json!([]),
        ),
        (guest, json!([])),
    ]
}

#[tokio::test]
async fn a_rule_gives_no_row_to_an_identity_that_lacks_what_it_compares() {
    let daemon = Daemon::with_config("auth.guests = true\nstorage.sync = false").await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    for condition in CONDITIONS {
        root.run(&format!(
            "DEFINE TABLE OVERWRITE doc PERMISSIONS FOR select, update WHERE {condition}"
        ))
        .await;
        for (mut user, own) in users(&daemon).await {
            assert_eq!(user.run("SELECT VALUE id FROM doc").await, own, "{condition}");
            assert_eq!(
                user.run("SELECT VALUE id FROM doc WITH NOINDEX").await,
                own,
                "{condition}"
            );
            root.run("UPDATE doc UNSET touched").await;
            user.run("UPDATE doc SET touched = true").await;
            assert_eq!(
                root.run("SELECT VALUE id FROM doc WHERE touched").await,
                own,
                "{condition}"
            );

            user.run("LIVE SELECT VALUE id FROM doc").await;
            root.run("UPDATE doc SET n += 1").await;
            assert_eq!(notified(&mut user).await, own, "{condition}");

            user.run("LIVE SELECT id, n FROM doc SYNC").await;
            root.run("UPDATE doc SET n += 1").await;
            let frames = json!(user.settle().await).to_string();
            assert!(
                !frames.contains("doc:2") && !frames.contains("doc:3"),
                "{condition}: {frames}"
            );
            assert_eq!(frames.contains("doc:1"), own != json!([]), "{condition}: {frames}");
        }
    }
}

#[tokio::test]
async fn sync_follows_a_part_of_the_identity_as_it_comes_and_goes() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(&format!(
        "DEFINE TABLE doc PERMISSIONS FOR select WHERE org >= $auth.org; {SCHEMA}"
    ))
    .await;
    let mut user = daemon.user("user:bare").await;
    user.hello().await;
    user.run("LIVE SELECT id FROM doc SYNC").await;
    assert!(!json!(user.settle().await).to_string().contains("doc:"));
    for change in ["SET org = 'a'", "UNSET org"] {
        root.run(&format!("UPDATE user:bare {change}")).await;
        let frames = json!(user.settle().await).to_string();
        assert!(
            frames.contains("doc:1") && !frames.contains("doc:2"),
            "{change}: {frames}"
        );
    }
}

#[tokio::test]
async fn a_written_none_or_null_keeps_its_meaning() {
    let daemon = Daemon::start().await;
    daemon
        .root()
        .await
        .run("DEFINE TABLE t PERMISSIONS FULL; CREATE t:1")
        .await;
    let mut user = daemon.with_claims(json!({ "id": "user:1", "empty": null })).await;
    for (condition, expected) in [
        ("$token.absent = NONE", true),
        ("NONE == $token.absent", true),
        ("$token.absent IS NOT NONE", false),
        ("$token.absent = NULL", false),
        ("$token.empty IS NULL", true),
        ("$token.empty != NULL", false),
        ("$auth != NONE", true),
        ("($token.absent ?? 1) = 1", true),
        ("type::is_none($token.absent)", true),
        ("$token.absent = $token.other", false),
        ("$token.absent = $unset", false),
        ("(IF id { $token.absent }) = $unset", false),
        ("$token.absent < 1", false),
        ("$auth.banned != true", true),
        ("field != $token.absent", true),
        ("$token.absent NOT IN [NONE]", true),
        ("field = $unset", true),
    ] {
        assert_eq!(
            user.run(&format!("SELECT VALUE {condition} FROM ONLY t:1")).await,
            expected,
            "{condition}"
        );
        assert_eq!(
            user.run(&format!("count(SELECT id FROM t WHERE {condition}) = 1"))
                .await,
            expected,
            "{condition}"
        );
    }
}

#[tokio::test]
async fn what_is_stored_is_ordinary_data_and_a_variable_is_not() {
    let daemon = Daemon::start().await;
    daemon.root().await.run("DEFINE TABLE t PERMISSIONS FULL").await;
    let mut plain = daemon.user("user:1").await;
    let mut user = daemon.with_claims(json!({ "id": "user:2", "org": null })).await;
    plain
        .run("LET $org = NULL; LIVE SELECT VALUE id FROM t WHERE org = $org")
        .await;
    user.run("LET $org = $token.org; LIVE SELECT VALUE id FROM t WHERE org = $org")
        .await;
    user.run("CREATE t:1 SET org = $token.org").await;
    assert_eq!(notified(&mut plain).await, json!(["t:1"]));
    assert_eq!(notified(&mut user).await, json!([]));
}
