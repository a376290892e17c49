//! Budgets of work and state. A record user has one account for all connections; a guest or a
//! system user has one for each. The state of all guests, and that of all users, is bounded too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Semaphore;

use super::services::{Options, Services};
use crate::budget::{UserKind, Work};
use crate::error::{Error, Result};
use crate::metrics::Gauge;

/// How long one account's queries may hold up one slice, in time on a core.
pub const SLICE_BUDGET: Duration = Duration::from_millis(100);
const JOBS_PER_ACCOUNT: usize = 2;
/// What is shared is charged to at most this many of its users, so that charging takes bounded time.
const MAX_PAYERS: usize = 8;
/// Finding those looks at no more holders than this.
const MAX_EXAMINED: usize = 64;

pub struct Account {
    pub id: u64,
    pub kind: UserKind,
    /// Bounds how many of its connections catch up at the same time.
    pub jobs: Arc<Semaphore>,
    work: Mutex<SliceWork>,
    state: AtomicUsize,
}

/// The time that an account has spent on the latest slice.
#[derive(Default)]
struct SliceWork {
    slice: u64,
    time: Duration,
}

impl Default for Account {
    fn default() -> Self {
        Self::new(UserKind::SignedIn)
    }
}

impl Account {
    pub fn new(kind: UserKind) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            kind,
            jobs: Semaphore::new(JOBS_PER_ACCOUNT).into(),
            work: Mutex::default(),
            state: AtomicUsize::new(0),
        }
    }

    /// Refuses a new subscription while the state of its crowd is nearly at the limit. The rest is for open ones.
    pub fn admit(&self, services: &Services) -> Result<()> {
        let stats = &services.stats;
        let kept = Kept::read(&stats.state_bytes, &stats.guest_state_bytes, 0);
        match kept.full_crowd(self.kind, &services.options, |limit| Work::New.part_of(limit)) {
            Some(crowd) => Err(services.settings.crowds.refusal(crowd, STATE_TOTAL)),
            None => Ok(()),
        }
    }

    /// Adds `time` to what has been spent on a slice, and gives what is left.
    pub fn spend(&self, slice: u64, time: Duration) -> Duration {
        let mut work = self.work.lock();
        if work.slice != slice {
            *work = SliceWork {
                slice,
                time: Duration::ZERO,
            };
        }
        work.time += time;
        SLICE_BUDGET.saturating_sub(work.time)
    }
}

const STATE_TOTAL: &str = "`limits.state_total`";

/// The bytes of state that all subscriptions keep, and those of guests.
struct Kept {
    total: usize,
    of_guests: usize,
}

impl Kept {
    fn read(total: &Gauge, of_guests: &Gauge, growth: usize) -> Self {
        let grown = |gauge: &Gauge| gauge.get().max(0) as usize + growth;
        Self {
            total: grown(total),
            of_guests: grown(of_guests),
        }
    }

    /// The crowd of this kind of user that is past `part` of its limit, if one is.
    fn full_crowd(&self, kind: UserKind, options: &Options, part: impl Fn(usize) -> usize) -> Option<UserKind> {
        let most = match kind {
            // They must get in when users have taken all.
            UserKind::System => options.state_total.saturating_add(options.state_total / 4),
            UserKind::Guest | UserKind::SignedIn => options.state_total,
        };
        if kind == UserKind::Guest && self.of_guests > part(options.state_of_guests) {
            Some(UserKind::Guest)
        } else if self.total > part(most) {
            Some(UserKind::SignedIn)
        } else {
            None
        }
    }
}

fn too_much_state(crowd: UserKind) -> Error {
    match crowd {
        UserKind::Guest => Error::limit("Guests' subscriptions keep too much state", "limits.guest_share"),
        _ => Error::limit("The server's subscriptions keep too much state", "limits.state_total"),
    }
}

/// For the error of a new subscription: if it is others' state that left no room, it can be tried again.
pub fn retryable_if_crowded(error: Error, services: &Services) -> Error {
    let mut crowds = [UserKind::Guest, UserKind::SignedIn].into_iter();
    match crowds.find(|crowd| too_much_state(*crowd) == error) {
        Some(crowd) => services.settings.crowds.refusal(crowd, STATE_TOTAL),
        None => error,
    }
}

/// What is shared goes on while one of its payers has room, so it counts as the work of the most trusted.
pub fn kind_of(payers: &[Arc<Account>]) -> UserKind {
    payers.iter().map(|payer| payer.kind).max().unwrap_or_default()
}

/// Most often one.
pub type Payers = SmallVec<[Arc<Account>; 1]>;

