//! Pins the stored format. What is in `tests/stored` was written by the first release of its format and
//! is never written again: a change that fails here needs a new format number, and a way from the old one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lqrouter::catalog::Space;
use lqrouter::object;
use lqrouter::store::{Options, SourceCommit, Store, Transaction};
use lqrouter::value::RecordId;

use super::{copy_of, fixture};

fn open(path: &Path) -> Arc<Store> {
    let retention = Duration::from_hours(1_000_000);
    let options = Options {
        path: path.into(),
        sync: true,
        retention,
        max_size: u64::MAX,
        on_demand: false,
        memory: 8 << 20,
    };
    Store::open(options).unwrap()
}

#[test]
fn those_who_resume_from_before_a_restart_share_one_parsed_catalog() {
    let folder = copy_of(&fixture("data"));
    let store = open(folder.path());
    // Commit 3 is the first after the migration, and none from 52 on defines anything.
    let [early, again, late, later] = [3, 3, 52, 53].map(|at| store.view_at(at).unwrap().definitions().clone());
    assert!(Arc::ptr_eq(&early, &again) && Arc::ptr_eq(&late, &later) && !Arc::ptr_eq(&early, &late));
    store.close().unwrap();
}

#[test]
fn the_bytes_of_rows_events_and_history_are_pinned() {
    let folder = tempfile::TempDir::new().unwrap();
    let (store, id) = (open(folder.path()), RecordId::new("t", "a"));
    let row = |n: i64| Some(object! { "id" => id.clone(), "n" => n });
    // A followed commit that creates the row, and a local one that writes it twice.
    for (time, source, images) in [
        (
            0x11,
            Some(SourceCommit {
                sequence: 0x77,
                suspect: true,
            }),
            vec![None, row(1)],
        ),
        (0x22, None, vec![row(1), row(2), row(3)]),
    ] {
        let transaction = Transaction::new(store.tip(), usize::MAX);
        for [before, after] in images.array_windows() {
            transaction
                .put_row(Space(0x100), id.clone(), before.clone(), after.clone())
                .unwrap();
        }
        let mut changes = transaction.finish().changes;
        (changes.time, changes.source) = (Some(time), source);
        store.append(changes).unwrap();
    }
    store.close().unwrap();

    let families = ["default", "events", "history"];
    let db =
        rocksdb::DB::open_cf_for_read_only(&Default::default(), folder.path().join("db"), families, false).unwrap();
    let mut stored = String::new();
    for family in families {
        for (key, value) in db
            .iterator_cf(db.cf_handle(family).unwrap(), rocksdb::IteratorMode::Start)
            .flatten()
        {
            let hex = |bytes| data_encoding::HEXLOWER.encode(bytes);
            let value = if key.ends_with(b"epoch") {
                format!("{} random bytes", value.len())
            } else {
                hex(&value)
            };
            stored += &format!("{family} {} = {value}\n", hex(&key));
        }
    }
    let pinned = std::fs::read_to_string(fixture("bytes.txt")).unwrap();
    let bare = |text: &str| {
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .flat_map(str::split_whitespace)
            .collect::<String>()
    };
    assert!(bare(&stored) == bare(&pinned), "now stored:\n{stored}");
}
