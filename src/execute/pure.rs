//! Evaluates what an index holds. That must follow from the row alone, or the entry could not be found again.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::budget::Budget;
use crate::error::{Result, bail};
use crate::query::syntax::{Command, DefineFunction, Expr, Select};
use crate::query::{Inputs, Scope, Source};
use crate::value::{Limits, Object, RecordId, Value};

const TIME_FOR_A_ROW: Duration = Duration::from_secs(5);

/// A path may still turn out to lead through a link, which is an error then.
pub fn is_pure(expr: &Expr) -> bool {
    let inputs = Inputs::of(expr, &|_| None);
    let is_steady = !inputs.clock && inputs.random.is_none() && !inputs.slow;
    let reads_more = expr.contains(|part| {
        matches!(
            part,
            Expr::Select(_) | Expr::Command(_) | Expr::Custom(..) | Expr::Search(_)
        )
    });
    is_steady && !reads_more && inputs.params.iter().all(|(name, _)| name == "this")
}

pub fn eval(expr: &Expr, row: &Value) -> Result<Value> {
    let source = OnlyTheRow(Budget::new(Limits::default(), TIME_FOR_A_ROW, None));
    Scope::new(&source, &Object::default()).on(row).eval(expr)
}

struct OnlyTheRow(Budget);

impl Source for OnlyTheRow {
    fn budget(&self) -> &Budget {
        &self.0
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn record(&self, _: &RecordId, _: &Scope) -> Result<Value> {
        bail!("it goes through a link. Copy the value into this table, or index the linked table")
    }

    fn param(&self, _: &str, _: &Scope) -> Result<Option<Value>> {
        Ok(None)
    }

    fn function(&self, name: &str, _: &Scope) -> Result<Arc<DefineFunction>> {
        bail!("it calls fn::{name}")
    }

    fn select(&self, _: &Arc<Select>, _: &Scope) -> Result<Value> {
        bail!("it has a subquery")
    }

    fn command(&self, _: &Command, _: &Scope) -> Result<Value> {
        bail!("it has a statement")
    }
}
