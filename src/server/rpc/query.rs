//! Runs statements for a session, on their own or inside an interactive transaction.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::methods::invalid_params;
use super::session::Session;
use super::{Client, Turn};
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::execute::{Effect, InteractiveTransaction, Outcome, Script};
use crate::protocol::envelope;
use crate::query::Scope;
use crate::query::syntax::{Statement, without_text};
use crate::router::Pending;
use crate::store::Versionstamp;
use crate::value::{Object, Value};

const MOST_TRANSACTIONS: usize = 64;
/// What is set aside for each statement's outcome, and its entry in the reply.
const ENTRY_MEMORY: usize = 4096;
/// When `limits.outbox_total` is used up, a request that cannot run again may still have results of this weight.
const KEPT_WHEN_FULL: usize = 64 << 10;

/// How one attempt at a request's statements ended.
enum Attempt {
    /// With each statement's outcome, and its `type` on the wire.
    Done(Vec<(Outcome, Option<&'static str>)>),
    /// It only read, and there was no room for its results. They weighed this much, and have been dropped.
    NoRoom(usize),
}

/// What a request runs in.
pub struct Context<'a> {
    pub session: Session,
    /// Of the session, if it is an attached one.
    pub id: Option<Uuid>,
    pub transaction: Option<Uuid>,
    pub subscriptions: &'a mut Vec<Pending>,
    pub turn: &'a mut Turn,
    /// If there is this, a lone statement need not wait for the disk: it notes here what its reply must wait for.
    pub unsynced: Option<&'a mut Option<Versionstamp>>,
}

/// An interactive transaction, with the `LIVE` and `KILL` statements that wait for its commit.
pub struct Open {
    pub session: Option<Uuid>,
    /// A snapshot has none.
    pub deadline: Option<Timestamp>,
    /// Of its writes and of those statements, after its last request.
    weights: [usize; 2],
    state: Shared,
}

type Shared = Arc<tokio::sync::Mutex<Option<(InteractiveTransaction, Vec<Effect>)>>>;

fn unknown_transaction() -> Error {
    invalid_params(
        "the id of an open transaction of this session. One ends by itself after `limits.transaction_timeout`",
    )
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
        context.turn.take().await;
        self.check_standing(&context.session.caller)?;
        Scope::check_variables(&vars)?;
        let statements = self.server.parsed.parse(text, self.limits())?;
        let most = self.server.executor.settings.most_memory() / ENTRY_MEMORY;
        if statements.len() > most {
            let what = format_args!("A query may have {most} statements. Send several");
            return Err(Error::limit(what, "limits.transaction_size"));
        }
        let outcomes = self.run(&statements, vars, context).await?;
        Ok(outcomes
            .into_iter()
            .map(|(outcome, kind)| envelope::statement(outcome.result, outcome.time, outcome.versionstamp, kind))
            .collect())
    }

    pub(super) async fn single(&self, statement: Statement, context: Context<'_>) -> Result<Value> {
        context.turn.take().await;
        self.check_standing(&context.session.caller)?;
        self.run(&[statement], Object::default(), context)
            .await?
            .remove(0)
            .0
            .result
    }

    /// Gives each statement's outcome, with its `type` on the wire.
    pub(super) async fn run(
        &self,
        statements: &[Statement],
        vars: Object,
        mut context: Context<'_>,
    ) -> Result<Vec<(Outcome, Option<&'static str>)>> {
        loop {
            let weight = match self.attempt(statements, vars.clone(), &mut context).await? {
                Attempt::Done(outcomes) => return Ok(outcomes),
                Attempt::NoRoom(weight) => weight,
            };
            // By then, those who read nothing have been dropped.
            let patience = 2 * self.server.config.server.stall_timeout;
            if tokio::time::timeout(patience, context.turn.wait_for_room(weight))
                .await
                .is_err()
            {
                return Err(Error::new(
                    Cause::Unavailable,
                    "Replies that other clients have yet to read take all of `limits.outbox_total`. Try again",
                ));
            }
            self.check_standing(&context.session.caller)?;
        }
    }

