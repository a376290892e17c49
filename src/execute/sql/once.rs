//! Answers a query in SQL once.

use super::machine::Machine;
use crate::clock;
use crate::error::{Error, Result};
use crate::execute::{Caller, Clock, Runner, Settings};
use crate::object;
use crate::query::syntax::Sql;
use crate::sql::{Request, Shape, Viewpoint};
use crate::store::View;
use crate::value::{Object, Value};

/// `{columns, rows, versionstamp}`
pub fn query(sql: &Sql, view: &View, caller: &Caller, settings: &Settings) -> Result<Object> {
    if view.definitions().is_user_held(&caller.identity) {
        return Err(Error::held());
    }
    let budget = settings.budget_of(caller);
    let viewpoint = Viewpoint::of(view.definitions(), &caller.place, &caller.identity)?;
    let Request { block, args, shape } = viewpoint.prepare(sql, &caller.identity, &budget)?;

    let runner = Runner::watching(view, caller, settings, &budget, Clock::Fixed(clock::now()));
    let machine = Machine::new(&runner);
    let answers = machine.answers(&block, &args)?;
    let mut rows = Vec::new();
    let mut weight = 0;
    machine.rows(&block.body, &answers, &mut |row| {
        let value = shape.value(&row, &budget)?;
        weight += value.weight();
        if weight > settings.transaction_size {
            return Err(Error::limit(
                "The result is too large to send",
                "limits.transaction_size",
            ));
        }
        rows.push((Shape::position(&row)?, value));
        Ok(())
    })?;
    rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    Ok(object! {
        "columns" => shape.describe(),
        "rows" => rows.into_iter().map(|(_, row)| row).collect::<Value>(),
        "versionstamp" => view.versionstamp(),
    })
}
