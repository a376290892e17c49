//! What a connection keeps between its requests.

use std::time::Instant;

use ahash::AHashMap;
use jiff::Timestamp;
use uuid::Uuid;

use super::session::Session;
use super::transaction::Transactions;
use crate::error::{Cause, Error, Result};
use crate::store::backup::Dump;

const MOST_SESSIONS: usize = 256;

#[derive(Default)]
pub struct State {
    /// The session of the requests that name none. Where a session's id is an `Option`, this one's is `None`.
    pub own: Session,
    pub attached: AHashMap<Uuid, Session>,
    pub transactions: Transactions,
    pub backup: Option<Box<Dump>>,
    pub closed_at: Option<Instant>,
    /// The client said in `hello` that it reads CBOR's tag for a regular expression.
    pub tags_regex: bool,
    /// The client said in its URL that selecting a database is not to define it.
    pub use_only_selects: bool,
}

/// What [`State::expire`] found.
pub struct Expiry {
    /// The sessions that have just expired.
    pub sessions: Vec<Option<Uuid>>,
    /// When the next session or transaction will.
    pub next: Option<Timestamp>,
}

impl State {
    pub fn session(&mut self, id: Option<Uuid>) -> Result<&mut Session> {
        let Some(id) = id else { return Ok(&mut self.own) };
        self.attached
            .get_mut(&id)
            .ok_or_else(|| Error::not_found("Session", &id.to_string()))
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.attached.values().chain([&self.own])
    }

    /// The weight of all sessions' variables.
    pub fn variables_weight(&self) -> usize {
        self.sessions().map(|session| session.vars.weight()).sum()
    }

    pub fn attach(&mut self, id: Uuid, session: Session) -> Result<()> {
        if self.attached.contains_key(&id) {
            return Err(Error::new(
                Cause::AlreadyExists("Session", id.to_string()),
                format_args!("The session {id} is already attached"),
            ));
        }
        if self.attached.len() >= MOST_SESSIONS {
            return Err(Error::new(
                Cause::Limit,
                format_args!("A connection may have {MOST_SESSIONS} sessions. Detach one, or open another connection"),
            ));
        }
        self.attached.insert(id, session);
        Ok(())
    }

    /// Cancels the transactions whose time is up, and marks such sessions as ended.
    pub fn expire(&mut self, now: Timestamp) -> Expiry {
        let mut expiry = Expiry {
            sessions: Vec::new(),
            next: self.transactions.expire(now),
        };
        let attached = self.attached.iter_mut().map(|(id, session)| (Some(*id), session));
        for (id, session) in attached.chain([(None, &mut self.own)]) {
            let Some(expires) = session.caller.identity.expires else {
                continue;
            };
            if session.has_ended {
                continue;
            }
            if expires <= now {
                session.has_ended = true;
                expiry.sessions.push(id);
            } else if expiry.next.is_none_or(|next| expires < next) {
                expiry.next = Some(expires);
            }
        }
        expiry
    }
}
