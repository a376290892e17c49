//! Runs a script that has a write key. It is one transaction, since a part of it could not be told from the whole.

use std::time::{Duration, Instant};

use super::script::{Outcome, Script, failures};
use super::statement::{Context, DataSource, Execution, StatementOutput};
use super::write_keys::{StoredReply, WriteKey};
use super::{Executor, Settings};
use crate::error::{Result, bail};
use crate::object;
use crate::query::syntax::Statement;
use crate::store::{Transaction, Versionstamp};
use crate::value::Value;

/// How the transaction ended.
enum Run {
    /// It ran, and stored a reply of so many bytes, or none if it only read.
    First(usize),
    Repeat(StoredReply),
}

/// Fails unless the statements can be one transaction.
pub fn check_keyed(statements: &[Statement]) -> Result<()> {
    let mut is_open = false;
    for statement in statements {
        match statement {
            Statement::Expr(_) | Statement::Use { .. } | Statement::Import(_) => {}
            Statement::Begin if !is_open => is_open = true,
            Statement::Commit if is_open => is_open = false,
            _ => bail!(
                "A request with a `key` is one transaction. It cannot have LIVE, KILL or CANCEL, and each COMMIT needs one BEGIN"
            ),
        }
    }
    if is_open {
        bail!("This request has a BEGIN with no COMMIT");
    }
    Ok(())
}

impl Script<'_> {
    /// Runs all that remains, unless it has run under this key. It blocks, so it belongs on the pool.
    pub async fn run_once(&mut self, key: &WriteKey) -> Vec<Outcome> {
        let statements = std::mem::take(&mut self.statements);
        let executor: &Executor = self.executor;
        let start = &self.context;
        let mut all = Vec::new();
        let committed = executor.transact(|transaction| {
            all.clear();
            if let Some(stored) = key.find(transaction)? {
                return Ok(Run::Repeat(stored));
            }
            run_all(statements, start.clone(), transaction, &executor.settings, &mut all)?;
            if !all.iter().any(|(execution, _)| execution.tried_to_write) {
                return Ok(Run::First(0));
            }
            let reply: Value = all.iter().map(to_stored).collect();
            key.store(transaction, &reply, &executor.key_usage).map(Run::First)
        });
        match committed.await {
            Ok((Run::First(bytes), at)) => {
                if bytes > 0 {
                    executor.key_usage.add(key, bytes);
                }
                let outcome = |(execution, time)| Outcome::of(execution, time, Some(at));
                all.into_iter().map(outcome).collect()
            }
            Ok((Run::Repeat(stored), latest)) => {
                let at = key.commit_of(&stored, latest, &executor.store);
                let entries = stored.reply.elements().iter();
                entries.map(|entry| from_stored(entry, at)).collect()
            }
            // No statement is to blame, so each has the error.
            Err(error) if all.iter().all(|(execution, _)| execution.output.is_ok()) => {
                let failed = |_| Outcome::failed(error.clone(), Duration::ZERO);
                statements.iter().map(failed).collect()
            }
            Err(error) => {
                let mut outcomes = failures(&error, &all, statements.len());
                outcomes.truncate(statements.len());
                outcomes
            }
        }
    }
}

/// Stops at the first statement that fails. `all` gets what each did.
fn run_all(
    statements: &[Statement],
    mut context: Context,
    transaction: &Transaction,
    settings: &Settings,
    all: &mut Vec<(Execution, Duration)>,
) -> Result<()> {
    let begun = Instant::now();
    let mut held = 0;
    let mut is_open = false;
    // As without a key, a RETURN after a BEGIN skips to the COMMIT.
    let mut is_skipping = false;
    for statement in statements {
        if matches!(statement, Statement::Begin | Statement::Commit) {
            is_open = *statement == Statement::Begin;
            is_skipping = false;
            let tried_to_write = !is_open && all.iter().any(|(execution, _)| execution.tried_to_write);
            all.push((marker(tried_to_write), Duration::ZERO));
            continue;
        }
        if is_skipping {
            continue;
        }
        let started = Instant::now();
        let mut execution = context.run(statement, DataSource::Transaction(transaction), settings);
        if let Ok(output) = &execution.output {
            held += output.value.weight();
            is_skipping = is_open && output.returned;
            if let Err(error) = settings.check_transaction(begun, held) {
                execution.output = Err(error);
            }
        }
        let failure = execution.output.as_ref().err().cloned();
        all.push((execution, started.elapsed()));
        if let Some(error) = failure {
            return Err(error);
        }
    }
    Ok(())
}

/// What a BEGIN or a COMMIT gives.
fn marker(tried_to_write: bool) -> Execution {
    let output = StatementOutput {
        value: Value::None,
        returned: false,
        effect: None,
    };
    Execution {
        output: Ok(output),
        tried_to_write,
        written: None,
    }
}

fn to_stored((execution, time): &(Execution, Duration)) -> Value {
    let entry = object! {
        "result" => execution.output.as_ref().ok().map(|output| output.value.clone()),
        "time" => *time,
        "has_commit" => execution.tried_to_write,
        "written" => execution.written,
    };
    entry.into()
}

fn from_stored(entry: &Value, at: Versionstamp) -> Outcome {
    Outcome {
        result: Ok(entry.field("result").clone()),
        time: match entry.field("time") {
            Value::Duration(time) => *time,
            _ => Duration::ZERO,
        },
        versionstamp: entry.field("has_commit").is_truthy().then_some(at),
        written: entry.field("written").as_int().map(|count| count as usize),
        effect: None,
    }
}
