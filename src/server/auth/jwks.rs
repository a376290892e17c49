//! Key sets fetched from a URL. The last good set is kept, and no token can make us fetch often.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::granted::refused;
use super::token::Token;
use crate::catalog::key::Key;
use crate::error::{Cause, Error, Result};

const FRESH_FOR: Duration = Duration::from_mins(10);
/// The least time between two fetches of one URL.
const PAUSE: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST: usize = 1 << 20;
const MOST_URLS: usize = 1024;
/// Keys that one token can make us try.
const MOST_TRIED: usize = 8;
/// Firewalls in front of providers refuse a request that has none.
const USER_AGENT: &str = concat!("lqrouter/", env!("CARGO_PKG_VERSION"));

pub struct KeySets {
    /// By URL.
    sets: Cache<String, Arc<KeySet>>,
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

#[derive(Default)]
struct KeySet {
    /// With when they go stale.
    keys: Mutex<Option<(Vec<Jwk>, Instant)>>,
    /// When the last fetch began, and whether it succeeded. Held during a fetch, so that there is one at a time.
    tried: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl KeySet {
    /// The keys that the token may mean, if there are any, and whether the set is fresh.
    /// There can be several: a token need not name its key, and keys of different types may share a name.
    fn find(&self, token: &Token) -> Option<(Vec<Jwk>, bool)> {
        let id = token.header.field("kid").as_text();
        let algorithm = token.header.field("alg").as_text();
        let fits = |key: &&Jwk| {
            (id.is_none() || key.common.key_id.as_deref() == id)
                && key
                    .common
                    .key_algorithm
                    .is_none_or(|own| Some(own.to_string().as_str()) == algorithm)
        };
        let keys = self.keys.lock();
        let (keys, stale_at) = keys.as_ref()?;
        let found: Vec<Jwk> = keys.iter().filter(fits).take(MOST_TRIED).cloned().collect();
        if found.is_empty() {
            None
        } else {
            Some((found, Instant::now() < *stale_at))
        }
    }
}

/// A published set must not hold a shared secret, and may hold keys that are for encrypting.
fn is_for_verifying(key: &Jwk) -> bool {
    !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
        && key
            .common
            .public_key_use
            .as_ref()
            .is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && key
            .common
            .key_operations
            .as_ref()
            .is_none_or(|operations| operations.contains(&KeyOperations::Verify))
}

fn decode(key: &Jwk) -> Option<DecodingKey> {
    let AlgorithmParameters::RSA(rsa) = &key.algorithm else {
        return DecodingKey::from_jwk(key).ok();
    };
    // Some libraries write a signed number, with a zero byte first (RFC 7518, 6.3.1.1), and some pad the text.
    let number = |text: &str| -> Option<Vec<u8>> {
        let bytes = BASE64.decode(text.trim_end_matches('=')).ok()?;
        Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect())
    };
    Some(DecodingKey::from_rsa_raw_components(&number(&rsa.n)?, &number(&rsa.e)?))
}

/// The key that signed the token. If none did, any of them serves to refuse it.
fn choose(candidates: &[Jwk], algorithm: Algorithm, token: &Token) -> Result<Key> {
    let mut keys: Vec<Key> = candidates
        .iter()
        .filter_map(decode)
        .map(|key| Key { algorithm, key })
        .collect();
    let last = keys
        .pop()
        .ok_or_else(|| refused("the key that the token names is malformed"))?;
    Ok(keys.into_iter().find(|key| token.is_signed_with(key)).unwrap_or(last))
}

impl Default for KeySets {
    fn default() -> Self {
        Self {
            sets: Cache::new(MOST_URLS),
            client: OnceLock::new(),
        }
    }
}

impl KeySets {
    /// Has every set fetched again when it is next used.
    pub fn expire(&self) {
        for (_, set) in self.sets.iter() {
            if let Some((_, stale_at)) = &mut *set.keys.lock() {
                *stale_at = Instant::now();
            }
        }
    }

    pub async fn key_for(&self, url: &str, token: &Token<'_>) -> Result<Key> {
        let algorithm = token.algorithm()?;
        if token
            .header
            .field("alg")
            .as_text()
            .is_some_and(|name| name.to_uppercase().starts_with("HS"))
        {
            return Err(refused(
                "a key set holds public keys, and the token is signed with a shared secret",
            ));
        }
        let Ok(set) = self
            .sets
            .get_or_insert_with(url, || Ok::<_, Infallible>(Arc::default()));
        let is_current = match set.find(token) {
            Some((_, true)) => true,
            // A stale key still serves, so nobody queues behind a provider that hangs.
            Some((_, false)) => match set.tried.try_lock() {
                Ok(mut tried) if tried.is_none_or(|(at, succeeded)| succeeded || at.elapsed() >= TIMEOUT + PAUSE) => {
                    self.renew(url, &set, &mut tried).await
                }
                _ => true,
            },
            // The key may have just been published, so only a fetch that begins after now can rule it out.
            None => {
                let asked = Instant::now();
                let mut tried = set.tried.lock().await;
                match *tried {
                    Some((at, succeeded)) if at >= asked => succeeded,
                    _ if set.find(token).is_some() => true,
                    last => {
                        tokio::time::sleep(last.map_or(Duration::ZERO, |(at, _)| PAUSE.saturating_sub(at.elapsed())))
                            .await;
                        self.renew(url, &set, &mut tried).await
                    }
                }
            }
        };
        match set.find(token) {
            Some((candidates, _)) => choose(&candidates, algorithm, token),
            None if !is_current => Err(Error::new(
                Cause::Unavailable,
                "The identity provider's keys could not be fetched. Try again",
            )),
            None => Err(refused("the key set has no key with the token's `kid` and algorithm")),
        }
    }

    /// Says whether the fetch succeeded.
    async fn renew(&self, url: &str, set: &KeySet, tried: &mut Option<(Instant, bool)>) -> bool {
        let began = Instant::now();
        let fetched = self
            .fetch(url)
            .await
            .map(|keys| *set.keys.lock() = Some((keys, began + FRESH_FOR)));
        *tried = Some((began, fetched.is_ok()));
        let host = url::Url::parse(url)
            .ok()
            .and_then(|url| url.host_str().map(String::from));
        if let Err(error) = &fetched {
            tracing::warn!(%error, host, "could not fetch a key set");
        }
        fetched.is_ok()
    }

    async fn fetch(&self, url: &str) -> Result<Vec<Jwk>, Box<dyn std::error::Error + Send + Sync>> {
        // A redirect could lead anywhere, and only this URL was configured.
        let client = self.client.get_or_init(|| {
            reqwest::Client::builder()
                .user_agent(USER_AGENT)
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()
        });
        // The URL may hold a key, and the error is logged.
        let sent = client.as_ref().map_err(ToString::to_string)?.get(url).send().await;
        let mut response = sent
            .and_then(reqwest::Response::error_for_status)
            .map_err(reqwest::Error::without_url)?;
        if response.status().is_redirection() {
            return Err("the URL redirects, which is not followed. Give the URL that it leads to".into());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend(chunk);
            if body.len() > LARGEST {
                return Err("the key set is larger than 1 MiB".into());
            }
        }
        // One key of a kind that we do not know must not spoil the others.
        let keys = serde_json::from_slice::<serde_json::Value>(&body)?
            .get("keys")
            .and_then(|keys| keys.as_array())
            .ok_or("it has no `keys`")?
            .clone();
        Ok(keys
            .into_iter()
            .filter_map(|key| serde_json::from_value(key).ok())
            .filter(is_for_verifying)
            .collect())
    }
}
