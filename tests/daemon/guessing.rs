//! Failed sign-ins are slowed for their account and their address, and the real user still gets in.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Daemon, PASSWORD, basic};

const BEHIND_PROXY: &str = "server.trusted_proxies = ['127.0.0.1', '10.0.0.0/8']";
/// The password is compared as it is, which keeps these tests cheap.
const SCHEMA: &str = "CREATE user:ann SET email = 'ann@x', word = 'right';
    DEFINE ACCESS user ON DATABASE TYPE RECORD SIGNIN {
        LET $found = SELECT * FROM user WHERE email = string::lowercase($email);
        RETURN $found[WHERE word = $password]
    }";

async fn daemon(config: &str) -> Daemon {
    let daemon = Daemon::with_config(config).await;
    daemon.root().await.run(SCHEMA).await;
    daemon
}

fn credentials(email: &str, password: &str) -> Value {
    json!({ "ns": "app", "db": "app", "ac": "user", "email": email, "password": password })
}

async fn sign_in(daemon: &Daemon, address: &str, credentials: Value) -> u16 {
    let headers = [("x-forwarded-for", address)];
    let body = credentials.to_string();
    daemon.http("POST /signin", &headers, body.as_bytes()).await.0
}

/// However slow the machine, failures can never come faster than their limit allows.
async fn assert_limited(daemon: &Daemon, since: Instant, free: f64, each_second: f64) {
    let failures = daemon.metric("failed_sign_ins_total").await;
    let most = free + each_second * since.elapsed().as_secs_f64();
    assert!((free..=most).contains(&failures), "{failures} failures, of {most}");
}

#[tokio::test]
async fn guesses_in_parallel_are_not_looked_at_whether_or_not_the_account_exists() {
    let guess_at = async |email: &str| {
        let daemon = daemon(BEHIND_PROXY).await;
        let started = Instant::now();
        // None of these makes it another account or another address.
        let guess = async |number: usize| {
            let email = if number.is_multiple_of(2) {
                email.to_uppercase()
            } else {
                email.into()
            };
            let mut credentials = credentials(&email, &number.to_string());
            credentials["junk"] = number.into();
            credentials["found"] = number.into();
            let chain = format!("198.51.100.{number}, [2001:db8::{number}]:4711, 10.1.2.3");
            sign_in(&daemon, &chain, credentials).await
        };
        let statuses = join_all((0..40).map(guess)).await;
        assert!(statuses.contains(&503) && statuses.iter().all(|status| [401, 503].contains(status)));
        assert_limited(&daemon, started, 5.0, 0.5).await;
        // Nobody is locked out, not even at the guesser's own address.
        assert_eq!(
            sign_in(&daemon, "2001:db8::1", credentials("ann@x", "right")).await,
            200
        );
    };
    join_all(["ann@x", "nobody@x"].map(guess_at)).await;
}

#[tokio::test]
async fn an_address_is_slowed_across_accounts_and_cannot_claim_another() {
    let daemon = daemon("").await;
    let started = Instant::now();
    let guess = async |number: usize| {
        let credentials = credentials(&format!("{number}@x"), "common");
        sign_in(&daemon, &format!("192.0.2.{number}"), credentials).await
    };
    let statuses = join_all((0..23).map(guess)).await;
    assert!(statuses.iter().all(|status| [401, 503].contains(status)));
    assert_limited(&daemon, started, 20.0, 1.0).await;
    assert_eq!(daemon.sql("$session.ip").await.1[0]["result"], "127.0.0.1");
}

#[tokio::test]
async fn an_account_is_slowed_across_addresses_and_its_user_gets_in() {
    let daemon = daemon(BEHIND_PROXY).await;
    let started = Instant::now();
    let guess =
        async |number: usize| sign_in(&daemon, &format!("192.0.2.{number}"), credentials("ann@x", "wrong")).await;
    assert_eq!(join_all((0..30).map(guess)).await, [401; 30]);
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(
        sign_in(&daemon, "203.0.113.7", credentials("ann@x", "right")).await,
        200
    );

    let authorization = basic("root", PASSWORD);
    let headers = [("authorization", &*authorization), ("x-forwarded-for", "203.0.113.7")];
    let body = daemon.http("POST /sql", &headers, b"$session.ip").await.2;
    assert!(String::from_utf8(body).unwrap().contains("203.0.113.7"));
}

#[tokio::test]
async fn every_way_to_give_a_system_users_password_counts_against_one_limit() {
    let daemon = Daemon::start().await;
    let started = Instant::now();
    let wrong = json!({ "user": "root", "pass": "wrong" });
    let call = json!({ "id": 1, "method": "signin", "params": [wrong] });
    let authorization = basic("root", "wrong");
    for _ in 0..2 {
        daemon.connect().await.request(call.clone()).await;
        let json = [("content-type", "application/json")];
        daemon.http("POST /rpc", &json, call.to_string().as_bytes()).await;
    }
    daemon.http("POST /signin", &[], wrong.to_string().as_bytes()).await;
    let status = daemon
        .http("POST /sql", &[("authorization", &*authorization)], b"1")
        .await
        .0;
    assert_eq!(status, 401);
    assert_eq!(daemon.metric("failed_sign_ins_total").await, 6.0);
    // The right password waits its turn too, or a quick answer would give it away.
    daemon.root().await;
    assert!(started.elapsed() >= Duration::from_secs(4));
}

#[tokio::test]
async fn successes_from_one_address_are_not_slowed() {
    let daemon = daemon("").await;
    let attempts = (0..100).map(|_| sign_in(&daemon, "", credentials("ann@x", "right")));
    assert_eq!(join_all(attempts).await, [200; 100]);
}

#[tokio::test]
async fn a_guesser_behind_an_unnamed_proxy_keeps_nobody_else_out() {
    let daemon = daemon("").await;
    let guess = async |number: usize| sign_in(&daemon, "", credentials(&format!("{number}@x"), "common")).await;
    join_all((0..20).map(guess)).await;
    let real_user = sign_in(&daemon, "", credentials("ann@x", "right"));
    let (guesses, status) = tokio::join!(join_all((20..60).map(guess)), real_user);
    assert_eq!((guesses, status), (vec![401; 40], 200));
}
