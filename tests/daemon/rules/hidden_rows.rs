//! A write can read only what its user may select.

use serde_json::json;

use super::outcomes;
use crate::support::{Client, Daemon};

/// Bob may change Ann's row, but not see it.
async fn set_up(fields: &str) -> (Daemon, Client, Client) {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(&format!(
        "DEFINE TABLE doc PERMISSIONS FOR select WHERE owner = $auth FOR create, update, delete FULL;
        DEFINE TABLE loot PERMISSIONS FULL; DEFINE INDEX code ON doc FIELDS code UNIQUE; {fields};
        CREATE doc:secret SET owner = user:ann, pin = 4711, n = 1, code = 'c', tags = [4711], o = {{ a: 4711, b: 1 }}"
    ))
    .await;
    let bob = daemon.user("user:bob").await;
    (daemon, root, bob)
}

#[tokio::test]
async fn no_expression_of_a_write_reads_a_hidden_row() {
    let (_daemon, mut root, mut bob) = set_up("DEFINE FIELD twice ON doc COMPUTED [pin, pin]").await;
    let reads = [
        "pin",
        "$this",
        "twice",
        "type::field('pin')",
        "(SELECT VALUE $parent FROM 1)",
        "[$before, $value]",
    ];
    for read in reads {
        for write in [
            format!("UPDATE doc:secret SET x = {{ THROW {read} }}"),
            format!("UPDATE doc SET x = <duration> {read}"),
            format!("UPDATE doc SET x = (CREATE loot SET v = $parent), y = {read}"),
            format!("UPDATE doc:secret MERGE {{ x: {read} }} RETURN $before, $this"),
            format!("UPDATE doc:secret WHERE {{ THROW {read} }}"),
            format!("UPSERT doc:secret SET x = {{ THROW {read} }}"),
            format!("INSERT INTO doc {{ code: 'c' }} ON DUPLICATE KEY UPDATE x = {{ THROW {read} }}"),
            format!("DELETE doc WHERE {{ THROW {read} }}"),
            "UPDATE doc SET tags[WHERE { THROW $this }] = 1".into(),
            "UPDATE doc SET pin += 'x'".into(),
            "UPDATE doc PATCH [{ op: 'copy', from: '/pin', path: '/x' }]".into(),
        ] {
            let reply = outcomes(&mut bob, &write).await;
            assert!(!reply.to_string().contains("4711"), "{write}: {reply}");
            let copies = root
                .run("[doc:secret.x, doc:secret.y, (SELECT VALUE v FROM loot)]")
                .await;
            assert!(!copies.to_string().contains("4711"), "{write}: {copies}");
        }
    }
}

#[tokio::test]
async fn a_write_does_not_give_away_the_id_of_a_hidden_row() {
    let (_daemon, mut root, mut bob) = set_up("DEFINE FIELD n ON doc TYPE option<int>").await;
    root.run("CREATE doc:mine SET code = 'taken', owner = user:bob").await;
    for write in [
        "UPDATE doc SET x = IF id != doc:mine { THROW id }",
        "INSERT INTO doc { code: 'c' } ON DUPLICATE KEY UPDATE x = { THROW id }",
        "UPSERT doc SET code = 'c', x = IF id { THROW id }",
        "INSERT INTO doc { code: 'c' } ON DUPLICATE KEY UPDATE n = 'text'",
        "UPDATE doc SET code = 'taken'",
        "UPDATE doc SET id = doc:mine",
    ] {
        let reply = outcomes(&mut bob, write).await;
        assert!(!reply.to_string().contains("secret"), "{write}: {reply}");
    }
    assert_eq!(
        bob.run("UPDATE doc:r..t SET x = { THROW 'there is one' }").await,
        json!([])
    );
}

#[tokio::test]
async fn a_right_guess_at_a_hidden_value_fares_as_a_wrong_one() {
    let hidden_field = "DEFINE TABLE OVERWRITE doc PERMISSIONS FULL;
        DEFINE FIELD pin ON doc READONLY PERMISSIONS FOR select NONE";
    let throwing_rule = "DEFINE FIELD pin ON doc PERMISSIONS FOR select NONE FOR update WHERE { THROW 'No' }";
    for fields in ["DEFINE FIELD pin ON doc READONLY", hidden_field, throwing_rule] {
        let (_daemon, _, mut bob) = set_up(fields).await;
        for write in [
            "UPDATE doc SET x = { THROW 'found' } WHERE pin = GUESS",
            "UPDATE doc:secret PATCH [{ op: 'test', path: '/pin', value: GUESS }]",
            "UPDATE doc:secret PATCH [{ op: 'replace', path: '/pin', value: GUESS }]",
            "UPDATE doc:secret SET pin = GUESS",
            "UPDATE doc:secret MERGE { pin: GUESS }",
            "DELETE doc WHERE pin = GUESS AND { THROW 'found' }",
        ] {
            let right = outcomes(&mut bob, &write.replace("GUESS", "4711")).await;
            let wrong = outcomes(&mut bob, &write.replace("GUESS", "4712")).await;
            assert_eq!(
                right.to_string(),
                wrong.to_string().replace("4712", "4711"),
                "{fields}: {write}"
            );
        }
    }
}

#[tokio::test]
async fn a_fields_clause_quotes_no_hidden_value() {
    let clauses = "DEFINE FIELD pin ON doc ASSERT $value > 0 OR { THROW 'Bad: ' + <string> $before };
        DEFINE FIELD n ON doc ASSERT $value > 0 OR { THROW 'Too few' }";
    let (_daemon, mut root, mut bob) = set_up(clauses).await;
    assert!(!bob.error("UPDATE doc:secret SET pin -= 9999").await.contains("4711"));
    assert!(bob.error("UPDATE doc:secret SET n -= 5").await.contains("Too few"));
    assert!(root.error("UPDATE doc:secret SET pin -= 9999").await.contains("4711"));
}

#[tokio::test]
async fn a_hidden_row_can_still_be_changed_and_keeps_the_rest() {
    let (_daemon, mut root, mut bob) = set_up("").await;
    for write in [
        "UPDATE doc:secret SET n += 1",
        "UPDATE doc SET n += 1",
        "UPDATE doc SET n += 1 WHERE id = doc:secret",
        "UPSERT doc:secret SET n += 1, tags += 2, tags[0] = 1",
        "INSERT INTO doc { code: 'c', n: 10 } ON DUPLICATE KEY UPDATE n += $input.n",
        "UPDATE doc:secret MERGE { o: { c: 3 } }",
        "UPDATE doc:secret PATCH [{ op: 'replace', path: '/o/b', value: 2 }, { op: 'remove', path: '/pin' }]",
        // What cannot be read is not taken to be missing.
        "DELETE doc WHERE n != 15",
        "DELETE doc WHERE owner = NONE",
    ] {
        assert_eq!(bob.run(write).await, json!([]), "{write}");
    }
    assert_eq!(
        root.run("SELECT * OMIT id, owner, code FROM doc").await,
        json!([{ "n": 15, "tags": [1, 2], "o": { "a": 4711, "b": 2, "c": 3 } }])
    );
    assert_eq!(bob.run("DELETE doc:secret RETURN BEFORE").await, json!([]));
    assert_eq!(root.run("SELECT * FROM doc").await, json!([]));
}
