//! Runs a query's statements in order: each as its own transaction, or together between BEGIN and COMMIT.

use std::time::{Duration, Instant};

use super::statement::{Context, On, Ran};
use super::{Caller, Effect, Executor, Settings};
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Command, Expr, Statement};
use crate::store::{Draft, Versionstamp};
use crate::value::{Object, Value};

/// The weight of a result whose encoding is short.
const LIGHT: usize = 16 << 10;

pub struct Script<'a> {
    executor: &'a Executor,
    statements: &'a [Statement],
    context: Context,
    interactive: Option<&'a mut Interactive>,
    unsynced: Option<&'a mut Option<Versionstamp>>,
}

pub struct Outcome {
    pub result: Result<Value>,
    pub time: Duration,
    /// Set if the statement wrote, or has an effect: where in the order it stands.
    pub versionstamp: Option<Versionstamp>,
    pub effect: Option<Effect>,
}

/// A transaction that a client holds open between requests.
pub struct Interactive(Draft);

impl Interactive {
    /// What its writes count for.
    pub fn weight(&self) -> usize {
        self.0.bytes()
    }

    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only()
    }
}

impl Outcome {
    fn of(ran: Ran, time: Duration, at: Option<Versionstamp>) -> Self {
        match ran.done {
            Ok(done) => Self {
                versionstamp: at.filter(|_| ran.met_write || done.effect.is_some()),
                result: Ok(done.value),
                time,
                effect: done.effect,
            },
            Err(error) => Self::failed(error, time),
        }
    }

    pub fn failed(error: Error, time: Duration) -> Self {
        Self {
            result: Err(error),
            time,
            versionstamp: None,
            effect: None,
        }
    }

    /// Whether it costs next to nothing to keep, and leaves nothing to be done.
    fn is_slight(&self) -> bool {
        self.effect.is_none() && self.result.as_ref().is_ok_and(|value| value.weight() <= LIGHT)
    }

    fn none() -> Self {
        Self {
            result: Ok(Value::None),
            time: Duration::ZERO,
            versionstamp: None,
            effect: None,
        }
    }
}

impl Settings {
    /// Holds the statements between BEGIN and COMMIT, all together, to the limits. `held` is the weight of their results.
    fn check_transaction(&self, begun: Instant, held: usize) -> Result<()> {
        if held > self.transaction_size {
            return Err(Error::limit(
                "The results of this transaction are too large",
                "limits.transaction_size",
            ));
        }
        if begun.elapsed() > self.transaction_timeout {
            return Err(Error::limit(
                "This transaction has taken too long",
                "limits.transaction_timeout",
            ));
        }
        Ok(())
    }
}

impl Executor {
    pub fn begin(&self) -> Interactive {
        Interactive(Draft::new(self.store.durable(), self.settings.transaction_size))
    }

    pub fn begin_read_only(&self) -> Interactive {
        Interactive(Draft::read_only(self.store.durable()))
    }

    /// A conflict is the client's to retry: it has already seen what the transaction read.
    pub async fn commit(&self, Interactive(draft): Interactive) -> Result<Versionstamp> {
        if draft.revision() == 0 {
            return Ok(self.store.durable().versionstamp());
        }
        let versionstamp = self.order(self.finish(draft)?).await?;
        self.store.reached(versionstamp).await.map(|()| versionstamp)
    }
}

/// Runs statements as part of a transaction that is not theirs to end. An error says which one failed, from 1.
pub fn run_within(draft: &Draft, statements: &[Statement], caller: &Caller, settings: &Settings) -> Result<()> {
    let mut context = Context::new(caller.clone(), Object::default());
    (1..)
        .zip(statements)
        .filter(|(_, statement)| !matches!(statement, Statement::Begin | Statement::Commit))
        .try_for_each(|(number, statement)| {
            let done = context.run(statement, On::Draft(draft), settings).done;
            let done = done.and_then(|done| done.effect.map_or(Ok(()), |_| bail!("a live query needs a connection")));
            done.map_err(|error| error.context(format_args!("statement {number}")))
        })
}

impl<'a> Script<'a> {
    pub fn new(
        executor: &'a Executor,
        statements: &'a [Statement],
        caller: Caller,
        vars: Object,
        interactive: Option<&'a mut Interactive>,
    ) -> Self {
        Self {
            executor,
            statements,
            context: Context::new(caller, vars),
            interactive,
            unsynced: None,
        }
    }

    /// Lets a statement with a light result end before it is durable. It then notes in `unsynced` the
    /// commit that must be durable before anything is made of its outcome.
    pub fn may_end_unsynced(&mut self, unsynced: &'a mut Option<Versionstamp>) {
        self.unsynced = Some(unsynced);
    }

