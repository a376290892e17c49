//! Who is asking, and what their role allows.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Address, Catalog, Entry, Place};
use crate::budget::UserKind;
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::query::syntax::Role;
use crate::value::digest::Digest;
use crate::value::{Object, RecordId, Text, Value};

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub actor: Actor,
    /// The access method or provider that let this session in.
    pub access: Option<Text>,
    /// `$auth` for the server itself, while it runs an `AUTHENTICATE` clause.
    pub acting_for: Option<RecordId>,
    /// The token's claims, or NONE.
    pub token: Value,
    pub origin: Option<Origin>,
    /// Set if a record user's session ends when their row goes.
    pub row_stamp: Option<i64>,
    pub expires: Option<Timestamp>,
    /// `id`, `ip` and `or` of `$session`.
    pub peer: Object,
    /// Who this is to PostgreSQL's grants and policies.
    pub postgres: Option<Arc<PostgresUser>>,
}

/// What PostgREST would set for a token, before it runs a query.
#[derive(Debug, Default, PartialEq)]
pub struct PostgresUser {
    pub role: Text,
    /// What `current_setting` gives, by names in lower case.
    pub settings: BTreeMap<Text, Text>,
}

impl PostgresUser {
    /// Whether PostgreSQL lets an application make a setting of this name: two or more plain names, with dots between.
    pub fn is_setting_name(name: &str) -> bool {
        let may_start = |letter: char| letter.is_ascii_alphabetic() || letter == '_' || !letter.is_ascii();
        let may_follow = |letter: char| may_start(letter) || letter.is_ascii_digit() || letter == '$';
        let is_plain = |part: &str| part.starts_with(may_start) && part.chars().all(may_follow);
        name.contains('.') && name.split('.').all(is_plain)
    }

    /// `{role, settings}`
    pub fn describe(&self) -> Value {
        let settings = self.settings.iter();
        let settings: Object = settings
            .map(|(name, value)| (name.clone(), value.clone().into()))
            .collect();
        object! { "role" => self.role.clone(), "settings" => settings }.into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Actor {
    /// Not signed in. Where guests are let in, the rules decide what they get.
    #[default]
    Guest,
    Record {
        place: Place,
        id: RecordId,
    },
    /// Has a PostgreSQL role and no row. Subject to rules, and confined to the mirrors' database.
    Role {
        place: Place,
        role: Text,
        /// The token's `sub`. One subject is one user, whatever the role.
        subject: Option<Text>,
    },
    /// Not subject to rules, within its place.
    System {
        place: Place,
        role: Role,
        name: Text,
    },
}

/// Equal for all sessions of one of the application's users.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum UserKey {
    Record(Place, RecordId),
    Subject(Place, Text),
}

impl Actor {
    /// Whether a session that changes from one to the other has only got a fresh token.
    pub fn is_same_user(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Role { .. }, Self::Role { .. }) => self.user_key() == other.user_key(),
            _ => self == other,
        }
    }

    /// Whether nothing tells it from others of its kind, so that only its connection says what is its own.
    pub fn is_anonymous(&self) -> bool {
        matches!(self, Self::Guest | Self::Role { subject: None, .. })
    }

    pub fn kind(&self) -> UserKind {
        match self {
            Self::System { .. } => UserKind::System,
            _ if self.is_anonymous() => UserKind::Guest,
            _ => UserKind::SignedIn,
        }
    }

    pub(super) fn user_key(&self) -> Option<UserKey> {
        match self {
            Self::Record { place, id } => Some(UserKey::Record(place.clone(), id.clone())),
            Self::Role { place, subject, .. } => Some(UserKey::Subject(place.clone(), subject.clone()?)),
            Self::Guest | Self::System { .. } => None,
        }
    }
}

/// The user or access method that a session rests on. The session ends when that goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub address: Address,
    pub stamp: u64,
}

impl Identity {
    /// The server itself, for migrations and for the clauses of an access method.
    pub fn system(place: Place, role: Role) -> Self {
        Self {
            actor: Actor::System {
                place,
                role,
                name: "lqrouter".into(),
            },
            ..Self::default()
        }
    }

