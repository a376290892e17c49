//! Where PostgreSQL 15 differs from 18, whose answers we give.

use crate::support::postgres::version;

/// Each is a part of a query, and the start of 15's answer to it.
const CHANGED_SINCE_15: &[(&str, &str)] = &[
    // Functions, operators and casts that it lacks.
    ("", "error 42883"),
    ("::bytea", "error 42846"),
    // Text that it does not read: other radixes, digits in groups, and empty inner arrays.
    ("'0x", "error 22P02"),
    ("'0o", "error 22P02"),
    ("'-0b", "error 22P02"),
    ("'1_0", "error 22P02"),
    ("'{{}", "error 22P02"),
    // It does not cast JSON's null to NULL.
    ("'null'::jsonb::", "error 22023"),
    // It has another SQLSTATE for a NULL key.
    ("json_build_object", "error 22023"),
    ("json_object_agg", "error 22023"),
    // It reads no infinite interval, and does not check the unit that an infinity is truncated to.
    ("infinity'::interval", "error 22007"),
    ("\"date_trunc\"", "'infinity'"),
    ("\"date_trunc\"", "'-infinity'"),
    // The difference of two very distant timestamps wraps around.
    ("'294276-11-30 12:00:00.123456'::timestamp - ", "'-"),
    ("'294276-11-30 12:00:00.123456'::timestamptz - ", "'-"),
    (" - '294276-11-30 12:00:00.123456'", "'1"),
    // The least amount of money divided by -1 traps.
    ("::money /", "error 22P01"),
    // It rounds a value near the last bound up and out of its bucket, and overflows between distant bounds.
    ("\"width_bucket\"", ""),
];

/// Whether a difference is one between the versions.
pub fn excuses(query: &str, theirs: &str) -> bool {
    let is_listed = |(part, answer): &(&str, &str)| query.contains(part) && theirs.starts_with(answer);
    version() < 18 && CHANGED_SINCE_15.iter().any(is_listed)
}
