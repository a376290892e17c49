//! Runs a query's statements in order: each as its own transaction, or together between BEGIN and COMMIT.

use std::time::{Duration, Instant};

use super::builds::{self, Awaited};
use super::statement::{Context, DataSource, Execution};
use super::{Caller, Effect, Executor, Settings};
use crate::error::{Cause, Error, Result};
use crate::query::syntax::{Expr, Statement};
use crate::store::{Transaction, Versionstamp};
use crate::value::{Object, Value};

/// The weight of a result whose encoding is short.
const LIGHT: usize = 16 << 10;

pub struct Script<'a> {
    pub(super) executor: &'a Executor,
    pub(super) statements: &'a [Statement],
    pub(super) context: Context,
    interactive: Option<&'a mut InteractiveTransaction>,
    unsynced: Option<&'a mut Option<Versionstamp>>,
}

pub struct Outcome {
    pub result: Result<Value>,
    pub time: Duration,
    /// Set if the statement wrote, or has an effect: where in the order it stands.
    pub versionstamp: Option<Versionstamp>,
    /// How many rows it saved, if it came to a write of rows.
    pub written: Option<usize>,
    pub effect: Option<Effect>,
}

/// A transaction that a client holds open between requests.
pub struct InteractiveTransaction(Transaction);

impl InteractiveTransaction {
    /// What its writes count for.
    pub fn weight(&self) -> usize {
        self.0.bytes()
    }

    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only()
    }
}

impl Outcome {
    pub(super) fn of(execution: Execution, time: Duration, at: Option<Versionstamp>) -> Self {
        match execution.output {
            Ok(output) => Self {
                versionstamp: if execution.tried_to_write || output.effect.is_some() {
                    at
                } else {
                    None
                },
                result: Ok(output.value),
                time,
                written: execution.written,
                effect: output.effect,
            },
            Err(error) => Self::failed(error, time),
        }
    }

    pub fn failed(error: Error, time: Duration) -> Self {
        Self {
            result: Err(error),
            time,
            versionstamp: None,
            written: None,
            effect: None,
        }
    }

    fn cancelled(why: &str) -> Self {
        let error = Error::new(
            Cause::Cancelled,
            format_args!("The query was not executed due to {why}"),
        );
        Self::failed(error, Duration::ZERO)
    }

    /// Whether it costs next to nothing to keep, and leaves nothing to be done.
    fn is_light(&self) -> bool {
        self.effect.is_none() && self.result.as_ref().is_ok_and(|value| value.weight() <= LIGHT)
    }

    fn none() -> Self {
        Self {
            result: Ok(Value::None),
            time: Duration::ZERO,
            versionstamp: None,
            written: None,
            effect: None,
        }
    }
}

