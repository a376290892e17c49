//! What DEFINE USER and DEFINE ACCESS store: hashes in place of passwords, keys that have been checked, and stamps.

use crate::catalog::{Access, Entry, Space, User, key as keys};
use crate::error::{Result, bail};
use crate::password;
use crate::query::Scope;
use crate::query::syntax::{DefineAccess, DefineUser, Expr, Secret, Verifier};
use crate::value::{RecordId, Text, Value};

pub fn new_user(mut definition: DefineUser) -> Result<User> {
    match &definition.secret {
        secret if *secret == Secret::NONE => {}
        Secret::Password(password) => definition.secret = Secret::Hash(password::hash(password)?.into()),
        Secret::Hash(hash) => password::check(hash)
            .map_err(|error| error.context(format_args!("The PASSHASH of user '{}'", definition.name)))?,
    }
    Ok(User {
        definition,
        key: random_secret(),
        stamp: random_stamp(),
    })
}

/// Sessions outlast an `OVERWRITE`, unless it changes the method's type.
pub fn new_access(definition: DefineAccess, old: Option<Entry>, scope: &Scope) -> Result<Access> {
    let stamp = match old {
        Some(Entry::Access(old)) if old.definition.record == definition.record => old.stamp,
        _ => random_stamp(),
    };
    Ok(Access {
        definition: with_keys(definition, scope)?,
        stamp,
    })
}

/// Works out the keys, which may be given as params, and makes one up if there is none.
fn with_keys(mut access: DefineAccess, scope: &Scope) -> Result<DefineAccess> {
    let verifier = access.verifier.get_or_insert_with(|| Verifier::Key {
        algorithm: "HS512",
        key: Expr::Value(random_secret().into()),
    });
    let (Verifier::Key { key, .. } | Verifier::Jwks { url: key }) = verifier;
    for key in [key].into_iter().chain(&mut access.issuer_key) {
        *key = match scope.eval(key)?.as_text() {
            Some(text) if !text.is_empty() => Expr::Value(Value::from(text)),
            _ => bail!(
                "The KEY or URL of access method '{}' must be text that is not empty",
                access.name
            ),
        };
    }
    access.refuse_redacted()?;
    match &access.verifier {
        Some(Verifier::Key { algorithm, key }) => {
            keys::check_pair(algorithm, keys::text(key), access.issuer_key.as_ref().map(keys::text))
        }
        Some(Verifier::Jwks { url }) => keys::check_url(keys::text(url)),
        None => Ok(()),
    }
    .map_err(|error| error.context(format_args!("Access method '{}'", access.name)))?;
    Ok(access)
}

fn random_secret() -> Text {
    (0..4).map(|_| RecordId::random_key()).collect()
}

/// A stamp is stored where other definitions have their space.
fn random_stamp() -> u64 {
    Space::generate().0
}
