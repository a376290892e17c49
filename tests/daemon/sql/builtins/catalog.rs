//! Our signatures and casts, against `pg_proc`, `pg_operator` and `pg_cast`.

use std::collections::{BTreeMap, BTreeSet};

use lqrouter::sql::builtins::{self, Body, Builtin, Pattern, Returns, Signature};
use lqrouter::sql::scalar::casts::{self, Context};

use super::{edge_values, referee};
use crate::support::postgres::version;

/// Each function and operator that is not volatile, in the form of [`describe`].
const SIGNATURES: &str = "
    WITH names AS (
        SELECT oid, CASE WHEN typname LIKE '\\_%' THEN substr(typname, 2) || '[]' ELSE typname::text END AS name
        FROM pg_type
    ), callable AS (
        SELECT proname AS name, oid, provariadic <> 0 AS has_list FROM pg_proc
        UNION ALL SELECT oprname, oprcode, false FROM pg_operator
    )
    SELECT
        format('%s(%s) -> %s', callable.name, list, (SELECT name FROM names WHERE oid = prorettype)) AS signature,
        concat_ws(', ',
            CASE WHEN prokind = 'a' THEN 'aggregate' WHEN proretset THEN 'rows' ELSE 'scalar' END,
            CASE WHEN proisstrict AND NOT has_list THEN 'strict' END,
            pronargdefaults || ' defaults') AS traits
    FROM callable JOIN pg_proc USING (oid), LATERAL (
        SELECT string_agg(CASE WHEN is_variadic THEN 'variadic ' ELSE '' END || name, ', ' ORDER BY place) AS list
        FROM unnest(proargtypes::oid[]) WITH ORDINALITY AS parameter (type, place),
            LATERAL (SELECT has_list AND place = pronargs AS is_variadic) flags
            JOIN names ON true
        WHERE names.oid = CASE WHEN is_variadic THEN provariadic ELSE type END
    ) parameters
    WHERE provolatile <> 'v' AND callable.name::text = ANY";

fn pattern_name(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Exact(exact) => exact.name().into(),
        pseudo => format!("{pseudo:?}").to_lowercase(),
    }
}

fn describe(builtin: &Builtin) -> (String, String) {
    let signature = &builtin.signature;
    let mut parameters: Vec<_> = signature
        .parameters
        .iter()
        .map(|parameter| pattern_name(&parameter.pattern))
        .collect();
    if signature.is_variadic {
        parameters.last_mut().unwrap().insert_str(0, "variadic ");
    }
    let result = match &signature.returns {
        Returns::Value(pattern) | Returns::Set(pattern) => pattern_name(pattern),
        Returns::Table(columns) if columns.len() == 1 => pattern_name(&columns[0].pattern),
        Returns::Table(_) => "record".into(),
    };
    let kind = match builtin.body {
        Body::Aggregate(_) => "aggregate",
        Body::Rows(_) => "rows",
        Body::Scalar(_) | Body::Compare(_) => "scalar",
    };
    // PostgreSQL's flag is not about an aggregate's rows, nor about the members of a variadic list.
    let is_strict = builtin.is_strict && kind != "aggregate" && !signature.is_variadic;
    let defaults = signature
        .parameters
        .iter()
        .filter(|parameter| parameter.default.is_some())
        .count();
    (
        format!("{}({}) -> {result}", signature.name, parameters.join(", ")),
        format!("{kind}{}, {defaults} defaults", if is_strict { ", strict" } else { "" }),
    )
}

#[test]
fn each_name_has_all_of_postgresqls_signatures() {
    let ours: BTreeMap<_, _> = builtins::all().map(describe).collect();
    assert_eq!(ours.len(), builtins::all().count(), "A signature is there twice");
    let names: BTreeSet<_> = builtins::all()
        .map(|builtin| referee::quoted(&builtin.signature.name))
        .collect();
    let names = Vec::from_iter(names).join(", ");
    let rows = referee::database().rows(&format!("{SIGNATURES} (ARRAY[{names}])"));
    let text = |row: &serde_json::Value, column: &str| row[column].as_str().unwrap().to_owned();
    let mut theirs: BTreeMap<_, _> = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (text(row, "signature"), text(row, "traits")))
        .collect();
    // Only those of types that we know can be read as a signature.
    theirs.retain(|signature, _| Signature::parse(signature).is_some());

    // PostgreSQL 18 gave these a second parameter, which has a default.
    theirs.retain(|signature, _| version() >= 18 || !signature.contains("_strip_nulls("));

    let mut faults = Vec::new();
    for (signature, traits) in &theirs {
        if ours.get(signature) != Some(traits) {
            faults.push(format!(
                "{signature} is {traits}, and ours is {:?}",
                ours.get(signature)
            ));
        }
    }
    if version() >= 18 {
        let unknown = ours.keys().filter(|signature| !theirs.contains_key(*signature));
        faults.extend(unknown.map(|signature| format!("PostgreSQL has no {signature}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn casts_are_allowed_where_pg_cast_allows_them() {
    let select = "SELECT source.typname || ' ' || target.typname || ' ' || castcontext::text
        FROM pg_cast JOIN pg_type source ON source.oid = castsource JOIN pg_type target ON target.oid = casttarget";
    let listed = referee::database().run(select);
    let types = edge_values::types();
    for from in types.iter().filter(|from| from.element().is_none()) {
        for to in types.iter().filter(|to| *to != from) {
            let start = format!("{} {} ", from.name(), to.name());
            let expected = match listed.lines().find_map(|line| line.strip_prefix(&start)) {
                Some("i") => Some(Context::Implicit),
                Some("a") => Some(Context::Assignment),
                Some(_) => Some(Context::Explicit),
                None if to.is_string() => Some(Context::Assignment),
                None if from.is_string() => Some(Context::Explicit),
                None if version() < 18 && start.contains("bytea") => continue,
                None => None,
            };
            assert_eq!(
                casts::find(from, to).map(|cast| cast.context),
                expected,
                "{from} to {to}"
            );
        }
    }
}
