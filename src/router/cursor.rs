//! A position as clients hold it: opaque text that also names the history it belongs to.
//!
//! It is base64url of a version byte and five big-endian numbers of 8 bytes, in the order of the fields.
//! A sidecar's has a sixth, and may have a seventh.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;

use super::slice::Moment;
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::store::{Store, Versionstamp};

const VERSION: u8 = 1;
/// How far the evaluation time may be before its commit or after now, since clocks differ. A client
/// that could choose it freely could ask what a rule on `time::now()` will show later.
const SKEW: Duration = Duration::from_secs(5);

/// The default is of no history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    pub epoch: u64,
    pub versionstamp: Versionstamp,
    /// With the versionstamp, tells this commit from another that took its place after a rewind.
    pub commit_time: i64,
    /// What `time::now()` was taken to be, in nanoseconds.
    pub time: i64,
    /// The followed source's position, or 0.
    pub sequence: u64,
    /// Names that source and how it is mirrored, or 0.
    pub lineage: u64,
    /// Names the connection whose checkpoint had it, or 0.
    pub connection: u64,
}

impl Cursor {
    pub fn at(moment: &Moment, store: &Store) -> Self {
        let header = moment.view.header();
        Self {
            epoch: store.epoch(),
            versionstamp: moment.versionstamp(),
            commit_time: header.time,
            time: moment.time.as_nanosecond() as i64,
            sequence: header.sequence,
            lineage: if header.sequence == 0 {
                0
            } else {
                moment.view.definitions().lineage()
            },
            connection: 0,
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let bytes = BASE64.decode(text).unwrap_or_default();
        let Some((&VERSION, (&[epoch, versionstamp, commit_time, time, sequence, ref more @ ..], []))) =
            bytes.split_first().map(|(version, rest)| (version, rest.as_chunks()))
        else {
            return Err(truncated("it is malformed"));
        };
        let [lineage, connection] = match *more {
            [] => [[0; 8]; 2],
            [lineage] => [lineage, [0; 8]],
            [lineage, connection] => [lineage, connection],
            _ => return Err(truncated("it is malformed")),
        };
        Ok(Self {
            epoch: u64::from_be_bytes(epoch),
            versionstamp: u64::from_be_bytes(versionstamp),
            commit_time: i64::from_be_bytes(commit_time),
            time: i64::from_be_bytes(time),
            sequence: u64::from_be_bytes(sequence),
            lineage: u64::from_be_bytes(lineage),
            connection: u64::from_be_bytes(connection),
        })
    }

    /// If this is from another sidecar of the same source: our own cursor for the same source commit.
    /// Only the mirrored tables are the same at the two.
    pub fn translated(self, store: &Store) -> Result<Self> {
        if self.epoch == store.epoch() || self.lineage == 0 {
            return Ok(self);
        }
        let view = store.view_at(store.last_commit_where(|header| header.sequence <= self.sequence)?)?;
        let own = Self {
            time: self.time,
            ..Self::at(
                &Moment {
                    view,
                    time: Timestamp::UNIX_EPOCH,
                },
                store,
            )
        };
        Ok(if (own.sequence, own.lineage) == (self.sequence, self.lineage) {
            own
        } else {
            self
        })
    }

    /// The position that this names, if it can still be read exactly.
    pub fn locate(&self, store: &Store) -> Result<Moment> {
        let foreign = || {
            truncated(
                "it is from another history: another server, or this one before a restore or a crash with `sync = false`",
            )
        };
        if self.epoch != store.epoch() || self.versionstamp > store.durable().versionstamp() {
            return Err(foreign());
        }
        // A recent commit is still in memory after its events are trimmed, but what follows it may not be.
        let view = match store.view_at(self.versionstamp) {
            Err(error) if *error.cause() != Cause::Truncated => return Err(error),
            Ok(view) if self.versionstamp >= store.floor() => view,
            _ => {
                return Err(truncated(
                    "it is older than `events.retention` and `events.max_size` allow, or than a REVOKE of a mirrored column",
                ));
            }
        };
        let time = Timestamp::from_nanosecond(self.time.into()).map_err(|_| foreign())?;
        let is_plausible =
            self.time.saturating_add(SKEW.as_nanos() as i64) >= self.commit_time && time <= clock::now() + SKEW;
        if view.header().time != self.commit_time || !is_plausible {
            return Err(foreign());
        }
        Ok(Moment { view, time })
    }
}

fn truncated(why: &str) -> Error {
    Error::new(
        Cause::Truncated,
        format_args!("TRUNCATED: the cursor cannot be resumed from, because {why}"),
    )
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let numbers = [
            self.epoch,
            self.versionstamp,
            self.commit_time as u64,
            self.time as u64,
            self.sequence,
            self.lineage,
            self.connection,
        ]
        .map(u64::to_be_bytes);
        let count = match (self.lineage, self.connection) {
            (0, 0) => 5,
            (_, 0) => 6,
            _ => 7,
        };
        f.write_str(&BASE64.encode([&[VERSION], numbers[..count].as_flattened()].concat()))
    }
}
