//! A SYNC result at one position: what a client holds, or what it is to be brought to.

use std::sync::Arc;

use super::account::Charge;
use super::prepared::Prepared;
use super::result::Row;
use super::slice::Moment;
use crate::value::RecordId;

/// The query and the position say what the result is. The rest only saves reading it again.
#[derive(Clone)]
pub struct Snapshot {
    pub prepared: Arc<Prepared>,
    pub at: Moment,
    pub version: Option<Version>,
    pub rows: Option<Arc<Rows>>,
}

/// The result of this node, after the slice with this number.
#[derive(Clone, Copy)]
pub struct Version {
    pub node: u64,
    pub slice: u64,
}

pub struct Rows {
    pub rows: Vec<Row>,
    /// A reader that stalls keeps these alive after the node has moved on.
    pub _charge: Option<Charge>,
}

/// What is known of the rows in which two snapshots differ.
pub enum Changed {
    Nothing,
    AtMost(Vec<RecordId>),
    Unknown,
}
