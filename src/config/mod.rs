//! The settings, with their defaults. `config.toml` at the top of the repository explains each.

mod auth;
mod check;
mod load;
mod memory;
mod network;
mod pasted;
mod storage;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::fmt::serde::unsigned_duration::friendly::compact::required as duration;
pub use load::load;
pub use memory::Memory;
pub use network::Network;
use serde::Deserialize;

use crate::catalog::Place;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub storage: Storage,
    pub events: Events,
    pub router: Router,
    pub schema: Schema,
    pub queries: Queries,
    pub auth: Auth,
    pub follow: Follow,
    pub cluster: Cluster,
    pub limits: Limits,
    pub log: Log,
    /// Variables that would set a key if they had two underscores.
    #[serde(skip)]
    misspelt: Vec<String>,
}

/// Text that no log line shows.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[REDACTED]")
    }
}

/// Declares a section, each key with its type and its default.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $key:ident: $type:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

section!(Server {
    listen: String = "127.0.0.1:8000".into(),
    admin_listen: Option<String> = None,
    allowed_origins: Option<Vec<String>> = None,
    trusted_proxies: Vec<Network> = Vec::new(),
    #[serde(with = "duration")]
    heartbeat: Duration = Duration::from_secs(15),
    #[serde(with = "duration")]
    stall_timeout: Duration = Duration::from_secs(60),
    #[serde(with = "duration")]
    drain_timeout: Duration = Duration::from_secs(10),
    tls_cert: Option<PathBuf> = None,
    tls_key: Option<PathBuf> = None,
});

section!(Storage {
    path: PathBuf = "data".into(),
    sync: bool = true,
    cache: Option<ByteSize> = None,
});

section!(Events {
    #[serde(with = "duration")]
    retention: Duration = Duration::from_secs(3600),
    max_size: ByteSize = ByteSize::gib(4),
    capture: Capture = Capture::Always,
});

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Capture {
    Always,
    OnDemand,
}

section!(Router { workers: usize = 0 });

section!(Schema {
    migrations: Option<PathBuf> = None,
    namespace: String = "app".into(),
    database: String = "app".into(),
});

section!(Queries {
    folder: Option<PathBuf> = None,
    only_named: bool = false,
});

section!(Auth {
    root_user: String = "root".into(),
    root_password: Option<Secret> = None,
    root_password_file: Option<PathBuf> = None,
    guests: bool = false,
    guest_role: Option<String> = None,
    providers: Vec<Provider> = Vec::new(),
});

section!(Provider {
    name: String = "provider".into(),
    jwks_url: Option<String> = None,
    algorithm: Option<String> = None,
    key: Option<Secret> = None,
    key_file: Option<PathBuf> = None,
    issuer: Option<String> = None,
    audience: Option<String> = None,
    require: BTreeMap<String, serde_json::Value> = BTreeMap::new(),
    record: Option<String> = None,
    claim: String = "sub".into(),
    field: Option<String> = None,
    roles: Option<Vec<String>> = None,
    role_claim: Option<String> = None,
    settings: BTreeMap<String, String> = BTreeMap::new(),
});

section!(Follow {
    url: Option<Secret> = None,
    url_file: Option<PathBuf> = None,
    primary_url: Option<Secret> = None,
    primary_url_file: Option<PathBuf> = None,
    tables: Vec<String> = Vec::new(),
    columns: BTreeMap<String, Vec<String>> = BTreeMap::new(),
    permissions: Permissions = Permissions::Rules,
    publication: String = "lqrouter".into(),
    slot: Option<String> = None,
    temporary_slot: bool = false,
    #[serde(with = "duration")]
    max_lag: Duration = Duration::from_secs(60),
});

/// What decides which mirrored rows a user sees.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    /// `PERMISSIONS` in migrations.
    Rules,
    /// PostgreSQL's own grants and row security.
    Postgres,
}

section!(Cluster {
    url: Option<Secret> = None,
    url_file: Option<PathBuf> = None,
    #[serde(with = "duration")]
    timeout: Duration = Duration::from_secs(10),
    #[serde(with = "duration")]
    max_lag: Duration = Duration::from_secs(60),
    #[serde(with = "duration")]
    retention: Duration = Duration::from_secs(3600),
    max_size: ByteSize = ByteSize::gib(4),
});

section!(Limits {
    message_size: ByteSize = ByteSize::mib(16),
    nesting: usize = 100,
    connections: usize = 100_000,
    subscriptions_per_connection: usize = 10_000,
    value_size: ByteSize = ByteSize::mib(64),
    transaction_size: ByteSize = ByteSize::mib(512),
    outbox: ByteSize = ByteSize::mib(4),
    outbox_total: Option<ByteSize> = None,
    state_per_identity: Option<ByteSize> = None,
    state_total: Option<ByteSize> = None,
    user_memory: Option<ByteSize> = None,
    user_threads: usize = crate::pool::MOST_FOR_USERS,
    guest_share: f64 = 0.5,
    #[serde(with = "duration")]
    query_timeout: Duration = Duration::from_secs(30),
    #[serde(with = "duration")]
    transaction_timeout: Duration = Duration::from_secs(300),
    #[serde(with = "duration")]
    key_retention: Duration = Duration::from_hours(24),
});

section!(Log {
    level: String = "info".into(),
    format: LogFormat = LogFormat::Text,
    #[serde(with = "duration")]
    slow_query: Duration = Duration::from_secs(1),
});

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}

impl Config {
    /// The database of the migrations, the mirrors and the named queries.
    pub fn place(&self) -> Place {
        Place::new(&self.schema.namespace, &self.schema.database)
    }
}

impl Storage {
    /// Holds the generated root password.
    pub fn password_file(&self) -> PathBuf {
        self.path.join("root_password")
    }

    pub fn generated_password(&self) -> Option<String> {
        let kept = std::fs::read_to_string(self.password_file()).ok()?;
        Some(kept.trim().to_owned()).filter(|kept| !kept.is_empty())
    }

    /// Holds the URL of the running daemon, for commands on the same machine.
    pub fn url_file(&self) -> PathBuf {
        self.path.join("url")
    }
}
