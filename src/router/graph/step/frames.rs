//! A result's frames for one slice, for as long as its subscribers can take them all.

use crate::protocol::{Format, Notice};
use crate::router::bind::Call;
use crate::router::pace::Pace;
use crate::router::result::RowChange;
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;

pub struct FrameBuffer {
    rows: RowFrames,
    format: Format,
    /// `None` once they have become too many.
    kept: Option<Vec<Notice>>,
    bytes: usize,
}

impl FrameBuffer {
    pub fn new(call: &Call, format: Format) -> Self {
        Self {
            rows: RowFrames::new(call),
            format,
            kept: Some(Vec::new()),
            bytes: 0,
        }
    }

    pub fn has_overflowed(&self) -> bool {
        self.kept.is_none()
    }

    pub fn push(&mut self, change: RowChange, pace: &Pace, services: &Services) {
        if let Some(frame) = self.rows.push(change) {
            self.keep(frame, pace, services);
        }
    }

    /// `None` if there were too many.
    pub fn finish(mut self, pace: &Pace, services: &Services) -> Option<Vec<Notice>> {
        if let Some(frame) = self.rows.finish() {
            self.keep(frame, pace, services);
        }
        self.kept
    }

    fn keep(&mut self, frame: Notice, pace: &Pace, services: &Services) {
        let Some(kept) = &mut self.kept else { return };
        // This encodes it, on the worker and not on the tail.
        let size = frame.size(self.format);
        services.stats.encodings.inc();
        kept.push(frame);
        if !pace.may_buffer(size, self.bytes, services) {
            self.kept = None;
        }
        self.bytes += size;
    }
}
