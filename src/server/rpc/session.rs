//! Sessions: who is signed in, what is selected, the variables, and when each of them ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use uuid::Uuid;

use super::{Client, Seats, State};
use crate::catalog::{Identity, Place};
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::execute::{Caller, revocation};
use crate::router::Reason;
use crate::server::auth::{self, Granted};
use crate::value::{Object, Value};

const MOST_SESSIONS: usize = 256;

#[derive(Clone, Default)]
pub struct Session {
    pub caller: Caller,
    pub vars: Object,
    /// Set by a sign-in.
    pub seats: Option<Arc<Seats>>,
    /// Its expiry has been acted on.
    has_ended: bool,
}

impl Session {
    pub fn new(peer: &Object) -> Self {
        Self {
            caller: Caller::new(
                Identity {
                    peer: peer.clone(),
                    ..Identity::default()
                },
                Place::ROOT,
            ),
            ..Self::default()
        }
    }
}

fn only_for_admins() -> Error {
    Error::new(
        Cause::InvalidAuth,
        "System users are served only on `server.admin_listen`",
    )
}

impl State {
    /// The weight of all sessions' variables.
    pub fn variables(&self) -> usize {
        self.attached
            .values()
            .chain([&self.own])
            .map(|session| session.vars.weight())
            .sum()
    }

    pub fn session(&mut self, id: Option<Uuid>) -> Result<&mut Session> {
        let Some(id) = id else { return Ok(&mut self.own) };
        self.attached
            .get_mut(&id)
            .ok_or_else(|| Error::not_found("Session", &id.to_string()))
    }
}

impl Client {
    pub(super) fn change<T>(&self, session: Option<Uuid>, change: impl FnOnce(&mut Session) -> T) -> Result<T> {
        self.state.lock().session(session).map(change)
    }

    /// Sets the namespace and the database of the connection's own session.
    pub fn select(&self, place: impl FnOnce(&Place) -> Place) {
        let caller = &mut self.state.lock().own.caller;
        caller.place = place(&caller.place);
    }

    /// Whether this session may run statements now.
    pub(super) fn check_standing(&self, caller: &Caller) -> Result<()> {
        let (identity, server) = (&caller.identity, &self.server);
        if identity.expires.is_some_and(|expires| expires <= clock::now()) {
            return Err(Error::new(
                Cause::SessionExpired,
                "The session has expired. Authenticate with a fresh token",
            ));
        }
        if self.is_revoked(identity)? {
            return Err(revocation::revoked());
        }
        if identity.actor == Default::default() && !server.config.auth.guests {
            return Err(identity
                .refusal("Process", "Query")
                .context("Anonymous access not allowed: sign in, or set `auth.guests`"));
        }
        if !identity.is_system() && server.health.is_stale() {
            return Err(Error::new(
                Cause::Unavailable,
                "This node is further behind its source than `max_lag`, so it may not know of a revocation. Try again",
            ));
        }
        Ok(())
    }

    fn is_revoked(&self, identity: &Identity) -> Result<bool> {
        revocation::is_revoked(identity, &self.server.executor.store.durable())
    }

    /// Whether judging its sessions reads the store, and so belongs on the pool.
    pub(super) fn is_tied_to_rows(&self) -> bool {
        let State { own, attached, .. } = &*self.state.lock();
        attached
            .values()
            .chain([own])
            .any(|session| session.caller.identity.row_stamp.is_some())
    }

    /// Whether no session of this connection is let in: none has signed in, or each has expired or been revoked.
    pub(super) fn is_shut_out(&self) -> bool {
        let callers: Vec<Caller> = {
            let State { own, attached, .. } = &*self.state.lock();
            attached
                .values()
                .chain([own])
                .map(|session| session.caller.clone())
                .collect()
        };
        // One that waits for a stale node is told so by its checkpoints.
        let is_refused = |error: Error| *error.cause() != Cause::Unavailable;
        callers
            .iter()
            .all(|caller| self.check_standing(caller).is_err_and(is_refused))
    }

    /// Whether a request may begin a statement. It may have waited, or be far into a long script.
    pub(super) fn check_going_on(&self, caller: &Caller, is_first: bool) -> Result<()> {
        // What was sent just before a close still runs.
        if self
            .state
            .lock()
            .closed_at
            .is_some_and(|at| at.elapsed() > self.server.config.limits.query_timeout)
        {
            return Err(Error::new(Cause::Interrupted, "The connection closed"));
        }
        // The statement itself refuses a revoked system user, since a script may redefine its own.
        if is_first || caller.identity.is_system() {
            Ok(())
        } else {
            self.check_standing(caller)
        }
    }

    pub async fn sign_in(&self, session: Option<Uuid>, credentials: &Object, is_new: bool) -> Result<Value> {
        // Refused before the password is checked, or the answer would tell whether it was right.
        if !self.is_admin && !is_new && auth::access_named(credentials).is_none() {
            return Err(only_for_admins());
        }
        self.catch_up_with_cluster().await;
        let granted = self
            .server
            .auth
            .sign_in(&self.server.executor, credentials, is_new, &self.peer)
            .await?;
        let token = granted.token.clone().into();
        self.assume(session, granted).await.map(|()| token)
    }

