//! Gives a plan its table's select rule, and follows links under theirs.

use std::sync::{Arc, LazyLock};

use super::{Runner, Trace};
use crate::catalog::visibility::Visibility;
use crate::catalog::{Space, Table};
use crate::error::Result;
use crate::plan::{RowRule, Tables, known_from_row};
use crate::query::syntax::{Action, Columns, Expr};
use crate::query::{KnownFields, Pin, Scope};
use crate::value::{RecordId, Value};

static ALWAYS: LazyLock<Arc<Expr>> = LazyLock::new(|| Expr::TRUE.into());

/// A table's select rule with a user's answers put in, for an evaluation that is not told who the user is.
#[derive(Debug)]
pub struct AnsweredRule {
    pub space: Space,
    pub rule: RowRule,
}

/// A table's select rule, and the revision of the transaction and the reads that it rests on.
pub(super) struct FoldedRule {
    space: Space,
    revision: usize,
    rule: Arc<Expr>,
    reads: Trace,
}

impl Tables for Runner<'_> {
    fn table(&self, name: &str) -> Result<Arc<Table>> {
        // A plan for a held table would go by its old columns.
        let table = Runner::table(self, name)?;
        self.refuse_held(&table)?;
        Ok(table)
    }

    fn find_table(&self, name: &str) -> Result<Option<Arc<Table>>> {
        Runner::find_table(self, name)
    }

    fn all_tables(&self) -> Vec<Arc<Table>> {
        self.rows.catalog().tables(&self.caller.place).cloned().collect()
    }

    fn visibility<'t>(&self, table: &'t Table, scope: &Scope) -> Visibility<'t> {
        Visibility::new(table, &self.caller.identity, scope, self.on_error)
    }

    fn select_rule(&self, table: &Table, pins: Vec<Pin>, scope: &Scope) -> Result<RowRule> {
        let visibility = self.visibility(table, scope);
        if !visibility.filtered {
            return Ok(RowRule::for_all_rows(ALWAYS.clone()));
        }
        if self.has_policies(table, scope) {
            return self.folded_rule(visibility, scope).map(RowRule::for_all_rows);
        }
        if pins.is_empty() || table.rule(Action::Select).condition().is_none() {
            return self.rule_for(visibility, &KnownFields::new(pins), scope);
        }
        let id_pin = pins.iter().find(|pin| *pin.path == ["id"]);
        match id_pin {
            // The id settles every field. Reading them pays only for a result that is kept and shared.
            Some(
                pin @ Pin {
                    value: Value::Record(id, _),
                    ..
                },
            ) if self.is_tracing() && id.table() == table.name() => {
                let columns = visibility.columns_behind(&Columns::named([]));
                let residual = match self.stored_columns(table, id, || columns)? {
                    Some(stored) => {
                        self.rule_for(visibility, &known_from_row(table, &stored), scope)?
                            .residual
                    }
                    None => Expr::Value(false.into()).into(),
                };
                Ok(RowRule {
                    residual,
                    pins: vec![pin.clone()],
                })
            }
            _ => self.rule_for(visibility, &KnownFields::new(pins).in_table(table.name()), scope),
        }
    }

    fn applies_grants(&self, scope: &Scope) -> bool {
        self.is_under_postgres(scope)
    }

    fn check_grant(&self, table: &Table, columns: &Columns, scope: &Scope) -> Result<()> {
        if self.has_policies(table, scope) {
            self.require_grant(table, columns)?;
        }
        Ok(())
    }
}

