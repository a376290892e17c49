//! The keys that tokens are verified and signed with, read from the text that a definition or the config holds.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, crypto};

use crate::error::{Error, Result, bail};
use crate::query::syntax::{ALGORITHMS, Expr};

/// Verifies signatures of one algorithm.
pub struct Key {
    pub algorithm: Algorithm,
    pub key: DecodingKey,
}

/// Keys and URLs are constants by the time that they are stored.
pub fn text(constant: &Expr) -> &str {
    if let Expr::Value(value) = constant {
        value.as_text().unwrap_or_default()
    } else {
        ""
    }
}

pub fn algorithm(name: &str) -> Result<Algorithm> {
    let known = ALGORITHMS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
    known
        .and_then(|known| known.parse().ok())
        .ok_or_else(|| Error::invalid("the algorithm is not supported"))
}

impl Key {
    /// `text` is the shared secret, or a public key as PEM.
    pub fn new(name: &str, text: &str) -> Result<Self> {
        let algorithm = algorithm(name)?;
        let pem = unindented(text);
        let key = match &name.to_uppercase()[..2] {
            // Whoever has the public key could sign with it.
            "HS" if pem.starts_with("-----BEGIN") => {
                bail!("The key for {name} is PEM, but {name} takes a shared secret. Name the key's own algorithm")
            }
            "HS" => DecodingKey::from_secret(text.as_bytes()),
            _ if pem.contains("PRIVATE KEY") => bail!("The key for {name} is a private key. Give its public key"),
            "ES" => DecodingKey::from_ec_pem(pem.as_bytes()),
            "ED" => DecodingKey::from_ed_pem(pem.as_bytes()),
            _ => DecodingKey::from_rsa_pem(pem.as_bytes()),
        };
        let unusable = |error| {
            Error::invalid(format_args!(
                "The key for {name} cannot be used ({error}). Give a PEM public key for {name}"
            ))
        };
        Ok(Self {
            algorithm,
            key: key.map_err(unusable)?,
        })
    }

    pub fn verifies(&self, signed: &str, signature: &str) -> bool {
        crypto::verify(signature, signed.as_bytes(), &self.key, self.algorithm).unwrap_or(false)
    }
}

/// `key` is the shared secret, or a private key as PEM.
pub fn sign(name: &str, key: &str, text: &str) -> Result<String> {
    let algorithm = algorithm(name)?;
    let pem = unindented(key);
    let key = match &name.to_uppercase()[..2] {
        "HS" => EncodingKey::from_secret(key.as_bytes()),
        "ES" => EncodingKey::from_ec_pem(pem.as_bytes()),
        "ED" => EncodingKey::from_ed_pem(pem.as_bytes()),
        _ => EncodingKey::from_rsa_pem(pem.as_bytes()),
    };
    key.and_then(|key| crypto::sign(text.as_bytes(), &key, algorithm))
        .map_err(|_| {
            Error::invalid(format_args!(
                "The ISSUER KEY must be a PEM private key (PKCS #8) for {name}"
            ))
        })
}

/// Refuses keys under which no token could ever be accepted.
pub fn check_pair(name: &str, verifying: &str, issuing: Option<&str>) -> Result<()> {
    const SAMPLE: &str = "sample";
    let key = Key::new(name, verifying)?;
    if let Some(issuing) = issuing
        && !key.verifies(SAMPLE, &sign(name, issuing, SAMPLE)?)
    {
        bail!("The KEY does not verify what the ISSUER KEY signs. Give the two halves of one pair");
    }
    Ok(())
}

pub fn check_url(text: &str) -> Result<()> {
    if !url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        bail!("The URL of a key set must be a whole http or https URL, such as https://auth.example/jwks.json");
    }
    Ok(())
}

/// A key that is pasted into a definition is often indented with it.
fn unindented(pem: &str) -> String {
    pem.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n")
}