    pub async fn authenticate(&self, session: Option<Uuid>, token: &str) -> Result<()> {
        self.catch_up_with_cluster().await;
        self.assume(
            session,
            self.server
                .auth
                .authenticate(&self.server.executor, token, &self.peer)
                .await?,
        )
        .await
    }

    /// The same user keeps the session's subscriptions; another ends them.
    async fn assume(&self, session: Option<Uuid>, Granted { identity, place, .. }: Granted) -> Result<()> {
        if identity.is_system() && !self.is_admin {
            return Err(only_for_admins());
        }
        let (seats, identity) = (self.server.seats.of(&identity.actor, &self.seats), Arc::new(identity));
        let was = self.change(session, |session| {
            let selected = &mut session.caller.place;
            if !place.namespace.is_empty() && (!place.database.is_empty() || place.namespace != selected.namespace) {
                *selected = place;
            }
            (session.has_ended, session.seats) = (false, Some(seats));
            std::mem::replace(&mut session.caller.identity, identity.clone())
        })?;
        self.deadlines.notify_one();
        match &self.subscriber {
            // Subscriptions that are behind have yet to meet the revocation, and must not go past it.
            Some(_) if was.actor == identity.actor && self.is_revoked(&was).unwrap_or(true) => {
                self.end_session(session, Some((Reason::Revoked, revocation::REVOKED)))
            }
            Some(subscriber) if was.actor == identity.actor => {
                self.server.router.refresh(subscriber, session, &identity).await
            }
            _ => self.end_session(session, None),
        }
        Ok(())
    }

    /// Ends a session's subscriptions and transactions.
    pub(super) fn end_session(&self, session: Option<Uuid>, ending: Option<(Reason, &str)>) {
        self.state.lock().transactions.retain(|_, open| open.session != session);
        self.subscriber
            .iter()
            .flat_map(|subscriber| subscriber.of_session(session))
            .for_each(|subscription| _ = self.server.router.end(&subscription, ending));
    }

    pub(super) fn invalidate(&self, session: Option<Uuid>, keeps_selection: bool) -> Result<()> {
        self.change(session, |session| {
            let Session { caller, vars, .. } = std::mem::replace(session, Session::new(&self.peer));
            if keeps_selection {
                (session.caller.place, session.vars) = (caller.place, vars);
            }
        })?;
        self.end_session(session, None);
        Ok(())
    }

    pub(super) fn attach(&self, id: Uuid) -> Result<()> {
        let attached = &mut self.state.lock().attached;
        if attached.contains_key(&id) {
            return Err(Error::new(
                Cause::AlreadyExists("Session", id.to_string()),
                format_args!("The session {id} is already attached"),
            ));
        }
        if attached.len() >= MOST_SESSIONS {
            return Err(Error::new(
                Cause::Limit,
                format_args!("A connection may have {MOST_SESSIONS} sessions. Detach one, or open another connection"),
            ));
        }
        attached.insert(id, Session::new(&self.peer));
        Ok(())
    }

    /// Ends the sessions and transactions whose time is up, and says how long it is until the next.
    pub fn expire(&self) -> Option<Duration> {
        let (now, mut expired, mut next) = (clock::now(), Vec::new(), None::<Timestamp>);
        let mut is_due = |deadline: Timestamp| {
            next = next.into_iter().chain((deadline > now).then_some(deadline)).min();
            deadline <= now
        };
        {
            let State {
                own,
                attached,
                transactions,
                ..
            } = &mut *self.state.lock();
            for (id, session) in attached
                .iter_mut()
                .map(|(id, session)| (Some(*id), session))
                .chain([(None, own)])
            {
                if !session.has_ended && session.caller.identity.expires.is_some_and(&mut is_due) {
                    session.has_ended = true;
                    expired.push(id);
                }
            }
            transactions.retain(|_, open| !open.deadline.is_some_and(&mut is_due));
        }
        expired.into_iter().for_each(|session| {
            self.end_session(
                session,
                Some((
                    Reason::Expired,
                    "The session's token has expired. Authenticate with a fresh one, and subscribe again",
                )),
            )
        });
        next.map(|next| next.duration_since(now).unsigned_abs())
    }

    pub async fn deadlines_changed(&self) {
        self.deadlines.notified().await;
    }

    /// A script that is running stops soon after this.
    pub fn hang_up(&self) {
        self.state.lock().closed_at = Some(Instant::now());
    }

    /// Frees all that the connection held.
    pub fn close(&self) {
        drop(std::mem::replace(
            &mut *self.state.lock(),
            State {
                closed_at: Some(Instant::now()),
                ..State::default()
            },
        ));
        self.subscriber
            .iter()
            .flat_map(|subscriber| subscriber.all())
            .for_each(|subscription| _ = self.server.router.end(&subscription, None));
    }
}
