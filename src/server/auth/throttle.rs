//! Slows the guessing of passwords, and locks nobody out.
//!
//! An attempt takes a place in three lines: that of its account at its address, that of its address, and that of its
//! account. Success gives the places back at once. Failure keeps them, and they come back one at a time. So a few
//! mistakes cost nothing, and after those each attempt waits *before* its password is looked at: guessing in parallel
//! or hanging up gains nothing. Whether the account exists plays no part.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

use crate::budget::Line;
use crate::error::{Cause, Error, Result};
use crate::metrics::Counter;

/// How many failures cost nothing, and the time between those that follow.
#[derive(Clone, Copy, Hash)]
struct Rate {
    free: usize,
    interval: Duration,
}

const ACCOUNT_AT_ADDRESS: Rate = Rate::new(5, 2);
const ADDRESS: Rate = Rate::new(20, 1);
const ACCOUNT: Rate = Rate::new(10, 2);

/// How long an attempt waits in a line that failures hold up, and how many may.
const PATIENCE: Duration = Duration::from_secs(8);
const MOST_WAITING: usize = 16;
/// How long guessers hold up the others behind a proxy that `server.trusted_proxies` does not name.
const PROXY_DELAY: Duration = Duration::from_secs(4);
/// An address may get an account's password wrong so many times within `MEMORY`, and still pass for its real user.
const TYPOS: usize = 3;
const MEMORY: Duration = Duration::from_mins(15);
/// No failure is told sooner, since a `SIGNIN` clause hashes the password only if the account exists.
const FAILURE_TIME: Duration = Duration::from_millis(250);
/// Each takes about 300 bytes. Those that are used least are forgotten.
const MOST_LIMITS: usize = 65_536;
const MOST_ACCEPTED: usize = 65_536;

impl Rate {
    const fn new(free: usize, seconds: u64) -> Self {
        Self {
            free,
            interval: Duration::from_secs(seconds),
        }
    }
}

pub struct Attempt {
    pub address: IpAddr,
    /// Names the account, whether or not there is one.
    pub account: String,
    /// All that was given, the password too.
    pub credentials: String,
}

pub struct Throttle {
    /// Has a secret seed, so nobody can choose keys that collide.
    hasher: RandomState,
    limits: Cache<u64, Arc<Limit>>,
    /// Credentials that have been right before, each with its address.
    accepted: Cache<u64, ()>,
    pub failures: Counter,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            limits: Cache::new(MOST_LIMITS),
            accepted: Cache::new(MOST_ACCEPTED),
            failures: Counter::default(),
        }
    }
}

impl Throttle {
    /// Runs `sign_in` when it is this attempt's turn.
    pub async fn run<T>(&self, attempt: Attempt, sign_in: impl Future<Output = Result<T>>) -> Result<T> {
        let address = subscriber_of(attempt.address);
        // Either may be as long as a message, so only their hashes wait.
        let account = self.hasher.hash_one(attempt.account);
        let credentials = self.hasher.hash_one((attempt.credentials, address));
        let own_limit = self.limit(ACCOUNT_AT_ADDRESS, (account, address));
        let own_place = own_limit.enter(PATIENCE).await.ok_or_else(too_many_failures)?;

        // A client that sends its password with each request must not wait for what others guess.
        let mut shared_places = Vec::new();
        if self.accepted.get(&credentials).is_none() {
            match self.enter_shared(address, account, &own_limit).await {
                Some(places) => shared_places = places,
                None => {
                    // Having had to wait has told that the password is not the usual one, so it counts as a guess.
                    own_place.keep();
                    return Err(too_many_failures());
                }
            }
        }

        let started = Instant::now();
        let error = match sign_in.await {
            Ok(granted) => {
                self.accepted.insert(credentials, ());
                own_limit.state.lock().mistakes = 0;
                return Ok(granted);
            }
            Err(error) => error,
        };
        let is_ours = matches!(
            error.cause(),
            Cause::Unavailable | Cause::Conflict | Cause::OutcomeUnknown
        );
        if !is_ours {
            sleep_until(started + FAILURE_TIME).await;
            self.failures.inc();
            self.accepted.remove(&credentials);
            own_limit.note_mistake();
            shared_places.into_iter().for_each(Place::keep);
        }
        own_place.keep();
        Err(error)
    }

