//! Ends the subscriptions of a session at the commit that revokes it.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use parking_lot::Mutex;
use uuid::Uuid;

use super::engine::Engine;
use super::{Reason, Router, Subscription};
use crate::catalog::Actor;
use crate::error::Result;
use crate::execute::revocation::{REVOKED, is_revoked, revoked_user};
use crate::store::{Commit, View};
use crate::value::RecordId;

/// The subscriptions of each record user, so that deleting one costs nothing for the others.
#[derive(Default)]
pub struct ByUser(Mutex<AHashMap<RecordId, AHashSet<Uuid>>>);

impl ByUser {
    pub fn insert(&self, subscription: &Subscription) {
        if let Some(user) = user_of(subscription) {
            self.0.lock().entry(user).or_default().insert(subscription.id);
        }
    }

    pub fn remove(&self, subscription: &Subscription) {
        let Some(user) = user_of(subscription) else { return };
        let mut users = self.0.lock();
        if let Some(ids) = users.get_mut(&user) {
            ids.remove(&subscription.id);
            if ids.is_empty() {
                users.remove(&user);
            }
        }
    }

    fn of(&self, user: &RecordId) -> Vec<Uuid> {
        self.0.lock().get(user).into_iter().flatten().copied().collect()
    }
}

/// A fresh token never changes it.
fn user_of(subscription: &Subscription) -> Option<RecordId> {
    match &subscription.query().caller.identity.actor {
        Actor::Record { id, .. } => Some(id.clone()),
        _ => None,
    }
}

/// Such a commit must begin its slice, so that those whom it ends still get all that came before it.
pub fn deletes_user(commit: &Commit) -> bool {
    commit.events.iter().any(|event| revoked_user(event).is_some())
}

impl Router {
    /// Ends the engine's subscriptions whose user's row this commit deleted. `after` is the state after it.
    pub(super) fn end_deleted_users(&self, engine: &Engine, commit: &Commit, after: &View) -> Result<()> {
        for user in commit.events.iter().filter_map(revoked_user) {
            for subscription in self.by_user.of(user).into_iter().filter_map(|id| self.find(id)) {
                // One that is in another engine ends when that comes to this commit.
                if engine.flow_of(&subscription).is_some() {
                    self.end_if_revoked(&subscription, after)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_if_revoked(&self, subscription: &Arc<Subscription>, view: &View) -> Result<()> {
        if self.is_revoked_at(subscription, view)? {
            self.end(subscription, Some((Reason::Revoked, REVOKED)));
        }
        Ok(())
    }

    /// One that is catching up passes commits from before its user was defined. Those revoke nothing, and
    /// the present tells them apart: what has been revoked stays so.
    pub(super) fn is_revoked_at(&self, subscription: &Subscription, view: &View) -> Result<bool> {
        let identity = &subscription.query().caller.identity;
        Ok(is_revoked(identity, view)? && is_revoked(identity, &self.store.durable())?)
    }
}
