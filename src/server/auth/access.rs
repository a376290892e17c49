//! `DEFINE ACCESS`: tokens that someone else signed, and record users who sign up and sign in here.

use std::sync::Arc;

use super::granted::{Granted, refused};
use super::jwks::KeySets;
use super::passwords::Passwords;
use super::row;
use super::token::{self, Token};
use crate::catalog::key::{Key, text};
use crate::catalog::{Access, Actor, Class, Entry, Identity, Origin, Place};
use crate::clock;
use crate::error::{Cause, Error, Result};
use crate::execute::revocation::has_row;
use crate::execute::{Caller, Executor, Script};
use crate::object;
use crate::query::syntax::{Expr, Role, Statement, Verifier};
use crate::query::{Scope, parse_record_id};
use crate::value::{Object, RecordId, Text, Value};

fn find(executor: &Executor, place: &Place, name: &str) -> Result<Arc<Access>> {
    match executor.store.durable().definitions().get(place, Class::Access, name) {
        Some(Entry::Access(access)) => Ok(access.clone()),
        _ => Err(Error::invalid(format_args!(
            "There was a problem with authentication: there is no access method '{name:.80}' there"
        ))),
    }
}

/// The record that a clause gives: an id, a row, or the first of a list.
fn record_of(result: &Value) -> Option<RecordId> {
    match result {
        Value::Record(id, _) => Some(id.clone()),
        Value::Object(row) => row.id().cloned(),
        Value::Array(items) => record_of(items.first()?),
        _ => None,
    }
}

/// Runs a clause as an editor of its database. Only a THROW's message gets out: others could quote a row.
async fn run(executor: &Executor, clause: &Expr, place: &Place, session: &Identity, vars: Object) -> Result<Value> {
    let identity = Identity {
        actor: Identity::system(place.clone(), Role::Editor).actor,
        ..session.clone()
    };
    let statements = [Statement::Expr(clause.clone())];
    let outcome = Script::new(executor, &statements, Caller::new(identity, place.clone()), vars, None)
        .next()
        .await
        .and_then(|mut outcomes| outcomes.pop());
    outcome
        .map_or(Ok(Value::None), |outcome| outcome.result)
        .map_err(|error| match error.cause() {
            Cause::Thrown | Cause::Unavailable | Cause::Conflict | Cause::OutcomeUnknown => error,
            Cause::Held => Error::new(Cause::Unavailable, error),
            _ => refused("the access method's query failed"),
        })
}

/// Who a session is to be, once `AUTHENTICATE` has had its say.
async fn admit(executor: &Executor, access: &Access, place: &Place, mut session: Identity) -> Result<Identity> {
    let definition = &access.definition;
    session.origin = Some(Origin {
        address: place.address(Class::Access, &definition.name),
        stamp: access.stamp,
    });
    if let Some(clause) = &definition.authenticate {
        let verdict = run(executor, clause, place, &session, Object::default()).await?;
        session.acting_for = record_of(&verdict);
        let is_accepted = if definition.record {
            session.acting_for.is_some()
        } else {
            verdict.is_none()
        };
        if !is_accepted {
            return Err(refused("the access method's AUTHENTICATE clause did not accept it"));
        }
    }
    if definition.record {
        let id = session
            .acting_for
            .take()
            .ok_or_else(|| refused("the token needs an `id` claim that is a record id"))?;
        session.actor = Actor::Record {
            place: place.clone(),
            id,
        };
    }
    Ok(session)
}

