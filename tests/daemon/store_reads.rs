//! What spares the store a read, the gaps of deleted keys and the cache of rows, never changes what is read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lqrouter::catalog::Space;
use lqrouter::object;
use lqrouter::store::{KeyRange, Options, Rows, Store, Transaction, View, layout};
use lqrouter::value::{Object, RecordId, Value, cbor};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rocksdb::perf::{PerfContext, PerfMetric, PerfStatsLevel, set_perf_stats};
use tempfile::TempDir;

const SPACE: Space = Space(0x100);

/// A store with one table, and the same rows in a map.
struct Table {
    store: Arc<Store>,
    rows: BTreeMap<i64, Object>,
    _folder: TempDir,
}

fn id(number: i64) -> RecordId {
    RecordId::new("t", number)
}

fn key(number: i64) -> Vec<u8> {
    layout::row_key(SPACE, &id(number))
}

impl Table {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let options = Options {
            path: folder.path().into(),
            sync: false,
            retention: Duration::from_hours(1),
            max_size: u64::MAX,
            on_demand: false,
            memory: 256 << 20,
        };
        Self {
            store: Store::open(options).unwrap(),
            rows: BTreeMap::new(),
            _folder: folder,
        }
    }

    /// Puts or deletes these rows in one commit.
    fn write(&mut self, numbers: impl IntoIterator<Item = i64>, are_put: bool) {
        let tip = self.store.tip();
        let transaction = Transaction::new(tip.clone(), usize::MAX);
        for number in numbers {
            let after = are_put.then(|| object! { "id" => id(number), "at" => tip.versionstamp() });
            let before = match &after {
                Some(row) => self.rows.insert(number, row.clone()),
                None => self.rows.remove(&number),
            };
            if before.is_some() || after.is_some() {
                transaction.put_row(SPACE, id(number), before, after).unwrap();
            }
        }
        self.store.append(transaction.finish().changes).unwrap();
    }

    /// How many deleted keys RocksDB steps over to find so many rows from one end.
    fn skipped_for(&self, rows: usize, reverse: bool) -> u64 {
        set_perf_stats(PerfStatsLevel::EnableCount);
        let mut counts = PerfContext::default();
        counts.reset();
        let tip = self.store.tip();
        let found = tip.scan(&KeyRange::space(SPACE), reverse).take(rows).count();
        assert_eq!(found, rows.min(self.rows.len()));
        counts.metric(PerfMetric::InternalDeleteSkippedCount)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.store.close().unwrap();
    }
}

fn assert_reads(view: &View, expected: &BTreeMap<i64, Object>, random: &mut StdRng) {
    let (from, to) = match random.random() {
        true => (0, 1500),
        false => (random.random_range(0..700), random.random_range(700..1500)),
    };
    let range = KeyRange {
        start: key(from),
        end: key(to),
    };
    let reverse = random.random();
    let mut found: Vec<_> = view.scan(&range, reverse).map(|entry| entry.unwrap().0).collect();
    if reverse {
        found.reverse();
    }
    let keys: Vec<_> = expected.range(from..to).map(|(number, _)| key(*number)).collect();
    assert!(found == keys, "{from}..{to} at {}", view.versionstamp());

    for number in (0..1500).step_by(50) {
        let row = Value::from(view.row(SPACE, &id(number)).unwrap());
        let expected = Value::from(expected.get(&number).cloned());
        assert_eq!(row, expected, "at {}", view.versionstamp());
    }
}

#[test]
fn every_snapshot_reads_as_a_map_does() {
    for seed in 0..3 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut table = Table::new();
        table.write(0..1500, true);
        let mut snapshots = Vec::new();
        for _ in 0..60 {
            let first = random.random_range(0..1200);
            match random.random_range(0..8) {
                0 => table.write(first..first + 300, true),
                1..=3 => table.write(first..first + 300, false),
                _ => table.write([first, first / 50 * 50], true),
            }
            snapshots.push((table.store.tip(), table.rows.clone()));
            for _ in 0..4 {
                let age = random.random_range(0..4usize).pow(2).min(snapshots.len() - 1);
                let (view, expected) = &snapshots[snapshots.len() - 1 - age];
                assert_reads(view, expected, &mut random);
            }
        }
    }
}

#[test]
fn what_is_loaded_outside_a_commit_is_read_too() {
    let mut table = Table::new();
    table.write(0..1000, true);
    table.write(1..1000, false);
    for _ in 0..2 {
        table.skipped_for(2, false);
        table.store.tip().row(SPACE, &id(0)).unwrap();
    }
    assert_eq!(table.skipped_for(2, false), 0);

    for number in [0, 500] {
        let row = object! { "id" => id(number), "loaded" => true };
        let mut bytes = Vec::new();
        cbor::store(&row, &mut bytes);
        table.store.load([(key(number), Some(bytes))]).unwrap();
        table.rows.insert(number, row);
    }
    let mut random = StdRng::seed_from_u64(1);
    assert_reads(&table.store.tip_with_loaded(), &table.rows, &mut random);
    table.write([2000], true);
    assert_reads(&table.store.tip(), &table.rows, &mut random);
}

#[test]
fn the_end_of_a_queue_is_found_as_quickly_after_many_deletes() {
    // A queue that is often empty, a long one, one whose first row is stuck, and one that is read from its other end.
    for (length, is_stuck, reverse) in [
        (0, false, false),
        (100, false, false),
        (5, true, false),
        (5, false, true),
    ] {
        let number = |place: i64| if reverse { -place } else { place };
        let mut table = Table::new();
        table.write((1..=length).chain(is_stuck.then_some(0)).map(number), true);
        let mut most_skipped = 0;
        for first in (1..6000).step_by(20) {
            table.write((first + length..first + length + 20).map(number), true);
            table.write((first..first + 20).map(number), false);
            most_skipped = most_skipped.max(table.skipped_for(1 + usize::from(is_stuck), reverse));
        }
        assert!((20..500).contains(&most_skipped), "{most_skipped} with {length} rows");
    }
}

#[test]
fn a_row_that_is_asked_for_again_stays_decoded_until_it_is_written() {
    let mut table = Table::new();
    table.write([1], true);
    let place = |row: &Object| row.as_ptr();
    let read = |table: &Table| table.store.tip().row(SPACE, &id(1)).unwrap().unwrap();
    read(&table);
    let first = read(&table);
    assert_eq!(place(&read(&table)), place(&first));
    table.write([1], true);
    assert!(!read(&table).is_identical(&first));
}
