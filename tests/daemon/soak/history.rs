//! What the clients saw in one round, and the true order of commits that it is judged by.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::world::{Asker, State, Transaction, WINDOW};
use crate::support::replica::Held;

/// The truth reaches back this many commits: further than any client stays away.
const REMEMBERED: usize = 20_000;

#[derive(Clone, Default)]
pub struct History {
    pub writes: Vec<Write>,
    /// Each is the clock and all items, from one statement.
    pub reads: Vec<(u64, Vec<Value>)>,
    pub watches: Vec<Watch>,
    pub survey: Survey,
}

#[derive(Clone)]
pub struct Write {
    pub transaction: Transaction,
    pub sent: Instant,
    /// None came if the daemon died.
    pub reply: Option<(Instant, Result<Acknowledgement, String>)>,
}

#[derive(Clone, Copy)]
pub struct Acknowledgement {
    pub versionstamp: u64,
    /// What the transaction made of the clock.
    pub clock: u64,
}

/// What the daemon holds after the round, and after the restart if it died.
#[derive(Clone, Default)]
pub struct Survey {
    pub clock: u64,
    /// The round's commits: each versionstamp, with its transaction's id.
    pub ledger: Vec<(u64, u64)>,
    /// All items by id: read from the table, and then through each index.
    pub items: Vec<Vec<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Filter,
    Window,
    Feed,
}

/// One subscription, for as much of it as fell into the round.
#[derive(Clone)]
pub struct Watch {
    pub kind: Kind,
    pub asker: Asker,
    pub id: Value,
    /// Unless it goes on from the round before.
    pub opening: Option<Opening>,
    /// The client had everything up to this commit, or started there.
    pub from: u64,
    pub is_resumed: bool,
    /// For SYNC: its result, before these frames.
    pub held: Held,
    pub frames: Vec<(Instant, Value)>,
    /// It read on until it should have had the round's last commit.
    pub stayed: bool,
}

#[derive(Clone)]
pub struct Opening {
    /// The latest commit that was acknowledged before it was asked for.
    pub known: u64,
    /// The reply's versionstamp, or the refusal and its time.
    pub start: Result<u64, (Instant, String)>,
    /// Frames that came before the reply.
    pub early: Vec<Value>,
}

#[derive(Clone)]
pub struct Commit {
    pub transaction: Transaction,
    pub sent: Instant,
    pub state: State,
}

/// By versionstamp.
#[derive(Clone)]
pub struct Truth(pub BTreeMap<u64, Commit>);

impl Write {
    pub fn acknowledgement(&self) -> Option<Acknowledgement> {
        self.reply.as_ref()?.1.as_ref().ok().copied()
    }
}

impl Kind {
    pub fn is_sync(self) -> bool {
        matches!(self, Self::Filter | Self::Window)
    }

    /// For a SYNC kind: what stands between `LIVE SELECT` and `SYNC`.
    pub fn query(self, Asker { least, .. }: Asker) -> String {
        match self {
            Self::Plain => format!("LIVE SELECT * FROM item WHERE n >= {least}"),
            Self::Filter => format!("* FROM item WHERE n >= {least}"),
            Self::Window => format!("* FROM item WHERE n >= {least} ORDER BY n DESC LIMIT {WINDOW}"),
            Self::Feed => "LIVE CHANGES FOR TABLE item SINCE $since".into(),
        }
    }
}

impl Truth {
    pub fn starting_at(versionstamp: u64) -> Self {
        let commit = Commit {
            transaction: Transaction::default(),
            sent: Instant::now(),
            state: State::default(),
        };
        Self([(versionstamp, commit)].into())
    }

    pub fn head(&self) -> u64 {
        *self.0.keys().next_back().unwrap()
    }

    pub fn state(&self, versionstamp: u64) -> Option<&State> {
        self.0.get(&versionstamp).map(|commit| &commit.state)
    }

    /// Adds the round's transactions that the ledger has, in its order. It stops at a gap, or at one that nobody sent.
    pub fn extend(&mut self, history: &History) {
        let sent: BTreeMap<u64, &Write> = history
            .writes
            .iter()
            .map(|write| (write.transaction.id, write))
            .collect();
        for (at, id) in &history.survey.ledger {
            let Some(Write { transaction, sent, .. }) = sent.get(id).filter(|_| *at == self.head() + 1) else {
                break;
            };
            let state = self.0[&self.head()].state.after(transaction);
            self.0.insert(
                *at,
                Commit {
                    transaction: transaction.clone(),
                    sent: *sent,
                    state,
                },
            );
        }
        while self.0.len() > REMEMBERED {
            self.0.pop_first();
        }
    }
}
