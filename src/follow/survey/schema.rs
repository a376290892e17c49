//! Reads a [`Schema`], all but its printed SQL.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::with_given;
use crate::catalog::postgres::{Collation, LetterCase, Oid, Schema};
use crate::error::Result;
use crate::follow::settings::Settings;
use crate::follow::{column_type, pg_catalog};
use crate::postgres::Connection;
use crate::value::Text;

/// What `schema.sql` gives.
#[derive(Deserialize)]
struct Found {
    schema: Schema,
    search_path: String,
    memberships: Vec<Membership>,
    collations: BTreeMap<Oid, NamedCollation>,
}

#[derive(Deserialize)]
struct Membership {
    member: Oid,
    role: Oid,
    inherits: bool,
}

#[derive(Deserialize)]
struct NamedCollation {
    namespace: Text,
    name: Text,
    /// The C library's locale for upper and lower case.
    ctype: Option<String>,
    collation: pg_catalog::Collation,
}

pub async fn read(connection: &mut Connection, settings: &Settings) -> Result<Schema> {
    let sql = with_given(include_str!("schema.sql"), settings);
    let found: Found = connection.json(&sql).await?;
    let mut schema = found.schema;
    schema.search_path = Schema::parse_search_path(&found.search_path);

    let mut granted: BTreeMap<Oid, Vec<&Membership>> = BTreeMap::new();
    for membership in &found.memberships {
        granted.entry(membership.member).or_default().push(membership);
    }
    for (oid, role) in &mut schema.roles {
        role.inherits = reached(*oid, &granted, |membership| membership.inherits);
        role.member_of = reached(*oid, &granted, |_| true);
    }

    for (oid, named) in found.collations {
        let collation = Collation {
            order: column_type::collation(&named.collation).to_string().into(),
            case: letter_case(&named),
            namespace: named.namespace,
            name: named.name,
        };
        schema.collations.insert(oid, collation);
    }
    Ok(schema)
}

/// A role, and all that it is a member of by a chain of grants that each count.
fn reached(role: Oid, granted: &BTreeMap<Oid, Vec<&Membership>>, counts: fn(&Membership) -> bool) -> Vec<Oid> {
    let mut reached = BTreeSet::new();
    let mut to_visit = vec![role];
    while let Some(member) = to_visit.pop() {
        if reached.insert(member) {
            let grants = granted.get(&member).into_iter().flatten();
            to_visit.extend(grants.filter(|grant| counts(grant)).map(|grant| grant.role));
        }
    }
    reached.into_iter().collect()
}

fn letter_case(named: &NamedCollation) -> LetterCase {
    let provider = named.collation.provider;
    let locale = if provider == 'c' {
        &named.ctype
    } else {
        &named.collation.icu
    };
    let locale = locale.as_deref().unwrap_or("C");
    let language = locale.split(['_', '-', '.', '@']).next().unwrap_or_default();
    match (provider, language) {
        ('c' | 'b', _) if matches!(locale, "C" | "POSIX") => LetterCase::Ascii,
        // In Greek, ICU's capitals lose their accents.
        (_, "tr" | "az") | ('i', "lt" | "el") => LetterCase::Tailored,
        ('i', _) => LetterCase::Full,
        _ if locale == "PG_UNICODE_FAST" => LetterCase::Full,
        _ => LetterCase::Simple,
    }
}
