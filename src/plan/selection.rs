//! The bottom of every plan: the rows of one table that a caller may see and that pass a condition.
//!
//! The rule is a barrier. It runs first, on the stored row, so no expression of the user's ever meets
//! a hidden row. Only plain comparisons pass it, to choose an index.

use std::borrow::Cow;
use std::sync::Arc;

use super::grants::shield_from_indexes;
use crate::catalog::Table;
use crate::catalog::visibility::Visibility;
use crate::error::Result;
use crate::query::syntax::{Columns, Expr, Operator};
use crate::query::{KeyRanges, Kind, KnownFields, Pin, Scope, Term, Test, fold};
use crate::value::{Object, Text, Value};

/// What planning needs to know of the catalog and of the caller.
pub trait Tables {
    fn table(&self, name: &str) -> Result<Arc<Table>>;
    fn find_table(&self, name: &str) -> Result<Option<Arc<Table>>>;
    /// Every table of the caller's database.
    fn all_tables(&self) -> Vec<Arc<Table>>;
    fn visibility<'t>(&self, table: &'t Table, scope: &Scope) -> Visibility<'t>;
    /// The table's select rule for rows with these values, with all that they decide worked out.
    fn select_rule(&self, table: &Table, pins: Vec<Pin>, scope: &Scope) -> Result<RowRule>;
    /// Whether PostgreSQL's grants and policies decide what the scope sees of the mirrors.
    fn applies_grants(&self, scope: &Scope) -> bool;
    /// Fails if those grants keep the scope from one of these columns.
    fn check_grant(&self, table: &Table, columns: &Columns, scope: &Scope) -> Result<()>;
}

/// A table's rule, as far as it is left to be evaluated on each row.
#[derive(Clone, Debug, PartialEq)]
pub struct RowRule {
    pub residual: Arc<Expr>,
    /// The residual is only right for rows with exactly these values.
    pub pins: Vec<Pin>,
}

impl RowRule {
    pub fn for_all_rows(rule: impl Into<Arc<Expr>>) -> Self {
        Self {
            residual: rule.into(),
            pins: Vec::new(),
        }
    }

    /// A stored row without the columns that PostgreSQL's grants hide. Computed fields see only what is left.
    pub fn granted_part<'a>(&self, stored: &'a Object) -> Cow<'a, Object> {
        match &*self.residual {
            Expr::Policies(policies) if policies.granted != Columns::All => {
                let granted = stored.iter().filter(|(name, _)| policies.granted.includes(name));
                Cow::Owned(granted.cloned().collect())
            }
            _ => Cow::Borrowed(stored),
        }
    }

    /// These stored columns, and those that PostgreSQL's policies test.
    pub fn with_tested(&self, columns: Columns) -> Columns {
        match &*self.residual {
            Expr::Policies(policies) => columns.and(&policies.tested),
            _ => columns,
        }
    }
}

#[derive(Debug)]
pub struct Selection {
    pub table: Arc<Table>,
    pub rule: RowRule,
    /// WHERE, folded.
    pub filter: Expr,
    /// What the rest of the plan reads of each row.
    pub columns: Columns,
}

/// How a row stands to a rule's pins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum PinMatch {
    Identical,
    /// WHERE may take it for the pinned value, but a rule may not: `1.0` for `1`.
    Alike,
    Different,
}

impl Selection {
    pub fn new(
        tables: &dyn Tables,
        table: Arc<Table>,
        filter: Option<&Expr>,
        columns: Columns,
        scope: &Scope,
    ) -> Result<Self> {
        let mut selection = Self::under(tables, Expr::TRUE, table, filter, scope)?;
        selection.rule = tables.select_rule(&selection.table, selection.pins(tables, scope)?, scope)?;
        selection.columns = columns;
        Ok(selection)
    }

    /// With a folded rule that is not the one for SELECT.
    pub fn under(
        tables: &dyn Tables,
        rule: Expr,
        table: Arc<Table>,
        filter: Option<&Expr>,
        scope: &Scope,
    ) -> Result<Self> {
        let filter = match filter {
            Some(filter) => shield_from_indexes(tables, &table, fold(filter, scope, &*table)?, scope)?,
            None => Expr::TRUE,
        };
        Ok(Self {
            table,
            rule: RowRule::for_all_rows(rule),
            filter,
            columns: Columns::All,
        })
    }

    /// The stored fields to which WHERE gives one value.
    pub fn pins(&self, tables: &dyn Tables, scope: &Scope) -> Result<Vec<Pin>> {
        let mut pins = Vec::new();
        if !tables.visibility(&self.table, scope).filtered {
            return Ok(pins);
        }
        for term in self.filter.conjuncts() {
            if let Expr::Binary(Operator::Equal | Operator::Exact, pair) = term
                && let [field, Expr::Value(value)] = &**pair
                && let Some(path) = field.field_names()
                && can_pin(value)
                && is_stored_path(tables, &self.table, &path)?
            {
                pins.push(Pin {
                    path: path.into(),
                    value: value.clone().unmarked(),
                });
            }
        }
        Ok(pins)
    }

    /// The row as the caller may see it, if it passes the rule and then WHERE.
    pub fn admit(&self, tables: &dyn Tables, stored: &Object, scope: &Scope) -> Result<Option<Value>> {
        let pin_match = self.match_pins(stored, scope)?;
        if pin_match == PinMatch::Different {
            return Ok(None);
        }
        let Some(row) = self.apply_rule(tables, stored, pin_match, scope)? else {
            return Ok(None);
        };
        let passes = scope.on(&row).test(&self.filter)?;
        Ok(passes.then_some(row))
    }