    pub fn is_system(&self) -> bool {
        matches!(self.actor, Actor::System { .. })
    }

    /// Equal for all sessions of one user, also after a restart and on another node.
    pub fn user_digest(&self) -> u128 {
        let root = Place::ROOT;
        let mut digest = Digest::default();
        let (kind, place, name) = match &self.actor {
            Actor::Guest => ("guest", &root, Value::None),
            Actor::Record { place, id } => ("record", place, id.to_string().into()),
            Actor::Role { place, subject, .. } => ("role", place, subject.clone().into()),
            Actor::System { place, name, .. } => ("system", place, name.clone().into()),
        };
        for part in [kind, &place.namespace, &place.database] {
            digest.text(part);
        }
        digest.value(&name);
        if self.actor.is_anonymous() {
            digest.value(&self.lasting_claims());
        }
        digest.finish()
    }

    /// The same, but also apart for sessions that PostgreSQL's policies can tell apart: by the role, or by any claim.
    pub fn rights_digest(&self) -> u128 {
        let mut digest = Digest::default();
        digest.number(self.user_digest());
        if let Some(user) = &self.postgres {
            digest.text(&user.role);
            digest.value(&self.lasting_claims());
        }
        digest.finish()
    }

    /// The token's claims, but for those that differ each time it is renewed.
    pub fn lasting_claims(&self) -> Value {
        let Value::Object(mut claims) = self.token.clone() else {
            return Value::None;
        };
        for name in ["exp", "iat", "nbf", "jti"] {
            claims.remove(name);
        }
        claims.into()
    }

    pub fn is_revoked(&self, catalog: &Catalog) -> bool {
        self.origin
            .as_ref()
            .is_some_and(|origin| catalog.at(&origin.address).and_then(Entry::stamp) != Some(origin.stamp))
    }

    pub fn has_role(&self, least: Role, at: &Place) -> bool {
        matches!(&self.actor, Actor::System { place, role, .. } if *role >= least && place.contains(at))
    }

    pub fn require_role(&self, least: Role, at: &Place, resource: &str) -> Result<()> {
        if self.has_role(least, at) {
            Ok(())
        } else {
            Err(self.refusal(if least == Role::Viewer { "View" } else { "Edit" }, resource))
        }
    }

    /// Whether this identity has any business in that database.
    pub fn require_access(&self, at: &Place) -> Result<()> {
        match &self.actor {
            Actor::Record { place, .. } | Actor::Role { place, .. } | Actor::System { place, .. }
                if !place.contains(at) =>
            {
                Err(self.refusal("View", "Database"))
            }
            _ => Ok(()),
        }
    }

    pub fn refusal(&self, action: &'static str, resource: &str) -> Error {
        Error::new(
            Cause::NotAllowed(self.actor.to_string(), action, resource.into()),
            "IAM error: Not enough permissions to perform this action",
        )
    }

    /// `$auth`, `$access`, `$token` or `$session`.
    pub fn param(&self, name: &str, place: &Place) -> Option<Value> {
        let auth = || match &self.actor {
            Actor::Record { id, .. } => id.clone().into(),
            _ => self.acting_for.clone().into(),
        };
        Some(match name {
            "auth" => auth(),
            "access" => self.access.clone().into(),
            "token" => self.token.clone(),
            "session" => {
                let mut session = object! {
                    "ac" => self.access.clone(),
                    "db" => place.selected_database(),
                    "exp" => self.expires.map(Timestamp::as_second),
                    "id" => self.peer.field("id").clone(),
                    "ip" => self.peer.field("ip").clone(),
                    "ns" => place.selected_namespace(),
                    "or" => self.peer.field("or").clone(),
                    "rd" => auth(),
                    "tk" => self.token.clone(),
                };
                if let Some(user) = &self.postgres {
                    session.insert("postgres", user.describe());
                }
                session.into()
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Guest => f.write_str("anonymous"),
            Self::Record { id, .. } => id.fmt(f),
            Self::Role { role, subject, .. } => write!(f, "{} as {role}", subject.as_deref().unwrap_or("anonymous")),
            Self::System { name, .. } => f.write_str(name),
        }
    }
}