    /// Waits in the lines of the address and of the account.
    async fn enter_shared(&self, address: IpAddr, account: u64, own_limit: &Limit) -> Option<Vec<Place>> {
        // Guessers can keep a line full that others share, so whoever may be a real user is slowed but never refused.
        let may_be_real = own_limit.mistakes() < TYPOS;
        let mut places = Vec::new();
        let address_limit = self.limit(ADDRESS, address);
        if may_be_real && may_be_proxy(address) {
            places.extend(address_limit.enter_or_pass(PROXY_DELAY).await);
        } else {
            places.push(address_limit.enter(PATIENCE).await?);
        }
        let account_limit = self.limit(ACCOUNT, account);
        if may_be_real {
            places.extend(account_limit.enter_or_pass(ACCOUNT.interval).await);
        } else {
            places.push(account_limit.enter(PATIENCE).await?);
        }
        Some(places)
    }

    fn limit(&self, rate: Rate, subject: impl Hash) -> Arc<Limit> {
        let key = self.hasher.hash_one((rate, subject));
        let new = || Ok::<_, std::convert::Infallible>(Arc::new(Limit::new(rate)));
        let Ok(limit) = self.limits.get_or_insert_with(&key, new);
        limit
    }
}

/// Whoever has one IPv6 address usually has all that share its first 64 bits.
fn subscriber_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address => address,
    }
}

/// All users may be behind an address that is not the internet's.
fn may_be_proxy(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        // Of the loopback address, `subscriber_of` leaves only zeros.
        IpAddr::V6(address) => address.is_unspecified() || address.is_unique_local(),
    }
}

fn too_many_failures() -> Error {
    Error::new(
        Cause::Unavailable,
        "Too many sign-ins have failed for this account or from this address. Try again in a few seconds",
    )
}

/// The line of one account, one address, or one account at one address.
struct Limit {
    rate: Rate,
    line: Line,
    state: Mutex<State>,
}

struct State {
    /// When the last place that a failure has kept comes back.
    free_at: Instant,
    waiting: usize,
    /// Wrong passwords, until `forget_at`.
    mistakes: usize,
    forget_at: Instant,
}

struct Place {
    limit: Arc<Limit>,
    permit: OwnedSemaphorePermit,
}

impl Limit {
    fn new(rate: Rate) -> Self {
        let now = Instant::now();
        let state = State {
            free_at: now,
            waiting: 0,
            mistakes: 0,
            forget_at: now,
        };
        Self {
            rate,
            line: Line::new(rate.free),
            state: state.into(),
        }
    }

    /// A request is never cancelled, so this always runs to its end.
    async fn enter(self: &Arc<Self>, patience: Duration) -> Option<Place> {
        {
            let mut state = self.state.lock();
            let half_of_places = self.rate.interval * self.rate.free as u32 / 2;
            let is_held_up = state.free_at > Instant::now() + half_of_places;
            if is_held_up && state.waiting >= MOST_WAITING {
                return None;
            }
            state.waiting += 1;
        }
        let permit = self.line.enter(patience).await;
        self.state.lock().waiting -= 1;
        Some(Place {
            limit: self.clone(),
            permit: permit?,
        })
    }

    /// With no place after `delay`, it goes ahead without one.
    async fn enter_or_pass(self: &Arc<Self>, delay: Duration) -> Option<Place> {
        let turn = Instant::now() + delay;
        let place = self.enter(delay).await;
        if place.is_none() {
            sleep_until(turn).await;
        }
        place
    }

    fn mistakes(&self) -> usize {
        let state = self.state.lock();
        if Instant::now() < state.forget_at {
            state.mistakes
        } else {
            0
        }
    }

    fn note_mistake(&self) {
        let mistakes = self.mistakes() + 1;
        let mut state = self.state.lock();
        state.mistakes = mistakes;
        state.forget_at = Instant::now() + MEMORY;
    }
}

impl Place {
    /// Gives it back only one interval after the last that was kept.
    fn keep(self) {
        let Self { limit, permit } = self;
        let mut state = limit.state.lock();
        state.free_at = state.free_at.max(Instant::now()) + limit.rate.interval;
        let free_at = state.free_at;
        tokio::spawn(async move {
            sleep_until(free_at).await;
            drop(permit);
        });
    }
}
