//! Proposes a config for a database of which only the URL is known.

use std::collections::BTreeSet;

use super::policies::{may_read, name_of};
use super::{current_schema, examine};
use crate::catalog::postgres::{Mirror, Oid, Relation, Role, Schema};
use crate::config::{Follow, Permissions, Secret};
use crate::error::{Result, bail};
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::settings::Settings;
use crate::follow::{problems, publication};
use crate::postgres::{Findings, Mode};
use crate::sql;

/// The roles that PostgREST and Supabase give to users.
const USUAL_ROLES: [&str; 2] = ["authenticated", "anon"];
/// Supabase lets those roles read some tables of its own services.
const SERVICE_SCHEMAS: [&str; 5] = ["storage", "realtime", "supabase_functions", "net", "cron"];
/// Roles below this are built in.
const FIRST_OWN_OID: Oid = 16384;

pub struct Proposal {
    /// As TOML.
    pub config: String,
    /// What `check` has to say under that config.
    pub findings: Findings,
}

pub async fn propose(url: &str) -> Result<Proposal> {
    let mut settings = Settings::required(&Follow {
        url: Some(Secret(url.into())),
        permissions: Permissions::Postgres,
        ..Follow::default()
    })?;
    let mut connection = pg_catalog::connect(&settings, Mode::Queries).await?;
    let own_role = connection.value("SELECT current_user", 0).await?;
    let schema = as_if_all_followed(current_schema(&mut connection, &settings).await?);
    let roles = user_roles(&schema, &own_role);

    let published = publication::tables(&settings).await?;
    let wanted = wanted_tables(&schema, &roles, published);
    if wanted.is_empty() {
        bail!("The database '{}' has no table to follow", schema.database);
    }
    settings.follow(&wanted)?;
    let pg_catalog = PgCatalog::read(&mut connection, &settings).await?;
    connection.close().await;

    let mut tables = Vec::new();
    let mut left_out = Vec::new();
    for (followed, table) in std::mem::take(&mut settings.tables).into_iter().zip(&pg_catalog.tables) {
        let Some(table) = table else { continue };
        match problems::obstacle(&pg_catalog, &followed, table) {
            Some(obstacle) => left_out.push(format!("The table {followed} is left out, since it {obstacle}")),
            None => tables.push(followed),
        }
    }
    if tables.is_empty() {
        bail!("No table can be followed. {}", left_out.join(". "));
    }
    settings.tables = tables;

    let roles: Vec<&str> = roles.iter().map(|role| role.name.as_str()).collect();
    let mut findings = examine(&settings, &roles).await?;
    findings.warnings.extend(left_out);
    Ok(Proposal {
        config: config_text(url, &settings, &roles),
        findings,
    })
}

/// So that the policies of every table can be compiled, to see what they read.
fn as_if_all_followed(mut schema: Schema) -> Schema {
    for relation in schema.relations.values_mut().filter(|relation| relation.view.is_none()) {
        for column in &mut relation.columns {
            column.field = Some(column.name.clone());
        }
        relation.mirror = Some(Mirror {
            table: name_of(relation).into(),
            key: relation.primary_key.clone(),
            is_filtered: false,
        });
    }
    schema
}

/// The usual roles if there are any, or else those that can read a table only through its policies.
fn user_roles<'a>(schema: &'a Schema, own_role: &str) -> Vec<&'a Role> {
    let usual = USUAL_ROLES.iter().filter_map(|name| schema.role_named(name));
    let usual: Vec<&Role> = usual.map(|(_, role)| role).collect();
    let reads_any = |role: &Role| schema.relations.values().any(|table| may_read(schema, role, table));
    // Roles belong to the whole server, so these may be another database's.
    if usual.iter().any(|role| reads_any(role)) {
        return usual;
    }
    let is_user = |role: &&Role| {
        let is_limited = |table: &Relation| role.is_under_policies(table) && may_read(schema, role, table);
        role.name != own_role && schema.relations.values().any(is_limited)
    };
    schema
        .roles
        .range(FIRST_OWN_OID..)
        .map(|(_, role)| role)
        .filter(is_user)
        .collect()
}

/// The published tables, or else those of `public` and those that users may read. And all that their policies read.
fn wanted_tables(schema: &Schema, roles: &[&Role], published: Vec<(String, String)>) -> Vec<(String, String)> {
    let names = |table: &Relation| (table.namespace.to_string(), table.name.to_string());
    let is_wanted = |table: &Relation| {
        if !published.is_empty() {
            return published.contains(&names(table));
        }
        let is_readable = roles.iter().any(|role| may_read(schema, role, table));
        table.namespace == "public" || (is_readable && !SERVICE_SCHEMAS.contains(&table.namespace.as_str()))
    };
    let tables = schema.relations.iter().filter(|(_, table)| is_wanted(table));
    let mut to_visit: Vec<Oid> = tables.map(|(oid, _)| *oid).collect();
    let reads = sql::policy_needs(schema).reads;
    let mut wanted = BTreeSet::new();
    while let Some(oid) = to_visit.pop() {
        if let Some(table) = schema.relations.get(&oid).filter(|relation| relation.view.is_none())
            && wanted.insert(names(table))
        {
            to_visit.extend(reads.range((oid, 0)..=(oid, Oid::MAX)).map(|(_, read)| *read));
        }
    }
    // A partition that is published by its own name is not in the schema.
    wanted.extend(published);
    wanted.into_iter().collect()
}

fn config_text(url: &str, settings: &Settings, roles: &[&str]) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut lines = vec![
        "[follow]".to_owned(),
        format!("url = {}", quoted(url)),
        "permissions = \"postgres\"".into(),
        "tables = [".into(),
    ];
    for table in &settings.tables {
        lines.push(format!("    {},", quoted(&table.in_config())));
    }
    // JSON has no string that spans lines, which would end the comment.
    let roles = serde_json::Value::from(if roles.is_empty() {
        &["a_role_of_your_users"]
    } else {
        roles
    });
    lines.extend([
        "]".into(),
        String::new(),
        "# Fill this in for your identity provider. `lqrouter token --role ROLE` then acts as a user too.".into(),
        "# [[auth.providers]]".into(),
        "# jwks_url = \"https://auth.example/.well-known/jwks.json\"".into(),
        "# audience = \"my-app\"".into(),
        format!("# roles = {roles}"),
    ]);
    lines.join("\n")
}
