//! State that belongs to a user and not to a connection, so that opening more of those gains nothing.

use std::sync::{Arc, Weak};

use ahash::AHashMap;
use parking_lot::Mutex;

use super::Actor;
use super::identity::UserKey;

/// A `T` for each record user and each subject, shared by all of their connections for as long as one holds it.
#[derive(Default)]
pub struct PerUser<T>(Mutex<AHashMap<UserKey, Weak<T>>>);

impl<T: Default> PerUser<T> {
    /// Anonymous users cannot be told apart, and a system user stands for many callers. They get the connection's own.
    pub fn of(&self, actor: &Actor, of_connection: &Arc<T>) -> Arc<T> {
        let Some(user) = actor.user_key() else {
            return of_connection.clone();
        };
        let mut all = self.0.lock();
        if let Some(own) = all.get(&user).and_then(Weak::upgrade) {
            return own;
        }
        if all.len() == all.capacity() {
            all.retain(|_, own| own.strong_count() > 0);
            let room = all.len();
            all.reserve(room);
        }
        let own = Arc::<T>::default();
        all.insert(user, Arc::downgrade(&own));
        own
    }
}
