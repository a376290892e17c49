//! Works out who a token is to PostgreSQL: its role, and the settings that PostgREST would make of its claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::granted::refused;
use crate::catalog::{Actor, Identity, Place, PostgresUser};
use crate::config;
use crate::error::Result;
use crate::object;
use crate::value::{Text, json};

const ALL_CLAIMS: &str = "request.jwt.claims";
const ONE_CLAIM: &str = "request.jwt.claim.";

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// Claims as they were written, so that a number keeps its digits.
pub struct WrittenClaims<'a> {
    text: &'a str,
    fields: Fields<'a>,
}

impl<'a> WrittenClaims<'a> {
    pub fn read(text: &'a str) -> Result<Self> {
        let fields = serde_json::from_str(text).map_err(|_| refused("the token's claims are not a JSON object"))?;
        Ok(Self { text, fields })
    }

    /// A claim by its name or, failing that, by a path with dots. A null counts as missing.
    fn find(&self, name: &str) -> Option<&'a RawValue> {
        let by_path = || {
            let mut steps = name.split('.');
            let first = *self.fields.get(steps.next()?)?;
            steps.try_fold(first, |object, step| {
                serde_json::from_str::<Fields>(object.get()).ok()?.remove(step)
            })
        };
        let found = self.fields.get(name).copied().or_else(by_path)?;
        Some(found).filter(|claim| claim.get() != "null")
    }

    /// That claim as a setting would have it.
    pub fn text_of(&self, name: &str) -> Option<Text> {
        self.find(name).map(setting_text)
    }

    /// The one of the provider's roles that the claims pick.
    pub fn role(&self, provider: &config::Provider) -> Result<Text> {
        let name = provider.role_claim();
        let listed = provider.roles();
        let Some(claim) = self.find(name) else {
            return match listed {
                [only] => Ok(only.into()),
                _ => Err(refused(format_args!(
                    "the token has no `{name}` claim to pick one of the provider's `roles`"
                ))),
            };
        };
        match serde_json::from_str::<String>(claim.get()) {
            Ok(role) if listed.contains(&role) => Ok(role.into()),
            Ok(_) => Err(refused(format_args!(
                "the token's `{name}` is not one of the provider's `roles`"
            ))),
            Err(_) => Err(refused(format_args!(
                "the token's `{name}` must be the name of one role, as text"
            ))),
        }
    }

    /// The identity of a user who has no row. `provider` is `None` for the guest role.
    pub fn identity(&self, role: Text, provider: Option<&config::Provider>, place: &Place) -> Result<Identity> {
        let subject = self.text_of(provider.map_or("sub", |provider| &provider.claim));
        let mut settings = self.settings();
        for (name, claim) in provider.iter().flat_map(|provider| &provider.settings) {
            let name = Text::from(name.to_ascii_lowercase());
            match self.text_of(claim) {
                Some(value) => settings.insert(name, value),
                None => settings.remove(&name),
            };
        }
        if settings.values().any(|value| value.contains('\0')) {
            return Err(refused("a claim holds U+0000, which PostgreSQL's text cannot"));
        }
        Ok(Identity {
            actor: Actor::Role {
                place: place.clone(),
                role: role.clone(),
                subject: subject.filter(|subject| !subject.is_empty()),
            },
            access: provider.map(|provider| provider.name.as_str().into()),
            postgres: Some(Arc::new(PostgresUser { role, settings })),
            ..Identity::default()
        })
    }

    fn settings(&self) -> BTreeMap<Text, Text> {
        let mut settings = BTreeMap::from([(ALL_CLAIMS.into(), self.text.into())]);
        // Capitals sort first, so `sub` wins over `SUB`, which names the same setting.
        for (name, claim) in &self.fields {
            let name = format!("{ONE_CLAIM}{}", name.to_ascii_lowercase());
            if PostgresUser::is_setting_name(&name) {
                settings.insert(name.into(), setting_text(claim));
            }
        }
        settings
    }
}

/// A string as it is, and anything else as JSON.
fn setting_text(claim: &RawValue) -> Text {
    serde_json::from_str(claim.get()).unwrap_or_else(|_| claim.get().into())
}

/// Who a client that has not signed in is, under `auth.guest_role`.
pub fn guest(role: &str) -> Result<PostgresUser> {
    let claims = json::to_string(&object! { "role" => role }.into());
    Ok(PostgresUser {
        role: role.into(),
        settings: WrittenClaims::read(&claims)?.settings(),
    })
}
