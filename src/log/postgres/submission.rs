//! A transaction on its way through the committer, and what its caller may be told if no answer comes.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::proposal::Proposal;
use super::tail::Position;
use crate::error::Result;
use crate::store::{Transaction, Versionstamp};

pub struct Submission {
    pub transaction: Transaction,
    pub proposal: Proposal,
    /// What it was last sent on.
    pub base: Position,
    pub refusals: usize,
    pub stage: Arc<Mutex<Stage>>,
    pub reply: oneshot::Sender<Result<Versionstamp>>,
}

/// The caller's end of a submission.
pub struct Receipt {
    stage: Arc<Mutex<Stage>>,
    reply: oneshot::Receiver<Result<Versionstamp>>,
}

#[derive(Default)]
pub struct Stage {
    /// How many times it was sent with no word that it failed. While there are any, it may be committed.
    pub in_doubt: usize,
    /// Its caller has been told how it stands, so it is sent no more.
    pub is_abandoned: bool,
}

impl Submission {
    pub fn of(transaction: Transaction) -> Result<(Self, Receipt)> {
        let (proposal, stage, (reply, replied)) = (Proposal::of(&transaction)?, Arc::default(), oneshot::channel());
        let receipt = Receipt {
            stage: Arc::clone(&stage),
            reply: replied,
        };
        Ok((
            Self {
                transaction,
                proposal,
                base: Position::default(),
                refusals: 0,
                stage,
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
        let mut stage = self.stage.lock();
        stage.is_abandoned = true;
        Err(stage.in_doubt > 0)
    }
}
