//! Runs statements for a session, on their own or inside an interactive transaction.

use std::sync::Arc;
use std::time::Duration;

use super::client::Client;
use super::context::Context;
use super::held::Patience;
use super::live::request;
use super::session::Session;
use super::transaction::{Transaction, unknown_transaction};
use super::wrong_language::advise_sql;
use crate::error::{Cause, Error, Result, bail};
use crate::execute::{Caller, Effect, Outcome, Script, check_keyed};
use crate::protocol::{StatementKind, StatementResult};
use crate::query::Scope;
use crate::query::syntax::{Live, Statement, without_text};
use crate::server::unsent::Reservation;
use crate::value::{Object, Value};

/// What is set aside for each statement's outcome, and its entry in the reply.
const ENTRY_MEMORY: usize = 4096;
/// Replacing a result of this weight with an error would save nothing.
const SHORT_RESULT: usize = ENTRY_MEMORY / 4;
/// When `limits.outbox_total` is used up, a request that cannot run again may still have results of this weight.
const KEPT_WHEN_FULL: usize = 64 << 10;

/// How one attempt at a request's statements ended.
enum Attempt {
    Done(Vec<StatementResult>),
    /// It only read, and there was no room for its results. They weighed this much, and have been dropped.
    NoRoom(usize),
}

/// What a result counts for against `limits.transaction_size` and `limits.outbox_total`.
pub fn weight_of(result: &Result<Value>) -> usize {
    match result {
        Ok(value) => value.weight(),
        Err(error) => error.message().len(),
    }
}

fn is_held(outcome: &Outcome) -> bool {
    outcome.result.as_ref().is_err_and(Error::is_held)
}

/// Adds up the weight of one request's results, and holds it within the limits.
struct ResultsWeight {
    total: usize,
    /// `limits.transaction_size`
    limit: usize,
    /// True while the request has only read, so that running it again would do no harm.
    can_run_again: bool,
}

impl ResultsWeight {
    /// Reserves room for a statement's result, or replaces it with an error if it is too large. False if there is no
    /// room, and the request is to run again once there is.
    fn add(&mut self, outcome: &mut Outcome, reservation: &mut Reservation) -> bool {
        let weight = weight_of(&outcome.result);
        self.total += weight;
        // A short error is worth more than the one that would replace it.
        let is_short_error = outcome.result.is_err() && weight < SHORT_RESULT;
        if self.total > self.limit && !is_short_error {
            let verb = if outcome.result.is_ok() { "ran" } else { "failed" };
            outcome.result = Err(Error::limit(
                format_args!("The statement {verb}, but the results of this query are too large to send"),
                "limits.transaction_size",
            ));
            return true;
        }
        if reservation.try_grow_to(self.total) {
            return true;
        }
        if self.can_run_again {
            return false;
        }
        if self.total > KEPT_WHEN_FULL && weight > SHORT_RESULT {
            outcome.result = Err(no_room_for(outcome));
            self.total -= weight;
        }
        reservation.grow_to(self.total);
        true
    }
}

/// Takes the place of a large result. Its cause must not tell the client that nothing was written.
fn no_room_for(outcome: &Outcome) -> Error {
    let (cause, verb) = if outcome.result.is_ok() {
        (Cause::OutcomeUnknown, "ran")
    } else {
        (Cause::Limit, "failed")
    };
    let why = "replies that clients have yet to read take all of `limits.outbox_total`";
    Error::new(
        cause,
        format_args!("The statement {verb}, but its result cannot be sent: {why}"),
    )
}

impl Client {
    pub(super) async fn query(&self, text: &str, vars: Object, context: Context<'_>) -> Result<Value> {
        context.turn.begin().await?;
        self.check_authorized(&context.session.caller)?;
        Scope::check_variables(&vars)?;
        let statements = self.server.parsed.parse(text, self.limits());
        let statements = statements.map_err(|error| advise_sql(error, text, &self.server.config))?;
        let most = self.server.executor.settings.most_memory() / ENTRY_MEMORY;
        if statements.len() > most {
            let what = format_args!("A query may have {most} statements. Send several");
            return Err(Error::limit(what, "limits.transaction_size"));
        }
        let has_key = context.key.is_some();
        let results = self.run(&statements, vars, context).await?;
        // A key that was used for another request is a fault of this one as a whole.
        if let Some(Err(error)) = results.first().map(|first| &first.result)
            && has_key
            && *error.cause() == Cause::InvalidParams
        {
            return Err(error.clone());
        }
        Ok(results.into_iter().map(Value::from).collect())
    }