    /// The row as the caller may see it, whatever WHERE says.
    pub fn see(&self, tables: &dyn Tables, stored: &Object, scope: &Scope) -> Result<Option<Value>> {
        self.apply_rule(tables, stored, self.match_pins(stored, scope)?, scope)
    }

    /// The columns of a row that is known to pass the rule, as the caller may see them.
    pub fn visible_part(&self, tables: &dyn Tables, stored: &Object, scope: &Scope) -> Result<Value> {
        let granted = self.rule.granted_part(stored);
        tables
            .visibility(&self.table, scope)
            .columns(&granted, &self.columns, scope)
    }

    fn apply_rule(
        &self,
        tables: &dyn Tables,
        stored: &Object,
        pin_match: PinMatch,
        scope: &Scope,
    ) -> Result<Option<Value>> {
        let visibility = tables.visibility(&self.table, scope);
        let is_allowed = if pin_match == PinMatch::Identical {
            visibility.allows(&self.rule.residual, stored, scope)?
        } else {
            let rule = tables.select_rule(&self.table, Vec::new(), scope)?;
            visibility.allows(&rule.residual, stored, scope)?
        };
        if is_allowed {
            self.visible_part(tables, stored, scope).map(Some)
        } else {
            Ok(None)
        }
    }

    fn match_pins(&self, stored: &Object, scope: &Scope) -> Result<PinMatch> {
        let mut worst = PinMatch::Identical;
        for pin in &self.rule.pins {
            let linked;
            let value = match &pin.path[..] {
                [name] => stored.field(name),
                path => {
                    linked = scope.for_rule().on(&stored.clone().into()).eval(&Expr::path(path))?;
                    &linked
                }
            };
            if value.is_identical(&pin.value) {
                continue;
            }
            if !Test::Equals(pin.value.clone()).passes(value) {
                return Ok(PinMatch::Different);
            }
            worst = PinMatch::Alike;
        }
        Ok(worst)
    }

    /// Covers the stored rows that may be admitted.
    pub fn key_ranges(&self, visibility: Visibility) -> KeyRanges {
        visibility.key_ranges(&self.rule.residual, &self.filter)
    }

    /// The stored columns whose change can alter what a row gives.
    pub fn stored_columns(&self, visibility: Visibility) -> Columns {
        self.rule.with_tested(visibility.columns_behind(&self.columns))
    }

    /// Covers the rows that one of two selections of a table may admit, or evaluate, otherwise than the other.
    pub fn difference(old: &Self, new: &Self, visibility: Visibility) -> KeyRanges {
        if old.rule.pins != new.rule.pins {
            return KeyRanges::any([old.key_ranges(visibility), new.key_ranges(visibility)]);
        }
        let for_rule = |term: &Term| visibility.serves_rule(term);
        let for_filter = |term: &Term| visibility.serves_filter(term);
        let (old_rule, new_rule) = (&*old.rule.residual, &*new.rule.residual);
        let either_rule = KeyRanges::any([KeyRanges::of(old_rule, &for_rule), KeyRanges::of(new_rule, &for_rule)]);
        let either_filter = KeyRanges::any([
            KeyRanges::of(&old.filter, &for_filter),
            KeyRanges::of(&new.filter, &for_filter),
        ]);
        KeyRanges::any([
            KeyRanges::of_difference(old_rule, new_rule, &for_rule).and(either_filter),
            KeyRanges::of_difference(&old.filter, &new.filter, &for_filter).and(either_rule),
        ])
    }

    /// Whether the rule or WHERE can leave a row out.
    pub fn narrows(&self) -> bool {
        !(passes_all(&self.filter) && passes_all(&self.rule.residual))
    }
}

fn passes_all(condition: &Expr) -> bool {
    *condition == Expr::TRUE || matches!(condition, Expr::Or(branches) if branches.iter().any(passes_all))
}

/// A hidden field reads as NONE, and a container may lose hidden parts. With any other value, what
/// WHERE sees is what is stored.
pub(super) fn can_pin(value: &Value) -> bool {
    matches!(
        value,
        Value::Bool(_) | Value::Int(_) | Value::String(_) | Value::Typed(_) | Value::Uuid(..) | Value::Record(..)
    )
}

/// Whether a path goes only through declared links, and ends at a field that is not computed.
fn is_stored_path(tables: &dyn Tables, table: &Table, path: &[Text]) -> Result<bool> {
    if table.is_computed(&path[0]) {
        return Ok(false);
    }
    if path.len() == 1 {
        return Ok(true);
    }
    let Some(Kind::Record(targets)) = table.kind_at(&path[..1]) else {
        return Ok(false);
    };
    let [target] = &targets[..] else { return Ok(false) };
    match tables.find_table(target)? {
        Some(target) => is_stored_path(tables, &target, &path[1..]),
        None => Ok(false),
    }
}

/// All that a stored row says of itself. Computed fields are not known until they are worked out.
pub fn known_from_row(table: &Table, stored: &Object) -> KnownFields {
    let names: Vec<Text> = match table.select_rule_columns() {
        Columns::Only(names) => names.iter().cloned().chain(["id".into()]).collect(),
        Columns::All => stored.iter().map(|(name, _)| name.clone()).collect(),
    };
    let pin = |name: Text| Pin {
        value: stored.field(&name).clone(),
        path: [name].into(),
    };
    KnownFields::new(
        names
            .into_iter()
            .filter(|name| !table.is_computed(name))
            .map(pin)
            .collect(),
    )
}
