//! `[auth]` and its providers: the defaults that depend on other keys, and the keys that do not go together.

use super::{Config, Permissions, Provider};
use crate::catalog::{PostgresUser, key};
use crate::error::{Result, bail};
use crate::query::syntax::ALGORITHMS;

impl Provider {
    /// Whether it can tell this app's tokens from the others that its issuer signs.
    pub fn names_app(&self) -> bool {
        self.audience.as_ref().is_some_and(|audience| !audience.is_empty())
            || self.require.keys().any(|claim| claim != "iss")
    }

    /// The table of its users' rows. One with `roles` needs none.
    pub fn record_table(&self) -> Option<&str> {
        self.record.as_deref().or(self.roles.is_none().then_some("users"))
    }

    pub fn roles(&self) -> &[String] {
        self.roles.as_deref().unwrap_or_default()
    }

    pub fn role_claim(&self) -> &str {
        self.role_claim.as_deref().unwrap_or("role")
    }

    fn check_keys(&self) -> Result<()> {
        match (&self.jwks_url, &self.key, &self.algorithm) {
            (_, _, Some(algorithm)) if key::algorithm(algorithm).is_err() => {
                bail!("`auth.providers.algorithm` must be one of {}", ALGORITHMS.join(", "))
            }
            (Some(_), None, _) if !self.names_app() => bail!(
                "The provider '{}' in `auth.providers` would accept tokens that were made for any other app. Add `audience = \"…\"` with the `aud` claim of your app's tokens or, if they have none, a claim that only they have, such as `require = {{ azp = \"https://app.example\" }}`",
                self.name
            ),
            (Some(_), None, _) | (None, Some(_), Some(_)) => {}
            _ => bail!("Each of `auth.providers` needs either `jwks_url`, or `algorithm` and `key`"),
        }
        Ok(())
    }

    fn check_roles(&self) -> Result<()> {
        let provider = format!("The provider '{}' in `auth.providers`", self.name);
        let Some(roles) = &self.roles else {
            if self.role_claim.is_some() || !self.settings.is_empty() {
                bail!("{provider} has `role_claim` or `settings`, which need a role. {ADD_ROLES}");
            }
            return Ok(());
        };
        if roles.is_empty() {
            bail!("{provider} has no role in `roles`, so it would refuse every token. {ADD_ROLES}");
        }
        if let Some(role) = roles.iter().find(|role| !can_be_role(role)) {
            bail!("{provider} has {role:?} in `roles`, which no role can be called. List roles that CREATE ROLE made");
        }
        if self.field.is_some() && self.record.is_none() {
            bail!("{provider} has `field` and no table. Add `record = \"users\"`, or leave `field` out");
        }
        if let Some(name) = self.settings.keys().find(|name| !PostgresUser::is_setting_name(name)) {
            bail!(
                "{provider} has {name:?} in `settings`. A setting's name is two or more plain names with dots between, as in `settings = {{ \"app.tenant_id\" = \"tenant\" }}`"
            );
        }
        Ok(())
    }
}

const ADD_ROLES: &str = "List the PostgreSQL roles that its tokens can have, as in `roles = [\"authenticated\"]`";

/// PostgreSQL reserves these names. `SET ROLE none` even goes back to the role that logged in.
fn can_be_role(name: &str) -> bool {
    !matches!(name, "" | "none" | "public")
}

impl Config {
    pub(super) fn check_auth(&self) -> Result<()> {
        for provider in &self.auth.providers {
            provider.check_keys()?;
            provider.check_roles()?;
        }
        // With migrations there may be local tables, which rules open to users who have no role.
        if self.schema.migrations.is_none()
            && let Some(problem) = self.providers_without_roles().next()
        {
            bail!("{problem}");
        }
        match &self.auth.guest_role {
            Some(_) if !self.auth.guests => {
                bail!(
                    "`auth.guest_role` has no effect while guests are refused. Set `auth.guests = true`, or leave it out"
                )
            }
            Some(role) if !can_be_role(role) => {
                bail!("`auth.guest_role` is {role:?}, which no role can be called. Name one that CREATE ROLE made")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn auth_warnings(&self) -> impl Iterator<Item = String> {
        let guests_lack_role = self.auth.guests && self.auth.guest_role.is_none() && self.needs_roles();
        let guests = "Guests can read no mirror under `follow.permissions = \"postgres\"`. Give them a role with `auth.guest_role`";
        self.providers_without_roles()
            .chain(guests_lack_role.then(|| guests.into()))
    }

    fn needs_roles(&self) -> bool {
        self.follow.permissions == Permissions::Postgres
    }

    fn providers_without_roles(&self) -> impl Iterator<Item = String> {
        let providers = self.auth.providers.iter();
        providers.filter(|provider| provider.roles.is_none() && self.needs_roles()).map(|provider| {
            format!(
                "The provider '{}' in `auth.providers` has no `roles`, so its users can read no mirror under `follow.permissions = \"postgres\"`. {ADD_ROLES}",
                provider.name
            )
        })
    }
}
