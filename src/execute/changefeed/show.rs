//! `SHOW CHANGES`. It gives rows as they were stored, so it is only for system users.

use std::collections::BTreeMap;

use super::{changefeed_of, changes_since, oldest_kept, versionstamp_at};
use crate::catalog::Space;
use crate::error::{Cause, Error, Result, bail};
use crate::execute::Runner;
use crate::object;
use crate::query::Scope;
use crate::query::syntax::{Level, Role, ShowChanges};
use crate::store::layout;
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
            max_held: self.settings.transaction_size,
            first_left_out: None,
        };
        let catalog = self.rows.catalog();
        for table in catalog.tables(&place) {
            if show.table.as_ref().is_none_or(|name| name == table.name())
                && let (Some(space), Some(changefeed)) = (table.changes, changefeed_of(&catalog, &place, table))
            {
                self.read_changes(space, since.max(oldest_kept(changefeed.retention)), &mut commits)?;
            }
        }
        if let Some(versionstamp) = commits.first_left_out
            && commits.by_versionstamp.is_empty()
            && limit > 0
        {
            return Err(too_large(versionstamp));
        }
        let each = commits.by_versionstamp.into_iter();
        Ok(each
            .map(|(versionstamp, changes)| {
                Value::from(object! { "versionstamp" => versionstamp, "changes" => changes })
            })
            .collect())
    }

    fn read_changes(&self, space: Space, since: u64, commits: &mut Commits) -> Result<()> {
        let range = changes_since(space, since);
        let before_versionstamp = range.end.len();
        for entry in self.rows.scan(&range, false) {
            let (key, bytes) = entry?;
            self.count_read()?;
            let versionstamp = layout::number(&key[before_versionstamp..]);
            if commits.first_left_out.is_some_and(|first| versionstamp >= first) {
                break;
            }
            commits.add(versionstamp, cbor::load(&bytes)?.into());
        }
        Ok(())
    }
}

fn too_large(versionstamp: u64) -> Error {
    let next = versionstamp + 1;
    let message = format!(
        "The commit with versionstamp {versionstamp} has too many changes to show. Raise `limits.transaction_size`, \
        or read the table afresh with SELECT and go on with SINCE {next}"
    );
    Error::new(Cause::Limit, message)
}

/// The earliest commits among the tables that have been read so far, as many as fit.
struct Commits {
    by_versionstamp: BTreeMap<u64, Vec<Value>>,
    limit: usize,
    held: usize,
    max_held: usize,
    /// No later commit may be given either, or the reader would step over this one.
    first_left_out: Option<u64>,
}

impl Commits {
    fn add(&mut self, versionstamp: u64, change: Value) {
        self.held += change.weight();
        self.by_versionstamp.entry(versionstamp).or_default().push(change);
        while (self.by_versionstamp.len() > self.limit || self.held > self.max_held)
            && let Some((last, changes)) = self.by_versionstamp.pop_last()
        {
            self.held -= changes.iter().map(Value::weight).sum::<usize>();
            self.first_left_out = Some(last);
        }
    }
}
