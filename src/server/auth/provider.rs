//! `[[auth.providers]]`: an identity provider's tokens, taken as they are and tied to a row, a PostgreSQL role, or both.

use std::sync::Arc;

use super::granted::{Granted, refused};
use super::jwks::KeySets;
use super::roles::WrittenClaims;
use super::token::Token;
use crate::catalog::key::{Key, check_url};
use crate::catalog::{Actor, Identity, Place};
use crate::config;
use crate::error::{Cause, Error, Result, unless_row_fails};
use crate::execute::{Caller, Executor, Runner};
use crate::query::syntax::{Expr, Field, Operator, Projection, Role, Select};
use crate::query::{Kind, Source};
use crate::value::{Limits, Object, RecordId, Value, json};

pub struct Provider {
    pub config: config::Provider,
    key: Option<Key>,
    required: Vec<(String, Value)>,
    place: Place,
}

/// A claim by its name or, failing that, by a path with dots.
fn claim<'a>(claims: &'a Object, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| {
        name.split_once('.').map_or(&Value::None, |(first, rest)| {
            rest.split('.').fold(claims.field(first), Value::field)
        })
    })
}

impl Provider {
    pub fn new(config: &config::Provider, place: &Place) -> Result<Self> {
        config
            .jwks_url
            .as_deref()
            .map_or(Ok(()), check_url)
            .map_err(|error| error.context("`auth.providers`"))?;
        let key = config
            .algorithm
            .as_ref()
            .zip(config.key.as_ref())
            .map(|(algorithm, key)| Key::new(algorithm, &key.0))
            .transpose()
            .map_err(|error| error.context("`auth.providers`"))?;
        let stated = config.require.iter().map(|(name, value)| {
            Ok((
                name.clone(),
                json::read_plain(value.to_string().as_bytes(), Limits::default())?,
            ))
        });
        let required = stated
            .chain(
                config
                    .audience
                    .iter()
                    .map(|audience| Ok(("aud".into(), audience.as_str().into()))),
            )
            .collect::<Result<_>>()?;
        Ok(Self {
            config: config.clone(),
            key,
            required,
            place: place.clone(),
        })
    }

    fn issued(&self, token: &Token) -> bool {
        // Auth0's issuer ends in a slash, which is easily left out.
        let stated = token
            .claims
            .field("iss")
            .as_text()
            .map(|issuer| issuer.trim_end_matches('/'));
        self.config
            .issuer
            .as_ref()
            .is_none_or(|issuer| Some(issuer.trim_end_matches('/')) == stated)
    }

    /// The one row that the claim names. A key or a field may hold it as text, a uuid or an integer.
    fn record(&self, executor: &Executor, table: &str, claims: &Object) -> Result<RecordId> {
        let claimed = claim(claims, &self.config.claim);
        let config::Provider { field, claim, .. } = &self.config;
        if !matches!(claimed, Value::Int(_)) && claimed.as_text().is_none_or(str::is_empty) {
            return Err(refused(format_args!("the token has no `{claim}` claim")));
        }
        let settings = &executor.settings;
        let view = executor.store.durable();
        let budget = settings.budget();
        let vars = Object::default();
        let caller = Caller::new(Identity::system(self.place.clone(), Role::Viewer), self.place.clone());
        let runner = Runner::reading(&view, &caller, settings, &budget);
        // `007` is not the user `7`.
        let forms = [Kind::String, Kind::Uuid, Kind::Int]
            .into_iter()
            .filter_map(|kind| kind.cast(claimed, settings.limits).ok());
        for form in forms.filter(|form| form.to_text().eq_ignore_ascii_case(&claimed.to_text())) {
            let (field, wanted) = field.as_ref().map_or_else(
                || ("id", RecordId::new(table, form.clone()).into()),
                |field| (field, form.clone()),
            );
            let select = Select {
                projection: Projection::Value(Field {
                    expr: Expr::field("id"),
                    alias: None,
                }),
                from: vec![Expr::Value(Value::Table(table.into()))],
                filter: Some(Expr::binary(Expr::field(field), Operator::Equal, Expr::Value(wanted))),
                limit: Some(Expr::Value(Value::Int(2))),
                ..Select::default()
            };
            match unless_row_fails(runner.select(&select.into(), &runner.scope(&vars)))?
                .as_ref()
                .map_or(&[][..], Value::elements)
            {
                [] => {}
                [Value::Record(id, _)] => return Ok(id.clone()),
                _ => {
                    return Err(refused(format_args!(
                        "more than one row of '{table}' has this token's `{claim}`"
                    )));
                }
            }
        }
        Err(Error::new(
            Cause::NoUserRow,
            format_args!(
                "No row of '{table}' has this token's `{claim}` yet. If the user has just signed up, try again"
            ),
        ))
    }
}

/// Tries each provider that could have issued the token.
pub async fn authenticate(
    executor: &Executor,
    key_sets: &KeySets,
    token: &Token<'_>,
    providers: &[Arc<Provider>],
) -> Result<Granted> {
    let mut granted = Err(refused("the token's issuer is not that of any of `auth.providers`"));
    for provider in providers.iter().filter(|provider| provider.issued(token)) {
        // Any other error came after the signature was found good, and so says more.
        if granted
            .as_ref()
            .is_err_and(|error| *error.cause() == Cause::InvalidAuth)
        {
            granted = authenticate_with(executor, key_sets, token, provider).await;
        }
    }
    granted
}

async fn authenticate_with(
    executor: &Executor,
    key_sets: &KeySets,
    token: &Token<'_>,
    provider: &Provider,
) -> Result<Granted> {
    let config = &provider.config;
    if config.algorithm.as_ref().is_some_and(|algorithm| {
        !token
            .header
            .field("alg")
            .as_text()
            .is_some_and(|stated| stated.eq_ignore_ascii_case(algorithm))
    }) {
        return Err(refused("the token's algorithm is not the provider's"));
    }
    let expires = match &provider.key {
        Some(key) => token.verify(key)?,
        None => token.verify(
            &key_sets
                .key_for(config.jwks_url.as_deref().unwrap_or_default(), token)
                .await?,
        )?,
    };
    let claims = &token.raw_claims;
    if let Some((name, _)) = provider
        .required
        .iter()
        .find(|(name, wanted)| claim(claims, name) != wanted && !claim(claims, name).elements().contains(wanted))
    {
        return Err(refused(format_args!(
            "the token's `{name}` is not what the provider's settings require"
        )));
    }
    // RFC 7519, 4.1.3. One key pair signs for all of a provider's apps, while a shared secret is this app's own.
    let is_key_shared = config
        .algorithm
        .as_ref()
        .is_some_and(|name| name.to_uppercase().starts_with("HS"));
    if !config.names_app() && !is_key_shared && !claims.field("aud").is_nullish() {
        return Err(refused(
            "the token has an `aud`, and the provider's settings have no `audience`",
        ));
    }
    let place = provider.place.clone();
    let mut identity = Identity::default();
    if config.roles.is_some() {
        let written = WrittenClaims::read(&token.claims_text)?;
        identity = written.identity(written.role(config)?, Some(config), &place)?;
    }
    if let Some(table) = config.record_table() {
        identity.actor = Actor::Record {
            place: place.clone(),
            id: provider.record(executor, table, claims)?,
        };
    }
    identity.access = Some(config.name.as_str().into());
    identity.token = claims.clone().into();
    identity.expires = Some(expires);
    Ok(Granted {
        identity,
        place,
        token: None,
    })
}