    pub(super) async fn single(&self, statement: Statement, context: Context<'_>) -> Result<Value> {
        context.turn.begin().await?;
        self.check_authorized(&context.session.caller)?;
        let mut results = self.run(&[statement], Object::default(), context).await?;
        results.remove(0).result
    }

    /// Runs the statements, and again if their results had to wait for room.
    pub(super) async fn run(
        &self,
        statements: &[Statement],
        vars: Object,
        mut context: Context<'_>,
    ) -> Result<Vec<StatementResult>> {
        if context.key.is_some() {
            check_keyed(statements)?;
            if context.transaction.is_some() {
                bail!("A request in an interactive transaction cannot have a `key`");
            }
        }
        loop {
            let weight = match self.attempt(statements, vars.clone(), &mut context).await? {
                Attempt::Done(results) => return Ok(results),
                Attempt::NoRoom(weight) => weight,
            };
            self.wait_for_room(weight, &mut context).await?;
        }
    }

    /// Reads a SYNC query once, with what a subscription needs to go on from there.
    pub(super) async fn read_resumable(
        &self,
        live: Arc<Live>,
        vars: Object,
        context: &mut Context<'_>,
    ) -> Result<Object> {
        if context.transaction.is_some() || matches!(*live, Live::Changes(_)) {
            bail!("`resumable` takes a SELECT, outside of any transaction");
        }
        let store = &self.server.executor.store;
        let request = request(live, vars, Value::None, context);
        let mut patience = Patience::default();
        loop {
            context.turn.take().await;
            // The commits after the cursor must be kept, also if there has been no subscriber yet.
            let at = store.durable().versionstamp().max(store.capture()?);
            store.wait_durable(at).await?;
            let result = self.server.router.read(&request, at);
            if result.as_ref().is_err_and(Error::is_held) && self.wait_for_copy(&mut patience, context).await {
                self.check_authorized(&context.session.caller)?;
                continue;
            }
            let result = result?;
            let weight = result.weight();
            if context.turn.results.try_grow_to(weight) {
                return Ok(result);
            }
            drop(result);
            self.wait_for_room(weight, context).await?;
        }
    }

    /// Waits until a reply of this weight fits into `limits.outbox_total`.
    pub(super) async fn wait_for_room(&self, weight: usize, context: &mut Context<'_>) -> Result<()> {
        // By then, those who read nothing have been dropped.
        let time_limit = 2 * self.server.config.server.stall_timeout;
        if tokio::time::timeout(time_limit, context.turn.wait_for_room(weight))
            .await
            .is_err()
        {
            return Err(Error::new(
                Cause::Unavailable,
                "Replies that other clients have yet to read take all of `limits.outbox_total`. Try again",
            ));
        }
        self.check_authorized(&context.session.caller)
    }

    /// Runs the statements once, in the request's open transaction if it names one.
    async fn attempt(&self, statements: &[Statement], vars: Object, context: &mut Context<'_>) -> Result<Attempt> {
        let Some(id) = context.transaction else {
            return Ok(self.run_script(statements, vars, None, context).await);
        };
        let limit = self.server.executor.settings.transaction_size;
        let shared = self.state.lock().transactions.resume(id, context.id, limit)?;
        let mut locked = shared.lock().await;
        let transaction = locked.as_mut().ok_or_else(unknown_transaction)?;
        let were_deferred = transaction.deferred.len();
        let attempt = self.run_script(statements, vars, Some(transaction), context).await;
        let added = &transaction.deferred[were_deferred..];
        self.state.lock().transactions.reweigh(id, &transaction.writes, added);
        Ok(attempt)
    }

