//! Replays, through the fuzzer's checks, the inputs that it starts from and those that it found faults with.

use std::fs;
use std::path::Path;

use crate::fuzz_checks::{cbor, cursor, json, postgres, query};
use crate::fuzz_sql::sql;

#[test]
fn every_kept_input_passes_its_check() {
    let targets = [
        ("query", query as fn(&[u8])),
        ("json", json),
        ("cbor", cbor),
        ("cursor", cursor),
        ("postgres", postgres),
        ("sql", |bytes| _ = sql(bytes)),
    ];
    for (target, check) in targets {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs").join(target);
        for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let bytes = fs::read(&file).unwrap();
            assert!(std::panic::catch_unwind(|| check(&bytes)).is_ok(), "{}", file.display());
        }
    }
}

/// Or else the fuzzer would meet nothing but the first error.
#[test]
fn the_catalog_of_the_sql_target_serves_its_queries() {
    for name in [
        "join",
        "groups",
        "window",
        "recursive",
        "lateral",
        "subqueries",
        "values",
    ] {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs/sql").join(name);
        assert!(sql(&fs::read(file).unwrap()), "{name}");
    }
}
