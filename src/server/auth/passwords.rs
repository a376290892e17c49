//! Bounds the work of checking passwords. Hashing one takes a core for tens of milliseconds.

use aws_lc_rs::digest::{SHA256, digest};
use quick_cache::sync::Cache;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Cause, Error, Result};

/// Sign-ins that may wait for a turn at hashing. More are refused at once.
const MOST_WAITING: usize = 512;
const MOST_VERIFIED: usize = 4096;

pub struct Passwords {
    /// Few hashes run at once, and the rest wait off the pool.
    hashing: Semaphore,
    waiting: Semaphore,
    /// Digests of the passwords that were right, so that HTTP's Basic scheme does not hash on every request.
    verified: Cache<Vec<u8>, ()>,
}

impl Default for Passwords {
    fn default() -> Self {
        let turns = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Self {
            hashing: Semaphore::new(turns),
            waiting: Semaphore::new(MOST_WAITING),
            verified: Cache::new(MOST_VERIFIED),
        }
    }
}

impl Passwords {
    pub async fn turn_to_hash(&self) -> Result<SemaphorePermit<'_>> {
        let busy = || Error::new(Cause::Unavailable, "Too many sign-ins are waiting. Try again");
        let _waiting = self.waiting.try_acquire().map_err(|_| busy())?;
        self.hashing.acquire().await.map_err(|_| busy())
    }

    /// Whether this password has been found right for the user who has this key.
    pub fn is_verified(&self, user_key: &str, password: &str) -> bool {
        self.verified.get(&keyed_digest(user_key, password)).is_some()
    }

    pub fn set_verified(&self, user_key: &str, password: &str) {
        self.verified.insert(keyed_digest(user_key, password), ());
    }
}

fn keyed_digest(user_key: &str, password: &str) -> Vec<u8> {
    digest(&SHA256, [user_key, password].concat().as_bytes())
        .as_ref()
        .to_vec()
}
