//! Runs statements for a session, on their own or inside an interactive transaction.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::methods::invalid_params;
use super::session::Session;
use super::{Client, envelope};
use crate::error::{Cause, Error, Result};
use crate::execute::{Effect, Interactive, Outcome, Script};
use crate::query::Scope;
use crate::query::syntax::{Statement, without_text};
use crate::router::Pending;
use crate::value::{Object, Value};

const MOST_TRANSACTIONS: usize = 64;

/// What a request runs in.
pub struct Context<'a> {
    pub session: Session,
    /// Of the session, if it is an attached one.
    pub id: Option<Uuid>,
    pub transaction: Option<Uuid>,
    pub subscriptions: &'a mut Vec<Pending>,
}

/// An interactive transaction, with the `LIVE` and `KILL` statements that wait for its commit.
pub struct Open {
    pub session: Option<Uuid>,
    pub deadline: Timestamp,
    state: Arc<tokio::sync::Mutex<Option<Unfinished>>>,
}

type Unfinished = (Interactive, Vec<Effect>);

fn unknown_transaction() -> Error {
    invalid_params(
        "the id of an open transaction of this session. One ends by itself after `limits.transaction_timeout`",
    )
}

impl Client {
    pub(super) async fn query(&self, text: &str, vars: Object, context: Context<'_>) -> Result<Value> {
        self.check_standing(&context.session.caller)?;
        Scope::check_variables(&vars)?;
        let statements = self.server.parsed.parse(text, self.limits())?;
        let outcomes = self.run(&statements, vars, context).await?;
        Ok(outcomes.into_iter().map(|(outcome, kind)| envelope::statement(outcome, kind)).collect())
    }

    pub(super) async fn single(&self, statement: Statement, context: Context<'_>) -> Result<Value> {
        self.check_standing(&context.session.caller)?;
        self.run(&[statement], Object::default(), context).await?.remove(0).0.result
    }

    /// Gives each statement's outcome, with its `type` on the wire.
    pub(super) async fn run(
        &self,
        statements: &[Statement],
        vars: Object,
        mut context: Context<'_>,
    ) -> Result<Vec<(Outcome, Option<&'static str>)>> {
        let Session { caller, vars: own, .. } = &context.session;
        let vars = if own.is_empty() { vars } else { own.iter().chain(vars.iter()).cloned().collect() };
        let open = context
            .transaction
            .map(|id| {
                self.state
                    .lock()
                    .transactions
                    .get(&id)
                    .filter(|open| open.session == context.id)
                    .map(|open| open.state.clone())
                    .ok_or_else(unknown_transaction)
            })
            .transpose()?;
        let mut open = match &open {
            Some(open) => Some(open.lock().await),
            None => None,
        };
        let (interactive, mut deferred) = open
            .as_mut()
            .map(|open| open.as_mut().map(|(draft, effects)| (draft, effects)).ok_or_else(unknown_transaction))
            .transpose()?
            .unzip();
        let (mut script, mut outcomes, mut weight) =
            (Script::new(&self.server.executor, statements, caller.clone(), vars, interactive), Vec::new(), 0);
        while let (ran, Some(batch)) = (script.remaining(), script.next().await) {
            for (at, mut outcome) in batch.into_iter().enumerate() {
                let kind = match &outcome.effect {
                    Some(Effect::Subscribe(_)) => Some("live"),
                    Some(Effect::Kill(_)) => Some("kill"),
                    _ => None,
                };
                match (outcome.effect.take(), &mut deferred) {
                    (Some(effect), Some(deferred))
                        if kind.is_some()
                            && deferred.len() < self.server.config.limits.subscriptions_per_connection =>
                    {
                        deferred.push(effect)
                    }
                    (Some(effect), None) => {
                        outcome.result =
                            Box::pin(self.take_effect(effect, &mut outcome.versionstamp, &mut context)).await
                    }
                    (Some(_), Some(_)) => {
                        outcome.result = Err(Error::invalid("This cannot run in an interactive transaction"))
                    }
                    (None, _) => {}
                }
                weight += outcome.result.as_ref().map_or(0, Value::weight);
                if weight > self.server.executor.settings.transaction_size {
                    outcome.result = Err(Error::limit(
                        "The statement ran, but the results of this query are too large to send",
                        "limits.transaction_size",
                    ));
                }
                ran.get(at).inspect(|statement| self.report_if_slow(statement, outcome.time, &context.session));
                outcomes.push((outcome, kind));
            }
        }
        Ok(outcomes)
    }

    fn report_if_slow(&self, statement: &Statement, time: Duration, Session { caller, .. }: &Session) {
        let query = match statement {
            _ if time <= self.server.config.log.slow_query => return,
            Statement::Expr(expr) => without_text(expr),
            Statement::Live(live, _) => without_text(live),
            _ => return,
        };
        self.server.metrics.slow_queries.inc();
        tracing::warn!(?time, identity = ?caller.identity.actor.to_string(), ?query, "slow query");
    }

    pub(super) fn begin(&self, context: &Context) -> Result<Value> {
        self.check_standing(&context.session.caller)?;
        if self.subscriber.is_none() {
            return Err(Error::new(
                Cause::UnknownMethod,
                "Method not found: `begin` needs a WebSocket. Over HTTP, put BEGIN and COMMIT in one query",
            ));
        }
        let (id, mut state) = (Uuid::new_v4(), self.state.lock());
        if state.transactions.len() >= MOST_TRANSACTIONS {
            return Err(Error::new(
                Cause::Limit,
                format_args!("A connection may have {MOST_TRANSACTIONS} open transactions. Commit or cancel one"),
            ));
        }
        let deadline = Timestamp::now() + self.server.config.limits.transaction_timeout;
        state.transactions.insert(
            id,
            Open {
                session: context.id,
                deadline,
                state: Arc::new(Some((self.server.executor.begin(), Vec::new())).into()),
            },
        );
        self.deadlines.notify_one();
        Ok(id.into())
    }

    pub(super) async fn finish(&self, id: Uuid, commits: bool, mut context: Context<'_>) -> Result<()> {
        let open = self.state.lock().transactions.remove(&id).ok_or_else(unknown_transaction)?;
        let (interactive, effects) = open.state.lock().await.take().ok_or_else(unknown_transaction)?;
        if !commits {
            return Ok(());
        }
        context.id = open.session;
        context.session = self.change(open.session, |session| session.clone())?;
        self.check_standing(&context.session.caller)?;
        let at = self.server.executor.commit(interactive).await?;
        for effect in effects {
            let id = if let Effect::Subscribe(request) = &effect { Some(request.id) } else { None };
            if let (Err(error), Some(id)) = (self.take_effect(effect, &mut Some(at), &mut context).await, id) {
                // The client already has the id, so it must be told that nothing will come.
                self.socket()?.refuse(id, context.id, &error);
            }
        }
        Ok(())
    }
}
