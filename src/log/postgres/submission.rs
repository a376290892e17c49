//! A transaction on its way through the committer, and what its caller may be told if no answer comes.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::encoded::EncodedTransaction;
use super::tail::Position;
use crate::error::{Cause, Error, Result};
use crate::store::{FinishedTransaction, Versionstamp};

pub struct Submission {
    pub transaction: FinishedTransaction,
    pub encoded: EncodedTransaction,
    /// The commit after which PostgreSQL checks it for conflicts.
    pub base: Position,
    /// How often PostgreSQL has answered that it conflicts.
    pub rejections: usize,
    pub send_state: Arc<Mutex<SendState>>,
    pub reply: oneshot::Sender<Result<Versionstamp>>,
}

/// The caller's end of a submission.
pub struct Receipt {
    send_state: Arc<Mutex<SendState>>,
    reply: oneshot::Receiver<Result<Versionstamp>>,
}

#[derive(Default)]
pub struct SendState {
    /// How many times it was sent with no word that it failed. While there are any, it may be committed.
    pub in_doubt: usize,
    /// Its caller has been told how it stands, so it is sent no more.
    pub is_abandoned: bool,
}

impl Submission {
    pub fn of(transaction: FinishedTransaction) -> Result<(Self, Receipt)> {
        let encoded = EncodedTransaction::of(&transaction)?;
        let send_state = Arc::default();
        let (reply, replied) = oneshot::channel();
        let receipt = Receipt {
            send_state: Arc::clone(&send_state),
            reply: replied,
        };
        Ok((
            Self {
                transaction,
                encoded,
                base: Position::default(),
                rejections: 0,
                send_state,
                reply,
            },
            receipt,
        ))
    }

    pub fn answer(self, answer: Result<Versionstamp>) {
        _ = self.reply.send(answer);
    }
}

pub enum Reply {
    Answered(Result<Versionstamp>),
    /// No answer came in time, and the transaction may be committed all the same.
    InDoubt,
    /// No answer came in time, and the transaction will not be committed.
    NotWritten,
}

impl Receipt {
    pub async fn wait(self, deadline: Instant) -> Reply {
        if let Ok(Ok(answer)) = timeout_at(deadline.into(), self.reply).await {
            return Reply::Answered(answer);
        }
        let mut send_state = self.send_state.lock();
        send_state.is_abandoned = true;
        if send_state.in_doubt > 0 {
            Reply::InDoubt
        } else {
            Reply::NotWritten
        }
    }
}

pub fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::Unavailable,
        format_args!("The cluster's log in PostgreSQL cannot be written to ({why}). Nothing was written: try again"),
    )
}

pub fn unknown(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::OutcomeUnknown,
        format_args!(
            "The outcome is unknown: this write was sent to PostgreSQL, and may or may not be committed ({why}). Read before you repeat it"
        ),
    )
}
