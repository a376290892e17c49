//! The kinds of notification, and of change to a row of a SYNC result.

use serde::Deserialize;
use strum::{Display, EnumString, IntoStaticStr};

use crate::value::Value;

/// The `action` field of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Action {
    /// A row that a plain live query matches was created.
    Create,
    /// A row that a plain live query matches was updated.
    Update,
    /// A row that a plain live query matched was deleted.
    Delete,
    /// Rows entered a SYNC result, changed in it, or left it.
    Rows,
    /// A SYNC result has been sent in full.
    Ready,
    /// A SYNC result waits for a table's copy. Checkpoints do not speak for it until it is ready again.
    Held,
    /// The client must drop what it has of a result or a table.
    Reset,
    /// One commit of a `LIVE CHANGES` feed.
    Commit,
    /// The connection's subscriptions have been sent everything up to a position.
    Checkpoint,
    /// The subscription has ended.
    Killed,
}

impl From<Action> for Value {
    fn from(action: Action) -> Self {
        <&str>::from(action).into()
    }
}

/// The `op` field of each change in a `ROWS` notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RowOp {
    Enter,
    Update,
    /// The row still exists, but is no longer in the result.
    Leave,
    Delete,
}