impl Runner<'_> {
    /// The select rule for rows of which this is known.
    fn rule_for(&self, visibility: Visibility, known: &KnownFields, scope: &Scope) -> Result<RowRule> {
        let (residual, pins) = if let Some((answered, mut pins)) = self.answered_rule(visibility, known, scope)? {
            let (residual, more) = visibility.simplify_folded(answered, known, scope)?;
            pins.extend(more);
            (residual, pins)
        } else if known.is_empty() {
            return self.folded_rule(visibility, scope).map(RowRule::for_all_rows);
        } else if self.is_tracing() {
            // Folding it term by term reads only what these rows need, so the result depends on less.
            visibility.fold_select_rule(known, scope)?
        } else {
            visibility.simplify_folded(&*self.folded_rule(visibility, scope)?, known, scope)?
        };
        let residual = if residual == Expr::TRUE {
            ALWAYS.clone()
        } else {
            residual.into()
        };
        Ok(RowRule { residual, pins })
    }

    /// A rule that was answered for rows like these, and the pins that show that they are.
    fn answered_rule(
        &self,
        visibility: Visibility,
        known: &KnownFields,
        scope: &Scope,
    ) -> Result<Option<(&Expr, Vec<Pin>)>> {
        'rules: for AnsweredRule { rule, .. } in self.answers_for(visibility.table) {
            let mut proof = Vec::new();
            for required in &rule.pins {
                match known.value(&required.path, &scope.for_rule())? {
                    Some((value, pin)) if value.is_identical(&required.value) => proof.push(pin.clone()),
                    _ => continue 'rules,
                }
            }
            return Ok(Some((&rule.residual, proof)));
        }
        Ok(None)
    }

    fn answers_for(&self, table: &Table) -> impl Iterator<Item = &AnsweredRule> {
        let space = table.space;
        self.answers
            .into_iter()
            .flatten()
            .filter(move |answered| answered.space == space)
    }

    /// The table's folded select rule, worked out once for as long as nothing is written.
    fn folded_rule(&self, visibility: Visibility, scope: &Scope) -> Result<Arc<Expr>> {
        let space = visibility.table.space;
        let revision = self.revision();
        if let Some(folded) = self
            .rules
            .borrow()
            .iter()
            .find(|rule| rule.space == space && rule.revision == revision)
        {
            self.replay(&folded.reads);
            return Ok(folded.rule.clone());
        }
        let (rule, reads) = self.traced(|| {
            if self.has_policies(visibility.table, scope) {
                self.policy_rule(visibility.table)
            } else {
                visibility.fold_rule(Action::Select, scope)
            }
        });
        self.replay(&reads);
        let rule = Arc::new(rule?);
        let mut rules = self.rules.borrow_mut();
        rules.retain(|folded| folded.revision == revision);
        rules.push(FoldedRule {
            space,
            revision,
            rule: rule.clone(),
            reads,
        });
        Ok(rule)
    }

    /// These columns of the row that a link leads to, as the caller may see them, or NONE.
    pub(super) fn follow_link(&self, id: &RecordId, columns: &Columns, scope: &Scope) -> Result<Value> {
        if id.key().holds_unknown() {
            return Ok(Value::None);
        }
        let Some(table) = self.find_table(id.table())? else {
            return Ok(Value::None);
        };
        if self.has_policies(&table, scope) {
            return self.follow_link_under_policies(&table, id, columns, scope);
        }
        let visibility = self.visibility(&table, scope);
        let Some(stored) = self.stored_columns(&table, id, || visibility.columns_behind(columns))? else {
            return Ok(Value::None);
        };
        if visibility.filtered {
            // The rule that is folded once serves all rows, but would tie this one to every list in it.
            let is_worth_own_fold =
                self.answers_for(&table).next().is_some() || (self.is_tracing() && table.select_rule_has_subquery());
            let known = if is_worth_own_fold {
                known_from_row(&table, &stored)
            } else {
                KnownFields::new(Vec::new())
            };
            if !visibility.allows(&self.rule_for(visibility, &known, scope)?.residual, &stored, scope)? {
                return Ok(Value::None);
            }
        }
        visibility.columns(&stored, columns, scope)
    }

    fn follow_link_under_policies(
        &self,
        mirror: &Table,
        id: &RecordId,
        columns: &Columns,
        scope: &Scope,
    ) -> Result<Value> {
        self.require_grant(mirror, columns)?;
        let visibility = self.visibility(mirror, scope);
        let rule = RowRule::for_all_rows(self.folded_rule(visibility, scope)?);
        match self.stored_columns(mirror, id, || rule.with_tested(visibility.columns_behind(columns)))? {
            Some(stored) if visibility.allows(&rule.residual, &stored, scope)? => {
                visibility.columns(&rule.granted_part(&stored), columns, scope)
            }
            _ => Ok(Value::None),
        }
    }
}