    /// The statements that have yet to run.
    pub fn remaining(&self) -> &'a [Statement] {
        self.statements
    }

    /// Runs the next statement, or all of the next transaction's. It blocks, so it belongs on the pool.
    pub async fn next(&mut self) -> Option<Vec<Outcome>> {
        let (first, rest) = self.statements.split_first()?;
        if *first != Statement::Begin || self.interactive.is_some() {
            self.statements = rest;
            return Some(vec![self.single(first).await]);
        }
        let length = rest
            .iter()
            .position(|statement| matches!(statement, Statement::Commit | Statement::Cancel))
            .unwrap_or(rest.len());
        self.statements = rest.get(length + 1..).unwrap_or_default();
        let inside = match rest.get(length) {
            Some(Statement::Commit) => self.transaction(&rest[..length]).await,
            end => {
                let why = if end.is_some() {
                    "a cancelled transaction"
                } else {
                    "a BEGIN with no COMMIT"
                };
                let cancelled = || {
                    Outcome::failed(
                        Error::new(
                            Cause::Cancelled,
                            format_args!("The query was not executed due to {why}"),
                        ),
                        Duration::ZERO,
                    )
                };
                std::iter::repeat_with(cancelled)
                    .take(length)
                    .chain(end.map(|_| Outcome::none()))
                    .collect()
            }
        };
        Some([Outcome::none()].into_iter().chain(inside).collect())
    }

    /// Runs all of `statements` as one transaction. The last outcome is the COMMIT's.
    async fn transaction(&mut self, statements: &[Statement]) -> Vec<Outcome> {
        let (executor, start, mut all) = (self.executor, &self.context, Vec::new());
        let committed = executor.transact(|draft| {
            let mut context = start.clone();
            all.clear();
            let (begun, mut held) = (Instant::now(), 0);
            for statement in statements {
                let started = Instant::now();
                let mut ran = context.run(statement, On::Draft(draft), &executor.settings);
                held += ran.done.as_ref().map_or(0, |done| done.value.weight());
                ran.done = ran
                    .done
                    .and_then(|done| executor.settings.check_transaction(begun, held).map(|()| done));
                let returned = ran.done.as_ref().map(|done| done.returned).map_err(Error::clone);
                all.push((ran, started.elapsed()));
                if returned? {
                    break;
                }
            }
            Ok(context)
        });
        let error = match committed.await {
            Ok((context, at)) => {
                self.context = context;
                let commit = Outcome {
                    versionstamp: Some(at),
                    ..Outcome::none()
                };
                return all
                    .into_iter()
                    .map(|(ran, time)| Outcome::of(ran, time, Some(at)))
                    .chain([commit])
                    .collect();
            }
            Err(error) => error,
        };
        let culprit = all
            .iter()
            .position(|(ran, _)| ran.done.is_err())
            .unwrap_or(statements.len());
        let outcome = |at: usize| {
            let error = match at {
                // "Not executed" would claim more than is known.
                _ if at == culprit || *error.cause() == Cause::OutcomeUnknown => error.clone(),
                _ if at < culprit || at == statements.len() => Error::new(
                    Cause::NotExecuted,
                    "The query was not executed due to a failed transaction",
                ),
                _ => Error::new(
                    Cause::Cancelled,
                    "The query was not executed due to a cancelled transaction",
                ),
            };
            Outcome::failed(error, all.get(at).map_or(Duration::ZERO, |(_, time)| *time))
        };
        (0..=statements.len()).map(outcome).collect()
    }

    async fn single(&mut self, statement: &Statement) -> Outcome {
        let (executor, started) = (self.executor, Instant::now());
        let run = |context: &mut Context, draft: &Draft| {
            let ran = context.run(statement, On::Draft(draft), &executor.settings);
            ran.done.map(|done| Ran { done: Ok(done), ..ran })
        };
        let mut rests_on = None;
        let ran = if let Some(Interactive(draft)) = &mut self.interactive {
            draft
                .attempt(|| run(&mut self.context, draft))
                .map(|ran| (ran, None, None))
        } else if let Some((ran, at)) = self.try_reading(statement) {
            Ok((ran, at, None))
        } else {
            let start = &self.context;
            let committed = executor.in_order(None, |draft| {
                let mut context = start.clone();
                run(&mut context, draft).map(|ran| (ran, context))
            });
            committed.await.and_then(|(result, at)| {
                rests_on = Some(at);
                result.map(|(ran, context)| (ran, Some(at), Some(context)))
            })
        };
        let time = started.elapsed();
        let (outcome, context) = match ran {
            Ok((ran, at, context)) => (Outcome::of(ran, time, at), context),
            Err(error) => (Outcome::failed(error, time), None),
        };
        // Even an error may tell of a commit that a crash could still take back.
        if let Some(at) = rests_on {
            match &mut self.unsynced {
                Some(unsynced) if outcome.is_slight() && executor.store.is_unsynced(at) => **unsynced = Some(at),
                _ => {
                    if let Err(error) = executor.store.reached(at).await {
                        return Outcome::failed(error, time);
                    }
                }
            }
        }
        context.into_iter().for_each(|context| self.context = context);
        outcome
    }

    /// Most statements that do not plainly write only read, and those need not wait for the disk.
    fn try_reading(&mut self, statement: &Statement) -> Option<(Ran, Option<Versionstamp>)> {
        if matches!(statement, Statement::Expr(Expr::Command(command)) if !matches!(**command, Command::Info(_))) {
            return None;
        }
        let view = self.executor.store.durable();
        let ran = self.context.run(statement, On::View(&view), &self.executor.settings);
        (!ran.met_write).then(|| (ran, Some(view.versionstamp())))
    }
}
