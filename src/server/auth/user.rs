//! Root, namespace and database users.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use super::granted::{Granted, refused};
use super::passwords::Passwords;
use super::token::{self, Token};
use crate::catalog::key::Key;
use crate::catalog::{Actor, Catalog, Class, Entry, Identity, Origin, Place, User};
use crate::clock;
use crate::error::Result;
use crate::execute::Executor;
use crate::query::syntax::{Role, Secret};
use crate::value::Object;
use crate::{object, password};

pub const ALGORITHM: &str = "HS512";

pub fn find<'a>(catalog: &'a Catalog, place: &Place, name: &str) -> Option<&'a Arc<User>> {
    match catalog.get(place, Class::User, name)? {
        Entry::User(user) => Some(user),
        _ => None,
    }
}

fn identity(user: &User, place: &Place, claims: Object, token_expires: Option<Timestamp>) -> Identity {
    let definition = &user.definition;
    Identity {
        actor: Actor::System {
            place: place.clone(),
            role: definition.roles.iter().copied().max().unwrap_or(Role::Viewer),
            name: definition.name.clone(),
        },
        token: claims.into(),
        origin: Some(Origin {
            address: place.address(Class::User, &definition.name),
            stamp: user.stamp,
        }),
        expires: definition.lifetimes.session_end(clock::now(), token_expires),
        ..Identity::default()
    }
}

pub async fn sign_in(
    executor: &Executor,
    passwords: &Passwords,
    place: &Place,
    name: &str,
    password: &str,
) -> Result<Granted> {
    /// Checked when there is no such user, so that the time taken does not tell.
    static DECOY: LazyLock<String> = LazyLock::new(|| password::hash("").unwrap_or_default());
    let user = find(executor.store.durable().definitions(), place, name).cloned();
    let key = user.as_ref().map_or("", |user| &user.key);
    if !passwords.is_verified(key, password) {
        let _turn = passwords.turn_to_hash().await?;
        let hash = user
            .as_ref()
            .map_or(DECOY.as_str(), |user| match &user.definition.secret {
                Secret::Hash(hash) | Secret::Password(hash) => hash,
            });
        if !password::verify(hash, password) || user.is_none() {
            return Err(refused("wrong user name or password"));
        }
        passwords.set_verified(key, password);
    }
    let user = user.ok_or_else(|| refused("wrong user name or password"))?;
    let (token, claims) = token::issue(
        object! { "ID" => name },
        place,
        user.definition.lifetimes.token,
        ALGORITHM,
        &user.key,
    )?;
    Ok(Granted {
        identity: identity(&user, place, claims, None),
        place: place.clone(),
        token: Some(token),
    })
}

/// The user that signed a token, as an identity.
pub fn signer(executor: &Executor, token: &Token, place: &Place, name: &str) -> Result<Identity> {
    let view = executor.store.durable();
    let user = find(view.definitions(), place, name)
        .ok_or_else(|| refused("the token names no access method, user or provider of this server"))?;
    Ok(identity(
        user,
        place,
        token.claims.clone(),
        Some(token.verify(&Key::new(ALGORITHM, &user.key)?)?),
    ))
}

pub fn authenticate(executor: &Executor, token: &Token) -> Result<Granted> {
    let place = token.place();
    Ok(Granted {
        identity: signer(
            executor,
            token,
            &place,
            token.claims.field("ID").as_text().unwrap_or_default(),
        )?,
        place,
        token: None,
    })
}
