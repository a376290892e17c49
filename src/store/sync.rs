//! Group commit: one sync makes everything appended so far durable, and moves the watermark to it.

use std::time::Instant;

use super::Store;

impl Store {
    pub(super) fn keep_syncing(&self) {
        loop {
            let tip = {
                let mut state = self.state.lock();
                self.appended.wait_while(&mut state, |state| {
                    state.tip.versionstamp() == state.durable.versionstamp() && !state.closed
                });
                if state.tip.versionstamp() == state.durable.versionstamp() {
                    return;
                }
                state.tip.clone()
            };
            let started = Instant::now();
            if let Err(error) = self.disk.db.flush_wal(self.options.sync) {
                self.fail(&error.into());
                return;
            }
            self.sync_seconds.observe(started.elapsed().as_secs_f64());
            let versionstamp = tip.versionstamp();
            let previous = std::mem::replace(&mut self.state.lock().durable, tip);
            self.listener.get().inspect(|listener| listener());
            self.watermark.send_modify(|watermark| _ = watermark.as_mut().map(|watermark| *watermark = versionstamp));
            drop(previous);
        }
    }
}
