//! The methods `begin`, `snapshot`, `commit` and `cancel`.

use jiff::Timestamp;
use uuid::Uuid;

use super::client::Client;
use super::context::Context;
use super::transaction::{Transaction, unknown_transaction};
use crate::budget::Claim;
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::execute::{Effect, InteractiveTransaction};
use crate::protocol::Method;
use crate::value::Value;

impl Client {
    pub(super) fn begin(&self, context: &Context) -> Result<Value> {
        let deadline = clock::now() + self.server.config.limits.transaction_timeout;
        self.open(Method::Begin, self.server.executor.begin(), Some(deadline), context)
    }

    /// A transaction that only reads. It can conflict with nothing, so it lasts for as long as its reader needs.
    pub(super) fn snapshot(&self, context: &Context) -> Result<Value> {
        self.open(Method::Snapshot, self.server.executor.begin_read_only(), None, context)
    }

    fn open(
        &self,
        method: Method,
        writes: InteractiveTransaction,
        deadline: Option<Timestamp>,
        context: &Context,
    ) -> Result<Value> {
        self.check_authorized(&context.session.caller)?;
        if self.subscriber.is_none() {
            return Err(Error::new(
                Cause::UnknownMethod,
                format_args!(
                    "Method not found: `{method}` needs a WebSocket. Over HTTP, put BEGIN and COMMIT in one query"
                ),
            ));
        }
        let crowds = self.server.executor.settings.crowds.clone();
        let claim = Claim::new(crowds, context.session.caller.identity.actor.kind());
        let id = self
            .state
            .lock()
            .transactions
            .open(context.id, writes, deadline, claim)?;
        self.deadlines.notify_one();
        Ok(id.into())
    }

    pub(super) async fn cancel(&self, id: Uuid, session: Option<Uuid>) -> Result<()> {
        self.take_transaction(id, session).await?;
        Ok(())
    }

    pub(super) async fn commit(&self, id: Uuid, mut context: Context<'_>) -> Result<()> {
        let transaction = self.take_transaction(id, context.id).await?;
        context.session = self.change(context.id, |session| session.clone())?;
        self.check_authorized(&context.session.caller)?;
        let at = self.server.executor.commit(transaction.writes).await?;
        for effect in transaction.deferred {
            let subscription = match &effect {
                Effect::Subscribe(request) => Some(request.id),
                _ => None,
            };
            let result = self.apply_effect(effect, &mut Some(at), &mut context).await;
            if let (Err(error), Some(subscription)) = (result, subscription) {
                // The client already has the id, so it must be told that nothing will come.
                self.socket()?.refuse(subscription, context.id, &error);
            }
        }
        Ok(())
    }

    /// Waits for any request that is still running in it.
    async fn take_transaction(&self, id: Uuid, session: Option<Uuid>) -> Result<Transaction> {
        let shared = self.state.lock().transactions.remove(id, session)?;
        shared.lock().await.take().ok_or_else(unknown_transaction)
    }
}
