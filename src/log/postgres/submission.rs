//! A transaction on its way through the committer, and what its caller may be told if no answer comes.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::encoded::EncodedTransaction;
use super::tail::Position;
use crate::error::Result;
use crate::store::{FinishedTransaction, Versionstamp};

pub struct Submission {
    pub transaction: FinishedTransaction,
    pub encoded: EncodedTransaction,
    /// What it was last sent on.
    pub base: Position,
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

impl Receipt {
    /// The answer or, if none comes in time, whether the transaction may be committed all the same.
    pub async fn answer(self, deadline: Instant) -> Result<Result<Versionstamp>, bool> {
        if let Ok(Ok(answer)) = timeout_at(deadline.into(), self.reply).await {
            return Ok(answer);
        }
        let mut send_state = self.send_state.lock();
        send_state.is_abandoned = true;
        Err(send_state.in_doubt > 0)
    }
}