pub async fn authenticate(
    executor: &Executor,
    key_sets: &KeySets,
    token: &Token<'_>,
    name: &str,
    peer: &Object,
) -> Result<Granted> {
    let place = token.place();
    let access = find(executor, &place, name)?;
    let expires = match &access.definition.verifier {
        Some(Verifier::Key { algorithm, key }) => token.verify(&Key::new(algorithm, text(key))?)?,
        Some(Verifier::Jwks { url }) => token.verify(&key_sets.key_for(text(url), token).await?)?,
        None => return Err(refused("the access method has no key")),
    };
    let id = token.claims.field("ID");
    let expires = access.definition.lifetimes.session_end(clock::now(), Some(expires));
    let mut session = Identity {
        access: Some(name.into()),
        token: token.claims.clone().into(),
        expires,
        peer: peer.clone(),
        ..Identity::default()
    };
    if access.definition.record {
        session.acting_for = id.as_text().and_then(parse_record_id);
    } else if id.is_none() {
        let role = |claim: &Value| {
            Role::NAMES
                .iter()
                .find(|(name, _)| claim.as_text().is_some_and(|claim| claim.eq_ignore_ascii_case(name)))
                .map(|(_, role)| *role)
        };
        let claimed = token
            .claims
            .field("RL")
            .elements()
            .iter()
            .filter(|claim| !claim.is_none());
        let roles: Vec<Role> = claimed
            .map(role)
            .collect::<Option<_>>()
            .ok_or_else(|| refused("`rl` may hold Viewer, Editor and Owner"))?;
        session.actor = Actor::System {
            place: place.clone(),
            role: roles.into_iter().max().unwrap_or(Role::Viewer),
            name: format!("access {name}").into(),
        };
    } else {
        return Err(refused(
            "a token with an `id` claim needs an access method of TYPE RECORD",
        ));
    }
    // A token that the application's back end signed needs no row.
    let is_ours = token.claims.field("iss").as_text() == Some(token::ISSUER);
    let (true, Some(named)) = (is_ours, session.acting_for.clone()) else {
        return Ok(Granted {
            identity: admit(executor, &access, &place, session).await?,
            place,
            token: None,
        });
    };
    let stamp = row::stamp_for_token(executor, token, &place, &named).await?;
    let mut identity = admit(executor, &access, &place, session).await?;
    identity.row_stamp = match &identity.actor {
        // AUTHENTICATE chose another record.
        Actor::Record { id, .. } if *id != named => Some(row::stamp_for_session(executor, &place, id, false).await?),
        _ => Some(stamp),
    };
    Ok(Granted {
        identity,
        place,
        token: None,
    })
}

pub async fn sign_in(
    executor: &Executor,
    passwords: &Passwords,
    place: &Place,
    name: &str,
    credentials: &Object,
    is_new: bool,
    peer: &Object,
) -> Result<Granted> {
    let access = find(executor, place, name)?;
    let definition = &access.definition;
    let keyword = if is_new { "SIGNUP" } else { "SIGNIN" };
    let clause = if is_new { &definition.signup } else { &definition.signin };
    let clause = clause
        .as_ref()
        .ok_or_else(|| refused(format_args!("the access method has no {keyword} clause")))?;
    let (algorithm, key) = match (&definition.verifier, &definition.issuer_key) {
        (Some(Verifier::Key { algorithm, .. }), Some(key)) => (algorithm, key),
        (Some(Verifier::Key { algorithm, key }), None) if algorithm.starts_with("HS") => (algorithm, key),
        _ => return Err(refused("the access method has no ISSUER KEY to sign a token with")),
    };
    Scope::check_variables(credentials)?;
    if credentials.iter().any(|(_, value)| value.holds_regex()) {
        return Err(refused("credentials cannot hold a regular expression"));
    }
    // A password is text, even if it looks like a record id or a date.
    let typed = |(name, value): &(Text, Value)| match value.as_text() {
        Some(text) if name.to_lowercase().contains("pass") => (name.clone(), Value::from(text)),
        _ => (name.clone(), value.clone()),
    };
    let mut session = Identity {
        access: Some(name.into()),
        expires: definition.lifetimes.session_end(clock::now(), None),
        peer: peer.clone(),
        ..Identity::default()
    };
    let before = executor.store.durable();
    let result = {
        let _turn = passwords.turn_to_hash().await?;
        run(
            executor,
            clause,
            place,
            &session,
            credentials.iter().map(typed).collect(),
        )
        .await?
    };
    let issue = |claims| token::issue(claims, place, definition.lifetimes.token, algorithm, text(key));
    let claims_of = |id: &RecordId| object! { "AC" => name, "ID" => id.to_string() };
    let id = record_of(&result).ok_or_else(|| refused("no record was returned"))?;
    let (_, first_claims) = issue(claims_of(&id))?;
    session.token = first_claims.into();
    session.acting_for = Some(id);
    let mut identity = admit(executor, &access, place, session).await?;
    let Actor::Record { id, .. } = &identity.actor else {
        return Err(refused("the access method is not of TYPE RECORD"));
    };
    // A clause may name a record that has no row. But one that has lost its row meanwhile is not let in.
    let gave_row = matches!(result.elements().first(), Some(Value::Object(row)) if row.id() == Some(id));
    let had_row = gave_row || has_row(&before, place, id)?;
    let stamp = row::stamp_for_session(executor, place, id, had_row).await?;
    let mut claims = claims_of(id);
    claims.insert(row::STAMP_CLAIM, row::stamp_claim(&before, place, stamp));
    let (token, claims) = issue(claims)?;
    identity.row_stamp = Some(stamp);
    identity.token = claims.into();
    Ok(Granted {
        identity,
        place: place.clone(),
        token: Some(token),
    })
}
