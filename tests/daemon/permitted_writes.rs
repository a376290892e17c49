//! Permitted, for writes: a write neither reveals nor destroys what its author may not see or change.

use serde_json::json;

use crate::support::{Client, Daemon};

async fn set_up(schema: &str) -> (Daemon, Client, Client) {
    let daemon = Daemon::start().await;
    let (mut root, user) = (daemon.root().await, daemon.user("user:1").await);
    root.run(&format!("DEFINE TABLE t PERMISSIONS FULL; {schema}")).await;
    (daemon, root, user)
}

#[tokio::test]
async fn arithmetic_on_a_closed_field_has_one_outcome_whatever_it_holds() {
    let (_daemon, mut root, mut user) = set_up(
        "DEFINE FIELD cost ON t PERMISSIONS NONE; DEFINE FIELD n ON t TYPE int DEFAULT 0; CREATE t:1 SET cost = 4711",
    )
    .await;
    for change in [
        "+= 9223372036854775807 - 4711",
        "+= 9223372036854775807 - 4710",
        "+= 'text'",
        "= 4711.0",
    ] {
        user.run(&format!("UPDATE t:1 SET cost {change}, n += 1")).await;
    }
    assert_eq!(
        root.run("SELECT cost, n FROM ONLY t:1").await,
        json!({ "cost": 4711, "n": 4 })
    );
    assert!(user.error("UPDATE t:1 SET n = 'x'").await.contains("Expected `int`"));
}

#[tokio::test]
async fn an_error_in_a_change_through_an_array_quotes_no_hidden_part() {
    let schema = "DEFINE FIELD items.*.secret ON t PERMISSIONS NONE; DEFINE FIELD closed ON t PERMISSIONS NONE;
        DEFINE FIELD blind ON t PERMISSIONS FOR select NONE;
        CREATE t:1 SET items = [{ secret: 4711 }], closed = [{ secret: 4711 }], blind = [{ secret: 4711 }]";
    let (_daemon, mut root, mut user) = set_up(schema).await;
    let stored = root.run("SELECT * FROM t").await;
    for change in ["+= 'x'", "-= 'x'", "+?= 1", "+= 9223372036854775807"] {
        for field in ["items", "closed"] {
            user.run(&format!("UPDATE t:1 SET {field}.secret {change}")).await;
        }
        assert!(
            !user
                .error(&format!("UPDATE t:1 SET blind.secret {change}"))
                .await
                .contains("4711"),
            "{change}"
        );
    }
    assert_eq!(root.run("SELECT * FROM t").await, stored);
}

#[tokio::test]
async fn neither_a_parents_definition_nor_a_unique_index_confirms_a_guess_at_a_closed_field() {
    let schema = "DEFINE FIELD o ON t READONLY; DEFINE FIELD o.pin ON t PERMISSIONS NONE;
        DEFINE FIELD code ON t PERMISSIONS NONE; DEFINE INDEX code ON t FIELDS code UNIQUE;
        CREATE t:1 SET o.pin = 4711, code = 4711";
    let (_daemon, _, mut user) = set_up(schema).await;
    for guess in [4711, 4712] {
        user.run(&format!(
            "UPDATE t:1 SET o.pin = {guess}; UPDATE t:1 MERGE {{ o: {{ pin: {guess} }} }}"
        ))
        .await;
        for write in ["UPSERT t CONTENT", "INSERT IGNORE INTO t"] {
            let rows = user.run(&format!("{write} {{ code: {guess} }}")).await;
            assert!(
                rows[0]["id"].is_string() && rows[0]["id"] != "t:1",
                "{write} {guess}: {rows}"
            );
        }
    }
}

#[tokio::test]
async fn a_refused_value_does_not_pass_another_fields_rule() {
    let schema = "DEFINE FIELD role ON t PERMISSIONS FOR update NONE; DEFINE FIELD pay ON t PERMISSIONS FOR update WHERE role = 'admin'; CREATE t:1 SET role = 'user', pay = 1";
    let (_daemon, _, mut user) = set_up(schema).await;
    assert_eq!(
        user.run("UPDATE ONLY t:1 SET role = 'admin', pay = 999, note = 1")
            .await,
        json!({ "id": "t:1", "role": "user", "pay": 1, "note": 1 })
    );
}

#[tokio::test]
async fn an_array_with_hidden_parts_keeps_them_in_their_places() {
    let schema = "DEFINE FIELD tags.* ON t PERMISSIONS FOR select WHERE $value != 'hid'; DEFINE FIELD pair[1] ON t PERMISSIONS NONE;
        DEFINE FIELD items.*.secret ON t PERMISSIONS NONE;
        CREATE t:1 SET tags = ['a', 'hid', 'b'], pair = ['a', 'secret'], items = [{ n: 1, secret: 11 }, { n: 2, secret: 22 }]";
    let (_daemon, mut root, mut user) = set_up(schema).await;
    for change in [
        "SET tags[WHERE $this = 'b'] = 'c'",
        "SET tags[1] = 'c'",
        "SET pair -= 'a'",
        "PATCH [{ op: 'remove', path: '/items/0' }]",
    ] {
        assert!(
            user.error(&format!("UPDATE t:1 {change}"))
                .await
                .contains("Set it whole"),
            "{change}"
        );
    }
    user.run("UPDATE t:1 SET items -= { n: 2, secret: 22 }, items[WHERE n = 1].n = 7, items += { n: 3 }")
        .await;
    let items = json!([{ "n": 7, "secret": 11 }, { "n": 2, "secret": 22 }, { "n": 3 }]);
    assert_eq!(
        root.run("SELECT * FROM ONLY t:1").await,
        json!({ "id": "t:1", "tags": ["a", "hid", "b"], "pair": ["a", "secret"], "items": items })
    );
}

#[tokio::test]
async fn a_protected_part_is_not_erased_through_its_parent() {
    let schema = "DEFINE FIELD o.secret ON t PERMISSIONS NONE; DEFINE FIELD l.* ON t PERMISSIONS FOR update NONE; CREATE t:1 SET o.secret = 1, l = [1, 2, 3]";
    let (_daemon, mut root, mut user) = set_up(schema).await;
    user.run("UPDATE t:1 SET o = 3, l = [], n = 1").await;
    assert_eq!(
        root.run("SELECT * FROM ONLY t:1").await,
        json!({ "id": "t:1", "o": { "secret": 1 }, "l": [1, 2, 3], "n": 1 })
    );
}
