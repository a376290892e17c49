//! Evaluates query text with no database behind it, at a fixed time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lqrouter::budget::Budget;
use lqrouter::error::{Error, Result};
use lqrouter::query::syntax::{Command, DefineFunction, Expr, Select, Statement};
use lqrouter::query::{Scope, Source, parse};
use lqrouter::value::{Limits, Object, RecordId, Value};

pub fn evaluate(text: &str) -> Result<Value> {
    evaluate_within(text, Limits::default())
}

/// The value of the last statement.
pub fn evaluate_within(text: &str, limits: Limits) -> Result<Value> {
    let block = parse(text, limits)?.into_iter().map(|statement| match statement {
        Statement::Expr(expr) => expr,
        other => panic!("{other:?} needs a database"),
    });
    evaluate_on(
        &Expr::Block(block.collect()),
        Budget::new(limits, Duration::from_secs(600), None),
    )
}

pub fn evaluate_on(expr: &Expr, budget: Budget) -> Result<Value> {
    Scope::new(&Nothing(budget), &Object::default()).eval(expr)
}

/// Checks lines of the form `expression => printed result` or `expression => ! part of the error`.
pub fn check_cases(cases: &str) {
    let failures = cases
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter_map(|line| {
            let (text, wanted) = line.split_once(" => ").expect(line);
            match (evaluate(text), wanted.strip_prefix("! ")) {
                (Ok(value), None) if value.to_string() == wanted => None,
                (Err(error), Some(part)) if error.message().contains(part) => None,
                (Ok(value), _) => Some(format!("{line}\n  but gives {value}")),
                (Err(error), _) => Some(format!("{line}\n  but fails: {error}")),
            }
        });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

struct Nothing(Budget);

impl Source for Nothing {
    fn budget(&self) -> &Budget {
        &self.0
    }

    fn now(&self) -> Timestamp {
        "2024-02-29T12:30:45Z".parse().unwrap()
    }

    fn record(&self, _: &RecordId, _: &Scope) -> Result<Value> {
        Ok(Value::None)
    }

    fn param(&self, _: &str, _: &Scope) -> Result<Option<Value>> {
        Ok(None)
    }

    fn function(&self, name: &str, _: &Scope) -> Result<Arc<DefineFunction>> {
        Err(Error::not_found("Function", name))
    }

    fn select(&self, _: &Arc<Select>, _: &Scope) -> Result<Value> {
        Err(Error::invalid("SELECT needs a database"))
    }

    fn command(&self, _: &Command, _: &Scope) -> Result<Value> {
        Err(Error::invalid("This statement needs a database"))
    }
}
