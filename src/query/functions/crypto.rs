//! `crypto::` functions: digests of text, and password hashing.

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512, digest};
use data_encoding::HEXLOWER;
use openssl::hash::{MessageDigest, hash};

use super::Purity::Slow;
use super::{Args, Function, impure, ok, pure};
use crate::error::{Error, Result};
use crate::value::Value;
use crate::{password, password_schemes as schemes};

pub const FUNCTIONS: &[Function] = &[
    pure("crypto::blake3", 1..=1, |args| {
        ok(blake3::hash(args.text(0)?.as_bytes()).to_hex().as_str())
    }),
    pure("crypto::joaat", 1..=1, |args| {
        ok(i64::from(one_at_a_time(args.text(0)?)))
    }),
    pure("crypto::md5", 1..=1, |args| {
        let digest = hash(MessageDigest::md5(), args.text(0)?.as_bytes()).map_err(Error::invalid)?;
        ok(HEXLOWER.encode(&digest))
    }),
    pure("crypto::sha1", 1..=1, |args| {
        hex_digest(args, &SHA1_FOR_LEGACY_USE_ONLY)
    }),
    pure("crypto::sha256", 1..=1, |args| hex_digest(args, &SHA256)),
    pure("crypto::sha512", 1..=1, |args| hex_digest(args, &SHA512)),
    impure(Slow, "crypto::argon2::compare", 2..=2, |args| {
        compare(args, password::verify)
    }),
    impure(Slow, "crypto::argon2::generate", 1..=1, |args| {
        generate(args, password::hash)
    }),
    impure(Slow, "crypto::bcrypt::compare", 2..=2, |args| {
        compare(args, schemes::verify_bcrypt)
    }),
    impure(Slow, "crypto::bcrypt::generate", 1..=1, |args| {
        generate(args, schemes::hash_bcrypt)
    }),
    impure(Slow, "crypto::pbkdf2::compare", 2..=2, |args| {
        compare(args, schemes::verify_pbkdf2)
    }),
    impure(Slow, "crypto::pbkdf2::generate", 1..=1, |args| {
        generate(args, schemes::hash_pbkdf2)
    }),
    impure(Slow, "crypto::scrypt::compare", 2..=2, |args| {
        compare(args, schemes::verify_scrypt)
    }),
    impure(Slow, "crypto::scrypt::generate", 1..=1, |args| {
        generate(args, schemes::hash_scrypt)
    }),
];

fn hex_digest(args: &Args, algorithm: &'static Algorithm) -> Result<Value> {
    ok(HEXLOWER.encode(digest(algorithm, args.text(0)?.as_bytes()).as_ref()))
}

/// Bob Jenkins's hash.
fn one_at_a_time(text: &str) -> u32 {
    let mut hash = 0u32;
    for byte in text.bytes() {
        hash = hash.wrapping_add(byte.into());
        hash = hash.wrapping_add(hash << 10);
        hash ^= hash >> 6;
    }
    hash = hash.wrapping_add(hash << 3);
    hash ^= hash >> 11;
    hash.wrapping_add(hash << 15)
}

fn compare(args: &Args, verify: fn(&str, &str) -> bool) -> Result<Value> {
    timed(args, || ok(verify(args.text(0)?, args.text(1)?)))
}

fn generate(args: &Args, hash: fn(&str) -> Result<String>) -> Result<Value> {
    timed(args, || ok(hash(args.text(0)?)?))
}

/// A hash counts as the heaviest of steps, since it also waits for its turn. The clock is read after each.
fn timed(args: &Args, hash: impl FnOnce() -> Result<Value>) -> Result<Value> {
    args.scope.budget().weigh(usize::MAX)?;
    let result = hash();
    args.scope.budget().check().and(result)
}
