//! One connection as the methods see it: whether its sessions may run statements, and when they end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

use super::roster::Listed;
use super::session::Session;
use super::state::State;
use super::turn::{Slots, Turn};
use crate::budget::UserKind;
use crate::catalog::{Identity, Place};
use crate::error::{Cause, Error, Result};
use crate::execute::{Caller, revocation};
use crate::router::{Reason, Subscriber};
use crate::server::peer::Peer;
use crate::server::shared::Server;
use crate::value::{Limits, Object};
use crate::{clock, object};

/// How long a request waits for this node to have what another already has.
pub const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// One WebSocket, or one HTTP request.
pub struct Client {
    pub(super) server: Arc<Server>,
    /// Only a WebSocket has one.
    pub(super) subscriber: Option<Arc<Subscriber>>,
    /// Whether it came through a listener that serves system users.
    pub(super) is_admin: bool,
    /// `id`, `ip` and `or` of `$session`.
    pub(super) peer: Object,
    pub(super) state: Arc<Mutex<State>>,
    /// Notified when a session or a transaction gets a new deadline.
    pub(super) deadlines: Notify,
    /// For its sessions that are not those of a record user or a subject.
    pub(super) slots: Arc<Slots>,
}

impl Client {
    pub fn new(server: Arc<Server>, peer: &Peer, origin: Option<&str>, subscriber: Option<Arc<Subscriber>>) -> Self {
        let described = object! { "id" => Uuid::new_v4(), "ip" => peer.address.ip().to_string(), "or" => origin };
        let state = State {
            own: Session::new(server.auth.guest(&described)),
            ..State::default()
        };
        Self {
            server,
            subscriber,
            is_admin: peer.is_admin,
            peer: described,
            state: Arc::new(state.into()),
            deadlines: Notify::new(),
            slots: Arc::default(),
        }
    }

    /// Lists a WebSocket in `INFO FOR LIVE`, until the result is dropped.
    pub fn join_roster(&self) -> Option<Listed<'_>> {
        let subscriber = self.subscriber.clone()?;
        Some(self.server.roster.add(subscriber, self.state.clone()))
    }

    /// From now on, selecting a database does not define it.
    pub fn define_nothing_on_use(&self) {
        self.state.lock().use_only_selects = true;
    }

    pub fn limits(&self) -> Limits {
        self.server.executor.settings.limits
    }

    pub(super) fn turn(&self, session: Option<&Session>) -> Turn {
        let of_user = session.and_then(|session| session.slots.as_ref());
        let slots = of_user.unwrap_or(&self.slots).clone();
        let outlet = self.subscriber.as_ref().map(|subscriber| subscriber.outlet.clone());
        let crowds = self.server.executor.settings.crowds.clone();
        let kind = session.map_or(UserKind::Guest, |session| session.caller.identity.actor.kind());
        Turn::new(slots, crowds, kind, outlet, self.server.outboxes.reservation())
    }

    pub(super) fn socket(&self) -> Result<&Arc<Subscriber>> {
        self.subscriber.as_ref().ok_or_else(|| {
            Error::new(
                Cause::NeedsSocket,
                "Live queries are not supported over HTTP: use the WebSocket at /rpc",
            )
        })
    }

    pub(super) fn change<T>(&self, session: Option<Uuid>, change: impl FnOnce(&mut Session) -> T) -> Result<T> {
        self.state.lock().session(session).map(change)
    }

    /// Sets the namespace and the database of the connection's own session.
    pub fn select(&self, place: impl FnOnce(&Place) -> Place) {
        let caller = &mut self.state.lock().own.caller;
        caller.place = place(&caller.place);
    }

    /// Whether this session may run statements now.
    pub(super) fn check_authorized(&self, caller: &Caller) -> Result<()> {
        let identity = &caller.identity;
        let server = &self.server;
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

    pub(super) fn is_revoked(&self, identity: &Identity) -> Result<bool> {
        revocation::is_revoked(identity, &self.server.executor.store.durable())
    }

    /// Whether judging its sessions reads the store, and so belongs on the pool.
    pub(super) fn has_record_sessions(&self) -> bool {
        let state = self.state.lock();
        state
            .sessions()
            .any(|session| session.caller.identity.row_stamp.is_some())
    }

    /// Whether no session of this connection is let in: none has signed in, or each has expired or been revoked.
    pub(super) fn has_no_valid_session(&self) -> bool {
        let callers: Vec<Caller> = self
            .state
            .lock()
            .sessions()
            .map(|session| session.caller.clone())
            .collect();
        // One that waits for a stale node is told so by its checkpoints.
        let is_refused = |error: Error| *error.cause() != Cause::Unavailable;
        callers
            .iter()
            .all(|caller| self.check_authorized(caller).is_err_and(is_refused))
    }

    /// Whether a request may begin a statement. It may have waited, or be far into a long script.
    pub(super) fn check_may_continue(&self, caller: &Caller, is_first: bool) -> Result<()> {
        // What was sent just before a close still runs.
        let closed_at = self.state.lock().closed_at;
        if closed_at.is_some_and(|at| at.elapsed() > self.server.config.limits.query_timeout) {
            return Err(Error::new(Cause::Interrupted, "The connection closed"));
        }
        // The statement itself refuses a revoked system user, since a script may redefine its own.
        if is_first || caller.identity.is_system() {
            Ok(())
        } else {
            self.check_authorized(caller)
        }
    }

    /// Ends a session's subscriptions and transactions.
    pub(super) fn end_session(&self, session: Option<Uuid>, ending: Option<(Reason, &str)>) {
        self.state.lock().transactions.cancel_session(session);
        let Some(subscriber) = &self.subscriber else { return };
        for subscription in subscriber.of_session(session) {
            self.server.router.end(&subscription, ending);
        }
    }

    /// Ends the sessions and transactions whose time is up, and says how long it is until the next.
    pub fn expire(&self) -> Option<Duration> {
        const EXPIRED: &str = "The session's token has expired. Authenticate with a fresh one, and subscribe again";
        let now = clock::now();
        let expiry = self.state.lock().expire(now);
        for session in expiry.sessions {
            self.end_session(session, Some((Reason::Expired, EXPIRED)));
        }
        expiry.next.map(|next| next.duration_since(now).unsigned_abs())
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
        let closed = State {
            closed_at: Some(Instant::now()),
            ..State::default()
        };
        *self.state.lock() = closed;
        let Some(subscriber) = &self.subscriber else { return };
        for subscription in subscriber.all() {
            self.server.router.end(&subscription, None);
        }
    }
}
