//! bcrypt, PBKDF2 and scrypt, for the hashes that an application already has. Each has SurrealDB's cost and text form.
//!
//! A hash sets its own cost and may come from a client, so one that costs too much matches no password.

use std::num::NonZeroU32;

use argon2::PasswordHash;
use aws_lc_rs::{constant_time, pbkdf2};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::error::{Error, Result};
use crate::password::in_turn;

const BCRYPT_COST: u32 = 12;
const MOST_BCRYPT_COST: u32 = 14;
const PBKDF2_ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
const MOST_PBKDF2_ROUNDS: u32 = 2_000_000;
const SCRYPT_COST: ScryptCost = ScryptCost { log_n: 17, r: 8, p: 1 };
/// The most that `n * r * p` may be. Memory is 128 bytes times `n * r`.
const MOST_SCRYPT_WORK: u64 = 1 << 21;

pub fn hash_bcrypt(password: &str) -> Result<String> {
    in_turn(|| bcrypt::hash(password, BCRYPT_COST)).map_err(Error::invalid)
}

pub fn verify_bcrypt(hash: &str, password: &str) -> bool {
    let is_affordable = |parts: bcrypt::HashParts| parts.get_cost() <= MOST_BCRYPT_COST;
    hash.parse().is_ok_and(is_affordable) && in_turn(|| bcrypt::verify(password, hash).unwrap_or(false))
}

pub fn hash_pbkdf2(password: &str) -> Result<String> {
    let salt: [u8; 16] = rand::random();
    let mut key = [0; 32];
    in_turn(|| {
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            PBKDF2_ROUNDS,
            &salt,
            password.as_bytes(),
            &mut key,
        )
    });
    Ok(phc_text(&format!("pbkdf2-sha256$i={PBKDF2_ROUNDS},l=32"), &salt, &key))
}

pub fn verify_pbkdf2(hash: &str, password: &str) -> bool {
    let verified = || {
        let hash = PasswordHash::new(hash).ok()?;
        let algorithm = match hash.algorithm.as_str() {
            "pbkdf2-sha256" => pbkdf2::PBKDF2_HMAC_SHA256,
            "pbkdf2-sha512" => pbkdf2::PBKDF2_HMAC_SHA512,
            _ => return None,
        };
        let rounds =
            NonZeroU32::new(hash.params.get_decimal("i")?).filter(|rounds| rounds.get() <= MOST_PBKDF2_ROUNDS)?;
        let (salt, key) = (hash.salt?, hash.hash?);
        in_turn(|| pbkdf2::verify(algorithm, rounds, salt.as_ref(), password.as_bytes(), key.as_bytes())).ok()
    };
    verified().is_some()
}

struct ScryptCost {
    log_n: u32,
    r: u32,
    p: u32,
}

impl ScryptCost {
    /// `None` if the cost is too high, or is none that scrypt has.
    fn derive(&self, password: &str, salt: &[u8], length: usize) -> Option<Vec<u8>> {
        let (n, r, p) = (1u64.checked_shl(self.log_n)?, u64::from(self.r), u64::from(self.p));
        if n.checked_mul(r)?.checked_mul(p)? > MOST_SCRYPT_WORK {
            return None;
        }
        let most_memory = 129 * MOST_SCRYPT_WORK;
        let mut key = vec![0; length];
        in_turn(|| openssl::pkcs5::scrypt(password.as_bytes(), salt, n, r, p, most_memory, &mut key)).ok()?;
        Some(key)
    }
}

pub fn hash_scrypt(password: &str) -> Result<String> {
    let salt: [u8; 16] = rand::random();
    let key = SCRYPT_COST.derive(password, &salt, 32);
    let key = key.ok_or_else(|| Error::invalid("scrypt could not get the memory that it needs"))?;
    let ScryptCost { log_n, r, p } = SCRYPT_COST;
    Ok(phc_text(&format!("scrypt$ln={log_n},r={r},p={p}"), &salt, &key))
}

pub fn verify_scrypt(hash: &str, password: &str) -> bool {
    let verified = || {
        let hash = PasswordHash::new(hash)
            .ok()
            .filter(|hash| hash.algorithm.as_str() == "scrypt")?;
        let cost = ScryptCost {
            log_n: hash.params.get_decimal("ln")?,
            r: hash.params.get_decimal("r")?,
            p: hash.params.get_decimal("p")?,
        };
        let (salt, key) = (hash.salt?, hash.hash?);
        let derived = cost.derive(password, salt.as_ref(), key.len())?;
        constant_time::verify_slices_are_equal(&derived, key.as_bytes()).ok()
    };
    verified().is_some()
}

fn phc_text(scheme_and_cost: &str, salt: &[u8], key: &[u8]) -> String {
    format!(
        "${scheme_and_cost}${}${}",
        STANDARD_NO_PAD.encode(salt),
        STANDARD_NO_PAD.encode(key)
    )
}
