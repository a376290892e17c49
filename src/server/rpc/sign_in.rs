//! Changes who a session is: signing in, authenticating with a token, and signing out.

use std::sync::Arc;

use uuid::Uuid;

use super::client::{CATCH_UP_TIMEOUT, Client};
use super::session::Session;
use crate::catalog::Identity;
use crate::error::{Cause, Error, Result};
use crate::execute::revocation;
use crate::router::Reason;
use crate::server::auth::{self, Granted};
use crate::value::{Object, Value};

fn only_for_admins() -> Error {
    Error::new(
        Cause::InvalidAuth,
        "System users are served only on `server.admin_listen`",
    )
}

/// Text that is equal for all sessions of one user, and tells nothing else.
pub fn whoami(identity: &Identity) -> Value {
    format!("{:032x}", identity.rights_digest()).into()
}

impl Client {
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
        self.set_identity(session, granted).await?;
        Ok(token)
    }

    pub async fn authenticate(&self, session: Option<Uuid>, token: &str) -> Result<()> {
        self.catch_up_with_cluster().await;
        let granted = self
            .server
            .auth
            .authenticate(&self.server.executor, token, &self.peer)
            .await?;
        self.set_identity(session, granted).await
    }

    /// The same user keeps the session's subscriptions; another ends them.
    async fn set_identity(&self, session: Option<Uuid>, Granted { identity, place, .. }: Granted) -> Result<()> {
        if identity.is_system() && !self.is_admin {
            return Err(only_for_admins());
        }
        let slots = self.server.slots.of(&identity.actor, &self.slots);
        let identity = Arc::new(identity);
        let was = self.change(session, |session| {
            let selected = &mut session.caller.place;
            if !place.namespace.is_empty() && (!place.database.is_empty() || place.namespace != selected.namespace) {
                *selected = place;
            }
            session.has_ended = false;
            session.slots = Some(slots);
            std::mem::replace(&mut session.caller.identity, identity.clone())
        })?;
        self.deadlines.notify_one();
        match &self.subscriber {
            // Subscriptions that are behind have yet to meet the revocation, and must not go past it.
            Some(_) if was.actor.is_same_user(&identity.actor) && self.is_revoked(&was).unwrap_or(true) => {
                self.end_session(session, Some((Reason::Revoked, revocation::REVOKED)))
            }
            Some(subscriber) if was.actor.is_same_user(&identity.actor) => {
                self.server.router.refresh(subscriber, session, &identity).await
            }
            _ => self.end_session(session, None),
        }
        Ok(())
    }

    /// In a cluster, waits briefly for what the other nodes have acknowledged, so that a client that moves
    /// here finds its user and its own writes.
    async fn catch_up_with_cluster(&self) {
        if self.server.cluster.is_some() && self.server.health.problem().is_none() {
            _ = tokio::time::timeout(CATCH_UP_TIMEOUT, self.server.executor.catch_up()).await;
        }
    }

    pub(super) fn invalidate(&self, session: Option<Uuid>, keeps_selection: bool) -> Result<()> {
        let guest = Session::new(self.server.auth.guest(&self.peer));
        self.change(session, |session| {
            let Session { caller, vars, .. } = std::mem::replace(session, guest);
            if keeps_selection {
                session.caller.place = caller.place;
                session.vars = vars;
            }
        })?;
        self.end_session(session, None);
        Ok(())
    }
}
