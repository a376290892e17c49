//! Root, namespace and database users, and the tokens that they mint to try a record user's permissions.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;

use super::granted::{Granted, refused};
use super::passwords::Passwords;
use super::token::{self, Token};
use crate::catalog::key::Key;
use crate::catalog::{Actor, Catalog, Class, Entry, Identity, Origin, Place, User};
use crate::clock;
use crate::error::{Error, Result};
use crate::execute::{Caller, Executor};
use crate::query::syntax::{Level, Role, Secret};
use crate::query::{Kind, parse_record_id};
use crate::value::{Object, RecordId, Value};
use crate::{object, password};

/// The claim that names the user who minted a token: namespace, database and name.
pub const MINTER: &str = "minted_by";
const ALGORITHM: &str = "HS512";

const MINTED_LIFETIME: Duration = Duration::from_mins(15);
const LONGEST_MINTED: Duration = Duration::from_hours(24);

fn find<'a>(catalog: &'a Catalog, place: &Place, name: &str) -> Option<&'a Arc<User>> {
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

/// A short-lived token for a record user, signed with the key of the system user who asks.
pub fn mint(executor: &Executor, caller: &Caller, record: &RecordId, options: &Object) -> Result<String> {
    let place = caller.place.up_to(Level::Database)?;
    let view = executor.store.durable();
    caller.identity.require_role(Role::Editor, &place, "Token")?;
    let catalog = view.definitions();
    let origin = caller.identity.origin.as_ref().map(|origin| &origin.address);
    let minter = origin
        .filter(|origin| origin.class == Class::User)
        .and_then(|origin| Some((origin, find(catalog, &origin.place, &origin.name)?)));
    let (origin, user) = minter.ok_or_else(|| Error::invalid("Only a user that DEFINE USER made can mint a token"))?;
    let lifetime = match options.field("duration") {
        Value::None | Value::Null => MINTED_LIFETIME,
        stated => match Kind::Duration.cast(stated, executor.settings.limits)? {
            Value::Duration(lifetime) if lifetime <= LONGEST_MINTED => lifetime,
            _ => return Err(Error::invalid("A minted token may last up to 24h")),
        },
    };
    let first_access = catalog
        .entries(&place, Class::Access)
        .find(|(_, entry)| matches!(entry, Entry::Access(access) if access.definition.record));
    // Renamed now, so that no other spelling of a claim overrides the record or its database.
    let mut claims = if let Value::Object(claims) = options.field("claims") {
        token::renamed(claims)
    } else {
        Object::default()
    };
    claims.insert("ID", record.to_string());
    claims.insert(
        MINTER,
        Value::from_iter(
            [&origin.place.namespace, &origin.place.database, &origin.name].map(|name| name.clone().into()),
        ),
    );
    let default_access = first_access.map(|(name, _)| name.as_str());
    if let Some(access) = options.field("access").as_text().or(default_access) {
        claims.insert("AC", access);
    }
    token::issue(claims, &place, lifetime, ALGORITHM, &user.key).map(|(token, _)| token)
}

/// The user that signed a token, as an identity.
fn signer(executor: &Executor, token: &Token, place: &Place, name: &str) -> Result<Identity> {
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

pub fn authenticate_minted(executor: &Executor, token: &Token) -> Result<Granted> {
    let place = token.place();
    let minter = token
        .claims
        .field(MINTER)
        .elements()
        .iter()
        .filter_map(Value::as_text)
        .collect::<Vec<_>>();
    let [namespace, database, name] = minter[..] else {
        return Err(refused("the token is malformed"));
    };
    let minter = signer(executor, token, &Place::new(namespace, database), name)?;
    minter.require_role(Role::Editor, &place, "Token")?;
    let id = token
        .claims
        .field("ID")
        .as_text()
        .and_then(parse_record_id)
        .ok_or_else(|| refused("the token names no record"))?;
    let identity = Identity {
        actor: Actor::Record {
            place: place.clone(),
            id,
        },
        access: token.claims.field("AC").as_text().map(Into::into),
        ..minter
    };
    Ok(Granted {
        identity,
        place,
        token: None,
    })
}
