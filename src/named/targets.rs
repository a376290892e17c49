//! Keeps a named query's caller from choosing its table, or many rows where its author meant one.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Cause, Error, Result, bail};
use crate::query::parse_record_id;
use crate::query::syntax::{Command, Expr};
use crate::value::{Object, RecordId, Text, Value};

/// The parameters that have a part in what stands after FROM, UPDATE or the like.
pub(super) struct Targets(BTreeSet<Text>);

impl Targets {
    /// Fails if a parameter stands there alone, since it could then be a row of any table.
    pub fn of<'a>(statements: impl Iterator<Item = &'a Expr>, parameters: &BTreeSet<Text>) -> Result<Self> {
        // Each variable that holds a caller's value as it came, with that value's parameter.
        let mut sources: BTreeMap<&Text, &Text> = parameters.iter().map(|name| (name, name)).collect();
        let mut targets = Vec::new();
        for statement in statements {
            statement.walk(&mut |expr| {
                let (variable, value) = match expr {
                    Expr::Select(select) => return targets.extend(&select.from),
                    Expr::Command(command) if let Command::Write(write) = &**command => {
                        return targets.extend(&write.targets);
                    }
                    Expr::Let(variable, parts) if let (None, value) = &**parts => (variable, value),
                    Expr::For(variable, parts) => (variable, &parts[0]),
                    _ => return,
                };
                if let Expr::Param(name) = value
                    && let Some(parameter) = sources.get(name).copied()
                {
                    sources.insert(variable, parameter);
                }
            });
        }

        let mut used = BTreeSet::new();
        for target in targets {
            if let Expr::Param(name) = target
                && sources.contains_key(name)
            {
                bail!("A caller could make `${name}` a row of any table. Say which, as in `<record<issue>> ${name}`");
            }
            target.walk(&mut |part| {
                if let Expr::Param(name) = part {
                    used.extend(sources.get(name).map(|parameter| (*parameter).clone()));
                }
            });
        }
        Ok(Self(used))
    }

    pub fn check(&self, values: &Object) -> Result<()> {
        for (name, value) in values.iter() {
            let mut is_refused = |part: &Value| match part {
                Value::Table(_) | Value::Closure(_) => true,
                Value::Record(id, _) => is_range(id),
                // A cast would make an id of it. Elsewhere it stays text.
                Value::String(text) => self.0.contains(name) && parse_record_id(text).is_some_and(|id| is_range(&id)),
                _ => false,
            };
            if value.any_part(&mut is_refused) {
                let message = format_args!("`{name:.100}` cannot hold a table, a range of ids or a function");
                return Err(Error::new(Cause::InvalidParams, message));
            }
        }
        Ok(())
    }
}

fn is_range(id: &RecordId) -> bool {
    matches!(id.key(), Value::Range(_))
}
