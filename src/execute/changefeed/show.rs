//! `SHOW CHANGES`. It gives rows as they were stored, so it is only for system users.

use std::collections::BTreeMap;

use super::{TRIMMED, changefeed_of, commit_key, oldest_kept, versionstamp_at};
use crate::catalog::Space;
use crate::error::{Result, bail};
use crate::execute::Runner;
use crate::object;
use crate::query::Scope;
use crate::query::syntax::{Level, Role, ShowChanges};
use crate::store::{KeyRange, layout};
use crate::value::{Value, cbor};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

impl Runner<'_> {
    pub(in crate::execute) fn show_changes(&self, show: &ShowChanges, scope: &Scope) -> Result<Value> {
        let place = self.place().up_to(Level::Database)?;
        self.require_role(Role::Viewer, &place, "Table", scope)?;
        let since = match scope.eval(&show.since)? {
            Value::Datetime(time, _) => versionstamp_at(time),
            Value::Int(versionstamp) if versionstamp >= 0 => versionstamp.cast_unsigned(),
            other => bail!("SINCE takes a versionstamp or a datetime, not {}", other.brief()),
        };
        let limit = match show.limit.as_ref().map(|limit| scope.eval(limit)).transpose()? {
            None => DEFAULT_LIMIT,
            Some(Value::Int(limit)) if limit >= 0 => MAX_LIMIT.min(limit as usize),
            Some(other) => bail!("LIMIT takes a whole number from 0 up, not {}", other.brief()),
        };
        let mut commits = Commits {
            by_versionstamp: BTreeMap::new(),
            limit,
            held: 0,
        };
        let catalog = self.rows.catalog();
        for table in catalog.tables(&place) {
            if show.table.as_ref().is_none_or(|name| name == table.name())
                && let (Some(space), Some(changefeed)) = (table.changes, changefeed_of(&catalog, &place, table))
            {
                self.read_changes(space, since.max(oldest_kept(changefeed.retention)), &mut commits)?;
            }
        }
        let each = commits.by_versionstamp.into_iter();
        Ok(each
            .map(|(versionstamp, changes)| {
                Value::from(object! { "versionstamp" => versionstamp, "changes" => changes })
            })
            .collect())
    }

    fn read_changes(&self, space: Space, since: u64, commits: &mut Commits) -> Result<()> {
        let range = KeyRange {
            start: commit_key(space, since),
            end: layout::index_prefix(space, TRIMMED),
        };
        let before_versionstamp = range.end.len();
        for entry in self.rows.scan(&range, false) {
            let (key, bytes) = entry?;
            self.count_read()?;
            let versionstamp = layout::number(&key[before_versionstamp..]);
            if !commits.make_room_for(versionstamp) {
                break;
            }
            let change = Value::from(cbor::load(&bytes)?);
            self.hold(&mut commits.held, change.weight())?;
            commits.by_versionstamp.entry(versionstamp).or_default().push(change);
        }
        Ok(())
    }
}

/// The earliest commits among the tables that have been read so far.
struct Commits {
    by_versionstamp: BTreeMap<u64, Vec<Value>>,
    limit: usize,
    held: usize,
}

impl Commits {
    /// False if it is past the limit.
    fn make_room_for(&mut self, versionstamp: u64) -> bool {
        if self.by_versionstamp.len() < self.limit || self.by_versionstamp.contains_key(&versionstamp) {
            return true;
        }
        match self.by_versionstamp.last_entry() {
            Some(last) if *last.key() > versionstamp => {
                self.held -= last.remove().iter().map(Value::weight).sum::<usize>();
                true
            }
            _ => false,
        }
    }
}
