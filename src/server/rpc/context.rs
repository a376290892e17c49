//! What a request runs in.

use uuid::Uuid;

use super::session::Session;
use super::turn::Turn;
use crate::router::Pending;
use crate::store::Versionstamp;

pub struct Context<'a> {
    /// As it was when the request was read.
    pub session: Session,
    /// Of the session, if it is an attached one.
    pub id: Option<Uuid>,
    pub transaction: Option<Uuid>,
    /// Those that the request starts. They are activated after its reply.
    pub subscriptions: &'a mut Vec<Pending>,
    pub turn: &'a mut Turn,
    /// If there is this, a lone statement need not wait for the disk: it notes here what its reply must wait for.
    pub unsynced: Option<&'a mut Option<Versionstamp>>,
}
