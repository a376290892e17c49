//! Makes a [`Target`] from the parameters that libpq's manual describes.
//! No error quotes the URL or a value in it, since it holds a password.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use openssl::ssl::SslVersion;
use socket2::TcpKeepalive;

use super::target::{Binding, Host, Identity, Roots, ServerKind, SslMode, Target, Tls};
use super::url;
use crate::error::{Error, Result, bail};

/// We choose the name and the encoding ourselves. Hosted providers and ORMs add the rest for their own pools.
const IGNORED: [&str; 9] = [
    "application_name",
    "fallback_application_name",
    "client_encoding",
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "statement_cache_size",
    "supa",
];
const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];
const SWITCH: [(&str, bool); 2] = [("0", false), ("1", true)];
const TLS_VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

impl Target {
    pub fn parse(text: &str, setting: &'static str) -> Result<Self> {
        let Some(pairs) = url::parameters(text) else {
            bail!(
                "`{setting}` must look like postgres://user:password@host:5432/database. In the password, write / as %2F, ? as %3F and @ as %40"
            );
        };
        let mut given = Parameters {
            setting,
            values: pairs.into_iter().collect(),
        };
        let target = Self {
            setting,
            hosts: given.hosts()?,
            server_kind: given.server_kind()?,
            user: given.user()?,
            password: given.text("password").unwrap_or_default(),
            database: given.text("dbname").unwrap_or_default(),
            options: given.text("options").unwrap_or_default(),
            timeout: given.timeout()?,
            keepalive: given.keepalive()?,
            tcp_user_timeout: given.positive("tcp_user_timeout")?.map(Duration::from_millis),
            tls: given.tls()?,
            channel_binding: given.channel_binding()?,
            methods: given.methods()?,
        };
        given.refuse_rest()?;
        Ok(target)
    }
}

/// The parameters that have not been read yet.
struct Parameters {
    setting: &'static str,
    values: BTreeMap<String, String>,
}

impl Parameters {
    fn hosts(&mut self) -> Result<Vec<Host>> {
        let names = self.list::<String>("host", "a name")?;
        let addresses = self.list::<IpAddr>("hostaddr", "an IP address")?;
        let ports = self.list::<u16>("port", "a number up to 65535")?;
        let count = names.len().max(addresses.len()).max(1);
        let fits = |length| length == 0 || length == count;
        if !fits(names.len()) || !fits(addresses.len()) || !(fits(ports.len()) || ports.len() == 1) {
            bail!(
                "`host`, `hostaddr` and `port` in `{}` must list equally many, or `port` just one",
                self.setting
            );
        }
        let mut hosts = Vec::new();
        for at in 0..count {
            let address = addresses.get(at).copied().flatten();
            let name = names
                .get(at)
                .cloned()
                .flatten()
                .or(address.map(|address| address.to_string()));
            let port = ports.get(at).or(ports.first()).copied().flatten();
            hosts.push(Host {
                name: name.unwrap_or("localhost".into()),
                address,
                port: port.unwrap_or(5432),
            });
        }
        Ok(hosts)
    }

    fn server_kind(&mut self) -> Result<ServerKind> {
        // Only a primary is of use to us, so there is no load to balance, and no standby to prefer.
        self.choice("load_balance_hosts", &[("disable", ()), ("random", ())])?;
        let kinds = [
            ("any", ServerKind::Any),
            ("primary", ServerKind::Primary),
            ("read-write", ServerKind::ReadWrite),
            ("read-only", ServerKind::ReadOnly),
            ("standby", ServerKind::Standby),
            ("prefer-standby", ServerKind::Any),
        ];
        Ok(self.choice("target_session_attrs", &kinds)?.unwrap_or(ServerKind::Any))
    }

    fn user(&mut self) -> Result<String> {
        match self.text("user").or_else(|| whoami::username().ok()) {
            Some(user) => Ok(user),
            None => bail!(
                "`{}` must name a user, as in postgres://user@host/database",
                self.setting
            ),
        }
    }

    fn timeout(&mut self) -> Result<Duration> {
        Ok(match self.number("connect_timeout")? {
            None => Duration::from_secs(30),
            Some(..=0) => Duration::from_secs(3600),
            Some(seconds) => Duration::from_secs(seconds as u64),
        })
    }

    fn keepalive(&mut self) -> Result<Option<TcpKeepalive>> {
        let mut keepalive = TcpKeepalive::new();
        if let Some(seconds) = self.positive("keepalives_idle")? {
            keepalive = keepalive.with_time(Duration::from_secs(seconds));
        }
        if let Some(seconds) = self.positive("keepalives_interval")? {
            keepalive = keepalive.with_interval(Duration::from_secs(seconds));
        }
        if let Some(count) = self.positive("keepalives_count")? {
            keepalive = keepalive.with_retries(count as u32);
        }
        let is_on = self.number("keepalives")? != Some(0);
        Ok(is_on.then_some(keepalive))
    }

