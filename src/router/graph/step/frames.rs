//! A result's frames for one slice, for as long as its subscribers can take them all.

use crate::protocol::{Format, Notice};
use crate::router::bind::Call;
use crate::router::graph::binding::Member;
use crate::router::pace::Pace;
use crate::router::result::RowChange;
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;

/// Whom a result's frames are for.
#[derive(Clone, Copy)]
pub struct Audience {
    /// The encoding of one of its live members.
    pub format: Format,
    /// Only the live ones count.
    pub has_one_member: bool,
}

impl Audience {
    /// `None` if none of the members is live.
    pub fn of<'a>(members: impl Iterator<Item = &'a Member>) -> Option<Self> {
        let mut live = members.filter(|member| member.is_live);
        Some(Self {
            format: live.next()?.subscription.subscriber.format,
            has_one_member: live.next().is_none(),
        })
    }
}

pub struct FrameBuffer {
    rows: RowFrames,
    audience: Audience,
    /// `None` once they have become too many.
    kept: Option<Vec<Notice>>,
    bytes: usize,
}

impl FrameBuffer {
    pub fn new(call: &Call, audience: Audience) -> Self {
        Self {
            rows: RowFrames::new(call),
            audience,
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

    fn keep(&mut self, mut frame: Notice, pace: &Pace, services: &Services) {
        let Some(kept) = &mut self.kept else { return };
        // This encodes it, on the worker and not on the tail.
        let size = frame.size(self.audience.format);
        if self.audience.has_one_member {
            frame.encode_and_drop_values(self.audience.format);
        }
        services.stats.encodings.inc();
        kept.push(frame);
        if !pace.may_buffer(size, self.bytes, services) {
            self.kept = None;
        }
        self.bytes += size;
    }
}
