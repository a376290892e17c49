//! The memory budgets: as configured, or else shares of what the container or the machine has.

use std::path::Path;

use bytesize::ByteSize;

use super::Config;

#[derive(Debug, PartialEq)]
pub struct Memory {
    pub cache: usize,
    pub outbox_total: usize,
    pub state_total: usize,
    pub state_per_identity: usize,
    pub user_memory: usize,
    pub statement: usize,
}

impl Memory {
    pub fn of(config: &Config) -> Self {
        Self::within(config, Self::available(Path::new("/")))
    }

    /// By default the lasting budgets together take at most half of `available`, and running work may take the other half.
    pub fn within(config: &Config, available: u64) -> Self {
        let budget = |stated: Option<ByteSize>, most: ByteSize, share: u64| {
            stated.map_or(most.0.min(available / share), |stated| stated.0) as usize
        };
        let limits = &config.limits;
        Self {
            cache: budget(config.storage.cache, ByteSize::mib(256), 8),
            outbox_total: budget(limits.outbox_total, ByteSize::gib(1), 8),
            state_total: budget(limits.state_total, ByteSize::gib(4), 4),
            state_per_identity: budget(limits.state_per_identity, ByteSize::mib(256), 16),
            user_memory: budget(limits.user_memory, ByteSize::gib(4), 2),
            statement: (available / 2) as usize,
        }
    }

    /// The least of the machine's memory and the limits of this process's control groups, in either version.
    /// `root` holds `proc` and `sys`.
    pub fn available(root: &Path) -> u64 {
        let read = |file: &str| std::fs::read_to_string(root.join(file)).ok();
        let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
        let machine = read("proc/meminfo").and_then(|text| Some(number(text.strip_prefix("MemTotal:")?)? * 1024));
        let groups = read("proc/self/cgroup").unwrap_or_default();
        let files = groups.lines().flat_map(|line| {
            let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
                [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
                _ => return Vec::new(),
            };
            Path::new(group)
                .ancestors()
                .map(|group| format!("{mount}{}/{file}", group.display()))
                .collect()
        });
        files
            .filter_map(|file| number(&read(&file)?))
            .chain(machine)
            .min()
            .unwrap_or(u64::MAX)
    }
}
