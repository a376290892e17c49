//! Which definitions a query can reach, and which parts of an identity they and it can read.

use std::collections::BTreeSet;

use super::{Actor, Catalog, Class, Entry, Identity, Place, Table};
use crate::query::syntax::{Action, Rule};
use crate::query::{Inputs, PROTECTED_PARAMS};
use crate::value::{Text, Value};

pub struct Footprint {
    /// Of the query, and of the rules and computed fields that it is known to run.
    pub inputs: Inputs,
    /// Also of those that it may come to through a link.
    pub possible: Inputs,
    pub identity_parts: IdentityParts,
    /// It may read a mirror under PostgreSQL's policies, which are a definition of their own.
    pub meets_policies: bool,
}

/// The parts of an identity that a result may depend on. Those who agree on them may share it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IdentityParts(BTreeSet<(Text, Option<Text>)>);

impl Footprint {
    /// `query` is the inputs of a query on `table`. `filtered` says whether rules apply.
    pub fn of(catalog: &Catalog, place: &Place, table: &str, query: Inputs, filtered: bool) -> Self {
        let applies_policies = filtered && catalog.schema(place).is_some_and(|schema| schema.applies_permissions);
        let mut meets_policies = false;
        let mut add = |inputs: &mut Inputs, table: &Table| {
            let functions = |name: &str| catalog.function(place, name);
            if applies_policies && table.mirror.is_some() {
                meets_policies = true;
                // The whole token stands for the role and the settings too.
                inputs.params.insert(("token".into(), None));
            }
            if filtered {
                let field_rules = table.restricted().map(|field| field.permissions.rule(Action::Select));
                let rules = field_rules.chain([table.rule(Action::Select)]);
                for condition in rules.filter_map(Rule::condition) {
                    inputs.add(condition, &functions);
                }
            }
            for expr in table.computed().flat_map(|field| &field.computed) {
                inputs.add(expr, &functions);
            }
        };
        let mut inputs = query;
        let mut visited = BTreeSet::new();
        inputs.tables.insert(table.into());
        while let Some(name) = inputs.tables.difference(&visited).next().cloned() {
            if let Some(table) = catalog.table(place, &name) {
                add(&mut inputs, table);
            }
            visited.insert(name);
        }
        let mut everything = inputs.clone();
        if inputs.records {
            // A link may lead to any table.
            for table in catalog.tables(place) {
                add(&mut everything, table);
            }
        }
        for (_, entry) in catalog.entries(place, Class::Param) {
            if filtered
                && let Entry::Param(param) = entry
                && let Some(condition) = param.permission.condition()
            {
                everything.add(condition, &|name| catalog.function(place, name));
            }
        }
        Self {
            inputs,
            identity_parts: IdentityParts::of(&everything),
            possible: everything,
            meets_policies,
        }
    }
}

impl IdentityParts {
    pub fn of(inputs: &Inputs) -> Self {
        let mut parts = BTreeSet::new();
        for (name, field) in &inputs.params {
            if matches!(name.as_str(), "token" | "session") {
                parts.insert((name.clone(), field.clone()));
            } else if PROTECTED_PARAMS.contains(&name.as_str()) {
                // A field of `$auth` is data, and data is never part of who someone is.
                parts.insert((name.clone(), None));
            }
        }
        Self(parts)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other
            .0
            .iter()
            .all(|part| self.0.contains(part) || self.0.contains(&(part.0.clone(), None)))
    }

    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Those parts of this identity, and whether rules apply to it.
    pub fn project(&self, identity: &Identity, place: &Place) -> Value {
        let part = |(name, field): &(Text, Option<Text>)| {
            let value = identity.param(name, place).unwrap_or_default();
            Value::from(vec![
                name.clone().into(),
                field.clone().into(),
                field.as_ref().map_or(&value, |field| value.field(field)).clone(),
            ])
        };
        let class = match identity.actor {
            Actor::System { .. } => "system",
            Actor::Guest | Actor::Record { .. } | Actor::Role { .. } => "filtered",
        };
        // The same claims give another role or other settings at another provider, and a guest has them with no token.
        let reads_whole_token = self.0.contains(&("token".into(), None));
        let postgres = identity.postgres.as_ref().filter(|_| reads_whole_token);
        [class.into()]
            .into_iter()
            .chain(self.0.iter().map(part))
            .chain(postgres.map(|user| user.describe()))
            .collect()
    }
}
