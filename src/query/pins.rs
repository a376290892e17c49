//! Decides the parts of a rule that only depend on fields whose values are already known.
//!
//! `WHERE channel = channel:7` *pins* the field `channel`. The rule `channel IN (my channels)` then has
//! one answer for all of the query's rows, and what is left of it no longer says who is asking.

use super::syntax::{Expr, FieldPath, Operator, RowPaths};
use super::{Inputs, Scope, Search};
use crate::error::{Result, unless_row_fails};
use crate::value::{Object, RecordId, Text, Value};

/// A field that has the same value in every row in question.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub path: FieldPath,
    pub value: Value,
}

/// What is known of a row.
pub struct KnownFields {
    pins: Vec<Pin>,
    /// The pins, laid out as a row.
    row: Value,
}

impl KnownFields {
    pub fn new(mut pins: Vec<Pin>) -> Self {
        // If `room` is known, `room.owner` is read through it.
        pins.sort_by(|a, b| a.path.cmp(&b.path));
        pins.dedup_by(|later, earlier| later.path.starts_with(&earlier.path));
        let row = pins
            .iter()
            .fold(Value::None, |row, pin| with_value(row, &pin.path, &pin.value));
        Self { pins, row }
    }

    /// Says whose row it is, so that a mirror's values are compared as its own.
    #[must_use]
    pub fn in_table(mut self, table: &Text) -> Self {
        if self.row.field("id").is_none() {
            self.row = with_value(self.row, &["id".into()], &RecordId::unknown_in(table).into());
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.pins.is_empty()
    }

    fn pin_of(&self, path: &[Text]) -> Option<&Pin> {
        self.pins.iter().find(|pin| path.starts_with(&pin.path))
    }

    /// The value at a path, if the pins settle it.
    pub fn value(&self, path: &[Text], scope: &Scope) -> Result<Option<(Value, &Pin)>> {
        let Some(pin) = self.pin_of(path) else { return Ok(None) };
        let value = unless_row_fails(scope.on(&self.row).eval(&Expr::path(path)))?;
        Ok(value.map(|value| (value, pin)))
    }

    /// The rule for rows with these values, and the pins that this rests on. `fold` is called on each
    /// term of its ANDs and ORs that is not cut short.
    pub fn simplify(
        &self,
        rule: &Expr,
        scope: &Scope,
        fold: &dyn Fn(&Expr) -> Result<Expr>,
    ) -> Result<(Expr, Vec<Pin>)> {
        let mut used = Vec::new();
        let simplified = map_terms(rule, &mut |term| {
            scope.source.set_search(self.search_of(term, scope)?);
            let decided =
                fold(term).and_then(|folded| map_terms(&folded, &mut |term| self.decide(term, scope, &mut used)));
            scope.source.set_search(None);
            decided
        })?;
        Ok((simplified, used))
    }

    /// For `channel IN (SELECT …)`: the list, and the one value of it that matters.
    fn search_of(&self, term: &Expr, scope: &Scope) -> Result<Option<Search>> {
        if let Expr::Binary(Operator::In | Operator::NotIn, pair) = term
            && let [field, Expr::Select(list)] = &**pair
            && let Some(path) = field.field_names()
            && let Some((value, _)) = self.value(&path, scope)?
        {
            return Ok(Some(Search {
                list: list.clone(),
                value,
            }));
        }
        Ok(None)
    }

    /// Whether a term reads the row, and only known fields of it.
    pub fn decides(&self, term: &Expr) -> bool {
        self.pins_of(term).is_some()
    }

    fn pins_of(&self, term: &Expr) -> Option<Vec<&Pin>> {
        let read = RowPaths::of(term);
        if read.is_whole || read.paths.is_empty() {
            return None;
        }
        read.paths.iter().map(|path| self.pin_of(path)).collect()
    }

    /// Evaluates a term if it reads only known fields.
    fn decide(&self, term: &Expr, scope: &Scope, used: &mut Vec<Pin>) -> Result<Expr> {
        let Some(pins) = self.pins_of(term) else {
            return Ok(term.clone());
        };
        if !Inputs::of(term, &|name| scope.source.function(name, scope).ok()).is_steady(scope.source) {
            return Ok(term.clone());
        }
        // A term that fails is left as it is, so that it fails for just the rows that reach it.
        let Some((value, false)) = unless_row_fails(scope.on(&self.row).eval_statement(term))? else {
            return Ok(term.clone());
        };
        for pin in pins {
            if !used.contains(pin) {
                used.push(pin.clone());
            }
        }
        Ok(Expr::Value(value.is_truthy().into()))
    }
}

/// Replaces each term of nested ANDs and ORs, and drops what a constant makes needless.
fn map_terms(condition: &Expr, replace: &mut dyn FnMut(&Expr) -> Result<Expr>) -> Result<Expr> {
    let (terms, deciding, chain): (_, _, fn(Vec<Expr>) -> Expr) = match condition {
        Expr::And(terms) => (terms, false, Expr::And),
        Expr::Or(terms) => (terms, true, Expr::Or),
        _ => return replace(condition),
    };
    let mut kept = Vec::new();
    for term in terms {
        match map_terms(term, replace)? {
            // The terms before it stay, since they may fail.
            Expr::Value(value) if value.is_truthy() == deciding => {
                kept.push(Expr::Value(deciding.into()));
                break;
            }
            Expr::Value(_) => {}
            other => kept.push(other),
        }
    }
    Ok(match kept.len() {
        0 => Expr::Value((!deciding).into()),
        1 => kept.remove(0),
        _ => chain(kept),
    })
}

fn with_value(row: Value, path: &[Text], value: &Value) -> Value {
    let Some((name, rest)) = path.split_first() else {
        return value.clone();
    };
    let mut fields = match row {
        Value::Object(fields) => fields,
        _ => Object::default(),
    };
    let inner = fields.remove(name).unwrap_or_default();
    fields.insert(name.clone(), with_value(inner, rest, value));
    fields.into()
}