impl Settings {
    /// Holds the statements between BEGIN and COMMIT, all together, to the limits. `held` is the weight of their results.
    pub(super) fn check_transaction(&self, begun: Instant, held: usize) -> Result<()> {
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
    pub fn begin(&self) -> InteractiveTransaction {
        InteractiveTransaction(Transaction::new(self.store.durable(), self.settings.transaction_size))
    }

    pub fn begin_read_only(&self) -> InteractiveTransaction {
        InteractiveTransaction(Transaction::read_only(self.store.durable()))
    }

    /// A conflict is the client's to retry: it has already seen what the transaction read.
    pub async fn commit(&self, InteractiveTransaction(transaction): InteractiveTransaction) -> Result<Versionstamp> {
        if transaction.revision() == 0 {
            return Ok(self.store.durable().versionstamp());
        }
        let versionstamp = self.commit_once(Self::finish(transaction)?).await?;
        self.store.wait_durable(versionstamp).await.map(|()| versionstamp)
    }
}

/// Runs statements as part of a transaction that is not theirs to end. An error says which one failed, from 1.
pub fn run_within(
    transaction: &Transaction,
    statements: &[Statement],
    caller: &Caller,
    settings: &Settings,
) -> Result<()> {
    let mut context = Context::new(caller.clone(), Object::default());
    for (number, statement) in (1..).zip(statements) {
        if matches!(statement, Statement::Begin | Statement::Commit) {
            continue;
        }
        let execution = context.run(statement, DataSource::Transaction(transaction), settings);
        let error = match execution.output {
            Ok(output) if output.effect.is_none() => continue,
            Ok(_) => Error::invalid("a live query needs a connection"),
            Err(error) => error,
        };
        return Err(error.context(format_args!("statement {number}")));
    }
    Ok(())
}

impl<'a> Script<'a> {
    pub fn new(
        executor: &'a Executor,
        statements: &'a [Statement],
        caller: Caller,
        vars: Object,
        interactive: Option<&'a mut InteractiveTransaction>,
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

    /// Goes back to what [`Self::remaining`] gave, for statements that failed and left nothing behind.
    pub fn rewind(&mut self, remaining: &'a [Statement]) {
        self.statements = remaining;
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
        // The first outcome is the BEGIN's.
        let mut outcomes = vec![Outcome::none()];
        match rest.get(length) {
            Some(Statement::Commit) => outcomes.extend(self.transaction(&rest[..length]).await),
            Some(_) => {
                outcomes.resize_with(1 + length, || Outcome::cancelled("a cancelled transaction"));
                outcomes.push(Outcome::none());
            }
            None => outcomes.resize_with(1 + length, || Outcome::cancelled("a BEGIN with no COMMIT")),
        }
        Some(outcomes)
    }

    /// Runs all of `statements` as one transaction. The last outcome is the COMMIT's.
    async fn transaction(&mut self, statements: &[Statement]) -> Vec<Outcome> {
        let executor = self.executor;
        let start = &self.context;
        let mut all = Vec::new();
        let committed = executor.transact(|transaction| {
            let mut context = start.clone();
            all.clear();
            let begun = Instant::now();
            let mut held = 0;
            for statement in statements {
                let started = Instant::now();
                let mut execution = context.run(statement, DataSource::Transaction(transaction), &executor.settings);
                if let Ok(output) = &execution.output {
                    held += output.value.weight();
                    if let Err(error) = executor.settings.check_transaction(begun, held) {
                        execution.output = Err(error);
                    }
                }
                let returned = match &execution.output {
                    Ok(output) => Ok(output.returned),
                    Err(error) => Err(error.clone()),
                };
                all.push((execution, started.elapsed()));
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
                    .map(|(execution, time)| Outcome::of(execution, time, Some(at)))
                    .chain([commit])
                    .collect();
            }
            Err(error) => error,
        };
        failures(&error, &all, statements.len())
    }

    async fn single(&mut self, statement: &Statement) -> Outcome {
        let started = Instant::now();
        let settings = &self.executor.settings;
        if let Some(InteractiveTransaction(transaction)) = &self.interactive {
            return match transaction.attempt(|| run_on(transaction, statement, &mut self.context, settings)) {
                Ok(execution) => Outcome::of(execution, started.elapsed(), None),
                Err(error) => Outcome::failed(error, started.elapsed()),
            };
        }

        if builds::may_begin(statement) {
            return Box::pin(self.define(statement, started)).await;
        }
        // Most statements that do not plainly write only read, and those need not wait for the disk.
        if !plainly_writes(statement) {
            let view = self.executor.store.durable();
            let execution = self.context.run(statement, DataSource::View(&view), settings);
            if !execution.tried_to_write {
                return Outcome::of(execution, started.elapsed(), Some(view.versionstamp()));
            }
        }
        self.autocommit(statement, started).await
    }

    /// Runs a definition, and waits for what it has left to be built in the background.
    async fn define(&mut self, statement: &Statement, started: Instant) -> Outcome {
        let awaited = Awaited::default();
        self.unsynced = None;
        self.context.caller.awaited = Some(awaited.clone());
        let outcome = self.autocommit(statement, started).await;
        self.context.caller.awaited = None;
        if outcome.result.is_err() {
            return outcome;
        }
        match self.executor.wait_for_build(awaited).await {
            Ok(None) => outcome,
            Ok(versionstamp) => Outcome {
                versionstamp,
                time: started.elapsed(),
                ..outcome
            },
            Err(error) => Outcome::failed(error, started.elapsed()),
        }
    }

    /// Runs a statement as a transaction of its own.
    async fn autocommit(&mut self, statement: &Statement, started: Instant) -> Outcome {
        let executor = self.executor;
        let start = &self.context;
        let committed = executor.transact_unsynced(None, |transaction| {
            let mut context = start.clone();
            let execution = run_on(transaction, statement, &mut context, &executor.settings)?;
            Ok((execution, context))
        });
        let (result, at) = match committed.await {
            Ok(committed) => committed,
            Err(error) => return Outcome::failed(error, started.elapsed()),
        };
        let time = started.elapsed();
        let (outcome, context) = match result {
            Ok((execution, context)) => (Outcome::of(execution, time, Some(at)), Some(context)),
            Err(error) => (Outcome::failed(error, time), None),
        };

        // Even an error may tell of a commit that a crash could still take back.
        if let Some(unsynced) = &mut self.unsynced
            && outcome.is_light()
            && executor.store.is_unsynced(at)
        {
            **unsynced = Some(at);
        } else if let Err(error) = executor.store.wait_durable(at).await {
            return Outcome::failed(error, time);
        }
        if let Some(context) = context {
            self.context = context;
        }
        outcome
    }
}

/// The outcomes of a failed transaction's `count` statements, and then that of its COMMIT. `all` are those that ran.
pub(super) fn failures(error: &Error, all: &[(Execution, Duration)], count: usize) -> Vec<Outcome> {
    let culprit = all
        .iter()
        .position(|(execution, _)| execution.output.is_err())
        .unwrap_or(count);
    let outcome = |at: usize| {
        let error = match at {
            // "Not executed" would claim more than is known.
            _ if at == culprit || *error.cause() == Cause::OutcomeUnknown => error.clone(),
            _ if at < culprit || at == count => Error::new(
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
    (0..=count).map(outcome).collect()
}

/// Gives a statement's failure as an error, which is what rolls its transaction back.
fn run_on(
    transaction: &Transaction,
    statement: &Statement,
    context: &mut Context,
    settings: &Settings,
) -> Result<Execution> {
    let execution = context.run(statement, DataSource::Transaction(transaction), settings);
    match execution.output {
        Ok(_) => Ok(execution),
        Err(error) => Err(error),
    }
}

fn plainly_writes(statement: &Statement) -> bool {
    match statement {
        Statement::Expr(Expr::Command(command)) => !command.only_reads(),
        _ => false,
    }
}
