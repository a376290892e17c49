//! Every open subscription, by its id and by its user, and the one way to end one.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use parking_lot::Mutex;
use uuid::Uuid;

use super::reason::Reason;
use super::services::Services;
use super::slice::Slice;
use super::subscriber::Subscription;
use crate::error::{Error, Result};
use crate::execute::revocation::{REVOKED, is_revoked, revoked_user};
use crate::store::View;
use crate::value::RecordId;

type OnEnd = Box<dyn Fn(&Arc<Subscription>) + Send + Sync>;

pub struct Subscriptions {
    services: Arc<Services>,
    by_id: Mutex<AHashMap<Uuid, Arc<Subscription>>>,
    /// Those of each record user, so that deleting one costs nothing for the others.
    by_user: Mutex<AHashMap<RecordId, AHashSet<Uuid>>>,
    on_end: OnEnd,
}

impl Subscriptions {
    pub fn new(services: Arc<Services>, on_end: OnEnd) -> Self {
        Self {
            services,
            by_id: Mutex::default(),
            by_user: Mutex::default(),
            on_end,
        }
    }

    pub fn find(&self, id: Uuid) -> Option<Arc<Subscription>> {
        self.by_id.lock().get(&id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Subscription>> {
        self.by_id.lock().values().cloned().collect()
    }

    pub fn insert(&self, subscription: &Arc<Subscription>) -> Result<()> {
        let mut of_connection = subscription.subscriber.subscriptions.lock();
        let most = self.services.options.subscriptions_per_connection;
        if of_connection.len() >= most {
            return Err(Error::limit(
                format_args!("This connection already has {most} subscriptions. KILL some"),
                "limits.subscriptions_per_connection",
            ));
        }
        of_connection.insert(subscription.id, subscription.clone());
        self.by_id.lock().insert(subscription.id, subscription.clone());
        if let Some(user) = subscription.user.clone() {
            self.by_user.lock().entry(user).or_default().insert(subscription.id);
        }
        self.services.stats.subscriptions.inc();
        Ok(())
    }

    /// Ends a subscription, with a `KILLED` frame if there is a reason. Nothing follows that frame.
    /// False if it had already ended.
    pub fn end(&self, subscription: &Arc<Subscription>, ending: Option<(Reason, &str)>) -> bool {
        if !subscription.subscriber.end(subscription, ending) {
            return false;
        }
        self.by_id.lock().remove(&subscription.id);
        if let Some(user) = subscription.user.clone() {
            let mut by_user = self.by_user.lock();
            let ids = by_user.entry(user.clone()).or_default();
            ids.remove(&subscription.id);
            if ids.is_empty() {
                by_user.remove(&user);
            }
        }
        let stats = &self.services.stats;
        stats.subscriptions.dec();
        if let Some((reason, _)) = ending {
            stats.endings.get_or_create(&[("reason", reason.name())]).inc();
        }
        (self.on_end)(subscription);
        true
    }

    pub fn fail(&self, subscription: &Arc<Subscription>, error: &Error) {
        self.end(subscription, Some((Reason::of(error), error.message())));
    }

    /// Ends those of `members` whose session this slice revokes. `is_member` is a quick test for the same set.
    /// Other subscriptions end when they come to this commit themselves.
    pub fn end_revoked<'a>(
        &self,
        slice: &Slice,
        members: impl Iterator<Item = &'a Arc<Subscription>>,
        is_member: impl Fn(&Subscription) -> bool,
    ) -> Result<()> {
        if slice.redefined()?.may_revoke() {
            for member in members {
                self.end_if_revoked(member, &slice.to.view)?;
            }
        }
        // A commit that deletes a user is a slice by itself.
        let events = slice.steps.iter().take(1).flat_map(|step| &step.commit.events);
        for user in events.filter_map(revoked_user) {
            let ids: Vec<Uuid> = self.by_user.lock().get(user).into_iter().flatten().copied().collect();
            for subscription in ids
                .into_iter()
                .filter_map(|id| self.find(id))
                .filter(|found| is_member(found))
            {
                self.end_if_revoked(&subscription, &slice.to.view)?;
            }
        }
        Ok(())
    }

    /// One that is catching up passes commits from before its user was defined. Those revoke nothing, and
    /// the present tells them apart: what has been revoked stays so.
    pub fn end_if_revoked(&self, subscription: &Arc<Subscription>, view: &View) -> Result<()> {
        let identity = &subscription.query().caller.identity;
        if is_revoked(identity, view)? && is_revoked(identity, &self.services.store.durable())? {
            self.end(subscription, Some((Reason::Revoked, REVOKED)));
        }
        Ok(())
    }
}
