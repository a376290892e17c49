//! Tells whether a table that has new files or partitions still has the rows that the stream gave it.

use std::collections::BTreeSet;

use super::mapping::TableMapping;
use super::pg_catalog;
use super::settings::Settings;
use crate::error::Result;
use crate::postgres::{Lsn, Mode};

/// True if each of `given` was made by CREATE TABLE … PARTITION OF, and so has had no row that the stream missed.
/// ATTACH PARTITION writes each column's row of the catalog again, and leaves those of the system's columns.
/// Only the command ids tell those apart within one transaction, and a row that was replayed from the WAL has none.
const ARE_BORN: &str = "SELECT bool_and(EXISTS (
    SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
    WHERE attrelid = given.oid AND own.attnum > 0 AND own.attinhcount > 0 AND system.attnum = -1
        AND own.xmin::text = given.attached_by AND own.xmin = system.xmin AND own.cmin = system.cmin
        AND own.xmax = '0' AND system.xmax = '0')) FROM given";
/// A row that is deleted keeps its page until a VACUUM, and the stream has the delete.
const ARE_EMPTY: &str = "SELECT bool_and(coalesce(pg_relation_size(oid) = 0, false)) FROM given";

/// Partitions that brought no rows along. That holds if the stream comes to `position` with no doubt about them.
pub struct NewPartitions {
    pub position: Lsn,
    pub partitions: Vec<NewPartition>,
}

pub struct NewPartition {
    oid: u32,
    /// The transaction or subtransaction.
    attached_by: u32,
}

impl NewPartitions {
    /// Whether a transaction that writes to this partition may be the one that made it. That one can also have
    /// truncated it in place, which leaves no trace. Its id is at most that of any of its subtransactions.
    pub fn may_be_made_by(&self, partition: u32, xid: u32) -> bool {
        let may_be = |new: &NewPartition| xid.wrapping_sub(new.attached_by).cast_signed() <= 0;
        self.partitions.iter().any(|new| new.oid == partition && may_be(new))
    }
}

/// Whether the files are the same, or were replaced by VACUUM FULL, CLUSTER or a TRUNCATE that the stream has.
pub fn keeps_rows(old: &TableMapping, new: &TableMapping) -> bool {
    old.files().eq(new.files()) || (!old.rewrite_mark.is_empty() && old.rewrite_mark == new.rewrite_mark)
}

/// The partitions that `new` has gained, if the others are as they were and these brought no rows along.
pub async fn empty_arrivals(
    old: &TableMapping,
    new: &TableMapping,
    settings: &Settings,
    has_command_ids: bool,
) -> Option<Vec<NewPartition>> {
    let old_files: BTreeSet<&str> = old.files().collect();
    let new_files: BTreeSet<&str> = new.files().collect();
    if !old_files.is_subset(&new_files) {
        return None;
    }
    let arrivals: Vec<NewPartition> = new_files
        .difference(&old_files)
        .map(|file| untouched(file))
        .collect::<Option<_>>()?;
    match had_no_rows(&arrivals, settings, has_command_ids).await {
        Ok(had_no_rows) => had_no_rows.then_some(arrivals),
        Err(error) => {
            tracing::info!(%error, "cannot tell whether a new partition is empty");
            None
        }
    }
}

/// `None` if it has been rewritten or truncated. A table's first file has its OID, and a partitioned one has none.
fn untouched(file: &str) -> Option<NewPartition> {
    let mut numbers = file.split(':').map(|number| number.parse::<u32>().ok());
    let oid = numbers.next()??;
    let file = numbers.next()??;
    let attached_by = numbers.next()??;
    (file == oid || file == 0).then_some(NewPartition { oid, attached_by })
}

async fn had_no_rows(partitions: &[NewPartition], settings: &Settings, has_command_ids: bool) -> Result<bool> {
    let row = |new: &NewPartition| format!("({}::oid, '{}')", new.oid, new.attached_by);
    let rows: Vec<String> = partitions.iter().map(row).collect();
    let given = format!("WITH given (oid, attached_by) AS (VALUES {})", rows.join(", "));
    let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
    // The size takes a lock, and the stream waits for this.
    connection
        .query("BEGIN READ ONLY; SET LOCAL lock_timeout = '50ms'")
        .await?;
    let had_no_rows = (has_command_ids && connection.value(&format!("{given} {ARE_BORN}"), 0).await? == "t")
        || connection.value(&format!("{given} {ARE_EMPTY}"), 0).await? == "t";
    connection.query("COMMIT").await?;
    connection.close().await;
    Ok(had_no_rows)
}
