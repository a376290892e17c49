//! JSON Web Tokens: reads, verifies and signs them. The algorithm is always the key's, never the token's choice.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, crypto};

use super::refused;
use crate::catalog::Place;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::value::{Limits, Object, Value, json};

pub const ISSUER: &str = "lqrouter";
const LONGEST: usize = 64 << 10;

/// The claims that name a session, as `$token` has them, with their other spellings.
const SPELLINGS: [(&str, [&str; 2]); 5] = [
    ("NS", ["ns", "namespace"]),
    ("DB", ["db", "database"]),
    ("AC", ["ac", "access"]),
    ("ID", ["id", "record"]),
    ("RL", ["rl", "roles"]),
];
const LONG_PREFIX: &str = "https://surrealdb.com/";

/// Not to be trusted until `verify` has passed.
pub struct Token<'a> {
    pub header: Value,
    pub claims: Object,
    /// The claims under their own names.
    pub raw_claims: Object,
    signed: &'a str,
    signature: &'a str,
}

pub struct Key {
    pub algorithm: Algorithm,
    pub key: DecodingKey,
}

fn algorithm(name: &str) -> Result<Algorithm> {
    let known = crate::query::syntax::ALGORITHMS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
    known.and_then(|known| known.parse().ok()).ok_or_else(|| refused("the algorithm is not supported"))
}

impl Key {
    /// `text` is the shared secret, or a public key as PEM.
    pub fn new(name: &str, text: &str) -> Result<Self> {
        let (algorithm, pem) = (algorithm(name)?, text.trim().as_bytes());
        let key = match &name.to_uppercase()[..2] {
            "HS" => DecodingKey::from_secret(text.as_bytes()),
            "ES" => DecodingKey::from_ec_pem(pem),
            "ED" => DecodingKey::from_ed_pem(pem),
            _ => DecodingKey::from_rsa_pem(pem),
        };
        Ok(Self { algorithm, key: key.map_err(|error| Error::invalid(format_args!("The key for {name} cannot be used ({error}). It must be a shared secret for HS, and a PEM public key for the others")))? })
    }
}

impl<'a> Token<'a> {
    pub fn read(text: &'a str, limits: Limits) -> Result<Self> {
        let part = |part: &str| json::read_plain(&BASE64.decode(part).ok()?, limits).ok();
        let read = || {
            let (signed, signature) = text.rsplit_once('.').filter(|_| text.len() <= LONGEST)?;
            let (header, Value::Object(raw_claims)) =
                signed.split_once('.').and_then(|(header, claims)| Some((part(header)?, part(claims)?)))?
            else {
                return None;
            };
            let renamed = |name: &str| {
                SPELLINGS.iter().find(|(_, others)| {
                    name == others[0] || name.strip_prefix(LONG_PREFIX).is_some_and(|name| others.contains(&name))
                })
            };
            let claims = raw_claims
                .iter()
                .map(|(name, value)| {
                    (renamed(name).map_or_else(|| name.clone(), |(short, _)| (*short).into()), value.clone())
                })
                .collect();
            Some(Self { header, claims, raw_claims, signed, signature })
        };
        read()
            .ok_or_else(|| Error::invalid("There was a problem with authentication: the token is not a JSON Web Token"))
    }

    pub fn algorithm(&self) -> Result<Algorithm> {
        algorithm(self.header.field("alg").as_text().unwrap_or_default())
    }

    pub fn place(&self) -> Place {
        Place::new(
            self.claims.field("NS").as_text().unwrap_or_default(),
            self.claims.field("DB").as_text().unwrap_or_default(),
        )
    }

    /// Checks the signature and the times, with no leeway, and gives the expiry.
    pub fn verify(&self, key: &Key) -> Result<Timestamp> {
        if self.algorithm()? != key.algorithm
            || !crypto::verify(self.signature, self.signed.as_bytes(), &key.key, key.algorithm).unwrap_or(false)
        {
            return Err(refused("the token's signature is wrong"));
        }
        let time = |claim: &str| {
            self.claims.field(claim).as_f64().map(|seconds| {
                Timestamp::from_millisecond((seconds * 1e3) as i64).unwrap_or(if seconds > 0.0 {
                    Timestamp::MAX
                } else {
                    Timestamp::MIN
                })
            })
        };
        let (expires, now) = (time("exp").ok_or_else(|| refused("the token has no `exp`"))?, Timestamp::now());
        if expires <= now {
            return Err(Error::new(Cause::TokenExpired, "The token has expired"));
        }
        if time("nbf").is_some_and(|start| start > now) {
            return Err(refused("the token is not valid yet"));
        }
        Ok(expires)
    }
}

/// Adds the usual claims and the place's to `claims`, and signs them. `key` is the shared secret, or a private key as PEM.
pub fn issue(mut claims: Object, place: &Place, lifetime: Duration, name: &str, key: &str) -> Result<(String, Object)> {
    let now = Timestamp::now().as_second();
    let usual = object! { "iss" => ISSUER, "iat" => now, "nbf" => now, "exp" => now.saturating_add_unsigned(lifetime.as_secs().max(1)), "jti" => uuid::Uuid::new_v4().to_string() };
    let selected = [("NS", &place.namespace), ("DB", &place.database)].into_iter().filter(|(_, name)| !name.is_empty());
    usual
        .into_vec()
        .into_iter()
        .chain(selected.map(|(claim, name)| (claim.into(), name.clone().into())))
        .for_each(|(claim, value)| claims.insert(claim, value));
    let (algorithm, pem) = (algorithm(name)?, key.trim().as_bytes());
    let key = match &name.to_uppercase()[..2] {
        "HS" => EncodingKey::from_secret(key.as_bytes()),
        "ES" => EncodingKey::from_ec_pem(pem),
        "ED" => EncodingKey::from_ed_pem(pem),
        _ => EncodingKey::from_rsa_pem(pem),
    };
    let part = |fields: Object| BASE64.encode(json::to_string(&fields.into()));
    let signed = format!("{}.{}", part(object! { "alg" => name, "typ" => "JWT" }), part(claims.clone()));
    let signature = key.and_then(|key| crypto::sign(signed.as_bytes(), &key, algorithm));
    Ok((
        format!(
            "{signed}.{}",
            signature
                .map_err(|_| Error::invalid(format_args!("The ISSUER KEY is not a PEM private key for {name}")))?
        ),
        claims,
    ))
}