/// The accounts that pay for something, out of those of all who hold it.
pub fn choose_payers<'a>(holders: impl Iterator<Item = &'a Arc<Account>>) -> Payers {
    let mut payers = Payers::new();
    for account in holders.take(MAX_EXAMINED) {
        if !payers.iter().any(|payer| payer.id == account.id) {
            payers.push(account.clone());
        }
        if payers.len() == MAX_PAYERS {
            break;
        }
    }
    payers.sort_by_key(|payer| payer.id);
    payers
}

/// The state and the work of one thing, counted in equal shares against its users for as long as it lives.
pub struct Charge {
    /// Never empty.
    payers: Payers,
    total: Gauge,
    of_guests: Gauge,
    bytes: usize,
}

impl Charge {
    pub fn new(payers: &[Arc<Account>], services: &Services) -> Self {
        Self {
            payers: payers.into(),
            total: services.stats.state_bytes.clone(),
            of_guests: services.stats.guest_state_bytes.clone(),
            bytes: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn payers(&self) -> &[Arc<Account>] {
        &self.payers
    }

    pub fn shared_payers(&self) -> Payers {
        self.payers.clone()
    }

    /// Says whether they are others than before.
    pub fn set_payers(&mut self, payers: Payers) -> bool {
        let are_same = payers
            .iter()
            .map(|payer| payer.id)
            .eq(self.payers.iter().map(|payer| payer.id));
        if payers.is_empty() || are_same {
            return false;
        }
        let bytes = self.bytes;
        self.record(0);
        self.payers = payers;
        self.record(bytes);
        true
    }

    /// Fails if the state grows, and that takes it past a budget.
    pub fn set(&mut self, bytes: usize, options: &Options) -> Result<()> {
        let fits = self.check(bytes, options);
        self.record(bytes);
        fits
    }

    /// Whether state of this size would fit. One payer with room is enough, so that a user who is
    /// past their budget cannot end a result for the others.
    pub fn check(&self, bytes: usize, options: &Options) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let (own, kept) = self.usage_with(bytes);
        if own > options.state_per_identity {
            return Err(Error::limit(
                "This user's subscriptions keep too much state. Narrow the query, or add a LIMIT",
                "limits.state_per_identity",
            ));
        }
        let kind = kind_of(&self.payers);
        let alone = Kept {
            total: bytes,
            of_guests: bytes,
        };
        // What would be refused on an idle server too must not be called retryable.
        if self.bytes == 0
            && alone
                .full_crowd(kind, options, |limit| Work::New.part_of(limit))
                .is_some()
        {
            return Err(Error::limit(
                "This subscription alone keeps too much state. Narrow the query, or add a LIMIT",
                "limits.state_total",
            ));
        }
        match kept.full_crowd(kind, options, |limit| limit) {
            Some(crowd) => Err(too_much_state(crowd)),
            None => Ok(()),
        }
    }

    /// Whether state of this size would leave most of the budgets free. What only saves work is kept
    /// while that holds.
    pub fn has_spare_room(&self, bytes: usize, options: &Options) -> bool {
        let (own, kept) = self.usage_with(bytes);
        // A system user's extra room is not for what only saves work.
        let kind = kind_of(&self.payers).min(UserKind::SignedIn);
        own <= options.state_per_identity / 4 && kept.full_crowd(kind, options, |limit| limit / 4).is_none()
    }

    /// Whether all accounts together keep so little that even dispensable results may stay.
    pub fn has_room_for_dispensable(&self, options: &Options) -> bool {
        self.of_all() <= options.state_to_spare
    }

    fn of_all(&self) -> usize {
        self.total.get().max(0) as usize
    }

    /// What the least burdened payer, and all accounts together, would keep.
    fn usage_with(&self, bytes: usize) -> (usize, Kept) {
        let growth = bytes.saturating_sub(self.bytes);
        let least = self
            .payers
            .iter()
            .map(|payer| payer.state.load(Ordering::Relaxed))
            .min()
            .unwrap_or(0);
        (
            least + growth / self.payers.len(),
            Kept::read(&self.total, &self.of_guests, growth),
        )
    }

    /// Counts the state, whether or not it fits.
    pub fn record(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        let change = (bytes / self.payers.len()).wrapping_sub(self.bytes / self.payers.len());
        for payer in &self.payers {
            payer.state.fetch_add(change, Ordering::Relaxed);
            if payer.kind == UserKind::Guest {
                self.of_guests.inc_by(change as i64);
            }
        }
        self.total.inc_by(bytes as i64 - self.bytes as i64);
        self.bytes = bytes;
    }
}

/// Counts time against accounts in equal shares, and gives the most that one has left of this slice.
pub fn spend(payers: &[Arc<Account>], slice: u64, time: Duration) -> Duration {
    let share = time / payers.len().max(1) as u32;
    payers
        .iter()
        .map(|payer| payer.spend(slice, share))
        .max()
        .unwrap_or(SLICE_BUDGET)
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.record(0);
    }
}
