//! What many users may take together. Each has a budget of their own, but anyone can sign up again or open another
//! connection. So all users share one budget of threads and memory, and guests share a part of that.
//!
//! System users are in no crowd, and so get in when users have taken all that they may.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::sync::OwnedSemaphorePermit;

use super::line::Line;
use crate::error::{Cause, Error, Result};
use crate::metrics::Counter;

/// New work is refused once statements take this long on average, or loads of live results do.
const STATEMENT_PATIENCE: Duration = Duration::from_secs(2);
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

/// Says which crowds someone's work counts against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum UserKind {
    Guest,
    #[default]
    SignedIn,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// A request, or the first load of a live result. It can be refused, and tried again.
    New,
    /// It keeps an open result up to date, or has begun and cannot be taken back.
    Ongoing,
}

impl Work {
    /// How much of a shared limit it may fill. The last eighth is kept, so that open results go on.
    pub fn part_of(self, limit: usize) -> usize {
        match self {
            Self::New => limit - limit / 8,
            Self::Ongoing => limit,
        }
    }
}

/// What all users together may take.
#[derive(Clone, Copy)]
pub struct CrowdLimits {
    pub statement_threads: usize,
    pub load_threads: usize,
    pub memory: usize,
    /// The part of each that guests may take.
    pub guest_share: f64,
}

#[derive(Debug)]
pub struct Crowds {
    /// The guests, and then all users, guests included.
    crowds: [Crowd; 2],
    guest_share: f64,
    pub refusals: Counter,
}

#[derive(Debug)]
struct Crowd {
    kind: UserKind,
    statements: Line,
    loads: Line,
    memory: AtomicUsize,
    most_memory: usize,
}

/// A thread's place in each of its user's crowds. Dropping it frees them.
pub type Places = SmallVec<[OwnedSemaphorePermit; 2]>;

impl Crowds {
    pub fn new(limits: CrowdLimits) -> Self {
        let crowd = |kind, share: f64| Crowd {
            kind,
            statements: Line::new(part(limits.statement_threads, share)),
            loads: Line::new(part(limits.load_threads, share)),
            memory: AtomicUsize::new(0),
            most_memory: part(limits.memory, share),
        };
        Self {
            crowds: [
                crowd(UserKind::Guest, limits.guest_share),
                crowd(UserKind::SignedIn, 1.0),
            ],
            guest_share: limits.guest_share,
            refusals: Counter::default(),
        }
    }

    fn of(&self, kind: UserKind) -> &[Crowd] {
        match kind {
            UserKind::Guest => &self.crowds,
            UserKind::SignedIn => &self.crowds[1..],
            UserKind::System => &[],
        }
    }

    pub fn guests_part_of(&self, limit: usize) -> usize {
        part(limit, self.guest_share)
    }

    /// The bytes that all users' work has claimed.
    pub fn memory(&self) -> usize {
        self.crowds[1].memory.load(Ordering::Relaxed)
    }

    /// Waits for a thread to run a statement on. Only new work is refused.
    pub async fn thread_for_statement(&self, kind: UserKind, work: Work) -> Result<Places> {
        let patience = match work {
            Work::New => STATEMENT_PATIENCE,
            Work::Ongoing => Duration::MAX,
        };
        let mut places = Places::new();
        for crowd in self.of(kind) {
            let place = crowd.statements.enter(patience).await;
            places.push(place.ok_or_else(|| self.refusal(crowd.kind, "`limits.user_threads`"))?);
        }
        Ok(places)
    }

    /// Waits for a thread to load a new live result on.
    pub async fn thread_for_load(&self, kind: UserKind) -> Result<Places> {
        let mut places = Places::new();
        for crowd in self.of(kind) {
            let place = crowd.loads.enter(LOAD_PATIENCE).await;
            places.push(place.ok_or_else(|| self.refusal(crowd.kind, "the threads that load live results"))?);
        }
        Ok(places)
    }

    /// Counts new work that is turned away because the crowd of this kind has used `what` up, and gives its error.
    pub fn refusal(&self, kind: UserKind, what: &str) -> Error {
        self.refusals.inc();
        let message = if kind == UserKind::Guest {
            format!(
                "The server is busy: guests take all of their `limits.guest_share` of {what}. Sign in, or try again"
            )
        } else {
            format!("The server is busy: its users together take all of {what}. Try again")
        };
        Error::new(Cause::Unavailable, message)
    }
}

fn part(whole: usize, share: f64) -> usize {
    ((whole as f64 * share) as usize).max(1)
}

/// Memory that counts against a user's crowds for as long as this lives.
pub struct Claim {
    crowds: Arc<Crowds>,
    kind: UserKind,
    bytes: usize,
}

impl Claim {
    pub fn new(crowds: Arc<Crowds>, kind: UserKind) -> Self {
        Self { crowds, kind, bytes: 0 }
    }

    /// Counts this many bytes, whether or not they fit.
    pub fn set(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        let change = bytes.wrapping_sub(self.bytes);
        for crowd in self.crowds.of(self.kind) {
            crowd.memory.fetch_add(change, Ordering::Relaxed);
        }
        self.bytes = bytes;
    }

    /// Fails if a crowd has claimed more than this work may fill. That is retryable, unless this claim alone is too large.
    pub fn check(&self, work: Work) -> Result<()> {
        for crowd in self.crowds.of(self.kind) {
            let most = work.part_of(crowd.most_memory);
            if self.bytes > most {
                let error = Error::limit(
                    format_args!("The statement needs more than {most} bytes of memory"),
                    "limits.user_memory",
                );
                return Err(Error::new(Cause::Exhausted, error));
            }
            if crowd.memory.load(Ordering::Relaxed) > most {
                return Err(self.crowds.refusal(crowd.kind, "`limits.user_memory`"));
            }
        }
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0);
    }
}