    fn tls(&mut self) -> Result<Tls> {
        let (mode, roots) = self.verification()?;
        let is_direct = self.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
        if is_direct && mode < SslMode::Require {
            bail!(
                "`sslnegotiation=direct` in `{}` needs an `sslmode` of require or stricter",
                self.setting
            );
        }
        // Neither compression nor GSSAPI encryption is used, and libpq too goes on without them.
        self.choice("sslcompression", &SWITCH)?;
        self.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        Ok(Tls {
            mode,
            roots,
            revocation_file: self.text("sslcrl"),
            revocation_folder: self.text("sslcrldir"),
            identity: self.identity()?,
            sends_name: self.choice("sslsni", &SWITCH)?.unwrap_or(true),
            is_direct,
            min_version: self
                .choice("ssl_min_protocol_version", &TLS_VERSIONS)?
                .unwrap_or(SslVersion::TLS1_2),
            max_version: self.choice("ssl_max_protocol_version", &TLS_VERSIONS)?,
        })
    }

    fn verification(&mut self) -> Result<(SslMode, Roots)> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("no-verify", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        // The spelling of JDBC and node-postgres.
        let implied = self.choice("ssl", &[("true", SslMode::VerifyFull)])?;
        let mode = self.choice("sslmode", &modes)?.or(implied);
        // Anybody can have a certificate from a public authority, so with those only the name proves anything.
        let public = (SslMode::VerifyFull, Roots::System);
        Ok(match (mode, self.text("sslrootcert").as_deref()) {
            (Some(SslMode::Disable | SslMode::Allow | SslMode::Prefer), Some("system")) => {
                bail!(
                    "`sslrootcert=system` in `{}` means `sslmode=verify-full`: remove `sslmode`",
                    self.setting
                )
            }
            (_, Some("system")) | (Some(SslMode::VerifyCa | SslMode::VerifyFull), None) => public,
            (_, Some(file)) => (mode.unwrap_or(SslMode::Prefer), Roots::File(file.into())),
            (_, None) => (mode.unwrap_or(SslMode::Prefer), Roots::Unchecked),
        })
    }

    fn identity(&mut self) -> Result<Option<Identity>> {
        let is_disabled = self.choice("sslcertmode", &[("disable", true), ("allow", false)])? == Some(true);
        let key_password = self.text("sslpassword").unwrap_or_default();
        match (self.text("sslcert"), self.text("sslkey")) {
            _ if is_disabled => Ok(None),
            (None, None) => Ok(None),
            (Some(certificate), Some(key)) => Ok(Some(Identity {
                certificate,
                key,
                key_password,
            })),
            _ => bail!("Give both `sslcert` and `sslkey` in `{}`, or neither", self.setting),
        }
    }

    fn channel_binding(&mut self) -> Result<Binding> {
        let choices = [
            ("disable", Binding::Disable),
            ("prefer", Binding::Prefer),
            ("require", Binding::Require),
        ];
        Ok(self.choice("channel_binding", &choices)?.unwrap_or(Binding::Prefer))
    }

    /// `require_auth` lists the methods to allow, or else, each after a `!`, those to refuse.
    fn methods(&mut self) -> Result<Vec<&'static str>> {
        let Some(list) = self.text("require_auth") else {
            return Ok(METHODS.into());
        };
        let is_negated = list.starts_with('!');
        let mut listed = Vec::new();
        for entry in list.split(',') {
            match entry.strip_prefix(if is_negated { "!" } else { "" }) {
                Some(method) if METHODS.contains(&method) => listed.push(method),
                _ => {
                    let expected = format!("a list of {}, with a ! before all or none", METHODS.join(", "));
                    return Err(self.must_be("require_auth", &expected));
                }
            }
        }
        Ok(METHODS
            .into_iter()
            .filter(|method| listed.contains(method) != is_negated)
            .collect())
    }

    fn refuse_rest(self) -> Result<()> {
        match self.values.keys().find(|name| !IGNORED.contains(&name.as_str())) {
            Some(name) => bail!(
                "The parameter `{name}` in `{}` is not supported: remove it",
                self.setting
            ),
            None => Ok(()),
        }
    }

    /// As in libpq, an empty value is the same as none.
    fn text(&mut self, name: &str) -> Option<String> {
        self.values.remove(name).filter(|value| !value.is_empty())
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.values.remove(name) else {
            return Ok(None);
        };
        match choices.iter().find(|(word, _)| *word == value) {
            Some((_, choice)) => Ok(Some(*choice)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(self.must_be(name, &format!("one of: {}", words.join(", "))))
            }
        }
    }

    fn number(&mut self, name: &str) -> Result<Option<i32>> {
        let number = self.text(name).map(|text| text.parse()).transpose();
        number.map_err(|_| self.must_be(name, "a number"))
    }

    /// Zero asks for the system's default.
    fn positive(&mut self, name: &str) -> Result<Option<u64>> {
        Ok(self
            .number(name)?
            .filter(|number| *number > 0)
            .map(|number| number as u64))
    }

    /// Entries between commas. An empty one asks for the default.
    fn list<T: FromStr>(&mut self, name: &str, expected: &str) -> Result<Vec<Option<T>>> {
        let Some(list) = self.text(name) else {
            return Ok(Vec::new());
        };
        let entry = |text: &str| match text {
            "" => Ok(None),
            _ => text.parse().map(Some).map_err(|_| self.must_be(name, expected)),
        };
        list.split(',').map(entry).collect()
    }

    fn must_be(&self, name: &str, expected: &str) -> Error {
        Error::invalid(format_args!("`{name}` in `{}` must be {expected}", self.setting))
    }
}
