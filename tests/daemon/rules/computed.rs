//! A rule sees computed fields, however it reaches them.

use serde_json::json;

use super::notified;
use crate::support::Daemon;

const SCHEMA: &str = "
    DEFINE FUNCTION fn::shown($row: object) { RETURN !$row.locked };
    DEFINE FIELD locked ON t COMPUTED level > 1;
    DEFINE FIELD closed ON t COMPUTED !fn::shown($this);
    INSERT INTO t [{ id: 1, level: 1, text: 'a' }, { id: 2, level: 2, text: 'b' }]";

const RULES: &[&str] = &[
    "!locked",
    "fn::shown($this)",
    "!type::field('locked')",
    "!type::field('lock' + 'ed')",
    "!type::fields(['locked'])[0]",
    "!$this['locked']",
    "{ LET $row = $this; RETURN !$row.locked }",
    "(SELECT VALUE fn::shown($parent) FROM ONLY 1)",
    "!closed",
];

#[tokio::test]
async fn a_tables_rule_sees_a_computed_field() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run(SCHEMA).await;
    for rule in RULES {
        root.run(&format!("DEFINE TABLE OVERWRITE t PERMISSIONS FOR select WHERE {rule}"))
            .await;
        let mut user = daemon.user("user:1").await;
        assert_eq!(user.run("SELECT VALUE id FROM t").await, json!(["t:1"]), "{rule}");
        user.run("LIVE SELECT VALUE id FROM t").await;
        root.run("UPDATE t SET n += 1").await;
        assert_eq!(notified(&mut user).await, json!(["t:1"]), "{rule}");
    }
}

#[tokio::test]
async fn a_fields_rules_see_a_computed_field() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let mut user = daemon.user("user:1").await;
    root.run(&format!("DEFINE TABLE t PERMISSIONS FULL; {SCHEMA}")).await;
    for rule in RULES {
        root.run(&format!(
            "DEFINE FIELD OVERWRITE text ON t PERMISSIONS FOR select, update WHERE {rule}"
        ))
        .await;
        root.run("UPDATE t SET text = 'old'").await;
        assert_eq!(
            user.run("UPDATE t SET text = 'new' RETURN VALUE text").await,
            json!(["new", null]),
            "{rule}"
        );
        assert_eq!(
            root.run("SELECT VALUE text FROM t").await,
            json!(["new", "old"]),
            "{rule}"
        );
    }
}