    async fn run_script(
        &self,
        statements: &[Statement],
        vars: Object,
        transaction: Option<&mut Transaction>,
        context: &mut Context<'_>,
    ) -> Attempt {
        let (writes, mut deferred) = match transaction {
            Some(Transaction { writes, deferred }) => (Some(writes), Some(deferred)),
            None => (None, None),
        };
        let mut weight = ResultsWeight {
            total: 0,
            limit: self.server.executor.settings.transaction_size,
            can_run_again: writes.as_ref().is_none_or(|writes| writes.is_read_only()),
        };
        let vars = context.session.variables_with(vars);
        let mut script = Script::new(
            &self.server.executor,
            statements,
            context.session.caller.clone(),
            vars,
            writes,
        );
        if let Some(unsynced) = context.unsynced.take()
            && statements.len() == 1
        {
            script.may_end_unsynced(unsynced);
        }
        let mut results = Vec::new();
        let mut patience = Patience::default();
        let mut is_first = true;
        'script: while let remaining @ [_, ..] = script.remaining() {
            context.turn.take().await;
            if let Err(error) = self.check_may_continue(&context.session.caller, std::mem::take(&mut is_first)) {
                results.extend(remaining.iter().map(|_| StatementResult::failed(error.clone())));
                break;
            }
            // One statement, or all of those from a BEGIN to its COMMIT, or all that have a key.
            let batch = match &context.key {
                Some(key) => context.turn.during(Box::pin(script.run_once(key))).await,
                None => context.turn.during(script.next()).await.unwrap_or_default(),
            };
            // An interactive transaction has its snapshot, in which the table stays held.
            if deferred.is_none() && batch.iter().any(is_held) && self.wait_for_copy(&mut patience, context).await {
                script.rewind(remaining);
                continue;
            }
            let is_alone = batch.len() == 1;
            if batch
                .iter()
                .any(|outcome| outcome.versionstamp.is_some() || outcome.effect.is_some())
            {
                weight.can_run_again = false;
            }
            for (at, mut outcome) in batch.into_iter().enumerate() {
                let kind = match &outcome.effect {
                    Some(Effect::Subscribe(_)) => Some(StatementKind::Live),
                    Some(Effect::Kill(_)) => Some(StatementKind::Kill),
                    _ => None,
                };
                let most_deferred = self.server.config.limits.subscriptions_per_connection;
                match (outcome.effect.take(), &mut deferred) {
                    (None, _) => {}
                    (Some(effect), None) => {
                        context.turn.take().await;
                        outcome.result = Box::pin(self.apply_effect(effect, &mut outcome.versionstamp, context)).await;
                        // One in a transaction must start at that commit, and cannot be tried again.
                        if is_alone && is_held(&outcome) && self.wait_for_copy(&mut patience, context).await {
                            script.rewind(remaining);
                            continue 'script;
                        }
                    }
                    (Some(effect), Some(deferred)) if kind.is_some() && deferred.len() < most_deferred => {
                        deferred.push(effect)
                    }
                    (Some(_), Some(_)) => {
                        outcome.result = Err(Error::invalid("This cannot run in an interactive transaction"))
                    }
                }
                if !weight.add(&mut outcome, &mut context.turn.results) {
                    return Attempt::NoRoom(weight.total);
                }
                if let Some(statement) = remaining.get(at) {
                    self.report_if_slow(statement, outcome.time, &context.session);
                }
                results.push(StatementResult {
                    result: outcome.result,
                    time: outcome.time,
                    versionstamp: outcome.versionstamp,
                    written: outcome.written,
                    kind,
                });
            }
        }
        Attempt::Done(results)
    }

    fn report_if_slow(&self, statement: &Statement, time: Duration, Session { caller, .. }: &Session) {
        if time <= self.server.config.log.slow_query {
            return;
        }
        let query = match statement {
            Statement::Expr(expr) => without_text(expr),
            Statement::Live(live, _) => without_text(live),
            _ => return,
        };
        self.report_slow(query, time, caller);
    }

    /// `query` has no constants left in it.
    pub(super) fn report_slow(&self, query: String, time: Duration, caller: &Caller) {
        self.server.metrics.slow_queries.inc();
        tracing::warn!(?time, identity = ?caller.identity.actor.to_string(), ?query, "slow query");
    }
}
