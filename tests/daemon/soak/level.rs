//! Whether the daemon's use of memory, disk and descriptors stays level.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::Daemon;
use crate::support::replica::Verdict;

/// Each measure's name, and by how much it may rise in any case.
const MEASURES: [(&str, f64); 3] = [("memory, MB", 4.0), ("disk, MB", 4.0), ("descriptors", 8.0)];
/// And by what factor, since caches and compaction come in waves.
const TOLERANCE: f64 = 1.1;

/// Samples, taken at an even pace.
#[derive(Default)]
pub struct Usage(Vec<[f64; 3]>);

impl Usage {
    pub fn sample(&mut self, daemon: &Daemon) {
        let memory = daemon.memory("VmRSS:") as f64;
        let descriptors = fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().count();
        self.0.push([
            memory / 1e6,
            size(&daemon.path("data")) as f64 / 1e6,
            descriptors as f64,
        ]);
    }

    /// One measure's mean in each quarter of the run.
    fn quarters(&self, measure: usize) -> [f64; 4] {
        [0, 1, 2, 3].map(|quarter| {
            let samples = &self.0[quarter * self.0.len() / 4..(quarter + 1) * self.0.len() / 4];
            samples.iter().map(|sample| sample[measure]).sum::<f64>() / samples.len() as f64
        })
    }

    pub fn report(&self) -> String {
        let each = MEASURES
            .iter()
            .enumerate()
            .map(|(at, (name, _))| format!("{name}: {:.1?}", self.quarters(at)));
        format!("means by quarter: {}", each.collect::<Vec<_>>().join("; "))
    }

    /// The first quarter is for warming up. The last is held to the second.
    pub fn check(&self) -> Verdict {
        MEASURES.iter().enumerate().try_for_each(|(at, (name, slack))| {
            let quarters = self.quarters(at);
            let is_level = quarters[3] <= quarters[1] * TOLERANCE + slack;
            if is_level {
                Ok(())
            } else {
                Err(format!("{name} rises: {quarters:.1?}"))
            }
        })
    }
}

/// A file may go while it is counted.
fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.blocks() * 512),
    }
}

#[test]
fn a_slow_leak_is_told_from_warming_up_and_from_waves() {
    let wave = |second: u32| 50.0 + f64::from(second.min(300)) / 10.0 + f64::from(second % 150) / 5.0;
    assert_eq!(
        Usage((0..1800).map(|second| [wave(second); 3]).collect()).check(),
        Ok(())
    );
    for (at, (name, _)) in MEASURES.iter().enumerate() {
        let leaking =
            |second| std::array::from_fn(|other| wave(second) + f64::from(second * u32::from(other == at)) / 40.0);
        assert!(
            Usage((0..1800).map(leaking).collect())
                .check()
                .is_err_and(|fault| fault.starts_with(name)),
            "{name}"
        );
    }
}
