//! Turns credentials and tokens into identities.

mod access;
mod account;
mod granted;
mod jwks;
mod minted;
mod passwords;
mod provider;
mod roles;
mod row;
mod throttle;
mod token;
mod user;

use std::net::Ipv4Addr;
use std::sync::Arc;

pub use granted::Granted;
use granted::refused;
use parking_lot::RwLock;
use passwords::Passwords;
use throttle::{Attempt, Throttle};
use token::Token;

use crate::catalog::{Actor, Identity, Place, PostgresUser};
use crate::config::Config;
use crate::error::Result;
use crate::execute::Executor;
use crate::value::{Object, Value};

pub struct Authenticator {
    /// `[schema]`'s database, which holds the mirrors.
    place: Place,
    guest: Option<Arc<PostgresUser>>,
    providers: RwLock<Vec<Arc<provider::Provider>>>,
    key_sets: jwks::KeySets,
    passwords: Passwords,
    pub throttle: Throttle,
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
        let guest = config.auth.guest_role.as_deref().map(roles::guest).transpose()?;
        let own = Self {
            place: config.place(),
            guest: guest.map(Arc::new),
            providers: RwLock::default(),
            key_sets: jwks::KeySets::default(),
            passwords: Passwords::default(),
            throttle: Throttle::default(),
        };
        own.reload(config)?;
        Ok(own)
    }

    pub fn reload(&self, config: &Config) -> Result<()> {
        let place = config.place();
        *self.providers.write() = config
            .auth
            .providers
            .iter()
            .map(|provider| provider::Provider::new(provider, &place).map(Arc::new))
            .collect::<Result<_>>()?;
        self.key_sets.expire();
        Ok(())
    }

    /// Who a client is before it signs in.
    pub fn guest(&self, peer: &Object) -> Identity {
        Identity {
            peer: peer.clone(),
            postgres: self.guest.clone(),
            ..Identity::default()
        }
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
        let address = peer.field("ip").as_text().and_then(|text| text.parse().ok());
        let attempt = |account| Attempt {
            address: address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
            account,
            credentials: Value::from(credentials.clone()).to_string(),
        };
        let mut granted = match (
            access_named(credentials),
            field(&["user", "username"]),
            field(&["pass", "password"]),
        ) {
            (Some(access), ..) => {
                let catalog = executor.store.durable().definitions().clone();
                let account = account::of_access(&catalog, &place, access, credentials, is_new);
                let sign_in = access::sign_in(executor, &self.passwords, &place, access, credentials, is_new, peer);
                self.throttle.run(attempt(account), sign_in).await?
            }
            (None, Some(user), Some(password)) if !is_new => {
                let account = format!("user {place:?} {user:?}");
                let sign_in = user::sign_in(executor, &self.passwords, &place, user, password);
                self.throttle.run(attempt(account), sign_in).await?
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
        let issuer = token.claims.field("iss");
        let providers = self.providers.read().clone();
        let mut granted = if !token.claims.field(token::MINTER).is_none() {
            self.authenticate_minted(executor, &token)?
        } else if let Some(access) = token.claims.field("AC").as_text() {
            access::authenticate(executor, &self.key_sets, &token, access, peer).await?
        } else if *issuer == Value::from(token::ISSUER) || providers.is_empty() {
            user::authenticate(executor, &token)?
        } else {
            let mut granted = provider::authenticate(executor, &self.key_sets, &token, &providers).await?;
            if let Actor::Record { place, id } = &granted.identity.actor {
                granted.identity.row_stamp = Some(row::stamp_for_session(executor, place, id, true).await?);
            }
            granted
        };
        granted.identity.peer = peer.clone();
        Ok(granted)
    }
}
