//! What tests and benchmarks share: a daemon in a temporary folder, a JSON client, PostgreSQL and tokens.

mod checks;
mod client;
mod daemon;
pub mod postgres;
pub mod replica;
pub mod signer;

use std::time::Duration;

pub use checks::{basic, column, summary, until_all_is_freed, until_metric};
pub use client::Client;
pub use daemon::Daemon;
use serde_json::{Value, json};
use signer::Signer;

/// How long a test waits for what must happen. It only bounds a failure, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const PASSWORD: &str = "test-password";
pub const JWT_KEY: &str = "a-key-for-tests-only-0123456789abcdef";

/// An HS256 token. The claims default to the record access `account` of `app`/`app`, and a far expiry.
pub fn token(claims: Value) -> String {
    let mut all = json!({ "ns": "app", "db": "app", "ac": "account", "exp": 4_102_444_800u64 });
    all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    Signer::Secret(JWT_KEY.into()).sign("HS256", "", &all)
}

/// Defines the record access `account`, which takes those tokens.
pub fn define_account() -> String {
    format!("DEFINE ACCESS IF NOT EXISTS account ON DATABASE TYPE RECORD WITH JWT ALGORITHM HS256 KEY '{JWT_KEY}'")
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} takes a number"))
    })
}

/// Polls until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
