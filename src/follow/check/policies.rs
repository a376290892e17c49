//! Says what users will get under PostgreSQL's permissions, once the missing SQL has been run.

use std::collections::BTreeMap;

use crate::catalog::postgres::{Oid, Relation, Role, Schema};
use crate::postgres::Findings;
use crate::sql;

/// `roles` are those that the config lets users have.
pub fn review(schema: &Schema, roles: &[&str], findings: &mut Findings) {
    let mut known = Vec::new();
    for name in roles {
        match schema.role_named(name) {
            Some((_, role)) => known.push(role),
            None => findings
                .warnings
                .push(format!("The role '{name}' of `[auth]` does not exist")),
        }
    }
    if roles.is_empty() {
        findings.warnings.push(
            "No user can read a mirror, since `[auth]` lists no role. Give a provider `roles`, or set `auth.guest_role`".into(),
        );
    }
    report_reads(schema, findings);
    report_uncompiled(schema, &known, findings);
    report_open(schema, &known, findings);
}

pub fn name_of(relation: &Relation) -> String {
    format!("{}.{}", relation.namespace, relation.name)
}

fn followed(schema: &Schema, oid: Oid) -> Option<&Relation> {
    schema.relations.get(&oid).filter(|relation| relation.mirror.is_some())
}

fn report_reads(schema: &Schema, findings: &mut Findings) {
    let mut reads: BTreeMap<String, Vec<&Relation>> = BTreeMap::new();
    for (table, read) in sql::policy_needs(schema).reads {
        if let Some(table) = followed(schema, table)
            && let Some(read) = schema.relations.get(&read)
        {
            reads.entry(name_of(table)).or_default().push(read);
        }
    }
    for (table, read) in reads {
        let names: Vec<String> = read.iter().copied().map(name_of).collect();
        findings
            .notes
            .push(format!("The policies of {table} read {}", names.join(", ")));
        for relation in read.iter().filter(|read| read.mirror.is_none() && read.view.is_none()) {
            findings.warnings.push(format!(
                "The policies of {table} read {}, which is not followed. Add it to `follow.tables` and to the publication",
                name_of(relation)
            ));
        }
    }
}

fn report_uncompiled(schema: &Schema, roles: &[&Role], findings: &mut Findings) {
    let names: Vec<&str> = roles.iter().map(|role| role.name.as_str()).collect();
    // One line for all the roles that a policy fails for in the same way.
    let mut closed: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for problem in sql::policy_problems(schema, &names) {
        if let Some(table) = followed(schema, problem.relation) {
            let failure = (name_of(table), problem.policy, problem.error.to_string());
            closed.entry(failure).or_default().push(problem.role);
        }
    }
    for ((table, policy, error), roles) in closed {
        findings.warnings.push(format!(
            "The policy '{policy}' of {table} cannot be compiled, which closes that table to {}: {error}",
            roles.join(", ")
        ));
    }
}

fn report_open(schema: &Schema, roles: &[&Role], findings: &mut Findings) {
    for table in schema.relations.values().filter(|relation| relation.mirror.is_some()) {
        let sees_all = |role: &&&Role| may_read(schema, role, table) && !role.is_under_policies(table);
        let readers: Vec<&str> = roles.iter().filter(sees_all).map(|role| role.name.as_str()).collect();
        if readers.is_empty() {
            continue;
        }
        let reason = if table.has_row_security {
            "its row security is off for an owner, a superuser and a role with BYPASSRLS"
        } else {
            "its row security is off"
        };
        findings.warnings.push(format!(
            "Every row of {} can be read by {}, since {reason}",
            name_of(table),
            readers.join(", ")
        ));
    }
}

/// Whether it may read any column.
pub fn may_read(schema: &Schema, role: &Role, table: &Relation) -> bool {
    let may_use_schema = schema
        .namespaces
        .get(&table.namespace)
        .is_some_and(|users| role.has_privilege(users));
    let has_column = table.columns.iter().any(|column| role.has_privilege(&column.readers));
    may_use_schema && (role.has_privilege(&table.readers) || has_column)
}
