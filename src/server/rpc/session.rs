//! A session: who is signed in, what is selected, and the variables.

use std::sync::Arc;

use super::turn::Slots;
use crate::catalog::{Identity, Place};
use crate::execute::Caller;
use crate::value::Object;

#[derive(Clone, Default)]
pub struct Session {
    pub caller: Caller,
    pub vars: Object,
    /// Set by a sign-in.
    pub slots: Option<Arc<Slots>>,
    /// Its expiry has been acted on.
    pub has_ended: bool,
}

impl Session {
    /// A guest's session, with nothing selected.
    pub fn new(guest: Identity) -> Self {
        Self {
            caller: Caller::new(guest, Place::ROOT),
            ..Self::default()
        }
    }

    /// The session's variables and a request's. Where both have a name, the request's wins.
    pub fn variables_with(&self, of_request: Object) -> Object {
        if self.vars.is_empty() {
            return of_request;
        }
        self.vars.iter().chain(of_request.iter()).cloned().collect()
    }
}
