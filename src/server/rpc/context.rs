//! What a request runs in.

use std::sync::Arc;

use uuid::Uuid;

use super::session::Session;
use super::turn::Turn;
use crate::execute::WriteKey;
use crate::named::NamedQuery;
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
    /// Set if the request is to run only once.
    pub key: Option<Arc<WriteKey>>,
    /// Set if it runs a named query.
    pub named: Option<Arc<NamedQuery>>,
    pub turn: &'a mut Turn,
    /// If there is this, a lone statement need not wait for the disk: it notes here what its reply must wait for.
    pub unsynced: Option<&'a mut Option<Versionstamp>>,
}

impl<'a> Context<'a> {
    /// For a route that has no envelope.
    pub fn over_http(session: Session, subscriptions: &'a mut Vec<Pending>, turn: &'a mut Turn) -> Self {
        Self {
            session,
            id: None,
            transaction: None,
            subscriptions,
            key: None,
            named: None,
            turn,
            unsynced: None,
        }
    }
}
