//! Short-lived tokens that a system user signs, to try the permissions of a record or of a PostgreSQL role.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};

use super::granted::{Granted, refused};
use super::roles::WrittenClaims;
use super::token::{self, MINTER, Token};
use super::{Authenticator, user};
use crate::catalog::{Actor, Class, Entry, Identity, Place};
use crate::config;
use crate::error::{Error, Result, bail};
use crate::execute::{Caller, Executor};
use crate::object;
use crate::query::syntax::{Level, Role};
use crate::query::{Kind, parse_record_id};
use crate::value::{Limits, Object, RecordId, Value, json};

/// The claim that names the PostgreSQL role, if the token is for one.
const ROLE: &str = "minted_role";
/// With a role, the user's claims as JSON text. They are kept apart so that they may have any name, such as `iss`.
const CLAIMS: &str = "minted_claims";

const DEFAULT_LIFETIME: Duration = Duration::from_mins(15);
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);

impl Authenticator {
    /// A token for a record, for the role in `options`, or for both. It is signed with the key of the user who asks.
    pub fn mint(
        &self,
        executor: &Executor,
        caller: &Caller,
        record: Option<&RecordId>,
        options: &Object,
    ) -> Result<String> {
        let role = options.field("role");
        let place = match (record, role.is_nullish()) {
            (None, true) => bail!("A token is for a record or for a role. Give a record id, or the option `role`"),
            (Some(_), true) => caller.place.up_to(Level::Database)?,
            (_, false) => self.place.clone(),
        };
        caller.identity.require_role(Role::Editor, &place, "Token")?;
        let view = executor.store.durable();
        let catalog = view.definitions();
        let origin = caller.identity.origin.as_ref().map(|origin| &origin.address);
        let minter = origin
            .filter(|origin| origin.class == Class::User)
            .and_then(|origin| Some((origin, user::find(catalog, &origin.place, &origin.name)?)));
        let (origin, user) =
            minter.ok_or_else(|| Error::invalid("Only a user that DEFINE USER made can mint a token"))?;
        let limits = executor.settings.limits;
        let lifetime = lifetime(options.field("duration"), limits)?;

        let mut claims = if role.is_nullish() {
            let first_access = catalog
                .entries(&place, Class::Access)
                .find(|(_, entry)| matches!(entry, Entry::Access(access) if access.definition.record));
            claims_for_record(options, first_access.map(|(name, _)| name.as_str()))
        } else {
            self.claims_for_role(options, limits)?
        };
        if let Some(record) = record {
            claims.insert("ID", record.to_string());
        }
        let names = [&origin.place.namespace, &origin.place.database, &origin.name];
        claims.insert(MINTER, Value::from_iter(names.map(|name| name.clone().into())));
        let (token, _) = token::issue(claims, &place, lifetime, user::ALGORITHM, &user.key)?;
        if token.len() > token::LONGEST {
            bail!("A token may take 64 KiB. Give it fewer claims");
        }
        Ok(token)
    }

    fn claims_for_role(&self, options: &Object, limits: Limits) -> Result<Object> {
        let Some(role) = options.field("role").as_text() else {
            bail!("The option `role` must be the name of a role, as text");
        };
        let provider = self.provider_of(role)?;
        let given = match options.field("claims") {
            Value::None | Value::Null => "{}".into(),
            Value::String(text) => text.to_string(),
            claims => json::to_string(&as_written(claims)),
        };
        if !matches!(json::read_plain(given.as_bytes(), limits), Ok(Value::Object(_))) {
            bail!("The option `claims` must be an object, or the JSON of one as text");
        }
        let role_claim = provider.as_ref().map_or("role", config::Provider::role_claim);
        let claims = match WrittenClaims::read(&given)?.text_of(role_claim) {
            Some(claimed) if claimed != role => {
                bail!("The claim `{role_claim}` names another role than '{role}'. Leave it out")
            }
            // A name with a dot may be a path or not, so where it belongs is not known.
            None if !role_claim.contains('.') => with_claim(&given, role_claim, role).map_err(Error::invalid)?,
            _ => given,
        };
        Ok(object! { ROLE => role, CLAIMS => claims })
    }

