//! Compiles each policy by itself, to learn what it needs and whether it can be applied. It needs no mirrors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::bind::{Binder, Reader};
use super::error::{INSUFFICIENT_PRIVILEGE, sqlstate};
use super::optimize::{Optimizer, lookup_columns};
use super::plan::{Step, Steps};
use crate::budget::Budget;
use crate::catalog::postgres::{Mirror, Oid, Policy, Schema};
use crate::catalog::{KeyPart, Space, Table};
use crate::error::{Error, Result};
use crate::query::Kind;
use crate::query::syntax::DefineTable;
use crate::value::{Limits, Text};

const TIME_FOR_A_POLICY: Duration = Duration::from_secs(10);

/// A policy that closes its table to a role.
pub struct PolicyProblem {
    pub relation: Oid,
    pub policy: Text,
    pub role: Text,
    pub error: Error,
}

#[derive(Default)]
pub struct PolicyNeeds {
    /// Each is a table, and one that its policies read.
    pub reads: BTreeSet<(Oid, Oid)>,
    /// Each is a table, and the place of a column that policies look its rows up by.
    pub indexes: BTreeSet<(Oid, usize)>,
}

/// For the followed tables that these roles may read.
pub fn policy_problems(schema: &Schema, roles: &[&str]) -> Vec<PolicyProblem> {
    let mut problems = Vec::new();
    for (oid, role) in roles.iter().filter_map(|name| schema.role_named(name)) {
        for (table, relation) in schema
            .relations
            .iter()
            .filter(|(_, relation)| relation.mirror.is_some())
        {
            let mut grants = relation
                .columns
                .iter()
                .map(|column| &column.readers)
                .chain([&relation.readers]);
            if !role.is_under_policies(relation) || !grants.any(|readers| role.has_privilege(readers)) {
                continue;
            }
            for policy in relation.policies.iter().filter(|policy| role.is_among(&policy.roles)) {
                // PostgreSQL refuses such a query too.
                let is_ours = |error: &Error| sqlstate(error) != Some(INSUFFICIENT_PRIVILEGE);
                if let Some(error) = compile(schema, *table, policy, Reader::Role(oid)).err().filter(is_ours) {
                    problems.push(PolicyProblem {
                        relation: *table,
                        policy: policy.name.clone(),
                        role: role.name.clone(),
                        error,
                    });
                }
            }
        }
    }
    problems
}

/// For the policies of all tables, as if every table and column were followed.
pub fn policy_needs(schema: &Schema) -> PolicyNeeds {
    let mut whole = schema.clone();
    for (oid, relation) in whole
        .relations
        .iter_mut()
        .filter(|(_, relation)| relation.view.is_none())
    {
        let key = relation
            .mirror
            .take()
            .map_or_else(|| relation.primary_key.clone(), |mirror| mirror.key);
        relation.mirror = Some(Mirror {
            table: oid.to_string().into(),
            key,
            is_filtered: false,
        });
        for column in &mut relation.columns {
            column.field = Some(column.name.clone());
        }
    }
    let mut needs = PolicyNeeds::default();
    for (oid, relation) in &whole.relations {
        for policy in &relation.policies {
            let Ok((steps, tables)) = compile(&whole, *oid, policy, Reader::System) else {
                continue;
            };
            needs.reads.extend(tables.into_iter().map(|table| (*oid, table)));
            for (scan, column) in lookup_columns(&steps) {
                let mut columns = whole.relations[&scan.relation].columns.iter();
                let place = columns.position(|own| own.name == column.name);
                let is_whole_key = column.key_place.is_some() && scan.table.key_length == 1;
                needs
                    .indexes
                    .extend(place.filter(|_| !is_whole_key).map(|place| (scan.relation, place)));
            }
        }
    }
    // A table that a policy reads is under its own policies.
    let mut count = 0;
    while needs.reads.len() > count {
        count = needs.reads.len();
        let direct = needs.reads.clone();
        for (table, read) in &direct {
            let further = direct.range((*read, 0)..=(*read, Oid::MAX));
            needs.reads.extend(further.map(|(_, further)| (*table, *further)));
        }
    }
    needs
}

/// Gives the plan of a scan under this policy, and the tables that it reads.
fn compile(schema: &Schema, table: Oid, policy: &Policy, reader: Reader) -> Result<(Steps, BTreeSet<Oid>)> {
    let budget = Budget::new(Limits::default(), TIME_FOR_A_POLICY, None);
    let mirrors = |name: &Text| stand_in(schema, name);
    let mut binder = Binder::new(schema, &mirrors, reader, Text::default(), &budget);
    let scan = binder.under_policy(table, policy)?;
    let mut optimizer = Optimizer {
        schema,
        budget: &budget,
        width: binder.width,
    };
    let steps = optimizer.arranged(vec![Step::Scan(scan.into())], &[])?;
    Ok((steps, binder.tables_read))
}

/// A mirror with no rows and no indexes.
pub(super) fn stand_in(schema: &Schema, name: &Text) -> Option<Arc<Table>> {
    let (oid, relation) = schema.mirrored_as(name)?;
    let definition = DefineTable {
        name: name.clone(),
        ..DefineTable::default()
    };
    let mut table = Table::new(definition, Space(oid.into()));
    let fields = relation.columns.iter().filter_map(|column| column.field.clone());
    let types = &mut table.mirror_types;
    types.columns = fields.clone().map(|field| (field, None)).collect();
    types.kinds = fields.map(|field| (field, Kind::Any)).collect();
    let key = vec![KeyPart::Plain(Kind::Any); relation.mirror.as_ref()?.key.len()];
    types.keys = BTreeMap::from([("id".into(), key)]);
    Some(table.into())
}
