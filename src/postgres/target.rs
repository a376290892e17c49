//! Reads a connection URL. No error quotes it, since it holds a password.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::{Error, Result, bail};

#[derive(Clone)]
pub struct Target {
    /// The config key that holds the URL.
    pub(super) setting: &'static str,
    /// A name, an address, or the folder of a Unix socket.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: String,
    pub(super) options: String,
    pub timeout: Duration,
    pub(super) ssl_mode: SslMode,
    pub(super) root_certificate: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
    pub(super) binds_channel: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Hosted providers and ORMs add these for their own pools.
const IGNORED: [&str; 9] = [
    "application_name",
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "sslnegotiation",
    "statement_cache_size",
    "supa",
    "target_session_attrs",
];

impl Target {
    pub fn parse(text: &str, setting: &'static str) -> Result<Self> {
        let malformed = || {
            Error::invalid(format_args!(
                "`{setting}` must look like postgres://user:password@host:5432/database. In the password, write / as %2F, ? as %3F and # as %23",
            ))
        };
        let url = Url::parse(text.trim()).map_err(|_| malformed())?;
        // An @ after the host means that a character of the password ended the host early.
        let is_cut = url.path().contains('@')
            || url.fragment().is_some()
            || (url.username().is_empty() && url.port().is_some() && text.contains('@'))
            || url.query_pairs().any(|(name, _)| name.contains('@'));
        if !matches!(url.scheme(), "postgres" | "postgresql") || is_cut {
            return Err(malformed());
        }
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut target = Self {
            setting,
            host: decoded(url.host_str().unwrap_or("localhost").trim_matches(['[', ']'])),
            port: url.port().unwrap_or(5432),
            user: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
            database: decoded(url.path().trim_start_matches('/')),
            options: String::new(),
            timeout: Duration::from_secs(30),
            ssl_mode: SslMode::Prefer,
            root_certificate: None,
            certificate: None,
            key: None,
            binds_channel: false,
        };
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            target.set(name, decoded(value))?;
        }
        if target.user.is_empty() {
            return Err(malformed());
        }
        Ok(target)
    }

    fn set(&mut self, name: &str, value: String) -> Result<()> {
        let setting = self.setting;
        let number = || {
            value.parse::<u16>().map_err(|_| Error::invalid(format_args!("`{name}` in `{setting}` must be a number")))
        };
        match name {
            "host" => self.host = value,
            "port" => self.port = number()?,
            "user" => self.user = value,
            "password" => self.password = value,
            "dbname" => self.database = value,
            "options" => self.options = value,
            "connect_timeout" => {
                self.timeout = Duration::from_secs(if number()? == 0 { 3600 } else { number()?.into() })
            }
            "sslrootcert" => self.root_certificate = Some(value),
            "sslcert" => self.certificate = Some(value),
            "sslkey" => self.key = Some(value),
            "channel_binding" => self.binds_channel = value == "require",
            "ssl" if value == "true" => self.ssl_mode = SslMode::VerifyFull,
            "sslmode" => {
                self.ssl_mode = match value.as_str() {
                    "disable" => SslMode::Disable,
                    "allow" | "prefer" => SslMode::Prefer,
                    "require" | "no-verify" => SslMode::Require,
                    "verify-ca" => SslMode::VerifyCa,
                    "verify-full" => SslMode::VerifyFull,
                    _ => bail!("`sslmode` in `{setting}` must be disable, prefer, require, verify-ca or verify-full"),
                }
            }
            _ if IGNORED.contains(&name) => {}
            _ => bail!("The parameter `{name}` in `{setting}` is not supported: remove it"),
        }
        Ok(())
    }
}
