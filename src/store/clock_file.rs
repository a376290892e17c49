//! A file beside the database that says how far the clock has come, so that a restart does not set it back.
//!
//! The last commit's time is not enough: rows and tokens also expire while nothing is written.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::folder;
use super::head::Head;
use crate::clock;
use crate::error::Result;

const FILE: &str = "CLOCK";
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const WRITES_PER_SYNC: usize = 10;
/// How far the clock may have come past what the file says, if the machine crashed or was busy.
const MARGIN: Duration = Duration::from_secs(2);
/// Being this far ahead of the system's clock is worth a warning.
const FAR_AHEAD: SignedDuration = SignedDuration::from_secs(10);

pub struct ClockFile(File);

impl ClockFile {
    /// Moves the clock past all that it showed in the last run. A restored folder has only `last_commit` to go by.
    pub fn open(path: &Path, last_commit: Timestamp) -> Result<Self> {
        let name = path.join(FILE);
        let text = std::fs::read_to_string(&name).unwrap_or_default();
        let nanoseconds = text.trim().parse::<i64>().ok();
        let recorded = nanoseconds.and_then(|nanoseconds| Timestamp::from_nanosecond(nanoseconds.into()).ok());
        let recorded = recorded.unwrap_or(last_commit);
        let system = Timestamp::now();
        match Duration::try_from(system.duration_since(recorded)) {
            // The last run may have gone on for one more period.
            Ok(since) => std::thread::sleep(WRITE_PERIOD.saturating_sub(since)),
            Err(_) => _ = clock::advance_to(recorded + MARGIN),
        }
        let ahead = recorded.duration_since(system);
        if ahead > FAR_AHEAD {
            tracing::warn!(
                seconds = ahead.as_secs(),
                file = %name.display(),
                "the system's clock was set back, so ours is ahead of it. If ours is the wrong one, stop lqrouter and write 0 in this file"
            );
        }
        let opened = File::options().write(true).create(true).truncate(false).open(name);
        let file = Self(opened.map_err(|error| folder::unusable(path, error))?);
        file.record();
        Ok(file)
    }

    /// Returns once the store is closed.
    pub fn keep_recording(&self, head: &Head) {
        for writes in 1.. {
            let is_closed = head.wait_for_close(WRITE_PERIOD);
            self.record();
            if is_closed || writes % WRITES_PER_SYNC == 0 {
                _ = self.0.sync_all();
            }
            if is_closed {
                return;
            }
        }
    }

    /// If this fails, the file is only further behind.
    fn record(&self) {
        let text = format!("{:020}\n", clock::now().as_nanosecond());
        _ = self.0.write_all_at(text.as_bytes(), 0);
    }
}
