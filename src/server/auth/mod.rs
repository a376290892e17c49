//! Turns credentials and tokens into identities.

mod access;
mod jwks;
mod provider;
mod row;
mod token;
mod user;

use std::sync::Arc;

use ahash::AHashSet;
use parking_lot::{Mutex, RwLock};
use token::Token;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::catalog::{Actor, Identity, Place};
use crate::config::Config;
use crate::error::{Cause, Error, Result};
use crate::execute::Executor;
use crate::value::{Object, Value};

/// Sign-ins that may wait for a turn at hashing. More are refused at once.
const MOST_WAITING: usize = 512;

pub struct Authenticator {
    providers: RwLock<Vec<Arc<provider::Provider>>>,
    key_sets: jwks::KeySets,
    /// Hashing a password takes a core for tens of milliseconds, so few run at once and the rest wait off the pool.
    hashing: Semaphore,
    waiting: Semaphore,
    /// Digests of passwords that were right, each with its user's key, so that Basic does not hash on every request.
    verified: Mutex<AHashSet<Vec<u8>>>,
}

pub struct Granted {
    pub identity: Identity,
    /// The namespace and database that the session now selects.
    pub place: Place,
    /// Issued by a sign-in.
    pub token: Option<String>,
}

fn refused(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::InvalidAuth,
        format_args!("There was a problem with authentication: {why}"),
    )
}

/// The text under the first of `names` that is there.
fn named<'a>(fields: &'a Object, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| fields.field(name).as_text())
}

/// The access method that a sign-in asks for. Without one it is a system user's.
pub fn access_named(credentials: &Object) -> Option<&str> {
    named(credentials, &["ac", "AC"])
}

impl Authenticator {
    pub fn new(config: &Config) -> Result<Self> {
        let turns = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let own = Self {
            providers: RwLock::default(),
            key_sets: jwks::KeySets::default(),
            hashing: Semaphore::new(turns),
            waiting: Semaphore::new(MOST_WAITING),
            verified: Mutex::default(),
        };
        own.reload(config).map(|()| own)
    }

    pub fn reload(&self, config: &Config) -> Result<()> {
        let place = Place::new(&config.schema.namespace, &config.schema.database);
        *self.providers.write() = config
            .auth
            .providers
            .iter()
            .map(|provider| provider::Provider::new(provider, &place).map(Arc::new))
            .collect::<Result<_>>()?;
        self.key_sets.expire();
        Ok(())
    }

    /// `is_new` is for `signup`.
    pub async fn sign_in(
        &self,
        executor: &Executor,
        credentials: &Object,
        is_new: bool,
        peer: &Object,
    ) -> Result<Granted> {
        let field = |names: &[&str]| named(credentials, names);
        let place = Place::new(
            field(&["ns", "NS"]).unwrap_or_default(),
            field(&["db", "DB"]).unwrap_or_default(),
        );
        let mut granted = match (
            access_named(credentials),
            field(&["user", "username"]),
            field(&["pass", "password"]),
        ) {
            (Some(access), ..) => {
                self.sign_in_record(executor, &place, access, credentials, is_new, peer)
                    .await?
            }
            (None, Some(user), Some(password)) if !is_new => {
                self.sign_in_user(executor, &place, user, password).await?
            }
            _ => {
                return Err(refused(
                    "give `user` and `pass`, or `ns`, `db` and `ac` for an access method",
                ));
            }
        };
        granted.identity.peer = peer.clone();
        Ok(granted)
    }

    pub async fn authenticate(&self, executor: &Executor, text: &str, peer: &Object) -> Result<Granted> {
        let token = Token::read(text, executor.settings.limits)?;
        let (issuer, providers) = (token.claims.field("iss"), self.providers.read().clone());
        let mut granted = if !token.claims.field(user::MINTER).is_none() {
            user::authenticate_minted(executor, &token)?
        } else if let Some(access) = token.claims.field("AC").as_text() {
            self.authenticate_access(executor, &token, access, peer).await?
        } else if *issuer == Value::from(token::ISSUER) || providers.is_empty() {
            user::authenticate(executor, &token)?
        } else {
            let mut granted = self.authenticate_provided(executor, &token, &providers).await?;
            if let Actor::Record { place, id } = &granted.identity.actor {
                granted.identity.row_stamp = Some(row::stamp_for_session(executor, place, id, true).await?);
            }
            granted
        };
        granted.identity.peer = peer.clone();
        Ok(granted)
    }

    async fn turn_to_hash(&self) -> Result<SemaphorePermit<'_>> {
        let busy = || Error::new(Cause::Unavailable, "Too many sign-ins are waiting. Try again");
        let _place = self.waiting.try_acquire().map_err(|_| busy())?;
        self.hashing.acquire().await.map_err(|_| busy())
    }
}
