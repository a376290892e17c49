//! Sessions of users whose rows are mirrored.

use super::{PATIENT, Sidecar};
use crate::revocation::{define_own_access, enter, from_provider, is_accepted, provider_config};
use crate::support::postgres::Database;

#[tokio::test]
async fn a_session_outlasts_a_fresh_copy_of_its_row_but_not_the_rows_going() {
    let database = Database::new(
        "CREATE TABLE users (id text PRIMARY KEY, n int); INSERT INTO users VALUES ('ann', 1), ('bob', 2), ('cy', 3)",
    );
    database.publish(&["users"]);
    let config = format!("{}{}\n{PATIENT}", provider_config(), database.section(&["users"]));
    let mut sidecar = Sidecar::start(&config).await;
    sidecar.root.run(&define_own_access()).await;
    let mut other = Sidecar::start(&config.replace("[follow]", "[follow]\nslot = 'other'")).await;
    other.root.run(&define_own_access()).await;
    let mut ann = from_provider(&sidecar.daemon, "ann").await;
    let mut bob = from_provider(&sidecar.daemon, "bob").await;
    let (_, token) = enter(&sidecar.daemon, "signin", "cy").await;
    ann.run("LIVE SELECT * FROM t").await;
    bob.run("LIVE SELECT * FROM t").await;

    database.run("ALTER TABLE users ALTER n TYPE int USING n * 10");
    database.run("DELETE FROM users WHERE id = 'ann'");
    assert_eq!(sidecar.read("users:bob.n").await, 20);
    assert!(ann.error("RETURN 1").await.contains("REVOKED"));
    assert_eq!(ann.notification().await["reason"], "REVOKED");
    assert!(bob.settle().await.is_empty());
    assert!(is_accepted(&sidecar.daemon, &token).await);
    assert_eq!(other.read("users:bob.n").await, 20);
    assert!(is_accepted(&other.daemon, &token).await);

    database.run("TRUNCATE users");
    assert_eq!(bob.notification().await["reason"], "REVOKED");
    other.read("1").await;
    assert!(!is_accepted(&other.daemon, &token).await);
    database.run("INSERT INTO users VALUES ('bob', 2), ('cy', 3)");
    sidecar.read("1").await;
    assert!(bob.error("RETURN 1").await.contains("REVOKED"));
    assert!(!is_accepted(&sidecar.daemon, &token).await);
}
