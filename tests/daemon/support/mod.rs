//! A daemon in a temporary folder, and a JSON client for it.

mod checks;
mod client;
mod daemon;
pub mod postgres;
pub mod replica;
pub mod signer;

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
pub use checks::{basic, column, summary};
pub use client::Client;
pub use daemon::Daemon;
use serde_json::{Value, json};

/// How long a test waits for what must happen. It only bounds a failure, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const PASSWORD: &str = "test-password";
pub const JWT_KEY: &str = "a-key-for-tests-only-0123456789abcdef";

/// An HS256 token. The claims default to the record access `account` of `app`/`app`, and a far expiry.
pub fn token(claims: Value) -> String {
    let mut all = json!({ "ns": "app", "db": "app", "ac": "account", "exp": 4_102_444_800u64 });
    all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    let signed = [json!({ "alg": "HS256", "typ": "JWT" }), all].map(|part| BASE64.encode(part.to_string())).join(".");
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, JWT_KEY.as_bytes());
    format!("{signed}.{}", BASE64.encode(aws_lc_rs::hmac::sign(&key, signed.as_bytes())))
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} takes a number")))
}

/// Polls until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition().await {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