    /// The first provider that lists a role, or `None` if it is only the guests'.
    fn provider_of(&self, role: &str) -> Result<Option<config::Provider>> {
        let providers = self.providers.read();
        let listing = providers
            .iter()
            .find(|provider| provider.config.roles().iter().any(|listed| listed == role));
        if listing.is_none() && self.guest.as_ref().is_none_or(|guest| guest.role != role) {
            bail!(
                "No token can have the role '{role:.80}'. Add it to the `roles` of one of `auth.providers`, or make it `auth.guest_role`"
            );
        }
        Ok(listing.map(|provider| provider.config.clone()))
    }

    pub(super) fn authenticate_minted(&self, executor: &Executor, token: &Token) -> Result<Granted> {
        let malformed = || refused("the token is malformed");
        let names = token.claims.field(MINTER).elements();
        let names: Vec<&str> = names.iter().filter_map(Value::as_text).collect();
        let [namespace, database, name] = names[..] else {
            return Err(malformed());
        };
        let minter = user::signer(executor, token, &Place::new(namespace, database), name)?;
        let role = token.claims.field(ROLE).as_text();
        let place = role.map_or_else(|| token.place(), |_| self.place.clone());
        minter.require_role(Role::Editor, &place, "Token")?;

        let record = token.claims.field("ID").as_text().and_then(parse_record_id);
        let record = record.map(|id| Actor::Record {
            place: place.clone(),
            id,
        });
        let identity = if let Some(role) = role {
            let claims = token.claims.field(CLAIMS).as_text().ok_or_else(malformed)?;
            // The config may have changed since the token was minted.
            let provider = self.provider_of(role).map_err(refused)?;
            let of_role = WrittenClaims::read(claims)?.identity(role.into(), provider.as_ref(), &place)?;
            Identity {
                actor: record.unwrap_or(of_role.actor),
                access: of_role.access,
                postgres: of_role.postgres,
                token: json::read_plain(claims.as_bytes(), executor.settings.limits)?,
                ..minter
            }
        } else {
            Identity {
                actor: record.ok_or_else(|| refused("the token names no record"))?,
                access: token.claims.field("AC").as_text().map(Into::into),
                ..minter
            }
        };
        Ok(Granted {
            identity,
            place,
            token: None,
        })
    }
}

fn lifetime(stated: &Value, limits: Limits) -> Result<Duration> {
    if stated.is_nullish() {
        return Ok(DEFAULT_LIFETIME);
    }
    match Kind::Duration.cast(stated, limits)? {
        Value::Duration(lifetime) if lifetime <= LONGEST_LIFETIME => Ok(lifetime),
        _ => bail!("A minted token may last up to 24h"),
    }
}

fn claims_for_record(options: &Object, default_access: Option<&str>) -> Object {
    // Renamed now, so that no other spelling of a claim overrides the record or its database.
    let mut claims = match options.field("claims") {
        Value::Object(claims) => token::renamed(claims),
        _ => Object::default(),
    };
    claims.remove(ROLE);
    if let Some(access) = options.field("access").as_text().or(default_access) {
        claims.insert("AC", access);
    }
    claims
}

/// Turns what was guessed to be an instant, a uuid or a record id back into the text that the client sent.
fn as_written(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_written).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| (name.clone(), as_written(field)));
            Value::Object(fields.collect())
        }
        _ => value.as_text().map_or_else(|| value.clone(), Value::from),
    }
}

/// The JSON object `claims`, with one more.
fn with_claim(claims: &str, name: &str, value: &str) -> serde_json::Result<String> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(claims)?;
    fields.insert(name.into(), to_raw_value(value)?);
    serde_json::to_string(&fields)
}
