//! Password hashing with argon2, a bounded number at a time: each hash takes 19 MiB and a core.

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result, bail};

/// A stored hash sets its own cost, and may come from a client.
const MOST_MEMORY_KIB: u32 = 128 << 10;
const MOST_PASSES: u32 = 16;

pub fn hash(password: &str) -> Result<String> {
    in_turn(|| Argon2::default().hash_password(password.as_bytes()))
        .map(|hash| hash.to_string())
        .map_err(Error::invalid)
}

/// Refuses a hash that no password could match.
pub fn check(hash: &str) -> Result<()> {
    read(hash).map(drop)
}

fn read(hash: &str) -> Result<PasswordHash> {
    let is_argon2 = |hash: &PasswordHash| {
        hash.hash.is_some() && hash.salt.is_some() && argon2::Algorithm::new(hash.algorithm.as_str()).is_ok()
    };
    let hash = PasswordHash::new(hash).ok().filter(is_argon2);
    match hash.and_then(|hash| Some((argon2::Params::try_from(&hash).ok()?, hash))) {
        Some((cost, hash)) if cost.m_cost() <= MOST_MEMORY_KIB && cost.t_cost() <= MOST_PASSES => Ok(hash),
        Some(_) => bail!("it costs too much to check. The most is m={MOST_MEMORY_KIB} and t={MOST_PASSES}"),
        None => bail!("it is not an argon2 hash, as crypto::argon2::generate() gives. For plain text, use PASSWORD"),
    }
}

/// False also for a hash that is malformed, or too costly to check.
pub fn verify(hash: &str, password: &str) -> bool {
    read(hash).is_ok_and(|hash| in_turn(|| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()))
}

/// Leaves at least half of the cores to everything else.
pub(crate) fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    static RUNNING: Mutex<usize> = Mutex::new(0);
    static FREED: Condvar = Condvar::new();
    struct Turn;
    impl Drop for Turn {
        fn drop(&mut self) {
            *RUNNING.lock() -= 1;
            FREED.notify_one();
        }
    }
    let most = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let mut running = RUNNING.lock();
    FREED.wait_while(&mut running, |running| *running >= most);
    *running += 1;
    drop(running);
    let _turn = Turn;
    work()
}

pub fn generate() -> String {
    rand::distr::SampleString::sample_string(&rand::distr::Alphanumeric, &mut rand::rng(), 40)
}
