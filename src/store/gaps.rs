//! Remembers the stretches of keys in which everything has been deleted, so that scans can jump over them.
//!
//! RocksDB keeps a mark for each deleted key until it compacts, and a scan steps over the marks one by one. In a table
//! that is used as a queue, finding the first row would take longer with every row that has gone.
//!
//! A scan reads a snapshot, so a key may have been put into the stretch since. A stretch that one scan has found
//! is therefore only *watched*: from then on, every put cuts it. It counts as *empty* once a second scan, of a
//! snapshot from after the watch began, has found it too.

use std::ops::Range;

use parking_lot::RwLock;

use super::layout::{self, KeyRange};

/// Past this, a gap is forgotten. That only costs finding it again.
const MAX_GAPS: usize = 1024;
/// Gaps that touch are joined once they are more than this. The newest stay apart, because a reader of a slightly
/// older snapshot can use all but those.
const MAX_IN_A_ROW: usize = 32;

/// RocksDB's count of writes, which says what a snapshot holds.
pub type Sequence = u64;

/// In key order. None overlaps another.
#[derive(Default)]
pub struct Gaps(RwLock<Vec<Gap>>);

#[derive(Clone)]
struct Gap {
    range: KeyRange,
    is_empty: bool,
    /// When it was found empty, or else when the watch began.
    since: Sequence,
    piece: Piece,
}

/// What a gap is of the stretch that was found. A piece that is cut again keeps only its outer end, or a run of
/// puts would leave a small gap between each two of them.
#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Whole,
    Lower,
    Upper,
}

impl Gaps {
    /// The parts of a range that can have keys in a snapshot, in key order.
    pub fn parts_to_read(&self, range: &KeyRange, snapshot: Sequence) -> Vec<KeyRange> {
        let gaps = self.0.read();
        let mut parts = Vec::with_capacity(1);
        let mut add = |start: &[u8], end: &[u8]| {
            if start < end {
                parts.push(KeyRange {
                    start: start.to_vec(),
                    end: end.to_vec(),
                });
            }
        };
        let mut start = &range.start;
        for gap in &gaps[overlapping(&gaps, range)] {
            if gap.is_empty && gap.since <= snapshot {
                add(start, &gap.range.start);
                start = &gap.range.end;
            }
        }
        add(start, &range.end);
        parts
    }

    /// Notes that a snapshot has no key in this range. `latest` gives the sequence of the last write.
    pub fn report(&self, range: KeyRange, snapshot: Sequence, latest: impl FnOnce() -> Sequence) {
        let mut gaps = self.0.write();
        let known = overlapping(&gaps, &range);
        if known.is_empty() {
            let gap = Gap {
                range,
                is_empty: false,
                since: latest(),
                piece: Piece::Whole,
            };
            gaps.insert(known.start, gap);
            return keep_within_bound(&mut gaps);
        }
        for gap in &mut gaps[known.clone()] {
            if !gap.is_empty && gap.since <= snapshot {
                gap.range.start = (&gap.range.start).max(&range.start).clone();
                gap.range.end = (&gap.range.end).min(&range.end).clone();
                gap.is_empty = true;
                gap.since = snapshot;
            }
        }
        shorten_row(&mut gaps, known.start);
    }

    /// Cuts the gaps at keys that have just been put. It must be called before a snapshot of that write is read.
    pub fn note_puts<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let gaps = self.0.read();
        let within: Vec<&[u8]> = keys.filter(|key| holding(&gaps, key).is_some()).collect();
        drop(gaps);
        if within.is_empty() {
            return;
        }
        let mut gaps = self.0.write();
        for key in within {
            if let Some(at) = holding(&gaps, key) {
                let pieces = gaps[at].cut(key);
                gaps.splice(at..=at, pieces);
                keep_within_bound(&mut gaps);
            }
        }
    }
}

impl Gap {
    fn cut(&self, key: &[u8]) -> Vec<Self> {
        let mut lower = self.clone();
        lower.range.end = key.to_vec();
        lower.piece = Piece::Lower;
        let mut upper = self.clone();
        upper.range.start = layout::just_after(key);
        upper.piece = Piece::Upper;

        let mut pieces = vec![lower, upper];
        pieces.retain(|new| !new.range.is_empty() && [Piece::Whole, new.piece].contains(&self.piece));
        pieces
    }

    fn is_followed_by(&self, next: &Self) -> bool {
        self.is_empty && next.is_empty && self.range.end == next.range.start
    }
}

fn overlapping(gaps: &[Gap], range: &KeyRange) -> Range<usize> {
    let first = gaps.partition_point(|gap| gap.range.end <= range.start);
    first..first + gaps[first..].partition_point(|gap| gap.range.start < range.end)
}

fn holding(gaps: &[Gap], key: &[u8]) -> Option<usize> {
    let at = gaps.partition_point(|gap| *gap.range.end <= *key);
    gaps.get(at).is_some_and(|gap| *gap.range.start <= *key).then_some(at)
}

/// If the gap at this place is in a long row of gaps that touch, joins the oldest two.
fn shorten_row(gaps: &mut Vec<Gap>, at: usize) {
    let touches_next = |at: &usize| gaps[*at].is_followed_by(&gaps[at + 1]);
    let below = (0..at).rev().take_while(touches_next);
    let above = (at..gaps.len() - 1).take_while(touches_next);
    let joints: Vec<usize> = below.chain(above).collect();
    if joints.len() < MAX_IN_A_ROW {
        return;
    }
    let since_if_joined = |at: &usize| gaps[*at].since.max(gaps[at + 1].since);
    let Some(at) = joints.into_iter().min_by_key(since_if_joined) else {
        return;
    };
    let upper = gaps.remove(at + 1);
    let joined = &mut gaps[at];
    joined.range.end = upper.range.end;
    joined.since = joined.since.max(upper.since);
    joined.piece = Piece::Whole;
}

/// Forgets a watched gap before an empty one, and an old one before a new one.
fn keep_within_bound(gaps: &mut Vec<Gap>) {
    if gaps.len() > MAX_GAPS
        && let Some(at) = (0..gaps.len()).min_by_key(|at| (gaps[*at].is_empty, gaps[*at].since))
    {
        gaps.remove(at);
    }
}
