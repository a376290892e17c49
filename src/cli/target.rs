//! Which daemon a command talks to, and as whom: as the options say, or else as the config file does.

use std::fs::read_to_string;

use url::Url;

use super::connection::Connection;
use super::failure::{Exit, Failure, Outcome};
use super::language::Language;
use crate::config::Config;
use crate::object;
use crate::protocol::Method;
use crate::value::Value;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// The daemon, such as ws://127.0.0.1:8000 [default: the one that runs on the config's data folder]
    #[arg(long, env = "LQROUTER_URL", hide_env_values = true)]
    url: Option<String>,
    /// A root, database or namespace user [default: the config's root user]
    #[arg(long, env = "LQROUTER_USER")]
    user: Option<String>,
    /// The user's password [default: the local root password, unless --url is given]
    #[arg(long, env = "LQROUTER_PASS", hide_env_values = true)]
    pass: Option<String>,
    /// A token, which is used instead of a user and a password
    #[arg(long, env = "LQROUTER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The namespace [default: the token's, or else the config's]
    #[arg(long, env = "LQROUTER_NS")]
    ns: Option<String>,
    /// The database [default: the token's, or else the config's]
    #[arg(long, env = "LQROUTER_DB")]
    db: Option<String>,
}

impl Target {
    /// For a command that may write. If the database is missing, only a write defines it.
    pub async fn connect(&self, config: &Config) -> Outcome<Connection> {
        self.connect_for(Language::SurrealQl, config).await
    }

    pub async fn connect_for(&self, language: Language, config: &Config) -> Outcome<Connection> {
        let (mut connection, place) = self.signed_in(language, config).await?;
        connection.call(Method::Use, place).await?;
        Ok(connection)
    }

    /// For a command that only reads.
    pub async fn connect_to_existing(&self, config: &Config) -> Outcome<Connection> {
        let mut connection = self.connect(config).await?;
        require_database(&mut connection).await?;
        Ok(connection)
    }

    pub fn has_url(&self) -> bool {
        self.url.is_some()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Also gives the namespace and the database to select. The daemon is looked up each time: a restart may move it.
    pub async fn signed_in(&self, language: Language, config: &Config) -> Outcome<(Connection, [Value; 2])> {
        let url = self.url(config)?;
        let mut connection = Connection::open(&url, language).await.map_err(|error| {
            Exit::Unreachable.because(format_args!(
                "No daemon answers at {url} ({error}). Start one with `lqrouter serve`, or name another with --url"
            ))
        })?;
        let mut selected = Value::None;
        if let Some(token) = &self.token {
            let accepted = connection.call(Method::Authenticate, [token.trim().into()]).await;
            accepted
                .map_err(|failure| advised(failure, "Get a fresh token, for example from `lqrouter token RECORD`"))?;
            selected = connection.call(Method::Use, []).await?;
        }
        let name = |stated: &Option<String>, level: &str, default: &str| {
            Value::from(stated.as_deref().or(selected.field(level).as_text()).unwrap_or(default))
        };
        let place = [
            name(&self.ns, "namespace", &config.schema.namespace),
            name(&self.db, "database", &config.schema.database),
        ];
        if self.token.is_none() {
            self.sign_in(&mut connection, config, &place).await?;
        }
        connection.hello().await?;
        Ok((connection, place))
    }

    fn url(&self, config: &Config) -> Outcome<Url> {
        let file = config.storage.url_file();
        let text = self.url.clone().map_or_else(|| read_to_string(&file), Ok).map_err(|error| {
            Exit::Unreachable.because(format_args!(
                "No daemon is running here (cannot read {}: {error}). Start one with `lqrouter serve`, or point to one with --config FILE or --url URL",
                file.display()
            ))
        })?;
        endpoint(&text, "--url")
    }

    /// For the load generator, which makes its own connections and its own namespace.
    pub fn as_root(&self, config: &Config) -> Outcome<crate::bench::Target> {
        let is_for_root = self.token.is_none() && self.ns.is_none() && self.db.is_none();
        let (user, password) = match self.credentials(config)? {
            Some(credentials) if is_for_root => credentials,
            _ => {
                let usage = "This needs a root user's --user and --pass, and takes no --token, --ns or --db";
                return Err(Exit::Usage.because(usage));
            }
        };
        Ok(crate::bench::Target {
            url: self.url(config)?.into(),
            user: user.into(),
            password,
        })
    }

    fn credentials<'a>(&'a self, config: &'a Config) -> Outcome<Option<(&'a str, String)>> {
        let user = self.user.as_deref().unwrap_or(&config.auth.root_user);
        match (&self.pass, &self.url, &self.user) {
            (Some(pass), ..) => Ok(Some((user, pass.clone()))),
            // The local password never goes to a daemon that was named by hand.
            (None, None, _) if user == config.auth.root_user => Ok(Some((user, root_password(config)?))),
            (None, _, None) => Ok(None),
            _ => Err(Exit::Usage.because("--user needs a password: give --pass, or set LQROUTER_PASS")),
        }
    }

