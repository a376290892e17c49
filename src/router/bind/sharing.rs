//! Decides whether a plan can be evaluated without knowing who asks.
//!
//! Its own rule and WHERE have been folded, so the user's answers are in them already. What remains is
//! the rules of the tables that its links and subqueries read. Those are answered here, for the rows
//! that the plan will come to. In a chat, "reactions of this channel's messages" is answered by the
//! same yes or no as the messages themselves.

use crate::catalog::Table;
use crate::error::Result;
use crate::execute::{AnsweredRule, Runner};
use crate::plan::applies::{Apply, applies};
use crate::plan::{Selection, Tables};
use crate::query::syntax::{Action, Columns, Expr, Select};
use crate::query::{Inputs, Scope, Source};
use crate::value::Value;

/// The user's answers to the rules that the plan is expected to meet, or `None` if it cannot be shared
/// between users. A plan that meets no further rule is shared with no answers at all.
pub fn answers(
    select: &Select,
    selection: &Selection,
    runner: &Runner,
    scope: &Scope,
) -> Result<Option<Vec<AnsweredRule>>> {
    let check = IdentityCheck { runner, scope };
    if selection
        .key_ranges(runner.visibility(&selection.table, scope))
        .is_nothing()
    {
        return Ok(Some(Vec::new()));
    }
    let mut own_parts = [&*selection.rule.residual, &selection.filter]
        .into_iter()
        .chain(select.output_clauses());
    if own_parts.any(|part| check.is_read_by(part)) || check.is_read_by_fields(&selection.table, &selection.columns) {
        return Ok(None);
    }
    let pins = selection.pins(runner, scope)?;
    let found = applies(runner, select, Some(&selection.filter), &selection.table, &pins, scope);
    let mut all = Vec::new();
    found.iter().for_each(|apply| apply.walk(&mut |apply| all.push(apply)));

    let mut answers: Vec<AnsweredRule> = Vec::new();
    for Apply {
        table, pins, columns, ..
    } in all
    {
        let needs_role = table.mirror.is_some() && runner.applies_grants(scope);
        if needs_role || check.is_read_by_fields(table, columns) {
            return Ok(None);
        }
        let written = table.rule(Action::Select).condition();
        if !runner.visibility(table, scope).filtered || !written.is_some_and(|rule| check.is_read_by(rule)) {
            continue;
        }
        let rule = runner.select_rule(table, pins.clone(), scope)?;
        // A rule that still holds a list, such as `channel IN [my channels]`, would differ for each user
        // anyway. And as a part of the key, each change of the list would make every row be evaluated again.
        let has_list = table.select_rule_has_subquery()
            && rule
                .residual
                .contains(|part| matches!(part, Expr::Value(Value::Array(_))));
        if has_list || check.is_read_by(&rule.residual) {
            return Ok(None);
        }
        if !answers
            .iter()
            .any(|known| known.space == table.space && known.rule == rule)
        {
            answers.push(AnsweredRule {
                space: table.space,
                rule,
            });
        }
    }
    Ok(Some(answers))
}

struct IdentityCheck<'a> {
    runner: &'a Runner<'a>,
    scope: &'a Scope<'a>,
}

impl IdentityCheck<'_> {
    fn is_read_by(&self, expr: &Expr) -> bool {
        Inputs::of(expr, &|name| self.runner.function(name, &self.scope.for_rule()).ok()).reads_identity()
    }

    /// Whether it is read by the field rules and computed fields that these columns call for.
    fn is_read_by_fields(&self, table: &Table, columns: &Columns) -> bool {
        let visibility = self.runner.visibility(table, self.scope);
        if visibility.shows_stored_columns(columns) {
            return false;
        }
        let restricted = table.restricted().filter(|_| visibility.filtered);
        let rules = restricted.filter_map(|field| field.permissions.rule(Action::Select).condition());
        let computed = table.computed().filter_map(|field| field.computed.as_ref());
        rules.chain(computed).any(|expr| self.is_read_by(expr))
    }
}
