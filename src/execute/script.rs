//! Runs a query's statements in order: each as its own transaction, or together between BEGIN and COMMIT.

use std::time::{Duration, Instant};

use super::statement::{Context, DataSource, Execution};
use super::{Caller, Effect, Executor, Settings};
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Command, Expr, Statement};
use crate::store::{Transaction, Versionstamp};
use crate::value::{Object, Value};

/// The weight of a result whose encoding is short.
const LIGHT: usize = 16 << 10;

pub struct Script<'a> {
    executor: &'a Executor,
    statements: &'a [Statement],
    context: Context,
    interactive: Option<&'a mut InteractiveTransaction>,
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
    fn of(execution: Execution, time: Duration, at: Option<Versionstamp>) -> Self {
        match execution.output {
            Ok(output) => Self {
                versionstamp: at.filter(|_| execution.tried_to_write || output.effect.is_some()),
                result: Ok(output.value),
                time,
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
            effect: None,
        }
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
        let versionstamp = self.commit_once(self.finish(transaction)?).await?;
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
    (1..)
        .zip(statements)
        .filter(|(_, statement)| !matches!(statement, Statement::Begin | Statement::Commit))
        .try_for_each(|(number, statement)| {
            let output = context
                .run(statement, DataSource::Transaction(transaction), settings)
                .output;
            let output = output.and_then(|output| {
                output
                    .effect
                    .map_or(Ok(()), |_| bail!("a live query needs a connection"))
            });
            output.map_err(|error| error.context(format_args!("statement {number}")))
        })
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
                held += execution.output.as_ref().map_or(0, |output| output.value.weight());
                execution.output = execution
                    .output
                    .and_then(|output| executor.settings.check_transaction(begun, held).map(|()| output));
                let returned = execution
                    .output
                    .as_ref()
                    .map(|output| output.returned)
                    .map_err(Error::clone);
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
        let culprit = all
            .iter()
            .position(|(execution, _)| execution.output.is_err())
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
        let executor = self.executor;
        let started = Instant::now();
        let run = |context: &mut Context, transaction: &Transaction| {
            let execution = context.run(statement, DataSource::Transaction(transaction), &executor.settings);
            execution.output.map(|output| Execution {
                output: Ok(output),
                ..execution
            })
        };
        let mut must_be_durable = None;
        let execution = if let Some(InteractiveTransaction(transaction)) = &mut self.interactive {
            transaction
                .attempt(|| run(&mut self.context, transaction))
                .map(|execution| (execution, None, None))
        } else if let Some((execution, at)) = self.try_reading(statement) {
            Ok((execution, at, None))
        } else {
            let start = &self.context;
            let committed = executor.transact_unsynced(None, |transaction| {
                let mut context = start.clone();
                run(&mut context, transaction).map(|execution| (execution, context))
            });
            committed.await.and_then(|(result, at)| {
                must_be_durable = Some(at);
                result.map(|(execution, context)| (execution, Some(at), Some(context)))
            })
        };
        let time = started.elapsed();
        let (outcome, context) = match execution {
            Ok((execution, at, context)) => (Outcome::of(execution, time, at), context),
            Err(error) => (Outcome::failed(error, time), None),
        };
        // Even an error may tell of a commit that a crash could still take back.
        if let Some(at) = must_be_durable {
            match &mut self.unsynced {
                Some(unsynced) if outcome.is_light() && executor.store.is_unsynced(at) => **unsynced = Some(at),
                _ => {
                    if let Err(error) = executor.store.wait_durable(at).await {
                        return Outcome::failed(error, time);
                    }
                }
            }
        }
        context.into_iter().for_each(|context| self.context = context);
        outcome
    }

    /// Most statements that do not plainly write only read, and those need not wait for the disk.
    fn try_reading(&mut self, statement: &Statement) -> Option<(Execution, Option<Versionstamp>)> {
        if matches!(statement, Statement::Expr(Expr::Command(command)) if !matches!(**command, Command::Info(_))) {
            return None;
        }
        let view = self.executor.store.durable();
        let execution = self
            .context
            .run(statement, DataSource::View(&view), &self.executor.settings);
        (!execution.tried_to_write).then(|| (execution, Some(view.versionstamp())))
    }
}