    async fn sign_in(&self, connection: &mut Connection, config: &Config, [ns, db]: &[Value; 2]) -> Outcome {
        let Some((user, pass)) = self.credentials(config)? else {
            return Ok(());
        };
        let levels = [
            object! {},
            object! { "ns" => ns.clone(), "db" => db.clone() },
            object! { "ns" => ns.clone() },
        ];
        for mut credentials in levels {
            credentials.insert("user", user);
            credentials.insert("pass", pass.as_str());
            match connection.call(Method::Signin, [credentials.into()]).await {
                Err(failure) if failure.exit == Exit::Refused => {}
                answer => return answer.map(drop),
            }
        }
        Err(Exit::Refused.because(format_args!(
            "Wrong user name or password for `{user}`. Give them with --user and --pass, or LQROUTER_USER and LQROUTER_PASS. The root password is the daemon's `auth.root_password`, or else in the file root_password in its data folder. If the daemon has `server.admin_listen`, connect there"
        )))
    }
}

/// A daemon's RPC endpoint, from its address as people type it.
pub fn endpoint(text: &str, option: &str) -> Outcome<Url> {
    let wrong = || {
        Exit::Usage.because(format_args!(
            "{option} must look like ws://127.0.0.1:8000 or wss://example.com, with no user or password in it"
        ))
    };
    let (scheme, rest) = text.trim().split_once("://").unwrap_or(("ws", text.trim()));
    let scheme = match scheme.to_lowercase().as_str() {
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(wrong()),
    };
    let url = Url::parse(&format!("{scheme}://{rest}"))
        .ok()
        .filter(|url| !url.authority().contains('@'));
    let mut url = url.ok_or_else(wrong)?;
    url.set_path(&format!(
        "{}/rpc",
        url.path().trim_end_matches('/').trim_end_matches("/rpc")
    ));
    Ok(url)
}

pub async fn require_database(connection: &mut Connection) -> Outcome {
    match connection.missing_database().await? {
        Some(missing) => Err(no_such_database(&missing)),
        None => Ok(()),
    }
}

/// `missing` says which name does not exist.
pub fn no_such_database(missing: &str) -> Failure {
    Exit::Failed.because(format_args!("{missing}. Name another with --ns and --db"))
}

fn root_password(config: &Config) -> Outcome<String> {
    if let Some(password) = &config.auth.root_password {
        return Ok(password.0.clone());
    }
    let file = config.storage.password_file();
    read_to_string(&file).map(|text| text.trim().into()).map_err(|error| {
        Exit::Refused.because(format_args!(
            "Cannot read the root password from {}: {error}. Give it with --pass or LQROUTER_PASS, or run this as the daemon's user",
            file.display()
        ))
    })
}

fn advised(failure: Failure, advice: &str) -> Failure {
    match failure.exit {
        Exit::Unreachable | Exit::Unavailable => failure,
        _ => Exit::Refused.because(format_args!("{}. {advice}", failure.message)),
    }
}
