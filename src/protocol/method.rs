//! The methods that a request can call.

use strum::{Display, EnumString};

use crate::value::Text;

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Method {
    // The connection.
    Ping,
    Version,
    Hello,

    // Sessions.
    Use,
    Signin,
    Signup,
    Authenticate,
    Whoami,
    Invalidate,
    Reset,
    Let,
    Set,
    Unset,
    Attach,
    Detach,
    Sessions,

    // Statements.
    Query,
    Sql,
    Named,
    Run,
    Info,
    Select,
    Create,
    Insert,
    Update,
    Upsert,
    Merge,
    Patch,
    Delete,
    Relate,
    InsertRelation,

    // Transactions.
    Begin,
    Snapshot,
    Commit,
    Cancel,

    // Subscriptions.
    Live,
    Kill,
    Wait,
    Ack,

    // Administration.
    Token,
    Backup,
    Generate,

    /// Any other name. The request is well formed, and is answered with "Method not found".
    #[strum(default)]
    Unknown(Text),
}
