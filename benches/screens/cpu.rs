//! How much CPU a process has used, and when it is idle.

use std::time::{Duration, Instant};

use crate::support::Daemon;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);
/// A daemon is idle once it uses at most `IDLE_CPU` in `IDLE_PERIOD`. Heartbeats never stop, so this is not zero.
const IDLE_CPU: Duration = Duration::from_millis(20);
const IDLE_PERIOD: Duration = Duration::from_millis(500);
const LONGEST_BUSY: Duration = Duration::from_mins(10);

/// User and system time of all its threads, also of those that have ended.
pub fn used_by(pid: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user: u32 = stat_field(&stat, 14).parse().unwrap();
    let system: u32 = stat_field(&stat, 15).parse().unwrap();
    TICK * (user + system)
}

pub async fn until_idle(daemon: &Daemon) {
    let started = Instant::now();
    loop {
        let before = used_by(daemon.pid());
        tokio::time::sleep(IDLE_PERIOD).await;
        let used = used_by(daemon.pid()) - before;
        // A thread that waits for a core or for the disk uses no CPU, but has work to do.
        let has_work = daemon
            .threads("stat")
            .any(|stat| matches!(stat_field(&stat, 3), "R" | "D"));
        if used <= IDLE_CPU && !has_work {
            return;
        }
        assert!(
            started.elapsed() < LONGEST_BUSY,
            "the daemon is still busy after {LONGEST_BUSY:?}"
        );
    }
}

/// `number` is as in proc_pid_stat(5). The second field is a name in brackets, which may have spaces.
fn stat_field(stat: &str, number: usize) -> &str {
    let (_, from_third) = stat.rsplit_once(") ").unwrap();
    from_third.split(' ').nth(number - 3).unwrap()
}