    async fn attempt(&self, statements: &[Statement], vars: Object, context: &mut Context<'_>) -> Result<Attempt> {
        let Session { caller, vars: own, .. } = &context.session;
        let vars = if own.is_empty() {
            vars
        } else {
            own.iter().chain(vars.iter()).cloned().collect()
        };
        let open = context.transaction.map(|id| self.reopen(id, context.id)).transpose()?;
        let mut open = match &open {
            Some(open) => Some(open.lock().await),
            None => None,
        };
        let (interactive, mut deferred) = open
            .as_mut()
            .map(|open| {
                open.as_mut()
                    .map(|(interactive, effects)| (interactive, effects))
                    .ok_or_else(unknown_transaction)
            })
            .transpose()?
            .unzip();
        let mut can_run_again = interactive
            .as_ref()
            .is_none_or(|interactive| interactive.is_read_only());
        let were_deferred = deferred.as_ref().map_or(0, |effects| effects.len());
        let (mut script, mut outcomes, mut weight) = (
            Script::new(&self.server.executor, statements, caller.clone(), vars, interactive),
            Vec::new(),
            0,
        );
        if let Some(unsynced) = context.unsynced.take().filter(|_| statements.len() == 1) {
            script.may_end_unsynced(unsynced);
        }
        while let ran @ [_, ..] = script.remaining() {
            context.turn.take().await;
            if let Err(error) = self.check_going_on(&context.session.caller, outcomes.is_empty()) {
                outcomes.extend(
                    ran.iter()
                        .map(|_| (Outcome::failed(error.clone(), Duration::ZERO), None)),
                );
                break;
            }
            let batch = context.turn.during(script.next()).await.unwrap_or_default();
            can_run_again &= batch
                .iter()
                .all(|outcome| outcome.versionstamp.is_none() && outcome.effect.is_none());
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
                        context.turn.take().await;
                        outcome.result = Box::pin(self.take_effect(effect, &mut outcome.versionstamp, context)).await
                    }
                    (Some(_), Some(_)) => {
                        outcome.result = Err(Error::invalid("This cannot run in an interactive transaction"))
                    }
                    (None, _) => {}
                }
                let own_weight = outcome
                    .result
                    .as_ref()
                    .map_or_else(|error| error.message().len(), Value::weight);
                weight += own_weight;
                // A short error is worth more than the one that would replace it.
                let is_short = outcome
                    .result
                    .as_ref()
                    .is_err_and(|error| error.message().len() < ENTRY_MEMORY / 4);
                if weight > self.server.executor.settings.transaction_size && !is_short {
                    let verb = if outcome.result.is_ok() { "ran" } else { "failed" };
                    outcome.result = Err(Error::limit(
                        format_args!("The statement {verb}, but the results of this query are too large to send"),
                        "limits.transaction_size",
                    ));
                } else if !context.turn.results.try_grow_to(weight) {
                    if can_run_again {
                        return Ok(Attempt::NoRoom(weight));
                    }
                    if weight > KEPT_WHEN_FULL && own_weight > ENTRY_MEMORY / 4 {
                        outcome.result = Err(no_room_for(&outcome));
                        weight -= own_weight;
                    }
                    context.turn.results.grow_to(weight);
                }
                ran.get(at)
                    .inspect(|statement| self.report_if_slow(statement, outcome.time, &context.session));
                outcomes.push((outcome, kind));
            }
        }
        if let Some((id, (interactive, effects))) = context.transaction.zip(open.as_deref().and_then(Option::as_ref)) {
            let added: usize = effects[were_deferred..].iter().map(Effect::weight).sum();
            let transactions = &mut self.state.lock().transactions;
            transactions
                .entry(id)
                .and_modify(|open| open.weights = [interactive.weight(), open.weights[1] + added]);
        }
        Ok(Attempt::Done(outcomes))
    }

    /// A session's open transaction, if the connection's together have room for more.
    fn reopen(&self, id: Uuid, session: Option<Uuid>) -> Result<Shared> {
        let all = &self.state.lock().transactions;
        let open = all
            .get(&id)
            .filter(|open| open.session == session)
            .ok_or_else(unknown_transaction)?;
        if all.values().flat_map(|open| open.weights).sum::<usize>() > self.server.executor.settings.transaction_size {
            let what = "This connection's open transactions hold too much. Commit or cancel one";
            return Err(Error::limit(what, "limits.transaction_size"));
        }
        Ok(open.state.clone())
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
        let deadline = clock::now() + self.server.config.limits.transaction_timeout;
        self.open("begin", self.server.executor.begin(), Some(deadline), context)
    }

    /// A transaction that only reads. It can conflict with nothing, so it lasts for as long as its reader needs.
    pub(super) fn snapshot(&self, context: &Context) -> Result<Value> {
        self.open("snapshot", self.server.executor.begin_read_only(), None, context)
    }

    fn open(
        &self,
        method: &str,
        interactive: InteractiveTransaction,
        deadline: Option<Timestamp>,
        context: &Context,
    ) -> Result<Value> {
        self.check_standing(&context.session.caller)?;
        if self.subscriber.is_none() {
            return Err(Error::new(
                Cause::UnknownMethod,
                format_args!(
                    "Method not found: `{method}` needs a WebSocket. Over HTTP, put BEGIN and COMMIT in one query"
                ),
            ));
        }
        let transactions = &mut self.state.lock().transactions;
        if transactions.len() >= MOST_TRANSACTIONS {
            return Err(Error::new(
                Cause::Limit,
                format_args!("A connection may have {MOST_TRANSACTIONS} open transactions. Commit or cancel one"),
            ));
        }
        // Each keeps on the disk all that has been overwritten since it began.
        if deadline.is_none() && transactions.values().any(|open| open.deadline.is_none()) {
            return Err(Error::new(
                Cause::Limit,
                "A connection may have one snapshot. Cancel the one that it has",
            ));
        }
        let id = Uuid::new_v4();
        let state = Arc::new(Some((interactive, Vec::new())).into());
        transactions.insert(
            id,
            Open {
                session: context.id,
                deadline,
                weights: [0; 2],
                state,
            },
        );
        self.deadlines.notify_one();
        Ok(id.into())
    }

    pub(super) async fn finish(&self, id: Uuid, commits: bool, mut context: Context<'_>) -> Result<()> {
        let open = match self.state.lock().transactions.entry(id) {
            Entry::Occupied(open) if open.get().session == context.id => open.remove(),
            _ => return Err(unknown_transaction()),
        };
        let (interactive, effects) = open.state.lock().await.take().ok_or_else(unknown_transaction)?;
        if !commits {
            return Ok(());
        }
        context.session = self.change(context.id, |session| session.clone())?;
        self.check_standing(&context.session.caller)?;
        let at = self.server.executor.commit(interactive).await?;
        for effect in effects {
            let id = if let Effect::Subscribe(request) = &effect {
                Some(request.id)
            } else {
                None
            };
            if let (Err(error), Some(id)) = (self.take_effect(effect, &mut Some(at), &mut context).await, id) {
                // The client already has the id, so it must be told that nothing will come.
                self.socket()?.refuse(id, context.id, &error);
            }
        }
        Ok(())
    }
}
