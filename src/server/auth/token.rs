//! JSON Web Tokens: reads, verifies and signs them. The algorithm is always the key's, never the token's choice.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use jsonwebtoken::Algorithm;

use super::granted::refused;
use crate::catalog::Place;
use crate::catalog::key::{self, Key};
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::value::{Limits, Object, Value, json};

/// The claim that names the user who minted a token: namespace, database and name.
pub const MINTER: &str = "minted_by";

pub const ISSUER: &str = "lqrouter";
pub const LONGEST: usize = 64 << 10;
/// How far the issuer's clock may be ahead of ours.
const SKEW: Duration = Duration::from_secs(30);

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
    /// The claims as the issuer wrote them.
    pub claims_text: String,
    signed: &'a str,
    signature: &'a str,
}

/// The same claims, with those that name a session under their short names.
pub fn renamed(claims: &Object) -> Object {
    let short = |name: &str| {
        let spelling = SPELLINGS.iter().find(|(_, others)| {
            name == others[0]
                || name
                    .strip_prefix(LONG_PREFIX)
                    .is_some_and(|name| others.contains(&name))
        });
        spelling.map_or(name, |(short, _)| short).into()
    };
    claims
        .iter()
        .map(|(name, value)| (short(name), value.clone()))
        .collect()
}

impl<'a> Token<'a> {
    pub fn read(text: &'a str, limits: Limits) -> Result<Self> {
        let read = || {
            if text.len() > LONGEST {
                return None;
            }
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            let header = json::read_plain(&BASE64.decode(header).ok()?, limits).ok()?;
            let claims_text = String::from_utf8(BASE64.decode(claims).ok()?).ok()?;
            let Ok(Value::Object(raw_claims)) = json::read_plain(claims_text.as_bytes(), limits) else {
                return None;
            };
            Some(Self {
                header,
                claims: renamed(&raw_claims),
                raw_claims,
                claims_text,
                signed,
                signature,
            })
        };
        read()
            .ok_or_else(|| Error::invalid("There was a problem with authentication: the token is not a JSON Web Token"))
    }

    pub fn algorithm(&self) -> Result<Algorithm> {
        key::algorithm(self.header.field("alg").as_text().unwrap_or_default()).map_err(refused)
    }

    pub fn place(&self) -> Place {
        Place::new(
            self.claims.field("NS").as_text().unwrap_or_default(),
            self.claims.field("DB").as_text().unwrap_or_default(),
        )
    }

    pub fn is_signed_with(&self, key: &Key) -> bool {
        key.verifies(self.signed, self.signature)
    }

    /// Checks the signature and the times, and gives the expiry.
    pub fn verify(&self, key: &Key) -> Result<Timestamp> {
        // RFC 7515, 4.1.11: it lists extensions that change what the token means, and we know none.
        if !self.header.field("crit").is_none() {
            return Err(refused("the token's header has `crit`, and no extension is supported"));
        }
        if self.algorithm()? != key.algorithm {
            return Err(refused("the token's algorithm is not the key's"));
        }
        if !self.is_signed_with(key) {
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
        let expires = time("exp").ok_or_else(|| refused("the token has no `exp`"))?;
        let now = clock::now();
        if expires <= now {
            return Err(Error::new(Cause::TokenExpired, "The token has expired"));
        }
        for claim in ["nbf", "iat"] {
            match time(claim) {
                Some(start) if start > now + SKEW => {
                    return Err(refused(format_args!(
                        "the token is not valid yet: its `{claim}` is in the future"
                    )));
                }
                None if !self.claims.field(claim).is_nullish() => {
                    return Err(refused(format_args!("the token's `{claim}` is not a number")));
                }
                _ => {}
            }
        }
        Ok(expires)
    }
}

/// Adds the usual claims and the place's to `claims`, and signs them. `key` is the shared secret, or a private key as PEM.
pub fn issue(mut claims: Object, place: &Place, lifetime: Duration, name: &str, key: &str) -> Result<(String, Object)> {
    let now = clock::now().as_second();
    claims.insert("iss", ISSUER);
    claims.insert("iat", now);
    claims.insert("nbf", now);
    claims.insert("exp", now.saturating_add_unsigned(lifetime.as_secs().max(1)));
    claims.insert("jti", uuid::Uuid::new_v4().to_string());
    for (claim, selected) in [("NS", &place.namespace), ("DB", &place.database)] {
        if !selected.is_empty() {
            claims.insert(claim, selected.clone());
        }
    }
    let part = |fields: Object| BASE64.encode(json::to_string(&fields.into()));
    let signed = format!(
        "{}.{}",
        part(object! { "alg" => name, "typ" => "JWT" }),
        part(claims.clone())
    );
    Ok((format!("{signed}.{}", key::sign(name, key, &signed)?), claims))
}
